package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/stint/stint/internal/rules/match"
)

// maxDoubted bounds the texts that one call tries, since each takes a call to the store.
const maxDoubted = 64

// AnySentAsSecret reports whether callers have sent one of the texts in a secret field, such as
// header:X-Session. It passes over a text that is known as a name. History is as in a [Query].
//
// A caller can send any text in such a field, so this is a reason to ask a person, and never one to refuse a program.
func (e *Engine) AnySentAsSecret(ctx context.Context, texts []string, history func(names []string) []Visit) bool {
	l := &lookUp{Engine: e, policy: e.current.Load()}
	digestsOf := map[string][]string{}
	var names []string
	for _, text := range texts {
		if len(text) < minOpaqueSecret || match.IsMask(text) || len(digestsOf) == maxDoubted {
			continue
		}
		if digests := l.secretParts(text); len(digests) > 0 && !l.hasTerms(ctx, text) {
			digestsOf[text], names = digests, append(append(names, text), digests...)
		}
	}
	if len(names) == 0 {
		return false
	}
	visits := history(names)
	for text, digests := range digestsOf {
		if slices.ContainsFunc(visits, func(v Visit) bool { return v.isNamed(text) }) {
			continue
		}
		sent := func(c VisitClaim) bool {
			return slices.ContainsFunc(digests, func(digest string) bool { return strings.Contains(c.Key, digest) })
		}
		if slices.ContainsFunc(visits, func(v Visit) bool { return slices.ContainsFunc(v.Claims, sent) }) || e.sentAsSecret(ctx, text) {
			return true
		}
	}
	return false
}

// secretParts lists what text would be in a key, as the value of each secret field that a rule counts by.
func (l *lookUp) secretParts(text string) (parts []string) {
	s := subject{secrets: []string{text}}
	for _, r := range l.policy.Rules {
		for _, f := range r.By {
			if f.Secrecy == match.Secret {
				parts = append(parts, s.partsFor(r, f)...)
			}
		}
	}
	slices.Sort(parts)
	return slices.Compact(parts)
}
