package engine

import (
	"net/http"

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

// billFor is the cost of work that is done. If that lacks a price it is too late to refuse it, so the
// operator is told, and further calls like it are refused. A call with no caller is only logged.
func (e *Engine) billFor(v *version, r *rule.Rule, used llmusage.Usage, like func() likeCalls) int64 {
	if r.Money && v.Prices != nil {
		if remedy := v.Prices.Lacks(used); remedy != "" && v.unpriced.add(like(), remedy) {
			e.Log().Error("a call to a model used something that has no price, and was charged without it; "+remedy, "rule", r.Name)
		}
	}
	return v.costOfUsage(r, used)
}

// estimateOf reads a request once, however many rules it meets.
func (a *admission) estimateOf(r *stint.Request) *llmusage.Estimate {
	if a.estimated != r {
		a.estimate, a.estimated = llmusage.EstimateOf(r), r
		a.call.caller = bodybuffer.Caller(r)
	}
	return &a.estimate
}

var undecodedBody = stint.Ticket{Code: stint.CodeUnclearBody, Answer: &stint.Answer{
	Status: http.StatusUnsupportedMediaType, Message: "This call cannot be priced, as its Content-Encoding is not supported. Send it plain or as gzip.",
}}

var uncappedTools = stint.Ticket{Code: stint.CodeBlocked, Answer: &stint.Answer{
	Message: "A batch does not report its uses of tools, which have a fee. Set max_tool_calls in each call that offers one; that many uses are charged.",
}}

// refusesUnpriced refuses a call that asks for something which a rule in money would undercharge, and reports whether it did.
func (a *admission) refusesUnpriced(c *Call, r *rule.Rule, key string) bool {
	prices := a.policy.Prices
	if prices == nil || c.Mode == stint.Force || c.HasCost && c.Money || !a.changes.overOf(r).Refuses() {
		return false
	}
	var asked, uncapped llmusage.Usage
	var shown string
	if c.Usage != nil {
		asked = usageOfModel(c.Usage)
	} else if e := a.estimateOf(c.Request); e.Undecoded() {
		a.refuse(c, r.Name, key, undecodedBody, stint.Never)
		return true
	} else if !a.isFree(r) {
		e.VetRest(func(whole llmusage.Usage) *bodybuffer.Failure {
			if remedy := prices.Lacks(whole); remedy != "" {
				return bodybuffer.Refusal(unpricedRefusal(r, asksForUnpriced, remedy))
			}
			return nil
		})
		if !e.AwaitsModel() {
			asked = e.Asked()
		}
		uncapped = e.Uncapped()
		shown = a.policy.unpriced.remedyFor(a.call.caller, e)
	}
	asked.Also = c.session
	switch remedy := prices.Lacks(asked); {
	case remedy != "":
		a.refuse(c, r.Name, key, unpricedRefusal(r, asksForUnpriced, remedy), stint.Never)
	case shown != "":
		a.refuse(c, r.Name, key, unpricedRefusal(r, usedUnpriced, shown), stint.Never)
	case uncapped.Uses != llmusage.Uses{} && prices.Cost(uncapped) > 0:
		a.refuse(c, r.Name, key, uncappedTools, stint.Never)
	default:
		return false
	}
	return true
}

const (
	asksForUnpriced = "This call asks for something that has no price, so it cannot be charged to a budget."
	usedUnpriced    = "An earlier call like this one used something that has no price, so this one cannot be charged to a budget."
)

func unpricedRefusal(r *rule.Rule, why, remedy string) (t stint.Ticket) {
	t.Rule, t.RetryAfter, t.Code = r.Name, stint.Never, stint.CodeBlocked
	t.Answer = &stint.Answer{Status: http.StatusForbidden, Message: why + " To allow it, " + remedy + " in Stint's policy."}
	return t
}
