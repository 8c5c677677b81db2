// Package stintgrpc puts a gate in front of gRPC servers and clients.
//
// On a server, install [UnaryServerInterceptor] and [StreamServerInterceptor]
// with the same gate. On a client, start with [UnaryClientInterceptor].
//
// A gate sees a call as a POST to its full method name, such as
// /shop.Orders/Create, with the metadata as its headers. A refusal is
// RESOURCE_EXHAUSTED, or UNAVAILABLE for overload, and says how long to wait in
// both ways that clients read: a RetryInfo detail, and the
// grpc-retry-pushback-ms trailer.
//
// A gate never sees messages. Have a policy say so when it loads:
//
//	err := rules.Require("gRPC", policy.NeedsAll&^policy.NeedsBody)
//
// Otherwise each call that meets a rule on the body fails as INTERNAL.
package stintgrpc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/logsample"
	"github.com/stint/stint/internal/httpx/grpcanswer"
	"github.com/stint/stint/internal/request/caller"
	"github.com/stint/stint/internal/request/clientaddr"
)

// Config sets up a server's interceptors. The zero value trusts no proxy.
type Config struct {
	// TrustedProxies are the peers whose x-forwarded-for is believed. A policy
	// that has trusted_proxies uses those instead.
	TrustedProxies []netip.Prefix
	// Logger hears of a gate's errors, and of a proxy that seems to be missing
	// from TrustedProxies. The default is [slog.Default].
	Logger *slog.Logger
}

// UnaryServerInterceptor lets through the calls that gate admits. Put it after
// an interceptor that calls [stint.WithIdentity].
//
// The x-ratelimit figures go in the trailer: a header would stop clients from
// retrying the handler's own errors.
func UnaryServerInterceptor(gate stint.Gate, config Config) grpc.UnaryServerInterceptor {
	s := newServer(gate, config)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
		err = s.serve(ctx, info.FullMethod, false, func(ctx context.Context) (err error) {
			reply, err = handler(ctx, request)
			return err
		})
		return reply, err
	}
}

// StreamServerInterceptor is [UnaryServerInterceptor] for streams. A stream is
// one request however many messages it carries, and holds its slots until it ends.
func StreamServerInterceptor(gate stint.Gate, config Config) grpc.StreamServerInterceptor {
	s := newServer(gate, config)
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return s.serve(stream.Context(), info.FullMethod, true, func(ctx context.Context) error {
			return handler(service, &serverStream{stream, ctx})
		})
	}
}

type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *serverStream) Context() context.Context { return s.ctx }

type server struct {
	gate     stint.Gate
	trusted  clientaddr.Ranges
	log      *slog.Logger
	hint     clientaddr.Hint
	failures logsample.Sampler
}

func newServer(gate stint.Gate, config Config) *server {
	return &server{gate: gate, trusted: slices.Clone(config.TrustedProxies), log: config.Logger}
}

func (s *server) serve(ctx context.Context, method string, stream bool, handle func(context.Context) error) error {
	c := newCall(method, func(key string) []string { return metadata.ValueFromIncomingContext(ctx, key) })
	r, forwardedFor := &c.request, c.Header(clientaddr.Header)
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		r.Peer = clientaddr.Peer(p.Addr.String())
	}
	r.Client, r.Proxied = s.trusted.Resolve(r.Peer, forwardedFor)
	r.Identity, _ = stint.IdentityFrom(ctx)
	if authority := c.lookUp(":authority"); len(authority) > 0 {
		r.Host = authority[0]
	}

	if err := c.admit(ctx, s.gate); err != nil {
		return s.fail(err)
	}
	outcome, left := http.StatusInternalServerError, false // unless the handler returns
	defer func() { c.end(outcome, stream, left) }()
	if !r.Proxied {
		s.hint.Check(s.log, r.Peer, forwardedFor, "stintgrpc.Config.TrustedProxies, or your policy's trusted_proxies")
	}
	if trailer := trailerOf(&c.ticket); len(trailer) > 0 {
		_ = grpc.SetTrailer(ctx, trailer) // fails only if the call is over
	}
	if !c.ticket.Allowed {
		return grpcanswer.Refusal(&c.ticket).Err()
	}
	if stream {
		c.streamOpened()
	}
	c.outer = callOf(ctx)
	err := handle(context.WithValue(ctx, callKey{}, c))
	c.sent, _ = grpc.ServerTransportStreamFromContext(ctx).(sentMetadata)
	outcome, left = httpStatus(err), caller.Left(ctx)
	if left {
		// The caller hung up, or set a deadline to the same effect. That must not earn a refund or trip a breaker.
		outcome = 0
	}
	return err
}

func (s *server) fail(err error) error {
	if gaveUp(err) {
		return status.FromContextError(err).Err()
	}
	if skipped, ok := s.failures.Next(); ok {
		cmp.Or(s.log, slog.Default()).Error("stint could not decide a call, and answered INTERNAL", "error", err, "skipped", skipped)
	}
	return status.Error(codes.Internal, "The call could not be checked against its limits.")
}

func gaveUp(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
