package llmusage

import "cmp"

const (
	// ContextStep is how finely the lengths of prompts are told apart, where a response sums several.
	ContextStep = 1000
	// maxShares bounds the memory of one response. Any more parts count as the response's own.
	maxShares = 2048
)

// shares are the parts of a response's usage that may each have a price of their own, by their model, their
// terms and the length of their prompt. Each sums some of Anthropic's iterations, or lines of a batch's results.
type shares []Usage

func samePrice(a, b *Usage) bool {
	return a.Context == b.Context && a.Model == b.Model && a.Tier == b.Tier && a.Region == b.Region
}

func (s shares) with(u Usage) shares {
	u.Context, u.Also = max(divideUp(u.PromptLength(), ContextStep), 1)*ContextStep, nil
	for i := range s {
		if samePrice(&s[i], &u) {
			s[i] = s[i].plus(u)
			return s
		}
	}
	if len(s) < maxShares {
		s = append(s, u)
	}
	return s
}

// takeFrom moves the shares that may have another price out of a whole usage, into its Also.
// The whole keeps those with the longest prompts.
func (s shares) takeFrom(whole Usage) Usage {
	for i := range s {
		whole.Context = max(whole.Context, s[i].Context)
	}
	for _, share := range s {
		share.Model, share.Tier, share.Region = cmp.Or(share.Model, whole.Model), cmp.Or(share.Tier, whole.Tier), cmp.Or(share.Region, whole.Region)
		if !samePrice(&share, &whole) {
			whole, share = whole.without(share)
			share.Also, whole.Also = whole.Also, &share
		}
	}
	if whole.Context == ContextStep && whole.prompt() <= ContextStep { // it says nothing
		whole.Context = 0
	}
	return whole
}

// An iteration is the item of Anthropic's usage.iterations that is being read.
type iteration struct {
	depth int // of its object, or 0 between items
	model string
	// before has the sums of the items that came before it in this event.
	before Usage
	shares shares
}

// end takes the sums of the event's items so far.
func (it *iteration) end(sums Usage) {
	own, _ := sums.without(it.before)
	own.Model = it.model
	*it = iteration{before: sums, shares: it.shares.with(own)}
}
