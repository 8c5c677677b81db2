package main

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/shed"
)

// speed times one request in and out of a gate that has room.
func speed() {
	ctx := context.Background()
	request := &stint.Request{Method: "GET", Path: "/api/users/42", Client: netip.MustParseAddr("192.0.2.1")}
	through := func(gate *shed.Gate) func(_, n int) {
		return func(_, n int) {
			for range n {
				ticket, err := gate.Admit(ctx, request)
				if err != nil || !ticket.Allowed {
					panic("the gate refuses, so this does not time admissions")
				}
				ticket.End(stint.Outcome{Status: 200})
			}
		}
	}
	ours := through(shed.New(shed.Config{}))
	// At this rate the gate times one request in 16. A clock that runs fast makes
	// it time them all, as it does below 100,000 a second.
	start := time.Now()
	oursAllTimed := through(shed.New(shed.Config{Clock: func() time.Time { return start.Add(1000 * time.Since(start)) }}))
	peer := adaptivelimiter.NewWithDefaults[any]()
	theirs := func(_, n int) {
		for range n {
			permit, ok := peer.TryAcquirePermit()
			if ok {
				permit.Record()
			}
		}
	}

	table := compare.NewTable("cores", "Stint", "failsafe-go", "ratio", "Stint, timing every request", "ratio")
	ratios := map[int]float64{}
	for cores := 1; cores <= 2; cores++ {
		timed := func(work func(int, int)) func() float64 {
			return func() float64 { return compare.Nanos(cores, 100*time.Millisecond, work) }
		}
		nanos := compare.Interleave(7, timed(ours), timed(theirs), timed(oursAllTimed))
		ratios[cores] = nanos[1] / nanos[0]
		table.Row(cores, nanos[0], nanos[1], compare.Times(ratios[cores]), nanos[2], compare.Times(nanos[1]/nanos[2]))
	}
	table.Print("Entering and leaving the gate, ns")
	least := min(ratios[1], ratios[2])
	compare.Target("speed against failsafe-go", compare.Times(least), "2×", least >= 2)
	allocations := testing.AllocsPerRun(1000, func() { ours(0, 1) })
	compare.Target("allocations", fmt.Sprint(allocations), "0", allocations == 0)
}
