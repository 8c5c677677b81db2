//go:build !race

package shed_test

import (
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/loadsim"
	"github.com/stint/stint/shed"
)

func underFixed(limit int, flows ...loadsim.Flow) []loadsim.FlowResult {
	site := loadsim.Site{Workers: []int{limit}, Start: 10 * time.Second, End: 40 * time.Second, Flows: flows}
	return site.Play(gateWith(func() shed.Estimator { return shed.Fixed(limit) }), 1)
}

func TestASlowRouteDoesNotFillAFixedLimit(t *testing.T) {
	quick, onset := loadsim.Uniform(50*ms), 10*time.Second
	for name, trouble := range map[string]loadsim.Flow{
		"slow":          {Path: "/reports", Callers: 20, Service: loadsim.Uniform(2500 * ms)},
		"hanging":       {Path: "/reports", Callers: 20, Hangs: true},
		"new paths":     {Path: "/reports", Invent: 5, Network: 1, Hangs: true},
		"new addresses": {Path: "/search", Network: 1, Hangs: true},
	} {
		trouble.Rate, trouble.From = 200, onset
		got := underFixed(40,
			loadsim.Flow{Rate: 80, Callers: 20, Path: "/search", Service: quick},
			loadsim.Flow{Rate: 20, Callers: 20, Path: "/reports", Until: onset, Service: quick}, trouble)
		if got[0].Admitted < 0.99 || got[2].PeakInFlight < 25 || got[2].PeakInFlight >= 40 {
			t.Errorf("%s: healthy %+v, the trouble %+v", name, got[0], got[2])
		}
	}
}

func TestTheReserveOfAFixedLimitCostsLittle(t *testing.T) {
	quick, slow := loadsim.Uniform(50*ms), loadsim.Uniform(time.Second)
	chat := loadsim.Flow{Rate: 300, Callers: 50, Path: "/chat", From: 5 * time.Second, Service: slow}
	got := underFixed(100, loadsim.Flow{Rate: 2, Callers: 1, Path: "/status", Service: loadsim.Uniform(ms)}, chat)
	if alone := underFixed(100, chat); got[0].Admitted < 1 || got[1].Throughput < 0.93*alone[0].Throughput {
		t.Errorf("status checks %+v, beside a busy, slow route %+v", got[0], got[1])
	}
	got = underFixed(100,
		loadsim.Flow{Rate: 2500, Callers: 50, Path: "/a", Service: quick},
		loadsim.Flow{Rate: 500, Callers: 50, Path: "/b", Service: quick})
	if total := got[0].Throughput + got[1].Throughput; total < 0.99*2000 {
		t.Errorf("two healthy routes in an overload were served at %.0f a second, of 2,000", total)
	}
}
