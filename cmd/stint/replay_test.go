package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSuggestThenReplay(t *testing.T) {
	run := func(stdin string, args ...string) string {
		t.Helper()
		var out strings.Builder
		cmd := rootCommand()
		cmd.SetArgs(args)
		cmd.SetIn(strings.NewReader(stdin))
		cmd.SetOut(&out)
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	const format = "$msec|$remote_addr|$request"
	log := "1740996007.5|192.0.2.1|GET /\n" + strings.Repeat("1740996007.5|192.0.2.2|GET /\n", 25) + "junk\n"
	config, page := filepath.Join(t.TempDir(), "stint.yaml"), filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(config, []byte(run(log, "suggest", "--share", "50%", "--log-format", format)), 0o600); err != nil {
		t.Fatal(err)
	}

	var got struct {
		Allowed, Refused int
		Skipped          int `json:"skipped_lines"`
	}
	out := run(log, "replay", "--config", config, "--json", "--html", page, "--log-format", format, "-")
	if err := json.Unmarshal([]byte(out), &got); err != nil || got.Allowed != 11 || got.Refused != 15 || got.Skipped != 1 {
		t.Errorf("got %s (%v)", out, err)
	}
	if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "192.0.2.2") {
		t.Errorf("the page does not name the caller (%v)", err)
	}
}
