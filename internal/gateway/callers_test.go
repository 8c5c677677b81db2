package gateway

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/testkit"
)

func refusing(wait time.Duration) stint.Gate {
	return stint.GateFunc(func(context.Context, *stint.Request) (stint.Ticket, error) {
		return stint.Ticket{Decision: stint.Decision{RetryAfter: wait}, Answer: &stint.Answer{Message: "Wait <{retryAfter}> s."}}, nil
	})
}

var admitted = stint.Ticket{Decision: stint.Decision{Allowed: true}}

func eachFront(t *testing.T, test func(*testing.T, pair)) {
	t.Helper()
	eachPair(t, func(t *testing.T, p pair) {
		if p.back == plain.back {
			test(t, p)
		}
	})
}

func TestACallerThatLeftTheQueueIsNotServed(t *testing.T) {
	eachFront(t, func(t *testing.T, p pair) {
		const callers = 40
		var queued, left sync.WaitGroup
		queued.Add(callers)
		left.Add(callers)
		gate := stint.GateFunc(func(ctx context.Context, _ *stint.Request) (stint.Ticket, error) {
			defer left.Done()
			queued.Done()
			select {
			case <-ctx.Done():
			case <-time.After(20 * time.Second):
				t.Error("a caller's leaving was not noticed")
			}
			return admitted, nil // even so
		})
		r := newRig(t, p, options{gate: gate}, p.serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was served") }))
		ctx, hangUp := context.WithCancel(t.Context())
		for i := range callers {
			body := strings.NewReader(strings.Repeat("x", []int{0, 10, 20 << 10, 200 << 10}[i%4]))
			go func() {
				if res, err := r.client.Do(r.request(ctx, http.MethodPost, body)); err == nil {
					t.Error("got an answer", res.Status, res.Body.Close())
				}
			}()
		}
		queued.Wait()
		hangUp()
		left.Wait()
	})
}

func TestAnUploadIsAskedForOnce(t *testing.T) {
	reading := stint.GateFunc(func(_ context.Context, r *stint.Request) (stint.Ticket, error) {
		data, _ := r.Fields.Body(100)
		return stint.Ticket{Decision: stint.Decision{Allowed: string(data) == "hello"}}, nil
	})
	eachRawPair(t, func(t *testing.T, p pair) {
		echo := p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})
		for gate, want := range map[*stint.Gate]string{new(stint.Gate(reading)): "100 200hello", new(stint.Gate): "100 200hello", new(refusing(time.Second)): "429"} {
			r := newRig(t, p, options{gate: *gate}, echo)
			conn := r.dial("POST /", "Expect: 100-continue\nContent-Length: 5\n", "")
			in := bufio.NewReader(conn)
			got := fmt.Sprint(r.read(http.ReadResponse(in, nil)).status) //nolint:bodyclose // by read
			if got == "100" {
				fmt.Fprint(conn, "hello")
				next := r.read(http.ReadResponse(in, nil)) //nolint:bodyclose // by read
				got += fmt.Sprint(" ", next.status, next.body)
			}
			if got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
}

func TestPythonReadsTheRefusalOfALargeUpload(t *testing.T) {
	r := newRig(t, plain, options{gate: refusing(time.Second)}, testkit.FreeAddr(t))
	out, err := exec.CommandContext(t.Context(), testkit.Program(t, "python3"), "-c", `
import http.client, sys
for size in (100_000, 5_000_000, 50_000_000):
    conn = http.client.HTTPConnection(sys.argv[1], timeout=30)
    conn.request("POST", "/", b"x" * size)
    print(conn.getresponse().status, end=" ")`, r.addr).CombinedOutput()
	if string(out) != "429 429 429 " {
		t.Errorf("got %s, %v", out, err)
	}
}

func TestAStalledUploadGets408(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		r := newRig(t, p, options{stall: 300 * time.Millisecond}, p.serve(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
		body, feed := io.Pipe()
		defer feed.Close()
		go fmt.Fprint(feed, "start")
		if got := r.do(r.request(t.Context(), http.MethodPost, body)); got.status != http.StatusRequestTimeout {
			t.Errorf("got %+v", got)
		}
	})
}

func TestOnlyABrowserGetsAPage(t *testing.T) {
	eachFront(t, func(t *testing.T, p pair) {
		r := newRig(t, p, options{gate: refusing(30 * time.Second)}, testkit.FreeAddr(t))
		for accept, want := range map[string]string{
			"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8": "<p>Wait &lt;30&gt; s.</p>",
			"text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2":            `"retryAfter":30`,
			"*/*": `"retryAfter":30`,
		} {
			got := r.send("GET /", "Accept: "+accept+"\n", "")
			isPage := strings.HasPrefix(got.header.Get("Content-Type"), "text/html")
			if got.status != http.StatusTooManyRequests || got.header.Get("Retry-After") != "30" || !strings.Contains(got.body, want) || isPage != (want[0] == '<') {
				t.Errorf("%s: got %+v", accept, got)
			}
		}
	})
}

func TestViaAndMaxForwards(t *testing.T) {
	r := newRig(t, plain, options{}, plain.serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["Via"], r.Header["Max-Forwards"]) }))
	for _, c := range [][3]string{
		{"OPTIONS /", "Via: 1.0 edge\nMax-Forwards: 3\n", "200 [1.0 edge 1.1 stint] [2]"},
		{"OPTIONS /", "Max-Forwards: 0\n", "200 "},
		{"GET /", "Max-Forwards: 0\nConnection: via\n", "200 [1.1 stint] [0]"},
		{"GET /", "Accept-Encoding: gzip\n", "200 [] []"}, // or nginx would not compress
		{"GET /", "Accept-Encoding: gzip\nVia: 1.0 edge\n", "200 [1.0 edge 1.1 stint] []"},
	} {
		if got := r.send(c[0], c[1], ""); fmt.Sprint(got.status, " ", got.body) != c[2] {
			t.Errorf("%q: got %+v", c, got)
		}
	}
}

func TestResponsesOfEveryShape(t *testing.T) {
	large := strings.Repeat("0123456789abcdef", 1<<16)
	eachPair(t, func(t *testing.T, p pair) {
		r := newRig(t, p, options{}, p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "sized" {
				w.Header().Set("Content-Length", fmt.Sprint(len(large)))
			}
			fmt.Fprint(w, large)
			if r.URL.RawQuery == "cut" {
				panic(http.ErrAbortHandler)
			}
		}))
		for _, query := range []string{"sized", "unsized"} {
			if got := r.send("GET /?"+query, "", ""); got.body != large {
				t.Errorf("%s: got %d bytes", query, len(got.body))
			}
		}
		head, err := r.client.Head(r.url + "/?sized")
		if err != nil || head.Body.Close() != nil || head.ContentLength != int64(len(large)) {
			t.Errorf("HEAD gave %+v, %v", head, err)
		}
		cut, err := r.client.Get(r.url + "/?cut")
		if err == nil {
			_, err = io.Copy(io.Discard, cut.Body)
			_ = cut.Body.Close()
		}
		if err == nil {
			t.Error("a response that was cut short looks whole")
		}
	})
}

func TestEarlyHintsAndWebSocketsPass(t *testing.T) {
	eachRawPair(t, func(t *testing.T, p pair) {
		r := newRig(t, p, options{}, p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Upgrade") == "" {
				w.Header().Set("Link", "</a.css>")
				w.WriteHeader(http.StatusEarlyHints)
			} else if socket, err := websocket.Accept(w, r, nil); err == nil {
				conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}
		}))
		if !p.back.HTTP2 || !p.back.TLS {
			hints := r.read(http.ReadResponse(bufio.NewReader(r.dial("GET /", "", "")), nil)) //nolint:bodyclose // by read
			if <-r.ended; hints.status != http.StatusEarlyHints || hints.header.Get("Link") != "</a.css>" {
				t.Errorf("got %+v", hints)
			}
		}
		if p.scheme() == "h2c" {
			return
		}
		socket, res, err := websocket.Dial(t.Context(), r.url, &websocket.DialOptions{HTTPClient: r.client}) //nolint:bodyclose // by the library
		if err != nil {
			t.Fatal(err)
		}
		err = socket.Write(t.Context(), websocket.MessageText, []byte("hi"))
		_, echo, readErr := socket.Read(t.Context())
		if err := errors.Join(err, readErr); err != nil || string(echo) != "hi" || res.Header.Get("X-RateLimit-Remaining") != "90" || len(r.ended) > 0 {
			t.Errorf("got %q, %v, %v, with %d tickets ended", echo, err, res.Header, len(r.ended))
		}
		_ = socket.CloseNow()
		if outcome := <-r.ended; outcome.Status != http.StatusSwitchingProtocols {
			t.Errorf("ended as %+v", outcome)
		}
	})
}
