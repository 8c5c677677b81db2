package redisstore

import (
	"bytes"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

// refundable has a limit of 100 for each algorithm that can reserve a cost.
func refundable() (limits []stint.Limit) {
	for _, algorithm := range []stint.Algorithm{stint.AlgorithmTokenBucket, stint.AlgorithmFixedWindow, stint.AlgorithmSlidingLog, stint.AlgorithmSlidingWindow} {
		limits = append(limits, monthly(algorithm, 100))
	}
	return limits
}

func (n *node) credit(claim stint.Claim, amount int64) {
	n.t.Helper()
	check(n.t, n.Decide(n.t.Context(), []stint.Op{{Claim: claim.Times(-amount), Mode: stint.Force}}))
}

func TestARefundDuringAnOutageReachesRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := openNode(t, server.URL(), Config{})
	reserved := map[stint.Limit]stint.Decision{}
	for _, limit := range refundable() {
		reserved[limit] = n.allow(limit.For("settled").Times(90), limit.For("credited").Times(90), limit.For("reset").Times(90))
	}
	restore := fill(server, n)
	for limit, d := range reserved {
		settled, credited, reset := limit.For("settled"), limit.For("credited"), limit.For("reset")
		equal(t, limit.ID()+": admitted before the refund", n.admits(4, settled, credited), 4)
		check(t, n.Refund(t.Context(), d, settled.Times(70)))
		equal(t, limit.ID()+": admitted after it", n.admits(8, settled.Times(10)), 7)
		n.credit(credited, 20)
		n.credit(credited, 10)
		check(t, n.Refund(t.Context(), d, reset.Times(50)))
		check(t, n.Reset(t.Context(), reset))
		n.allow(reset.Times(7))
	}
	restore()
	for limit := range reserved {
		equal(t, limit.ID()+": left after a refund", n.left(limit.For("settled")), 100-90-4+70-70)
		equal(t, limit.ID()+": left after credits", n.left(limit.For("credited")), 100-90-4+30)
		equal(t, limit.ID()+": left after a reset", n.left(limit.For("reset")), 93)
	}
}

func TestALateRefundOutlastsARestartAndALossOfData(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := openNode(t, server.URL(), Config{})
	check(t, n.store.routes.Load().lanes[0].catchUp(true)) // so that it knows the epoch
	var claims []stint.Claim
	for _, limit := range refundable() {
		claims = append(claims, limit.For("k").Times(90))
	}
	d := n.allow(claims...)
	server.Kill()
	n.await(true)
	for _, claim := range claims {
		check(t, n.Refund(t.Context(), d, claim.Limit.For("k").Times(70)))
	}
	var saved bytes.Buffer
	check(t, savedState{n.store}.Save(&saved))
	check(t, n.Close())

	n = restarted(t, server.URL(), Config{}, saved.Bytes())
	server.Restart()
	n.await(false)
	for _, claim := range claims {
		equal(t, claim.Limit.ID(), n.left(claim), 80)
	}
}

func TestALateRefundReturnsTopUpsAndErasesNoLaterUse(t *testing.T) {
	t.Parallel()
	var seconds atomic.Int64
	server := redistest.Start(t)
	config := Config{Clock: func() time.Time { return time.Unix(2e9+seconds.Load(), 0) }}
	n, limit := openNode(t, server.URL(), config), stint.FixedWindow("w", stint.Per(10, 100*time.Second))
	topUps := &stint.TopUps{ID: "t", Granted: 50}
	decide := func(op stint.Op) stint.Op {
		ops := []stint.Op{op}
		check(t, n.Decide(t.Context(), ops))
		return ops[0]
	}
	spend := decide(stint.Op{Claim: limit.For("paid").Times(40), TopUps: topUps})
	n.allow(limit.For("credited").Times(9))
	restore := fill(server, n)
	equal(t, "drawn by the refund", decide(spend.Refund(35)).Verdict.Drawn, -30)
	n.credit(limit.For("credited"), 9)
	seconds.Add(100)
	n.allow(limit.For("paid").Times(3), limit.For("credited").Times(3))
	restore()
	equal(t, "left with top-ups", decide(stint.Op{Claim: limit.For("paid"), Mode: stint.Peek, TopUps: topUps}).Verdict.Remaining, 7+50)
	equal(t, "left in the window after a credit's", n.left(limit.For("credited")), 7)
}

func TestAResetAndThenACreditForgiveAnotherNodesDebt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	cutOff, proxy, _ := proxied(t, server, Config{Timeout: defaultTimeout})
	other, claim := openNode(t, server.URL(), Config{}), yearly("l", 100).For("k")
	proxy.Set(redistest.Silent)
	cutOff.await(true)
	cutOff.allow(claim.Times(30))
	check(t, other.Reset(t.Context(), claim))
	other.allow(claim.Times(11))
	other.credit(claim, 1)
	check(t, other.store.resets.records.Flush(t.Context()))
	proxy.Set(redistest.None)
	testkit.Eventually(t, "the debt to be settled", func() bool {
		return !cutOff.store.Stats().Down && !cutOff.store.fallback.owes(&usage{claim.Limit.ID(), subjectOf("k")})
	})
	equal(t, "left", other.left(claim), 90)
}

func TestAFloodOfKeysInAnOutageCostsAnotherLimitNoDebt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := openNode(t, server.URL(), Config{})
	n.store.fallback.mu.Lock()
	n.store.fallback.maxDebts = 1000
	n.store.fallback.mu.Unlock()
	flooded, quota := yearly("flooded", 100), yearly("quota", 100)
	restore := fill(server, n)
	for i := range 4000 {
		n.allow(flooded.For(strconv.Itoa(i)).Times(2))
		if i%10 == 0 {
			n.allow(quota.For(strconv.Itoa(i)))
		}
	}
	n.allow(flooded.For("heavy").Times(50))
	equal(t, "debts", len(n.store.fallback.debtsToSave()), 1000)
	restore()
	for i := 0; i < 4000; i += 10 {
		equal(t, "left of a quota", n.left(quota.For(strconv.Itoa(i))), 99)
	}
	equal(t, "left to the flooded limit's heaviest key", n.left(flooded.For("heavy")), 50)
}
