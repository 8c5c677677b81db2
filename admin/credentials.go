package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stint/stint/internal/httpx/jsonapi"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/match"
)

// People paste credentials wherever there is a field, and endpoints log, list, store and quote
// what they are given. So every call passes through one sieve, before any endpoint sees it.
// The sieve reads the URL and all the text in the body. In a match, where a credential can
// only mean one thing, it puts that in its place: a key's name, or a digest.
// Anywhere else it refuses the call, so an endpoint that is added later is safe too.

// takesCredentials has the fields whose endpoints expect a credential, and keep only its digest.
var takesCredentials = map[string][]string{
	"/api/usage": {"key"}, "/api/reset": {"key"}, "/api/credit": {"key"}, "/api/lift": {"what"}, "/api/keys": {"key"},
	"/api/temporary": {"key", "note"}, "/api/preview": {"key", "note"},
}

type sieve struct {
	ctx    context.Context
	config *Config
	engine *engine.Engine // nil without a policy
}

func (h *Handler) keepCredentialsOut(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g := sieve{ctx: r.Context(), config: &h.config}
		if h.config.Policy != nil {
			g.engine = engine.Of(h.config.Policy)
		}
		if g.inURL(r.URL.EscapedPath() + "?" + r.URL.RawQuery) {
			misplaced("the URL").Write(w)
			return
		}
		screened := r.WithContext(r.Context())           // a copy: net/http inspects the body of its own
		isImport := r.URL.Path == "/api/accounts/import" // the engine screens its lines as they come
		if !isImport && r.ContentLength != 0 && r.ContentLength <= api.MaxBody {
			if refusal := g.screenBody(screened); refusal != nil {
				refusal.Write(w)
				return
			}
		}
		next.ServeHTTP(w, screened)
	})
}

// screened answers /api/screen, by which a client asks whether a URL is safe to send through proxies. The sieve has found any credential.
func (h *Handler) screened(r *http.Request) (any, error) {
	var asked adminapi.Screen
	if err := api.Decode(r, &asked); err != nil {
		return nil, err
	}
	return struct{}{}, h.doubt(r, textsInURL(asked.URL)...)
}

type readCloser struct {
	io.Reader
	io.Closer
}

func misplaced(place string) *jsonapi.Error {
	return credentialError(fmt.Errorf("%s %w", place, engine.ErrCredential))
}

func credentialError(err error) *jsonapi.Error {
	return &jsonapi.Error{Status: http.StatusBadRequest, Code: adminapi.CodeCredential, Message: err.Error()}
}

// ownToken returns the admin API's token that is in text, or "".
func (g sieve) ownToken(text string) string {
	return identity.SecretIn(text, g.config.Token, g.config.ReadToken)
}

func (g sieve) find(text string) (identity.Credential, bool) {
	if token := g.ownToken(text); token != "" {
		return identity.Credential{Secret: token}, true
	}
	if g.engine == nil {
		secret := identity.ShapedCredential(text)
		return identity.Credential{Secret: secret}, secret != ""
	}
	return g.engine.FindCredential(g.ctx, text)
}

func (g sieve) has(text string) bool {
	_, found := g.find(text)
	return found
}

func (g sieve) inURL(text string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("/?&", r) }), func(part string) bool {
		inPath, _ := url.PathUnescape(part) // empty if it is badly escaped
		inQuery, _ := url.QueryUnescape(part)
		return inPath != part && g.has(inPath) || inQuery != inPath && g.has(inQuery)
	}) || g.has(text)
}

// screenBody gives the request a body with no credential in it, or else returns the refusal.
func (g sieve) screenBody(r *http.Request) *jsonapi.Error {
	data, _ := io.ReadAll(io.LimitReader(r.Body, api.MaxBody+1)) // the endpoint meets any error again, and reports it
	r.Body = readCloser{io.MultiReader(bytes.NewReader(data), r.Body), r.Body}
	if len(data) > int(api.MaxBody) {
		return nil // it is refused unread
	}
	var body any
	decoder := json.NewDecoder(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop)))
	decoder.UseNumber()
	if decoder.Decode(&body) != nil {
		return nil // the error quotes one character at most
	}
	s := screening{sieve: g, expected: takesCredentials[r.URL.Path]}
	body = s.walk(body, nil)
	if s.place != "" {
		return misplaced(s.place)
	}
	if s.rewritten && !decoder.More() {
		data, _ = json.Marshal(body) // it came from JSON
		r.Body, r.ContentLength = readCloser{bytes.NewReader(data), r.Body}, int64(len(data))
	}
	return nil
}

// A screening is a walk through one JSON body.
type screening struct {
	sieve
	expected  []string // the fields that take a credential
	rewritten bool
	place     string // of a credential that nothing can stand in for
}

// walk returns the value with its credentials replaced. The path has the names of the fields above it.
func (s *screening) walk(value any, path []string) any {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if s.has(name) {
				s.place = "the name of a field"
			} else {
				value[name] = s.walk(value[name], append(path, name))
			}
		}
	case []any:
		for i := range value {
			value[i] = s.walk(value[i], path)
		}
	case string:
		text, ok := s.replace(value, path)
		if !ok {
			s.place = fmt.Sprintf("%.80s", strings.Join(append([]string{"the body"}, path...), " > "))
		}
		s.rewritten = s.rewritten || text != value
		return text
	}
	return value
}

func (s *screening) replace(text string, path []string) (safe string, ok bool) {
	field := ""
	if len(path) > 0 {
		field = strings.ToLower(path[len(path)-1])
	}
	switch {
	case len(path) == 1 && slices.Contains(s.expected, field):
		return text, field == "note" || s.ownToken(text) == ""
	case len(path) == 1 && field == "url":
		return text, !s.inURL(text)
	}
	c, found := s.find(text)
	if !found {
		return text, true
	}
	if len(path) < 2 || !strings.EqualFold(path[0], "match") {
		return "", false
	}
	if field == "api_key" && c.Holder.Name != "" && strings.TrimSpace(text) == c.Secret {
		return strings.ReplaceAll(c.Holder.Name, "*", `\*`), true
	}
	f, err := match.ParseBy(path[len(path)-2] + ":" + path[len(path)-1])
	if err != nil || f.Secrecy == match.Public || strings.Contains(text, "*") {
		return "", false
	}
	return match.Mask(f.Normal(text)), true
}
