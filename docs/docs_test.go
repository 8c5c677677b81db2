// Package docs holds the manual, and the tests that keep it true.
package docs

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	link  = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
)

// pages maps the path of each Markdown file to its text.
func pages(t *testing.T) map[string]string { return read(t, ".md") }

func read(t *testing.T, extensions ...string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "node_modules" || entry.Name() == ".git") && entry.IsDir() {
			return fs.SkipDir
		}
		for _, extension := range extensions {
			if err == nil && strings.HasSuffix(path, extension) {
				var data []byte
				data, err = os.ReadFile(path)
				files[path] = string(data)
			}
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %v files: %v", len(files), extensions, err)
	}
	return files
}

// snippets calls check with each fenced block in a language.
func snippets(t *testing.T, language string, check func(page, code string)) {
	for page, text := range pages(t) {
		for _, block := range fence.FindAllStringSubmatch(text, -1) {
			if block[1] == language {
				check(page, block[2])
			}
		}
	}
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// A Go snippet is a whole file, which must compile, or an excerpt of code that does.
func TestGoSnippetsCompile(t *testing.T) {
	var source strings.Builder
	for _, code := range read(t, ".go") {
		source.WriteString(squeeze(code))
	}
	snippets(t, "go", func(page, code string) {
		if !strings.HasPrefix(code, "package ") {
			if !strings.Contains(source.String(), squeeze(code)) {
				t.Errorf("%s: this is in no Go file:\n%s", page, code)
			}
			return
		}
		file := filepath.Join(t.TempDir(), "snippet.go")
		if err := os.WriteFile(file, []byte(code), 0o600); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command("go", "vet", file).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", page, err, out)
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	all, punctuation := pages(t), regexp.MustCompile(`[^\pL\pN _-]`)
	for page, text := range all {
		for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			found := match[2] == ""
			for line := range strings.Lines(all[target]) {
				heading := strings.TrimSpace(punctuation.ReplaceAllString(line, ""))
				found = found || line[0] == '#' && strings.ToLower(strings.ReplaceAll(heading, " ", "-")) == match[2]
			}
			if err != nil || !found {
				t.Errorf("%s: broken link %s", page, match[0])
			}
		}
	}
}
