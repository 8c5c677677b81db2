package engine

import (
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/spec"
)

// uncheckedToken is the name under which a refusal for a flood of bad tokens is reported. No rule can have it.
const uncheckedToken = "(token)"

var tooManyBadTokens = stint.Ticket{Code: stint.CodeRateLimited, Answer: &stint.Answer{
	Message: "Too many tokens with a bad signature have come from this address. Try again in {retryAfter} s.",
}}

// meetInDoubt is meetRules for an anonymous caller whose token the application may accept. The token's
// holder meets the blocks and the rules. Exemptions, priorities and upstreams see only an anonymous caller.
func (a *admission) meetInDoubt(c *Call) {
	r, refusable := c.Request, c.Mode != stint.Force
	if a.doubt.Holder.User == "" && refusable {
		a.refuse(c, uncheckedToken, a.view.ClientKey(), tooManyBadTokens, time.Second)
		return
	}
	r.Identity = a.doubt.Holder
	if !refusable || !a.blocked(c) {
		a.meetRules(c)
	}
	r.Identity = stint.Identity{}
}

// ReloadKeys reads the key files of the policy in force again. It may take a
// second, and calls must not overlap with each other or with [Engine.Replace].
func (e *Engine) ReloadKeys() error {
	if resolver := e.current.Load().resolver; resolver != nil {
		return resolver.Reload()
	}
	return nil
}

// Ready reports whether the engine has had the key set that its policy names, and
// starts to fetch it. If all API keys are in the store, that must have answered too.
// It then stays true, or else one wrong jwks_url in a reload would take a whole fleet out of service.
func (e *Engine) Ready() bool {
	e.prefetch.Store(true)
	v := e.current.Load()
	keys := v.Identity.APIKeys
	if v.resolver == nil || v.resolver.Ready() && (keys == nil || keys.File != "" || e.book.Reached()) {
		e.ready.Store(true)
	}
	return e.ready.Load()
}

// excuses reports whether a request may have been refused only because keys or accounts are missing.
func (e *Engine) excuses(v *version, r *stint.Request) bool {
	return r != nil && v.resolver != nil && v.resolver.Excuses(r) || e.mayLackKey(v, r) || e.mayLackAccount(v, r)
}

// namesPlan returns a test of whether a policy names a plan, under plans or in a match.
func namesPlan(p *spec.Checked) func(string) bool {
	names, lists := map[string]bool{}, []match.List{p.Exempt, p.Block}
	for _, r := range p.Rules {
		lists = append(lists, r.When)
		for name := range r.Plans {
			names[name] = true
		}
	}
	for _, u := range p.Upstreams {
		lists = append(lists, u.When)
	}
	for _, class := range p.Priorities {
		lists = append(lists, class.When)
	}
	var patterns []match.Glob
	for _, c := range slices.Concat(lists...).Conditions() {
		if c.Field.Kind != match.Plan {
			continue
		}
		for _, text := range c.Written {
			if glob := match.ParseGlob(text); len(glob) == 1 {
				names[glob[0]] = true
			} else if text != "*" { // which prefers no plan to another
				patterns = append(patterns, glob)
			}
		}
	}
	return func(plan string) bool {
		return names[plan] || slices.ContainsFunc(patterns, func(g match.Glob) bool { return g.Fits(plan) })
	}
}
