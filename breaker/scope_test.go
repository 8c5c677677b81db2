package breaker_test

import (
	"math/rand/v2"
	"net/netip"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/breaker"
	"github.com/stint/stint/internal/core/circuit"
	sim "github.com/stint/stint/internal/testing/breakersim"
)

const s = time.Second

// seeds is how many to try. The race detector is slow, and has nothing to find in a simulation.
func seeds(n uint64) uint64 {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 3
	}
	return n
}

// A rig is a default breaker on a clock that the test moves.
type rig struct {
	*breaker.Gate
	t   *testing.T
	now time.Time
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, now: time.Unix(1e9, 0)}
	r.Gate = breaker.New(breaker.Config{Clock: func() time.Time { return r.now }})
	return r
}

func (r *rig) sleep(d time.Duration) { r.now = r.now.Add(d) }

func (r *rig) call(request *stint.Request, fails bool) bool {
	ticket, err := r.Admit(r.t.Context(), request)
	if err != nil {
		r.t.Fatal(err)
	}
	outcome := stint.Outcome{Status: 200}
	if fails {
		outcome.Status = 500
	}
	ticket.End(outcome)
	return ticket.Allowed
}

func from(caller byte, path string) *stint.Request {
	return &stint.Request{Client: netip.AddrFrom4([4]byte{192, 0, 2, caller}), Path: path}
}

func TestCallersThatProvokeErrorsGetNobodyElseRefused(t *testing.T) {
	for seed := range seeds(150) {
		random := rand.New(rand.NewPCG(seed, 2))
		pick := func(options ...int) int { return options[random.IntN(len(options))] }
		honest := sim.Flow{PerSecond: float64(pick(5, 20, 100)), Callers: pick(20, 50), Paths: pick(1, 5), Errors: 0.002}
		bad := sim.Flow{
			PerSecond: float64(pick(10, 300)), Callers: pick(1, 1, 4, 0), Paths: pick(1, 3, 0), Prefix: []string{"", "/x"}[pick(0, 1)],
			Network: 1, Start: time.Duration(pick(15, 20)) * s, Errors: float64(pick(6, 10)) / 10, ErrorsFrom: time.Duration(pick(0, 25)) * s,
		}
		if bad.Callers == 1 {
			honest.Callers = pick(1, 2, 20, 0)
		}
		r := newRig(t)
		got := sim.Scenario{Flows: []sim.Flow{honest, bad}, Length: 60 * s}.Run(seed, r.call, r.sleep)
		if got[0].Share() < 0.99 {
			t.Errorf("seed %d: %+v of %+v beside %+v", seed, got[0], honest, bad)
		}
		if bad.Callers == 1 && bad.Errors == 1 && got[1].Failed > got[1].Sent/4 {
			t.Errorf("seed %d: %+v of %+v reached the upstream", seed, got[1], bad)
		}
	}
}

// The honest calls are frequent enough that each route has a success in every third of the window.
func TestErrorsFromNewAddressesDoNotRefuseNewCallers(t *testing.T) {
	for seed := range seeds(40) {
		random := rand.New(rand.NewPCG(seed, 5))
		pick := func(options ...int) int { return options[random.IntN(len(options))] }
		honest := sim.Flow{PerSecond: float64(pick(10, 20, 100)), Callers: pick(0, 1000), Paths: pick(1, 2), Errors: 0.002}
		bad := sim.Flow{PerSecond: float64(pick(10, 300)), Paths: pick(1, 3, 0), Network: 1, Start: 15 * s, Errors: float64(pick(6, 10)) / 10}
		r := newRig(t)
		got := sim.Scenario{Flows: []sim.Flow{honest, bad}, Length: 40 * s}.Run(seed, r.call, r.sleep)
		if got[0].Share() < 0.99 {
			t.Errorf("seed %d: %+v of %+v beside %+v", seed, got[0], honest, bad)
		}
	}
}

func TestABrokenRouteOpensAlone(t *testing.T) {
	for seed := range seeds(60) {
		random := rand.New(rand.NewPCG(seed, 3))
		pick := func(options ...int) int { return options[random.IntN(len(options))] }
		callers := pick(1, 20, 1000, 0)
		healthy := sim.Flow{PerSecond: float64(pick(5, 50)), Callers: callers, Paths: pick(1, 5), Errors: 0.002}
		broken := sim.Flow{PerSecond: float64(pick(20, 300)), Callers: callers, Paths: pick(1, 1, 3, 0), Prefix: "/x", Errors: 1, ErrorsFrom: 15 * s}
		r := newRig(t)
		got := sim.Scenario{Flows: []sim.Flow{healthy, broken}, Length: 60 * s}.Run(seed, r.call, r.sleep)
		if got[0].Share() < 0.99 || r.Stats().State != breaker.Closed {
			t.Errorf("seed %d: %v, and %+v of %+v beside %+v", seed, r.Stats().State, got[0], healthy, broken)
		}
		if broken.Paths > 0 && got[1].Failed > got[1].Sent/5 {
			t.Errorf("seed %d: %+v of %+v reached the upstream", seed, got[1], broken)
		}
	}
}

// The reference is one circuit for all calls, with the same settings.
func TestADeadUpstreamIsSparedAsByOneCircuit(t *testing.T) {
	for seed := range seeds(150) {
		random := rand.New(rand.NewPCG(seed, 4))
		pick := func(options ...int) int { return options[random.IntN(len(options))] }
		flow := sim.Flow{PerSecond: float64(pick(10, 200)), Callers: pick(1, 2, 20, 1000, 0), Paths: pick(1, 2, 10, 0), Errors: float64(pick(0, 1)) / 100}
		dead := time.Duration(pick(0, 20)) * s
		scenario := sim.Scenario{Flows: []sim.Flow{flow}, DeadFrom: dead, DeadUntil: dead + 20*s, Length: dead + 35*s}
		r := newRig(t)
		one := circuit.New(circuit.Config{Cooldown: 5 * s, Probes: 3, Clock: func() time.Time { return r.now }})
		recent := circuit.NewWindow(r.now, 10*s)
		want := scenario.Run(seed, func(_ *stint.Request, fails bool) bool {
			permit, ok := one.Allow()
			if one.State() != circuit.Closed {
				recent = circuit.NewWindow(r.now, 10*s)
			} else if calls, failures := recent.Add(r.now, fails); fails && calls >= 20 && 2*failures >= calls {
				one.Trip()
			}
			if ok && fails {
				one.Done(permit, circuit.Failure)
			} else if ok {
				one.Done(permit, circuit.Success)
			}
			return ok
		}, r.sleep)[0]
		r = newRig(t)
		got := scenario.Run(seed, r.call, r.sleep)[0]
		const moreProbes = 20 // up to 4 a round, and the calls of known callers until they have failed too
		if got.Failed > want.Failed+want.Failed/20+moreProbes || got.LastRefusal > max(want.LastRefusal+5*s, scenario.DeadUntil+7*s) || r.Stats().State != breaker.Closed {
			t.Errorf("seed %d, %+v, dead from %v: got %+v, and one circuit %+v", seed, flow, dead, got, want)
		}
	}
}

func TestADeadUpstreamOpensAtTheTwentiethCall(t *testing.T) {
	for _, callers := range []byte{1, 2, 20} {
		for _, paths := range []string{"a", "ab", "abcdefghijklmnopqrst"} {
			r := newRig(t)
			for i := range byte(21) {
				if admitted := r.call(from(i%callers, "/"+paths[int(i)%len(paths):][:1]), true); admitted != (i < 20) {
					t.Fatalf("%d callers on %d paths: call %d was admitted: %v", callers, len(paths), i+1, admitted)
				}
			}
			if stats := r.Stats(); stats != (breaker.Stats{State: breaker.Open, Opened: 1, Refused: 1}) {
				t.Errorf("%d callers on %d paths: %+v", callers, len(paths), stats)
			}
		}
	}
}

func TestOneCallersFailuresRefuseOnlyThatCallerOnThatRoute(t *testing.T) {
	r := newRig(t)
	for range 20 {
		r.call(from(1, "/orders/123"), true)
	}
	if again := from(1, "/orders/456"); r.ClosedFor(again) || r.call(again, false) {
		t.Error("the caller was admitted to the same route")
	}
	for _, other := range []*stint.Request{from(2, "/orders/123"), from(1, "/search"), nil} {
		if !r.ClosedFor(other) || !r.call(other, false) {
			t.Errorf("%+v was refused", other)
		}
	}
	if state := r.Stats().State; state != breaker.Closed {
		t.Errorf("%v while others are served", state)
	}
}

func TestProbesGoToDifferentCallers(t *testing.T) {
	r := newRig(t)
	for i := range byte(20) {
		r.call(from(i, "/"), true)
	}
	r.sleep(5 * s)
	hung, _ := r.Admit(t.Context(), from(1, "/"))
	defer hung.End(stint.Outcome{})
	if !hung.Allowed || r.call(from(1, "/"), false) {
		t.Error("a caller should have one probe at a time")
	}
	if !r.call(from(2, "/"), true) || r.call(from(2, "/"), true) || !r.call(from(3, "/"), false) {
		t.Error("a failed probe should pass the turn to another caller")
	}
}

func TestCallersThatFailCannotKeepItOpenAfterAnOutage(t *testing.T) {
	for _, callers := range []int{1, 4, 0} {
		for _, paths := range []int{1, 0} {
			r := newRig(t)
			got := sim.Scenario{DeadFrom: 15 * s, DeadUntil: 30 * s, Length: 70 * s, Flows: []sim.Flow{
				{PerSecond: 20, Callers: 20, Paths: 2},
				{PerSecond: 500, Callers: callers, Paths: paths, Network: 1, Errors: 1, ErrorsFrom: 15 * s},
			}}.Run(1, r.call, r.sleep)[0]
			if got.LastRefusal < 15*s || got.LastRefusal > 41*s {
				t.Errorf("%d callers on %d paths: the honest were last refused at %v", callers, paths, got.LastRefusal)
			}
		}
	}
}

func TestInventedPathsAndAddressesTakeBoundedMemory(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, r := heap(), newRig(t)
	got := sim.Scenario{Length: 20 * s, Flows: []sim.Flow{
		{PerSecond: 5000, Network: 1, Start: 2 * s},
		{PerSecond: 50, Callers: 20, Paths: 1, Prefix: "/x", Errors: 1, ErrorsFrom: 2 * s},
	}}.Run(1, r.call, r.sleep)
	if used := heap() - before; used > 10<<20 || got[0].Share() < 1 || got[1].Share() > 0.4 {
		t.Errorf("%d bytes, and %+v", used, got)
	}
	runtime.KeepAlive(r)
}

func TestConcurrentCallsAreAllCounted(t *testing.T) {
	gate := breaker.New(breaker.Config{Cooldown: time.Microsecond})
	var refused [4]uint64
	var callers sync.WaitGroup
	for caller := range byte(len(refused)) {
		callers.Go(func() {
			for i := range 2000 {
				request := from(caller, []string{"/a", "/b"}[i%2])
				gate.ClosedFor(request)
				ticket, _ := gate.Admit(t.Context(), request)
				if !ticket.Allowed {
					refused[caller]++
				}
				ticket.End(stint.Outcome{Status: []int{500, 200}[i/500%2]})
			}
		})
	}
	callers.Wait()
	if stats := gate.Stats(); stats.Opened == 0 || stats.Refused != refused[0]+refused[1]+refused[2]+refused[3] {
		t.Errorf("%+v, and the callers saw %v refused", stats, refused)
	}
}
