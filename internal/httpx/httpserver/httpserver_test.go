package httpserver_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/stint/stint/internal/httpx/httpserver"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/testing/wiretest"
)

// serveHTTP runs a handler as a listener does, with a stall timeout of its own.
func serveHTTP(t *testing.T, stall time.Duration, h http.HandlerFunc) (addr string) {
	t.Helper()
	s := wiretest.Serve(t, httpserver.Config{Handler: wire.Adapt(h), StallTimeout: stall})
	return s.Addr
}

func send(t *testing.T, addr, text string) net.Conn {
	t.Helper()
	conn := wiretest.Codec{}.Dial(t, addr)
	fmt.Fprint(conn, text)
	return conn
}

// eachVersion gives a test a client for HTTP/1.1, and one for HTTP/2.
func eachVersion(t *testing.T, test func(*testing.T, *http.Client)) {
	t.Helper()
	for name, set := range map[string]func(*http.Protocols, bool){"1.1": (*http.Protocols).SetHTTP1, "2": (*http.Protocols).SetUnencryptedHTTP2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			transport := &http.Transport{Protocols: new(http.Protocols)}
			set(transport.Protocols, true)
			defer transport.CloseIdleConnections()
			test(t, &http.Client{Transport: transport, Timeout: 30 * time.Second})
		})
	}
}

func TestHeaderLimit(t *testing.T) {
	addr := serveHTTP(t, time.Minute, func(http.ResponseWriter, *http.Request) {})
	for size, want := range map[int]string{63 << 10: "200", 64 << 10: "431"} {
		conn := send(t, addr, "GET / HTTP/1.1\r\nHost: a\r\nX: "+strings.Repeat("x", size)+"\r\n\r\n")
		if status, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, want) {
			t.Errorf("%d bytes: got %q, %v; want %s", size, status, err, want)
		}
	}
}

func TestAStalledUploadIsCut(t *testing.T) {
	eachVersion(t, func(t *testing.T, client *http.Client) {
		failed := make(chan error, 1)
		addr := serveHTTP(t, 100*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.Copy(io.Discard, r.Body)
			failed <- err
		})
		body, feed := io.Pipe()
		defer feed.Close()
		go func() {
			if res, err := client.Post("http://"+addr, "", io.MultiReader(strings.NewReader("start"), body)); err == nil {
				_ = res.Body.Close()
			}
		}()
		if err := <-failed; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("reading ended with %v", err)
		}
	})
}

func TestAStalledUploadThatNobodyReadsIsCut(t *testing.T) {
	addr := serveHTTP(t, 100*time.Millisecond, http.NotFound)
	if _, err := io.ReadAll(send(t, addr, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\nstart")); err != nil {
		t.Errorf("the connection stayed open: %v", err)
	}
}

func TestAClientThatStopsReadingIsCut(t *testing.T) {
	eachVersion(t, func(t *testing.T, client *http.Client) {
		cut := make(chan bool, 1)
		addr := serveHTTP(t, 200*time.Millisecond, func(w http.ResponseWriter, _ *http.Request) {
			var err error
			for piece, i := make([]byte, 32<<10), 0; err == nil && i < 8192; i++ {
				_, err = w.Write(piece)
			}
			cut <- err != nil
		})
		if res, err := client.Get("http://" + addr); err == nil {
			defer res.Body.Close()
		}
		select {
		case ok := <-cut:
			if !ok {
				t.Error("256 MiB went to a client that read none")
			}
		case <-time.After(20 * time.Second):
			t.Error("the write is still blocked")
		}
	})
}

func TestASlowUpstreamIsNotAStall(t *testing.T) {
	const stall = time.Second
	eachVersion(t, func(t *testing.T, client *http.Client) {
		addr := serveHTTP(t, stall, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(w, r.Body)
			_, _ = r.Body.Read(make([]byte, 1)) // as a transport does, to see the end
			_ = http.NewResponseController(w).Flush()
			time.Sleep(3 * stall / 2)
			fmt.Fprint(w, " ", r.Context().Err())
		})
		res, err := client.Post("http://"+addr, "", strings.NewReader("prompt"))
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		if body, err := io.ReadAll(res.Body); string(body) != "prompt <nil>" {
			t.Errorf("got %q, %v", body, err)
		}
	})
}

func TestShutdownWaitsForAnUpgradedConnectionAndThenCutsIt(t *testing.T) {
	hijacked, ended := make(chan struct{}), make(chan struct{})
	s := wiretest.Serve(t, httpserver.Config{Handler: wire.HandlerFunc(func(w wire.Writer, r *wire.Request) {
		_, _ = w.Upgrade(nil)
		close(hijacked)
		<-r.Context.Done()
		close(ended)
	})})
	send(t, s.Addr, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	<-hijacked
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want it to wait out its time", err)
	}
	select {
	case <-ended:
	default:
		t.Error("the handler outlived Shutdown")
	}
}

func TestAHeadAndAnIdleConnectionEachHaveTheirOwnTime(t *testing.T) {
	const request, short, long = "GET / HTTP/1.1\r\nHost: a\r\n\r\n", 300 * time.Millisecond, time.Hour
	for name, c := range map[string]struct {
		header, idle time.Duration
		text         string
		closes       bool
	}{
		"silent from the start": {short, long, "", true},
		"half of a second head": {short, long, request + "GET /", true},
		"idle for too long":     {long, short, request, true},
		"idle past its head's":  {short, long, request, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := wiretest.Serve(t, httpserver.Config{Handler: wire.Adapt(http.NotFoundHandler()), HeaderTimeout: c.header, IdleTimeout: c.idle})
			conn := send(t, s.Addr, c.text)
			if !c.closes {
				_ = conn.SetDeadline(time.Now().Add(3 * short))
			}
			if _, err := io.ReadAll(conn); (err == nil) != c.closes {
				t.Errorf("reading ended with %v", err)
			}
		})
	}
}

func TestAnIdleConnectionKeepsNoMemoryOfItsLastRequest(t *testing.T) {
	for _, codec := range []wiretest.Codec{{}, {TLS: true}} {
		t.Run(codec.Scheme(), func(t *testing.T) {
			t.Parallel()
			memory := make(chan [2]weak.Pointer[byte], 2) // of the head, and of the read buffer
			s := wiretest.Serve(t, httpserver.Config{TLS: codec.ServerTLS(), Handler: wire.HandlerFunc(func(w wire.Writer, r *wire.Request) {
				memory <- [2]weak.Pointer[byte]{weak.Make(unsafe.StringData(r.Host)), weak.Make(&r.Content[0])}
				w.Begin(http.StatusNoContent, nil, 0)
			})})
			conn := codec.Dial(t, s.Addr)
			ask := func() {
				fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx")
				if line, err := bufio.NewReader(conn).ReadString('\r'); line != "HTTP/1.1 204 No Content\r" {
					t.Fatalf("got %q, %v", line, err)
				}
			}
			ask()
			for last, began := <-memory, time.Now(); last[0].Value() != nil || last[1].Value() != nil; runtime.GC() {
				if time.Since(began) > 8*time.Second {
					t.Fatal("the request is still in memory")
				}
				time.Sleep(200 * time.Millisecond)
			}
			ask()
		})
	}
}
