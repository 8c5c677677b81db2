//go:build !race

package shed_test

import (
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/loadsim"
	"github.com/stint/stint/shed"
)

// between returns a flow that runs from one time until another, or with 0, for ever.
func between(from, until time.Duration, flow loadsim.Flow) loadsim.Flow {
	flow.From, flow.Until = from, until
	return flow
}

// A large service with a long tail looks as if it slows down, because its quickest requests end first.
func TestLongPollsAreServedBesideALargeNewService(t *testing.T) {
	api := loadsim.Flow{Rate: 1000, Callers: 50, Path: "/api", Service: loadsim.Lognormal(500 * ms)}
	polls := between(0, 0, longPolls(200, 200))
	for name, flows := range map[string][]loadsim.Flow{
		"that is healthy":  {polls, api},
		"that has a surge": {polls, api, between(onset, onset+20*time.Second, api), between(onset, onset+20*time.Second, api)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := loadsim.Site{Workers: []int{1000, 100_000}, End: 2 * onset, Flows: flows}
			if got := site.Play(gateWith(shed.Adaptive), 1)[0]; got.Admitted < 0.97 {
				t.Errorf("the polls: %+v", got)
			}
		})
	}
}

// The long requests double just as a quick route gets into trouble, so they are suspected at first.
func TestLongRequestsAreClearedOfAnotherRoutesTrouble(t *testing.T) {
	healthy := loadsim.Flow{Rate: 40, Callers: 50, Path: "/other", Backend: 1, Service: loadsim.Uniform(20 * ms)}
	slow, hangs, cancelled := healthy, healthy, healthy
	slow.Service = loadsim.Lognormal(200 * ms)
	hangs.Hangs, hangs.Patience = true, time.Second
	cancelled.Hangs, cancelled.Patience = true, 5*ms
	for name, c := range map[string]struct {
		trouble loadsim.Flow
		from    time.Duration // after which they must be served
	}{
		"it turns slow":       {slow, 3 * onset},
		"it hangs":            {hangs, 3 * onset},
		"its callers hang up": {cancelled, onset},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chats := loadsim.Flow{Rate: 10, Callers: 500, Network: 5, Path: "/chat", Backend: 1, Service: loadsim.Lognormal(20 * time.Second)}
			more := between(onset+25*time.Second, 0, chats)
			began := onset + 30*time.Second
			got := playSite(shed.Adaptive, c.from, 4*onset, chats, more, quickCalls(), between(0, began, healthy), between(began, 0, c.trouble))
			if got[0].Admitted < 0.97 {
				t.Errorf("the long requests: %+v", got[0])
			}
		})
	}
}

func TestSteadyLongRequestsAreServedWhenHealthChecksSlowDown(t *testing.T) {
	checks := loadsim.Flow{Rate: 60, Callers: 3, Network: 4, Path: "/health", Backend: 1, Service: loadsim.Uniform(2 * ms)}
	slower := checks
	slower.Service = loadsim.Uniform(8 * ms)
	chats := loadsim.Flow{Rate: 10, Callers: 3, Network: 5, Path: "/chat", Backend: 1, Service: loadsim.Lognormal(20 * time.Second)}
	site := loadsim.Site{
		Workers: []int{0, 100_000}, Start: 2 * onset, End: 4 * onset,
		Flows: []loadsim.Flow{between(0, 2*onset, checks), between(2*onset, 0, slower), chats},
	}
	for seed := range uint64(4) {
		if got := site.Play(gateWith(shed.Adaptive), seed)[2]; got.Admitted < 0.99 {
			t.Errorf("seed %d: %+v", seed, got)
		}
	}
}

// The chats become over four fifths of the requests, so their route turns from lasting to quick.
func TestLongRequestsAreServedAsTheyOutgrowTheHealthChecks(t *testing.T) {
	flows := []loadsim.Flow{{Rate: 5, Callers: 3, Network: 4, Path: "/health", Backend: 1, Service: loadsim.Uniform(2 * ms)}}
	chats := loadsim.Flow{Rate: 5, Callers: 3, Network: 5, Path: "/chat", Backend: 1, Service: loadsim.Lognormal(20 * time.Second)}
	for i := range time.Duration(8) {
		flows = append(flows, between(i*time.Minute, 0, chats))
	}
	if got := playSite(shed.Adaptive, 0, 10*time.Minute, flows...)[1]; got.Admitted < 0.99 {
		t.Errorf("the chats: %+v", got)
	}
}

func TestAHeavyCallerIsServedSoonAfterAShortStall(t *testing.T) {
	heavy := loadsim.Flow{Rate: 320, Callers: 1, Service: loadsim.Uniform(50 * ms)}
	light := loadsim.Flow{Rate: 30, Callers: 30, Network: 1, Service: loadsim.Uniform(50 * ms)}
	stall := loadsim.Flow{Rate: 3200, Callers: 1, From: onset, Until: onset + 10*ms, Service: loadsim.Uniform(3 * time.Second)}
	if got := playSite(shed.Adaptive, onset+7*time.Second, onset+20*time.Second, heavy, stall, light)[0]; got.Admitted < 0.97 {
		t.Errorf("the heavy caller: %+v", got)
	}
}

func TestPollsThatOnlyTheirCallersEndAreServedAfterASurge(t *testing.T) {
	polls := loadsim.Flow{Rate: 10, Callers: 200, Network: 2, Path: "/poll", Hangs: true, Patience: 30 * time.Second}
	surge := between(onset, onset+30*time.Second, quickCalls())
	surge.Rate = 1000
	if got := playSite(shed.Adaptive, onset, 3*onset, polls, quickCalls(), surge)[0]; got.Admitted < 0.97 {
		t.Errorf("the polls: %+v", got)
	}
}
