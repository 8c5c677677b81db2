package stint_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/redisstore"
)

func TestRefundReturnsNoMoreThanTheDecisionSpent(t *testing.T) {
	now := time.Now()
	clock := func() time.Time { return now }
	t.Run("memory", func(t *testing.T) {
		testRefunds(t, func() stint.Store { return stint.NewMemoryStore(stint.MemoryConfig{}) })
	})
	t.Run("redis", func(t *testing.T) {
		client := redistest.Start(t).Client()
		testRefunds(t, func() stint.Store {
			return redisstore.New(client, redisstore.Config{Namespace: rand.Text(), Timeout: time.Minute, Clock: clock})
		})
	})
}

func testRefunds(t *testing.T, open func() stint.Store) {
	type costs = []int64 // by position in the list of claims below; 0 leaves the claim out
	type verb = func(*stint.Limiter, []stint.Claim) (stint.Decision, error)
	verbs := map[string]verb{
		"Allow": func(lim *stint.Limiter, c []stint.Claim) (stint.Decision, error) { return lim.Allow(t.Context(), c...) },
		"Wait":  func(lim *stint.Limiter, c []stint.Claim) (stint.Decision, error) { return lim.Wait(t.Context(), c...) },
		"Charge": func(lim *stint.Limiter, c []stint.Claim) (stint.Decision, error) {
			return lim.Charge(t.Context(), c...)
		},
	}
	const others = 60 // what other calls have spent on every key
	cases := []struct {
		name          string
		spend, refund []costs
		kept          costs // of what the decision spent
	}{
		{"too much", []costs{{1}}, []costs{{50}}, nil},
		{"a part", []costs{{9}}, []costs{{4}}, costs{5}},
		{"different costs", []costs{{1, 20, 3}}, []costs{{50, 50, 2}}, costs{0, 0, 1}},
		{"spent twice", []costs{{2}, {3}}, []costs{{50}}, nil},
		{"refunded twice in one call", []costs{{5}}, []costs{{4}, {4}}, nil},
		{"another key", []costs{{5}}, []costs{{0, 5}}, costs{5}},
		{"another limit", []costs{{5}}, []costs{{0, 0, 5}}, costs{5}},
		{"many claims", []costs{{1, 2, 3, 4, 5, 6, 7}}, []costs{{9, 9, 9, 9, 9, 2, 9}}, costs{0, 0, 0, 0, 0, 4}},
	}
	for _, algorithm := range []stint.Algorithm{
		stint.AlgorithmTokenBucket, stint.AlgorithmFixedWindow, stint.AlgorithmSlidingLog, stint.AlgorithmSlidingWindow, stint.AlgorithmConcurrency,
	} {
		for name, verb := range verbs {
			for _, c := range cases {
				t.Run(fmt.Sprint(algorithm, "/", name, "/", c.name), func(t *testing.T) {
					lim := stint.New(stint.Config{Store: open()})
					defer lim.Close()
					config := stint.LimitConfig{Name: "a", Algorithm: algorithm, Rate: stint.Rate{Count: 100}}
					if algorithm != stint.AlgorithmConcurrency {
						config.Rate.Period = 366 * 24 * time.Hour
					}
					a := stint.NewLimit(config)
					config.Name = "b"
					b := stint.NewLimit(config)
					claims := []stint.Claim{a.For("1"), a.For("2"), b.For("1"), b.For("2"), b.For("3"), b.For("4"), b.For("5")}
					times := func(rounds []costs) (list []stint.Claim) {
						for _, round := range rounds {
							for i, cost := range round {
								if cost > 0 {
									list = append(list, claims[i].Times(cost))
								}
							}
						}
						return list
					}
					for _, claim := range claims {
						mustAllow(t, lim, claim.Times(others))
					}
					d, err := verb(lim, times(c.spend))
					if err != nil || !d.Allowed {
						t.Fatalf("got %+v and error %v", d, err)
					}
					if err := lim.Refund(t.Context(), d, times(c.refund)...); err != nil {
						t.Fatal(err)
					}
					kept := make(costs, len(claims))
					copy(kept, c.kept)
					for i, claim := range claims {
						d, err := lim.Peek(t.Context(), claim)
						if want := 100 - others - kept[i]; err != nil || d.Remaining != want {
							t.Errorf("claim %d has %d left, with error %v; want %d", i, d.Remaining, err, want)
						}
					}
				})
			}
		}
	}
}

func TestRefundOfAVeryLargeCost(t *testing.T) {
	inLobby(t, func(l *lobby) {
		claim := stint.FixedWindow("l", stint.PerHour(stint.MaxCount)).For("k")
		mustAllow(l, l.lim, claim.Times(7))
		d := mustAllow(l, l.lim, claim.Times(stint.MaxCount/2))
		if err := l.lim.Refund(l.Context(), d, claim.Times(stint.MaxCount)); err != nil {
			l.Fatal(err)
		}
		mustHave(l, l.lim, claim, stint.MaxCount-7)
	})
}

func TestDecisionsThatLookAlikeAreEachRefunded(t *testing.T) {
	inLobby(t, func(l *lobby) {
		for _, limit := range countingLimits(stint.PerHour(100)) {
			claim := limit.For("k")
			mustAllow(l, l.lim, claim.Times(50))
			for range 3 { // at one instant, and from the same usage
				first, second := mustAllow(l, l.lim, claim.Times(10)), mustAllow(l, l.lim, claim.Times(10))
				for _, d := range []stint.Decision{first, second, first, second} {
					mustRefund(l, l.lim, d, claim.Times(10))
				}
				mustHave(l, l.lim, claim, 50)
			}
		}
	})
}

func TestARefundIsRememberedWhileManyOthersFollow(t *testing.T) {
	inLobby(t, func(l *lobby) {
		limit := stint.FixedWindow("l", stint.PerHour(100))
		claim, other := limit.For("k").Times(10), limit.For("other")
		mustAllow(l, l.lim, claim.Times(5))
		mustRefund(l, l.lim, mustAllow(l, l.lim, other), other)
		time.Sleep(time.Millisecond)
		d := mustAllow(l, l.lim, claim)
		mustRefund(l, l.lim, d, claim)
		time.Sleep(time.Millisecond)
		for range 32_768 {
			later, _ := l.lim.Allow(l.Context(), other)
			_ = l.lim.Refund(l.Context(), later, other)
		}
		mustRefund(l, l.lim, d, claim)
		mustHave(l, l.lim, claim, 50)
	})
}

func TestABusyBucketReturnsAllThatWasNotUsed(t *testing.T) {
	for name, parts := range map[string][]int64{"at once": {9}, "in parts": {4, 5}} {
		t.Run(name, func(t *testing.T) {
			inLobby(t, func(l *lobby) {
				var busy, reserved []stint.Claim
				for i := range 6 {
					claim := stint.TokenBucket(fmt.Sprint("l", i), stint.PerSecond(1), 100).For("k")
					busy, reserved = append(busy, claim.Times(80)), append(reserved, claim.Times(int64(10+i%2)))
				}
				mustAllow(l, l.lim, busy...)
				d := mustAllow(l, l.lim, reserved...)
				time.Sleep(30 * time.Second)
				for _, claim := range reserved {
					for _, part := range parts {
						mustRefund(l, l.lim, d, claim.Limit.For("k").Times(part))
					}
					mustHave(l, l.lim, claim, 100-80-claim.Cost+30+9)
				}
			})
		})
	}
}

// A failingStore fails one call when it is told to.
type failingStore struct {
	stint.Store
	err error
}

func (s *failingStore) Decide(ctx context.Context, ops []stint.Op) (err error) {
	if err, s.err = s.err, nil; err != nil {
		return err
	}
	return s.Store.Decide(ctx, ops)
}

func TestARefundThatFailedCanBeTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &failingStore{Store: stint.NewMemoryStore(stint.MemoryConfig{})}
		lim := stint.New(stint.Config{Store: store})
		defer lim.Close()
		claims := []stint.Claim{stint.FixedWindow("rate", stint.PerHour(10)).For("k").Times(4), stint.Concurrency("slots", 10).For("k")}
		d := mustAllow(t, lim, claims...)
		store.err = errors.New("no connection")
		if err := lim.Refund(t.Context(), d, claims...); err == nil {
			t.Fatal("the store's error was dropped")
		}
		mustRefund(t, lim, d, claims...)
		for _, claim := range claims {
			mustHave(t, lim, claim, 10)
		}
	})
}

func mustRefund(t testing.TB, lim *stint.Limiter, d stint.Decision, claims ...stint.Claim) {
	t.Helper()
	if err := lim.Refund(t.Context(), d, claims...); err != nil {
		t.Fatal(err)
	}
}
