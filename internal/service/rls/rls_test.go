package rls

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stint/stint/internal/testing/policytest"
	"github.com/stint/stint/internal/testing/testkit"
)

type descriptor = commonv3.RateLimitDescriptor

// envoy is a client made from the official stubs.
type envoy struct {
	t      *testing.T
	server *Server
	conn   *grpc.ClientConn
	hits   uint32
}

func start(t *testing.T, rules string) *envoy {
	t.Helper()
	server, err := New(Config{Policy: policytest.Load(t, rules), Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error)
	go func() { served <- server.Serve(l) }()
	conn, err := grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() {
		must(t, conn.Close())
		must(t, server.Shutdown(context.Background()))
		must(t, <-served)
	})
	return &envoy{t: t, server: server, conn: conn}
}

var must = testkit.Must

// entries makes a descriptor of "key=value key=value".
func entries(text string) *descriptor {
	d := new(descriptor)
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		d.Entries = append(d.Entries, &commonv3.RateLimitDescriptor_Entry{Key: key, Value: value})
	}
	return d
}

func costing(text string, hits uint64, negative bool) *descriptor {
	d := entries(text)
	d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(hits), negative
	return d
}

func limited(text string, count uint32, unit typev3.RateLimitUnit, times uint32) *descriptor {
	d := entries(text)
	d.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: count, Unit: unit, UnitMultiplier: wrapperspb.UInt32(times)}
	return d
}

func (e *envoy) call(descriptors ...*descriptor) (*rlsv3.RateLimitResponse, error) {
	ctx, cancel := context.WithTimeout(e.t.Context(), 30*time.Second)
	defer cancel()
	return rlsv3.NewRateLimitServiceClient(e.conn).ShouldRateLimit(ctx, &rlsv3.RateLimitRequest{Domain: "edge", Descriptors: descriptors, HitsAddend: e.hits})
}

// expect takes the overall code, then each descriptor's as rule:remaining, with ! if it is over.
func (e *envoy) expect(want string, descriptors ...*descriptor) *rlsv3.RateLimitResponse {
	e.t.Helper()
	response, err := e.call(descriptors...)
	must(e.t, err)
	got := response.GetOverallCode().String()
	for _, s := range response.GetStatuses() {
		got += fmt.Sprintf(" %s:%d", s.GetCurrentLimit().GetName(), s.GetLimitRemaining())
		if s.GetCode() != rlsv3.RateLimitResponse_OK {
			got += "!"
		}
	}
	if got != want {
		e.t.Errorf("got %q, want %q", got, want)
	}
	return response
}

func TestDescriptorsAreOneDecision(t *testing.T) {
	e := start(t, `
rules:
  - {name: user, match: {attr: {domain: edge, user: "*"}}, by: "attr:user", rate: 1/h}
  - {name: org, by: "attr:org", rate: 5/h}
  - {name: elsewhere, match: {attr: {domain: other}}, by: global, rate: 0/h}`)
	e.expect("OK user:0 org:4 :0", entries("user=a"), entries("org=x"), entries("other=1"))
	e.expect("OVER_LIMIT user:0! org:4", entries("user=a"), entries("org=x"))
	e.expect("OK org:3 user:0", entries("org=x"), entries("user=b"))
	e.expect("OK org:2 org:4", entries("org=x"), entries("org=y"))
	e.expect("OK org:4 :0", entries("remote_address=192.0.2.1"), entries("other=1")) // with no org, by address, once
	e.expect("OK org:4", entries("remote_address=192.0.2.2"))
}

func TestARuleIsChargedOnceHoweverManyDescriptorsReachIt(t *testing.T) {
	e := start(t, `rules: [{name: client, match: {method: POST, path: /a/*}, by: ip, rate: 9/h}]`)
	e.expect("OK client:8 :0 :0", entries("path=/a/b?c"), entries("method=POST"), entries("remote_address=192.0.2.1"))
	e.expect("OK client:7", entries("remote_address=192.0.2.1 method=POST path=/A/"))
}

func TestCostsRefundsAndDebts(t *testing.T) {
	e := start(t, `
rules:
  - {name: tokens, match: {attr: {kind: llm}}, by: "attr:org", rate: 100/h, cost: 2}
  - {name: all, by: global, rate: 1000/h}`)
	const org = "kind=llm org=x"
	e.expect("OK tokens:98", entries(org))
	e.hits = 1
	e.expect("OK tokens:96", entries(org))
	e.hits = 6
	e.expect("OK tokens:90", entries(org))
	e.expect("OK tokens:80", costing(org, 10, false))
	e.expect("OK tokens:80", costing(org, 0, false))
	e.expect("OK tokens:85", costing(org, 5, true))
	e.expect("OVER_LIMIT tokens:85!", costing(org, math.MaxUint64, false))
	e.expect("OK tokens:0", costing(org+" stint.charge=tokens", 95, false))
	e.expect("OVER_LIMIT tokens:0!", costing(org, 0, false))
	e.expect("OK tokens:2", costing(org, 12, true))
	e.expect("OK all:999", costing("a=b", 0, false)) // 1 + 1 + 6 + 10 - 5 - 12: the 95 were the token rule's alone
}

func TestOverridesAndUnits(t *testing.T) {
	e := start(t, `rules: [{name: r, match: {attr: {k: "*"}}, by: "attr:k", rate: 5/15m}, {name: big, match: {attr: {big: "*"}}, by: global, rate: 9000000000/100ms}]`)
	for _, c := range []struct {
		d          *descriptor
		want, rate string
	}{
		{entries("k=a"), "OK r:4", "5 15 MINUTE 180"},
		{limited("k=b", 7, typev3.RateLimitUnit_SECOND, 0), "OK r:6", "7 0 SECOND 1"},
		{limited("k=c", 2, typev3.RateLimitUnit_HOUR, 2), "OK r:1", "2 2 HOUR 3600"},
		{limited("k=d", 0, typev3.RateLimitUnit_DAY, 1), "OVER_LIMIT r:0!", "0 0 DAY 0"},
		{entries("big=1"), "OK big:4294967295", "4294967295 0 SECOND 1"},
	} {
		s := e.expect(c.want, c.d).GetStatuses()[0]
		limit := s.GetCurrentLimit()
		if got := fmt.Sprint(limit.GetRequestsPerUnit(), limit.GetUnitMultiplier().GetValue(), limit.GetUnit(), s.GetDurationUntilReset().AsDuration().Seconds()); got != c.rate {
			t.Errorf("%v: got %s, want %s", c.d, got, c.rate)
		}
	}
}

func TestPlansBansHeadersAndBody(t *testing.T) {
	e := start(t, `
identity: {application: true}
rules:
  - {name: user, match: {header: {X-Tenant: t}}, by: user, rate: 1/h, plans: {vip: 3/h}, ban: {after: 2/min, for: 2h}}
  - {name: heavy, by: user, rate: 1/h, over: degrade}`)
	const tenant = "header:x-tenant=t "
	e.expect("OK user:2", entries(tenant+"stint.user=v stint.plan=vip"))
	degraded := e.expect("OK user:1", entries(tenant+"stint.user=v stint.plan=vip")).GetRequestHeadersToAdd()
	if len(degraded) != 1 || degraded[0].GetValue() != "heavy" {
		t.Errorf("the request's headers are %v", degraded)
	}
	user := entries(tenant + "stint.user=u plan=vip") // only stint.plan states a plan
	e.expect("OK user:0", user)
	response := e.expect("OVER_LIMIT user:0!", user)
	var lines []string
	for _, h := range response.GetResponseHeadersToAdd() {
		lines = append(lines, h.GetKey()+": "+h.GetValue())
	}
	slices.Sort(lines)
	const want = "Cache-Control: no-store|Content-Type: application/json|Retry-After: 3600|X-Should-Retry: false"
	if got := strings.Join(lines, "|"); got != want || !strings.Contains(string(response.GetRawBody()), `"retryAfter":3600`) {
		t.Errorf("got %s %s", got, response.GetRawBody())
	}
	for range 3 {
		response, _ = e.call(user)
	}
	if !strings.Contains(string(response.GetRawBody()), "BANNED") {
		t.Errorf("got %v", response)
	}
}

// On an error or a timeout Envoy would admit the request.
func TestAWaitPastEnvoysDeadlineIsARefusal(t *testing.T) {
	e := start(t, `rules: [{name: r, by: global, rate: 1/min, over: wait, max_wait: 2m}]`)
	e.expect("OK r:0", entries("a=b"))
	e.expect("OVER_LIMIT r:0!", entries("a=b"))
}

func TestBadRequestsSpendNothing(t *testing.T) {
	e := start(t, `rules: [{name: r, by: global, rate: 5/h}]`)
	good := entries("a=b")
	for says, descriptors := range map[string][]*descriptor{
		"0 descriptors":  nil,
		"65 descriptors": slices.Repeat([]*descriptor{good}, 65),
		"65 entries":     {good, entries(strings.Repeat("a=b ", 65))},
		"unit":           {good, limited("a=b", 1, 0, 1)},
		"366 days":       {good, limited("a=b", 1, typev3.RateLimitUnit_YEAR, math.MaxUint32)},
		"no rule":        {good, entries("stint.charge=x")},
	} {
		if _, err := e.call(descriptors...); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", says, err)
		}
	}
	if _, err := e.call(entries("a=" + strings.Repeat("b", maxMessage))); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("an oversized message: %v", err)
	}
	e.expect("OK r:4", good)
}

func TestARuleThatEnvoyCannotHonourIsAnError(t *testing.T) {
	const slots = `rules: [{name: r, by: global, concurrency: 1}]`
	_, atStart := New(Config{Policy: policytest.Load(t, slots)})
	p := policytest.Load(t, `rules: [{name: r, by: global, rate: 1/s}]`)
	server, err := New(Config{Policy: p})
	must(t, err)
	defer server.grpc.Stop()
	for _, err := range []error{atStart, policytest.Reload(t, p, slots)} {
		if err == nil || !strings.Contains(err.Error(), "--rls never sees") {
			t.Errorf("got %v", err)
		}
	}
}

func TestHealthAndReflection(t *testing.T) {
	e, name := start(t, `rules: [{name: r, by: global, rate: 1/s}]`), rlsv3.RateLimitService_ServiceDesc.ServiceName
	stream, err := reflectionv1.NewServerReflectionClient(e.conn).ServerReflectionInfo(t.Context())
	must(t, err)
	must(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: name}}))
	if reply, err := stream.Recv(); len(reply.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("reflection: %v, %v", reply, err)
	}
	watch, err := grpc_health_v1.NewHealthClient(e.conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: name})
	must(t, err)
	expect := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
		if reply, err := watch.Recv(); reply.GetStatus() != want {
			t.Errorf("got %v, %v; want %v", reply, err, want)
		}
	}
	expect(grpc_health_v1.HealthCheckResponse_SERVING)
	ctx, cutOff := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- e.server.Shutdown(ctx) }()
	expect(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	if cutOff(); <-stopped == nil {
		t.Error("Shutdown cut off two streams, and did not say so")
	}
}

func TestAChargeIsNotLeftToADescriptorThatDoesNotCharge(t *testing.T) {
	e := start(t, `rules: [{name: tokens, match: {attr: {llm: "*"}}, by: "attr:org", rate: 100/h}]`)
	e.expect("OK tokens:60 :0", costing("llm=1 stint.charge=tokens", 40, false), entries("org=acme"))
}

func TestHitsAreNeverTakenForMoney(t *testing.T) {
	e := start(t, `rules: [{name: sms, by: "attr:user", rate: $0.10/h, cost: $0.04}]`)
	var got []string
	for _, d := range []*descriptor{costing("user=a", 7, false), costing("user=a", 90_000, true), entries("user=a"), entries("user=a")} {
		response, err := e.call(d)
		must(t, err)
		got = append(got, response.GetOverallCode().String())
		for _, h := range response.GetResponseHeadersToAdd() {
			if h.GetKey() == "X-Ratelimit-Remaining" {
				got = append(got, h.GetValue()[:4]) // the rest is refill
			}
		}
		if limit := response.GetStatuses()[0].GetCurrentLimit(); limit != nil {
			t.Errorf("millionths are given as requests: %v", limit)
		}
	}
	if got := strings.Join(got, " "); got != "OK 0.06 OK OK 0.02 OVER_LIMIT 0.02" {
		t.Errorf("got %s", got)
	}
}
