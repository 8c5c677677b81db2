// Package tally counts a limiter's events, for the metrics and the dashboard.
package tally

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/stint/stint"
)

const (
	// maxRules bounds the rules that are counted apart, in case a program makes limit names as it goes.
	maxRules = 2000
	// OtherRule is the name under which the rest are counted together.
	OtherRule = "(other)"
)

// Codes are the outcomes of a request, in the order of [Counts.Requests]. The
// empty code means admitted. OTHER stands for any code that a user's own gate gives.
var Codes = [...]stint.Code{
	"", stint.CodeRateLimited, stint.CodeConcurrencyLimited, stint.CodeCostTooHigh, stint.CodeBanned,
	stint.CodeBlocked, stint.CodeUnclearBody, stint.CodeOverloaded, stint.CodeBreakerOpen, stint.CodeStoreUnavailable,
	stint.CodeUnauthenticated, stint.CodeNoUpstream, stint.CodeUnclearRoute, "OTHER",
}

const effects = int(stint.Shadowed) + 1

// A Tally counts events. Get one from [Watch], and read it with [Tally.Counts].
// It takes no lock once it has seen each rule.
type Tally struct {
	// decisions counts a request and its duration in one addition: see BenchmarkObserveAFlood in admin.
	decisions     [len(Codes)]Histogram
	fallbacks     atomic.Uint64
	reloads       atomic.Uint64
	reloadErrors  atomic.Uint64
	reloadFailing atomic.Bool

	// rules is copied to add a name. A plain map is read in half the time of a sync.Map: see bench/policy.
	rules  atomic.Pointer[map[string]*ruleTally]
	adding sync.Mutex
}

type ruleTally struct {
	effects           [effects]atomic.Uint64
	bans              atomic.Uint64
	charged, refunded atomic.Uint64
}

// Observe is a [stint.Observer].
func (t *Tally) Observe(e *stint.Event) {
	switch e.Kind {
	case stint.EventDecision:
		t.decision(e)
	case stint.EventSettlement:
		for i := range e.Results {
			if r := &e.Results[i]; r.Money {
				t.rule(r.Rule).addMoney(r.Cost)
			}
		}
	case stint.EventBan:
		for i := range e.Results {
			t.rule(e.Results[i].Rule).bans.Add(1)
		}
	case stint.EventReload:
		t.reloadFailing.Store(e.Err != nil)
		if e.Err != nil {
			t.reloadErrors.Add(1)
		} else {
			t.reloads.Add(1)
		}
	}
}

func (t *Tally) decision(e *stint.Event) {
	code := 0
	for code < len(Codes)-1 && Codes[code] != e.Code {
		code++
	}
	t.decisions[code].Add(e.Duration)
	for i := range e.Results {
		r := &e.Results[i]
		rule := t.rule(r.Rule)
		rule.effects[min(r.Effect, stint.Shadowed)].Add(1)
		if r.Money && e.Code == "" && r.Effect == stint.Admitted {
			rule.addMoney(r.Cost)
		}
	}
	if e.Fallback {
		t.fallbacks.Add(1)
	}
}

func (r *ruleTally) addMoney(cost int64) {
	if cost > 0 {
		r.charged.Add(uint64(cost))
	} else {
		r.refunded.Add(uint64(-cost))
	}
}

func (t *Tally) byName() map[string]*ruleTally {
	if rules := t.rules.Load(); rules != nil {
		return *rules
	}
	return nil
}

func (t *Tally) rule(name string) *ruleTally {
	rules := t.byName()
	if r := rules[name]; r != nil {
		return r
	}
	if name != OtherRule && len(rules) >= maxRules {
		return t.rule(OtherRule)
	}
	t.adding.Lock()
	defer t.adding.Unlock()
	if rules = t.byName(); rules[name] != nil {
		return rules[name]
	}
	grown := make(map[string]*ruleTally, len(rules)+1)
	maps.Copy(grown, rules)
	grown[name] = new(ruleTally)
	t.rules.Store(&grown)
	return grown[name]
}

// Counts are all that a tally has seen.
type Counts struct {
	Requests      [len(Codes)]uint64
	Fallbacks     uint64
	Reloads       uint64 // that worked
	ReloadErrors  uint64
	ReloadFailing bool
	Latency       Distribution
	Rules         map[string]RuleCounts
}

// RuleCounts are what one rule did.
type RuleCounts struct {
	Effects [effects]uint64 // by stint.Effect
	Bans    uint64
	// Charged and Refunded are millionths of money, and 0 under a rule that counts.
	Charged, Refunded uint64
}

// Counts reads each counter once. They are not read at one instant.
func (t *Tally) Counts() Counts {
	c := Counts{
		Fallbacks: t.fallbacks.Load(), Reloads: t.reloads.Load(), ReloadErrors: t.reloadErrors.Load(),
		ReloadFailing: t.reloadFailing.Load(), Rules: map[string]RuleCounts{},
	}
	for code := range t.decisions {
		c.Requests[code] = t.decisions[code].addTo(&c.Latency)
	}
	for name, rule := range t.byName() {
		counts := RuleCounts{Bans: rule.bans.Load(), Refunded: rule.refunded.Load(), Charged: rule.charged.Load()}
		for effect := range rule.effects {
			counts.Effects[effect] = rule.effects[effect].Load()
		}
		c.Rules[name] = counts
	}
	return c
}

// Split sorts the requests into those admitted, those shed because the service
// could not take them, and those refused for any other reason.
func (c *Counts) Split() (admitted, refused, shed uint64) {
	for i, code := range Codes {
		switch code {
		case "":
			admitted += c.Requests[i]
		case stint.CodeOverloaded, stint.CodeBreakerOpen:
			shed += c.Requests[i]
		default:
			refused += c.Requests[i]
		}
	}
	return admitted, refused, shed
}
