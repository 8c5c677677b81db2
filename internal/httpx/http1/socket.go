// Package http1 is the HTTP/1.1 codec, towards callers ([Conn]) and upstreams ([Client]).
//
// fasthttp parses the heads, and net/http the chunks. Each message is written anew from
// what was parsed, so the other side never sees a caller's own framing.
//
// A request runs on its connection's goroutine from end to end: read the head, take an
// idle upstream connection, write, wait, read, answer. A second goroutine starts only
// for a body that did not come with its head. Nothing reads a connection merely to see
// it close. A timer asks the socket instead, once a request has lasted a while.
package http1

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/httpx/wire"
)

var epoch = time.Now()

// now reads one clock, where time.Now reads two.
func now() time.Duration { return time.Since(epoch) }

// errWouldBlock is temporary, so a TLS connection survives it.
var errWouldBlock = os.ErrDeadlineExceeded

// errStale says that an idle connection had closed, or had sent something unasked.
var errStale = errors.New("the connection is no longer idle")

// A driver moves a socket's bytes. [newDriver] picks one for the operating system.
type driver interface {
	read(dst []byte) (int, error)
	// write fails if it makes no progress for stall, unless that is 0.
	write(data []byte, stall time.Duration) (int, error)
	// hungUp reports whether the peer is known to have closed. It loses no data, and
	// any goroutine may call it.
	hungUp() bool
	// rest is called as a connection to an upstream becomes idle.
	rest()
	// ask calls send, and may then wait until there is something to read. If the
	// connection is resting, it first makes sure that nothing has arrived, or returns errStale.
	ask(resting bool, send func() error) error
}

// A socket is a connection below any TLS.
//
// It sets the read deadline as seldom as it can: a later deadline is only noted, and
// when the earlier one passes, Read sets the noted one and reads again. Only the
// goroutine that reads may call setTimeout.
type socket struct {
	net.Conn
	driver driver
	stall  time.Duration // how long a write may make no progress

	deadline    time.Duration // by now(); 0 is none
	armed       time.Duration // the deadline that Conn has
	quiet       time.Duration // if set, each read has this long, in place of deadline
	interrupted atomic.Bool

	// buffersOnly makes Read fail at once, to find out what the layers above have buffered.
	buffersOnly bool
	// impatient makes Read fail in the same way, if nothing has arrived.
	impatient bool
	// unread is what Read returns first.
	unread []byte
	// pauses is set for HTTP/2, which reads the connection while its requests run.
	pauses *wire.Conn
	ctx    context.Context
}

func newSocket(conn net.Conn, stall time.Duration) *socket {
	s := &socket{Conn: conn, stall: stall}
	s.driver = newDriver(s)
	return s
}

// NetConn is for connstate.Of.
func (s *socket) NetConn() net.Conn { return s.Conn }

// setTimeout gives reads until d from now, or for ever if d is 0.
func (s *socket) setTimeout(d time.Duration) {
	s.deadline, s.quiet = 0, 0
	if d > 0 {
		s.deadline = now() + d
	}
}

// Setting a deadline fails only on a closed connection, where the read fails too.

func (s *socket) arm() {
	s.armed = s.deadline
	if s.deadline == 0 {
		_ = s.SetReadDeadline(time.Time{})
	} else {
		_ = s.SetReadDeadline(epoch.Add(s.deadline))
	}
}

func (s *socket) armIfSooner() {
	if s.deadline != 0 && (s.armed == 0 || s.armed > s.deadline) {
		s.arm()
	}
}

// interrupt makes all reads fail from now on. Any goroutine may call it.
func (s *socket) interrupt() {
	s.interrupted.Store(true)
	_ = s.SetReadDeadline(epoch)
}

func (s *socket) Read(dst []byte) (int, error) {
	if len(s.unread) > 0 {
		n := copy(dst, s.unread)
		s.unread = s.unread[n:]
		return n, nil
	}
	if s.buffersOnly {
		return 0, errWouldBlock
	}
	if s.pauses != nil {
		s.pauses.AwaitResume(s.ctx)
	}
	if s.quiet > 0 {
		s.deadline = now() + s.quiet
	}
	for s.armIfSooner(); !s.interrupted.Load(); s.arm() {
		n, err := s.driver.read(dst)
		if err == nil || s.impatient || s.armed == s.deadline || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, os.ErrDeadlineExceeded
}

func (s *socket) Write(data []byte) (int, error) { return s.driver.write(data, s.stall) }

// closeWrite tells the peer that no more will be sent, if the connection has a way to.
func closeWrite(conn net.Conn) error {
	if conn, ok := conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (s *socket) CloseWrite() error { return closeWrite(s.Conn) }

// A tunnel is a connection after an upgrade.
type tunnel struct {
	in     *reader
	stream net.Conn
	socket *socket
}

func (t tunnel) Read(dst []byte) (int, error)   { return t.in.Read(dst) }
func (t tunnel) Write(data []byte) (int, error) { return t.stream.Write(data) }
func (t tunnel) CloseWrite() error              { return closeWrite(t.stream) }
func (t tunnel) Close() error                   { return t.socket.Close() }
