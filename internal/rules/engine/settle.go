package engine

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
)

// End frees the request's slots, and charges or refunds the difference between
// what each op took and what the request turned out to owe.
func (a *admission) End(outcome stint.Outcome) {
	if a.late != nil {
		a.late.end(outcome)
	}
	if a.meter != nil {
		a.endModelCall(outcome)
	}
	if a.recorded {
		a.meterEnded(outcome)
	}
	n := 0
	for i := range a.spent {
		op, c := &a.ops[i], &a.claims[i]
		open := outcome.Withdrawn || c.rule.Cost.Kind == rule.Slot || c.rule.Settles()
		if !open || c.inJob || !op.Verdict.Allowed || op.Mode == stint.Peek || op.Cost < 0 { // a refund stands
			continue
		}
		switch owed := a.owed(op, c, outcome); {
		case owed < op.Cost:
			a.ops[n] = op.Refund(op.Cost - owed)
		case owed > op.Cost:
			a.ops[n] = stint.Op{Claim: op.Limit.For(op.Key).Times(owed - op.Cost), Mode: stint.Force, TopUps: op.TopUps}
		default:
			continue
		}
		a.claims[n] = *c
		n++
	}
	for from := 0; from < n; from += stint.MaxClaims {
		// The limiter accepted these claims once, and a store that is down does not fail.
		_ = a.engine.apply(context.Background(), a.ops[from:min(from+stint.MaxClaims, n)])
	}
	if a.ctx != nil {
		a.reportSettled(n)
	}
	a.release()
}

// reportSettled sends the event for the first n ops, which End has just applied.
func (a *admission) reportSettled(n int) {
	fallback := false
	a.event.Results = a.event.Results[:0]
	for i := range n {
		if a.claims[i].rule.Cost.Kind != rule.Slot {
			a.addResult(i)
			fallback = fallback || a.ops[i].Verdict.Fallback
		}
	}
	if len(a.event.Results) > 0 {
		a.emit(stint.EventSettlement, "", fallback, 0)
	}
}

// owed is the whole of what a request that has ended owes one op.
func (a *admission) owed(op *stint.Op, c *claim, outcome stint.Outcome) int64 {
	r := c.rule
	if r.Money {
		outcome.Cost, outcome.HasCost = outcome.Money, outcome.HasMoney
	}
	if outcome.Usage != nil {
		c.model = usageOfModel(outcome.Usage).Model
	}
	if outcome.Costs != nil {
		if cost, given := (*outcome.Costs)[r.Name]; given {
			outcome.Cost, outcome.HasCost = cost, true
		}
	}
	switch {
	case outcome.Withdrawn || r.Cost.Kind == rule.Slot:
		return 0
	case op.Mode == stint.Force:
		return op.Cost
	case outcome.Unreached:
		return 0
	case r.Count != nil && outcome.Status != 0 && (c.spared || !r.Count.HasStatus(outcome.Status)): // a caller that hangs up unanswered stays counted
		return 0
	case r.Cost.Kind == rule.Fixed:
		return op.Cost
	case outcome.HasCost:
		return min(max(outcome.Cost, 0), stint.MaxCount)
	case r.Cost.Kind == rule.LLM && outcome.Usage != nil:
		return a.engine.billFor(a.policy, r, usageOfModel(outcome.Usage), a.likeCalls)
	case c.settled:
		return c.cost
	case r.Cost.Kind == rule.LLM && a.meter != nil:
		return a.owedForModel(op, c, outcome.Status)
	case outcome.Status >= 500:
		return 0
	}
	return op.Cost
}

// CheckCosts says what is wrong with the rules that [stint.Outcome.Costs] names, if anything.
func (e *Engine) CheckCosts(costs map[string]int64) error {
	for _, name := range slices.Sorted(maps.Keys(costs)) {
		r, err := e.current.Load().Rule(name)
		if err != nil {
			return err
		}
		if r.Cost.Kind != rule.Reserved && r.Cost.Kind != rule.LLM {
			return mistake.Invalid("costs: rule %q has no cost to settle; leave it out, or give the rule one, as in cost: {reserve: 100}", name)
		}
	}
	return nil
}

// Keep reports whether it matters how and when a ticket from [Engine.Decide]
// ends: it holds a slot, or a cost that its outcome settles. The ticket then lets
// go of what it read from its requests, so that keeping it costs little memory.
func Keep(t *stint.Ticket) bool {
	a, _ := t.Hold.(*admission)
	if w, ok := t.Hold.(*watching); ok {
		a = (*admission)(w)
	}
	if a == nil {
		return false
	}
	a.view, a.keys, a.estimated = match.View{}, nil, nil
	open := false
	for i := range a.spent {
		op, r := &a.ops[i], a.claims[i].rule
		op.Key = strings.Clone(op.Key) // it may be a slice of a long header
		open = open || (r.Cost.Kind == rule.Slot || r.Settles()) && op.Mode != stint.Peek && op.Mode != stint.Force
	}
	return open
}

// watching is an admission that needs to see the response.
type watching admission

func (a *admission) watcher() stint.Watcher {
	if a.estimated != nil {
		a.meter = llmusage.NewMeter(a.estimate)
	}
	return (*watching)(a)
}

func (w *watching) End(outcome stint.Outcome) { (*admission)(w).End(outcome) }

func (w *watching) Respond(response stint.Response) {
	w.headerUnseen = response.Header == nil
	w.testCounts(response.Header)
	w.readCosts(response.Header)
	w.late.show(func(late *watching) { late.Respond(response) })
	if w.meter != nil {
		w.call.status = response.Status
		w.meter.Respond(response)
	}
}

func (w *watching) Relay(data []byte) {
	if w.meter != nil {
		w.meter.Relay(data)
		(*admission)(w).startJob()
	}
}

func (w *watching) Trailer(trailer map[string][]string) {
	if w.headerUnseen {
		w.testCounts(trailer)
	}
	w.readCosts(trailer)
	w.late.show(func(late *watching) { late.Trailer(trailer) })
}

// testCounts spares the claims whose count tests a header that does not fit. If the fields are nil, it spares none.
func (w *watching) testCounts(fields map[string][]string) {
	for i := range w.claims {
		c := &w.claims[i]
		c.spared = c.rule.Count != nil && fields != nil && !c.rule.Count.HasHeaders(fields)
	}
}

func (w *watching) readCosts(fields map[string][]string) {
	for i := range w.claims {
		c := &w.claims[i]
		if lines := fields[c.rule.Cost.Header]; len(lines) > 0 {
			if cost, ok := readCost(lines[0], c.rule.Money); ok {
				c.cost, c.settled = cost, true
			}
		}
	}
}

// readCost reads a header's cost, and rounds it up to a whole count, or to a millionth of money.
func readCost(text string, money bool) (cost int64, ok bool) {
	if money {
		text = strings.TrimPrefix(strings.TrimSpace(text), "$")
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, false
	}
	return quantity.Amount(value).RoundUp(money), true
}
