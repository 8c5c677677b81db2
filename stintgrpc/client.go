package stintgrpc

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/stint/stint"
)

// UnaryClientInterceptor sends only the calls that gate admits, so that a client
// can be paced, capped in concurrency or cut off by a breaker. A call that it
// refuses fails as if the server had: see [RetryAfter].
//
// Retries by the connection's service config happen below interceptors, so the
// gate sees them all as one call.
func UnaryClientInterceptor(gate stint.Gate) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		c, err := leave(ctx, gate, method, conn)
		if err != nil {
			return err
		}
		outcome := http.StatusInternalServerError // unless the call returns
		defer func() { c.end(outcome, false) }()
		err = invoke(ctx, method, request, reply, conn, options...)
		outcome = httpStatus(err)
		return err
	}
}

// StreamClientInterceptor is [UnaryClientInterceptor] for streams. A stream holds
// its slots until it has been read to its end, or its context is cancelled.
func StreamClientInterceptor(gate stint.Gate) grpc.StreamClientInterceptor {
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		c, err := leave(ctx, gate, method, conn)
		if err != nil {
			return nil, err
		}
		c.respond(http.StatusOK, true)
		var once sync.Once
		finish := func(err error) { once.Do(func() { c.end(httpStatus(err), true) }) }
		stream, err := open(ctx, desc, conn, method, append(slices.Clip(options), grpc.OnFinish(finish))...)
		if err != nil { // a later interceptor may have failed before gRPC saw the option
			finish(err)
		}
		return stream, err
	}
}

// leave returns a call that the gate admitted, or the error for the caller.
func leave(ctx context.Context, gate stint.Gate, method string, conn *grpc.ClientConn) (*call, error) {
	c := newCall(method, func(key string) []string {
		outgoing, _ := metadata.FromOutgoingContext(ctx)
		return outgoing[key]
	})
	c.request.Host = conn.Target()
	switch err := c.admit(ctx, gate); {
	case gaveUp(err):
		return nil, status.FromContextError(err).Err()
	case err != nil:
		return nil, status.Error(codes.Internal, err.Error())
	case !c.ticket.Allowed:
		defer c.end(c.ticket.Code.Status(), false)
		return nil, refusal(&c.ticket)
	}
	return c, nil
}
