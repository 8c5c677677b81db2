package server

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
)

// A door is one address that the server listens on, and what it serves there.
type door struct {
	name string // in logs and for Config.Ready
	flag string // that sets addr
	addr string
	// open is called when the node has its limiter and policy.
	open func(context.Context, *node) (service, error)
	// last keeps the door open until the others have drained.
	last bool
	// anyPort takes a free port on loopback if addr is in use.
	anyPort bool
	// announced keeps the address in the state folder while the door is open.
	announced bool

	listener net.Listener
	service  service
}

// A service is what runs behind a door. For HTTP, see [node.httpService].
type service interface {
	// Serve returns nil after Shutdown.
	Serve(net.Listener) error
	// Shutdown lets requests finish until ctx ends, and then cuts them off and
	// returns an error. Their tickets have ended when it returns.
	Shutdown(ctx context.Context) error
}

// listen takes host:port, :port, or a bare port.
func (d *door) listen(ctx context.Context) (err error) {
	addr := d.addr
	if _, err := strconv.ParseUint(addr, 10, 16); err == nil {
		addr = ":" + addr
	}
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return fmt.Errorf("%s: %q is not an address; write it as 127.0.0.1:8080, or :8080 for every interface", d.flag, d.addr)
	}
	if d.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", addr); err != nil {
		return fmt.Errorf("%w; choose another address with %s", err, d.flag)
	}
	return nil
}

// drain shuts the doors, each group of them at once.
func (n *node) drain(ctx context.Context) {
	for _, last := range []bool{false, true} {
		var group sync.WaitGroup
		for _, d := range n.doors {
			if d.last != last {
				continue
			}
			group.Go(func() {
				if err := d.service.Shutdown(ctx); err != nil && !last {
					n.log.Warn("cut off requests that outlasted --drain-timeout", "door", d.name)
				}
			})
		}
		group.Wait()
	}
}
