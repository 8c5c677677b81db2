package engine

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/rules/mistake"
)

// A look-up says whether a caller can get through, and if not, why and until when.
//
//  1. Who is it? The text may be a credential, an address, or a name that an account, a key
//     or a remembered visit has. That gives a few personas: an address and an identity each.
//  2. What applies? Each rule and block that a persona alone decides, such as its org's quota.
//     Visits add those that depend on the request, such as a rule by [ip, json:email].
//  3. How do they stand? The store is asked now, so the answer is never older than the call.
//
// The steps are in lookup_caller.go, lookup_meetings.go and lookup_standing.go.

const (
	// maxOwnKeys bounds the keys of one user that are looked at.
	maxOwnKeys = 8
	// maxRefusals is how many refusals a standing lists.
	maxRefusals = 5
)

// A Query asks about a caller.
type Query struct {
	// Text is an address, a name, a credential, a key as it is shown, or any value that a rule counts by.
	Text string
	// Rule, if set, is the only rule to look at.
	Rule string
	// Plan is for a caller whose accounts have none.
	Plan string
	// History returns the remembered visits that have one of the names.
	History func(names []string) []Visit
}

// Caller is whom a look-up found.
type Caller struct {
	// Kind is what the text turned out to be: address, api_key, token, user, org or value.
	Kind    string `json:"kind"`
	Address string `json:"address,omitempty"`
	APIKey  string `json:"api_key,omitempty"`
	User    string `json:"user,omitempty"`
	Org     string `json:"org,omitempty"`
	Plan    string `json:"plan,omitempty"`
}

// The kinds of caller that are not kinds of account.
const (
	kindAddress = "address"
	kindToken   = "token"
	kindValue   = "value"
)

// Standing is the answer of a look-up.
type Standing struct {
	Caller Caller
	// Known is false if no account, key, usage or remembered request has the text.
	Known bool
	// Anonymous says that the text is a credential that is not accepted. A note says why.
	Anonymous bool
	// Causes are what refuses the caller now. The first is the one that its last refused request would be told of.
	Causes []Cause
	// Rows are the limits that the caller meets.
	Rows []Row
	// Refusals are the last few, newest first.
	Refusals []Visit
	// Exemptions says in words which ones name the caller.
	Exemptions []string
	Notes      []string
}

type lookUp struct {
	*Engine
	Standing
	subject
	query    Query
	policy   *version
	changes  changesAt
	now      time.Time
	personas []persona
	meetings []*meeting
}

// LookUp spends nothing. No credential in the query reaches the store, an error or the answer.
func (e *Engine) LookUp(ctx context.Context, q Query) (Standing, error) {
	l := &lookUp{Engine: e, query: q, subject: e.subjectOf(ctx, q.Text), policy: e.current.Load()}
	if l.secrets[0] == "" {
		return Standing{}, mistake.Invalid("the key is missing; give an address, a user, an org, an email, an API key or its name, or a token")
	}
	if q.Rule != "" {
		if _, err := l.policy.Rule(q.Rule); err != nil {
			return Standing{}, err
		}
	}
	l.findPersonas(ctx)
	l.changes, l.now = e.temporaries.current(), e.limiter.Store().Now() // after the wait for other nodes
	if err := l.findMeetings(ctx); err != nil {
		return Standing{}, err
	}
	if err := l.measure(ctx); err != nil {
		return Standing{}, err
	}
	l.findBlocks()
	l.sortCauses()
	l.noteCredential()
	l.noteSpelling()
	l.notePlan()
	return l.Standing, nil
}

func (l *lookUp) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(l.Notes, note) {
		l.Notes = append(l.Notes, note)
	}
}

func (l *lookUp) noteExpiry(what string, expires time.Time) (expired bool) {
	expired = !expires.IsZero() && !l.limiter.Store().Now().Before(expires)
	if expired {
		l.Anonymous = true
		l.note("This %s expired on %s, so its requests are anonymous and count by their address. The caller needs a new one.",
			what, expiryWords(expires))
	}
	return expired
}

func expiryWords(at time.Time) string { return at.UTC().Format("2 Jan 2006 at 15:04 UTC") }

func (l *lookUp) noteCredential() {
	sources := &l.policy.Identity
	switch c := l.credential; {
	case c.Secret == "" || c.Holder.User != "":
	case c.IsToken && sources.JWT != nil && !l.noteExpiry("token", c.Holder.Expires):
		l.Anonymous = true
		l.note("This token is not accepted, so its requests are anonymous and count by their address. Check its signature, issuer and audience.")
	case !c.IsToken && sources.APIKeys != nil && !l.Known:
		l.Anonymous = true
		l.note("This key is not one of Stint's: it is mistyped or revoked. Its requests are anonymous and count by their address.")
	}
}

// noteSpelling explains an unknown text that could never be a caller's name. It quotes none of it, since it may be a secret.
func (l *lookUp) noteSpelling() {
	if l.Known || l.text == "" || l.Caller.Kind == kindAddress {
		return
	}
	kind, _, hasSlash := strings.Cut(l.text, "/")
	if _, err := netip.ParsePrefix(l.text); err == nil {
		l.note("A range is many callers. Look up one address in it.")
	} else if hasSlash && slices.Contains(accounts.Kinds[:], accounts.Kind(kind)) {
		l.note("Leave out %s/: a look-up takes the name alone.", kind)
	} else if err := identity.CheckName(l.text); err != nil {
		l.note("If this is meant for a name, %v.", err)
	}
}

func (l *lookUp) notePlan() {
	plans := map[string]bool{}
	for _, r := range l.policy.Rules {
		for name := range r.Plans {
			plans[name] = true
		}
	}
	seen := slices.ContainsFunc(l.personas, func(p persona) bool { return !p.vague })
	switch plan := l.query.Plan; {
	case plan != "" && !l.policy.namesPlan(plan) && len(plans) > 0:
		l.note("No rule names the plan %.40q, so it gets each rule's own rate; %s.", plan, words.Suggest(plan, slices.Sorted(maps.Keys(plans))))
	case plan != "" && !l.policy.namesPlan(plan):
		l.note("No rule names the plan %.40q, or has any plans.", plan)
	case plan != "" && l.Caller.Plan != "" && l.Caller.Plan != plan:
		l.note("The account's plan, %s, wins over the one that was given.", l.Caller.Plan)
	case plan == "" && l.Known && !seen && l.Caller.Plan == "" && slices.ContainsFunc(l.meetings, func(m *meeting) bool { return m.own && len(m.rule.Plans) > 0 }):
		l.note("No account, key or recent request gives this caller's plan, so the limits assume none. Paste its key or token to be sure.")
	}
}
