package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodyfield"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/request/preflight"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/rules/spec"
)

// gather turns the calls into ops. A call that is refused before any limit is
// asked gets its result here, and makes no ops.
func (a *admission) gather(ctx context.Context, calls []Call) error {
	for i := range calls {
		c, from := &calls[i], len(a.ops)
		c.Result = stint.Ticket{Decision: stint.Decision{Allowed: true}}
		if err := a.gatherCall(ctx, c); err != nil {
			return err
		}
		if c.unpriced != nil {
			return mistake.Invalid(`the cost is a count, and the request meets rule %q, which is in money; give the model's usage, or name each rule with its own cost`, c.unpriced.Name)
		}
		if !c.Result.Allowed {
			clear(a.ops[from:])
			a.ops, a.claims = a.ops[:from], a.claims[:from]
		}
		for j := from; j < len(a.ops); j++ {
			a.claims[j].call = i
			if c.Usage != nil {
				a.claims[j].model = usageOfModel(c.Usage).Model
			}
		}
	}
	if len(a.replaced) > 0 {
		a.dropReplaced()
	}
	return nil
}

func (a *admission) gatherCall(ctx context.Context, c *Call) error {
	if c.Request != nil && (c.Rule == "" || a.policy.Named[c.Rule] != nil) {
		return a.gatherRequest(ctx, c)
	}
	r, err := a.policy.Rule(c.Rule)
	if err != nil {
		return err
	}
	switch {
	case c.HasCost && c.Money != r.Money:
		return mistake.Invalid("the cost is not in the unit of rule %q, which allows %s", r.Name, r.Base)
	case r.Cost.Kind == rule.LLM && !c.prices(r):
		return mistake.Invalid("rule %q prices a request by its body; give a cost with it, or the model's usage", r.Name)
	case c.Mode == stint.Force && c.Usage != nil && !c.prices(r):
		return mistake.Invalid("rule %q has no cost: llm, so a model's usage says nothing of it; give it a cost", r.Name)
	}
	key, err := r.KeyOf(c.Values)
	if err != nil {
		return err
	}
	a.customer = a.engine.customerOf(ctx, a.policy, identityIn(r, c.Values))
	given := a.engine.allowanceOf(&a.customer, r, key, a.customer.plan(c.Plan))
	if c.Rate != "" {
		if given, err = a.allowanceAt(r, c.Rate); err != nil {
			return err
		}
	}
	a.claim(c, r, key, &given)
	return nil
}

// allowanceAt is a call's own allowance under a rule, from the customer's billing day.
func (a *admission) allowanceAt(r *rule.Rule, rate string) (rule.Allowance, error) {
	if r.Base.Unlimited {
		return rule.Allowance{}, mistake.Invalid("rule %q is unlimited and counts nobody, so it takes no rate", r.Name)
	}
	given, err := spec.ParseAllowance(r, rate)
	if err != nil {
		return given, mistake.Invalid("the rate for rule %q: %v", r.Name, err)
	}
	return a.engine.billed(&a.customer, r, given), nil
}

func (a *admission) gatherRequest(ctx context.Context, c *Call) error {
	a.doubt = a.policy.recognise(ctx, c.Request)
	if c.holder != nil {
		a.doubt.Holder = *c.holder
	}
	if id := &c.Request.Identity; a.policy.hasAccounts {
		if a.doubt.Holder.User != "" {
			id = &a.doubt.Holder
		}
		a.customer = a.engine.customerOf(ctx, a.policy, *id)
		id.Plan = a.customer.plan(id.Plan)
	}
	a.engine.hintAtHeader(a.policy, c.Request)
	if watch := &a.policy.identityWatch; watch.expected.Load() {
		watch.see(c.Request.Identity, a.engine.config.Logger)
	}
	lone := a.policy.pricesModels && c == &a.lone[0]
	if lone {
		a.call.target = llmusage.TargetOf(c.Request)
	}
	v, before := &a.view, a.mark(c)
	v.Reset(c.Request)
	v.Withheld, v.Wanted = c.Filter == nil, false // a filter must not be asked twice, and its protocol has no bodies
	a.match(c)
	v.Withheld = false
	if a.engine.book.Down() {
		a.refuseUnreadKey(c)
	}
	if a.policy.hasBans && !a.exempt { // a balancer's own health checks say nothing
		a.engine.balancers.noteDirect(c.Request)
	}
	if v.Wanted {
		if err := a.gatherWithBody(ctx, c, before); err != nil {
			return err
		}
	}
	if lone {
		a.gatherModelCall(ctx, c)
	}
	return nil
}

// match finds what the policy has to say of the request in view.
func (a *admission) match(c *Call) {
	p, v := a.policy, &a.view
	if c.Mode != stint.Force && a.blocked(c) {
		return
	}
	p.prioritise(v)
	a.exempt, c.Request.HealthCheck = a.exemption()
	if a.exempt && (!v.Wanted || !v.Withheld || a.exemptWhateverTheBody()) {
		return
	}
	if a.doubt.Unchecked || a.doubt.Holder.User != "" {
		a.meetInDoubt(c)
	} else {
		a.meetRules(c)
	}
}

// meetRules applies the rules to a request that is neither blocked nor exempt.
func (a *admission) meetRules(c *Call) {
	p, v := a.policy, &a.view
	a.preflight = preflight.Is(c.Request)
	if a.preflight {
		a.meet(c, p.cors.preflights, true)
	}
	a.groups = a.groups[:0]
	ids := p.rules.Find(v)
	undecided := v.Withheld && v.Wanted // the body may yet say which rules give way
	spared := a.preflight && slices.ContainsFunc(ids, p.sparesPreflights)
	for _, id := range ids {
		r := &p.enforced[id]
		if undecided && (r.Group != "" || r.Label != "") || r.group != 0 && !a.firstInGroup(id) {
			continue
		}
		counts := !a.preflight || r.onPreflight == r.Rule
		a.meet(c, r.Rule, counts)
		if !counts && r.onPreflight != nil && c.Result.Allowed {
			a.meet(c, r.onPreflight, true)
		}
		if spared && r.preflightShare != nil && c.Result.Allowed {
			a.meet(c, r.preflightShare, true)
		}
	}
	for _, id := range a.changes.limit.index.Find(v) {
		if t := a.changes.limit.items[id]; a.changes.inForce(t.Expires) {
			a.meet(c, t.rule, true)
		}
	}
	if c.Filter != nil {
		if r := c.Filter.Extra(); r != nil {
			a.meet(c, r, true)
		}
	}
}

// recognise works out who is calling.
func (v *version) recognise(ctx context.Context, r *stint.Request) (doubt identity.Doubt) {
	v.findClient(r)
	if v.resolver != nil {
		r.Identity, doubt = v.resolver.Resolve(ctx, r)
	} else if id, ok := stint.IdentityFrom(ctx); ok {
		r.Identity = id
	}
	return doubt
}

// prioritise gives the request the highest priority that it matches, if any.
func (v *version) prioritise(view *match.View) {
	for i := range v.priorities {
		if len(v.priorities[i].Find(view)) > 0 {
			view.Priority = v.Priorities[i].Priority
			return
		}
	}
}

func (a *admission) blocked(c *Call) bool {
	v, wait := &a.view, time.Duration(0)
	v.Unclear = nil
	if len(a.policy.block.Find(v)) > 0 {
		wait = stint.Never
	}
	for _, id := range a.changes.block.index.Find(v) {
		wait = max(wait, a.changes.block.items[id].Expires.Sub(a.changes.now))
	}
	if wait > 0 {
		t := stint.Ticket{Code: stint.CodeBlocked}
		if v.Unclear != nil && !v.Withheld {
			t.Answer = &stint.Answer{Message: "This request is blocked, and its body could not be checked. " + v.Unclear.Message}
		}
		a.refuse(c, rule.Block, v.ClientKey(), t, wait)
	}
	return wait > 0
}

// exemption reports whether the request is exempt, and whether as a health check.
func (a *admission) exemption() (exempt, healthCheck bool) {
	v := &a.view
	for _, id := range a.policy.exempt.Find(v) {
		exempt, healthCheck = true, healthCheck || exemptsPath(a.policy.exempt.Items[id], v)
	}
	for _, id := range a.changes.exempt.index.Find(v) {
		if t := a.changes.exempt.items[id]; a.changes.inForce(t.Expires) {
			exempt, healthCheck = true, healthCheck || exemptsPath(t.rule.When, v)
		}
	}
	return exempt, healthCheck
}

// exemptsPath reports whether an exemption holds for the request's path whoever
// signed in, as a health check's does. A load balancer would take out a node that
// shed those, whereas an exempt customer's load is like any other's.
func exemptsPath(exemption match.List, v *match.View) bool {
	return slices.ContainsFunc(exemption, func(m *match.Match) bool {
		return m.Tests(func(f match.Field) bool { return f.Kind == match.Path }) && !m.Tests(match.Field.Identifies) && m.Holds(v, match.Favouring)
	})
}

// meet applies a rule that matches the request. If the request does not count
// under it, only its bans and blocked keys apply.
func (a *admission) meet(c *Call, r *rule.Rule, counts bool) {
	if c.Rule != "" && c.Rule != r.Name || c.Rule == "" && c.Filter != nil && !c.Filter.Meets(r) {
		return
	}
	if r.Replaces != nil && a.surelyMatches(r) {
		a.replaced = append(a.replaced, r.Replaces...)
	}
	a.callsModel = a.callsModel || r.Cost.Kind == rule.LLM
	if r.Base.Unlimited {
		return
	}
	v := &a.view
	a.keys = r.Keys(a.keys, v)
	if v.Withheld && counts && r.Cost.Kind == rule.LLM && !c.prices(r) && !a.isFree(r) {
		counts, v.Wanted = false, true
	}
	switch {
	case v.Unclear == nil:
		for _, key := range a.keys {
			if counts {
				a.claim(c, r, key, a.allowanceOf(r, key))
			} else {
				a.overruled(c, r, key, a.changes.overOf(r))
			}
		}
	case counts && !v.Withheld && !a.allowanceOf(r, rule.AmbiguousKey).Unlimited && c.Mode != stint.Force:
		a.refuseUnclear(c, r, v.Unclear)
	}
}

// allowanceOf is what a rule allows the request in view, until the next call. Most rules
// allow every key the same, which takes no look-up and no copy: see bench/policy.
func (a *admission) allowanceOf(r *rule.Rule, key string) *rule.Allowance {
	if len(r.Overrides) == 0 && len(r.Plans) == 0 && a.customer == (customer{}) {
		return &r.Base
	}
	a.given = a.engine.allowanceOf(&a.customer, r, key, a.view.Identity.Plan)
	return &a.given
}

// refuseUnclear handles a body that hides the field that a rule counts by. Any
// key to fall back on would be a fresh allowance for whoever pads a request.
func (a *admission) refuseUnclear(c *Call, r *rule.Rule, why *bodyfield.Unclear) {
	over := a.changes.overOf(r)
	if over.Refuses() {
		answer := &stint.Answer{Status: why.Status, Message: why.Message}
		a.refuse(c, r.Name, rule.AmbiguousKey, stint.Ticket{Code: stint.CodeUnclearBody, Answer: answer}, stint.Never)
		return
	}
	a.early = append(a.early, stint.Result{Rule: r.Name, Key: rule.AmbiguousKey, Masked: true, Effect: over.Effect()})
	if over == rule.Degrade {
		degrade(&c.Result, r.Name)
	}
}

// claim adds the op for one key of a rule, unless something settles the matter first.
func (a *admission) claim(c *Call, r *rule.Rule, key string, given *rule.Allowance) {
	over, slot := a.changes.overOf(r), r.Cost.Kind == rule.Slot
	if a.overruled(c, r, key, over) || slot && c.Mode == stint.Force || c.passesOver(r) {
		return
	}
	metered := a.metering(c, r)
	if r.Money && pricesModels(r) && (metered || !given.Unlimited) && a.refusesUnpriced(c, r, key) {
		return
	}
	if given.Unlimited && metered {
		a.claimUnlimited(c, r, key, given.BillingDay)
	}
	if given.Unlimited || c.Filter != nil && !c.Filter.Claims(r, key) {
		return
	}
	a.ops = slices.Grow(a.ops, 1)[:len(a.ops)+1] // release left it zero
	op := &a.ops[len(a.ops)-1]
	op.Limit, op.Key, op.Mode, op.TopUps = given.Limit, key, c.Mode, a.customer.topUps(r)
	op.Cost = a.costOf(c, r, op.Limit)
	if c.Filter != nil {
		c.Filter.Adjust(r, op)
	}
	switch {
	case c.Mode != stint.Enforce:
	case !over.Refuses() || a.isFree(r):
		op.Mode = stint.Observe
	case over == rule.Wait:
		op.MaxWait, a.waits = min(r.MaxWait, cmp.Or(c.MaxWait, r.MaxWait)), true
	}
	a.settles, a.meters = a.settles || r.Settles(), a.meters || metered
	mayBan := r.Ban != nil && key != rule.AmbiguousKey && (c.Request == nil || !r.CountsAddress(key) || !a.engine.probablyProxy(a.policy, c.Request))
	a.claims = append(a.claims, claim{})
	noted := &a.claims[len(a.claims)-1] // filled in place, as a copy would stall
	noted.rule, noted.over, noted.mayBan, noted.metered = r, over, mayBan, metered
	noted.billingDay, noted.short = given.BillingDay, given.Short
}

// overruled reports whether an operator has blocked or exempted the key, or the rule has banned it.
func (a *admission) overruled(c *Call, r *rule.Rule, key string, over rule.Over) bool {
	blockedFor, exempt := a.changes.ofKey(r, key)
	switch {
	case c.Mode == stint.Force:
	case blockedFor > 0:
		a.refuse(c, rule.Block, key, stint.Ticket{Code: stint.CodeBlocked}, blockedFor)
		return true
	case r.Ban != nil && over.Refuses() && !exempt:
		if ends, banned := a.engine.bans.ends(r.Name, key); banned {
			wait := max(ends.Sub(a.engine.limiter.Store().Now()), stint.Tick)
			a.refuse(c, r.Name, key, stint.Ticket{Code: stint.CodeBanned, Answer: r.Answer}, wait)
			return true
		}
	}
	return exempt
}

func (a *admission) costOf(c *Call, r *rule.Rule, limit stint.Limit) int64 {
	cost := r.Cost.Amount
	switch {
	case r.Cost.Kind == rule.Slot:
		return 1
	case c.HasCost && c.Money == r.Money:
		cost = c.Cost
	case c.prices(r):
		cost = a.engine.billFor(a.policy, r, usageOfModel(c.Usage), func() likeCalls { return likeCalls{} })
	case r.Cost.Kind == rule.LLM:
		cost = a.policy.costOfUsage(r, a.estimateOf(c.Request).Usage())
		if a.preflight && !a.isFree(r) { // it asks for no output
			cost = 1
		}
	}
	if r.Cost.Kind == rule.Fixed || c.prices(r) && c.Mode == stint.Force {
		return cost
	}
	return min(cost, rule.MostCost(limit)) // a reservation is only a guess, and must not be a reason never to pass
}

// refuse refuses a call with no limit asked.
func (a *admission) refuse(c *Call, name, key string, t stint.Ticket, wait time.Duration) {
	a.early = append(a.early, stint.Result{Rule: name, Key: key, Masked: true, Effect: stint.Refused})
	t.Rule, t.RetryAfter = name, wait
	if t.Stricter(c.Result.Decision) {
		c.Result = t
	}
}
