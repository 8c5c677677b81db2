package flood

import (
	"net/netip"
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
			if held, pause := p.Hold(t.Context(), client, true); held != want || pause != 0 {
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
				wait, pause := p.Hold(t.Context(), flooder, false)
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

// On such a connection, a pause would delay the next request, which may be admitted.
func TestAConnectionThatWaitsForItsAnswerIsNotPausedToo(t *testing.T) {
	for _, multiplexed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			p := New()
			for range 3000 {
				p.note(flooder)
			}
			if held, pause := p.Hold(t.Context(), flooder, multiplexed); held != answers.longest || (pause > 0) != multiplexed {
				t.Errorf("multiplexed %t: held for %v and paused for %v", multiplexed, held, pause)
			}
		})
	}
}
