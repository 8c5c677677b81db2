package circuit

import (
	"testing"
	"time"
)

// rig is a breaker on a clock that the test moves.
type rig struct {
	*Breaker
	t   *testing.T
	now time.Time
}

func newRig(t *testing.T, config Config) *rig {
	r := &rig{t: t, now: time.Unix(1e9, 0)}
	config.Clock = func() time.Time { return r.now }
	r.Breaker = New(config)
	return r
}

func (r *rig) wait(d time.Duration) { r.now = r.now.Add(d) }

func (r *rig) start() Permit {
	r.t.Helper()
	call, ok := r.Allow()
	if !ok {
		r.t.Fatalf("a call was refused while %v", r.State())
	}
	return call
}

func (r *rig) calls(n int, result Result) {
	r.t.Helper()
	for range n {
		r.Done(r.start(), result)
	}
}

func (r *rig) refuses(state State) {
	r.t.Helper()
	if _, ok := r.Allow(); ok || r.State() != state {
		r.t.Fatalf("allowed = %v while %v, want a refusal while %v", ok, r.State(), state)
	}
}

func TestStreakOpensAndAProbeCloses(t *testing.T) {
	r := newRig(t, Config{Streak: 3, Cooldown: time.Second})
	r.calls(2, Failure)
	r.calls(1, Success)
	r.calls(2, Failure)
	r.calls(5, Unknown)
	r.calls(1, Failure)
	r.wait(999 * time.Millisecond)
	r.refuses(Open)
	if got := r.RetryAfter(); got != time.Millisecond {
		t.Errorf("RetryAfter = %v, want 1ms", got)
	}
	r.wait(time.Millisecond)
	r.calls(1, Failure)
	r.refuses(Open)
	r.wait(time.Second)
	probe := r.start()
	r.refuses(HalfOpen)
	r.Done(probe, Success)
	if r.State() != Closed || r.RetryAfter() != 0 {
		t.Errorf("%v, retry after %v", r.State(), r.RetryAfter())
	}
}

func TestAWindowCountsOnlyRecentCalls(t *testing.T) {
	now := time.Unix(1e9, 0)
	w := NewWindow(now, 10*time.Second)
	for _, step := range []struct {
		after           time.Duration
		failed          bool
		calls, failures int
	}{
		{0, true, 1, 1}, {10 * time.Second, false, 1, 0}, {time.Hour, false, 1, 0},
		{8 * time.Second, true, 2, 1}, {2 * time.Second, true, 2, 2},
	} {
		now = now.Add(step.after)
		if calls, failures := w.Add(now, step.failed); calls != step.calls || failures != step.failures {
			t.Errorf("%+v: got %d calls and %d failures", step, calls, failures)
		}
	}
}

func TestLateResultsAreIgnored(t *testing.T) {
	r := newRig(t, Config{Streak: 1, Cooldown: time.Second})
	first, second := r.start(), r.start()
	r.Trip()
	r.wait(time.Second)
	probe := r.start()
	r.Done(first, Success)
	r.refuses(HalfOpen)
	r.Done(probe, Success)
	r.Done(second, Failure)
	r.calls(1, Success)
}

func TestLostProbesDoNotHoldTheBreaker(t *testing.T) {
	r := newRig(t, Config{Cooldown: time.Second, Probes: 2})
	r.Trip()
	r.wait(time.Second)
	r.calls(5, Unknown)
	slow, _ := r.start(), r.start()
	r.refuses(HalfOpen)
	r.wait(time.Second)
	r.calls(1, Success)
	r.Done(slow, Success)
	if r.State() != Closed {
		t.Errorf("%v after two probes passed", r.State())
	}
}
