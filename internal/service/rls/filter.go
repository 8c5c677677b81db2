package rls

import (
	"slices"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/rule"
)

// Envoy describes one request in several descriptors, and each is a call to the
// engine. As that call's filter, a descriptor keeps a rule from counting the
// request twice, or under a key that it only lacks the attributes for.
//
// A rule that matches on attr_list is different. It is about one whole descriptor,
// as a limit of envoyproxy/ratelimit is, so it counts and answers as that program does.

// A claim is one key of one rule, in the mode of the descriptor that reached it.
type claim struct {
	rule *rule.Rule
	key  string
	mode stint.Mode
}

// forWholeDescriptor reports whether r matches on attr_list, or stands for a descriptor's own limit.
func forWholeDescriptor(r *rule.Rule) bool {
	return r.Listed || r.Name == overrideName
}

// Meets leaves a rule to another descriptor that has more of the attributes it counts by.
func (d *descriptorView) Meets(r *rule.Rule) bool {
	whole := forWholeDescriptor(r)
	if whole && d.overrides() && r != d.extra { // Extra counts it instead
		if countsEachDescriptor(r) {
			d.standsInFor = r
		}
		return false
	}
	if r.Base.Unlimited {
		d.unlimited = d.unlimited || r.Answer == nil || !r.Answer.HideRemaining
	}
	missing := d.lacks(r)
	for i := 0; !whole && missing > 0 && i < len(d.question.descriptors); i++ {
		if d.question.descriptors[i].lacks(r) < missing {
			return false
		}
	}
	return true
}

func (d *descriptorView) lacks(r *rule.Rule) (count int) {
	for _, f := range r.By {
		if f.Kind == match.Attr && !d.has(f) {
			count++
		}
	}
	return count
}

// has reports whether one of the descriptor's own entries is the attribute.
func (d *descriptorView) has(f match.Field) bool {
	if f.Nth > 0 {
		_, ok := (&match.View{Request: &d.Request}).Attr(f)
		return ok
	}
	_, ok := d.entry(f.Name)
	return ok
}

// Claims is true for the first descriptor that reaches a key.
func (d *descriptorView) Claims(r *rule.Rule, key string) bool {
	q, c := d.question, claim{r, key, d.mode}
	if forWholeDescriptor(r) {
		return true
	}
	if slices.Contains(q.claimed, c) {
		return false
	}
	q.claimed = append(q.claimed, c)
	return true
}

// Adjust applies the descriptor's own limit, and the meaning of a cost of 0.
func (d *descriptorView) Adjust(r *rule.Rule, op *stint.Op) {
	if d.overrides() {
		d.override(r, op)
	}
	if d.mode == stint.Enforce || !forWholeDescriptor(r) {
		return
	}
	if d.mode == stint.Peek {
		op.Cost = 0 // it passes until the key is past its limit, and not only up to it
	}
	// A limit of 0 keeps no usage, so it cannot tell when a key is past it. A limit
	// of 1 stands in: a key is past 0 exactly when that has no room for one more.
	if op.Limit.Capacity() == 0 {
		config := op.Limit.Config()
		config.Rate.Count, config.Burst = 1, 0
		zero := op.Limit
		op.Limit = stint.NewLimit(config)
		d.standIns = append(d.standIns, standIn{op.Limit, zero})
		if d.mode == stint.Peek {
			op.Cost = 1
		}
	}
}

// A standIn is a limit of 1 that an op uses in place of a limit of 0: see Adjust.
type standIn struct{ one, zero stint.Limit }

// Decided keeps what the status and the end of a stream need to know.
func (d *descriptorView) Decided(r *rule.Rule, op *stint.Op) {
	for _, s := range d.standIns {
		if op.Limit == s.one {
			op.Limit, op.Verdict.Remaining = s.zero, 0
		}
	}
	d.decided = true
	if forWholeDescriptor(r) && (d.counted == nil || op.Decision().Stricter(d.decision)) {
		d.counted, d.decision = r, op.Decision()
	}
}
