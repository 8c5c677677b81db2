package http1

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stint/stint/internal/httpx/wire"
)

// safeIdle is the longest that a connection may have been idle, for a request that cannot
// be sent twice. An upstream may close one just as the request is on its way, and then
// nobody can tell whether it was acted on. No common server waits less than a second.
const safeIdle = 750 * time.Millisecond

// A Client sends requests to one upstream over HTTP/1.1. Set its fields before the first request.
type Client struct {
	// Dial connects to the upstream.
	Dial func(context.Context) (net.Conn, error)
	// Secure, if set, does a TLS handshake on a new connection.
	Secure func(context.Context, net.Conn) (net.Conn, error)
	// Timeout is how long the upstream may take to begin its answer once it has the
	// whole request, or may take none of the request. 0 is for ever.
	Timeout     time.Duration
	IdleTimeout time.Duration
	MaxIdle     int
	// Sticky lets any request take an idle connection, however long that has been idle.
	// It is for the steps of a sign-in, which would surely fail on a new one.
	Sticky bool

	mu      sync.Mutex
	idle    []*upstreamConn // the oldest first
	reaping bool
}

// Do returns the head of the final response, and gives any 1xx to w.Inform. It may
// go on reading r.Body after it returns, but keeps nothing else of r.
func (c *Client) Do(r *wire.Request, w wire.Informer) (*wire.Response, error) {
	repeatable := isRepeatable(r)
	for u := c.take(repeatable); u != nil; u = c.take(repeatable) {
		res, err := u.exchange(r, w, true)
		if err == nil {
			return res, nil
		}
		if errors.Is(err, errStale) { // nothing was sent
			continue
		}
		if !repeatable || !errors.Is(err, errNoAnswer) || r.Context.Err() != nil {
			return nil, err
		}
		break // once more, on a new connection: the request itself may be what kills them
	}
	u, err := c.connect(r.Context)
	if err != nil {
		return nil, err
	}
	return u.exchange(r, w, false)
}

// isRepeatable reports whether a request may be sent again, if a connection that
// had been idle closes with no answer.
func isRepeatable(r *wire.Request) bool {
	if r.Body != nil {
		return false
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return r.Header.Has("Idempotency-Key") || r.Header.Has("X-Idempotency-Key")
}

func (c *Client) connect(ctx context.Context) (*upstreamConn, error) {
	conn, err := c.Dial(ctx)
	if err != nil {
		return nil, err
	}
	s := newSocket(conn, c.Timeout)
	var stream net.Conn = s
	if c.Secure != nil {
		stream, err = c.Secure(ctx, s)
		if err != nil {
			_ = conn.Close() // the handshake's error says more
			return nil, err
		}
	}
	return newUpstreamConn(c, s, stream), nil
}

// take returns the connection that was last used, or nil.
func (c *Client) take(repeatable bool) *upstreamConn {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.idle) - 1
	if last < 0 || !repeatable && !c.Sticky && now()-c.idle[last].idleSince > safeIdle {
		return nil
	}
	u := c.idle[last]
	c.idle[last], c.idle = nil, c.idle[:last]
	return u
}

func (c *Client) put(u *upstreamConn) {
	u.socket.driver.rest()
	u.idleSince = now()
	c.mu.Lock()
	full := len(c.idle) >= c.MaxIdle
	if !full {
		c.idle = append(c.idle, u)
		if !c.reaping {
			c.reaping = true
			time.AfterFunc(c.IdleTimeout, c.reap)
		}
	}
	c.mu.Unlock()
	if full {
		u.close()
	}
}

// reap closes the connections that have been idle too long. It runs only while there are idle ones.
func (c *Client) reap() {
	c.closeIdleBefore(now() - c.IdleTimeout)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reaping = len(c.idle) > 0
	if c.reaping {
		time.AfterFunc(max(c.idle[0].idleSince+c.IdleTimeout-now(), c.IdleTimeout/16), c.reap)
	}
}

// CloseIdle drops the connections that are not in use.
func (c *Client) CloseIdle() { c.closeIdleBefore(now()) }

func (c *Client) closeIdleBefore(limit time.Duration) {
	c.mu.Lock()
	n := 0
	for n < len(c.idle) && c.idle[n].idleSince <= limit {
		n++
	}
	old := slices.Clone(c.idle[:n])
	c.idle = slices.Delete(c.idle, 0, n)
	c.mu.Unlock()
	for _, u := range old {
		u.close()
	}
}
