package upstream

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/match"
)

// A Header is one that the gateway sets. Give it a value with SetText or SetSecret.
type Header struct {
	Name string // in canonical form
	// Secret says that the value must reach nobody but the upstream.
	Secret bool
	// Source says in words where the value comes from. It never has any of the value.
	Source string
	// Parts are those of the caller's identity that the value has.
	Parts []match.Field

	literals  []string // around the Parts
	spellings []string // of a secret, as an upstream might repeat it
	searched  [][]byte // those that are looked for in answers
}

// FromPolicy is the Source of a value that is written out in the policy.
const FromPolicy = "the policy"

var (
	placeholder = regexp.MustCompile(`\{\s*([\w.-]+)\s*\}`)
	variable    = regexp.MustCompile(`\$[{(]|(^|\s)\$[A-Z_]+$|\{\{`)
	parts       = map[string]match.Kind{"user": match.User, "org": match.Org, "plan": match.Plan, "api_key": match.APIKey}
)

// SetText gives the header plain text, in which {user}, {org}, {plan} and {api_key} stand for
// the caller's. No error quotes the text, which may be a credential.
func (h *Header) SetText(text string) error {
	switch {
	case variable.MatchString(text):
		return errors.New("variables are not expanded; write {env: NAME}, or {env: NAME, scheme: Bearer}")
	case strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("it has a line break or a control character; write it on one line")
	}
	for _, found := range placeholder.FindAllStringSubmatch(text, -1) {
		kind, known := parts[strings.ToLower(found[1])]
		if !known {
			return errors.New("braces stand for a part of the caller's identity; use {user}, {org}, {plan} or {api_key}")
		}
		h.Parts = append(h.Parts, match.Field{Kind: kind})
	}
	if h.Parts == nil && match.SecrecyOf(match.Header, h.Name) == match.Secret {
		h.hide(text)
	}
	h.literals = placeholder.Split(text, -1)
	return nil
}

// SetSecret gives the header a secret, after a scheme such as Bearer if there is one.
func (h *Header) SetSecret(scheme, secret string) error {
	secret = strings.TrimSpace(secret)
	switch {
	case secret == "":
		return errors.New("it is empty")
	case len(secret) > 16<<10:
		return errors.New("it is over 16 KiB, which is too long for a header")
	case strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("it has several lines, or a character that is not plain ASCII; it must be the header's value alone")
	}
	if first, _, _ := strings.Cut(secret, " "); scheme != "" && !strings.EqualFold(first, scheme) {
		secret = scheme + " " + secret
	}
	h.hide(secret)
	h.literals = []string{secret}
	return nil
}

func (h *Header) hide(value string) {
	if _, credential, hasScheme := strings.Cut(value, " "); hasScheme {
		value = strings.TrimSpace(credential)
	}
	quoted := strconv.Quote(value)
	h.Secret = true
	h.spellings = []string{value, url.QueryEscape(value), url.PathEscape(value), quoted[1 : len(quoted)-1], strings.ReplaceAll(value, "/", `\/`)}
	slices.SortStableFunc(h.spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	h.spellings, h.searched = slices.Compact(h.spellings), nil
	for _, spelling := range h.spellings {
		if len(spelling) >= len(mask) {
			h.searched = append(h.searched, []byte(spelling))
		}
	}
}

// Value is the header's value for a caller, or "" if the caller lacks a part of it.
func (h *Header) Value(id *stint.Identity) string {
	if len(h.literals) == 0 { // a secret that was not read
		return ""
	}
	value := h.literals[0]
	for i, f := range h.Parts {
		part := partOf(id, f)
		if part == "" {
			return ""
		}
		value += part + h.literals[i+1]
	}
	return value
}

// canCarry is false if the upstream would read the caller's name as another, or as further headers.
func (h *Header) canCarry(id *stint.Identity) bool {
	for _, f := range h.Parts {
		if part := partOf(id, f); strings.ContainsFunc(part, unicode.IsControl) || part != strings.TrimSpace(part) {
			return false
		}
	}
	return true
}

func partOf(id *stint.Identity, f match.Field) string {
	switch f.Kind {
	case match.User:
		return id.User
	case match.Org:
		return id.Org
	case match.Plan:
		return id.Plan
	default:
		return id.APIKey
	}
}

// SameName reports whether two names of headers may be one to a server. CGI, PHP and WSGI
// read X-Org, X_Org and X.Org alike.
func SameName(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if plainByte(a[i]) != plainByte(b[i]) {
			return false
		}
	}
	return true
}

func plainByte(c byte) byte {
	switch {
	case 'a' <= c|0x20 && c|0x20 <= 'z':
		return c | 0x20
	case '0' <= c && c <= '9':
		return c
	}
	return '-'
}

// SecretIn returns the header's secret as text spells it, or "". One that is too short to tell from a word is never found.
func (h *Header) SecretIn(text string) string {
	for _, spelling := range h.spellings {
		if len(spelling) >= 12 && strings.Contains(text, spelling) {
			return spelling
		}
	}
	return ""
}
