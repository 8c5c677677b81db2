package engine

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/preflight"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/rules/spec"
)

// exposedHeaders are what a script needs to read in a refusal.
const exposedHeaders = "Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy, X-Should-Retry"

// cors lets pages on other origins read their refusals. Admitted responses are
// the application's to mark.
type cors struct {
	origins     []match.Glob
	credentials bool
	// preflights stands in for a caller's own rate limits, so that a browser's call counts once.
	preflights *rule.Rule
}

func newCORS(p *spec.Checked) cors {
	c := cors{credentials: p.CORS.Credentials}
	for _, origin := range p.CORS.Origins {
		c.origins = append(c.origins, match.ParseGlob(origin))
	}
	rate := p.CORS.Preflights
	if rate == (stint.Rate{}) {
		rate = preflight.Limit(fastest(p.Rules)).Config().Rate
	}
	c.preflights, _ = spec.Rule{Name: rule.Preflight, By: []string{"ip"}, Rate: rate, Algorithm: stint.AlgorithmTokenBucket}.Check() // the rate is valid
	return c
}

// fastest is the most requests a minute that a plan lets one caller make. It is
// at least 100, since preflights count by address, which many callers may share.
func fastest(rules []*rule.Rule) stint.Limit {
	perMinute := 100.0
	for _, r := range rules {
		if r.Cost.Kind == rule.Fixed && !r.Shared() {
			unit := 1.0
			if r.Money {
				unit = float64(r.Cost.Amount)
			}
			for _, a := range r.AllowancesOf("") {
				perMinute = max(perMinute, 60*a.PerSecond()/unit)
			}
		}
	}
	return stint.TokenBucket(rule.Preflight, stint.PerMinute(int64(min(perMinute, stint.MaxCount))), 0)
}

// onPreflight returns the rule that a preflight meets in place of r, if any.
// It is spared only a caller's own rate limits: a shared limit or a slot protects
// the service, which a preflight reaches like any other request.
//
// For a caller's own rule with a count, it meets a copy with usage of its own.
// A browser's preflights succeed, and so cost nothing under it. Without it, a
// password guess dressed as a preflight would meet only the generous limit.
func onPreflight(r *rule.Rule) *rule.Rule {
	switch {
	case r.When.NamesMethod(http.MethodOptions) || r.Shared() || r.Cost.Kind == rule.Slot:
		return r
	case r.Count == nil:
		return nil
	}
	twin, config := *r, r.Base.Limit.Config()
	config.Name += ":" + rule.Preflight
	twin.Base.Limit, twin.Plans, twin.Overrides, twin.Ban = stint.NewLimit(config), nil, nil, nil
	twin.Meter = nil
	return &twin
}

// sparesPreflights reports whether a preflight does not count under the rule with this index.
func (v *version) sparesPreflights(id int) bool {
	return v.enforced[id].onPreflight != v.enforced[id].Rule
}

// shareOf returns the rule that holds one address's preflights to a part of r, or
// nil if r is not a shared rate limit.
func (c *cors) shareOf(r *rule.Rule) *rule.Rule {
	if !r.Shared() || r.Cost.Kind == rule.Slot || r.Base.Unlimited {
		return nil
	}
	share := *r
	share.By, share.Subnet = slices.Concat(c.preflights.By, r.By), rule.OneCaller
	share.Base.Limit, share.Plans, share.Overrides, share.Ban = preflight.Share(r.Base.Limit, r.Cost.Amount), nil, nil, nil
	share.Meter = nil            // r itself records the preflight
	if share.Over == rule.Wait { // or the preflights would fill the shared queue
		share.Over = rule.Refuse
	}
	return &share
}

// allow adds the CORS headers to the ticket of a request from an allowed origin.
// An admitted one gets them too, in case a later gate refuses it.
func (c *cors) allow(r *stint.Request, t *stint.Ticket) {
	if len(c.origins) == 0 || r == nil {
		return
	}
	origin := r.Header("Origin")
	if len(origin) != 1 || !slices.ContainsFunc(c.origins, func(g match.Glob) bool { return g.Fits(origin[0]) }) || !spec.OriginShape.MatchString(origin[0]) {
		return
	}
	answer := *cmp.Or(t.Answer, new(stint.Answer))
	answer.RefusalHeaders = map[string]string{
		"Access-Control-Allow-Origin":   origin[0],
		"Access-Control-Expose-Headers": exposedHeaders,
		"Vary":                          "Origin",
	}
	if c.credentials {
		answer.RefusalHeaders["Access-Control-Allow-Credentials"] = "true"
	}
	t.Answer = &answer
}
