//go:build !race

package shed_test

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/loadsim"
	"github.com/stint/stint/shed"
)

// This is every story at one size; bench/overload has the other sizes.
func TestOneRouteOrCallerDoesNotHurtTheRest(t *testing.T) {
	for _, story := range loadsim.Stories(32, 50*ms, loadsim.Uniform) {
		t.Run(story.Name, func(t *testing.T) {
			t.Parallel()
			for i, figure := range story.Figures(gateWith(shed.Adaptive), 0, 1, 2) {
				if target := story.Targets[i]; !target.Met(figure) {
					t.Errorf("%s: %.3f, and the bound is %g", target.Name, figure, target.Bound)
				}
			}
		})
	}
}

func play(site loadsim.Site) []loadsim.FlowResult { return site.Play(gateWith(shed.Adaptive), 1) }

func TestRegularsThatSeldomCallAreServedInACrowd(t *testing.T) {
	service := loadsim.Uniform(100 * ms)
	got := play(loadsim.Site{Workers: []int{4}, Start: 20 * time.Second, End: 80 * time.Second, Flows: []loadsim.Flow{
		{Rate: 5, Callers: 20, Service: service},
		{Rate: 100, From: 20 * time.Second, Network: 1, Service: service},
	}})
	if got[0].Admitted < 0.95 || got[0].Throughput+got[1].Throughput < 0.9*40 {
		t.Errorf("regulars %+v, the crowd %+v", got[0], got[1])
	}
}

func TestARegularThatFloodsKeepsAShareInACrowd(t *testing.T) {
	service, onset := loadsim.Uniform(50*ms), 5*time.Second
	got := play(loadsim.Site{Workers: []int{32}, Start: 2 * onset, End: 6 * onset, Flows: []loadsim.Flow{
		{Rate: 10, Callers: 1, Until: onset, Service: service},
		{Rate: 2000, Callers: 1, From: onset, Service: service},
		{Rate: 2000, From: onset, Network: 1, Service: service},
	}})
	if share := got[1].Throughput / 640; share < 0.05 || share > 0.2 {
		t.Errorf("it had %.2f of capacity, want about a tenth", share)
	}
}

// The caller is alone at first, so nothing tells its hang-ups from an overload.
func TestHangUpsBeforeAnyoneElseCallsDoNotLast(t *testing.T) {
	service := loadsim.Uniform(200 * ms)
	got := play(loadsim.Site{Workers: []int{10_000}, End: 15 * time.Second, Flows: []loadsim.Flow{
		{Rate: 150, Callers: 1, Network: 1, Until: 4 * time.Second, Patience: 100 * ms, Service: service},
		{Rate: 50, Callers: 20, From: 4 * time.Second, Service: service},
	}})
	if got[1].Admitted < 1 {
		t.Errorf("%+v", got[1])
	}
}

// A long tail makes a route look slow now and then, which must not let the hang-ups in for good.
func TestHangUpsFromNewAddressesBesideALongTail(t *testing.T) {
	service := loadsim.Lognormal(15 * ms)
	for seed := range uint64(3) {
		got := loadsim.Site{Workers: []int{10_000}, End: 7 * time.Second, Flows: []loadsim.Flow{
			{Rate: 3000, Callers: 50, Service: service},
			{Rate: 8000, Network: 1, From: time.Second, Patience: 120 * ms, Hangs: true},
		}}.Play(gateWith(shed.Adaptive), seed)
		if got[0].Admitted < 0.99 {
			t.Errorf("seed %d: %+v", seed, got[0])
		}
	}
}

func TestCallersWhoAllGiveUpSoonAreAnOverload(t *testing.T) {
	service, onset := loadsim.Uniform(100*ms), 10*time.Second
	for _, callers := range []int{0, 1, 50} {
		got := play(loadsim.Site{Workers: []int{32}, Start: 6 * onset, End: 8 * onset, Flows: []loadsim.Flow{
			{Rate: 150, Callers: callers, Until: onset, Patience: 300 * ms, Service: service},
			{Rate: 1000, Callers: callers, From: onset, Patience: 300 * ms, Service: service},
		}})
		if got[1].Throughput < 0.9*320 {
			t.Errorf("%d callers: %+v", callers, got[1])
		}
	}
}

func TestHangingCallsStayBoundedWithNoHistory(t *testing.T) {
	service := loadsim.Uniform(20 * ms)
	for name, hanging := range map[string]loadsim.Flow{
		"a new route":         {Path: "/new"},
		"invented paths":      {Path: "/new", Invent: 5, Callers: 1},
		"a caller on a route": {Path: "/", Callers: 1},
	} {
		hanging.Rate, hanging.Hangs, hanging.From, hanging.Network = 60, true, 5*time.Second, 1
		got := play(loadsim.Site{Workers: []int{32}, End: 5 * time.Minute, Flows: []loadsim.Flow{
			{Rate: 100, Callers: 20, Path: "/", Service: service}, hanging,
		}})
		if got[0].Admitted < 0.99 || got[1].PeakInFlight > 700 {
			t.Errorf("%s: healthy %+v, hanging %+v", name, got[0], got[1])
		}
	}
}

// A call that is stuck on a third route must not hide the route that matters.
func TestAnOddRequestElsewhereDoesNotHideTheCause(t *testing.T) {
	service, onset := loadsim.Uniform(50*ms), 30*time.Second
	got := play(loadsim.Site{Workers: []int{32, 32}, Start: onset, End: 2 * onset, Flows: []loadsim.Flow{
		{Rate: 300, Callers: 50, Path: "/search", Service: service},
		{Rate: 300, Callers: 50, Path: "/reports", Backend: 1, Service: service},
		{Rate: 2000, Callers: 50, Path: "/reports", Backend: 1, From: onset, Service: service},
		{Rate: 10, Callers: 50, Path: "/rare", Until: 5 * time.Second, Service: service},
		{Rate: 5, Callers: 50, Path: "/rare", From: 5 * time.Second, Until: 6 * time.Second, Hangs: true},
	}})
	if got[0].Admitted < 0.99 || got[2].Admitted > 0.5 {
		t.Errorf("healthy %+v, overloaded %+v", got[0], got[2])
	}
}

func TestARouteThatIsSlowByNatureIsNotRefused(t *testing.T) {
	for _, slow := range []loadsim.Service{loadsim.Uniform(time.Second), loadsim.Lognormal(5 * time.Second), loadsim.Uniform(30 * time.Second)} {
		got := play(loadsim.Site{Workers: []int{10_000}, End: 3 * time.Minute, Flows: []loadsim.Flow{
			{Rate: 200, Callers: 50, Path: "/search", Service: loadsim.Lognormal(5 * ms)},
			{Rate: 300 / slow.Mean.Seconds(), Callers: 50, Path: "/chat", From: 10 * time.Second, Service: slow},
		}})
		if got[0].Admitted < 1 || got[1].Admitted < 1 {
			t.Errorf("%v %s: quick %+v, slow %+v", slow.Mean, slow.Name, got[0], got[1])
		}
	}
}

// Real goroutines wait in Admit while their requests move between pools.
func TestARouteThatRecoversIsServedAgainAndNothingIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := shed.New(shed.Config{})
		var refused [2]atomic.Int64
		var callers sync.WaitGroup
		traffic := func(length time.Duration, report func()) (searches, reports int64) {
			for i := range int(length / (5 * ms)) {
				callers.Go(func() {
					path, work := "/search", func() { time.Sleep(20 * ms) }
					if i%2 == 1 {
						path, work = fmt.Sprint("/reports/", i), report
					}
					ticket, _ := gate.Admit(t.Context(), &stint.Request{Path: path, Client: netip.AddrFrom4([4]byte{10, 0, 0, byte(i % 31)})})
					defer ticket.End(ok)
					if ticket.Allowed {
						work()
					} else {
						refused[i%2].Add(1)
					}
				})
				time.Sleep(5 * ms)
			}
			return refused[0].Swap(0), refused[1].Swap(0)
		}
		quick, recovered := func() { time.Sleep(20 * ms) }, make(chan struct{})
		traffic(3*time.Second, quick)
		searches, reports := traffic(14*time.Second, func() { <-recovered })
		if stats := gate.Stats(); searches != 0 || reports < 1000 || stats.InFlight+stats.Streams > 300 {
			t.Errorf("while reports hang, %d searches and %d reports were refused: %+v", searches, reports, stats)
		}
		close(recovered)
		if searches, reports := traffic(30*time.Second, quick); searches+reports != 0 {
			t.Errorf("afterwards, %d searches and %d reports were refused", searches, reports)
		}
		callers.Wait()
		if stats := gate.Stats(); stats.InFlight+stats.Queued+stats.Streams != 0 || stats.Shedding {
			t.Errorf("%+v", stats)
		}
	})
}

func TestKnownRoutesAndCallersAllocateNothing(t *testing.T) {
	var now time.Time
	gate, ctx := shed.New(shed.Config{Clock: func() time.Time { return now }}), t.Context()
	request := &stint.Request{Method: "GET", Path: "/api/users/42/posts", Client: netip.MustParseAddr("192.0.2.1")}
	pass := func() {
		ticket, _ := gate.Admit(ctx, request)
		now = now.Add(ms) // slow enough that every request is timed
		ticket.End(ok)
	}
	if allocations := testing.AllocsPerRun(1000, pass); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestARouteThatHangsDoesNotGetItsCallersRefusedElsewhere(t *testing.T) {
	got := play(loadsim.Site{Workers: []int{32}, End: 30 * time.Second, Flows: []loadsim.Flow{
		{Rate: 50, Callers: 2, Path: "/search", Service: loadsim.Uniform(20 * ms)},
		{Rate: 100, Callers: 2, Path: "/reports", Invent: 5, From: 5 * time.Second, Hangs: true},
	}})
	if got[0].Admitted < 0.99 || got[1].PeakInFlight > 900 {
		t.Errorf("healthy %+v, hanging %+v", got[0], got[1])
	}
}

func TestNewAddressesThatHangDoNotCloseARouteToItsRegulars(t *testing.T) {
	got := play(loadsim.Site{Workers: []int{32}, End: 40 * time.Second, Flows: []loadsim.Flow{
		{Rate: 50, Callers: 10, Service: loadsim.Uniform(40 * ms)},
		{Rate: 400, Network: 1, From: 5 * time.Second, Hangs: true},
	}})
	if got[0].Admitted < 0.99 || got[1].PeakInFlight > 1500 {
		t.Errorf("regulars %+v, the crowd %+v", got[0], got[1])
	}
}

func TestOneCallerMayUseAFixedLimitButNotHoardIt(t *testing.T) {
	service := loadsim.Uniform(50 * ms)
	for _, hangs := range []bool{false, true} {
		got := loadsim.Site{Workers: []int{40}, Start: 5 * time.Second, End: 15 * time.Second, Flows: []loadsim.Flow{
			{Rate: 40, Callers: 10, Service: service},
			{Rate: 2000, Callers: 1, Network: 1, From: 5 * time.Second, Hangs: hangs, Service: service},
		}}.Play(gateWith(func() shed.Estimator { return shed.Fixed(40) }), 1)
		if got[0].Admitted < 0.99 || !hangs && got[0].Throughput+got[1].Throughput < 0.97*800 {
			t.Errorf("hangs %v: the others %+v, the caller %+v", hangs, got[0], got[1])
		}
	}
}

// Its burst leaves it the source of nearly all that has ever queued, as a flood would.
func TestTheOnlyRegularIsServedWhileNewAddressesHang(t *testing.T) {
	service, onset := loadsim.Uniform(50*ms), 5*time.Second
	for _, crowd := range []float64{60, 960} {
		got := play(loadsim.Site{Workers: []int{32}, Start: onset, End: 2 * onset, Flows: []loadsim.Flow{
			{Rate: 300, Callers: 1, Service: service},
			{Rate: 20_000, Callers: 1, From: time.Second, Until: time.Second + 50*ms, Service: service},
			{Rate: crowd, Network: 1, From: onset, Hangs: true},
		}})
		if got[0].Admitted < 0.99 {
			t.Errorf("beside %v a second: %+v", crowd, got[0])
		}
	}
}

func TestAHogsFewCriticalRequestsCostTheOthersNothing(t *testing.T) {
	service, onset := loadsim.Uniform(50*ms), 3*time.Second
	served := func(priority stint.Priority) float64 {
		return play(loadsim.Site{Workers: []int{256}, Start: onset, End: 2 * onset, Flows: []loadsim.Flow{
			{Rate: 1600, Callers: 50, Service: service},
			{Rate: 3000, Callers: 1, Network: 1, From: onset, Service: loadsim.Uniform(time.Second)},
			{Rate: 3, Callers: 1, Network: 1, From: onset - time.Second, Until: onset, Hangs: true, Priority: priority},
		}})[0].Admitted
	}
	if normal, critical := served(stint.Normal), served(stint.Critical); critical < 0.95*normal {
		t.Errorf("%.3f were served, and %.3f when its oldest requests were critical", normal, critical)
	}
}

func TestCallersAtOneAddressAreToldApartByTheirAPIKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := shed.New(shed.Config{Estimator: shed.Fixed(4)})
		var refused atomic.Int64
		var callers sync.WaitGroup
		for i := range 2000 {
			key := "flood"
			if i%50 == 49 {
				key = "light"
			}
			callers.Go(func() {
				ticket, _ := gate.Admit(t.Context(), &stint.Request{Client: netip.MustParseAddr("192.0.2.1"), Identity: stint.Identity{APIKey: key}})
				defer ticket.End(ok)
				if ticket.Allowed {
					time.Sleep(20 * ms)
				} else if key == "light" {
					refused.Add(1)
				}
			})
			time.Sleep(ms)
		}
		callers.Wait()
		if stats := gate.Stats(); refused.Load() > 0 || stats.Refused[stint.Normal] < 1000 {
			t.Errorf("%d of the light caller's 40 requests were refused: %+v", refused.Load(), stats)
		}
	})
}

func TestACallersSlowRequestsLeaveRoomInASharedBackend(t *testing.T) {
	service, onset := loadsim.Uniform(50*ms), 5*time.Second
	for _, c := range []struct {
		name             string
		workers, callers int
		seeds            []uint64
		served, busy     float64
	}{
		{"32 workers", 32, 1, []uint64{0, 1, 2, 3, 4}, 0.96, 0.85},
		{"others pass the limit and wait behind its backlog", 32, 1, []uint64{5, 9, 13}, 0.96, 0.85},
		{"a limit of a few places", 4, 1, []uint64{0, 2, 4, 10, 12, 15, 17}, 0.9, 0.8},
		{"two such callers", 32, 2, []uint64{0, 1, 2}, 0.96, 0.85},
	} {
		size := float64(c.workers) / 32
		figures := loadsim.Story{
			Site: loadsim.Site{Workers: []int{c.workers}, Start: 7 * onset, End: 11 * onset, Flows: []loadsim.Flow{
				{Rate: 200 * size, Callers: 50, Service: service},
				{Rate: 300 * size, Callers: c.callers, Network: 1, From: onset, Service: loadsim.Uniform(time.Second)},
				{Rate: 5, Callers: c.callers, Network: 1, Until: onset, Service: service}, // so it is a regular
			}},
			Targets: []loadsim.Target{
				{Figure: func(r []loadsim.FlowResult) float64 { return r[0].Admitted }},
				{Figure: func(r []loadsim.FlowResult) float64 {
					return (r[0].Throughput/20 + r[1].Throughput) / float64(c.workers)
				}},
			},
		}.Figures(gateWith(shed.Adaptive), c.seeds...)
		if figures[0] < c.served || figures[1] < c.busy {
			t.Errorf("%s: %.3f of the others were served, and %.2f of the workers were busy", c.name, figures[0], figures[1])
		}
	}
}

func TestASlowCallerGetsTheWorkersThatTheOthersLeaveIdle(t *testing.T) {
	const workers = 24
	busy := loadsim.Story{
		Site: loadsim.Site{Workers: []int{workers}, Start: 200 * time.Second, End: 300 * time.Second, Flows: []loadsim.Flow{
			{Rate: 20, Callers: 50, Service: loadsim.Uniform(50 * ms)},
			{Rate: 2 * workers, Callers: 1, Network: 1, From: 20 * time.Second, Service: loadsim.Uniform(time.Second)},
		}},
		Targets: []loadsim.Target{
			{Figure: func(r []loadsim.FlowResult) float64 { return (r[0].Throughput/20 + r[1].Throughput) / workers }},
		},
	}.Figures(gateWith(shed.Adaptive), 0, 1, 2, 3, 4)[0]
	if busy < 0.85 {
		t.Errorf("%.2f of the workers were busy", busy)
	}
}
