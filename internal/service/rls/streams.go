package rls

import (
	"context"
	"slices"
	"sync"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/match"
)

// Envoy can ask twice about one request: before it, and when its stream ends, with
// the true cost as the same descriptor's hits_addend. Nothing marks the second call. If
// it were an ordinary refusal, a cost that does not fit would spend nothing, and
// the key would never fill. So each admitted check leaves a note, which lets one
// refused cost of that descriptor be spent. With a limit of 1,000:
//
//	cost   0   admitted, and leaves a note
//	cost 900   fits
//	cost   0   admitted, and leaves a note
//	cost 300   does not fit, so the answer is OVER_LIMIT; it takes a note, and is spent
//	cost   0   refused
//
// The notes are in the store, since the two calls may reach different nodes. They
// last a day or two, since Envoy sends nothing while a stream runs. A refund removes
// them: a caller that refunds pays beforehand.
//
// Envoy Gateway's first call costs 1 unless it is told otherwise. So once an
// imported rule has been given a descriptor's cost, a call with none leaves a note too.
type streams struct {
	limiter *stint.Limiter
	notes   stint.Limit
	costed  sync.Map // the names of the rules that this node has seen given a descriptor's cost
}

func newStreams(limiter *stint.Limiter) *streams {
	return &streams{limiter: limiter, notes: stint.SlidingWindow("(pays afterwards)", stint.PerDay(1))}
}

// owes updates the notes after a decision. It reports whether the question was a
// refused charge for work that is already done.
func (s *streams) owes(ctx context.Context, q *question, admitted bool) (bool, error) {
	var ops []stint.Op
	for i := range q.descriptors {
		d, mode := &q.descriptors[i], stint.Force
		switch costed := s.isCosted(d); {
		case !admitted && d.isCharge():
			mode = stint.Peek
		case !admitted || !d.decided:
			continue
		case d.refunds:
			mode = stint.Reset
		case d.mode != stint.Peek && (!costed || d.hasOwnCost):
			continue
		}
		ops = append(ops, stint.Op{Claim: s.notes.For(match.Mask(d.whole())), Mode: mode})
	}
	if err := s.decide(ctx, ops); err != nil || admitted {
		return false, err
	}
	var taken []stint.Op
	for _, op := range ops {
		if op.Verdict.ResetAfter > 0 {
			taken = append(taken, stint.Op{Claim: stint.Claim{Limit: s.notes, Key: op.Key, Cost: -1}, Mode: stint.Force})
		}
	}
	return len(taken) > 0, s.decide(ctx, taken)
}

// decide goes ahead even if Envoy has stopped waiting.
func (s *streams) decide(ctx context.Context, ops []stint.Op) error {
	for batch := range slices.Chunk(ops, stint.MaxClaims) {
		if err := s.limiter.Decide(context.WithoutCancel(ctx), batch); err != nil {
			return err
		}
	}
	return nil
}

// isCosted reports whether the rule for the whole descriptor has been given a descriptor's cost, now or before.
func (s *streams) isCosted(d *descriptorView) bool {
	if d.counted == nil {
		return false
	}
	_, costed := s.costed.Load(d.counted.Name)
	if !costed && d.isCharge() {
		s.costed.Store(d.counted.Name, true)
	}
	return costed || d.isCharge()
}

// isCharge reports whether the descriptor may be the one from the end of a stream.
func (d *descriptorView) isCharge() bool { return d.hasOwnCost && d.mode == stint.Enforce }

// charges returns calls that spend each descriptor's own cost, even into debt.
func (q *question) charges() (calls []engine.Call) {
	for i := range q.descriptors {
		if d, c := &q.descriptors[i], q.calls[i]; d.isCharge() {
			c.Mode, d.mode, d.rateTaken = stint.Force, stint.Force, false
			calls = append(calls, c)
		}
	}
	return calls
}
