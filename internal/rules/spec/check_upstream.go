package spec

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/request/teams"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/upstream"
)

const (
	maxUpstreams = 1000 // they are tried one by one
	maxHeaders   = 64
)

// Protection is one upstream's shedder and breaker: its own settings, or else the policy's. Either may be nil.
type Protection struct {
	Overload *Overload
	Breaker  *Breaker
}

// A secret is a header's value that is still to be read.
type secret struct {
	header *upstream.Header
	from   HeaderValue
	at     mistake.Place
}

// ReadSecrets gives the upstreams' headers their secrets, and notes each that cannot be read.
// Call it before the policy is used.
func (p *Checked) ReadSecrets(notes *mistake.Notes) {
	for _, s := range p.secrets {
		text, err := s.from.read(p.File)
		if err == nil {
			err = s.header.SetSecret(s.from.Scheme, text)
		}
		if err != nil {
			notes.Add(s.at, "the secret for %s: %v", s.header.Name, err)
		}
	}
}

// upstreams comes after the policy's own overload and breaker.
func (c *checker) upstreams(given []Upstream, at cursor, p *Checked) {
	if len(given) > maxUpstreams {
		c.fail(at.item(maxUpstreams), "a policy has at most 1,000 upstreams; put a router behind Stint for more")
		return
	}
	for i := range given {
		at := at.item(i)
		u := c.upstream(&given[i], at, p)
		for _, earlier := range p.Upstreams {
			if earlier.Name == u.Name && u.Name != "" {
				c.fail(at, "the upstream %s is also named %q; give each its own name", earlier.At, u.Name)
			}
		}
		p.Upstreams, p.Protections = append(p.Upstreams, u), append(p.Protections, c.protection(&given[i], at, p))
	}
}

func (c *checker) upstream(given *Upstream, at cursor, p *Checked) *upstream.Upstream {
	u := &upstream.Upstream{Name: given.Name, At: at.place, When: c.matches(given.Match, at.field("match"), "a match", match.Favouring)}
	c.namesSomething(given.Match != nil && len(given.Match) == 0, at.field("match"), "match")
	if slices.ContainsFunc(u.When.Fields(), func(f match.Field) bool { return f.Kind >= match.Attr }) {
		c.fail(at.field("match"), "the gateway never sees attributes; match on a host, a path or a header")
	}
	if (u.Name == "" && at.field("name").node == nil || given.URL == "" && at.field("url").node == nil) && !c.misspelt[at.node] {
		c.fail(at, "an upstream needs a name and a url, as in %s", exampleUpstream)
	}
	if u.Name != "" && (len(u.Name) > 64 || !nameShape.MatchString(u.Name)) {
		c.fail(at.field("name"), "name %.80q: it goes into metrics, so use up to 64 bytes of letters, digits, spaces and _ . / -", u.Name)
	}
	if given.URL != "" {
		var err error
		if u.URL, err = upstream.ParseURL(given.URL); err != nil {
			c.fail(at.field("url"), "url: %v", err)
		}
	}

	lends := c.upstreamHeaders(given.Headers, at.field("headers"), u, p)
	switch word := normalWord(given.Anonymous); word {
	case "", "allow", "refuse":
		u.SignedInOnly = word == "refuse" || word == "" && lends
	default:
		c.fail(at.field("anonymous"), "anonymous %.80q: %s", given.Anonymous, words.Suggest(word, []string{"allow", "refuse"}))
	}
	// A CDN routes by Host, so a caller's own Host could take the secret to the caller's own site.
	u.RewriteHost = *cmp.Or(given.RewriteHost, new(u.HasSecret() && u.URL != nil && u.URL.Scheme == "https"))
	if !*cmp.Or(given.PassCredentials, new(!u.HasSecret())) {
		u.Credentials = p.Identity.CredentialHeaders()
		if u.HasSecret() { // the secret signs the request in, so these were meant for someone else
			u.Credentials = append(u.Credentials, "Authorization", "Cookie")
		}
	}
	u.AskUsage = *cmp.Or(given.AskUsage, &p.Identity.ForModels)
	for i, entry := range given.Shared {
		if err := teams.CheckShared(entry); err != nil {
			c.fail(at.field("shared").item(i), "shared %.80q: %v", entry, err)
		}
	}
	if p.Identity.ForModels && u.HasSecret() && u.URL != nil && !slices.Contains(given.Shared, teams.Everything) {
		u.Teams = teams.NewAccount(u.URL.Host, given.Shared)
	}
	return u
}

// upstreamHeaders reports whether any has a secret from a variable or a file.
func (c *checker) upstreamHeaders(given map[string]HeaderValue, at cursor, u *upstream.Upstream, p *Checked) (lends bool) {
	if len(given) > maxHeaders {
		c.fail(at, "an upstream has at most %d headers; remove some", maxHeaders)
		return false
	}
	u.Headers = make([]upstream.Header, 0, len(given)) // so that pointers into it stay good
	for _, e := range entries(given, at) {
		name := http.CanonicalHeaderKey(e.name)
		if err := settable(name, u); err != nil {
			c.fail(e.nameAt, "headers: %v", err) // the value, perhaps a secret, may have run into the name
			continue
		}
		u.Headers = append(u.Headers, upstream.Header{Name: name})
		h, v := &u.Headers[len(u.Headers)-1], e.value
		sources := len(slices.DeleteFunc([]string{v.Text, v.Env, v.File}, func(s string) bool { return s == "" }))
		_, schemeErr := match.Named(match.Header, v.Scheme)
		switch {
		case c.faulty[e.at.node]:
		case sources != 1 || v.Text != "" && v.Scheme != "":
			c.fail(e.at, "%s takes one of text, {env: NAME} and {file: NAME}", name)
		case v.Scheme != "" && schemeErr != nil:
			c.fail(e.at.field("scheme"), "scheme is one word, such as Bearer")
		case v.Text != "":
			if err := h.SetText(strings.TrimSpace(v.Text)); err != nil {
				c.fail(e.at, "%s: %v", name, err)
			}
			h.Source = cmp.Or(words.List(match.Spell(h.Parts), "and"), upstream.FromPolicy)
		default:
			h.Secret, h.Source, lends = true, "a variable", true
			if v.File != "" {
				h.Source = "a file"
			}
			p.secrets = append(p.secrets, secret{h, v, e.at.place})
		}
	}
	return lends
}

// framing are the headers that belong to a connection, or say where a message ends.
var framing = strings.Fields("Connection Keep-Alive Proxy-Connection Te Trailer Transfer-Encoding Content-Length Upgrade Expect")

func settable(name string, u *upstream.Upstream) error {
	_, err := match.Named(match.Header, name)
	switch {
	case name == "Host":
		return errors.New("Host cannot be set; write rewrite_host: true to send the host of the url") //nolint:staticcheck // a header's name
	case err != nil:
		return errors.New("that is not a header's name; write them as in " + exampleHeaders)
	case slices.ContainsFunc(framing, func(other string) bool { return upstream.SameName(name, other) }):
		return errors.New(name + " belongs to the connection, and the gateway sets it; remove it")
	case u.Sets(name):
		return errors.New(name + " is there twice; remove one")
	}
	return nil
}

func (c *checker) protection(given *Upstream, at cursor, p *Checked) Protection {
	own := Checked{Overload: p.Overload, Breaker: p.Breaker}
	if o := given.Overload; o != nil && !reflect.ValueOf(o.Priorities).IsZero() {
		c.fail(at.field("overload").field("priorities"), "priorities hold for every upstream; move them under the policy's own overload")
	}
	c.overload(given.Overload, at.field("overload"), &own)
	c.breaker(given.Breaker, at.field("breaker"), &own)
	if given.NoOverload {
		own.Overload = nil
	}
	if given.NoBreaker {
		own.Breaker = nil
	}
	return Protection{own.Overload, own.Breaker}
}
