// Package accept is what happens to a connection before a server reads from it. It
// takes a place in a bounded pool, and may name its client by the PROXY protocol.
package accept

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// acceptPause is the wait after a failed accept, as when descriptors have run out.
const acceptPause = 10 * time.Millisecond

// Config configures a [Listener].
type Config struct {
	// Capacity is the most connections that stay open.
	Capacity int
	// Allowed, if set, says whether a peer may connect at all, and NotAllowed tells the operator how to let one.
	Allowed    func(netip.Addr) bool
	NotAllowed string
	// Trusted says whether a peer is one of the operator's proxies.
	Trusted func(netip.Addr) bool
	// ProxyProtocol has each connection from a trusted peer begin with a PROXY header.
	ProxyProtocol bool
	// NoProxyProtocol tells the operator what to do about a PROXY header while it is off.
	NoProxyProtocol string
	Log             *slog.Logger
}

// A Listener accepts connections that implement connstate.Conn.
type Listener struct {
	config    Config
	socket    *net.TCPListener
	pool      *pool
	accepted  chan *conn
	start     sync.Once
	closing   sync.Once
	closed    chan struct{}
	lastTaken atomic.Int64 // when a connection was last accepted, in Unix nanoseconds

	full, failing, stranger, badHeader, strayHeader warning
}

// New takes no connection from socket until the first call to Accept.
func New(socket *net.TCPListener, config Config) *Listener {
	return &Listener{config: config, socket: socket, pool: newPool(config.Capacity), accepted: make(chan *conn), closed: make(chan struct{})}
}

// Accept implements [net.Listener]. It fails only after Close.
func (l *Listener) Accept() (net.Conn, error) {
	l.start.Do(func() { go l.run() })
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Addr implements [net.Listener].
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Release closes this process's copy of the socket, so that new connections go to
// the process that has the other. Accept still returns those that are already taken.
func (l *Listener) Release() { _ = l.socket.Close() } // it may be closed already

// Close implements [net.Listener]. Accepted connections stay open.
func (l *Listener) Close() error {
	l.Release()
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// Open counts the open connections.
func (l *Listener) Open() int { return l.pool.size() }

// InUse reports whether a connection is open, or was accepted in the last second.
func (l *Listener) InUse() bool {
	return l.Open() > 0 || time.Since(time.Unix(0, l.lastTaken.Load())) < time.Second
}

func (l *Listener) run() {
	for {
		socket, err := l.socket.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.warn(&l.failing, "cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		default:
			l.lastTaken.Store(time.Now().UnixNano())
			l.admit(socket)
		}
	}
}

func (l *Listener) admit(socket *net.TCPConn) {
	c := &conn{TCPConn: socket, listener: l, remote: socket.RemoteAddr()}
	addr := addrOf(c.remote)
	if l.config.Allowed != nil && !l.config.Allowed(addr) { // before the pool, so that it takes nobody's place
		l.warn(&l.stranger, "closed a connection from an address that may not call here; "+l.config.NotAllowed, "peer", addr.String())
		_ = socket.Close()
		return
	}
	trusted := l.config.Trusted(addr)
	if !l.makeRoom(c, addr, trusted) {
		return
	}
	if l.config.ProxyProtocol && trusted {
		go l.admitProxied(c) // ends within headerTimeout
		return
	}
	l.deliver(c)
}

// makeRoom puts c in the pool, and reports false if c itself had to be closed.
func (l *Listener) makeRoom(c *conn, addr netip.Addr, trusted bool) bool {
	loser, from := l.pool.add(c, addr, trusted)
	if loser == nil {
		return true
	}
	l.warn(&l.full, "connections are near the descriptor limit, so those of the heaviest peer are being closed; if the load is real, raise the limit with ulimit -n or LimitNOFILE",
		"connections", l.config.Capacity, "closed", from.String())
	if loser.cut != nil {
		loser.cut()
	} else {
		_ = loser.Close()
	}
	return loser != c
}

func (l *Listener) deliver(c *conn) {
	select {
	case l.accepted <- c:
	case <-l.closed:
		_ = c.Close()
	}
}

// A warning holds the minute in which it was last logged, as callers can cause it at will.
type warning struct{ minute atomic.Int64 }

func (l *Listener) warn(w *warning, message string, args ...any) {
	if now := time.Now().Unix() / 60; w.minute.Swap(now) != now {
		l.config.Log.Warn(message, args...)
	}
}

func addrOf(addr net.Addr) netip.Addr {
	tcp, _ := addr.(*net.TCPAddr) // nil gives the zero Addr
	return tcp.AddrPort().Addr().Unmap().WithZone("")
}
