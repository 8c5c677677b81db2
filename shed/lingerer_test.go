package shed_test

import (
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/loadsim"
	"github.com/stint/stint/shed"
)

// firstTwo plays flows on 32 workers, beside a second backend that has room for everything.
func firstTwo(from, until time.Duration, flows ...loadsim.Flow) (first, second loadsim.FlowResult) {
	got := loadsim.Site{Workers: []int{32, 100_000}, Start: from, End: until, Flows: flows}.Play(gateWith(shed.Adaptive), 1)
	return got[0], got[1]
}

func TestOverdueRequestsLeaveWorkersForTheOthers(t *testing.T) {
	type change func(others, slow *loadsim.Flow)
	for name, change := range map[string]change{
		"on one route":             func(_, _ *loadsim.Flow) {},
		"on a route of their own":  func(_, slow *loadsim.Flow) { slow.Path = "/report" },
		"from three callers":       func(_, slow *loadsim.Flow) { slow.Callers = 3 },
		"the others give up":       func(others, _ *loadsim.Flow) { others.Patience = time.Second },
		"the others have a tail":   func(others, _ *loadsim.Flow) { others.Service = loadsim.Lognormal(50 * ms) },
		"the others need the most": func(others, _ *loadsim.Flow) { others.Rate = 450 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			others := loadsim.Flow{Rate: 200, Callers: 50, Service: loadsim.Uniform(50 * ms)}
			slow := loadsim.Flow{Rate: 100, Callers: 1, Network: 1, From: 5 * time.Second, Service: loadsim.Uniform(10 * time.Second)}
			change(&others, &slow)
			quick, long := firstTwo(80*time.Second, 140*time.Second, others, slow)
			served, busy := quick.Throughput/others.Rate, (quick.Throughput/20+long.Throughput*10)/32
			if served < 0.97 || busy < 0.75 {
				t.Errorf("%.2f of the others were served, and %.2f of the workers were busy", served, busy)
			}
		})
	}
}

func TestLongPollsThatHoldNoWorkerAreServed(t *testing.T) {
	const onset = 60 * time.Second
	polls := loadsim.Flow{Rate: 30, Callers: 1, Network: 1, From: 5 * time.Second, Path: "/poll", Backend: 1, Service: loadsim.Uniform(10 * time.Second)}
	others := loadsim.Flow{Rate: 200, Callers: 50, Service: loadsim.Lognormal(50 * ms)}
	if got, _ := firstTwo(onset/2, 2*onset, polls, others); got.Admitted < 0.999 {
		t.Errorf("beside healthy traffic: %+v", got)
	}

	before := loadsim.Flow{Rate: 200, Callers: 50, Path: "/b", Backend: 1, Until: onset, Service: loadsim.Uniform(50 * ms)}
	after := loadsim.Flow{Rate: 200, Callers: 50, Path: "/b", Backend: 1, From: onset, Service: loadsim.Uniform(400 * ms)}
	if got, _ := firstTwo(onset+20*time.Second, 2*onset, polls, before, after); got.Admitted < 0.97 {
		t.Errorf("beside a route that has turned slow by itself: %+v", got)
	}
}

func TestALingererGetsEveryWorkerOnceItIsAlone(t *testing.T) {
	slow := loadsim.Flow{Rate: 10, Callers: 1, Network: 1, From: 5 * time.Second, Service: loadsim.Uniform(10 * time.Second)}
	others := loadsim.Flow{Rate: 400, Callers: 50, Until: 60 * time.Second, Service: loadsim.Uniform(50 * ms)}
	if got, _ := firstTwo(140*time.Second, 200*time.Second, slow, others); got.Throughput*10 < 0.9*32 {
		t.Errorf("%.0f of 32 workers were busy", got.Throughput*10)
	}
}
