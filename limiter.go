package stint

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/stint/stint/internal/core/algorithm"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/core/listeners"
)

// Config configures a [Limiter]. The zero value keeps usage in memory.
type Config struct {
	// Store keeps the usage, and is closed with the limiter.
	Store Store
	// Observer hears of decisions. [Limiter.Observe] adds more.
	Observer Observer
}

// A Limiter decides claims against a store. It is safe for concurrent use, and
// one serves any number of limits. Most callers want [Limiter.Allow].
//
// The claims of one call are one decision: all are spent or none is. A refusal
// is not an error. An error means that a claim is invalid or the context is done.
type Limiter struct {
	private
	store     Store
	memory    *MemoryStore // the store again, if it is one, to skip the interface
	resets    resetHistory // nil unless it is a shared store that keeps one
	observers listeners.List[*Event]
	queues    queues
	holders   atomic.Int64
	refunded  refunded

	sharedOnce sync.Once
	shared     any
}

// New makes a limiter.
func New(config Config) *Limiter {
	l := &Limiter{store: config.Store}
	l.private = hidden.Hide((*privateLimiter)(l))
	if l.store == nil {
		l.store = NewMemoryStore(MemoryConfig{})
	}
	l.memory, _ = l.store.(*MemoryStore)
	l.resets = hidden.Of[resetHistory](l.store)
	l.holders.Store(rand.Int64N(1 << 62)) // holders need only differ between nodes
	if config.Observer != nil {
		l.Observe(config.Observer)
	}
	return l
}

// Store is where the limiter keeps usage.
func (l *Limiter) Store() Store { return l.store }

// Close closes the store.
func (l *Limiter) Close() error { return l.store.Close() }

// Allow spends the claims if all of them have room now. It does not queue, and
// so can pass callers of [Limiter.Wait].
func (l *Limiter) Allow(ctx context.Context, claims ...Claim) (d Decision, err error) {
	if len(claims) == 1 && l.memory != nil && claims[0].valid() && !l.observers.Any() && ctx.Err() == nil &&
		l.memory.allowOne(&claims[0], &d) {
		return d, nil
	}
	d.at = 0 // an error comes with the zero Decision
	err = l.verb(ctx, claims, Enforce, &d)
	return d, err
}

// Peek says what Allow would decide, and spends nothing. Remaining is what is
// left now, before the claims.
func (l *Limiter) Peek(ctx context.Context, claims ...Claim) (d Decision, err error) {
	err = l.verb(ctx, claims, Peek, &d)
	return d, err
}

// Charge spends the claims for work that is already done, so it is always
// allowed and may leave a debt that refuses later calls until it is paid off.
// It goes ahead even if ctx is done: hanging up must not lower a bill.
func (l *Limiter) Charge(ctx context.Context, claims ...Claim) (d Decision, err error) {
	err = l.verb(ctx, claims, Force, &d)
	return d, err
}

// Refund gives back claims that d spent, or part of their cost, and frees
// concurrency slots. Over all calls, a claim gets back at most what d spent on its
// limit and key, and only what still counts: nothing, once the window has passed
// or the bucket has refilled. It goes ahead even if ctx is done.
func (l *Limiter) Refund(ctx context.Context, d Decision, claims ...Claim) error {
	b, err := l.newBatch(claims, Force)
	if err != nil {
		return err
	}
	defer b.release()
	l.setTags(b.ops)
	all := b.ops
	b.ops = d.refunds(all, &l.refunded)
	clear(all[len(b.ops):])
	if err = b.settle(ctx); err != nil {
		d.forgetRefunds(b.ops, &l.refunded)
	}
	return err
}

// Reset makes the claims' keys fresh, whatever their costs.
func (l *Limiter) Reset(ctx context.Context, claims ...Claim) error {
	return l.verb(ctx, claims, Reset, new(Decision))
}

// Decide is the step under Allow, Peek and the rest, for gates that mix modes. It checks the
// ops, answers them as [Store.Decide] does, and sends no event.
//
// If an Enforce op with a MaxWait has no room, it queues as Wait does, and the ops with
// none are tested at its turn. A rate among those that is already spent refuses at once.
// A turn that would come too late, and a full queue, are refusals and not errors.
func (l *Limiter) Decide(ctx context.Context, ops []Op) error {
	if len(ops) > MaxClaims {
		return errTooManyClaims
	}
	waits := false
	for i := range ops {
		op := &ops[i]
		claim := op.Claim
		if op.Mode == Force && claim.Cost < 0 {
			claim.Cost, op.Cost = 0, max(op.Cost, -algorithm.MaxUsed)
		}
		if !claim.valid() {
			return claim.whyInvalid()
		}
		if op.Mode > Reset {
			return fmt.Errorf("stint: limit %q: unknown mode %d; use Enforce, Observe, Force, Peek or Reset", op.Limit.Name(), op.Mode)
		}
		if op.TopUps != nil {
			if err := op.checkTopUps(); err != nil {
				return err
			}
		}
		waits = waits || op.waits()
	}
	l.assignHolder(ops)
	if !waits {
		return l.apply(ctx, ops)
	}
	_, err := l.await(ctx, ops)
	return err
}

var errTooManyClaims = errors.New("stint: more than 256 claims in one decision; split them, or add up those on one key")

func (l *Limiter) verb(ctx context.Context, claims []Claim, mode Mode, d *Decision) error {
	b, err := l.newBatch(claims, mode)
	if err != nil {
		return err
	}
	switch {
	case mode == Enforce:
		err = b.allow(ctx, d)
	case mode == Force:
		err = b.settle(ctx)
		if err == nil {
			b.sumUp(d)
		}
	case ctx.Err() != nil:
		err = ctx.Err()
	default:
		addUp(b.ops)
		err = b.decide(ctx, d)
	}
	b.release()
	return err
}

// apply sends valid ops to the store, and wakes the waiters on any key that gained room.
func (l *Limiter) apply(ctx context.Context, ops []Op) error {
	if len(ops) == 0 {
		return nil
	}
	l.endAtResets(ops)
	err := l.store.Decide(ctx, ops)
	l.queues.wakeAfter(ops)
	return err
}

// withoutCancel is [context.WithoutCancel]. The memory store ignores its context, so it is spared the allocation.
func (l *Limiter) withoutCancel(ctx context.Context) context.Context {
	if l.memory != nil {
		return ctx
	}
	return context.WithoutCancel(ctx)
}

// assignHolder gives one new holder to the ops that take slots and have none.
func (l *Limiter) assignHolder(ops []Op) {
	var holder int64
	for i := range ops {
		if op := &ops[i]; op.Limit.def.Kind == algorithm.Concurrency && op.Holder == 0 && op.Cost > 0 {
			if holder == 0 {
				holder = l.holders.Add(1)
			}
			op.Holder = holder
		}
	}
}

// addUp gives the last op on each key the cost of all of them, as Enforce would.
func addUp(ops []Op) {
	for i := range ops {
		for j := i - 1; j >= 0; j-- {
			if ops[i].sameUsage(&ops[j].Claim) {
				ops[i].Cost = min(ops[i].Cost, MaxCount+1) + min(ops[j].Cost, MaxCount+1)
				break
			}
		}
	}
}
