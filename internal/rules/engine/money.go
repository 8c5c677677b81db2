package engine

import (
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
)

// prices reports whether the call says what it costs under a rule.
func (c *Call) prices(r *rule.Rule) bool {
	return c.HasCost && c.Money == r.Money || c.Usage != nil && r.Cost.Kind == rule.LLM
}

// passesOver reports whether the call is a charge or a refund of something that a rule does not count.
// A count that meets a budget is an error, unless it is from Envoy, whose protocol has nothing else.
func (c *Call) passesOver(r *rule.Rule) bool {
	if c.Mode != stint.Force || !c.HasCost && c.Usage == nil || c.prices(r) {
		return false
	}
	if r.Money && c.Usage == nil && c.Filter == nil {
		c.unpriced = r
	}
	return true
}

// UnsettledMoney names the rules in money under which a ticket from [Engine.Decide] has a cost to settle.
func UnsettledMoney(t *stint.Ticket) (names []string) {
	if w, ok := t.Hold.(*watching); ok {
		for i := range w.spent {
			if r := w.claims[i].rule; r.Money && r.Cost.Kind != rule.Fixed {
				names = append(names, r.Name)
			}
		}
	}
	return names
}

// usageOfModel holds what a program reports to the bounds of what is read from a response.
func usageOfModel(u *stint.ModelUsage) llmusage.Usage {
	const longestModel = 128
	tokens := func(n int64) int64 { return min(max(n, 0), stint.MaxCount) }
	uses := llmusage.UsesOf(u.Uses)
	used := llmusage.Usage{
		Model: strings.Clone(u.Model[:min(len(u.Model), longestModel)]), Tier: llmusage.TermNamed(u.Tier), Region: llmusage.TermNamed(u.Region),
		Input: tokens(u.Input), CachedInput: tokens(u.CachedInput), Output: tokens(u.Output),
		CacheWrite: tokens(u.CacheWrite), CacheWrite1h: tokens(u.CacheWrite1h),
		AudioInput: tokens(u.AudioInput), CachedAudioInput: tokens(u.CachedAudioInput), AudioOutput: tokens(u.AudioOutput),
		ImageInput: tokens(u.ImageInput), CachedImageInput: tokens(u.CachedImageInput), ImageOutput: tokens(u.ImageOutput),
	}
	if used.Tokens() > 0 || uses != (llmusage.Uses{}) {
		used.Uses = uses.OfOneCall()
	}
	return used
}

// notMoney is the error for an amount with a $ under a rule that counts.
func notMoney(r *rule.Rule) error {
	return mistake.Invalid("the amount is money, and rule %q is a count, of %s; leave out the $", r.Name, r.Base)
}

// logNewUnits tells of each rule that a reload turns from a count into money, or back. Its limits
// then have other IDs, and its top-ups and metered periods other names, so nothing is read in the wrong unit.
func (e *Engine) logNewUnits(old, next *version) {
	if old.Checked == nil {
		return
	}
	for _, r := range next.Rules {
		if before := old.Named[r.Name]; before != nil && before.Money != r.Money && !before.Base.Unlimited && !r.Base.Unlimited {
			e.Log().Warn("a rule has changed between a count and money, so its usage starts from zero; "+
				"what was used, topped up or metered in the old unit is kept apart", "rule", r.Name, "was", before.Base.String(), "now", r.Base.String())
		}
	}
}
