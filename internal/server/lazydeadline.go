package server

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// A lazyListener makes lazy connections, for a handler that hijacks none.
type lazyListener struct{ stallListener }

func (l lazyListener) Accept() (net.Conn, error) {
	conn, err := l.stallListener.Accept()
	if err != nil {
		return nil, err
	}
	return &lazyConn{stallConn: conn.(*stallConn)}, nil
}

// A lazyConn passes a read deadline to its socket only when a read could outlast
// it. net/http sets several for each request, and their timers cost about as
// much as a decision does: see bench/doors. It takes one read at a time.
type lazyConn struct {
	*stallConn

	mu      sync.Mutex
	wanted  time.Time
	armed   time.Time // the socket's own, which is never later than wanted during a read
	reading bool
}

func (c *lazyConn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

func (c *lazyConn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wanted = t; c.reading {
		return c.tighten()
	}
	return nil
}

// tighten arms the socket, unless it will wake in time as it is.
func (c *lazyConn) tighten() error {
	if c.wanted.IsZero() || !c.armed.IsZero() && !c.armed.After(c.wanted) {
		return nil
	}
	c.armed = c.wanted
	return c.Conn.SetReadDeadline(c.armed)
}

func (c *lazyConn) Read(dst []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.wanted.IsZero() && c.wanted.Before(c.opened) { // how net/http calls off a read
		return 0, os.ErrDeadlineExceeded
	}
	for err = c.tighten(); err == nil; err = c.Conn.SetReadDeadline(c.armed) {
		c.reading = true
		c.mu.Unlock()
		n, err = c.Conn.Read(dst)
		c.mu.Lock()
		c.reading = false
		if err == nil || c.armed.Equal(c.wanted) || !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		c.armed = c.wanted // the deadline that struck has been put off since
	}
	return n, err
}
