package stint_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stint/stint"
)

// lateStore makes timers late, which in a synctest bubble they never are. A
// call that follows a refusal comes from a timer, so it is held up first.
type lateStore struct {
	stint.Store
	mu       sync.Mutex
	refused  bool
	lateness func() time.Duration
}

func (s *lateStore) Decide(ctx context.Context, ops []stint.Op) error {
	if ops[0].Mode == stint.Peek {
		return s.Store.Decide(ctx, ops)
	}
	var late time.Duration
	s.mu.Lock()
	if s.refused {
		late = s.lateness()
	}
	s.mu.Unlock()
	time.Sleep(late)

	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.Store.Decide(ctx, ops)
	s.refused = !ops[0].Verdict.Allowed
	return err
}

// pace has callers call Wait in loops for a while, and returns when each passed.
func pace(t *testing.T, claim stint.Claim, callers int, length, mostLate time.Duration) (passed []time.Duration) {
	random := rand.New(rand.NewPCG(1, 2))
	lim := stint.New(stint.Config{Store: &lateStore{
		Store:    stint.NewMemoryStore(stint.MemoryConfig{}),
		lateness: func() time.Duration { return time.Duration(random.Int64N(int64(mostLate))) },
	}})
	defer lim.Close()

	var mu sync.Mutex
	var wg sync.WaitGroup
	start := time.Now()
	for range callers {
		wg.Go(func() {
			for time.Since(start) < length {
				if _, err := lim.Wait(t.Context(), claim); err != nil {
					t.Error(err)
					return
				}
				mu.Lock()
				passed = append(passed, time.Since(start))
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return passed
}

func TestPacingSurvivesLateTimers(t *testing.T) {
	const mostLate = 5 * time.Millisecond
	for _, rate := range []int64{10, 100, 1000, 3001, 10_000} {
		for _, limit := range []stint.Limit{stint.LeakyBucket("l", stint.PerSecond(rate), 0), stint.TokenBucket("l", stint.PerSecond(rate), 1)} {
			for _, callers := range []int{1, 8} {
				t.Run(fmt.Sprintf("%s/%d a second/%d callers", limit.ID(), rate, callers), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						interval := time.Second / time.Duration(rate)
						passed := pace(t, limit.For("k"), callers, max(200*interval, time.Second), mostLate)
						if got := float64(len(passed)-1) / passed[len(passed)-1].Seconds(); got < 0.99*float64(rate) {
							t.Errorf("paced at %.1f a second", got)
						}
						// Catching up must never get ahead: no stretch is shorter
						// than its due by more than the timers were late.
						var lag time.Duration
						for i, at := range passed {
							due := time.Duration(i) * time.Second / time.Duration(rate)
							if lag = max(lag, at-due); at < due || lag-(at-due) > 2*mostLate {
								t.Fatalf("admission %d came at %v, and was due at %v; others were %v late", i, at, due, lag)
							}
						}
					})
				})
			}
		}
	}
}

func TestPacingDoesNotSaveUpIdleTime(t *testing.T) {
	for _, idle := range []time.Duration{5 * time.Millisecond, 50 * time.Millisecond, time.Second} {
		inLobby(t, func(l *lobby) {
			claim := stint.LeakyBucket("l", stint.PerSecond(1000), 0).For("k")
			l.admitsEvery(time.Millisecond, 0, l.crowd(11, claim))
			time.Sleep(idle)
			l.admitsEvery(time.Millisecond, 10*time.Millisecond+idle, l.crowd(10, claim))
		})
	}
}
