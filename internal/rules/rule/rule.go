// Package rule is one rule of a policy, checked and ready to use: whom it counts,
// under which key, and what it allows each plan and customer.
package rule

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/request/pathmatch"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
)

// The names under which a policy reports refusals that are not a rule's.
const (
	Block     = "block"
	Preflight = "preflight"
	Temporary = "temporary"
)

// A Rule is never changed once it is checked.
type Rule struct {
	At       mistake.Place
	Name     string
	When     match.List           // empty for every request
	Patterns []*pathmatch.Pattern // the paths of When
	Routes   *pathmatch.Tree      // of Patterns, if By reads the path
	By       []match.Field
	Subnet   Subnet
	Listed   bool // When has an attr_list

	Group    string   // of the rules that share one, a request meets only the first that matches
	Label    string   // a second name, which other rules may have too
	Replaces []string // the labels of the rules that give way to this one

	// Money says that the rule's limits and costs are millionths of a currency.
	Money     bool
	Base      Allowance
	Plans     map[string]Allowance
	Overrides map[string]Allowance // by key, or by one verified part of it

	Over    Over
	MaxWait time.Duration
	Cost    Cost
	Count   *Count // if set, only requests that end in these count
	Ban     *Ban
	Answer  *stint.Answer
	Meter   *Meter // nil unless usage is recorded

	// SlidesByDefault says that the rule is a sliding log only because it has a count, and names no algorithm.
	SlidesByDefault bool
}

// An Allowance is what a rule gives one kind of caller. All of a rule's limits
// have its name, so usage follows a caller from one to another.
type Allowance struct {
	At        mistake.Place
	Limit     stint.Limit
	Unlimited bool
	// BillingDay is that of the caller's account, or 0.
	BillingDay uint8
	// Short is set in the short period after a change of billing day.
	Short *ShortPeriod
}

// A ShortPeriod leads from one billing day to another.
type ShortPeriod struct {
	Start, End time.Time
	// Whole is what a whole month allows, if the limit has been cut to a share of that.
	Whole int64
}

// CorrectWait has a cost that only a whole month has room for wait for the period's end.
func (p *ShortPeriod) CorrectWait(op *stint.Op) {
	if v := &op.Verdict; v.RetryAfter == stint.Never && 0 < p.Whole && op.Cost <= p.Whole {
		v.RetryAfter = max(p.End.Sub(time.UnixMicro(v.At)), stint.Tick)
	}
}

// Over is what happens to a request that a rule has no room for.
type Over uint8

// The things that can happen, in the order of [OverNames].
const (
	Refuse Over = iota
	Wait
	Degrade
	Shadow
)

// OverNames spells each Over as a policy file does.
var OverNames = []string{"refuse", "wait", "degrade", "shadow"}

func (o Over) String() string { return OverNames[o] }

// Refuses reports whether the rule can turn a request away.
func (o Over) Refuses() bool { return o <= Wait }

// Effect is what events say of a request that is over.
func (o Over) Effect() stint.Effect {
	return [...]stint.Effect{stint.Refused, stint.Refused, stint.Degraded, stint.Shadowed}[o]
}

// LeakyMaxWait is a leaky bucket's default MaxWait. It leaves the queue to bound the wait.
const LeakyMaxWait = 24 * time.Hour

// A Cost says what a request takes from a rule.
type Cost struct {
	Kind   CostKind
	Amount int64  // the fixed cost or the reservation
	Header string // of the response, with the true cost
}

// CostKind says how a request's cost is known.
type CostKind uint8

// The kinds of cost.
const (
	Fixed    CostKind = iota
	Reserved          // settled when the request ends
	LLM               // estimated from the request, and settled from the response
	Slot              // of a concurrency limit, held until the request ends
)

// A Ban says when a rule bans a key, and for how long.
type Ban struct {
	Strikes        stint.Limit // counts refusals; a key that uses it up is banned
	First, Longest time.Duration
}

// Length is that of a key's nth ban. It doubles with each repeat.
func (b *Ban) Length(n int) time.Duration {
	length := b.First
	for ; n > 1 && length < b.Longest; n-- {
		length *= 2
	}
	return min(length, b.Longest)
}

// AllowanceOf picks a caller's override, else its plan's allowance, else the rule's own.
func (r *Rule) AllowanceOf(key, plan string) Allowance {
	if a, ok := r.overrideOf(key); ok {
		return a
	}
	if a, ok := r.Plans[plan]; ok {
		return a
	}
	return r.Base
}

// AllowancesOf lists what a key may have been given, whatever its plan.
func (r *Rule) AllowancesOf(key string) []Allowance {
	if a, ok := r.overrideOf(key); ok {
		return []Allowance{a}
	}
	return slices.AppendSeq([]Allowance{r.Base}, maps.Values(r.Plans))
}

func (r *Rule) overrideOf(key string) (a Allowance, ok bool) {
	if len(r.Overrides) == 0 {
		return a, false
	}
	if a, ok := r.Overrides[key]; ok {
		return a, true
	}
	a, ok = r.Overrides[r.customerIn(key)]
	return a, ok
}

// Fields lists what the rule reads of a request.
func (r *Rule) Fields() []match.Field {
	fields := append(r.When.Fields(), r.By...)
	if len(r.Plans) > 0 {
		fields = append(fields, match.Field{Kind: match.Plan})
	}
	return fields
}

// Shared reports whether many callers draw on each of the rule's keys.
func (r *Rule) Shared() bool {
	return !slices.ContainsFunc(r.By, func(f match.Field) bool { return !f.Shared() })
}

// Settles reports whether what a request owes the rule depends on its response.
func (r *Rule) Settles() bool { return r.Count != nil || r.Cost.Kind == Reserved || r.Cost.Kind == LLM }

// Spell writes an amount of the rule for people: "1,250", or "$12.50" if it is money.
func (r *Rule) Spell(n int64) string { return quantity.Spell(n, r.Money) }

// Amount is an amount of the rule as APIs give it: 1250, or 12.5 if it is money.
func (r *Rule) Amount(n int64) quantity.Amount { return quantity.AmountOf(n, r.Money) }

func (a Allowance) String() string {
	switch c := a.Limit.Config(); {
	case a.Unlimited:
		return "unlimited"
	case c.Algorithm == stint.AlgorithmConcurrency:
		return fmt.Sprintf("%d at once", c.Rate.Count)
	case c.Burst != 0 && c.Burst != c.Rate.Count:
		return fmt.Sprintf("%s with a burst of %s", c.Rate, quantity.Literal(c.Burst, c.Rate.Money))
	default:
		return c.Rate.String()
	}
}

// PerSecond is the allowance's rate, to compare it with another's.
func (a Allowance) PerSecond() float64 {
	rate := a.Limit.Config().Rate
	return float64(rate.Count) / max(rate.Period, time.Millisecond).Seconds()
}

// OnBillingDay is one of r's limits for an account whose months start on a day. A sliding log has
// no start, so unless the rule asked for one, a monthly limit becomes a fixed window.
func (r *Rule) OnBillingDay(limit stint.Limit, day int) stint.Limit {
	if r.SlidesByDefault && day != 0 {
		if config := limit.Config(); isMonthly(config.Rate) {
			config.Algorithm, config.StartDay = stint.AlgorithmFixedWindow, day
			return stint.NewLimit(config)
		}
	}
	return limit.StartingOn(day)
}

// WithRate is a limit like c at another rate.
func WithRate(c stint.LimitConfig, rate stint.Rate) stint.Limit {
	c.Rate = rate
	if !rate.Calendar {
		c.Timezone = nil
	}
	if !isMonthly(rate) {
		c.StartDay = 0
	}
	return stint.NewLimit(c)
}

func isMonthly(rate stint.Rate) bool { return rate.Calendar && rate.Period == stint.PerMonth(0).Period }

// MostCost is the largest cost that limit can ever admit. A leaky bucket takes
// any, and a limit that admits nothing refuses whatever the cost.
func MostCost(limit stint.Limit) int64 {
	if limit.Capacity() == 0 || limit.Config().Algorithm == stint.AlgorithmLeakyBucket {
		return math.MaxInt64
	}
	return limit.Capacity()
}
