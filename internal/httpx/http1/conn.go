package http1

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/httpx/answer"
	"github.com/stint/stint/internal/httpx/connstate"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/clientaddr"
)

const (
	maxHead = 64 << 10
	// maxEmptyLines may come before a request, as some clients send one after a body.
	maxEmptyLines = 4

	// A connection that closes with bytes unread is reset, and the caller may lose its
	// answer. So they are read and dropped for lingerFor, or until they pause for lingerQuiet.
	lingerFor   = 30 * time.Second
	lingerQuiet = 5 * time.Second

	// restAfter is how long an idle connection keeps its buffer.
	restAfter = 2 * time.Second

	http2Preface = "PRI * HTTP/2.0\r\n\r\n"
	tlsHandshake = 0x16 // the first byte of one
)

// A Server holds what the connections of one listener share.
type Server struct {
	Handler wire.Handler
	// TLS is nil for none.
	TLS *tls.Config
	// HeaderTimeout is for a TLS handshake, and for a request's line and headers.
	HeaderTimeout time.Duration
	// StallTimeout is how long a body, in either direction, may make no progress.
	StallTimeout time.Duration
	IdleTimeout  time.Duration
	Log          *log.Logger

	// Retiring makes each later response the last of its connection.
	Retiring atomic.Bool
}

// A Conn is a caller's connection.
type Conn struct {
	server *Server
	socket *socket
	stream net.Conn // the socket, or TLS over it
	in     *reader
	marker connstate.Marker
	caller caller
	shared wire.Conn
	// idleSince is by now(), and is 0 from the end of a request's head until it is answered.
	idleSince atomic.Int64

	request  wire.Request
	head     requestHead
	body     *requestBody // nil unless the request's body is read as it arrives
	response responseWriter
}

// NewConn prepares to serve conn. Its requests are cut off when ctx ends.
func (s *Server) NewConn(ctx context.Context, conn net.Conn) *Conn {
	c := &Conn{server: s, socket: newSocket(conn, s.StallTimeout), marker: connstate.Of(conn)}
	c.stream, c.socket.ctx = c.socket, ctx
	c.response.conn = c
	c.request = wire.Request{Context: &c.caller, TLS: s.TLS != nil, Peer: clientaddr.Peer(conn.RemoteAddr().String()), Conn: &c.shared}
	c.idleSince.Store(int64(now() + time.Second)) // its first request is surely on its way
	return c
}

// IdleFor is how long the connection has had no request. It is at most 0 during one.
func (c *Conn) IdleFor() time.Duration {
	if since := c.idleSince.Load(); since != 0 {
		return now() - time.Duration(since)
	}
	return 0
}

// Close cuts the connection. Any goroutine may call it.
func (c *Conn) Close() { _ = c.socket.Close() } // it may be closed already

// Serve answers requests until the connection is over, and closes it. If the caller turns
// out to speak HTTP/2, Serve instead returns the connection, with none of that read.
func (c *Conn) Serve() (http2 net.Conn) {
	c.socket.setTimeout(c.server.HeaderTimeout)
	if c.server.TLS != nil {
		secure := tls.Server(c.socket, c.server.TLS)
		if err := secure.Handshake(); err != nil {
			c.failHandshake(err)
			return nil
		}
		c.stream = secure
		if secure.ConnectionState().NegotiatedProtocol == "h2" {
			return c.handOver(nil)
		}
		c.socket.setTimeout(c.server.HeaderTimeout)
	}
	c.in = newReader(c.stream)
	first, err := c.readHead()
	if err == nil && c.server.TLS == nil && string(first.data) == http2Preface {
		return c.handOver(c.in.buffered())
	}
	c.caller.start(c.socket)
	defer c.caller.stop()
	defer c.stream.Close()
	for head := first; c.serveRequest(head, err); {
		if !c.awaitRequest() {
			break
		}
		head, err = c.readHead()
	}
	return nil
}

// awaitRequest reports whether another request begins within IdleTimeout. Most open
// connections are idle, so one that stays so lets go of its buffer and its last request.
func (c *Conn) awaitRequest() bool {
	timeout := c.server.IdleTimeout
	c.socket.setTimeout(min(timeout, restAfter))
	_, err := c.in.Peek(1)
	c.socket.setTimeout(timeout)
	if timeout <= restAfter || !errors.Is(err, os.ErrDeadlineExceeded) {
		return err == nil
	}

	r := &c.request
	r.Method, r.Target, r.Host, r.Header, r.Content, r.Body = "", "", "", nil, nil, nil
	c.in, c.body = nil, nil
	c.socket.setTimeout(timeout - restAfter)
	first := make([]byte, 1)
	if _, err := io.ReadFull(c.stream, first); err != nil {
		return false
	}
	c.in = newReader(io.MultiReader(bytes.NewReader(first), c.stream))
	return true
}

func (c *Conn) failHandshake(err error) {
	defer c.Close()
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		c.reject(&badRequest{http.StatusBadRequest, "This port takes HTTPS. Use https:// in the URL."})
	} else if !errors.Is(err, io.EOF) { // a health check connects and says nothing
		c.server.Log.Printf("TLS handshake error from %s: %v", c.request.Peer, err)
	}
}

func (c *Conn) handOver(unread []byte) net.Conn {
	c.socket.unread, c.socket.pauses = bytes.Clone(unread), &wire.Conn{Reserve: c.marker.Reserve}
	c.socket.setTimeout(0)
	c.socket.arm()
	return c.stream
}

// Shared returns what the requests share on a connection that [Conn.Serve] has returned.
func Shared(http2 net.Conn) *wire.Conn {
	if secure, ok := http2.(*tls.Conn); ok {
		http2 = secure.NetConn()
	}
	return http2.(*socket).pauses
}

// readHead waits for the next request's head. Once that has begun, the rest has
// HeaderTimeout to arrive.
func (c *Conn) readHead() (head block, err error) {
	first, err := c.in.Peek(1)
	if err != nil {
		return head, err
	}
	if first[0] == tlsHandshake {
		return head, invalid("This port has no TLS. Use http:// in the URL.")
	}
	c.socket.deadline = min(c.socket.deadline, now()+c.server.HeaderTimeout)
	for range maxEmptyLines + 1 {
		head, err = c.in.block(maxHead)
		if err != nil || head.lines > 0 {
			c.idleSince.Store(0)
			return head, err
		}
		c.in.skip(len(head.data))
	}
	return head, invalid("The request has no first line.")
}

// serveRequest takes the results of readHead, and reports whether the connection goes on.
func (c *Conn) serveRequest(head block, err error) bool {
	r := &c.request
	r.Method, r.Content, r.Body, c.body = "", nil, nil, nil
	if errors.Is(err, errTooLong) {
		err = errHeadTooLarge
	}
	if err == nil {
		c.head, err = parseRequest(c.in, head, r)
	}
	if err != nil {
		if bad, ok := errors.AsType[*badRequest](err); ok {
			c.reject(bad)
		}
		return false
	}

	switch {
	case r.Length == 0:
	case r.Length > 0 && r.Length <= int64(c.in.Buffered()):
		r.Content = c.in.buffered()[:r.Length:r.Length]
		c.in.skip(len(r.Content))
	default:
		c.body = newRequestBody(c)
		r.Body = c.body
	}
	c.marker.SetBusy()
	c.response.reset()
	c.caller.beginRequest()
	c.callHandler()
	c.caller.endRequest()
	return c.finishRequest()
}

func (c *Conn) callHandler() {
	defer func() {
		if cause := recover(); cause != nil {
			c.response.Abort()
			if cause != http.ErrAbortHandler { //nolint:errorlint // it is thrown bare
				c.server.Log.Printf("panic serving %s: %v\n%s", c.request.Peer, cause, debug.Stack())
			}
		}
	}()
	c.server.Handler.Serve(&c.response, &c.request)
}

// finishRequest sends the rest of the response, and reports whether the connection goes on.
func (c *Conn) finishRequest() bool {
	w := &c.response
	batch()
	w.finish()
	c.idleSince.Store(int64(now()))
	c.marker.SetIdle()
	if !w.last && (c.body == nil || c.body.drain()) {
		c.shared.AwaitResume(c.socket.ctx)
		return true
	}
	unread := c.body != nil && !c.body.abandon()
	if w.aborted {
		c.Close() // before TLS can say that all was sent
	} else if w.err == nil && !w.upgraded && (unread || !c.head.close || c.in.Buffered() > 0) {
		c.linger()
	}
	return false
}

// reject answers a request that no handler sees.
func (c *Conn) reject(bad *badRequest) {
	c.head = requestHead{close: true}
	c.response.reset()
	answer.SendError(&c.response, nil, bad.status, "BAD_REQUEST", bad.message)
	c.response.finish()
	c.idleSince.Store(int64(now()))
	c.linger()
}

// linger ends our side of the connection, and drops what the caller still sends.
func (c *Conn) linger() {
	_ = closeWrite(c.stream) // without these, the caller still has the whole answer
	_ = c.socket.CloseWrite()
	c.socket.interrupted.Store(false)
	buf := takeBuffer()
	defer giveBuffer(buf)
	for end := now() + lingerFor; ; {
		c.socket.setTimeout(max(min(end-now(), lingerQuiet), 1))
		c.socket.arm()
		if _, err := c.socket.Read((*buf)[:cap(*buf)]); err != nil {
			return
		}
	}
}
