package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/stint/stint/internal/httpx/httpserver"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/server/accept"
)

// A listener is one address that the server listens on, and what it serves there.
type listener struct {
	name string // in logs and for Config.Ready
	flag string // that sets addr
	addr string
	// callers, if set, are the only peers that may connect.
	callers clientaddr.Ranges
	// open is called when the node has its limiter and policy.
	open func(context.Context, *node) (service, error)

	socket   *net.TCPListener
	accepted *accept.Listener // the socket, as the service sees it
	service  service
}

// A service is the server that a listener runs. For HTTP, see [httpserver.Server].
type service interface {
	// Serve returns nil after Shutdown.
	Serve(net.Listener) error
	// Shutdown lets requests finish until ctx ends, and then cuts them off and
	// returns an error. Their tickets have ended when it returns.
	Shutdown(ctx context.Context) error
}

// A retirer is a service whose callers keep connections open between requests. To
// close an idle one may fail a request that is already on its way, so a restart
// calls Retire a moment before Shutdown.
type retirer interface {
	// Retire makes each later HTTP/1 response say "Connection: close". It closes no
	// idle connection, and new ones are still served.
	Retire()
}

var _ retirer = (*httpserver.Server)(nil)

// isAdmin is true of the listener that the commands must find, and that stays open until the others have drained.
func (l *listener) isAdmin() bool { return l.name == "admin" }

func (l *listener) isGateway() bool { return l.name == "gateway" }

// address is host:port or :port. A flag may give a bare port.
func (l *listener) address() string {
	if _, err := strconv.ParseUint(l.addr, 10, 16); err == nil {
		return ":" + l.addr
	}
	return l.addr
}

// socketName is the same in two processes if one can use the other's socket.
func (l *listener) socketName() string { return l.name + " " + l.address() }

// listen takes the socket from the process that this one replaces, or else opens one.
func (n *node) listen(ctx context.Context, l *listener) (err error) {
	if old := n.restart.predecessor; old != nil {
		l.socket = old.Socket(l.socketName())
	}
	if l.socket == nil {
		l.socket, err = bind(ctx, l.flag, l.address())
	}
	if err != nil && l.isAdmin() && n.config.Admin.Fallback {
		n.log.Warn("the default address is taken, so using a free port", "listener", l.name, "error", err)
		l.socket, err = bind(ctx, l.flag, "127.0.0.1:0")
	}
	if err != nil {
		return err
	}
	config := accept.Config{
		Capacity: capacity(l, n.listeners, descriptorLimit()), Trusted: n.trusts, Log: n.log.With("listener", l.name),
		NoProxyProtocol: "only the gateway reads it, with --proxy-protocol, so turn it off for this port",
	}
	if l.callers != nil {
		config.Allowed, config.NotAllowed = l.callers.Contains, "if it is one of yours, list it in --allow-from"
	}
	if l.isGateway() {
		config.ProxyProtocol = n.config.ProxyProtocol
		config.NoProxyProtocol = "if it is from your load balancer, give --proxy-protocol and list the balancer as a trusted proxy"
	}
	l.accepted = accept.New(l.socket, config)
	n.own("listener", l.accepted) // closed already, unless the start failed
	return nil
}

func bind(ctx context.Context, flag, addr string) (*net.TCPListener, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("%s: %q is not an address; write it as 127.0.0.1:8080, or :8080 for every interface", flag, addr)
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	return socket.(*net.TCPListener), nil
}

// trusts reports whether a peer is a trusted proxy, by the flag or the policy now in force.
func (n *node) trusts(peer netip.Addr) bool {
	return n.trusted.Contains(peer) || engine.Of(n.policy).Trusts(peer)
}

// drain shuts the listeners down together. The admin listener goes after the others,
// unless a new process has taken over.
func (n *node) drain(ctx context.Context) {
	replaced := n.restart.isReplaced()
	for _, last := range []bool{false, true} {
		if last {
			n.withdraw()
		}
		var group sync.WaitGroup
		for _, l := range n.listeners {
			if last != (l.isAdmin() && !replaced) {
				continue
			}
			group.Go(func() {
				if replaced {
					l.retire(ctx, n.config.DrainTimeout/4)
				}
				err := l.service.Shutdown(ctx)
				if err != nil && !l.isAdmin() {
					n.log.Warn("cut off requests that outlasted --drain-timeout", "listener", l.name)
				}
			})
		}
		group.Wait()
	}
}

// retire gives callers time to move to the new process by themselves, each after its next response.
func (l *listener) retire(ctx context.Context, most time.Duration) {
	s, ok := l.service.(retirer)
	if !ok {
		return
	}
	s.Retire()
	for end := time.Now().Add(min(most, longestRetirement)); time.Now().Before(end) && ctx.Err() == nil; {
		time.Sleep(20 * time.Millisecond) // first, for a connection that was being accepted
		if l.accepted.Open() == 0 {
			return
		}
	}
}

// longestRetirement bounds the wait for HTTP/2's callers, which move only at Shutdown.
const longestRetirement = 5 * time.Second
