package httpgate

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/stint/stint"
)

// writer is an exchange as an [http.ResponseWriter]. It adds our headers at the
// last moment, when any other limiter's are there to compare, and shows the
// response to the ticket's watcher. It holds nothing back.
type writer Exchange

func (w *writer) Unwrap() http.ResponseWriter { return w.w }

func (w *writer) Header() http.Header { return w.w.Header() }

func (w *writer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
	w.w.WriteHeader(status)
}

func (w *writer) Write(data []byte) (int, error) {
	w.begin(http.StatusOK)
	if w.watcher != nil {
		w.watcher.Relay(data)
	}
	return w.w.Write(data)
}

// ReadFrom keeps sendfile working where nothing watches the body.
func (w *writer) ReadFrom(src io.Reader) (int64, error) {
	if w.watcher != nil || w.status == 0 {
		return io.Copy(struct{ io.Writer }{w}, src)
	}
	return io.Copy(w.w, src)
}

func (w *writer) Flush() { _ = w.FlushError() } // http.Flusher has no way to report it

func (w *writer) FlushError() error {
	w.begin(http.StatusOK)
	return http.NewResponseController(w.w).Flush()
}

// CloseNotify is for Gin, whose streams panic without it.
func (w *writer) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(w.parent, func() { closed <- true })
	return closed
}

// Hijack hands over the connection. What the ticket holds is then kept until
// the handler has returned and the connection is closed.
func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.w).Hijack()
	if err != nil {
		return nil, nil, err
	}
	if w.status == 0 {
		w.respond(http.StatusSwitchingProtocols)
	}
	if w.ticket.Hold != nil {
		w.detached.Store(2)
		conn = &hijackedConn{Conn: conn, release: sync.OnceFunc((*Exchange)(w).release)}
	}
	return conn, buffered, nil
}

// begin starts the response, unless it has started.
func (w *writer) begin(status int) {
	if w.status == 0 {
		w.respond(status)
		w.figures.Headers(w.w.Header(), &w.ticket)
	}
}

func (w *writer) respond(status int) {
	x := (*Exchange)(w)
	x.status = status
	x.noteCaller()
	if x.watcher != nil {
		h := x.w.Header()
		x.watcher.Respond(stint.Response{Status: x.outcomeStatus(), Stream: isStream(status, h), Header: h})
	}
}

func isStream(status int, h http.Header) bool {
	mediaType, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	switch strings.ToLower(strings.TrimSpace(mediaType)) {
	case "text/event-stream", "application/x-ndjson", "multipart/x-mixed-replace":
		return true
	}
	return status == http.StatusSwitchingProtocols
}

type hijackedConn struct {
	net.Conn
	release func()
}

func (c *hijackedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}

// CloseWrite lets a proxy pass on a half close.
func (c *hijackedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
