package http1

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint/internal/httpx/wire"
)

const good = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ngood"

// eachDriver gives a test a client whose upstream calls answer for each request, with the
// numbers of the connection and of the request on it, from 1.
func eachDriver(t *testing.T, answer func(conn net.Conn, connection, request int), test func(*testing.T, *Client)) {
	t.Helper()
	for _, name := range []string{"native", "plain"} {
		t.Run(name, func(t *testing.T) {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer l.Close()
			var connections atomic.Int64
			go func() {
				for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
					go func(connection int) {
						defer conn.Close()
						for in, request := bufio.NewReader(conn), 1; ; request++ {
							if _, err := http.ReadRequest(in); err != nil {
								return
							}
							answer(conn, connection, request)
						}
					}(int(connections.Add(1)))
				}
			}()
			client := &Client{Timeout: 20 * time.Second, IdleTimeout: time.Minute, MaxIdle: 1, Dial: func(context.Context) (net.Conn, error) {
				conn, err := net.Dial("tcp", l.Addr().String())
				if name == "plain" {
					conn = struct{ net.Conn }{conn}
				}
				return conn, err
			}}
			defer client.CloseIdle()
			test(t, client)
		})
	}
}

// fetch returns the body, or the error.
func fetch(t *testing.T, c *Client, method string) string {
	res, err := c.Do(&wire.Request{Context: t.Context(), Method: method, Target: "/", Host: "a"}, nil)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close(true)
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

func TestOnlyAConnectionInNoDoubtIsReused(t *testing.T) {
	for name, c := range map[string]struct {
		first, late string
		reused      bool
	}{
		"a clean answer":      {first: good, reused: true},
		"clean chunks":        {first: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n", reused: true},
		"two lengths":         {first: "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"},
		"bytes after the end": {first: good + good},
		"bytes while idle":    {first: good, late: good},
		"a 204 with a length": {first: "HTTP/1.1 204 No Content\r\nContent-Length: 4\r\n\r\n"},
		"bare line feeds":     {first: "HTTP/1.1 200 OK\nContent-Length: 0\n\n"},
		"a space in a name":   {first: "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nTransfer-Encoding : chunked\r\n\r\n"},
		"a broken chunk":      {first: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"},
		"asked to close":      {first: "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			idle, sent := make(chan bool), make(chan bool)
			eachDriver(t, func(conn net.Conn, connection, request int) {
				if connection > 1 || request > 1 {
					fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n", connection)
					return
				}
				fmt.Fprint(conn, c.first)
				<-idle
				fmt.Fprint(conn, c.late)
				sent <- true
			}, func(t *testing.T, client *Client) {
				fetch(t, client, http.MethodGet)
				idle <- true
				<-sent
				if c.late != "" {
					time.Sleep(200 * time.Millisecond) // for the plain driver's goroutine
				}
				if got, want := fetch(t, client, http.MethodGet), map[bool]string{true: "1", false: "2"}[c.reused]; got != want {
					t.Errorf("the next request got %q, want connection %s", got, want)
				}
			})
		})
	}
}

// The upstream closes each connection just as its second request arrives.
func TestAConnectionThatClosesAsItIsReused(t *testing.T) {
	eachDriver(t, func(conn net.Conn, _, request int) {
		if request > 1 {
			_ = conn.Close()
		}
		fmt.Fprint(conn, good)
	}, func(t *testing.T, client *Client) {
		if got := fetch(t, client, http.MethodGet) + fetch(t, client, http.MethodGet); got != "goodgood" {
			t.Errorf("a GET is sent again, but got %q", got)
		}
		client.idle[0].idleSince -= time.Second
		if got := fetch(t, client, http.MethodPost); got != "good" {
			t.Errorf("a POST takes no connection that has been idle for a second, but got %q", got)
		}
		client.idle[0].idleSince = now() + time.Minute
		if got := fetch(t, client, http.MethodPost); !strings.Contains(got, "no answer") {
			t.Errorf("a POST is never sent twice, but got %q", got)
		}
	})
}

func TestAResponseOutlivesALineWithASpaceInItsName(t *testing.T) {
	eachDriver(t, func(conn net.Conn, _, _ int) {
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nPowered By: PHP\r\nContent-Length: 4\r\n\r\ngood")
	}, func(t *testing.T, client *Client) {
		if got := fetch(t, client, http.MethodGet); got != "good" {
			t.Errorf("got %q", got)
		}
	})
}

// The start of a body is not held back for the rest, though the client looks whether that has come.
func TestABodyThatPausesIsReadAsItArrives(t *testing.T) {
	for _, start := range []int{10, 3 * readBuffer} {
		read := make(chan bool)
		eachDriver(t, func(conn net.Conn, _, _ int) {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", start+4, strings.Repeat("x", start))
			<-read
			fmt.Fprint(conn, "rest")
		}, func(t *testing.T, client *Client) {
			res, err := client.Do(&wire.Request{Context: t.Context(), Method: http.MethodGet, Target: "/", Host: "a"}, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer res.Body.Close(false)
			n, err := io.ReadAtLeast(res.Body, make([]byte, 2*start), start)
			read <- true
			if rest, restErr := io.ReadAll(res.Body); n != start || err != nil || string(rest) != "rest" || restErr != nil {
				t.Errorf("read %d bytes (%v), and then %q (%v)", n, err, rest, restErr)
			}
		})
	}
}
