package shed_test

import (
	"math"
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

	few := polls
	few.Rate = 2
	flood := loadsim.Flow{Rate: 100, Callers: 1, Network: 2, From: 30 * time.Second, Service: loadsim.Uniform(10 * time.Second)}
	steady := loadsim.Flow{Rate: 200, Callers: 50, Service: loadsim.Uniform(50 * ms)}
	if got, _ := firstTwo(2*onset, 3*onset, few, steady, flood); got.Admitted < 0.85 {
		t.Errorf("beside a caller that floods the workers: %+v", got)
	}

	before := loadsim.Flow{Rate: 200, Callers: 50, Path: "/b", Backend: 1, Until: onset, Service: loadsim.Uniform(50 * ms)}
	after := loadsim.Flow{Rate: 200, Callers: 50, Path: "/b", Backend: 1, From: onset, Service: loadsim.Uniform(400 * ms)}
	if got, _ := firstTwo(onset+20*time.Second, 2*onset, polls, before, after); got.Admitted < 0.97 {
		t.Errorf("beside a route that has turned slow by itself: %+v", got)
	}
}

func TestHarmlessLingerersGiveUpTheirPlaces(t *testing.T) {
	flows := []loadsim.Flow{
		{Rate: 200, Callers: 50, Service: loadsim.Uniform(50 * ms)},
		{Rate: 100, Callers: 1, Network: 1, From: 20 * time.Second, Service: loadsim.Uniform(10 * time.Second)},
	}
	for i := range 4 { // each opens enough calls to have over a quarter, and keeps them open
		from := time.Duration(2+3*i) * time.Second
		flows = append(flows, loadsim.Flow{
			Rate: 8 * math.Pow(1.6, float64(i)), Callers: 1, Network: byte(2 + i), From: from, Until: from + time.Second, Path: "/poll", Hangs: true,
		})
	}
	if got, _ := firstTwo(100*time.Second, 160*time.Second, flows...); got.Throughput < 0.97*200 {
		t.Errorf("%.0f of the others' 200 requests a second were served", got.Throughput)
	}
}

func TestLingerersGetEveryWorkerOnceTheyAreAlone(t *testing.T) {
	for callers := 1; callers <= 2; callers++ {
		slow := loadsim.Flow{Rate: 10, Callers: callers, Network: 1, From: 5 * time.Second, Service: loadsim.Uniform(10 * time.Second)}
		others := loadsim.Flow{Rate: 400, Callers: 50, Until: 60 * time.Second, Service: loadsim.Uniform(50 * ms)}
		if got, _ := firstTwo(140*time.Second, 200*time.Second, slow, others); got.Throughput*10 < 0.9*32 {
			t.Errorf("%d callers kept %.0f of 32 workers busy", callers, got.Throughput*10)
		}
	}
}

func TestLongPollsDoNotKeepTheLimitFullAfterAStall(t *testing.T) {
	others := loadsim.Flow{Rate: 200, Callers: 50, Service: loadsim.Uniform(50 * ms)}
	burst := loadsim.Flow{Rate: 100, Callers: 1, Network: 1, From: 40 * time.Second, Until: 45 * time.Second, Service: loadsim.Uniform(10 * time.Second)}
	polls := loadsim.Flow{Rate: 4, Callers: 4, Network: 2, From: 5 * time.Second, Path: "/poll", Backend: 1, Service: loadsim.Uniform(20 * time.Second)}
	if got, _ := firstTwo(100*time.Second, 130*time.Second, others, burst, polls); got.Admitted < 0.97 {
		t.Errorf("a minute after the stall: %+v", got)
	}

	burst.Until = 0
	if got, _ := firstTwo(60*time.Second, 180*time.Second, others, polls, burst); got.Admitted < 0.3 {
		t.Errorf("while the slow requests keep coming: %+v", got)
	}
}
