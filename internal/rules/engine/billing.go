package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/rules/rule"
)

// billingLead is how long before a period's end the next one's billing day is settled, and given to the store.
// A window keeps the end that its first cost gave it, and that cost may come from a request that began this much earlier.
const billingLead = time.Hour

// billed gives an allowance the billing day of the first account that has one and that the rule
// counts by. In the short period after a change of day, it also cuts a monthly quota to its share.
func (e *Engine) billed(c *customer, r *rule.Rule, given rule.Allowance) rule.Allowance {
	for kind, terms := range c {
		if terms == nil || terms.BillingDay == 0 && terms.Ends == nil || !slices.Contains(r.By, accountFields[kind]) {
			continue
		}
		day := terms.BillingDay
		if terms.Ends != nil {
			if r.SlidesByDefault {
				given.Limit = r.OnBillingDay(given.Limit, 1) // only a fixed window has a short period
			}
			day = e.prorate(terms, r, &given)
		}
		given.Limit, given.BillingDay = r.OnBillingDay(given.Limit, day), uint8(day)
		break
	}
	return given
}

// prorate returns the day on which the account's period ends.
func (e *Engine) prorate(terms *accounts.Terms, r *rule.Rule, given *rule.Allowance) (day int) {
	config := given.Limit.Config()
	if given.Unlimited {
		config = r.Base.Limit.Config()
	}
	now := e.limiter.Store().Now().In(cmp.Or(config.Timezone, time.UTC))
	if period := terms.PeriodOn(accounts.DateOf(now)); period.IsShort() {
		months := rule.WindowsOf(config)
		given.Short = &rule.ShortPeriod{Start: months.StartingOn(period.From.Day()).WindowStart(now), End: months.StartingOn(period.To.Day()).WindowEnd(now)}
		if !given.Unlimited && isMonthlyQuota(config) {
			given.Short.Whole, config.Rate.Count = config.Rate.Count, period.Share(config.Rate.Count)
			given.Limit = stint.NewLimit(config)
		}
	}
	return terms.PeriodOn(accounts.DateOf(now.Add(billingLead))).To.Day()
}

func isMonthlyQuota(c stint.LimitConfig) bool {
	return c.Algorithm == stint.AlgorithmFixedWindow && c.Rate.Calendar && c.Rate.Period == stint.PerMonth(0).Period
}

// billingToday is [accounts.Calendar.Today].
func (e *Engine) billingToday() (today accounts.BillingDate) {
	now := e.limiter.Store().Now().Add(billingLead)
	for _, r := range e.current.Load().Rules {
		if c := r.Base.Limit.Config(); c.Rate.Calendar || r.Meter != nil {
			today = max(today, accounts.DateOf(now.In(cmp.Or(c.Timezone, time.UTC))))
		}
	}
	return cmp.Or(today, accounts.DateOf(now.UTC()))
}

// monthsBegun is [accounts.Calendar.Begun].
func (e *Engine) monthsBegun(ctx context.Context, list []accounts.Account) ([]accounts.BillingDate, error) {
	const step = 128 // looks in one call, which holds up Redis for others
	ends := make([]accounts.BillingDate, len(list))
	for _, r := range e.current.Load().Rules {
		config := r.Base.Limit.Config()
		if r.Base.Unlimited || config.Algorithm != stint.AlgorithmFixedWindow {
			continue
		}
		config.Rate = stint.PerMonth(1) // which a plan may have, though the rule has not
		config.Rate.Money = r.Money
		months := rule.WindowsOf(config)
		var peeks []stint.Op
		var places []int
		for i, a := range list {
			if key, err := r.KeyOf([]string{a.Name}); err == nil && countsAccounts(r, slices.Index(accounts.Kinds[:], a.Kind)) {
				peeks, places = append(peeks, stint.Op{Claim: months.For(key), Mode: stint.Peek}), append(places, i)
			}
		}
		for some := range slices.Chunk(peeks, step) {
			if err := e.limiter.Decide(ctx, some); err != nil {
				return nil, err
			}
		}
		for i := range peeks {
			switch v := &peeks[i].Verdict; {
			case v.Fallback:
				return nil, fmt.Errorf("%w: the account's usage cannot be read", ledger.ErrUnavailable)
			case v.ResetAfter > 0:
				ends[places[i]] = accounts.DateOf(time.UnixMicro(v.At).Add(v.ResetAfter).In(months.Config().Timezone))
			}
		}
	}
	return ends, nil
}
