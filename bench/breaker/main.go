// Breaker sets the circuit breaker beside its peers, in virtual time. All have
// the same settings, and one breaker for the upstream.
//
//	go -C bench run ./breaker
package main

import (
	"context"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/sony/gobreaker/v2"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/breaker"
	sim "github.com/stint/stint/internal/testing/breakersim"
)

// Stint's defaults.
const (
	share    = 0.5
	minCalls = 20
	window   = 10 * time.Second
	cooldown = 5 * time.Second
	probes   = 3
)

const (
	trouble = 20 * time.Second // when each scenario's failures begin
	length  = 80 * time.Second
	// The breaker's tests use the seeds below these.
	firstSeed, seeds = 1000, 5
)

var rivals = []func() sim.Breaker{ours, sony, failsafe}

func main() {
	compare.InTest("breaker", func(t *testing.T) { // the peers read the real clock
		othersServed(t)
		deadUpstream(t)
	})
}

func othersServed(t *testing.T) {
	honest := sim.Flow{PerSecond: 20, Callers: 20, Paths: 3}
	table := compare.NewTable("20 honest callers at 20/s, beside", "Stint", "sony/gobreaker", "failsafe-go", "target")
	for _, c := range []struct {
		name string
		bad  sim.Flow
	}{
		{"a route that fails for them all", sim.Flow{Callers: 20, Paths: 1, Prefix: "/broken"}},
		{"a caller that polls a failing route", sim.Flow{Callers: 1, Paths: 1, Prefix: "/broken", Network: 1}},
		{"a caller that provokes errors on their routes", sim.Flow{Callers: 1, Paths: 3, Network: 1}},
		{"four such callers", sim.Flow{Callers: 4, Paths: 3, Network: 1}},
		{"errors from a new address and path each time", sim.Flow{Prefix: "/x", Network: 1}},
	} {
		c.bad.PerSecond, c.bad.Errors, c.bad.Start = 100, 1, trouble
		row := []any{c.name}
		for _, rival := range rivals {
			served := play(t, sim.Scenario{Flows: []sim.Flow{honest, c.bad}, Length: length}, rival).Share()
			row = append(row, fmt.Sprintf("%.1f%%", 100*served))
		}
		table.Row(append(row, "99%")...)
	}
	table.Print("Honest calls served, with 100 failing calls a second for the last 60 s of 80")
}

func deadUpstream(t *testing.T) {
	table := compare.NewTable("100 calls a second from", "Stint", "sony/gobreaker", "failsafe-go")
	for _, c := range []struct {
		name           string
		callers, paths int
	}{{"one caller, on one route", 1, 1}, {"20 callers, on 3 routes", 20, 3}, {"a new address each time, on 10 routes", 0, 10}} {
		flows := []sim.Flow{{PerSecond: 100, Callers: c.callers, Paths: c.paths}}
		row := []any{c.name}
		for _, rival := range rivals {
			row = append(row, play(t, sim.Scenario{Flows: flows, Length: length, DeadFrom: trouble, DeadUntil: length}, rival).Failed/seeds)
		}
		table.Row(row...)
	}
	table.Print("Calls that reach an upstream that is dead for 60 s")
}

// play adds up the first flow's tally over the seeds.
func play(t *testing.T, scenario sim.Scenario, rival func() sim.Breaker) (sum sim.Tally) {
	for seed := range uint64(seeds) {
		synctest.Test(t, func(*testing.T) {
			got := scenario.Run(firstSeed+seed, rival(), time.Sleep)[0]
			sum.Sent += got.Sent
			sum.Admitted += got.Admitted
			sum.Failed += got.Failed
		})
	}
	return sum
}

func ours() sim.Breaker {
	gate := breaker.New(breaker.Config{})
	return func(r *stint.Request, fails bool) bool {
		ticket, err := gate.Admit(context.Background(), r)
		compare.Must(err)
		outcome := stint.Outcome{Status: 200}
		if fails {
			outcome.Status = 500
		}
		ticket.End(outcome)
		return ticket.Allowed
	}
}

func sony() sim.Breaker {
	b := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: probes, Interval: window, BucketPeriod: window / 10, Timeout: cooldown,
		ReadyToTrip: func(c gobreaker.Counts) bool {
			return c.Requests >= minCalls && float64(c.TotalFailures) >= share*float64(c.Requests)
		},
	})
	return func(_ *stint.Request, fails bool) (admitted bool) {
		_, _ = b.Execute(func() (_ struct{}, err error) {
			admitted = true
			if fails {
				err = os.ErrInvalid
			}
			return struct{}{}, err
		})
		return admitted
	}
}

func failsafe() sim.Breaker {
	b := circuitbreaker.NewBuilder[any]().WithFailureRateThreshold(share, minCalls, window).WithDelay(cooldown).WithSuccessThreshold(probes).Build()
	return func(_ *stint.Request, fails bool) bool {
		if !b.TryAcquirePermit() {
			return false
		}
		if fails {
			b.RecordFailure()
		} else {
			b.RecordSuccess()
		}
		return true
	}
}
