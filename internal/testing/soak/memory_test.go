package soak

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/testkit"
)

const everythingPolicy = `
trusted_proxies: [127.0.0.1]
rules:
  - {name: keys, match: {path: /keys}, by: "header:Key", rate: 10/24h}
  - {name: llm, match: {path: /llm}, by: ip, rate: 1000B/s, cost: llm}
`

func TestKeysConnectionsAndBodiesTogetherFitIn512MB(t *testing.T) {
	skipUnlessSoaking(t)
	const uploaders, uploadsEach, bodySize = 50, 4, 8 << 20
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, size)
	}))
	t.Cleanup(upstream.Close)
	api := &node{t: t, addr: testkit.FreeAddr(t)}
	n := startNode(t, everythingPolicy, "--listen", "--upstream", upstream.URL, "--decide", api.addr, "--decide-api-only")
	note := func(when string) {
		m := n.metrics()
		figure(t, "%s: %.0f keys, %.0f open files, %.0f MB of heap and %.0f of stacks, a peak of %.0f MB resident", when, m.get("stint_keys"),
			m.get("process_open_fds"), m.get("go_memstats_heap_alloc_bytes")/megabyte, m.get("go_memstats_stack_inuse_bytes")/megabyte, n.peakMemory()/megabyte)
	}

	key := 0
	addKeys := func() {
		question := []byte(`{"rules":[`)
		for range 64 {
			question = fmt.Appendf(question, `{"rule":"keys","key":%d},`, key)
			key++
		}
		if status, answer := api.post("/v1/allow", string(question[:len(question)-1])+"]}"); !strings.HasPrefix(answer, `{"allowed":true`) {
			t.Fatalf("fresh keys got %d %s", status, answer)
		}
	}
	for most := n.metrics().get("stint_max_keys"); float64(key) < 1.05*most; {
		addKeys()
	}
	note("with a full table")

	// They are spread over both listeners, so that a limit of 20,000 open files has room for them.
	for listener, idle := range map[*node]int{n: 3000, api: 5000} {
		for range idle {
			answerOn(t, listener.dial("GET / HTTP/1.1\r\nHost: a\r\n\r\n"))
		}
	}
	for range 2000 { // each holds a connection to the upstream too
		n.dial("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000\r\n\r\nx")
	}
	note("and 10,000 connections")

	// Each body lacks its last byte, and is sent on a connection that then stays open.
	var uploading sync.WaitGroup
	almost := bytes.Repeat([]byte(" "), bodySize-1)
	for uploader := range uploaders {
		var conns []net.Conn
		for range uploadsEach {
			conns = append(conns, n.dial(""))
		}
		for _, conn := range conns {
			uploading.Go(func() {
				_ = conn.SetWriteDeadline(time.Now().Add(time.Minute))
				fmt.Fprintf(conn, "POST /llm HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 198.51.100.%d\r\nContent-Length: %d\r\n\r\n", uploader, bodySize)
				_, _ = conn.Write(almost) // fails for those that are refused
			})
		}
	}
	uploaded := make(chan struct{})
	go func() { uploading.Wait(); close(uploaded) }()

	// Other callers, and new keys, go on for long enough to see the table saved.
	prompt, served, slowest := strings.Repeat("x", 20_000), 0, time.Duration(0)
	for began := time.Now(); time.Since(began) < 15*time.Second; served++ {
		start := time.Now()
		if status, answer := n.post("/llm", prompt, "X-Forwarded-For", fmt.Sprint("203.0.113.", served%200)); answer != "20000" {
			t.Fatalf("another caller got %d %s", status, answer)
		}
		slowest = max(slowest, time.Since(start))
		addKeys()
	}
	<-uploaded
	note(fmt.Sprintf("and %d unfinished bodies", uploaders*uploadsEach))
	figure(t, "%d requests of other callers were served meanwhile, the slowest in %v", served, slowest)
	m := n.metrics()
	if m.get("stint_keys") < 0.99*m.get("stint_max_keys") || m.get("process_open_fds") < 12_000 || n.peakMemory() > 512*megabyte {
		t.Error("want a full table and all the connections at once, in 512 MB")
	}
}
