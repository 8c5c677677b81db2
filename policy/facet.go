package policy

import (
	"strings"

	"github.com/stint/stint"
)

// passesOver reports whether a call leaves a rule that matches it to others: it
// names another rule, or it is a facet that lacks attributes which the rule
// counts by and another facet has.
func (a *admission) passesOver(c *Call, r *rule) bool {
	if c.Rule != "" {
		return c.Rule != r.name
	}
	if !c.Facet {
		return false
	}
	missing := r.attrsMissing(c.Request)
	for i := 0; missing > 0 && i < len(a.calls); i++ {
		if other := &a.calls[i]; other.Facet && other.Request != nil && r.attrsMissing(other.Request) < missing {
			return true
		}
	}
	return false
}

// attrsMissing is how many of the attributes that the rule counts by a request lacks.
func (r *rule) attrsMissing(request *stint.Request) (count int) {
	for _, f := range r.by {
		if f.kind != fieldAttr {
			continue
		}
		var value string
		if request.Fields != nil {
			value, _ = request.Fields.Attr(f.name)
		}
		if value == "" {
			count++
		}
	}
	return count
}

// repeats reports whether an earlier facet has made the same claim in the same mode.
func (a *admission) repeats(c *Call, r *rule, key string) bool {
	if !c.Facet {
		return false
	}
	for i := range a.met {
		if m := &a.met[i]; m.rule == r && a.ops[i].Key == key && a.calls[m.call].Facet && a.calls[m.call].Mode == c.Mode {
			return true
		}
	}
	return false
}

// Keep reports whether it matters how and when a ticket from [Policy.Decide]
// ends: it holds a slot, or a cost that its outcome settles. If so, the ticket
// lets go of its requests, so that keeping it costs little memory.
func Keep(t *stint.Ticket) bool {
	var a *admission
	switch hold := t.Hold.(type) {
	case *admission:
		a = hold
	case *watching:
		a = (*admission)(hold)
	default:
		return hold != nil
	}
	open := a.inner.Hold != nil
	for i := range a.spent {
		r, mode := a.met[i].rule, a.ops[i].Mode
		open = open || (r.cost.kind != costFixed || r.count != nil) && mode != stint.Peek && mode != stint.Force
	}
	if open {
		a.view, a.calls, a.keys, a.estimated = view{}, nil, nil, nil
		for i := range a.ops {
			a.ops[i].Key = strings.Clone(a.ops[i].Key) // it may be a slice of a long header
		}
	}
	return open
}
