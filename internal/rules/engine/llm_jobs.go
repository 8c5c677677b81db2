package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts/jobs"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/rule"
)

// A call that starts a job hands its reservations to package jobs, and owes nothing
// more when it ends. Whichever call shows the job's usage settles them.

func (e *Engine) newJobs() *jobs.Book {
	store := e.limiter.Store()
	return jobs.New(jobs.Config{Ledger: ledger.Of(store), Now: store.Now, Log: e.Log(), Price: e.priceJob, Settle: e.settleJob})
}

// startJob follows each piece of a response, before the caller gets that piece.
func (a *admission) startJob() {
	if a.call.announced {
		return
	}
	job, started := a.meter.Started()
	if !started {
		return
	}
	a.call.announced = true
	if a.call.unknown != nil {
		a.call.unknown.Store(false)
	}
	record := &jobs.Record{
		Job: job, Origin: a.call.origin, Caller: jobs.CallerOf(a.call.caller), Plan: strings.Clone(a.call.plan), Started: a.engine.limiter.Store().Now(),
	}
	var held []*claim
	for i := range a.spent {
		op, c := &a.ops[i], &a.claims[i]
		if r := c.rule; r.Cost.Kind != rule.LLM || a.policy.Named[r.Name] == nil || r.Count != nil && (c.spared || !r.Count.HasStatus(a.call.status)) {
			continue
		}
		held = append(held, c)
		record.Charges = append(record.Charges, jobs.Charge{Held: c.held(op), Limit: op.Limit.ID()})
	}
	if len(held) > 0 && a.engine.jobs.Start(record) {
		a.call.job = job.ID
		for _, c := range held {
			c.inJob = true
		}
	}
}

// endModelCall frees the meter, and settles the job that the response shows, if any.
func (a *admission) endModelCall(outcome stint.Outcome) {
	a.meter.Settle(outcome.Status)
	if a.call.job != "" && (outcome.HasCost || outcome.HasMoney || outcome.Costs != nil || outcome.Usage != nil) { // the handler knows better
		a.engine.jobs.Forget(a.call.job)
		for i := range a.claims {
			a.claims[i].inJob = false
		}
	} else if a.call.job != "" || a.call.target.Follows() {
		if sighting, seen := a.meter.Sighted(); seen {
			a.engine.jobs.Sight(sighting)
		}
	}
}

// ruleOf is nil if a reload has removed the charge's rule, or changed what it counts.
func (v *version) ruleOf(c *jobs.Charge) *rule.Rule {
	if r := v.Named[c.Rule]; r != nil && r.Cost.Kind == rule.LLM && r.Money == c.Money && !r.Base.Unlimited {
		return r
	}
	return nil
}

func (e *Engine) priceJob(job *jobs.Record, c *jobs.Charge, used llmusage.Usage) int64 {
	v := e.current.Load()
	if r := v.ruleOf(c); r != nil {
		return e.billFor(v, r, used, func() likeCalls { return likeCalls{job.Caller, llmusage.Likeness{Job: true}} })
	}
	return c.Cost
}

// settleJob charges or refunds a job's keys, under the allowances that they have now.
func (e *Engine) settleJob(before, after *jobs.Record) {
	ctx, a := context.Background(), e.begin()
	defer a.release()
	for i := range after.Charges {
		was, now := &before.Charges[i], &after.Charges[i]
		r, key := a.policy.ruleOf(now), string(now.Key)
		if r == nil {
			continue
		}
		given := e.AllowanceOf(ctx, r, key, after.Plan)
		op := now.Op()
		op.Limit, op.Cost = given.Limit, 0
		c := claim{rule: r, over: r.Over, unlimited: given.Unlimited, billingDay: given.BillingDay, model: after.Model}
		switch {
		case !given.Unlimited:
			op.TopUps = e.topUpsOf(ctx, r, key)
		case r.Meter != nil:
			op.Limit = r.Meter.Unlimited.StartingOn(int(given.BillingDay))
		default:
			continue
		}
		if r.Meter != nil && e.meter != nil {
			a.record(&op, &c, now.Billed-was.Billed)
		}
		switch more := now.Cost - was.Cost; {
		case more == 0 || now.Over:
			continue
		case more > 0:
			op = stint.Op{Claim: op.Limit.For(key).Times(more), Mode: stint.Force, TopUps: op.TopUps}
		case op.Limit.ID() == now.Limit:
			op = op.Refund(-more)
		default: // the reservation went with the limit that took it
			continue
		}
		a.ops, a.claims = append(a.ops, op), append(a.claims, c)
	}
	for ops := range slices.Chunk(a.ops, stint.MaxClaims) {
		_ = e.apply(ctx, ops) // a store that is down does not fail
	}
	if e.events.Observed() {
		a.ctx = ctx
		a.reportSettled(len(a.ops))
	}
}
