package stint

import (
	"context"
	"sync"
	"time"

	"github.com/stint/stint/internal/algorithm"
)

// batch is the ops of one call. Claims are copied into a pooled one because
// whatever passes through the Store interface would escape to the heap.
// It is also the [Hold] of the limiter's own tickets.
type batch struct {
	limiter *Limiter
	ops     []Op
	event   Event
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (l *Limiter) newBatch(claims []Claim, mode Mode) (*batch, error) {
	if len(claims) > MaxClaims {
		return nil, errTooManyClaims
	}
	for i := range claims {
		if !claims[i].valid() {
			return nil, claims[i].mistake()
		}
	}
	b := batches.Get().(*batch)
	if b.limiter = l; cap(b.ops) < len(claims) {
		b.ops = make([]Op, max(len(claims), 4))
	}
	b.ops = b.ops[:len(claims)]
	for i := range claims {
		op, c := &b.ops[i], &claims[i]
		op.Limit, op.Key, op.Cost, op.Mode = c.Limit, c.Key, c.Cost, mode
	}
	l.nameHolder(b.ops)
	return b, nil
}

func (b *batch) release() {
	clear(b.ops) // a key may be a secret, or pin a large string
	b.limiter = nil
	batches.Put(b)
}

func (b *batch) allow(ctx context.Context) (Decision, error) {
	if err := ctx.Err(); err != nil {
		return Decision{}, err
	}
	if !b.limiter.Observed() {
		return b.decision(b.limiter.apply(ctx, b.ops))
	}
	start := time.Now()
	d, err := b.decision(b.limiter.apply(ctx, b.ops))
	if err == nil {
		b.emit(d, time.Since(start))
	}
	return d, err
}

// decision sums up the ops once the store has answered with err.
func (b *batch) decision(err error) (Decision, error) {
	if err != nil {
		return Decision{}, err
	}
	d, _ := Strictest(b.ops)
	if d.Allowed {
		d.receipt = receiptOf(b.ops)
	}
	return d, nil
}

func (b *batch) emit(d Decision, took time.Duration) {
	results := b.event.Results[:0]
	for i := range b.ops {
		result := Result{Rule: b.ops[i].Limit.Name(), Key: b.ops[i].Key}
		if !b.ops[i].Verdict.Allowed {
			result.Effect = Refused
		}
		results = append(results, result)
	}
	b.event = Event{Kind: EventDecision, Code: TicketFor(d).Code, Results: results, Fallback: d.Fallback, Duration: took}
	b.limiter.Emit(&b.event)
	clear(results)
}

// ticket hands the batch over to the ticket of its decision.
func (b *batch) ticket(d Decision, err error) (Ticket, error) {
	if err != nil {
		b.release()
		return Ticket{}, err
	}
	t := TicketFor(d)
	if d.Allowed {
		t.Hold = b
	} else {
		b.release()
	}
	return t, nil
}

// End frees the concurrency slots, and refunds the rest too if the request was withdrawn.
func (b *batch) End(outcome Outcome) {
	back := b.ops[:0]
	for i := range b.ops {
		if op := &b.ops[i]; outcome.Withdrawn || op.Limit.def.Kind == algorithm.Concurrency {
			back = append(back, op.Refund(op.Cost))
		}
	}
	// These ops were accepted once, and a store that is down does not fail.
	_ = b.limiter.apply(context.Background(), back)
	b.release()
}
