package stint

import (
	"context"
	"time"

	"github.com/stint/stint/internal/core/algorithm"
	"github.com/stint/stint/internal/core/record"
)

const (
	// Tick is the resolution of every decision.
	Tick = time.Microsecond
	// MaxLate bounds [Op.Late].
	MaxLate = algorithm.MaxLate * Tick
)

// A Store keeps usage and owns the clock. [MemoryStore] serves one process and
// package redisstore a fleet; package storetest checks any other.
type Store interface {
	// Decide answers a batch of valid ops atomically, at one reading of the
	// clock, and writes each op's Verdict. It does not keep the slice.
	//
	// First each Enforce op is looked at, with the costs of all the Enforce
	// ops on the same limit ID and key added up. If any has no room, nothing
	// is written: they keep those verdicts, and every other op is looked at as
	// a Peek (of cost 0, for a Reset or a refund). Otherwise the ops apply in
	// order, and each Enforce op is spent.
	//
	// An error means that the caller gave up or that the store is set up
	// wrongly. A store that is down answers with Fallback instead.
	Decide(ctx context.Context, ops []Op) error

	// Now reads the store's clock, or this node's best estimate of it.
	Now() time.Time

	// Records returns the records of one kind. Kinds are few, and named by
	// the program and never by its callers.
	Records(kind string) Records

	// Close stops the store's goroutines and timers.
	Close() error
}

// A Mode says what an [Op] does with its cost.
type Mode uint8

const (
	// Enforce spends the cost, or refuses the whole batch.
	Enforce Mode = iota
	// Observe spends the cost if there is room, and never refuses the others.
	Observe
	// Force spends the cost even into debt, and is always allowed. With a
	// negative cost it is a refund.
	Force
	// Peek says whether the cost would pass, and writes nothing.
	Peek
	// Reset makes the key fresh, whatever the cost.
	Reset
)

// An Op is a claim as a store sees it: with a mode and a place for the answer.
type Op struct {
	Claim
	Mode Mode
	// SpentInFallback is, in a refund, the Fallback of the spend's verdict. Until then
	// comes from a node's share of the limit, which refills more slowly than the whole.
	SpentInFallback bool

	// heedsResets has the memory store void a refund whose spend a reset has forgiven.
	heedsResets bool
	// tag names the limit and key in a receipt. The memory store sets it if wantsTag.
	wantsTag bool
	tag      uint32

	// Holder owns the slots of a concurrency claim, and only it can free them.
	// [Limiter.Decide] fills in a fleet-unique one where it is 0.
	Holder int64

	// Until is, in a refund, the Unix microsecond at which the spend stops
	// counting, as [Op.Refund] sets it. Nothing is returned from then on, and
	// a bucket returns no more than drains between now and then. With 0 the
	// refund is a credit against whatever still counts.
	Until int64
	// SpentAt is, in a refund, the Unix microsecond of the spend, as [Op.Refund] sets it.
	// A bucket returns no more than its lowest level since then, counting what it has
	// refunded of other spends.
	SpentAt int64
	// decidedAt is later than SpentAt if the spend was dated back.
	decidedAt int64

	// TopUps, if set, pay for what the limit has no room for.
	TopUps *TopUps
	// Drawn is, in a refund, what the spend took from TopUps, as [Op.Refund] sets it.
	Drawn int64

	// Late is how long an Enforce op has been ready to go, up to [MaxLate]. A
	// bucket dates the admission back to the first moment in that time at
	// which it had room, so that a late timer costs no throughput.
	Late time.Duration

	// MaxWait is how long [Limiter.Decide] may queue for an Enforce op that has
	// no room. Stores ignore it.
	MaxWait time.Duration

	Verdict Verdict
}

// A Verdict is a store's answer to one op.
type Verdict struct {
	// Allowed says that this op had room, even if another refused the batch.
	Allowed bool
	// Fallback says that the store was down, and this node answered alone.
	Fallback bool
	// Remaining is the cost that would pass next, and never negative.
	Remaining int64
	// RetryAfter is 0 if the op is allowed, and [Never] if it cannot be.
	RetryAfter time.Duration
	// ResetAfter is how long until the key is fresh; 0 for a concurrency limit.
	ResetAfter time.Duration
	// At is the store's time, in Unix microseconds.
	At int64
	// Late is how far back the admission was dated.
	Late time.Duration
	// Drawn is the part of the cost that [Op.TopUps] paid. In a refund it is negative.
	Drawn int64
	// TopUpsLeft is the part of Remaining that is theirs.
	TopUpsLeft int64
}

// Refund is the op that gives back cost of what op spent.
func (op *Op) Refund(cost int64) Op {
	return Op{
		Claim:   Claim{Limit: op.Limit, Key: op.Key, Cost: -cost},
		Mode:    Force,
		Holder:  op.Holder,
		Until:   op.until(),
		SpentAt: op.spentAt(),
		TopUps:  op.TopUps,
		Drawn:   op.Verdict.Drawn,

		SpentInFallback: op.Verdict.Fallback,
		decidedAt:       op.Verdict.At,
	}
}

func (op *Op) spentAt() int64 { return op.Verdict.At - op.Verdict.Late.Microseconds() }

func (op *Op) until() int64 { return op.Verdict.At + op.Verdict.ResetAfter.Microseconds() }

// A Record is a value that a fleet shares until it expires: a ban, a pause, a
// heartbeat. Its key is at most 1 KiB and its value at most 256 KiB.
type Record = record.Record

// Records are the records of one kind, at most 100,000. They are never evicted
// to make room for keys.
//
// Reads come from this node's memory and never wait. They see this node's
// writes at once, and another node's within 2 seconds.
type Records interface {
	// Put adds or replaces a record that lasts for ttl.
	Put(ctx context.Context, key, value string, ttl time.Duration) error
	// Delete removes a record, if there is one.
	Delete(ctx context.Context, key string) error
	// Get costs one atomic load while there are no records of the kind.
	Get(key string) (Record, bool)
	// List returns the records, sorted by key.
	List() []Record
	// Version changes when a record is put or deleted, but not when one
	// expires. It costs one atomic load.
	Version() uint64
}
