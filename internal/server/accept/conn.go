package accept

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/httpx/connstate"
)

// epoch is what idle times count from, so that they follow the monotonic clock.
var epoch = time.Now()

// busy is a conn's idleSince while it has a request under way.
const busy = -1

// A conn is a socket that has a place in a pool. One from Reserve has cut in place of a socket.
type conn struct {
	*net.TCPConn
	cut       func()
	listener  *Listener
	remote    net.Addr
	begun     atomic.Bool // its first bytes have been read
	idleSince atomic.Int64

	// The pool's mutex guards these. The peer is nil once the conn has left the pool.
	peer  *peer
	index int // in peer.conns
}

var _ connstate.Conn = (*conn)(nil)

func (c *conn) SetBusy() { c.idleSince.Store(busy) }

func (c *conn) SetIdle() { c.idleSince.Store(int64(time.Since(epoch))) }

func (c *conn) Reserve(cut func()) (release func(), ok bool) {
	l, addr := c.listener, addrOf(c.remote)
	place := &conn{cut: cut}
	if !l.makeRoom(place, addr, l.config.Trusted(addr)) {
		return nil, false
	}
	return func() { l.pool.remove(place) }, true
}

func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) Read(dst []byte) (int, error) {
	n, err := c.TCPConn.Read(dst)
	if n > 0 && !c.begun.Load() {
		c.begun.Store(true)
		c.listener.noticeStrayHeader(c, dst[:n])
	}
	return n, err
}

func (c *conn) Close() error {
	c.listener.pool.remove(c)
	return c.TCPConn.Close()
}
