package gateway

import (
	"context"
	"net"
	"runtime"
	"sync/atomic"
)

// batchFrom is how many requests must be under way for writes to be batched.
// With few, a yield finds nothing else to run, and only adds its own cost.
const batchFrom = 16

// A batcher has each write of a busy gateway wait for the work that is ready to
// run, so that writes reach the kernel in runs. Much of a write's cost is waking
// the process that reads it, and a run does that once. No timer is involved.
// See the proxied column of bench/gateway.
type batcher struct{ inFlight atomic.Int64 }

func (b *batcher) beforeWrite() {
	if b.inFlight.Load() >= batchFrom {
		runtime.Gosched()
	}
}

// dial connects to the upstream.
func (b *batcher) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &batchedConn{TCPConn: conn.(*net.TCPConn), batcher: b}, nil
}

type batchedConn struct {
	*net.TCPConn
	batcher *batcher
}

func (c *batchedConn) Write(data []byte) (int, error) {
	c.batcher.beforeWrite()
	return c.TCPConn.Write(data)
}
