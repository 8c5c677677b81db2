package spec

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/rule"
)

const defaultMaxWait = 10 * time.Second

// limitFields are the fields of a rule that go into its limit, or must fit it.
var limitFields = strings.Fields("rate concurrency burst algorithm segments timezone over max_wait queue lease on_store_failure cost")

// allowances checks what a rule allows, for each plan and customer, and what it does past that.
func (c *checker) allowances(given *Rule, at cursor, r *rule.Rule) {
	before := c.mistakes.Added
	config := stint.LimitConfig{
		Name: cmp.Or(given.Name, "unnamed"), Algorithm: algorithmOf(given), Rate: given.Rate, Burst: given.Burst, Segments: given.Segments,
		Timezone: given.Timezone, Queue: given.Queue, Lease: given.Lease, OnStoreFailure: given.OnStoreFailure,
	}
	if given.Concurrency != nil {
		config.Rate = stint.Rate{Count: int64(*given.Concurrency)}
		r.Cost = rule.Cost{Kind: rule.Slot, Amount: 1}
	}
	r.SlidesByDefault = given.Algorithm == "" && config.Algorithm == stint.AlgorithmSlidingLog
	c.over(given, at, r, config.Algorithm)
	// A check of how the fields fit together would only repeat a mistake in one of them.
	sound := func() bool {
		return c.mistakes.Added == before && (given.Rate != stint.Rate{} || given.Concurrency != nil) &&
			!slices.ContainsFunc(limitFields, func(name string) bool { return c.faulty[at.field(name).node] })
	}
	if sound() {
		c.fit(given, at, r, config.Algorithm)
	}
	r.Base = rule.Allowance{At: at.place, Limit: stint.NewLimit(config)}
	if sound() {
		c.limit(r.Base.Limit, at, r)
	}
	checkLimits := sound()

	r.Plans = make(map[string]rule.Allowance, len(given.Plans))
	for _, e := range entries(given.Plans, at.field("plans")) {
		if strings.TrimSpace(e.name) == "" {
			c.fail(e.nameAt, "a plan's name is empty; give it one, or remove it")
		}
		r.Plans[strings.TrimSpace(e.name)] = c.allowance(e.value, e.at, r, config, checkLimits)
	}
	r.Overrides = make(map[string]rule.Allowance, len(given.Overrides))
	for _, e := range entries(given.Overrides, at.field("overrides")) {
		a := c.allowance(e.value, e.at, r, config, checkLimits)
		if len(r.By) > 0 {
			c.override(r, e.name, e.nameAt, a)
		}
	}
}

// algorithmOf is the token bucket, unless the rule names another or says in some
// other way that it means "at most".
func algorithmOf(given *Rule) stint.Algorithm {
	quota := given.Rate.Calendar && given.Burst == 0
	billed := quota && (given.Meter || given.Notify != nil) // it must renew with its bill
	switch {
	case given.Algorithm != "":
		return given.Algorithm
	case given.Concurrency != nil:
		return stint.AlgorithmConcurrency
	case given.Count != nil && !billed:
		return stint.AlgorithmSlidingLog
	case quota:
		return stint.AlgorithmFixedWindow
	}
	return stint.AlgorithmTokenBucket
}

func (c *checker) over(given *Rule, at cursor, r *rule.Rule, algorithm stint.Algorithm) {
	r.MaxWait = cmp.Or(given.MaxWait, defaultMaxWait)
	if algorithm == stint.AlgorithmLeakyBucket {
		r.Over, r.MaxWait = rule.Wait, cmp.Or(given.MaxWait, rule.LeakyMaxWait)
	}
	c.duration(at, "max_wait", given.MaxWait)
	c.within(at, "queue", int64(given.Queue), 1, mostInFlight)
	if given.Over != "" {
		i, err := choose(given.Over, rule.OverNames...)
		if err != nil {
			c.fail(at.field("over"), "over %.80q: %v", given.Over, err)
		}
		r.Over = rule.Over(i)
	}
}

// fit reports each field that does not go with the rest of its rule. Those that
// do not go with the algorithm are the limit's to report.
func (c *checker) fit(given *Rule, at cursor, r *rule.Rule, algorithm stint.Algorithm) {
	slots := given.Concurrency != nil
	waits := r.Over == rule.Wait || r.Over == rule.Shadow // a rule on trial keeps its settings
	failIf := func(wrong bool, name, wayOut string) {
		if wrong {
			c.fail(at.field(name), "%s: %s", name, wayOut)
		}
	}
	failIf(slots && given.Rate != stint.Rate{}, "rate", "a rule has a rate or a concurrency, not both; write two rules")
	failIf(slots != (algorithm == stint.AlgorithmConcurrency), "algorithm", "concurrency: N is an algorithm of its own; use it alone, or a rate with another algorithm")
	failIf(slots && given.Cost != Cost{}, "cost", "a request takes one slot of a concurrency limit; remove cost")
	failIf(slots && given.Count != nil, "count", "a slot is held whatever the status; remove count")
	failIf(r.Money && !slots && given.Cost == Cost{}, "rate", "a rule in money must say what a request costs; add cost: llm, or a price as in cost: $0.01")
	failIf(!waits && given.MaxWait != 0, "max_wait", "nothing waits unless the rule has over: wait; add that, or remove max_wait")
	failIf(!waits && given.Queue != 0, "queue", "nothing waits unless the rule has over: wait; add that, or remove queue")
	failIf(given.Timezone == time.Local, "timezone", errTimezone.Error()) // nodes must agree on it
}

// allowance makes a plan's or a customer's limit, from the config of its rule's.
func (c *checker) allowance(given Allowance, at cursor, r *rule.Rule, config stint.LimitConfig, check bool) rule.Allowance {
	if given == (Allowance{Unlimited: true}) {
		return rule.Allowance{At: at.place, Unlimited: true}
	}
	config.Burst = given.Burst
	rate, slots := given.Rate, r.Cost.Kind == rule.Slot
	if given.Concurrency != nil {
		rate = stint.Rate{Count: int64(*given.Concurrency)}
	}
	limit := rule.WithRate(config, rate)
	switch {
	case !check || c.faulty[at.node]:
	case given.Unlimited:
		c.fail(at, "it is unlimited and has a limit too; keep one")
	case slots && (given.Concurrency == nil || given.Rate != stint.Rate{}):
		c.fail(at, "the rule limits concurrency; give a number, such as 10")
	case !slots && (given.Concurrency != nil || given.Rate == stint.Rate{}):
		c.fail(at, "there is no rate; write a count and a period, as in 100/min or {rate: 10/s, burst: 50}")
	case rate.Money != r.Money:
		c.fail(at, "%s: %s", rate, mixed(r.Base.Limit.Config().Rate))
	default:
		c.limit(limit, at, r)
	}
	return rule.Allowance{At: at.place, Limit: limit}
}

func (c *checker) limit(limit stint.Limit, at cursor, r *rule.Rule) {
	c.limitMistakes(limit, at)
	if most := rule.MostCost(limit); r.Cost.Kind == rule.Fixed && r.Cost.Amount > most {
		c.fail(at, "a cost of %s can never pass, since this limit holds %s; lower the cost, or raise the limit",
			r.Spell(r.Cost.Amount), r.Spell(most))
	}
}

// limitMistakes places each mistake that package stint found in a limit, at the field that it names.
func (c *checker) limitMistakes(limit stint.Limit, at cursor) {
	errs := []error{errors.Unwrap(limit.Err())}
	if joined, ok := errs[0].(interface{ Unwrap() []error }); ok {
		errs = joined.Unwrap()
	}
	for _, err := range errs {
		if named, ok := err.(interface{ Setting() string }); ok {
			c.fail(at.field(named.Setting()), "%v", err)
		}
	}
}

func (c *checker) override(r *rule.Rule, name string, at cursor, a rule.Allowance) {
	key, err := r.ParseOverride(name)
	switch other, taken := r.Overrides[key]; {
	case err != nil:
		c.fail(at, "an override names one key: %v", err)
	case taken:
		c.fail(at, "this is the same key as %s; keep one of the two", other.At)
	default:
		r.Overrides[key] = a
	}
}
