package policy

import (
	"slices"
)

// Needs is a set of things that a rule must see to work, and that not every way
// into a policy has: a proxy that asks for a decision never sends the body.
type Needs uint16

// What a rule can need.
const (
	// NeedsHeaders is the request's headers and cookies.
	NeedsHeaders Needs = 1 << iota
	// NeedsBody is the request's body.
	NeedsBody
	// NeedsStatus is the response's status.
	NeedsStatus
	// NeedsResponse is the true cost: from the response, or in the outcome.
	NeedsResponse
	// NeedsEnd is being told when the request ends.
	NeedsEnd
	// NeedsIdentity is a user, org, plan or API key.
	NeedsIdentity
	// NeedsApplication is an identity that only the calling program can state.
	NeedsApplication
	// NeedsAttrs is attributes.
	NeedsAttrs

	// NeedsAll is all of them.
	NeedsAll = NeedsAttrs<<1 - 1
)

// String lists the needs in words.
func (n Needs) String() string {
	var words []string
	for i, word := range []string{
		"the request's headers", "the request's body", "the response's status", "the true cost from the response",
		"the end of the request", "the caller's identity", "an identity from the application", "attributes",
	} {
		if n&(1<<i) != 0 {
			words = append(words, word)
		}
	}
	return listed(words, "and")
}

func (f field) needs() Needs {
	switch {
	case f.identifies():
		return NeedsIdentity
	case f.inBody():
		return NeedsBody
	case f.kind == fieldHeader || f.kind == fieldCookie:
		return NeedsHeaders
	case f.kind == fieldAttr:
		return NeedsAttrs
	}
	return 0
}

// needsOf is what it takes to read the fields, given where identities come from.
func (d *document) needsOf(fields []field) (needs Needs) {
	for _, f := range fields {
		if needs |= f.needs(); f.identifies() && d.identity.application && !d.identity.provides(f) {
			needs |= NeedsApplication
		}
	}
	return needs
}

func (d *document) needsOfRule(r *rule) Needs {
	needs := d.needsOf(r.fields())
	if r.count != nil {
		needs |= NeedsStatus | NeedsEnd
	}
	return needs | map[costKind]Needs{
		costSlot:     NeedsEnd,
		costReserved: NeedsResponse | NeedsEnd,
		costLLM:      NeedsBody | NeedsResponse | NeedsEnd,
	}[r.cost.kind]
}

// A door is a way into the policy, and what it sees.
type door struct {
	name string
	sees Needs
}

// Require checks that the policy can be enforced through a door that sees only
// so much, and holds every reload to the same. The error is [Mistakes], with one
// for each rule or setting that would otherwise be ignored in silence. The door
// is named as a user would know it, such as "--decide".
func (p *Policy) Require(name string, sees Needs) error {
	p.loading.Lock()
	defer p.loading.Unlock()
	doors := append(slices.Clip(p.doors), door{name, sees})
	if err := p.current.Load().fits(doors); err != nil {
		return err
	}
	p.doors = doors
	return nil
}

func (d *document) fits(doors []door) error {
	mistakes := notes{file: d.file}
	check := func(at place, what string, needs Needs) {
		for _, door := range doors {
			if lacks := needs &^ door.sees; lacks != 0 {
				mistakes.add(at, "%s needs %s, which %s never sees; remove it, or enforce it in the middleware%s",
					what, lacks, door.name, gatewayToo(lacks))
			}
		}
	}
	for _, r := range d.rules {
		check(r.at, "rule \""+r.name+"\"", d.needsOfRule(r))
	}
	for _, s := range d.settings() {
		check(s.at, s.Name, s.Needs)
	}
	return mistakes.err()
}

func gatewayToo(lacks Needs) string {
	if lacks&(NeedsApplication|NeedsAttrs) != 0 {
		return ""
	}
	return " or the gateway"
}
