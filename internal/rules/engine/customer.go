package engine

import (
	"context"
	"slices"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/rules/spec"
)

// A customer is the terms of a caller's accounts, in the order of [accounts.Kinds],
// with nil for each that it lacks.
type customer [len(accounts.Kinds)]*accounts.Terms

// accountFields has the field for each of [accounts.Kinds].
var accountFields = [len(accounts.Kinds)]match.Field{{Kind: match.APIKey}, {Kind: match.User}, {Kind: match.Org}}

// identifies reports whether a policy's callers can have an identity, and so an account.
func identifies(p *spec.Checked) bool {
	s := &p.Identity
	return s.Application || s.JWT != nil || s.APIKeys != nil || s.Headers != nil ||
		slices.ContainsFunc(p.Rules, func(r *rule.Rule) bool { return slices.ContainsFunc(r.Fields(), match.Field.Identifies) })
}

func (e *Engine) customerOf(ctx context.Context, v *version, id stint.Identity) (c customer) {
	if v.hasAccounts {
		for kind, name := range [...]string{id.APIKey, id.User, id.Org} {
			if name != "" {
				c[kind] = e.book.Terms(ctx, kind, name)
			}
		}
	}
	return c
}

// identityIn picks the identity out of the values of a rule's key. No other field selects an account.
func identityIn(r *rule.Rule, values []string) (id stint.Identity) {
	for i, value := range values {
		switch r.By[i].Kind {
		case match.APIKey:
			id.APIKey = value
		case match.User:
			id.User = value
		case match.Org:
			id.Org = value
		default:
		}
	}
	return id
}

// plan is that of the first account that has one, and otherwise the given one.
func (c *customer) plan(otherwise string) string {
	for _, terms := range c {
		if terms != nil && terms.Plan != "" {
			return terms.Plan
		}
	}
	return otherwise
}

// AllowanceOf is what a rule allows a key, with the limits, the plan and the billing
// day of the accounts that the key names. The plan is for a key whose accounts have none.
func (e *Engine) AllowanceOf(ctx context.Context, r *rule.Rule, key, plan string) rule.Allowance {
	c := e.customerOf(ctx, e.current.Load(), identityIn(r, r.ValuesOf(key)))
	return e.allowanceOf(&c, r, key, c.plan(plan))
}

// allowancesOf lists what a key may have been given, whatever its plan.
func (e *Engine) allowancesOf(ctx context.Context, r *rule.Rule, key string) []rule.Allowance {
	c := e.customerOf(ctx, e.current.Load(), identityIn(r, r.ValuesOf(key)))
	list := r.AllowancesOf(key)
	for i := range list {
		list[i] = e.adjust(&c, r, list[i])
	}
	return list
}

func (e *Engine) allowanceOf(c *customer, r *rule.Rule, key, plan string) rule.Allowance {
	if *c == (customer{}) {
		return r.AllowanceOf(key, plan)
	}
	return e.adjust(c, r, r.AllowanceOf(key, plan))
}

// adjust gives an allowance the limit and the billing day of the accounts that the
// rule counts by. Any other account has no say, since its key is shared with others.
func (e *Engine) adjust(c *customer, r *rule.Rule, given rule.Allowance) rule.Allowance {
	for kind, terms := range c {
		if terms == nil || len(terms.Limits) == 0 || !slices.Contains(r.By, accountFields[kind]) {
			continue
		}
		if own := e.ownLimit(terms, r); own != nil {
			given = *own
			break
		}
	}
	return e.billed(c, r, given)
}

// parsedLimits are an account's limits under one version of the policy. They can outlast
// it for as long as the account is idle, so they name its rules and do not point to them.
type parsedLimits struct {
	version uint64
	rules   []string
	own     []rule.Allowance // one for each of rules
}

// ownLimit is nil if the account has no limit for the rule.
func (e *Engine) ownLimit(terms *accounts.Terms, r *rule.Rule) *rule.Allowance {
	v := e.current.Load()
	parsed, _ := terms.Parsed.Load().(*parsedLimits)
	if parsed == nil || parsed.version != v.number {
		parsed = e.parseLimits(v, terms)
	}
	if i := slices.Index(parsed.rules, r.Name); i >= 0 && v.Named[r.Name] == r {
		return &parsed.own[i]
	}
	// A request that began before a reload meets the rules of the policy before.
	if text, ok := terms.Limits[r.Name]; ok && r.Base.Limit.Config().Name == r.Name && v.Named[r.Name] != r {
		if own, err := spec.ParseAllowance(r, text); err == nil {
			return &own
		}
	}
	return nil
}

// parseLimits leaves out a limit that a reload has made unfit, so the account's plan applies.
func (e *Engine) parseLimits(v *version, terms *accounts.Terms) *parsedLimits {
	parsed := &parsedLimits{version: v.number}
	for name, text := range terms.Limits {
		_, own, err := v.parseLimit(name, text)
		if err == nil {
			parsed.rules, parsed.own = append(parsed.rules, name), append(parsed.own, own)
		} else if _, told := v.unfitLimits.LoadOrStore(name, true); !told {
			e.Log().Warn("an account's limit does not fit the policy, so its plan applies", "rule", name, "limit", text, "error", err)
		}
	}
	terms.Parsed.Store(parsed)
	return parsed
}

func (v *version) parseLimit(name, text string) (*rule.Rule, rule.Allowance, error) {
	r, err := v.Rule(name)
	if err != nil {
		return nil, rule.Allowance{}, err
	}
	if r.Base.Unlimited {
		return nil, rule.Allowance{}, mistake.Invalid("the rule is unlimited, and counts nobody")
	}
	own, err := spec.ParseAllowance(r, text)
	return r, own, err
}
