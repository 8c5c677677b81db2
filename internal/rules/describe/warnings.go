package describe

import (
	"maps"
	"slices"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/rules/spec"
)

// Warnings lists what is valid in the file but probably not what was meant: a
// rule that a caller can dodge, a plan that cannot be used in full, and the like.
func Warnings(p *spec.Checked) mistake.List {
	w := warner{p, &mistake.Notes{File: p.File}, newNeighbours(p.Rules)}
	for _, prefix := range p.Trusted {
		if prefix.Bits() == 0 {
			w.Add(p.Places["trusted_proxies"], "%s trusts every peer, so any caller can name its own address; list only your proxies", prefix)
		}
	}
	for _, m := range p.Exempt {
		if f, ok := m.Forgeable(); ok {
			w.Add(m.At, "any caller that sends this %s is exempt; unless its value is a secret, add an ip or a verified identity", f)
		} else if len(m.Conditions) == 1 && m.Conditions[0].Field.Kind == match.Host {
			w.Add(m.At, "any caller that sends this host is exempt; add a path, an ip or a verified identity")
		}
	}
	w.noSource(slices.Concat(p.Exempt, p.Block))
	w.tooNarrow(p.Block)
	w.priorities()
	w.upstreams()
	w.prices()
	for _, r := range p.Rules {
		w.noSource(r.When)
		w.tooNarrow(r.When)
		w.dodgeable(r)
		w.plans(r)
	}
	if r := w.neighbours.firstSkipped; r != nil {
		w.Add(r.At, "the matches that overlap with rule %q are too many to compare, so it and later rules may lack warnings; "+
			"put customers in overrides, and give rules paths that start differently", r.Name)
	}
	return w.List()
}

type warner struct {
	*spec.Checked
	*mistake.Notes
	neighbours *neighbours
}

// prices warns of a list that was copied from one that prices a single token, and so would bill a millionth of the cost.
func (w warner) prices() {
	const cheapest = quantity.Million / 1000
	if w.Prices == nil {
		return
	}
	if output := w.Prices.Of(rule.DefaultPrice).Tokens[llmusage.TextOutput]; output > 0 && output < cheapest {
		w.Add(w.Places["prices"], "a million tokens of output cost %s by default; if these are prices for one token, multiply each by 1,000,000", quantity.Spell(output, true))
	}
	for _, name := range slices.Sorted(maps.Keys(w.Prices.Listed)) {
		for _, use := range llmusage.UseNames {
			if fee := w.Prices.Listed[name].Fees[use]; fee >= quantity.Million {
				w.Add(w.Places["prices"], "each %s costs %s under %q; a fee is for one use, so divide a price for a thousand by 1,000", use, quantity.Spell(fee, true), name)
				return
			}
		}
	}
}

// noSource warns of matches on an identity that nothing provides.
func (w warner) noSource(ms match.List) {
	for _, m := range ms {
		for _, f := range (match.List{m}).Fields() {
			switch {
			case !f.Identifies() || w.Identity.Knows(f):
			case f.Kind == match.Plan && w.Identity.Knows(match.Field{Kind: match.Anonymous}):
				w.Add(m.At, "nothing under identity gives a plan, so a caller has one here only through its account; add a source, or give accounts their plans")
			default:
				w.Add(m.At, "nothing under identity gives %s, so all callers look alike here; add a source", spec.IdentityNoun(f))
			}
		}
	}
}

var usualMethods = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY " +
	"PURGE PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH")

// tooNarrow warns of matches that hold for fewer requests than they seem to.
func (w warner) tooNarrow(ms match.List) {
	for _, m := range ms {
		for _, c := range m.Conditions {
			for _, text := range c.Written {
				switch method := strings.ToUpper(text); {
				case c.Field.Kind == match.Method && !strings.Contains(text, "*") && !slices.Contains(usualMethods, method):
					w.Add(m.At, "%.40s is not a usual method; check its spelling, or leave method out to match all", method)
				case c.Field.Kind == match.Path && !c.Regexp && len(text) > 1 && strings.HasSuffix(text, "/"):
					w.Add(m.At, "%.80s is that one path; write %.80[1]s* for all below it, or drop the last slash, which changes nothing", text)
				}
			}
		}
	}
}

func (w warner) priorities() {
	for _, class := range w.Priorities {
		w.noSource(class.When)
		for _, m := range class.When {
			if f, _ := m.Forgeable(); m.OnlyFrom != nil && len(*m.OnlyFrom) == 0 {
				w.Add(m.At, "a caller may not raise its own priority, so this %s is ignored; add the ip range or identity that may send it", f)
			}
		}
	}
}

func (w warner) dodgeable(r *rule.Rule) {
	if i := slices.IndexFunc(r.By, match.Field.Chosen); i >= 0 && !r.By[i].InBody() && !w.hasBackstop(r) {
		w.Add(r.At, "a caller can dodge rule %q by sending a new %s each time; count by a verified identity, or add a rule by ip for the same requests", r.Name, r.By[i])
	}
	if host := (match.Field{Kind: match.Host}); slices.Contains(r.By, host) && !slices.Contains(r.When.Fields(), host) && !w.hasBackstop(r) {
		w.Add(r.At, "a caller can dodge rule %q by sending a new Host each time, if the upstream answers to any; add a rule by ip for the same requests", r.Name)
	}
	if slices.Contains(r.By, match.Field{Kind: match.Route}) && len(r.Patterns) == 1 {
		w.Add(r.At, "rule %q has one route, %s, so by: route separates nothing; list the routes in its match", r.Name, r.Patterns[0])
	}
	for _, m := range r.When {
		for _, not := range m.Not {
			if f, ok := not.Forgeable(); ok && !f.InBody() {
				w.Add(not.At, "a caller can dodge rule %q by sending this %s; unless its value is a secret, add an ip or a verified identity", r.Name, f)
			}
		}
		if f, ok := m.Forgeable(); ok && (f.Kind == match.Header || f.Kind == match.Cookie) && !w.hasBackstop(r) {
			w.Add(m.At, "a caller can dodge rule %q by changing its %s; add a rule by ip that does not depend on it", r.Name, f)
		}
	}
}

// hasBackstop reports whether a caller that dodges r still meets a limit of
// its own. If there are too many rules to tell, it takes that for so.
func (w warner) hasBackstop(r *rule.Rule) bool {
	around, known := w.neighbours.of(r)
	return !known || slices.ContainsFunc(around, func(other *rule.Rule) bool {
		own := !slices.ContainsFunc(other.By, func(f match.Field) bool { return !f.Verified() })
		return own && alwaysCounts(other) && other.Over.Refuses() && other.Cost.Kind != rule.Slot && other.When.Covers(r.When) &&
			!slices.ContainsFunc(other.When.Fields(), match.Field.Chosen)
	})
}

// alwaysCounts reports whether no other rule can take a matching request from r.
func alwaysCounts(r *rule.Rule) bool { return r.Group == "" && r.Label == "" }

func (w warner) plans(r *rule.Rule) {
	if len(r.Plans) == 0 {
		return
	}
	if !w.Identity.Knows(match.Field{Kind: match.Anonymous}) {
		w.Add(r.At, "nothing under identity gives a plan, so no caller gets the plans of rule %q; add a source", r.Name)
	} else if !w.Identity.Knows(match.Field{Kind: match.Plan}) {
		w.Add(r.At, "nothing under identity gives a plan, so a caller gets the plans of rule %q only through its account; add a source, or give accounts their plans", r.Name)
	}
	base := r.Base.Limit.Config()
	around, _ := w.neighbours.of(r) // if they are too many, Warnings says so
	for _, name := range slices.Sorted(maps.Keys(r.Plans)) {
		plan := r.Plans[name]
		if plan.Unlimited {
			continue
		}
		if c := plan.Limit.Config(); c.Rate.Count > 0 && c.Burst < base.Burst && plan.PerSecond() > r.Base.PerSecond() {
			w.Add(plan.At, "plan %q has a higher rate than the rule but a smaller burst, %s; write it as {rate: %s, burst: %s}",
				name, quantity.Literal(c.Burst, r.Money), c.Rate, quantity.Literal(base.Burst, r.Money))
		}
		for _, other := range around {
			if room, short := caps(other, r, name); short {
				w.Add(plan.At, "plan %q can never reach %s, because rule %q allows it about %s in that time; give the plan more there, or less here",
					name, plan, other.Name, other.Spell(room))
				break
			}
		}
	}
}

// caps reports whether r keeps a plan's callers from what wide gives them, and
// what it leaves them.
func caps(r, wide *rule.Rule, plan string) (room int64, short bool) {
	mine := r.AllowanceOf("", plan)
	coarser := r.By[0].Kind == match.Global || !slices.ContainsFunc(r.By, func(f match.Field) bool {
		return !slices.Contains(wide.By, f) && (f.Kind != match.Org || !slices.Contains(wide.By, match.Field{Kind: match.User}))
	})
	if r == wide || !alwaysCounts(r) || mine.Unlimited || !coarser || !r.Over.Refuses() || r.Cost != wide.Cost || r.Money != wide.Money || r.Count != nil || !r.When.Covers(wide.When) {
		return 0, false
	}
	have, want := mine.Limit.Config(), wide.Plans[plan].Limit.Config()
	allowed := float64(have.Rate.Count)
	switch {
	case have.Algorithm == stint.AlgorithmConcurrency:
	case have.Rate.Period > want.Rate.Period: // a quota over a longer time leaves room for a spurt
		allowed = most(have, want.Rate.Period)
	default:
		allowed *= float64(want.Rate.Period) / float64(have.Rate.Period)
	}
	return int64(allowed), allowed < float64(want.Rate.Count)
}
