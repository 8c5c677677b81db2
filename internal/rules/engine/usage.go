package engine

import (
	"context"
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
)

// Usage is where one key stands with one rule.
type Usage struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	// Limit is the key's allowance in words.
	Limit string `json:"limit"`
	// Unlimited says that the rule does not limit the key, so there are no figures.
	Unlimited bool  `json:"unlimited,omitempty"`
	Capacity  int64 `json:"capacity"`
	Remaining int64 `json:"remaining"`
	// TopUp is the part of Remaining that is left of top-ups, and so beyond Capacity.
	TopUp int64 `json:"top_up,omitempty"`
	// RetryAfter is 0 if there is room, and may be [stint.Never].
	RetryAfter time.Duration `json:"retry_after_ns"`
	ResetAfter time.Duration `json:"reset_after_ns"`
	Banned     bool          `json:"banned,omitempty"`
}

// Usage is policy.Policy's. The plan is for a key whose account has none.
func (e *Engine) Usage(ctx context.Context, name, key, plan string) ([]Usage, error) {
	targets, err := e.targets(ctx, name, key)
	if err != nil {
		return nil, err
	}
	list := make([]Usage, len(targets))
	for i, t := range targets {
		given := e.AllowanceOf(ctx, t.rule, t.key, plan)
		if given.Unlimited {
			list[i] = Usage{Rule: t.rule.Name, Key: t.key, Limit: given.String(), Unlimited: true}
			continue
		}
		ops := []stint.Op{{Claim: given.Limit.For(t.key), Mode: stint.Peek, TopUps: e.topUpsOf(ctx, t.rule, t.key)}}
		if err := e.limiter.Decide(ctx, ops); err != nil {
			return nil, err
		}
		list[i] = usageOf(t.rule, &ops[0])
		if t.rule.Ban != nil { // a ban's record outlasts a reload that stops the rule banning
			_, list[i].Banned = e.bans.ends(t.rule.Name, t.key)
		}
	}
	return list, nil
}

func usageOf(r *rule.Rule, peek *stint.Op) Usage {
	return Usage{
		Rule: r.Name, Key: peek.Key, Limit: rule.Allowance{Limit: peek.Limit}.String(), Capacity: peek.Limit.Capacity(),
		Remaining: peek.Verdict.Remaining, TopUp: peek.Verdict.TopUpsLeft, RetryAfter: peek.Verdict.RetryAfter, ResetAfter: peek.Verdict.ResetAfter,
	}
}

// Reset makes a key fresh, whatever its plan, and lifts its ban.
func (e *Engine) Reset(ctx context.Context, name, key string) error {
	targets, err := e.targets(ctx, name, key)
	for _, t := range targets {
		if _, err := e.applyToAllPlans(ctx, t, stint.Reset, 0); err != nil {
			return err
		}
		if t.rule.Ban == nil {
			continue
		}
		if err := e.bans.strikes.Reset(ctx, t.rule.Ban.Strikes.For(t.key)); err != nil {
			return err
		}
		if err := e.bans.lift(ctx, banID(t.rule.Name, t.key)); err != nil {
			return err
		}
	}
	return err
}

// Credit gives a key back some of what it has used under a rule. It cannot
// leave the key with more than its limit. The key's plan is not known here, so
// a bucket's refill since its last use is reckoned at the slowest plan's rate.
func (e *Engine) Credit(ctx context.Context, name, key string, amount int64) error {
	if name == "" {
		return mistake.Invalid("a credit is in one rule's units; name the rule")
	}
	targets, err := e.targets(ctx, name, key)
	switch {
	case err != nil:
		return err
	case amount < 1 || amount > stint.MaxCount:
		return mistake.Invalid("a credit of %d is out of range; use 1 to 10^12", amount)
	case targets[0].rule.Cost.Kind == rule.Slot:
		return mistake.Invalid("rule %q limits concurrency, and a slot belongs to its request; reset the key instead", name)
	}
	if _, err := e.applyToAllPlans(ctx, targets[0], stint.Force, -amount); err != nil {
		return err
	}
	e.events.Emit(&stint.Event{
		Kind: stint.EventSettlement, Context: ctx,
		Results: []stint.Result{{Rule: name, Key: targets[0].key, Masked: true, Cost: -amount, Money: targets[0].rule.Money}},
	})
	return nil
}

// A target is a key that an operator has named.
type target struct {
	rule *rule.Rule
	key  string
}

// targets reads a key, or a credential in its place, under one rule or else under each that could have it.
func (e *Engine) targets(ctx context.Context, name, text string) ([]target, error) {
	s := e.subjectOf(ctx, text)
	if name != "" && s.credential.Holder.User == "" {
		s.text, s.credential = s.secrets[0], identity.Credential{} // a program's own keys may have any shape
	}
	targets, err := e.targetsOf(&s, name)
	if name != "" && err == nil {
		targets = targets[:1] // the key as it was given, and not its other spellings
	}
	return targets, err
}

func (e *Engine) targetsOf(s *subject, name string) (targets []target, err error) {
	rules := e.current.Load().Rules
	if name != "" {
		r, err := e.current.Load().Rule(name)
		if err != nil {
			return nil, err
		}
		rules = []*rule.Rule{r}
	}
	for _, r := range rules {
		keys, err := s.keysUnder(r)
		if err != nil && name != "" {
			return nil, err
		}
		for _, key := range keys {
			if err == nil && (name != "" || s.secrets[0] != "") {
				targets = append(targets, target{r, key})
			}
		}
	}
	if len(targets) == 0 {
		return nil, mistake.NotFound("no rule counts by anything like that key; name a rule to see what it counts by")
	}
	return targets, nil
}

// hasUsage reports whether a key has a ban, or has used something on any plan.
func (e *Engine) hasUsage(ctx context.Context, t target) (bool, error) {
	if _, banned := e.bans.ends(t.rule.Name, t.key); banned {
		return true, nil
	}
	ops, err := e.applyToAllPlans(ctx, t, stint.Peek, 1)
	return slices.ContainsFunc(ops, func(op stint.Op) bool { return isUsed(&op) }), err
}

func isUsed(peek *stint.Op) bool {
	v := &peek.Verdict
	return v.ResetAfter > 0 || !v.Fallback && v.Remaining-v.TopUpsLeft < peek.Limit.Capacity()
}

// applyToAllPlans applies an op once to each state that the key may have. Of the
// limits that share a state it uses the slowest, which forgets the least.
func (e *Engine) applyToAllPlans(ctx context.Context, t target, mode stint.Mode, cost int64) (ops []stint.Op, err error) {
	for _, given := range e.allowancesOf(ctx, t.rule, t.key) {
		if given.Unlimited {
			continue
		}
		switch i := slices.IndexFunc(ops, func(op stint.Op) bool { return op.Limit.ID() == given.Limit.ID() }); {
		case i < 0:
			ops = append(ops, stint.Op{Claim: stint.Claim{Limit: given.Limit, Key: t.key, Cost: cost}, Mode: mode})
		case slower(given, rule.Allowance{Limit: ops[i].Limit}):
			ops[i].Limit = given.Limit
		}
	}
	for batch := range slices.Chunk(ops, stint.MaxClaims) {
		if err := e.limiter.Decide(ctx, batch); err != nil {
			return nil, err
		}
	}
	return ops, nil
}

// slower passes over an allowance that admits nothing, since no usage is ever kept under it.
func slower(a, other rule.Allowance) bool {
	return a.PerSecond() > 0 && (other.PerSecond() == 0 || a.PerSecond() < other.PerSecond())
}
