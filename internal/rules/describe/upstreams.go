package describe

import (
	"fmt"
	"slices"

	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/internal/rules/upstream"
)

// upstreams need nothing of an integration: all but the gateway leave them aside.
func upstreams(p *spec.Checked) (list []Setting) {
	for i, u := range p.Upstreams {
		summary := fmt.Sprintf("%s at %s takes %s", u.Name, u.URL, u.When)
		add := func(when bool, text string) {
			if when {
				summary += "; " + text
			}
		}
		var headers []string
		for _, h := range u.Headers {
			headers = append(headers, h.Name+" from "+h.Source)
		}
		add(u.RewriteHost, "sends its own name as Host")
		add(headers != nil, "sets "+words.List(headers, "and"))
		add(u.AskUsage, "asks for usage on chat streams and transcriptions")
		add(u.Teams != nil, "keeps each team's files and stored answers from the others")
		add(u.Credentials != nil, "is not sent the caller's credentials")
		add(u.SignedInOnly, "answers anonymous callers with 401")
		add(u.HasSecret() && !u.SignedInOnly, "anonymous callers may use its secret")
		if o := p.Protections[i].Overload; o != nil {
			add(true, shedding(o))
		}
		add(p.Protections[i].Breaker != nil, "has a breaker")
		list = append(list, Setting{Name: "upstreams", Summary: summary, at: u.At})
	}
	return list
}

func (w warner) upstreams() {
	for i, u := range w.Upstreams {
		w.noSource(u.When)
		if first := slices.IndexFunc(w.Upstreams[:i], func(e *upstream.Upstream) bool { return e.When.Covers(u.When) }); first >= 0 {
			w.Add(u.At, "upstream %q gets no request, as %q comes first and matches them all; put the narrower one first", u.Name, w.Upstreams[first].Name)
		}
		if u.SignedInOnly && !w.Identity.Knows(match.Field{Kind: match.Anonymous}) {
			w.Add(u.At, "nothing under identity tells who is calling, so upstream %q answers everyone with 401; add a source, or write anonymous: allow", u.Name)
		}
		for _, h := range u.Headers {
			if h.Secret && h.Source == upstream.FromPolicy {
				w.Add(u.At, "%s looks like a credential, and is written in the policy; use {env: NAME} or {file: NAME}, which also keeps anonymous callers out", h.Name)
			}
			for _, f := range h.Parts {
				if !w.Identity.Knows(f) {
					w.Add(u.At, "nothing under identity gives %s, so %s is never sent; add a source", spec.IdentityNoun(f), h.Name)
				}
			}
		}
	}
}
