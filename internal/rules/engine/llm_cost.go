package engine

import (
	"net/http"
	"slices"
	"sync"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/rule"
)

// costOfUsage is what a model's usage costs under a rule with cost: llm. Both
// reservations and settlements come through here.
func (v *version) costOfUsage(r *rule.Rule, used llmusage.Usage) int64 {
	switch {
	case !r.Money:
		return used.Tokens()
	case v.Prices == nil: // a temporary limit has outlasted them
		return 0
	}
	return v.Prices.Cost(used)
}

// maxUnpricedLogs bounds what is remembered and logged of missing prices, under one policy.
const maxUnpricedLogs = 100

// billFor is the cost of work that is done. If that lacks a price it is too late to refuse it, so the operator is told, once.
func (e *Engine) billFor(v *version, r *rule.Rule, used llmusage.Usage) int64 {
	if r.Money && v.Prices != nil {
		if remedy := v.Prices.Lacks(used); remedy != "" && v.unpriced.isNew(remedy) {
			e.Log().Error("a call to a model used something that has no price, and was charged without it; "+remedy, "rule", r.Name)
		}
	}
	return v.costOfUsage(r, used)
}

// unpricedLog has the missing prices that have been logged.
type unpricedLog struct {
	mu       sync.Mutex
	remedies []string
}

func (l *unpricedLog) isNew(remedy string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.remedies) == maxUnpricedLogs || slices.Contains(l.remedies, remedy) {
		return false
	}
	l.remedies = append(l.remedies, remedy)
	return true
}

// estimateOf reads a request once, however many rules it meets.
func (a *admission) estimateOf(r *stint.Request) *llmusage.Estimate {
	if a.estimated != r {
		a.estimate, a.estimated = llmusage.EstimateOf(r), r
	}
	return &a.estimate
}

var undecodedBody = stint.Ticket{Code: stint.CodeUnclearBody, Answer: &stint.Answer{
	Status: http.StatusUnsupportedMediaType, Message: "This call cannot be priced, as its Content-Encoding is not supported. Send it plain or as gzip.",
}}

// refusesUnpriced refuses a call that asks for something which a rule in money would undercharge, and reports whether it did.
func (a *admission) refusesUnpriced(c *Call, r *rule.Rule, key string) bool {
	prices := a.policy.Prices
	if prices == nil || c.Mode == stint.Force || c.HasCost && c.Money || !a.changes.overOf(r).Refuses() {
		return false
	}
	var asked llmusage.Usage
	if c.Usage != nil {
		asked = usageOfModel(c.Usage)
	} else if e := a.estimateOf(c.Request); e.Undecoded() {
		a.refuse(c, r.Name, key, undecodedBody, stint.Never)
		return true
	} else if !a.isFree(r) {
		e.VetRest(func(whole llmusage.Usage) *bodybuffer.Failure {
			if t, lacks := unpricedRefusal(prices, r, whole); lacks {
				return bodybuffer.Refusal(t)
			}
			return nil
		})
		if !e.AwaitsModel() {
			asked = e.Usage()
		}
	}
	asked.Also = c.session
	t, lacks := unpricedRefusal(prices, r, asked)
	if lacks {
		a.refuse(c, r.Name, key, t, stint.Never)
	}
	return lacks
}

func unpricedRefusal(prices *rule.Prices, r *rule.Rule, asked llmusage.Usage) (t stint.Ticket, lacks bool) {
	remedy := prices.Lacks(asked)
	if remedy == "" {
		return t, false
	}
	t.Rule, t.RetryAfter, t.Code = r.Name, stint.Never, stint.CodeBlocked
	t.Answer = &stint.Answer{
		Status: http.StatusForbidden, Message: "This call asks for something that has no price, so it cannot be charged to a budget. To allow it, " + remedy + " in Stint's policy.",
	}
	return t, true
}
