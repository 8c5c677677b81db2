//go:build !race

package shed_test

import (
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/loadsim"
	"github.com/stint/stint/shed"
)

// onset is when the trouble starts, after the gate has learnt what is usual.
const onset = time.Minute

// playSite plays flows on 32 workers, beside a second backend that has room for everything.
func playSite(estimator func() shed.Estimator, from, until time.Duration, flows ...loadsim.Flow) []loadsim.FlowResult {
	return loadsim.Site{Workers: []int{32, 100_000}, Start: from, End: until, Flows: flows}.Play(gateWith(estimator), 1)
}

// quickCalls need 10 of the workers.
func quickCalls() loadsim.Flow {
	return loadsim.Flow{Rate: 200, Callers: 50, Service: loadsim.Uniform(50 * ms)}
}

// slowFlood would need 1,000 workers.
func slowFlood(callers int, path string) loadsim.Flow {
	return loadsim.Flow{Rate: 100, Callers: callers, Network: 1, From: onset, Path: path, Service: loadsim.Uniform(10 * time.Second)}
}

// longPolls keeps about so many requests open, which hold none of the workers.
func longPolls(open, callers int) loadsim.Flow {
	return loadsim.Flow{
		Rate: float64(open) / 20, Callers: callers, Network: 2, From: 5 * time.Second, Path: "/poll", Backend: 1,
		Service: loadsim.Uniform(20 * time.Second),
	}
}

func TestOverdueRequestsLeaveWorkersForTheOthers(t *testing.T) {
	type change func(others, slow *loadsim.Flow)
	for name, change := range map[string]change{
		"on one route":                     func(_, _ *loadsim.Flow) {},
		"on a route of their own":          func(_, slow *loadsim.Flow) { slow.Path = "/report" },
		"from three callers":               func(_, slow *loadsim.Flow) { slow.Callers = 3 },
		"from eight, on their own route":   func(_, slow *loadsim.Flow) { slow.Callers, slow.Path = 8, "/report" },
		"from a crowd, on their own route": func(_, slow *loadsim.Flow) { slow.Callers, slow.Path = 0, "/report" },
		"the others are two":               func(others, _ *loadsim.Flow) { others.Callers = 2 },
		"the others give up":               func(others, _ *loadsim.Flow) { others.Patience = time.Second },
		"the others have a tail":           func(others, _ *loadsim.Flow) { others.Service = loadsim.Lognormal(50 * ms) },
		"the others need the most":         func(others, _ *loadsim.Flow) { others.Rate = 450 },
	} {
		for _, from := range []time.Duration{5 * time.Second, onset} {
			t.Run(name+" after "+from.String(), func(t *testing.T) {
				t.Parallel()
				others, slow := quickCalls(), slowFlood(1, "")
				slow.From = from
				change(&others, &slow)
				got := playSite(shed.Adaptive, from+75*time.Second, from+135*time.Second, others, slow)
				served, busy := got[0].Throughput/others.Rate, (got[0].Throughput/20+got[1].Throughput*10)/32
				if served < 0.97 || busy < 0.75 {
					t.Errorf("%.2f of the others were served, and %.2f of the workers were busy", served, busy)
				}
			})
		}
	}
}

func TestEightCallersOnTheOthersRouteAreEachLimited(t *testing.T) {
	if got := playSite(shed.Adaptive, 2*onset, 4*onset, quickCalls(), slowFlood(8, ""))[0]; got.Admitted < 0.85 {
		t.Errorf("the others: %+v", got)
	}
}

func TestLongPollsDoNotHideAFloodOrPayForIt(t *testing.T) {
	samePath := longPolls(80, 4)
	samePath.Path = ""
	for name, flows := range map[string][2]loadsim.Flow{
		"80 from four callers":          {longPolls(80, 4), slowFlood(1, "")},
		"80 on the others' route":       {samePath, slowFlood(1, "")},
		"400 from a crowd":              {longPolls(400, 400), slowFlood(1, "")},
		"1,200 from a crowd":            {longPolls(1200, 1200), slowFlood(1, "")},
		"1,200, and a route of its own": {longPolls(1200, 1200), slowFlood(1, "/report")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := playSite(shed.Adaptive, 2*onset, 3*onset, quickCalls(), flows[0], flows[1])
			if others, polls := got[0].Admitted, got[1].Admitted; others < 0.97 || polls < 0.85 {
				t.Errorf("%.2f of the quick requests were admitted, and %.2f of the polls", others, polls)
			}
		})
	}
}

func TestLongPollsThatHoldNoWorkerAreServed(t *testing.T) {
	tailed := quickCalls()
	tailed.Service = loadsim.Lognormal(50 * ms)
	before := loadsim.Flow{Rate: 200, Callers: 50, Path: "/b", Backend: 1, Until: onset, Service: loadsim.Uniform(50 * ms)}
	after := loadsim.Flow{Rate: 200, Callers: 50, Path: "/b", Backend: 1, From: onset, Service: loadsim.Uniform(400 * ms)}
	surge := loadsim.Flow{Rate: 1500, Callers: 500, Network: 3, From: onset, Service: loadsim.Uniform(50 * ms)}
	for name, c := range map[string]struct {
		flows []loadsim.Flow
		least float64
	}{
		"beside healthy traffic":          {[]loadsim.Flow{longPolls(300, 1), tailed}, 0.999},
		"beside a route that turned slow": {[]loadsim.Flow{longPolls(300, 1), after, before}, 0.97},
		"a few, in a surge":               {[]loadsim.Flow{longPolls(20, 1), quickCalls(), surge}, 0.97},
		"many, in a surge":                {[]loadsim.Flow{longPolls(1200, 1200), quickCalls(), surge}, 0.85},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := playSite(shed.Adaptive, onset, 3*onset, c.flows...)
			if polls, others := got[0].Admitted, got[1].Admitted; polls < c.least || others < 0.97 {
				t.Errorf("%.2f of the polls were admitted, and %.2f of the quick requests", polls, others)
			}
		})
	}
}

// Calls to a language model look like long polls beside a quick route, but they are the service's work.
func TestLongRequestsAreServedBesideHealthChecks(t *testing.T) {
	checks := loadsim.Flow{Rate: 60, Callers: 3, Network: 4, Path: "/health", Backend: 1, Service: loadsim.Uniform(2 * ms)}
	for _, callers := range []int{4, 500} {
		chats := loadsim.Flow{Rate: 40, Callers: callers, Path: "/chat", Backend: 1, Service: loadsim.Lognormal(20 * time.Second)}
		if got := playSite(shed.Adaptive, 0, 3*onset, chats, checks)[0]; got.Admitted < 0.99 {
			t.Errorf("from %d callers: %+v", callers, got)
		}
	}
}

func TestHarmlessLingerersGiveUpTheirPlaces(t *testing.T) {
	flows := []loadsim.Flow{quickCalls(), slowFlood(1, "")}
	for i := range 20 { // each opens a few calls on the others' route, and keeps them open
		from := time.Duration(5+2*i) * time.Second
		flows = append(flows, loadsim.Flow{Rate: 8, Callers: 1, Network: byte(2 + i), From: from, Until: from + time.Second, Hangs: true})
	}
	if got := playSite(shed.Adaptive, 140*time.Second, 200*time.Second, flows...)[0]; got.Admitted < 0.97 {
		t.Errorf("the others: %+v", got)
	}
}

func TestLingerersGetEveryWorkerOnceTheyAreAlone(t *testing.T) {
	for callers := 1; callers <= 2; callers++ {
		slow, others := slowFlood(callers, ""), quickCalls()
		slow.Rate, slow.From = 10, 5*time.Second
		others.Rate, others.Until = 400, onset
		if got := playSite(shed.Adaptive, 140*time.Second, 200*time.Second, slow, others)[0]; got.Throughput*10 < 0.9*32 {
			t.Errorf("%d callers kept %.0f of 32 workers busy", callers, got.Throughput*10)
		}
	}
}

func TestLongPollsDoNotKeepTheLimitFullAfterAStall(t *testing.T) {
	burst := slowFlood(1, "")
	burst.Until = onset + 5*time.Second
	if got := playSite(shed.Adaptive, 2*onset, 2*onset+30*time.Second, quickCalls(), burst, longPolls(80, 4))[0]; got.Admitted < 0.97 {
		t.Errorf("a minute after the stall: %+v", got)
	}
}

func TestAFloodIsLimitedUnderAnotherEstimator(t *testing.T) {
	if got := playSite(shed.Vegas, 2*onset, 3*onset, quickCalls(), slowFlood(1, ""))[0]; got.Admitted < 0.9 {
		t.Errorf("the others: %+v", got)
	}
}

func TestAFloodOfStrangersLeavesASlowRouteOpenToItsRegulars(t *testing.T) {
	regulars := loadsim.Flow{Rate: 0.5, Callers: 5, Network: 2, Path: "/report", Service: loadsim.Uniform(10 * time.Second)}
	flood := between(2*onset, 0, slowFlood(0, "/report"))
	if got := playSite(shed.Adaptive, 3*onset, 6*onset, quickCalls(), regulars, flood)[1]; got.Admitted < 0.9 {
		t.Errorf("the regulars: %+v", got)
	}
}

func TestAFloodThatOutnumbersTheQuickRequestsIsLimited(t *testing.T) {
	others := quickCalls()
	others.Rate = 15
	if got := playSite(shed.Adaptive, 2*onset, 4*onset, others, slowFlood(0, "/report"))[0]; got.Admitted < 0.97 {
		t.Errorf("the others: %+v", got)
	}
}
