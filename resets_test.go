package stint_test

import (
	"bytes"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stint/stint"
)

func TestARefundAfterAResetLeavesLaterUse(t *testing.T) {
	for _, algorithm := range []stint.Algorithm{
		stint.AlgorithmTokenBucket, stint.AlgorithmFixedWindow, stint.AlgorithmSlidingLog, stint.AlgorithmSlidingWindow,
	} {
		ctx, now := t.Context(), time.Unix(1_800_000_000, 0)
		lim := stint.New(stint.Config{Store: stint.NewMemoryStore(stint.MemoryConfig{Clock: func() time.Time {
			now = now.Add(time.Microsecond)
			return now
		}})})
		claim := stint.NewLimit(stint.LimitConfig{Name: "tokens", Algorithm: algorithm, Rate: stint.PerDay(100)}).For("k")
		before, _ := lim.Allow(ctx, claim.Times(80))
		_ = lim.Reset(ctx, claim)
		after, _ := lim.Allow(ctx, claim.Times(90))
		_ = lim.Refund(ctx, before, claim.Times(70))
		_ = lim.Refund(ctx, after, claim.Times(5))
		if d, err := lim.Peek(ctx, claim); err != nil || d.Remaining != 15 {
			t.Errorf("%v: %d are left, want 15 (%v)", algorithm, d.Remaining, err)
		}
	}
}

func TestAResetVoidsNoLaterRefundWhenTheClockStepsBack(t *testing.T) {
	for _, algorithm := range []stint.Algorithm{stint.AlgorithmTokenBucket, stint.AlgorithmFixedWindow} {
		ctx, now := t.Context(), time.Unix(1_800_000_000, 0)
		lim := stint.New(stint.Config{Store: stint.NewMemoryStore(stint.MemoryConfig{Clock: func() time.Time { return now }})})
		claim := stint.NewLimit(stint.LimitConfig{Name: "tokens", Algorithm: algorithm, Rate: stint.PerDay(100)}).For("k")
		_, _ = lim.Allow(ctx, claim.Times(100))
		_ = lim.Reset(ctx, claim)
		now = now.Add(-time.Hour)
		after, _ := lim.Allow(ctx, claim.Times(80))
		_ = lim.Refund(ctx, after, claim.Times(70))
		if d, err := lim.Peek(ctx, claim); err != nil || d.Remaining != 90 {
			t.Errorf("%v: %d are left, want 90 (%v)", algorithm, d.Remaining, err)
		}
	}
}

func TestAnAdmissionThatIsDatedBeforeAResetKeepsItsRefund(t *testing.T) {
	ctx, now := t.Context(), time.Unix(1_800_000_000, 0)
	lim := stint.New(stint.Config{Store: stint.NewMemoryStore(stint.MemoryConfig{Clock: func() time.Time { return now }})})
	claim := stint.TokenBucket("tokens", stint.PerDay(100), 0).For("k")
	_, _ = lim.Allow(ctx, claim.Times(100))
	_ = lim.Reset(ctx, claim)
	now = now.Add(time.Millisecond)
	ops := []stint.Op{{Claim: claim.Times(80), Late: stint.MaxLate}}
	_ = lim.Decide(ctx, ops)
	_ = lim.Decide(ctx, []stint.Op{ops[0].Refund(70)})
	if d, err := lim.Peek(ctx, claim); err != nil || d.Remaining != 90 {
		t.Errorf("%d are left, want 90 (%v)", d.Remaining, err)
	}
}

func TestAFloodDoesNotMakeTheStoreForgetAReset(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	lim := stint.New(stint.Config{Store: stint.NewMemoryStore(stint.MemoryConfig{MaxKeys: 200, Clock: func() time.Time {
		now = now.Add(time.Microsecond)
		return now
	}})})
	limit := stint.FixedWindow("tokens", stint.PerDay(100))
	claim := limit.For("k")
	before := mustAllow(t, lim, claim.Times(80))
	_ = lim.Reset(t.Context(), claim)
	mustAllow(t, lim, claim.Times(90))
	for i := range 5000 {
		mustAllow(t, lim, limit.For(strconv.Itoa(i)))
	}
	mustRefund(t, lim, before, claim.Times(70))
	mustHave(t, lim, claim, 10)
}

// The clock is read just before a refund's key is locked, so it can play another caller.
func TestAResetThatOvertakesARefundStillEndsItsSpend(t *testing.T) {
	now, meanwhile := time.Unix(1_800_000_000, 0), func() {}
	lim := stint.New(stint.Config{Store: stint.NewMemoryStore(stint.MemoryConfig{Clock: func() time.Time {
		meanwhile()
		now = now.Add(time.Microsecond)
		return now
	}})})
	claim := stint.FixedWindow("tokens", stint.PerDay(100)).For("k")
	before := mustAllow(t, lim, claim.Times(80))
	meanwhile = func() {
		meanwhile = func() {}
		_ = lim.Reset(t.Context(), claim)
		mustAllow(t, lim, claim.Times(90))
	}
	mustRefund(t, lim, before, claim.Times(70))
	mustHave(t, lim, claim, 10)
}

func TestAResetOutlastsARestart(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	config := stint.MemoryConfig{Clock: func() time.Time {
		now = now.Add(time.Microsecond)
		return now
	}}
	old, restored := stint.NewMemoryStore(config), stint.NewMemoryStore(config)
	lim, claim := stint.New(stint.Config{Store: old}), stint.FixedWindow("tokens", stint.PerDay(100)).For("k")
	before := []stint.Op{{Claim: claim.Times(80)}}
	_ = lim.Decide(t.Context(), before)
	_ = lim.Reset(t.Context(), claim)
	mustAllow(t, lim, claim.Times(90))
	var saved bytes.Buffer
	if err := errors.Join(old.Save(&saved), restored.Restore(&saved)); err != nil {
		t.Fatal(err)
	}
	lim = stint.New(stint.Config{Store: restored})
	_ = lim.Decide(t.Context(), []stint.Op{before[0].Refund(70)})
	mustHave(t, lim, claim, 10)
}
