// Package connstate lets a server tell its listener which connections are idle, so
// that the listener closes those first when descriptors run short.
package connstate

import (
	"net"
	"net/http"
	"syscall"
)

// A Marker hears what one connection is doing. A new connection is idle.
// SetBusy and SetIdle each cost about one atomic write.
type Marker interface {
	// SetBusy is called once a request's whole head has been read. A connection
	// that is upgraded, as to a WebSocket, stays busy.
	SetBusy()
	// SetIdle is called once the last response has been written.
	SetIdle()
	// Reserve counts one more busy connection against the same peer, until release is called. It is
	// for an HTTP/2 stream that needs a descriptor of its own. If the listener later wants the room
	// back, it calls cut.
	Reserve(cut func()) (release func(), ok bool)
}

// A Conn is what the listeners of "stint serve" accept.
//
// It buffers nothing, so a server may read and write the socket itself through
// [syscall.Conn]. It must still use the Conn's own RemoteAddr, which the PROXY
// protocol may have set, and its Close. The listener may close it at any time.
type Conn interface {
	net.Conn
	syscall.Conn
	Marker
	CloseWrite() error
}

// Of finds a connection's Marker, through any wrappers that have a NetConn method,
// as tls.Conn does. If there is none, the result does nothing.
func Of(conn net.Conn) Marker {
	for {
		switch c := conn.(type) {
		case Marker:
			return c
		case interface{ NetConn() net.Conn }:
			conn = c.NetConn()
		default:
			return unmarked{}
		}
	}
}

// Track is for [http.Server.ConnState].
func Track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateActive:
		Of(conn).SetBusy()
	case http.StateIdle:
		Of(conn).SetIdle()
	default:
	}
}

type unmarked struct{}

func (unmarked) SetBusy() {}
func (unmarked) SetIdle() {}

func (unmarked) Reserve(func()) (func(), bool) { return func() {}, true }
