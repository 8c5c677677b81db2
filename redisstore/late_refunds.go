package redisstore

import (
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/algorithm"
)

// A lateRefund is a refund or a credit, made during an outage, of usage that Redis has. It waits in
// the key's debt. The fields are those of a [stint.Op], and their names are part of the saved state.
type lateRefund struct {
	Amount, Drawn   int64
	Until, SpentAt  int64
	SpentInFallback bool
	At              int64 // when it was made
}

// refundsRedis reports whether the task refunds a spend that Redis decided.
func (t *task) refundsRedis() bool {
	return t.Cost < 0 && t.Mode != stint.Reset && t.kind != algorithm.Concurrency && t.Until != 0 && !t.SpentInFallback
}

// appendRefund adds to the last refund if Redis could not tell the two apart. Only a request that
// was in flight can then add to the list's length.
func appendRefund(list []lateRefund, t *task, amount int64) []lateRefund {
	r := lateRefund{amount, min(t.Drawn, amount), t.Until, t.SpentAt, t.SpentInFallback, t.Verdict.At}
	if n := len(list); n > 0 && list[n-1].Until == r.Until && list[n-1].SpentAt == r.SpentAt {
		last := &list[n-1]
		if last.lapses(t.Limit) <= r.At {
			last.Amount = last.Drawn // only top-ups can still have it back
		}
		last.Amount, last.Drawn, last.At = min(last.Amount+r.Amount, algorithm.MaxUsed), last.Drawn+r.Drawn, r.At
		return list
	}
	return append(list, r)
}

// lapses is when the usage that is refunded stops counting. A credit is against what counted when it was made.
func (r lateRefund) lapses(limit stint.Limit) int64 {
	if r.Until != 0 {
		return r.Until
	}
	if end := limit.WindowEnd(time.UnixMicro(r.At)); !end.IsZero() {
		return end.UnixMicro()
	}
	return r.At + limit.Config().Rate.Period.Microseconds()
}

// op is the refund as it stands now, for a key that was last made fresh at freshAt. One whose usage
// has gone meanwhile gets an Until in the past, so that it returns only what it drew from top-ups.
func (r lateRefund) op(d *debt, now, freshAt int64) *stint.Op {
	op := &stint.Op{
		Claim: d.limit.For("").Times(-r.Amount), Mode: stint.Force, TopUps: d.topUps,
		Drawn: r.Drawn, Until: r.Until, SpentAt: r.SpentAt, SpentInFallback: r.SpentInFallback,
	}
	if r.lapses(d.limit) <= now || r.At < freshAt || r.SpentAt != 0 && r.SpentAt < freshAt {
		op.Until, op.SpentAt, op.SpentInFallback = 1, 0, false
	}
	return op
}
