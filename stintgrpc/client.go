package stintgrpc

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/grpcanswer"
	"github.com/stint/stint/internal/request/caller"
	"github.com/stint/stint/internal/retries"
	"github.com/stint/stint/retry"
)

// UnaryClientInterceptor makes calls through retrier, whose gate can pace them,
// cap their concurrency or cut them off. A call that is not let through fails as
// if the server had refused it: see [RetryAfter].
//
// It repeats only a RESOURCE_EXHAUSTED or UNAVAILABLE that says how long to wait.
// Without that hint the server may have done the work. A RESOURCE_EXHAUSTED with
// it also pauses all calls with the same target and credentials in their metadata.
func UnaryClientInterceptor(retrier *retry.Retrier) grpc.UnaryClientInterceptor {
	begin := retries.Of(retrier)
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		var received receivedMetadata
		options = append(slices.Clip(options), grpc.Header(&received.header), grpc.Trailer(&received.trailer))
		attempt := func(c *call) error {
			outcome, left := http.StatusInternalServerError, false // unless the call returns
			defer func() { c.end(outcome, false, left) }()
			received, c.sent = receivedMetadata{}, &received
			err := invoke(ctx, method, request, reply, conn, options...)
			outcome, left = httpStatus(err), err != nil && caller.Left(ctx)
			return err
		}
		o := newOutgoing(ctx, begin, method, conn)
		for {
			c, err := o.admit(ctx)
			if err != nil {
				return err
			}
			err = attempt(c)
			if err == nil || !o.failed(ctx, err, received.trailer, true) {
				return err
			}
		}
	}
}

// StreamClientInterceptor is [UnaryClientInterceptor] for streams, which it never
// repeats. Give both one retrier, so that they share pauses. A stream holds its
// slots until it has been read to its end, or its context is cancelled.
func StreamClientInterceptor(retrier *retry.Retrier) grpc.StreamClientInterceptor {
	begin := retries.Of(retrier)
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		o := newOutgoing(ctx, begin, method, conn)
		c, err := o.admit(ctx)
		if err != nil {
			return nil, err
		}
		var mu sync.Mutex // gRPC may finish the stream on another goroutine, even before open returns
		opened := false
		finish := func(err error) {
			mu.Lock()
			defer mu.Unlock()
			c.end(httpStatus(err), opened, err != nil && caller.Left(ctx))
		}
		var received receivedMetadata // gRPC fills it before it calls finish
		options = append(slices.Clip(options), grpc.Header(&received.header), grpc.Trailer(&received.trailer), grpc.OnFinish(finish))
		stream, err := open(ctx, desc, conn, method, options...)
		if err != nil {
			finish(err) // a later interceptor may have failed before gRPC saw the option
			return nil, err
		}
		mu.Lock()
		defer mu.Unlock()
		opened, c.sent = true, &received
		c.streamOpened()
		return &clientStream{ClientStream: stream, ctx: ctx, outgoing: o}, nil
	}
}

// receivedMetadata is a server's [sentMetadata], as its client sees it.
type receivedMetadata struct{ header, trailer metadata.MD }

func (r *receivedMetadata) Header() (metadata.MD, error) { return r.header, nil }

func (r *receivedMetadata) Trailer() metadata.MD { return r.trailer }

type clientStream struct {
	grpc.ClientStream
	ctx      context.Context // the caller's, which outlasts the stream's own
	outgoing *outgoing       // nil once the stream has ended
}

func (s *clientStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err != nil && s.outgoing != nil {
		s.outgoing.failed(s.ctx, err, s.Trailer(), false)
		s.outgoing = nil
	}
	return err
}

// An outgoing is one call that a client makes, with all its attempts.
type outgoing struct {
	attempts       retries.Call
	method, target string
	metadata       metadata.MD
}

func newOutgoing(ctx context.Context, begin retries.Begin, method string, conn *grpc.ClientConn) *outgoing {
	o := &outgoing{method: method, target: conn.Target()}
	o.metadata, _ = metadata.FromOutgoingContext(ctx)
	key := slices.Concat([]string{o.target}, o.metadata["authorization"], o.metadata["x-api-key"])
	o.attempts = begin(strings.Join(key, "\n"))
	return o
}

// admit returns an attempt that may be made, or the error for the caller.
func (o *outgoing) admit(ctx context.Context) (*call, error) {
	c := newCall(o.method, o.metadata.Get)
	c.request.Host = o.target
	err := c.admit(ctx, o.attempts)
	switch refused, isRefusal := errors.AsType[*retry.RefusedError](err); {
	case err == nil:
		return c, nil
	case isRefusal:
		return nil, grpcanswer.Refusal(&stint.Ticket{Code: refused.Code, Rule: refused.Rule, Decision: stint.Decision{RetryAfter: refused.RetryAfter}}).Err()
	case gaveUp(err):
		return nil, status.FromContextError(err).Err()
	}
	return nil, status.Error(codes.Internal, err.Error())
}

// failed passes on the wait that the server asked for, and reports whether to try again.
func (o *outgoing) failed(ctx context.Context, err error, trailer metadata.MD, repeatable bool) bool {
	code := status.Code(err)
	if code != codes.ResourceExhausted && code != codes.Unavailable {
		return false
	}
	wait, hinted := RetryAfter(err, trailer)
	return hinted && wait != stint.Never &&
		o.attempts.Failed(ctx, retries.Failure{Repeatable: repeatable, Throttled: code == codes.ResourceExhausted, After: wait})
}
