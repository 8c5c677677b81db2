package install

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

const module = "github.com/stint/stint"

// A user has a clone in ./stint, and nothing of the checkout.
type user struct {
	t      *testing.T
	dir    string
	env    []string
	manual string // the README and docs/deploying.md, as cloned
}

func TestInstalledStintRunsTheReadme(t *testing.T) {
	if os.Getenv("STINT_INSTALL") == "" {
		t.Skip(`set STINT_INSTALL, or run "make install-check"`)
	}
	u := newUser(t)
	commit := u.run("git -C stint rev-parse HEAD")
	in := func(name string, steps func(u user)) {
		t.Run(name, func(t *testing.T) {
			u := u
			u.t = t
			u.dir = filepath.Join(u.dir, name)
			bin := filepath.Join(u.dir, "bin")
			u.env = append(u.env[:len(u.env):len(u.env)], "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"))
			u.must(os.MkdirAll(bin, 0o700))
			steps(u)
		})
	}
	in("archive", func(u user) {
		u.run(fmt.Sprintf("VERSION=v9.9.9 PLATFORMS=%s/%s make -C ../stint dist", runtime.GOOS, runtime.GOARCH))
		u.run("(cd ../stint/dist && shasum -a 256 -c SHA256SUMS) && tar -xzf ../stint/dist/*.tar.gz && mv stint_*/stint bin/")
		u.expect("cat stint_*/LICENSE stint_*/THIRD_PARTY_LICENSES", "Apache License", "The Go Authors", "github.com/redis/go-redis")
		u.useBinary("v9.9.9")
		u.expect("stint demo --duration 8s", "crawler")
	})
	in("clone", func(u user) {
		u.expect("cd ../stint && "+u.block("go run ./cmd/stint demo")+" --duration 8s", "crawler")
		install, _, _ := strings.Cut(u.block("go install ./cmd/stint\nstint serve"), "\n")
		u.run("cd ../stint && " + install)
		u.useBinary(commit[:12])
		u.useLibrary(u.block("go mod edit -replace"))
	})
	in("module", func(u user) {
		u.run("go install " + module + "/cmd/stint@" + commit)
		u.useBinary(commit[:12])
		u.useLibrary("go get " + module + "@" + commit + " && go mod tidy")
	})
}

// newUser has git take the module's URL for the checkout's, and allows it no other. The user's module
// cache is filled from the usual one, which therefore gains no version of Stint.
func newUser(t *testing.T) user {
	u := user{t: t, dir: t.TempDir(), env: os.Environ()}
	url := "file://" + testkit.Root(t)
	u.env = append(u.env,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+url+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GOPRIVATE="+module, "GOSUMDB=off", "GOPROXY=file://"+u.run("go env GOMODCACHE")+"/cache/download,"+u.run("go env GOPROXY"),
		"GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOWORK=off", "CGO_ENABLED=0")
	u.run("git clone --quiet '" + url + "' stint")
	u.manual = u.run("cat stint/README.md stint/docs/deploying.md")
	return u
}

// useBinary does what the README says under "In front of any service".
func (u user) useBinary(version string) {
	u.expect("command -v stint; stint version", filepath.Join(u.dir, "bin", "stint"), version)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer service.Close()
	_, quickStart, _ := strings.Cut(u.block("go install ./cmd/stint\nstint serve"), "\n")
	quickStart = strings.Replace(quickStart, "http://127.0.0.1:3000", service.URL, 1)
	serve := func(line string) (addr, admin string) {
		addr, admin = testkit.FreeAddr(u.t), testkit.FreeAddr(u.t)
		cmd := u.command("exec " + line)
		cmd.Env = append(cmd.Env, "STINT_LISTEN="+addr, "STINT_ADMIN="+admin, "XDG_STATE_HOME="+u.t.TempDir(), "HOME="+u.t.TempDir())
		testkit.Start(u.t, cmd, addr, admin)
		return addr, admin
	}

	addr, admin := serve(quickStart)
	u.expectLimit(100, http.StatusOK, "http://"+addr+"/")
	if status, page := u.send("http://"+admin+"/", ""); status != http.StatusOK || !strings.Contains(page, "<script") {
		u.t.Errorf("the dashboard is %d %.200s", status, page)
	}

	u.run("stint init && stint check stint.yaml")
	u.write("stint.yaml", u.block("trusted_proxies:"))
	withPolicy := strings.Replace(quickStart, "--limit 100/min", "--config stint.yaml", 1)
	addr, _ = serve(withPolicy)
	u.expectLimit(5, http.StatusUnauthorized, "http://"+addr+"/login")

	withRedis := withPolicy + " --store " + redistest.Start(u.t).URL() + "?timeout=20s" // a busy machine is no outage
	first, _ := serve(withRedis)
	second, _ := serve(withRedis)
	u.expectLimit(5, http.StatusUnauthorized, "http://"+first+"/login", "http://"+second+"/login")
}

// useLibrary runs the README's program in a new module, which gets Stint by the commands in get.
func (u user) useLibrary(get string) {
	addr := testkit.FreeAddr(u.t)
	u.write("main.go", strings.Replace(u.block("package main"), `":8080"`, `"`+addr+`"`, 1))
	u.run("mkdir public && go mod init example.com/app\n" + get + "\ngo build -o app .")
	testkit.Start(u.t, u.command("exec ./app"), addr)
	u.expectLimit(100, http.StatusOK, "http://"+addr+"/")
}

// expectLimit asks the URLs in turn until one refuses. A bucket refills meanwhile, so a few more than the limit may pass.
func (u user) expectLimit(limit, want int, urls ...string) {
	u.t.Helper()
	for passed := 0; passed <= limit+limit/10; passed++ {
		status, body := u.send(urls[passed%len(urls)], `{"email": "kim@example.com"}`)
		if status == http.StatusTooManyRequests && passed >= limit {
			return
		}
		if status != want {
			u.t.Fatalf("%v: after %d requests, got %d %s", urls, passed, status, body)
		}
	}
	u.t.Errorf("%v: nothing was refused past the limit of %d", urls, limit)
}

// send posts a JSON body, or makes a GET if there is none.
func (u user) send(url, body string) (status int, answer string) {
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	u.must(err)
	if body == "" {
		request.Method = http.MethodGet
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	u.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	u.must(err)
	return response.StatusCode, string(text)
}

// block is the manual's first block of code that starts with some text.
func (u user) block(start string) string {
	u.t.Helper()
	match := regexp.MustCompile("(?s)```\\w+\n(" + regexp.QuoteMeta(start) + ".*?)\n```").FindStringSubmatch(u.manual)
	if match == nil {
		u.t.Fatalf("no block in the manual starts with %q", start)
	}
	return match[1]
}

func (u user) command(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

func (u user) run(script string) (output string) {
	u.t.Helper()
	u.t.Log("$", script)
	var problems strings.Builder
	cmd := u.command(script)
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		u.t.Fatalf("%v\n%s%s", err, out, &problems)
	}
	return strings.TrimSpace(string(out))
}

func (u user) expect(script string, parts ...string) {
	u.t.Helper()
	out := u.run(script)
	for _, part := range parts {
		if !strings.Contains(out, part) {
			u.t.Errorf("there is no %q in:\n%.2000s", part, out)
		}
	}
}

func (u user) write(name, text string) {
	u.must(os.WriteFile(filepath.Join(u.dir, name), []byte(text+"\n"), 0o600))
}

func (u user) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}
