package stint

import (
	"hash/maphash"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/stint/stint/internal/core/algorithm"
)

// A receipt records what a decision spent on each limit and key, so that a
// refund can return no more. Every Decision has one and is returned by value,
// so it is kept small: see BenchmarkAllow.
type receipt struct {
	// spends has one item for each claim. What does not fit, a fifth claim
	// or a cost above 32 bits, goes in more.
	spends [4]smallSpend
	more   *[]spend
	// id tells the decision from others with the same time and spends. It is the
	// holder of the decision's concurrency slots, if it has any.
	id int64
}

// A spend names its limit and key by a tag, which is 32 bits of a hash with a
// secret seed. Keys may be credentials, and decisions get logged.
type (
	spend struct {
		tag   uint32
		cost  int64
		until int64 // see [Op.Until]
	}
	smallSpend struct {
		tag, cost uint32
		until     int64
	}
)

// note fills in an empty receipt from ops that were spent and have their tags.
func (r *receipt) note(ops []Op) {
	r.id = rand.Int64()
	for i := range ops {
		op := &ops[i]
		if op.Holder != 0 {
			r.id = op.Holder
		}
		r.add(i, op.tag, op.Cost, op.until())
	}
}

func (r *receipt) add(i int, tag uint32, cost, until int64) {
	if i < len(r.spends) && cost <= math.MaxUint32 {
		r.spends[i] = smallSpend{tag, uint32(cost), until}
	} else {
		r.addMore(tag, cost, until)
	}
}

func (r *receipt) addMore(tag uint32, cost, until int64) {
	if r.more == nil {
		r.more = new([]spend)
	}
	*r.more = append(*r.more, spend{tag, min(cost, algorithm.MaxUsed), until})
}

// spent is the total for one limit and key, and when that stops counting.
func (r *receipt) spent(tag uint32) (total, until int64) {
	for _, s := range r.spends {
		if s.tag == tag {
			total, until = total+int64(s.cost), max(until, s.until)
		}
	}
	if r.more != nil {
		for _, s := range *r.more {
			if s.tag == tag {
				total, until = total+s.cost, max(until, s.until)
			}
		}
	}
	return min(total, algorithm.MaxUsed), until
}

// refunds turns tagged ops, in place, into those that give back their costs. It
// cuts each to what is left of the decision's spend, and drops those cut to 0.
func (d *Decision) refunds(ops []Op, past *refunded) []Op {
	refunds := ops[:0]
	for _, op := range ops {
		def := op.Limit.def
		spent, until := d.receipt.spent(op.tag)
		cost, before := min(op.Cost, spent), int64(0)
		if def.Kind != algorithm.Concurrency { // a store knows how many slots a holder has left
			cost, before = past.add(d.spendID(op.tag), d.at, cost, spent)
		}
		if cost == 0 {
			continue
		}
		if before > 0 && def.Kind <= algorithm.LeakyBucket { // what is left drains that much sooner
			until -= def.Take(new(algorithm.State), nil, d.at, before, algorithm.Force, 0).Reset
		}
		op.Cost, op.Holder, op.Until = -cost, d.receipt.id, until
		op.SpentAt, op.SpentInFallback = d.at, d.Fallback
		refunds = append(refunds, op)
	}
	return refunds
}

// forgetRefunds uncounts refunds that the store did not take, so that they can be tried again.
func (d *Decision) forgetRefunds(refunds []Op, past *refunded) {
	for i := range refunds {
		if op := &refunds[i]; op.Limit.def.Kind != algorithm.Concurrency {
			past.add(d.spendID(op.tag), d.at, op.Cost, algorithm.MaxUsed)
		}
	}
}

// spendID identifies what the decision spent on one limit and key.
func (d *Decision) spendID(tag uint32) uint64 {
	_, until := d.receipt.spent(tag)
	return maphash.Comparable(claimSeed, [...]int64{d.receipt.id, d.at, until, int64(tag)})
}

// refunded is how much of each spend a limiter has refunded. A decision is a value that may
// have been copied, so it cannot keep count itself.
type refunded struct {
	mu            sync.Mutex
	recent, older map[uint64]int64
	// The times of the latest spend in each. Most refunds are of later ones, and skip older.
	recentUntil, olderUntil int64
}

// refundsKept is how many of the latest refunds are remembered, at least.
const refundsKept = 1 << 15

// add counts up to cost against a spend, made at a time. It returns how much that is, and how much came before.
func (r *refunded) add(id uint64, at, cost, spent int64) (added, before int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, isRecent := r.recent[id]
	if !isRecent && at <= r.olderUntil {
		before = r.older[id]
	}
	added = min(cost, spent-before)
	if added == 0 {
		return 0, before
	}
	if len(r.recent) == refundsKept {
		clear(r.older)
		r.recent, r.older, r.olderUntil = r.older, r.recent, r.recentUntil
	}
	if r.recent == nil {
		r.recent = map[uint64]int64{}
	}
	r.recent[id], r.recentUntil = max(before+added, 0), max(r.recentUntil, at)
	return added, before
}

// setTags gives each op its tag. The memory store does the same as it decides,
// from the hash that it needs anyway.
func (l *Limiter) setTags(ops []Op) {
	for i := range ops {
		if op := &ops[i]; l.memory != nil {
			op.tag = uint32(l.memory.table.Load().Hash(op.Limit.def.digest, op.Key))
		} else {
			op.tag = uint32(op.hash())
		}
	}
}

var claimSeed = maphash.MakeSeed()

// hash identifies the claim's limit and key within this process.
func (c *Claim) hash() uint64 { return maphash.String(claimSeed, c.Key) ^ c.Limit.def.digest }
