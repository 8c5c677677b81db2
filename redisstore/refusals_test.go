package redisstore

import (
	"strconv"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/redistest"
)

func TestAFloodSparesRedis(t *testing.T) {
	t.Parallel()
	n := newNode(t, redistest.Start(t).Client(), Config{})
	byAddress, byEmail := yearly("address", 1).For("k"), yearly("email", 5)
	first := n.allow(byAddress)
	start := time.Now()
	for i := range 20_000 {
		d := n.allow(byEmail.For(strconv.Itoa(i)), byAddress)
		if ends := d.Time().Add(d.RetryAfter); d.Allowed || !ends.Equal(first.Time().Add(first.ResetAfter)) {
			t.Fatalf("try %d: %+v", i, d)
		}
	}
	if calls, most := n.store.Stats().Calls, uint64(floodAfter+2+time.Since(start).Seconds()); calls > most {
		t.Errorf("the flood made %d calls, want at most %d", calls, most)
	}
}

func TestARememberedRefusalGivesWay(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n, other := newNode(t, server.Client(), Config{}), newNode(t, server.Client(), Config{})
	limit := yearly("l", 10)
	flooded := func(key string) (stint.Claim, stint.Decision) {
		claim := limit.For(key).Times(6)
		d := n.allow(claim)
		equal(t, key+": admitted in the flood", n.admits(2*floodAfter, claim), 0)
		return claim, d
	}

	flooded("cheaper")
	equal(t, "to a cheaper cost", n.allow(limit.For("cheaper").Times(4)).Allowed, true)
	equal(t, "to a cost with no wait", n.allow(limit.For("cheaper").Times(11)).RetryAfter, stint.Never)

	flooded("plan")
	equal(t, "to a higher plan", n.allow(yearly("l", 20).For("plan").Times(6)).Allowed, true)

	claim, d := flooded("refund")
	check(t, n.Refund(t.Context(), d, claim))
	equal(t, "to a refund", n.allow(claim).Allowed, true)

	claim, _ = flooded("reset")
	check(t, n.Reset(t.Context(), claim))
	equal(t, "to a reset", n.allow(claim).Allowed, true)

	claim, _ = flooded("elsewhere")
	check(t, other.Reset(t.Context(), claim))
	time.Sleep(ticks(refusalLife))
	equal(t, "to a reset elsewhere, a second later", n.allow(claim).Allowed, true)

	claim, _ = flooded("beside")
	longer := stint.SlidingLog("longer", stint.Per(1, 366*24*time.Hour))
	n.allow(longer.For("k"))
	equal(t, "to a key with a longer wait", n.allow(claim, longer.For("k")).Limit, longer)

	quick := stint.TokenBucket("quick", stint.PerSecond(5), 1).For("k")
	for d, refusals := n.allow(quick), 0; ; d = n.allow(quick) {
		if refusals++; !d.Allowed && refusals > 2*floodAfter {
			time.Sleep(d.RetryAfter)
			break
		}
	}
	equal(t, "to the end of its wait", n.allow(quick).Allowed, true)
}
