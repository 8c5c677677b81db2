package engine

import (
	"context"
	"sync/atomic"

	"github.com/stint/stint/internal/accounts/jobs"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/rule"
)

// A modelCall is what an admission knows of a request under a policy that has a rule with cost: llm.
type modelCall struct {
	// announced says that the response has announced a job. Each piece of a stream reads it, so it sits beside the meter.
	announced bool

	target       llmusage.Target
	caller, plan string
	status       int
	// job is the ID of the job that the response has announced, if that is being followed.
	job string
	// origin is set if the gateway can ask about that job. If unknown is set, it is true until a job is announced.
	origin  *jobs.Origin
	unknown *atomic.Bool
}

func pricesModels(r *rule.Rule) bool { return r.Cost.Kind == rule.LLM }

// gatherModelCall follows the gathering of a lone request.
func (a *admission) gatherModelCall(ctx context.Context, c *Call) {
	r := c.Request
	switch {
	case a.call.target.Follows(): // its response may settle another call, so it is read even if it meets no rule
		a.estimate, a.estimated, a.settles = llmusage.EstimateOf(r), r, true
	case a.estimated != nil:
		a.call.plan = r.Identity.Plan
	}
	if c.Result.Allowed && !a.screenedOut && !a.engine.config.Offline {
		a.vetLaterWork(ctx, c)
		if a.estimated != nil && c.Result.Allowed {
			a.askDefaultUpstream(r)
		}
	}
}

// askDefaultUpstream has a call report its usage, unless it goes to one of the policy's upstreams, where ask_usage decides.
func (a *admission) askDefaultUpstream(r *stint.Request) {
	if relay, inGateway := r.Fields.(JobRelay); inGateway && relay.HasDefault() {
		if to := a.upstreamOf(r); to != nil && to.URL == nil {
			relay.AskForUsage()
		}
	}
}

// isFree reports whether the request in view runs no model, and so owes a rule nothing in advance.
func (a *admission) isFree(r *rule.Rule) bool { return pricesModels(r) && a.call.target.Free() }

// admitFree lets a request that runs no model pass a budget that is overspent. Its
// ops only fetch the figures, and settle in case the upstream runs a model after all.
func (a *admission) admitFree() {
	for i := range a.ops {
		if op := &a.ops[i]; a.isFree(a.claims[i].rule) {
			op.Verdict.Allowed, op.Verdict.RetryAfter = true, 0
		}
	}
}

// owedForModel is what a call to a language model owes one op, by its response.
func (a *admission) owedForModel(op *stint.Op, c *claim, status int) int64 {
	used, unseen := a.meter.Settle(status)
	c.model = used.Model
	cost := a.engine.billFor(a.policy, c.rule, used, a.likeCalls)
	if !unseen {
		return cost
	}
	if reserved := a.estimate.Usage(); c.rule.Money && reserved.Model != used.Model { // a dearer model may have answered
		reserved.Model = used.Model
		cost = max(cost, min(a.policy.costOfUsage(c.rule, reserved), rule.MostCost(op.Limit)))
	}
	return max(cost, op.Cost)
}
