package stint

import (
	"context"
	"slices"
	"sync"
)

// A Gate admits or refuses requests. Limits, a policy, the shedder and the
// breaker are gates, and each protocol is an adapter over one.
type Gate interface {
	// Admit may wait, within ctx. A refusal is a ticket; an error means that
	// the gate is set up wrongly or that the caller gave up, and comes with
	// the zero Ticket. The gate may use r until the ticket ends.
	Admit(ctx context.Context, r *Request) (Ticket, error)
}

// GateFunc makes a function a [Gate].
type GateFunc func(ctx context.Context, r *Request) (Ticket, error)

// Admit calls f.
func (f GateFunc) Admit(ctx context.Context, r *Request) (Ticket, error) { return f(ctx, r) }

// Chain is a gate that admits what all of gates admit, asked in order. When one
// refuses, those before it give back what they took. An admitted request gets
// the strictest decision.
func Chain(gates ...Gate) Gate {
	if len(gates) == 1 {
		return gates[0]
	}
	return chain(slices.Clone(gates))
}

type chain []Gate

func (c chain) Admit(ctx context.Context, r *Request) (Ticket, error) {
	all := Ticket{Decision: Decision{Allowed: true}}
	for _, gate := range c {
		t, err := gate.Admit(ctx, r)
		if err != nil || !t.Allowed {
			all.End(Outcome{Withdrawn: true, Unreached: true})
			if err == nil && t.Answer == nil && all.Answer != nil && all.Answer.RefusalHeaders != nil {
				t.Answer = &Answer{RefusalHeaders: all.Answer.RefusalHeaders} // CORS holds for any refusal
			}
			return t, err
		}
		all.join(&t)
	}
	return all, nil
}

// join folds another admitted ticket into t.
func (t *Ticket) join(next *Ticket) {
	fallback := t.Fallback || next.Fallback
	if next.Stricter(t.Decision) {
		t.Decision, t.Rule = next.Decision, next.Rule
		if next.Answer != nil {
			t.Answer = next.Answer
		}
	}
	if t.Answer == nil {
		t.Answer = next.Answer
	}
	t.Fallback = fallback
	if len(next.Degraded) > 0 {
		t.Degraded = slices.Concat(t.Degraded, next.Degraded)
	}
	t.Hold = joinHolds(t.Hold, next.Hold)
}

// holdPair is two holds as one, and watchingPair the same where either watches.
type (
	holdPair     struct{ first, second Hold }
	watchingPair holdPair
)

var holdPairs = sync.Pool{New: func() any { return new(holdPair) }}

func joinHolds(first, second Hold) Hold {
	if first == nil {
		return second
	}
	if second == nil {
		return first
	}
	pair := holdPairs.Get().(*holdPair)
	*pair = holdPair{first, second}
	_, firstWatches := first.(Watcher)
	_, secondWatches := second.(Watcher)
	if firstWatches || secondWatches {
		return (*watchingPair)(pair)
	}
	return pair
}

func (p *holdPair) End(outcome Outcome) {
	first, second := p.first, p.second
	*p = holdPair{}
	holdPairs.Put(p)
	second.End(outcome)
	first.End(outcome)
}

func (p *watchingPair) End(outcome Outcome) { (*holdPair)(p).End(outcome) }

func (p *watchingPair) Respond(response Response) {
	p.each(func(w Watcher) { w.Respond(response) })
}

func (p *watchingPair) Relay(data []byte) {
	p.each(func(w Watcher) { w.Relay(data) })
}

func (p *watchingPair) each(tell func(Watcher)) {
	for _, hold := range [...]Hold{p.first, p.second} {
		if w, ok := hold.(Watcher); ok {
			tell(w)
		}
	}
}
