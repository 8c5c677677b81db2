package policy

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/stint/stint"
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
	// RetryAfter is 0 if there is room, and may be [stint.Never].
	RetryAfter time.Duration `json:"retry_after_ns"`
	ResetAfter time.Duration `json:"reset_after_ns"`
	Banned     bool          `json:"banned,omitempty"`
}

// Usage looks at a key without spending, under one rule or, if rule is empty,
// under each that could have such a key. The key is as events and bans show it,
// or its values with commas between. The store does not know a key's plan, so
// the figures are for the one given.
func (p *Policy) Usage(ctx context.Context, rule, key, plan string) ([]Usage, error) {
	targets, err := p.targets(rule, key)
	if err != nil {
		return nil, err
	}
	list := make([]Usage, len(targets))
	for i, t := range targets {
		given := t.rule.allowanceOf(t.key, plan)
		if given.unlimited {
			list[i] = Usage{Rule: t.rule.name, Key: t.key, Limit: given.String(), Unlimited: true}
			continue
		}
		ops := []stint.Op{{Claim: given.limit.For(t.key), Mode: stint.Peek}}
		if err := p.limiter.Decide(ctx, ops); err != nil {
			return nil, err
		}
		list[i] = usageOf(t.rule, &ops[0])
		_, list[i].Banned = p.bans.ends(t.rule.name, t.key)
	}
	return list, nil
}

func usageOf(r *rule, peek *stint.Op) Usage {
	return Usage{
		Rule: r.name, Key: peek.Key, Limit: allowance{limit: peek.Limit}.String(), Capacity: peek.Limit.Capacity(),
		Remaining: peek.Verdict.Remaining, RetryAfter: peek.Verdict.RetryAfter, ResetAfter: peek.Verdict.ResetAfter,
	}
}

// Reset makes a key fresh, whatever its plan, and lifts its ban. The rule and
// the key are as for [Policy.Usage].
func (p *Policy) Reset(ctx context.Context, rule, key string) error {
	targets, err := p.targets(rule, key)
	for _, t := range targets {
		if err := p.applyToAllPlans(ctx, t, stint.Reset, 0); err != nil {
			return err
		}
		if t.rule.ban == nil {
			continue
		}
		if err := p.bans.strikes.Reset(ctx, t.rule.ban.strikes.For(t.key)); err != nil {
			return err
		}
		if err := p.bans.lift(ctx, banID(t.rule.name, t.key)); err != nil {
			return err
		}
	}
	return err
}

// Credit gives a key back some of what it has used under a rule. It cannot
// leave the key with more than its limit. The key's plan is not known here, so
// a bucket's refill since its last use is reckoned at the slowest plan's rate.
func (p *Policy) Credit(ctx context.Context, rule, key string, amount int64) error {
	if rule == "" {
		return invalid("a credit is in one rule's units; name the rule")
	}
	targets, err := p.targets(rule, key)
	switch {
	case err != nil:
		return err
	case amount < 1 || amount > stint.MaxCount:
		return invalid("a credit of %d is out of range; use 1 to 10^12", amount)
	case targets[0].rule.cost.kind == costSlot:
		return invalid("rule %q limits concurrency, and a slot belongs to its request; reset the key instead", rule)
	}
	return p.applyToAllPlans(ctx, targets[0], stint.Force, -amount)
}

// A target is a key that an operator has named.
type target struct {
	rule *rule
	key  string
}

func (p *Policy) targets(name, text string) (targets []target, err error) {
	d := p.current.Load()
	if name != "" {
		t := target{}
		if t.rule, err = d.rule(name); err == nil {
			t.key, err = t.rule.typedKey(text)
		}
		if err != nil {
			return nil, err
		}
		return []target{t}, nil
	}
	for _, r := range d.rules {
		for _, prefix := range []string{"", missingPrefix} { // a caller that lacks the field is counted by its address
			if key, err := r.typedKey(prefix + text); err == nil && text != "" {
				targets = append(targets, target{r, key})
			}
		}
	}
	if len(targets) == 0 {
		return nil, notFound("no rule counts by anything like that key; name a rule to see what it counts by")
	}
	return targets, nil
}

// applyToAllPlans applies an op once to each state that the key may have. Of the
// limits that share a state it uses the slowest, which forgets the least.
func (p *Policy) applyToAllPlans(ctx context.Context, t target, mode stint.Mode, cost int64) error {
	var ops []stint.Op
	for _, given := range t.rule.allowancesOf(t.key) {
		if given.unlimited {
			continue
		}
		switch i := slices.IndexFunc(ops, func(op stint.Op) bool { return op.Limit.ID() == given.limit.ID() }); {
		case i < 0:
			ops = append(ops, stint.Op{Claim: stint.Claim{Limit: given.limit, Key: t.key, Cost: cost}, Mode: mode})
		case pace(given.limit) < pace(ops[i].Limit):
			ops[i].Limit = given.limit
		}
	}
	for batch := range slices.Chunk(ops, stint.MaxClaims) {
		if err := p.limiter.Decide(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// pace is a limit's count for each second. One that admits nothing has the
// highest, since no usage is ever kept under it.
func pace(limit stint.Limit) float64 {
	rate := limit.Config().Rate
	if rate.Count == 0 {
		return math.Inf(1)
	}
	return float64(rate.Count) / max(rate.Period, time.Millisecond).Seconds()
}
