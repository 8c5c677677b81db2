//go:build unix

package main

import (
	"bytes"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/testkit"
)

// A servedGateway is the built binary in front of an upstream that answers
// "ok", after a wait if the path is a duration such as /1s.
type servedGateway struct {
	*testkit.Process
	t        *testing.T
	home     string
	addr     string
	upstream string
	arrived  chan struct{} // has a token once a slow request is at the upstream
}

func newServedGateway(t *testing.T) *servedGateway {
	t.Helper()
	t.Parallel()
	g := &servedGateway{t: t, home: t.TempDir(), addr: testkit.FreeAddr(t), arrived: make(chan struct{}, 1)}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if wait, err := time.ParseDuration(r.URL.Path[1:]); err == nil {
			g.arrived <- struct{}{}
			time.Sleep(wait)
		}
		fmt.Fprint(w, "ok")
	}))
	t.Cleanup(upstream.Close)
	g.upstream = upstream.URL
	return g
}

func (g *servedGateway) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(g.t.Context(), testkit.Binary(g.t), append([]string{"serve"}, args...)...)
	cmd.Env = []string{"XDG_STATE_HOME=" + g.home, "STINT_LISTEN=" + g.addr, "STINT_UPSTREAM=" + g.upstream}
	return cmd
}

func (g *servedGateway) start(args ...string) {
	g.t.Helper()
	g.Process = testkit.Start(g.t, g.command(args...), g.addr)
}

func (g *servedGateway) stop() {
	g.t.Helper()
	if err := g.Stop(); err != nil {
		g.t.Fatalf("stopping: %v\n%s", err, g.Output())
	}
}

func (g *servedGateway) write(name, text string) string {
	g.t.Helper()
	path := filepath.Join(g.home, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		g.t.Fatal(err)
	}
	return path
}

// get returns the status and what remains, as "200 4". Headers are name, value pairs.
func (g *servedGateway) get(path string, header ...string) string {
	r, _ := http.NewRequest(http.MethodGet, "http://"+g.addr+path, nil)
	r.Close = true
	for pair := range slices.Chunk(header, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	res, err := http.DefaultClient.Do(r)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	return strings.TrimSpace(fmt.Sprint(res.StatusCode, " ", res.Header.Get("X-RateLimit-Remaining")))
}

func (g *servedGateway) expect(want, path string, header ...string) {
	g.t.Helper()
	if got := g.get(path, header...); got != want {
		g.t.Fatalf("GET %s %q: got %s, want %s\n%s", path, header, got, want, g.Output())
	}
}

func (g *servedGateway) awaitLog(text string) {
	g.t.Helper()
	testkit.Eventually(g.t, "the log to say "+text, func() bool { return strings.Contains(g.Output(), text) })
}

func TestServeCountsByAddressThroughTrustedProxiesOnly(t *testing.T) {
	g := newServedGateway(t)
	g.start("--limit", "1 per hour")
	g.expect("200 0", "/", "X-Forwarded-For", "192.0.2.1")
	g.expect("429 0", "/", "X-Forwarded-For", "192.0.2.2")
	g.stop()
	if n := strings.Count(g.Output(), "X-Forwarded-For"); n != 1 || !strings.Contains(g.Output(), "--trusted-proxies") {
		t.Errorf("want one hint that names the flag, got:\n%s", g.Output())
	}

	g.start("--limit", "1/h", "--trusted-proxies", "198.51.100.0/24, private")
	g.expect("200 0", "/", "X-Forwarded-For", "192.0.2.1")
	g.expect("200 0", "/", "X-Forwarded-For", "192.0.2.2")
	g.expect("429 0", "/", "X-Forwarded-For", "192.0.2.3", "X-Forwarded-For", "192.0.2.2, 198.51.100.1")
}

func TestServeAppliesAPolicy(t *testing.T) {
	g := newServedGateway(t)
	g.start("--config", g.write("stint.yaml", `
trusted_proxies: private
cors: {origins: ["https://app.example"]}
exempt: [{path: /healthz}]
rules:
  - {name: login, match: {path: /login}, by: ip, rate: 3/h}
  - {name: files, match: {path: /files/*}, by: ip, rate: 9/h}
`))
	for i, path := range []string{"//login", "/login/", "/a/../login", "/%6Cogin", "/Login", "/login?x=1"} {
		g.expect([]string{"200 2", "200 1", "200 0", "429 0"}[min(i, 3)], path)
	}
	g.expect("200 2", "/login", "X-Forwarded-For", "192.0.2.1")
	g.expect("200", "/healthz")
	g.expect("200 8", "/files/../healthz")

	for origin, want := range map[string]string{"https://app.example": "https://app.example", "https://other.example": ""} {
		r, _ := http.NewRequest(http.MethodGet, "http://"+g.addr+"/login", nil)
		r.Header.Set("Origin", origin)
		res, err := http.DefaultClient.Do(r)
		if err != nil || res.Body.Close() != nil {
			t.Fatal(err)
		}
		readable := strings.Contains(res.Header.Get("Access-Control-Expose-Headers"), "Retry-After")
		if res.StatusCode != http.StatusTooManyRequests || res.Header.Get("Access-Control-Allow-Origin") != want || readable != (want != "") {
			t.Errorf("from %s: got %s with %v", origin, res.Status, res.Header)
		}
	}
}

func TestServeReloads(t *testing.T) {
	g := newServedGateway(t)
	const rules = "rules: [{name: r, by: ip, rate: %s}]"
	g.start("--config", g.write("stint.yaml", fmt.Sprintf(rules, "10/h")))
	g.expect("200 9", "/")

	g.write("stint.yaml", fmt.Sprintf(rules, "10/fortnight"))
	g.awaitLog("fortnight")
	g.expect("200 8", "/")

	reports := strings.Count(g.Output(), "fortnight")
	if err := g.Cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "SIGHUP to read the file again", func() bool { return strings.Count(g.Output(), "fortnight") > reports })
	g.expect("200 7", "/")
}

func TestServeDrainsAndKeepsUsage(t *testing.T) {
	g := newServedGateway(t)
	g.start("--limit", "10/h")
	slow := make(chan string)
	go func() { slow <- g.get("/2s") }()
	<-g.arrived

	old := g.Process
	stopped := make(chan error)
	go func() { stopped <- old.Stop() }()
	testkit.Eventually(t, "the port to close", func() bool { return !testkit.Listening(g.addr) })
	g.start("--limit", "10/h") // while the old one drains
	g.expect("200 8", "/")
	if got, err := <-slow, <-stopped; got != "200 9" || err != nil {
		t.Errorf("the request under way got %s, and the server ended with %v", got, err)
	}
}

func TestServeKeepsSavedUsageThroughKill(t *testing.T) {
	g := newServedGateway(t)
	dir := filepath.Join(g.home, "state")
	g.start("--limit", "10/h", "--state-dir", dir)
	file := filepath.Join(dir, "usage.state")
	var empty os.FileInfo
	testkit.Eventually(t, "the first save", func() bool {
		empty, _ = os.Stat(file)
		return empty != nil
	})
	g.expect("200 9", "/")
	testkit.Eventually(t, "the next save", func() bool {
		next, err := os.Stat(file)
		return err == nil && next.Size() > empty.Size()
	})
	g.Kill()

	g.addr = testkit.FreeAddr(t)
	g.start("--limit", "10/h", "--state-dir", dir)
	g.expect("200 8", "/")
}

func TestServeKeepsServersApart(t *testing.T) {
	g := newServedGateway(t)
	g.start("--limit", "10/h")
	g.expect("200 9", "/")
	g.stop()
	g.addr = testkit.FreeAddr(t)
	g.start("--limit", "20/h")
	g.expect("200 19", "/")
	g.stop()
	g.addr = testkit.FreeAddr(t)
	g.start("--limit", "10/h") // the first one, which has moved
	g.expect("200 8", "/")

	g.addr = testkit.FreeAddr(t)
	g.start("--limit", "10/h", "--state-dir", g.home)
	g.expect("200 9", "/")
	out, err := g.command("--limit", "10/h", "--state-dir", g.home, "--listen", "127.0.0.1:0").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "its own --state-dir") {
		t.Errorf("a second server on one folder: %v\n%s", err, out)
	}
}

func TestServeOutlivesBadState(t *testing.T) {
	g := newServedGateway(t)
	g.write("usage.state", "junk")
	g.start("--limit", "10/h", "--state-dir", g.home)
	g.expect("200 9", "/")
	g.awaitLog("damaged")
	if kept, _ := filepath.Glob(filepath.Join(g.home, "usage.state.damaged-*")); len(kept) != 1 {
		t.Errorf("set aside: %v", kept)
	}
	g.stop()

	blocker := g.write("not-a-folder", "")
	g.start("--limit", "10/h", "--state-dir", blocker)
	g.awaitLog("cannot save")
	g.expect("200 9", "/")
	if err := os.Remove(blocker); err != nil {
		t.Fatal(err)
	}
	g.awaitLog("saving usage and bans again")
}

func TestServeKeepsUsageThroughADamagedFileAndStopsAtALaterFormat(t *testing.T) {
	g := newServedGateway(t)
	flags := []string{"--limit", "10/h", "--state-dir", g.home}
	for _, want := range []string{"200 9", "200 8"} {
		g.start(flags...)
		g.expect(want, "/")
		g.stop()
	}
	g.start(flags...)
	g.stop()
	g.write("usage.state", "junk")
	g.start(flags...)
	g.expect("200 7", "/")
	g.stop()

	later := []byte("stint state\n\xff")
	later = binary.BigEndian.AppendUint32(later, crc32.Checksum(later, crc32.MakeTable(crc32.Castagnoli)))
	file := g.write("usage.state", string(later))
	out, err := g.command(append(flags, "--listen", "127.0.0.1:0")...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "later version") {
		t.Errorf("with a later release's file: %v\n%s", err, out)
	}
	if left, _ := os.ReadFile(file); !bytes.Equal(left, later) {
		t.Errorf("the file became %q", left)
	}
}

func TestServeSpeaksHTTP2OverTLS(t *testing.T) {
	g := newServedGateway(t)
	lender := httptest.NewUnstartedServer(nil) // of a certificate, and a client that trusts it
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	g.start("--limit", "10/h",
		"--tls-cert", g.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))),
		"--tls-key", g.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))

	g.write("key.pem", "half written")
	if err := g.Cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	g.awaitLog("keeping the old certificate")
	res, err := lender.Client().Post("https://"+g.addr, "", strings.NewReader("body"))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if body, _ := io.ReadAll(res.Body); string(body) != "ok" || res.ProtoMajor != 2 || res.Header.Get("X-RateLimit-Remaining") != "9" {
		t.Errorf("got %s %q with %v", res.Proto, body, res.Header)
	}
}

func TestServeNamesItsMistakes(t *testing.T) {
	g := newServedGateway(t)
	file := g.write("stint.yaml", "trusted_proxies: private\nrules: [{name: r, by: ip, rate: 1/s}]")
	for want, args := range map[string][]string{
		"give --limit":                {},
		"nothing to serve":            {"--limit", "1/s", "--upstream", ""},
		"--limit: rate":               {"--limit", "1/fortnight"},
		"--config and --limit":        {"--limit", "1/s", "--config", file},
		"missing.yaml":                {"--config", "missing.yaml"},
		"--trusted-proxies: \"lb\"":   {"--limit", "1/s", "--trusted-proxies", "lb"},
		"has trusted_proxies too":     {"--config", file, "--trusted-proxies", "private"},
		"--upstream: unknown scheme":  {"--limit", "1/s", "--upstream", "ftp://127.0.0.1"},
		"--listen: \"localhost\"":     {"--limit", "1/s", "--listen", "localhost"},
		"another address with --list": {"--limit", "1/s", "--listen", strings.TrimPrefix(g.upstream, "http://")},
		"gateway's own address":       {"--limit", "1/s", "--upstream", g.addr},
		"given twice":                 {"--limit", "1/s", "--limit", "100/h"},
		"there is no --upstream":      {"--limit", "1/s", "--upstream", "", "--decide", g.addr, "--tls-cert", file, "--tls-key", file},
		"and there are none":          {"--limit", "1/s", "--proxy-protocol"},
		"give both":                   {"--limit", "1/s", "--tls-cert", file},
		"--drain-timeout is negative": {"--limit", "1/s", "--drain-timeout", "-1s"},
		"--log-format":                {"--log-format", "xml"},
		"see \"stint serve --help\"":  {"--rate", "1/s"},
	} {
		if out, err := g.command(args...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%q: got %v and %q, want %q", args, err, out, want)
		}
	}

	cmd := g.command("--limit", "1/s")
	cmd.Env = append(cmd.Env, "STINT_DRAIN_TIMEOUT=soon")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "STINT_DRAIN_TIMEOUT") {
		t.Errorf("a bad variable: got %v and %q", err, out)
	}
}
