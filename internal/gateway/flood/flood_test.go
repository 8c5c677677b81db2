package flood

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var flooder, other = netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("192.0.2.2")

func TestOnlyAFloodersRefusalsAreHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New()
		expect := func(client netip.Addr, want time.Duration) {
			t.Helper()
			if held, pause := p.Hold(t.Context(), client, true, func() {}); held != want || pause != 0 {
				t.Fatalf("%s was held for %v and paused for %v, want %v and 0", client, held, pause, want)
			}
		}
		for range 100 {
			expect(flooder, 0)
		}
		expect(flooder.Next(), 5*time.Millisecond) // in the same /64
		for client, i := other, 0; i < 10*slotCount; client, i = client.Next(), i+1 {
			expect(client, 0)
		}
		expect(flooder, 5*time.Millisecond) // the crowd has not pushed it out
		time.Sleep(time.Second)
		expect(flooder, 0)
	})
}

func TestWhatIsHeldIsCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := New(), time.Now()
		var held, paused atomic.Int64
		var all sync.WaitGroup
		for range 3 * maxHeld {
			all.Go(func() {
				wait, pause := p.Hold(t.Context(), flooder, false, func() {})
				held.Add(int64(min(wait, 1)))
				paused.Add(int64(min(pause, 1)))
			})
		}
		all.Wait()
		if took := time.Since(start); held.Load() != maxHeld || paused.Load() < 2*maxHeld-100 || took != answers.longest {
			t.Errorf("held %d and paused %d, for %v", held.Load(), paused.Load(), took)
		}
	})
}

// A pause delays the connection's other requests, which may be admitted.
func TestOnlyAConnectionThatEscapesTheHoldIsPaused(t *testing.T) {
	for _, c := range []struct {
		name         string
		multiplexed  bool
		requests     int
		patience     time.Duration
		longestPause time.Duration
	}{
		{"HTTP/1.1 that waits", false, maxHeld, time.Minute, 0},
		{"HTTP/1.1 that hangs up at once", false, 20_000, 0, 0},
		{"HTTP/2 that waits", true, maxHeld, time.Minute, 0},
		{"HTTP/2 with a short deadline", true, maxHeld, 50 * time.Millisecond, 0},
		{"HTTP/2 that resets a few streams at once", true, 1000, 0, 0},
		{"HTTP/2 that resets a flood of them", true, 20_000, 0, reads.longest},
		{"HTTP/1.1 with no room to be held", false, 20_000, time.Minute, answers.longest},
		{"HTTP/2 with no room to be held", true, 20_000, time.Minute, reads.longest},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, pauses := New(), make([]time.Duration, c.requests)
			ctx, cancel := context.WithTimeout(t.Context(), c.patience)
			defer cancel()
			var all sync.WaitGroup
			for i := range pauses {
				all.Go(func() { _, pauses[i] = p.Hold(ctx, flooder, c.multiplexed, func() {}) })
				synctest.Wait()
			}
			all.Wait()
			if got := slices.Max(pauses); got != c.longestPause {
				t.Errorf("%s: paused for up to %v, want %v", c.name, got, c.longestPause)
			}
		})
	}
}
