// Package upstream is a policy's upstreams, checked and ready to use: which one a request
// is for, who may reach it, and the headers that it is sent.
package upstream

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/request/pathmatch"
	"github.com/stint/stint/internal/request/preflight"
	"github.com/stint/stint/internal/request/teams"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
)

// An Upstream is one service that the gateway sends requests to.
type Upstream struct {
	Name string
	At   mistake.Place
	// When is empty for every request.
	When        match.List
	URL         *url.URL
	RewriteHost bool
	Headers     []Header
	// Credentials name the caller's headers that it is not sent.
	Credentials []string
	// SignedInOnly refuses anonymous callers.
	SignedInOnly bool
	// AskUsage has a chat stream or a transcription report its usage, whether or not the caller asks.
	AskUsage bool
	// Teams keeps apart those who share its secret. It is nil where nothing does.
	Teams *teams.Account
}

// A List is in the policy's order.
type List []*Upstream

// A Refusal is why a request goes to no upstream.
type Refusal struct {
	Code   stint.Code
	Answer stint.Answer
}

var (
	// NoMatch is for a request that no upstream matches, where there is none to take the rest.
	NoMatch = &Refusal{stint.CodeNoUpstream, stint.Answer{Message: "No service is here."}}

	unclear = &Refusal{stint.CodeUnclearRoute, stint.Answer{
		Message: "This request can be read in several ways, which lead to different services. Send a clean path in the right case, and each field once.",
	}}
	challenge = map[string]string{"Www-Authenticate": "Bearer"}
	anonymous = &Refusal{stint.CodeUnauthenticated, stint.Answer{Message: "This service needs a valid API key or token.", RefusalHeaders: challenge}}
	unsayable = &Refusal{stint.CodeUnauthenticated, stint.Answer{
		Message: "The caller's identity has a control character, or a space at one end, so it cannot be passed on.", RefusalHeaders: challenge,
	}}
	echo = &Refusal{stint.CodeBlocked, stint.Answer{Message: "TRACE is not passed to this service."}}
)

type scratch struct {
	view match.View
	path pathmatch.Readings
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Choose finds the first upstream that matches a request whose caller is known. The index is
// -1 if none does, or if that is unclear. With a refusal, the request must not be sent.
func (l List) Choose(r *stint.Request, bodyLimit int) (index int, refusal *Refusal) {
	s := scratches.Get().(*scratch)
	defer func() {
		s.view.ForgetBody()
		s.view.Reset(nil)
		scratches.Put(s)
	}()
	s.view.Reset(r)
	s.view.BodyLimit, s.view.Withheld = bodyLimit, false
	s.path.Set(r.Path)
	for i, u := range l {
		switch holds, doubt := u.When.Verdict(&s.view, &s.path); {
		case holds || len(u.When) == 0:
			return i, u.refusal(&s.view)
		case doubt:
			return -1, unclear
		}
	}
	return -1, nil
}

// TurnsAway reports whether a request is sure to be refused as anonymous. It reads no body.
func (l List) TurnsAway(r *stint.Request) bool {
	view := match.View{Request: r, Withheld: true}
	var path pathmatch.Readings
	path.Set(r.Path)
	for _, u := range l {
		switch holds, doubt := u.When.Verdict(&view, &path); {
		case doubt || view.Wanted:
			return false
		case holds || len(u.When) == 0:
			return u.Withholds(r) && !preflight.Is(r)
		}
	}
	return false
}

// echoes matches the methods that answer with the request's own headers, however they are asked for.
var echoes = func() match.List {
	c := match.Condition{Field: match.Field{Kind: match.Method}}
	_, _ = c.Add(http.MethodTrace, match.Restricting), c.Add("TRACK", match.Restricting) // both are valid
	return match.List{{Conditions: []match.Condition{c}}}
}()

func (u *Upstream) refusal(v *match.View) *Refusal {
	if u.Withholds(v.Request) && !preflight.Is(v.Request) {
		return anonymous
	}
	if u.HasSecret() {
		v.Withheld = true // an upload is not held back to look for an override in its form
		if echoes.Holds(v, match.Restricting) {
			return echo
		}
	}
	for i := range u.Headers {
		if !u.Headers[i].canCarry(&v.Identity) {
			return unsayable
		}
	}
	return nil
}

// Withholds reports whether the upstream's secrets are kept from a request. Only a CORS
// preflight is sent without them: a browser never signs that in.
func (u *Upstream) Withholds(r *stint.Request) bool {
	return u.SignedInOnly && r.Identity == stint.Identity{}
}

// HasSecret reports whether any of the headers is one.
func (u *Upstream) HasSecret() bool {
	for i := range u.Headers {
		if u.Headers[i].Secret {
			return true
		}
	}
	return false
}

// SealWith has teams' seals made from the upstream's secrets, once those are read. The ledger keeps earlier keys.
func (u *Upstream) SealWith(l ledger.Ledger) {
	var secrets []string
	for i := range u.Headers {
		if u.Headers[i].Secret {
			secrets = append(secrets, u.Headers[i].literals...)
		}
	}
	if slices.Sort(secrets); u.Teams != nil {
		u.Teams.SetSecret(strings.Join(secrets, "\n"), l)
	}
}

// Sets reports whether a server could take a name for that of one of the headers.
func (u *Upstream) Sets(name string) bool {
	for i := range u.Headers {
		if SameName(u.Headers[i].Name, name) {
			return true
		}
	}
	return false
}

// Drops reports whether a header that the caller sent is kept from the upstream.
func (u *Upstream) Drops(name string) bool {
	return u.Sets(name) || slices.ContainsFunc(u.Credentials, func(c string) bool { return SameName(c, name) })
}

// Reveals reports whether text has a secret in it.
func (u *Upstream) Reveals(text string) bool {
	for i := range u.Headers {
		if slices.ContainsFunc(u.Headers[i].spellings, func(s string) bool { return len(s) >= len(mask) && strings.Contains(text, s) }) {
			return true
		}
	}
	return false
}

// Redact takes the secrets out of text.
func (u *Upstream) Redact(text string) string {
	for i := range u.Headers {
		for _, s := range u.Headers[i].spellings {
			text = strings.ReplaceAll(text, s, mask)
		}
	}
	return text
}
