package soak

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/testkit"
)

// startGateway serves a policy in front of an upstream that reads each body whole.
func startGateway(t *testing.T, policy string, args ...string) *node {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	t.Cleanup(server.Close)
	return startNode(t, policy, "--listen", append(args, "--upstream", server.URL)...)
}

// dial opens a connection to the node, and sends text.
func (n *node) dial(text string) net.Conn {
	n.t.Helper()
	conn, err := net.Dial("tcp", n.addr)
	must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, text)
	must(n.t, err)
	return conn
}

// answerOn reads one response from a connection.
func answerOn(t *testing.T, conn net.Conn) (status int, body string) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(30*time.Second)))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func TestTenThousandIdleAndSlowConnections(t *testing.T) {
	skipUnlessSoaking(t)
	const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	// With a limit of 20,000 open files, a gateway alone takes 8,750 connections, and each of two listeners 5,833.
	api := &node{t: t, addr: testkit.FreeAddr(t)}
	n := startGateway(t, "rules: [{name: all, by: ip, rate: 1M/s}]", "--decide", api.addr, "--decide-api-only")
	before := n.footprint()
	open := func(to *node, count int, text string) (conns []net.Conn) {
		for range count {
			conn := to.dial(text)
			conns = append(conns, conn)
			if text == get {
				answerOn(t, conn)
			}
		}
		return conns
	}
	ordinary := func(when string) {
		var took []time.Duration
		for range 500 {
			start := time.Now()
			if status, body := answerOn(t, n.dial(strings.Replace(get, "\r\n", "\r\nConnection: close\r\n", 1))); status != 200 {
				t.Fatalf("%s, an ordinary request got %d %s", when, status, body)
			}
			took = append(took, time.Since(start))
		}
		slices.Sort(took)
		figure(t, "%s, 500 requests on new connections: median %v, slowest %v", when, took[250], took[499])
		if took[499] > 2*time.Second {
			t.Errorf("%s, an ordinary request had to wait", when)
		}
	}

	ordinary("alone")
	idle := open(n, 500, get)
	idleAtAPI := open(api, 4500, get)
	stalled := open(n, 2000, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000\r\n\r\nx")
	stalledAt := time.Now()
	silent := open(n, 1500, "")
	dripping := open(n, 1500, "GET / HTTP/1.1\r\nHost: a\r\nSlow: ")
	openedAt := time.Now()
	ordinary("among them")
	held := n.footprint()
	figure(t, "%.0f open files, %.0f goroutines, peak resident memory %.0f MB", held.files, held.goroutines, n.peakMemory()/megabyte)
	if held.files < 10_000 || n.peakMemory() > 512*megabyte {
		t.Error("want all the connections open at once, in 512 MB")
	}

	// A header has 10 seconds, even if its bytes keep coming.
	for ; time.Since(openedAt) < 12*time.Second; time.Sleep(time.Second) {
		for _, conn := range dripping {
			_, _ = io.WriteString(conn, "x") // fails once it is cut off
		}
	}
	for _, conn := range slices.Concat(silent, dripping) {
		must(t, conn.SetReadDeadline(time.Now().Add(3*time.Second)))
		if _, err := io.ReadAll(conn); err != nil && strings.Contains(err.Error(), "timeout") {
			t.Fatal("a connection with no whole header is still open")
		}
	}
	time.Sleep(time.Until(stalledAt.Add(time.Minute)))
	for _, conn := range stalled {
		if status, body := answerOn(t, conn); status != http.StatusRequestTimeout {
			t.Fatalf("a body that stopped got %d %s", status, body)
		}
	}
	for want, conns := range map[int][]net.Conn{http.StatusOK: idle, http.StatusNotFound: idleAtAPI} {
		for _, conn := range conns {
			_, err := io.WriteString(conn, get)
			must(t, err)
			if status, body := answerOn(t, conn); status != want {
				t.Fatalf("an idle connection got %d %s", status, body)
			}
			must(t, conn.Close())
		}
	}
	testkit.Eventually(t, "the goroutines and files to be given back", func() bool {
		after := n.footprint()
		return after.goroutines <= before.goroutines+2 && after.files <= before.files+2
	})
	if lines := strings.Count(n.Output(), "\n"); lines > 100 {
		t.Errorf("the log has %d lines:\n%.2000s", lines, n.Output())
	}
}
