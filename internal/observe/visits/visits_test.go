package visits

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/engine"
)

// A rig is a log with a clock that moves only at a tick.
type rig struct {
	*Log
	now   time.Time
	noted int
}

func newRig() *rig {
	r := &rig{now: time.Unix(1e9, 0)}
	r.Log = New(func(e *stint.Event) (*engine.Visit, []string) {
		r.noted++
		v := &engine.Visit{Since: r.now, At: r.now, Code: e.Code, Address: e.Request.Client, Identity: e.Request.Identity, Route: e.Request.Path}
		return v, []string{v.Address.String()}
	})
	return r
}

func (r *rig) pass(d time.Duration) {
	r.now = r.now.Add(d)
	r.Tick()
}

func address(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{11, byte(i >> 16), byte(i >> 8), byte(i)})
}

func (r *rig) refuse(i int, user, path string) {
	r.Observe(&stint.Event{Code: stint.CodeRateLimited, Request: &stint.Request{Client: address(i), Path: path, Identity: stint.Identity{User: user}}}, rand.Uint32())
}

func (r *rig) routes(name string) (routes string) {
	for _, v := range r.Find([]Name{NameOf(name)}) {
		routes += v.Route
	}
	return routes
}

func TestACallerKeepsItsLastFiveKindsOfRefusal(t *testing.T) {
	r := newRig()
	for _, path := range []string{"/a", "/b", "/c", "/d", "/e", "/f", "/c", "/c"} {
		r.refuse(1, "ann", path)
		r.pass(time.Second)
	}
	found := r.Find([]Name{NameOf("ann"), NameOf("11.0.0.1")})
	if got := r.routes("ann"); got != "/c/f/e/d/b" || len(found) != 5 || found[0].At.Sub(found[0].Since) != 5*time.Second {
		t.Errorf("got %s, and %+v", got, found)
	}
}

func TestNoFloodWipesOthersOrGrowsMemory(t *testing.T) {
	r := newRig()
	for i := range 100 {
		r.refuse(i, "", "/mine")
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for i := range 60_000 {
		if i%2000 == 0 {
			r.pass(time.Second)
		}
		r.refuse(1000+i, "", "/flood")
		r.refuse(999, "", fmt.Sprint("/", i))
		r.refuse(1000+i, fmt.Sprint("user", i), "/flood")
	}
	if grown := heap() - before; grown > 8<<20 {
		t.Errorf("the flood took %d bytes", grown)
	}
	for i := range 100 {
		if got := r.routes(address(i).String()); got != "/mine" {
			t.Fatalf("caller %d has %q", i, got)
		}
	}
	if most := 30 * 2 * (perClass + 4000/sampleOneIn*2); r.noted > most {
		t.Errorf("%d visits were noted in 30 s, want %d at most", r.noted, most)
	}

	r.pass(time.Second)
	r.refuse(500, "late", "/new")
	if r.routes("late") != "/new" || r.routes(address(500).String()) != "/new" {
		t.Error("a full table takes in no newcomer")
	}
	r.pass(keepFor)
	for i := range 100 { // the flood's places are free again, so these are kept through the next
		r.refuse(300+i, "", "/later")
	}
	for i := range 20_000 {
		if i%1000 == 0 {
			r.pass(time.Second)
		}
		r.refuse(500_000+i, "", "/flood")
	}
	if got := r.routes(address(300).String()); got != "/later" {
		t.Errorf("an hour after the first flood, a caller has %q after the second", got)
	}
}

func TestAFloodingCallerCostsNoAllocationAndCrowdsNobodyOut(t *testing.T) {
	r := newRig()
	e := &stint.Event{Code: stint.CodeRateLimited, Request: &stint.Request{Client: address(1)}}
	if allocs := testing.AllocsPerRun(10*perClass, func() { r.Observe(e, rand.Uint32()) }); allocs != 0 || r.noted != perCaller {
		t.Errorf("%v allocations each, and %d visits noted", allocs, r.noted)
	}
	if r.refuse(2, "", "/mine"); r.routes("11.0.0.2") != "/mine" {
		t.Error("another caller's refusal in the same second is lost")
	}
}

func TestAFloodFromManyIsOnlySampledUntilItEnds(t *testing.T) {
	r := newRig()
	for _, step := range []struct{ callers, least, most int }{
		{50_000, perClass, perClass + 400}, {50_000, 100, 400}, {100, 0, 20}, {100, 100, 100},
	} {
		r.noted = 0
		for i := range step.callers {
			r.refuse(i, "", "/")
		}
		if r.pass(time.Second); r.noted < step.least || r.noted > step.most {
			t.Errorf("%d visits were noted, want %+v", r.noted, step)
		}
	}
}
