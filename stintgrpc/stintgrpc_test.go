package stintgrpc_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/policytest"
	"github.com/stint/stint/retry"
	"github.com/stint/stint/stintgrpc"
)

// service runs check for a unary call. A stream sends one message and stays open for a minute.
type service struct {
	grpc_health_v1.UnimplementedHealthServer
	check   func(context.Context) error
	trailer metadata.MD // if set, a stream ends with it at once
}

func (s service) Check(ctx context.Context, _ *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	if s.check == nil {
		return nil, nil
	}
	return nil, s.check(ctx)
}

func (s service) Watch(_ *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	err := stream.Send(nil)
	if s.trailer != nil {
		stream.SetTrailer(s.trailer)
		return err
	}
	select {
	case <-stream.Context().Done():
	case <-time.After(time.Minute):
	}
	return err
}

var open = stint.Chain()

func connect(t *testing.T, gate stint.Gate, s service, options ...grpc.DialOption) grpc_health_v1.HealthClient {
	config := stintgrpc.Config{Logger: slog.New(slog.DiscardHandler)}
	server := grpc.NewServer(grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(stintgrpc.UnaryServerInterceptor(gate, config)), grpc.StreamInterceptor(stintgrpc.StreamServerInterceptor(gate, config)))
	grpc_health_v1.RegisterHealthServer(server, s)
	l := bufconn.Listen(1 << 16)
	go func() { _ = server.Serve(l) }() // a failure shows in the calls
	conn, err := grpc.NewClient("passthrough:///test", append(options, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		conn.Close()
		server.Stop()
	})
	return grpc_health_v1.NewHealthClient(conn)
}

func polite(gate stint.Gate, attempts int) []grpc.DialOption {
	retrier := retry.New(gate, retry.Config{Attempts: attempts})
	return []grpc.DialOption{
		grpc.WithUnaryInterceptor(stintgrpc.UnaryClientInterceptor(retrier)), grpc.WithStreamInterceptor(stintgrpc.StreamClientInterceptor(retrier)),
	}
}

func limiter(t *testing.T) *stint.Limiter {
	lim := stint.New(stint.Config{})
	t.Cleanup(func() { lim.Close() })
	return lim
}

func expect(t *testing.T, client grpc_health_v1.HealthClient, want codes.Code, pairs ...string) (trailer metadata.MD) {
	t.Helper()
	if _, err := client.Check(metadata.AppendToOutgoingContext(t.Context(), pairs...), nil, grpc.Trailer(&trailer)); status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
	return trailer
}

func TestARefusalCarriesBothHints(t *testing.T) {
	for _, c := range []struct {
		ticket   stint.Ticket
		code     codes.Code
		wait     time.Duration
		pushback string
	}{
		{stint.Ticket{Code: stint.CodeRateLimited, Decision: stint.Decision{RetryAfter: 1500100 * time.Microsecond}}, codes.ResourceExhausted, 1501 * time.Millisecond, "1501"},
		{stint.Ticket{Code: stint.CodeOverloaded, Decision: stint.Decision{RetryAfter: time.Second}}, codes.Unavailable, time.Second, "1000"},
		{stint.Ticket{Code: stint.CodeCostTooHigh, Decision: stint.Decision{RetryAfter: stint.Never}}, codes.ResourceExhausted, stint.Never, "-1"},
		{stint.Ticket{Code: stint.CodeBlocked}, codes.PermissionDenied, stint.Never, "-1"},
	} {
		client := connect(t, stint.GateFunc(func(context.Context, *stint.Request) (stint.Ticket, error) { return c.ticket, nil }), service{})
		var trailer metadata.MD
		_, unaryErr := client.Check(t.Context(), nil, grpc.Trailer(&trailer))
		stream, _ := client.Watch(t.Context(), nil)
		_, streamErr := stream.Recv()
		for i, err := range []error{unaryErr, streamErr} {
			trailer := []metadata.MD{trailer, stream.Trailer()}[i]
			fromStatus, inStatus := stintgrpc.RetryAfter(err, nil)
			fromTrailer, _ := stintgrpc.RetryAfter(nil, trailer)
			if status.Code(err) != c.code || fromTrailer != c.wait || inStatus != (c.wait != stint.Never) || inStatus && fromStatus != c.wait ||
				!slices.Equal(trailer["grpc-retry-pushback-ms"], []string{c.pushback}) {
				t.Errorf("%s: got %v, %v, %v", c.ticket.Code, err, fromStatus, trailer)
			}
		}
	}
}

func TestGRPCsOwnRetriesWaitAsLongAsTheyAreTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := connect(t, limiter(t).Allowing(stint.TokenBucket("b", stint.Per(1, 7*time.Second), 1).For("k")), service{},
			grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2,
				"initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`))
		start := time.Now()
		expect(t, client, codes.OK)
		if trailer := expect(t, client, codes.OK); time.Since(start) != 7*time.Second || !slices.Equal(trailer["x-ratelimit-remaining"], []string{"0"}) {
			t.Errorf("after %v: %v", time.Since(start), trailer)
		}
	})
}

func TestAStreamHoldsItsSlotUntilItEnds(t *testing.T) {
	for _, side := range []string{"server", "client"} {
		synctest.Test(t, func(t *testing.T) {
			serverGate, clientGate := limiter(t).Allowing(stint.Concurrency("slots", 1).For("k")), open
			if side == "client" {
				serverGate, clientGate = clientGate, serverGate
			}
			client := connect(t, serverGate, service{}, polite(clientGate, 1)...)
			for _, cancels := range []bool{true, false} {
				ctx, cancel := context.WithCancel(t.Context())
				stream, err := client.Watch(ctx, nil)
				if err == nil {
					_, err = stream.Recv()
				}
				if err != nil {
					t.Fatal(side, err)
				}
				expect(t, client, codes.ResourceExhausted)
				if cancels {
					cancel()
				} else if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
					t.Error(side, err)
				}
				time.Sleep(10 * time.Second) // past the pause that a server's refusal begins
				expect(t, client, codes.OK)
				cancel()
			}
		})
	}
}

func TestAPolicySeesMetadataStatusAndCost(t *testing.T) {
	rules := policytest.Load(t, `
rules:
  - {name: logins, match: {path: /grpc.health.v1.Health/*, header: {X-Kind: login}}, by: ip, rate: 1/h, count: {status: 401}}
  - {name: tokens, match: {header: {X-Kind: job}}, by: ip, rate: 100/h, cost: {reserve: 1}}
  - {name: heavy, match: {header: {X-Kind: job}}, by: ip, rate: 1/h, over: degrade}
  - {name: body, match: {header: {X-Kind: body}}, by: "json:email", rate: 1/h}`)
	var fails error
	var degraded []string
	client := connect(t, rules, service{check: func(ctx context.Context) error {
		stintgrpc.ReportCost(ctx, 60)
		degraded = stintgrpc.Degraded(ctx)
		return fails
	}})
	expect(t, client, codes.OK, "x-kind", "job")
	if trailer := expect(t, client, codes.OK, "x-kind", "job"); !slices.Equal(degraded, []string{"heavy"}) || trailer["x-ratelimit-remaining"][0] != "39" {
		t.Errorf("degraded by %v, with %v", degraded, trailer)
	}
	expect(t, client, codes.ResourceExhausted, "x-kind", "job")
	expect(t, client, codes.Internal, "x-kind", "body")

	expect(t, client, codes.OK, "x-kind", "login")
	fails = status.Error(codes.Unauthenticated, "wrong password")
	expect(t, client, codes.Unauthenticated, "x-kind", "login")
	expect(t, client, codes.ResourceExhausted, "x-kind", "login", "x-forwarded-for", "203.0.113.1")
}

func TestAHandlerSettlesMoneyApartFromCounts(t *testing.T) {
	client := connect(t, policytest.Load(t, `rules: [{name: r, by: global, rate: $10/24h, algorithm: sliding-log, cost: {reserve: $1}}]`), service{check: func(ctx context.Context) error {
		stintgrpc.ReportMoney(ctx, 250_000)
		stintgrpc.ReportCost(ctx, 60)
		return nil
	}})
	expect(t, client, codes.OK)
	if left := expect(t, client, codes.OK)["x-ratelimit-remaining"]; !slices.Equal(left, []string{"8.75"}) {
		t.Errorf("%v is left after $0.25 and a reservation of $1", left)
	}
}

func TestACallersDeadlineEarnsNoRefund(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		intercept := stintgrpc.UnaryServerInterceptor(policytest.Load(t, `rules: [{name: r, by: global, rate: 100/h, cost: {reserve: 100}}]`), stintgrpc.Config{})
		for _, want := range []codes.Code{codes.DeadlineExceeded, codes.ResourceExhausted} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := intercept(ctx, nil, &grpc.UnaryServerInfo{}, func(ctx context.Context, _ any) (any, error) {
				<-ctx.Done()
				return nil, status.FromContextError(ctx.Err()).Err()
			})
			if cancel(); status.Code(err) != want {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})
}

type outcomes chan stint.Outcome

func (o outcomes) End(outcome stint.Outcome) { o <- outcome }

func (o outcomes) Admit(context.Context, *stint.Request) (stint.Ticket, error) {
	return stint.Ticket{Decision: stint.Decision{Allowed: true}, Hold: o}, nil
}

func TestCallerLeftIsSetOnlyIfTheCallerLeftBeforeAnAnswer(t *testing.T) {
	for _, c := range []struct {
		hangUp, deadline time.Duration
		left             bool
	}{{time.Hour, time.Hour, false}, {time.Second, time.Hour, true}, {time.Hour, time.Second, true}} {
		synctest.Test(t, func(t *testing.T) {
			onServer, onClient := make(outcomes, 1), make(outcomes, 1)
			client := connect(t, onServer, service{check: func(ctx context.Context) error {
				select {
				case <-ctx.Done():
				case <-time.After(2 * time.Second):
				}
				return status.Error(codes.Canceled, "the handler's own error")
			}}, polite(onClient, 1)...)
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			defer time.AfterFunc(c.hangUp, cancel).Stop()
			_, _ = client.Check(ctx, nil)
			if server, client := <-onServer, <-onClient; server.CallerLeft != c.left || client.CallerLeft != c.left {
				t.Errorf("%+v: the server's gate got %+v, and the client's %+v", c, server, client)
			}
		})
	}
}

func TestAPanicFreesTheSlot(t *testing.T) {
	intercept := stintgrpc.UnaryServerInterceptor(limiter(t).Allowing(stint.Concurrency("slots", 1).For("k")), stintgrpc.Config{})
	for range 2 {
		func() {
			defer func() {
				if recover() == nil {
					t.Error("the handler was not reached")
				}
			}()
			_, _ = intercept(t.Context(), nil, &grpc.UnaryServerInfo{}, func(context.Context, any) (any, error) { panic("in the handler") })
		}()
	}
}

func TestAClientIsPacedWithinItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := limiter(t).Waiting(stint.LeakyBucket("pace", stint.PerSecond(2), 10).For("k"))
		client, start := connect(t, open, service{}, polite(gate, 1)...), time.Now()
		for range 5 {
			expect(t, client, codes.OK)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := client.Check(ctx, nil)
		if wait, _ := stintgrpc.RetryAfter(err, nil); wait != 500*time.Millisecond || time.Since(start) != 2*time.Second {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestAClientRepeatsOnlyWhatTheServerAsksItTo(t *testing.T) {
	for _, c := range []struct {
		code     codes.Code
		pushback string
		calls    int
	}{
		{codes.ResourceExhausted, "3000", 2},
		{codes.Unavailable, "3000", 2},
		{codes.ResourceExhausted, "-1", 1},
		{codes.ResourceExhausted, "3600000", 1},
		{codes.ResourceExhausted, "", 1},
		{codes.Unavailable, "", 1},
		{codes.Internal, "3000", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls, start := 0, time.Now()
			expect(t, connect(t, open, service{check: func(ctx context.Context) error {
				calls++
				if c.pushback != "" {
					_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", c.pushback))
				}
				return status.Error(c.code, "no")
			}}, polite(nil, 2)...), c.code)
			if calls != c.calls || (time.Since(start) >= 3*time.Second) != (calls == 2) {
				t.Errorf("%+v: %d calls in %v", c, calls, time.Since(start))
			}
		})
	}
}

func TestARefusedStreamPausesCallsWithItsCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusing := true
		client := connect(t, stint.GateFunc(func(context.Context, *stint.Request) (t stint.Ticket, _ error) {
			t.Allowed, t.RetryAfter, refusing = !refusing, 5*time.Second, false
			return t, nil
		}), service{}, polite(nil, 1)...)
		stream, _ := client.Watch(metadata.AppendToOutgoingContext(t.Context(), "authorization", "a"), nil)
		_, err := stream.Recv()
		start := time.Now()
		expect(t, client, codes.OK, "authorization", "b")
		other := time.Since(start)
		if expect(t, client, codes.OK, "authorization", "a"); other > 0 || time.Since(start) < 5*time.Second {
			t.Errorf("after %v, another caller waited %v and the same one %v", err, other, time.Since(start))
		}
	})
}

func TestACostIsSettledFromTheResponsesMetadata(t *testing.T) {
	header, trailer := metadata.Pairs("x-cost", "30"), metadata.Pairs("x-cost", "500")
	for want, handler := range map[string]func(context.Context) error{
		"870": func(ctx context.Context) error { return grpc.SetHeader(ctx, header) },
		"400": func(ctx context.Context) error {
			return errors.Join(grpc.SendHeader(ctx, header), grpc.SetTrailer(ctx, trailer))
		},
		"893": func(ctx context.Context) error {
			stintgrpc.ReportCost(ctx, 7)
			return grpc.SetTrailer(ctx, trailer)
		},
	} {
		rules := policytest.Load(t, `rules: [{name: r, by: global, rate: 1000/24h, algorithm: sliding-log, cost: {reserve: 100, header: X-Cost}}]`)
		client := connect(t, rules, service{check: handler})
		expect(t, client, codes.OK)
		if got := expect(t, client, codes.OK)["x-ratelimit-remaining"]; !slices.Equal(got, []string{want}) {
			t.Errorf("%v remain after the next reservation, want %s", got, want)
		}
	}
}

func TestAStreamsCostIsSettledFromItsTrailer(t *testing.T) {
	rules := policytest.Load(t, `rules: [{name: r, by: global, rate: 1000/24h, algorithm: sliding-log, cost: {reserve: 100, header: X-Cost}}]`)
	client := connect(t, rules, service{trailer: metadata.Pairs("x-cost", "500")})
	err := watch(t, client)
	if got := expect(t, client, codes.OK)["x-ratelimit-remaining"]; !errors.Is(err, io.EOF) || !slices.Equal(got, []string{"400"}) {
		t.Errorf("%v remain after the next reservation, want 400: %v", got, err)
	}
}

func TestACountThatTestsAHeaderReadsAUnaryCallsMetadata(t *testing.T) {
	rules := policytest.Load(t, `rules: [{name: r, by: global, rate: 1/h, count: {header: {X-Result: wrong}}}]`)
	client := connect(t, rules, service{check: func(ctx context.Context) error {
		return grpc.SetHeader(ctx, metadata.MD{"x-result": metadata.ValueFromIncomingContext(ctx, "guess")})
	}})
	expect(t, client, codes.OK, "guess", "right")
	expect(t, client, codes.OK, "guess", "wrong")
	expect(t, client, codes.ResourceExhausted, "guess", "right")
}

// watch reads a stream to its end.
func watch(t *testing.T, client grpc_health_v1.HealthClient) error {
	stream, err := client.Watch(t.Context(), nil)
	for err == nil {
		_, err = stream.Recv()
	}
	return err
}

func TestACountThatTestsAHeaderReadsAStreamsMetadata(t *testing.T) {
	for result, want := range map[string]codes.Code{"right": codes.OK, "wrong": codes.ResourceExhausted} {
		const policy = `rules: [{name: r, by: global, rate: 1/h, count: {header: {X-Result: wrong}}}]`
		s := service{trailer: metadata.Pairs("x-result", result)}
		for _, client := range []grpc_health_v1.HealthClient{
			connect(t, policytest.Load(t, policy), s),
			connect(t, open, s, polite(policytest.Load(t, policy), 1)...),
		} {
			if err := watch(t, client); !errors.Is(err, io.EOF) {
				t.Fatal(err)
			}
			expect(t, client, want)
		}
	}
}

func TestAClientSettlesACostFromTheResponsesMetadata(t *testing.T) {
	rules := policytest.Load(t, `rules: [{name: r, by: global, rate: 1000/24h, algorithm: sliding-log, cost: {reserve: 100, header: X-Cost}}]`)
	cost := metadata.Pairs("x-cost", "500")
	client := connect(t, open, service{trailer: cost, check: func(ctx context.Context) error { return grpc.SetHeader(ctx, cost) }}, polite(rules, 1)...)
	expect(t, client, codes.OK)
	if err := watch(t, client); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	expect(t, client, codes.ResourceExhausted)
}
