package engine

import (
	"cmp"
	"context"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/rule"
)

// A persona is one way in which the caller shows up.
type persona struct {
	address  netip.Addr // invalid if it is not known
	id       stint.Identity
	customer customer
	// vague says that id is only a part of the identity, as for an org's members.
	vague bool
	// visit is nil for a persona that no request has shown.
	visit *Visit
	// bystander says that the visit is another caller's, and only has a key in common with this one.
	bystander bool
}

func (l *lookUp) findPersonas(ctx context.Context) {
	address := addressIn(l.text)
	if l.text != "" && !address.IsValid() && !l.hasTerms(ctx, l.text) && l.sentAsSecret(ctx, l.text) {
		l.text = "" // so that it is not sent to the store as a user's name
	}
	holder := l.credential.Holder
	visits := l.query.History(l.names(address))
	slices.SortStableFunc(visits, func(a, b Visit) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(b.Code, a.Code)) })
	if typed := l.secrets[0]; holder.User == "" && slices.ContainsFunc(visits, func(v Visit) bool { return v.isNamed(typed) }) {
		l.text, l.credential = typed, identity.Credential{} // it is a name, whatever it looks like
	}
	var holders []identity.Holder
	if l.text != "" && !address.IsValid() {
		holders = l.holdersOf(ctx, l.text, visits)
		if i := slices.IndexFunc(holders, func(h identity.Holder) bool { return h.Name == l.text }); i >= 0 {
			holder = holders[i]
			l.addHolder(holder)
		}
	}

	var bases []persona
	is := func(*Visit) bool { return false }
	switch seen := func(is func(*Visit) bool) bool {
		return l.text != "" && slices.ContainsFunc(visits, func(v Visit) bool { return is(&v) })
	}; {
	case address.IsValid():
		l.Caller.Kind, bases = kindAddress, []persona{{address: address}}
		is = func(v *Visit) bool {
			return v.Address.IsValid() && clientaddr.Key(v.Address) == clientaddr.Key(address)
		}
	case holder.Name != "":
		l.Caller.Kind, bases = string(accounts.APIKey), []persona{{id: identityOf(holder)}}
		is = func(v *Visit) bool {
			return v.Identity.APIKey == holder.Name || v.Identity.User == l.text && l.text != ""
		}
		l.noteExpiry("key", holder.Expires)
	case holder.User != "":
		l.Caller.Kind, bases = kindToken, []persona{{id: identityOf(holder)}}
		is = func(v *Visit) bool { return v.Identity.User == holder.User }
		if !holder.Expires.IsZero() && holder.Expires.Before(l.limiter.Store().Now()) {
			l.Anonymous = true
			l.note("This token expired on %s, so it signs nobody in. For 10 minutes after that, its requests still count as its user's.", expiryWords(holder.Expires))
		}
	case l.text == "":
	case seen(func(v *Visit) bool { return v.Identity.User == l.text }):
		l.Caller.Kind, is = string(accounts.User), func(v *Visit) bool { return v.Identity.User == l.text }
	case seen(func(v *Visit) bool { return v.Identity.APIKey == l.text }): // the application names it, or it is revoked
		l.Caller.Kind, is = string(accounts.APIKey), func(v *Visit) bool { return v.Identity.APIKey == l.text }
	default:
		bases = l.personasOnFile(ctx, visits, holders)
	}
	if l.Caller.Kind == "" {
		l.Caller.Kind, is = kindValue, func(*Visit) bool { return true }
	}
	l.Known = len(visits) > 0 || len(bases) > 0 && l.Caller.Kind != kindAddress
	l.addPersonas(ctx, visits, is, bases)
}

// addPersonas adds one for each visit, and then the bases unless a visit is the caller's own.
func (l *lookUp) addPersonas(ctx context.Context, visits []Visit, is func(*Visit) bool, bases []persona) {
	first := -1
	for i := range visits {
		v := &visits[i]
		p := persona{address: v.Address, id: v.Identity, visit: v, bystander: !is(v), vague: !v.Address.IsValid() && v.Identity == stint.Identity{}}
		if !p.bystander && first < 0 {
			first = i
		}
		if !p.bystander && l.Caller.Kind == string(accounts.User) {
			l.addHolder(identity.Holder{Name: p.id.APIKey})
		}
		// What the key or the token says now wins over what it said then.
		if len(bases) > 0 && bases[0].id.User != "" && p.id.User == bases[0].id.User && p.id.APIKey == bases[0].id.APIKey {
			p.id = bases[0].id
		}
		l.personas = append(l.personas, p)
	}
	if first < 0 && len(bases) > 0 {
		first, l.personas = 0, append(bases, l.personas...)
	}
	for i := range l.personas {
		p := &l.personas[i]
		p.customer = l.customerOf(ctx, l.policy, p.id)
		p.id.Plan = p.customer.plan(cmp.Or(l.query.Plan, p.id.Plan))
	}
	if first >= 0 {
		p := &l.personas[first]
		l.Caller.APIKey, l.Caller.User, l.Caller.Org, l.Caller.Plan = p.id.APIKey, p.id.User, p.id.Org, p.id.Plan
		if p.address.IsValid() {
			l.Caller.Address = p.address.String()
		}
	}
}

func identityOf(h identity.Holder) stint.Identity {
	return stint.Identity{User: h.User, Org: h.Org, Plan: h.Plan, APIKey: h.Name}
}

// addressIn reads an address, alone or as keys show it: ip:192.0.2.1, or the /64 of an IPv6 one.
func addressIn(text string) netip.Addr {
	text = strings.TrimPrefix(text, rule.MissingPrefix)
	if prefix, err := netip.ParsePrefix(text); err == nil && (prefix.IsSingleIP() || clientaddr.Key(prefix.Addr()) == text) {
		return prefix.Addr()
	}
	if strings.ContainsAny(text, ",%") { // a key of several parts
		return netip.Addr{}
	}
	return clientaddr.Parse(text)
}

// names lists all that the caller's visits may have been filed under.
func (l *lookUp) names(address netip.Addr) []string {
	names := slices.Concat(l.secrets[:1], l.users, l.keyNames)
	if address.IsValid() {
		names = append(names, clientaddr.Key(address))
	}
	for _, r := range l.policy.Rules {
		for _, f := range r.By {
			if !f.Shared() {
				names = append(names, l.partsFor(r, f)...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (l *lookUp) hasTerms(ctx context.Context, name string) bool {
	return l.customerOf(ctx, l.policy, stint.Identity{APIKey: name, User: name, Org: name}) != customer{}
}

// personasOnFile finds a user or an org among the keys and the accounts, and an org among the visits too.
func (l *lookUp) personasOnFile(ctx context.Context, visits []Visit, holders []identity.Holder) (personas []persona) {
	name, isOrg := l.text, false
	org := persona{id: stint.Identity{Org: name}, vague: true}
	if i := slices.IndexFunc(visits, func(v Visit) bool { return v.Identity.Org == name }); i >= 0 {
		l.Caller.Kind, org.id.Plan = string(accounts.Org), visits[i].Identity.Plan
		return []persona{org}
	}
	for _, holder := range holders {
		if holder.User != name {
			isOrg, org.id.Plan = true, cmp.Or(org.id.Plan, holder.Plan)
		} else if len(personas) < maxOwnKeys {
			personas = append(personas, persona{id: identityOf(holder)})
			l.addHolder(holder)
		}
	}
	switch {
	case len(personas) > 0:
		l.Caller.Kind = string(accounts.User)
	case l.isOnFile(ctx, accounts.User, name):
		l.Caller.Kind, personas = string(accounts.User), []persona{{id: stint.Identity{User: name}, vague: true}}
	case isOrg || l.isOnFile(ctx, accounts.Org, name):
		l.Caller.Kind, personas = string(accounts.Org), []persona{org}
	case l.isOnFile(ctx, accounts.APIKey, name):
		l.Caller.Kind, personas = string(accounts.APIKey), []persona{{id: stint.Identity{APIKey: name}, vague: true}}
	}
	return personas
}

// isOnFile reports whether a name of one kind has an account or usage, or a block or an exemption spells it.
func (l *lookUp) isOnFile(ctx context.Context, kind accounts.Kind, name string) bool {
	i := slices.Index(accounts.Kinds[:], kind)
	if l.policy.hasAccounts && l.book.Terms(ctx, i, name) != nil {
		return true
	}
	for _, r := range l.policy.Rules {
		if key, err := r.KeyOf([]string{name}); err == nil && countsAccounts(r, i) {
			if used, _ := l.hasUsage(ctx, target{r, key}); used { // an error comes up again when the key is measured
				return true
			}
		}
	}
	matches := slices.Concat(l.policy.Block, l.policy.Exempt)
	for _, t := range l.temporaries.list() {
		if t.rule != nil {
			matches = append(matches, t.rule.When...)
		}
	}
	return slices.ContainsFunc(matches.Conditions(), func(c match.Condition) bool { return c.Field == accountFields[i] && slices.Contains(c.Written, name) })
}

// holdersOf lists the keys that have a name as their own, their user's or their org's. Of
// those that share one name, the one that lasts longest comes first.
func (l *lookUp) holdersOf(ctx context.Context, name string, visits []Visit) (holders []identity.Holder) {
	for holder := range l.policy.resolver.ListedHolders() {
		if holder.Name == name || holder.User == name || holder.Org == name {
			holders = append(holders, holder)
		}
	}
	var stored *accounts.HashedKey
	if slices.ContainsFunc(visits, func(v Visit) bool { return v.Identity.APIKey == name }) && !l.book.Down() {
		stored, _ = l.book.Key(ctx, name) // it is surely a name, so the store may see it. After an error, the visits will do
	}
	if stored != nil {
		holders = append(holders, identity.Holder(stored.Key))
	} else if !slices.ContainsFunc(visits, func(v Visit) bool { return v.isNamed(name) }) {
		for _, key := range l.book.KeysOf(name, maxOwnKeys) {
			holders = append(holders, identity.Holder(key))
		}
	}
	end := func(h identity.Holder) int64 {
		if h.Expires.IsZero() {
			return math.MaxInt64
		}
		return h.Expires.Unix()
	}
	slices.SortFunc(holders, func(a, b identity.Holder) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(end(b), end(a)))
	})
	return holders
}

// knows reports whether a persona's value for a field is known, even if that is to have none.
func (p *persona) knows(f match.Field) bool {
	switch f.Kind {
	case match.Global:
		return true
	case match.IP:
		return p.address.IsValid()
	case match.Anonymous:
		return !p.vague || p.id.User+p.id.Org+p.id.APIKey != ""
	default:
		value, identifies := map[match.Kind]string{match.User: p.id.User, match.Org: p.id.Org, match.APIKey: p.id.APIKey, match.Plan: p.id.Plan}[f.Kind]
		return identifies && (value != "" || !p.vague)
	}
}

func (p *persona) view() *match.View {
	v := new(match.View)
	v.Reset(&stint.Request{Client: p.address, Identity: p.id})
	return v
}
