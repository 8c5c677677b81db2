package rls

import (
	"fmt"
	"strings"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// admits reports whether Envoy would let the request through.
func (e *envoy) admits(descriptors ...*descriptor) bool {
	e.t.Helper()
	response, err := e.call(descriptors...)
	must(e.t, err)
	return response.GetOverallCode() == rlsv3.RateLimitResponse_OK
}

func (e *envoy) admitsOf50(descriptors ...*descriptor) (admitted int) {
	e.t.Helper()
	for range 50 {
		if e.admits(descriptors...) {
			admitted++
		}
	}
	return admitted
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestACostAtTheEndOfAStreamIsSpentThoughItDoesNotFit(t *testing.T) {
	e, admitted := start(t, `rules: [{name: tokens, by: "attr:org", rate: 1000/h}]`), 0
	for range 50 {
		if e.admits(costing("org=a", 0, false)) {
			admitted++
			e.admits(costing("org=a", 300, false))
		}
	}
	equal(t, "streams admitted", admitted, 4)

	// With no check before it, a cost is a request's own, and its refusal spends nothing.
	equal(t, "requests admitted", e.admitsOf50(costing("org=b", 300, false)), 3)
	e.expect("OK tokens:0", costing("org=b", 100, false))
}

func TestADescriptorsLimitIsForThatDescriptorAlone(t *testing.T) {
	const rules = `rules: [{name: client, by: ip, rate: 2/h}]`
	address := entries("remote_address=192.0.2.1")
	equal(t, "before an address", start(t, rules).admitsOf50(limited("tenant=a", 1000, typev3.RateLimitUnit_HOUR, 0), address), 2)
	both := limited("remote_address=192.0.2.1 tenant=a", 1000, typev3.RateLimitUnit_HOUR, 0)
	equal(t, "with the address in it too", start(t, rules).admitsOf50(both, address), 2)
	equal(t, "as the address's only descriptor", start(t, rules).admitsOf50(both), 50)
	equal(t, "under a rule for all", start(t, `rules: [{name: all, by: global, rate: 5/h}]`).admitsOf50(both), 5)
}

func TestADescriptorsLimitGoesOnFromTheRulesUsage(t *testing.T) {
	e := start(t, `rules: [{name: tenant, by: "attr:tenant", rate: 10/h}]`)
	e.expect("OK tenant:2", costing("tenant=a", 8, false))
	e.expect("OK tenant:91", limited("tenant=a", 100, typev3.RateLimitUnit_HOUR, 0))
}

func TestADescriptorsLimitHoldsWithNoRule(t *testing.T) {
	e := start(t, `rules: [{name: other, match: {attr: {other: "*"}}, by: global, rate: 2/h}]`)
	equal(t, "one tenant", e.admitsOf50(limited("tenant=a", 3, typev3.RateLimitUnit_HOUR, 0)), 3)
	equal(t, "another", e.admitsOf50(limited("tenant=b", 3, typev3.RateLimitUnit_HOUR, 0)), 3)
}

func TestARuleMatchesAnyEntryWithItsKey(t *testing.T) {
	e := start(t, `rules: [{name: b, match: {attr: {generic_key: b}}, by: global, rate: 2/h}]`)
	equal(t, "admitted", e.admitsOf50(entries("generic_key=a generic_key=b")), 2)
}

func TestAnEntryNamedDomainIsCountedByItsValue(t *testing.T) {
	e := start(t, `
exempt: {attr: {domain: internal}}
rules: [{name: site, match: {attr: {domain: edge}}, by: "attr:domain", rate: 2/h}]`)
	for _, site := range []string{"a.example", "b.example", "internal"} {
		equal(t, site, e.admitsOf50(entries("other=1"), entries("domain="+site)), 2)
	}
}

func TestAnEmptyValueIsCountedButWinsNoFavour(t *testing.T) {
	e := start(t, `
exempt: {attr: {staff: "*"}}
rules: [{name: user, match: {attr: {user: "*"}}, by: "attr:user", rate: 2/h}]`)
	equal(t, "from one address", e.admitsOf50(entries("user= staff= remote_address=192.0.2.1")), 2)
	equal(t, "from another", e.admitsOf50(entries("user= remote_address=192.0.2.2")), 0)
}

func TestTheHealthServiceNamedRatelimitIsServing(t *testing.T) {
	e := start(t, `rules: []`)
	reply, err := grpc_health_v1.NewHealthClient(e.conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "ratelimit"})
	must(t, err)
	equal(t, "status", reply.GetStatus(), grpc_health_v1.HealthCheckResponse_SERVING)
}

// Envoy makes the X-RateLimit headers from the statuses, and would add ours beside them.
func TestTheFiguresAreOnlyInTheStatuses(t *testing.T) {
	e := start(t, `rules: [{name: r, by: global, rate: 1/h}]`)
	for _, want := range []string{"OK r:0", "OVER_LIMIT r:0!"} {
		for _, h := range e.expect(want, entries("a=b")).GetResponseHeadersToAdd() {
			if strings.HasPrefix(strings.ToLower(h.GetKey()), "x-ratelimit") {
				t.Errorf("%s: the response has %s", want, h.GetKey())
			}
		}
	}
}

// askAt is for tests that move the clock.
func askAt(t *testing.T, rules string, now *time.Time) func(*descriptor) (admitted bool, remaining uint32) {
	s := serveAt(t, rules, now)
	return func(d *descriptor) (bool, uint32) {
		t.Helper()
		response, err := s.ShouldRateLimit(t.Context(), &rlsv3.RateLimitRequest{Domain: "edge", Descriptors: []*descriptor{d}})
		must(t, err)
		return response.GetOverallCode() == rlsv3.RateLimitResponse_OK, response.GetStatuses()[0].GetLimitRemaining()
	}
}

func TestEachCheckLetsOnlyOneRefusedCostBeSpent(t *testing.T) {
	for _, gap := range []time.Duration{0, 3 * time.Hour, 24 * time.Hour} { // the last crosses midnight
		now := time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC)
		ask := askAt(t, `rules: [{name: tokens, by: "attr:org", rate: 1000/month, meter: true}]`, &now)
		ask(costing("org=a", 0, false))
		ask(costing("org=a", 0, false))
		now = now.Add(gap)
		for range 50 {
			ask(costing("org=a", 1100, false))
		}
		_, remaining := ask(costing("org=a", 1300, true))
		equal(t, fmt.Sprint("after ", gap, ", two costs of 1,100 and a refund of 1,300 leave"), remaining, 100)
	}
}

func TestOneCallersCheckDoesNotSpendAnothersRefusedCost(t *testing.T) {
	e := start(t, `rules: [{name: all, by: global, rate: 1000/month}]`)
	e.expect("OK all:1000", costing("org=a", 0, false))
	e.expect("OVER_LIMIT all:1000!", costing("org=b", 5000, false))
	e.expect("OK all:999", entries("org=c"))
}

func TestACostAtTheEndOfAStreamIsSpentThoughItsCallerIsBannedByThen(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	ask := askAt(t, `
rules:
  - {name: tokens, match: {attr: {kind: llm}}, by: "attr:org", rate: 1000/month}
  - {name: calls, by: "attr:org", rate: 500/s, ban: {after: 1/min, for: 1m}}`, &now)
	ask(costing("org=a kind=llm", 0, false))
	for range 4 {
		ask(costing("org=a", 400, false))
	}
	now = now.Add(10 * time.Second)
	admitted, _ := ask(costing("org=a kind=llm", 300, false))
	equal(t, "admitted while banned", admitted, false)
	now = now.Add(time.Hour)
	ask(costing("org=a kind=llm", 400, false))
	now = now.Add(time.Hour)
	_, remaining := ask(costing("org=a kind=llm", 1, false))
	equal(t, "tokens left", remaining, 299)
}
