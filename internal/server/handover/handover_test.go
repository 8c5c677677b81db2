//go:build unix

package handover

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// begin has a new store take the usage of an old one. The old side's result comes on given.
func begin(t *testing.T, old *stint.MemoryStore) (next *stint.MemoryStore, p *Predecessor, given chan error, exit func()) {
	path := filepath.Join(t.TempDir(), "s")
	socket, err := Listen(path)
	check(t, err)
	defer socket.Close()
	given = make(chan error, 1)
	var successor *Successor
	go func() {
		conn, err := socket.AcceptUnix()
		if err == nil {
			successor, err = Greet(conn)
		}
		if err == nil {
			err = successor.Give(nil, old, func(bool) {})
		}
		given <- err
	}()
	p, err = Ask(path, Request{Usage: true})
	check(t, err)
	next = stint.NewMemoryStore(stint.MemoryConfig{})
	check(t, p.TakeUsage(next))
	return next, p, given, func() { _ = successor.Close() }
}

func TestBothProcessesShareOneAllowance(t *testing.T) {
	ctx, old := t.Context(), stint.NewMemoryStore(stint.MemoryConfig{})
	berlin, err := time.LoadLocation("Europe/Berlin")
	check(t, err)
	limits := []stint.Limit{
		stint.TokenBucket("bucket", stint.Per(1, 1000*time.Hour), 1e9), stint.SlidingWindow("window", stint.Per(1e9, 8000*time.Hour)),
		stint.NewLimit(stint.LimitConfig{Name: "month", Algorithm: stint.AlgorithmFixedWindow, Rate: stint.PerMonth(1e9), Timezone: berlin}),
	}
	oldLimiter := stint.New(stint.Config{Store: old})
	var spenders sync.WaitGroup
	var stop atomic.Bool
	spent := make([]atomic.Int64, len(limits))
	for i, limit := range limits {
		spenders.Go(func() {
			for more := 10; more > 0; time.Sleep(time.Microsecond) {
				if d, _ := oldLimiter.Allow(ctx, limit.For("\xff")); d.Allowed {
					spent[i].Add(1)
				}
				if stop.Load() {
					more--
				}
			}
		})
	}
	check(t, old.Records("ban").Put(ctx, "lifted", "1", time.Hour))
	next, p, given, exit := begin(t, old)
	check(t, p.Finish())
	check(t, <-given)
	relayed := make(chan error)
	go func() { relayed <- p.Relay(next) }()
	stop.Store(true)
	spenders.Wait()

	newLimiter, slot := stint.New(stint.Config{Store: next}), stint.Concurrency("slots", 1).For("k")
	allows := func(lim *stint.Limiter) bool {
		d, err := lim.Allow(ctx, slot)
		return err == nil && d.Allowed
	}
	if !allows(oldLimiter) || allows(newLimiter) {
		t.Error("the one slot did not go to the first to ask")
	}
	check(t, old.Records("ban").Put(ctx, "late", "2", time.Hour))
	check(t, old.Records("ban").Delete(ctx, "lifted"))
	exit()
	check(t, <-relayed)

	for i, limit := range limits {
		if d, _ := newLimiter.Allow(ctx, limit.For("\xff")); 1e9-1-d.Remaining != spent[i].Load() {
			t.Errorf("%s: spent %d, and %d remain", limit.Name(), spent[i].Load(), d.Remaining)
		}
	}
	if bans := next.Records("ban").List(); len(bans) != 1 || bans[0].Key != "late" || bans[0].Value != "2" {
		t.Errorf("the bans are %v", bans)
	}
	if !allows(newLimiter) {
		t.Error("a slot outlived the process that held it")
	}
}

func TestRequestsFromBeforeTheRestartKeepTheirSlots(t *testing.T) {
	ctx, old := t.Context(), stint.NewMemoryStore(stint.MemoryConfig{})
	oldLimiter, slot := stint.New(stint.Config{Store: old}), stint.Concurrency("slots", 3).For("k")
	ends, err := oldLimiter.Allow(ctx, slot)
	check(t, err)
	_, err = oldLimiter.Allow(ctx, slot) // never ends
	check(t, err)
	next, p, given, exit := begin(t, old)
	check(t, p.Finish())
	check(t, <-given)
	relayed := make(chan error)
	go func() { relayed <- p.Relay(next) }()

	newLimiter := stint.New(stint.Config{Store: next})
	expectFree := func(when string, want int64) {
		t.Helper()
		if d, err := newLimiter.Peek(ctx, slot); err != nil || d.Remaining != want {
			t.Errorf("%s, %d slots are free, want %d (%v)", when, d.Remaining, want, err)
		}
	}
	expectFree("after the restart", 1)
	_, err = newLimiter.Allow(ctx, slot)
	check(t, err)
	check(t, oldLimiter.Refund(ctx, ends, slot))
	expectFree("once an old request has ended and a new one begun", 1)
	exit()
	check(t, <-relayed)
	expectFree("once the old process has exited", 2)
}

func TestTheOldProcessGoesOnIfTheNewOneDies(t *testing.T) {
	old := stint.NewMemoryStore(stint.MemoryConfig{})
	lim, claim := stint.New(stint.Config{Store: old}), stint.TokenBucket("b", stint.PerDay(5), 0).For("k")
	_, err := lim.Allow(t.Context(), claim)
	check(t, err)
	_, p, given, _ := begin(t, old)
	time.AfterFunc(10*time.Millisecond, func() { _ = p.Close() })
	if d, err := lim.Allow(t.Context(), claim); err != nil || !d.Allowed || d.Remaining != 3 || <-given == nil {
		t.Errorf("got %+v, %v", d, err)
	}
}

// On a starved machine each process waits long for its turn, so a turn must serve every caller that is waiting.
func TestTheOldProcessSendsDecisionsWithoutWaitingForEarlierAnswers(t *testing.T) {
	const callers = 50
	old := stint.NewMemoryStore(stint.MemoryConfig{})
	_, p, given, exit := begin(t, old)
	check(t, p.Finish())
	check(t, <-given)
	var all sync.WaitGroup
	defer all.Wait()
	defer exit()
	lim, limit := stint.New(stint.Config{Store: old}), stint.TokenBucket("b", stint.PerDay(1000), 0)
	for cost := range int64(callers) {
		all.Go(func() {
			if d, err := lim.Allow(t.Context(), limit.For("k").Times(cost+1)); err != nil || d.Remaining != cost+1 {
				t.Errorf("the caller with cost %d got the answer for %d: %v", cost+1, d.Remaining, err)
			}
		})
	}
	calls := make([]call, callers)
	check(t, p.conn.SetDeadline(time.Now().Add(timeout/2)))
	for i := range calls {
		check(t, p.in.Decode(&calls[i]))
	}
	for _, c := range calls {
		check(t, p.send([]stint.Verdict{{Allowed: true, Remaining: c.Ops[0].Cost}}))
	}
	all.Wait()
}
