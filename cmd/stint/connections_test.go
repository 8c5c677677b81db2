//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/internal/testing/wiretest"
)

// dialFrom connects from one of loopback's other addresses, and sends text.
func dialFrom(t *testing.T, from, addr, text string) net.Conn {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs all of 127.0.0.0/8 on loopback")
	}
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}, Timeout: 10 * time.Second}).Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = conn.Write([]byte(text)) // the server may have closed it already
	return conn
}

// answerOn returns the status and what remains, as "200 4".
func answerOn(conn net.Conn) string {
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	return strings.TrimSpace(fmt.Sprint(res.StatusCode, " ", res.Header.Get("X-RateLimit-Remaining")))
}

const getRoot = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func TestOnePeerCannotTakeEveryDescriptor(t *testing.T) {
	for name, flood := range map[string]struct{ from, text string }{
		"idle":    {"127.0.0.66", getRoot}, // and banned
		"silent":  {"127.0.0.66", ""},
		"partial": {"127.0.0.66", "GET / HTTP/1.1\r\nHo"},
		"busy":    {"127.0.0.77", "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newServedGateway(t)
			admin := testkit.FreeAddr(t)
			cmd := g.command("--admin", admin, "--state-dir", g.home, "--config", g.write("stint.yaml",
				"breaker: true\nrules: {name: r, by: ip, rate: 100/day, overrides: {127.0.0.66: 1/day, 127.0.0.77: unlimited}, ban: {after: 1/min, for: 1h}}"))
			cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n 2048 && exec "$@"`, "sh"}, cmd.Args...)
			g.Process = testkit.Start(t, cmd, g.addr, admin)

			office := make([]net.Conn, 20)
			for i := range office {
				office[i] = dialFrom(t, "127.0.0.2", g.addr, "")
			}
			held := make([]net.Conn, 2100)
			for i := range held {
				held[i] = dialFrom(t, flood.from, g.addr, flood.text)
				if i == 0 {
					for _, conn := range office { // with all else busy, connections that stay idle would go
						_, _ = fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n")
					}
				}
			}
			for i := range 10 {
				if got := answerOn(dialFrom(t, fmt.Sprint("127.0.1.", i+1), g.addr, getRoot)); got != "200 99" {
					t.Fatalf("a new caller got %s\n%s", got, g.Output())
				}
			}
			for _, conn := range office {
				_, _ = fmt.Fprint(conn, "x")
				if got := answerOn(conn); !strings.HasPrefix(got, "200") {
					t.Fatalf("the office got %s", got)
				}
			}
			if got := answerOn(dialFrom(t, "127.0.0.1", admin, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")); got != "200" {
				t.Errorf("/healthz gave %s", got)
			}
			flooded := time.Now()
			testkit.Eventually(t, "a save", func() bool {
				info, err := os.Stat(filepath.Join(g.home, "usage.state"))
				return err == nil && info.ModTime().After(flooded)
			})
			if log := g.Output(); strings.Contains(log, "too many open files") || !strings.Contains(log, "near the descriptor limit") {
				t.Errorf("the log:\n%s", log)
			}
		})
	}
}

// Each stream takes a connection to the upstream, though all of them come on one.
func TestOnePeerCannotTakeEveryDescriptorWithHTTP2Streams(t *testing.T) {
	g := newServedGateway(t)
	var taken atomic.Int64 // streams that have reached the upstream, or been turned away
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			taken.Add(1)
			<-r.Context().Done()
		}
	}))
	t.Cleanup(upstream.Close)
	cmd := exec.Command("/bin/sh", "-c", `ulimit -n 200 && exec "$@"`, "sh", g.command().Path, "serve", "--listen", g.addr, "--upstream", upstream.URL,
		"--admin", "off", "--state-dir", g.home, "--config", g.write("stint.yaml", "breaker: true\nrules: {name: r, by: ip, rate: 1000/day}"))
	g.Process = testkit.Start(t, cmd, g.addr)

	const streams = 240
	var refused atomic.Int64
	var flood sync.WaitGroup
	ctx, hangUp := context.WithCancel(t.Context())
	defer flood.Wait()
	defer hangUp()
	client := wiretest.Codec{HTTP2: true}.Client(t)
	get := func(path string) {
		r, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+g.addr+path, nil)
		if res, err := client.Do(r); err == nil {
			res.Body.Close()
			if res.StatusCode == http.StatusServiceUnavailable {
				refused.Add(1)
			}
			taken.Add(1)
		}
	}
	get("/") // so that the rest share its connection
	for range streams {
		flood.Go(func() { get("/hold") })
	}
	testkit.Eventually(t, "every stream", func() bool { return taken.Load() > streams })
	for i := range 10 {
		if got := answerOn(dialFrom(t, fmt.Sprint("127.0.1.", i+1), g.addr, getRoot)); got != "200 999" {
			t.Fatalf("a new caller got %s\n%s", got, g.Output())
		}
	}
	if log := g.Output(); refused.Load() == 0 || strings.Contains(log, "too many open files") || strings.Contains(log, "upstream failed") {
		t.Errorf("%d streams were refused, and the log is:\n%s", refused.Load(), log)
	}
}

func TestHAProxyNamesTheClientByTheProxyProtocol(t *testing.T) {
	g := newServedGateway(t)
	v1, v2, plain := testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)
	config := "global\n maxconn 100\ndefaults\n mode tcp\n timeout connect 5s\n timeout client 9s\n timeout server 9s\n"
	for addr, option := range map[string]string{v1: "send-proxy", v2: "send-proxy-v2 proxy-v2-options crc32c", plain: ""} {
		config += fmt.Sprintf("listen %s\n bind %[1]s\n server stint %s source 127.0.0.9 %s\n", addr, g.addr, option)
	}
	testkit.Start(t, exec.Command(testkit.Program(t, "haproxy"), "-f", g.write("haproxy.cfg", config)), v1, v2, plain)
	expect := func(want, from, addr, text string) {
		t.Helper()
		if got := answerOn(dialFrom(t, from, addr, text)); want == "" && strings.HasPrefix(got, "200") || !strings.HasPrefix(got, want) {
			t.Errorf("from %s, %q got %s, want %q", from, text, got, want)
		}
	}

	g.start("--limit", "10/h", "--trusted-proxies", "127.0.0.9")
	expect("400", "127.0.0.2", v1, getRoot)
	expect("", "127.0.0.2", v2, getRoot)
	g.awaitLog("give --proxy-protocol")
	g.stop()

	g.start("--limit", "10/h", "--trusted-proxies", "127.0.0.9", "--proxy-protocol")
	forged := "PROXY TCP4 192.0.2.1 127.0.0.1 1 2\r\n" + getRoot
	expect("200 9", "127.0.0.2", v1, getRoot)
	expect("200 8", "127.0.0.2", v2, getRoot)
	expect("200 9", "127.0.0.3", v2, getRoot)
	expect("200 8", "127.0.0.3", v1, "GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n")
	expect("200 7", "127.0.0.3", g.addr, getRoot)
	expect("400", "127.0.0.3", v2, forged)
	expect("400", "127.0.0.3", g.addr, forged)
	g.awaitLog("only from trusted proxies")
	expect("", "127.0.0.3", plain, getRoot)
	g.awaitLog("did not begin with a PROXY header")
}
