package stint

import (
	"math"
	"time"

	"github.com/stint/stint/internal/algorithm"
)

// Never is the RetryAfter of a claim that no wait will help: its cost is above
// the limit's capacity, or the limit's count is 0.
const Never time.Duration = math.MaxInt64

// A Decision answers for all the claims of one call, in the figures of the
// strictest: the refusal with the longest wait, or else the claim with the
// least left. The zero Decision refuses.
type Decision struct {
	// Allowed says that every claim passed.
	Allowed bool
	// Fallback says that the store was down, and this node decided alone.
	Fallback bool
	// Remaining is the cost that would pass next.
	Remaining int64
	// RetryAfter is 0 if the call was allowed. Otherwise, with no other
	// traffic, the same call passes after exactly this long. It may be [Never].
	// For a concurrency limit it is only a hint.
	RetryAfter time.Duration
	// ResetAfter is how long until the limit is whole again.
	ResetAfter time.Duration
	// Limit is the strictest claim's, or the zero Limit if there was no claim.
	Limit Limit

	at      int64
	receipt receipt
}

// receipt is what a refund needs beyond the time of its decision.
type receipt struct {
	spent  bool
	holder int64
	// until is [Op.Until] for the costliest claim, the one that callers settle,
	// and digest names its limit. Other claims are dated by the time alone,
	// which for a busy bucket can return less than was due, but never more.
	digest uint64
	until  int64
}

// Time is when the decision was made, by the store's clock.
func (d Decision) Time() time.Time { return time.UnixMicro(d.at) }

// Stricter reports whether d is the one of the two to tell a caller about.
func (d Decision) Stricter(other Decision) bool {
	switch {
	case d.Allowed != other.Allowed:
		return !d.Allowed
	case !d.Allowed:
		return d.RetryAfter > other.RetryAfter
	case d.Limit.def == nil || other.Limit.def == nil:
		return d.Limit.def != nil
	case d.Remaining != other.Remaining:
		return d.Remaining < other.Remaining
	}
	return d.ResetAfter > other.ResetAfter
}

// Decision is the op's own verdict as a decision. It cannot be refunded: use [Op.Refund].
func (op *Op) Decision() Decision {
	v := &op.Verdict
	return Decision{
		Allowed: v.Allowed, Fallback: v.Fallback, Remaining: v.Remaining,
		RetryAfter: v.RetryAfter, ResetAfter: v.ResetAfter, Limit: op.Limit, at: v.At,
	}
}

// Strictest returns the decision of a batch, and the index of the op it comes
// from or -1. Observe ops have no say.
func Strictest(ops []Op) (Decision, int) {
	best, index, fallback := Decision{Allowed: true}, -1, false
	for i := range ops {
		fallback = fallback || ops[i].Verdict.Fallback
		if ops[i].Mode == Observe {
			continue
		}
		if d := ops[i].Decision(); d.Stricter(best) {
			best, index = d, i
		}
	}
	best.Fallback = fallback
	return best, index
}

// receiptOf describes a batch that was admitted.
func receiptOf(ops []Op) receipt {
	var r receipt
	var most int64
	for i := range ops {
		op := &ops[i]
		if op.Mode == Peek || op.Mode == Reset || op.Cost <= 0 {
			continue
		}
		r.spent = true
		until := op.Refund(0).Until
		switch {
		case op.Limit.def.Kind == algorithm.Concurrency:
			r.holder = op.Holder
		case op.Cost > most && op.Limit.def.digest != r.digest:
			most, r.digest, r.until = op.Cost, op.Limit.def.digest, until
		}
	}
	for i := range ops { // two keys of one limit cannot be told apart, so take the safer
		if ops[i].Limit.def.digest == r.digest {
			r.until = min(r.until, ops[i].Refund(0).Until)
		}
	}
	return r
}

// refund is the op that gives back a claim of the decision.
func (d *Decision) refund(c Claim) Op {
	op := Op{Claim: c, Mode: Force, Holder: d.receipt.holder, Until: d.receipt.until}
	op.Cost = -c.Cost
	if def := c.Limit.def; def.digest != d.receipt.digest {
		var fresh algorithm.State
		var entries []algorithm.Entry
		op.Until = d.at + def.Take(&fresh, &entries, d.at, c.Cost, algorithm.Force, 0).Reset
	}
	return op
}

// duration converts a wait from the arithmetic.
func duration(ticks int64) time.Duration {
	if ticks == algorithm.Never {
		return Never
	}
	return time.Duration(ticks) * Tick
}
