package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint"
)

const (
	maxTokenSize = 16 << 10
	// leeway allows for the issuer's clock.
	leeway = 5 * time.Second
	// countsFor is the leeway within which a token still counts against its user. It is twice
	// the most that frameworks allow by default, which is ASP.NET Core's.
	countsFor = 10 * time.Minute
	// anyAudience is the audience setting that accepts every token.
	anyAudience = "*"
	// algEd25519 is RFC 9864's name for EdDSA on that curve. The library lacks it, and
	// registering it would change what the rest of the program accepts.
	algEd25519 = "Ed25519"
)

// JWTConfig says how to verify signed tokens. It needs at least one key, and
// takes several so that they can be rotated.
type JWTConfig struct {
	// Secrets for HMAC: as text, or named by a variable or a file.
	Secret, SecretEnv, SecretFile []string
	// Public keys or certificates in PEM: as text, or named by a file.
	PublicKey, PublicKeyFile []string
	// JWKSURL is where the issuer publishes its keys.
	JWKSURL string

	// Issuer, if set, must equal a token's.
	Issuer string
	// Audience must hold one of a token's, or "*". It is required with JWKSURL,
	// as a provider's keys also sign the tokens of other people's applications.
	Audience []string

	// Header carries the token, after an optional scheme. The default is
	// Authorization. Cookie names a cookie to try as well.
	Header, Cookie string
	// User, Org and Plan name claims; dots lead into objects. User defaults to sub.
	User, Org, Plan string
}

// The reasons that a token is not accepted. They are logged, so none quotes it.
var (
	errMalformed  = errors.New("it is not a JWT")
	errNoUser     = errors.New("its user claim is missing")
	errLongName   = errors.New("its user, org or plan is over 256 bytes")
	errUnknownKey = errors.New("no key fits its algorithm and key id")
	errFlood      = errors.New("its address sent too many bad signatures")
)

// toRawURLBase64 converts the other forms of base64 that some libraries accept in a signature.
var toRawURLBase64 = strings.NewReplacer("=", "", "+", "-", "/", "_")

// tokens identifies callers by JWT.
type tokens struct {
	header, cookie string
	claims         [3]string // of the user, org and plan
	namesPlan      func(string) bool
	parser         *jwt.Parser
	validator      *jwt.Validator
	lenient        *jwt.Validator // with countsFor as its leeway
	check          func(method jwt.SigningMethod, signed string, signature []byte, key any) error
	readLocal      func() (*keySet, error)
	local          atomic.Pointer[keySet] // the keys that do not come from a URL
	remote         *remoteKeys            // nil without a URL

	clock  func() time.Time
	log    *slog.Logger
	logged atomic.Int64 // the minute of the last line
	cache  tokenCache
	guard  floodGuard
}

func newTokens(all Config) (*tokens, error) {
	config := *all.JWT
	options := []jwt.ParserOption{jwt.WithTimeFunc(all.Clock), jwt.WithLeeway(leeway), jwt.WithIssuer(config.Issuer)}
	if len(config.Audience) > 0 && !slices.Contains(config.Audience, anyAudience) {
		options = append(options, jwt.WithAudience(config.Audience...))
	}
	t := &tokens{
		cookie:    config.Cookie,
		claims:    [3]string{cmp.Or(config.User, "sub"), config.Org, config.Plan},
		parser:    jwt.NewParser(jwt.WithJSONNumber(), jwt.WithPaddingAllowed()), // AWS's load balancer pads
		namesPlan: all.NamesPlan,
		readLocal: func() (*keySet, error) { return loadKeys(config, all.locate) },
		validator: jwt.NewValidator(options...),
		lenient:   jwt.NewValidator(append(options, jwt.WithLeeway(countsFor))...),
		check:     jwt.SigningMethod.Verify,
		clock:     all.Clock,
		log:       all.Log,
		guard:     floodGuard{lane: make(chan struct{}, 1)},
	}
	var err error
	t.header, err = headerName("header", cmp.Or(config.Header, defaultTokenHeader))
	if err != nil {
		return nil, err
	}
	if err := t.reload(); err != nil {
		return nil, err
	}
	switch {
	case config.JWKSURL == "" && len(t.local.Load().keys) == 0:
		return nil, errors.New("there is no key to verify tokens with; set jwks_url, public_key_file or secret_env")
	case config.JWKSURL == "":
		return t, nil
	case len(config.Audience) == 0:
		return nil, errors.New(`jwks_url needs audience, or tokens that the provider issued for other applications would pass; name yours, or write audience: "*"`)
	}
	t.remote, err = newRemoteKeys(config.JWKSURL, all.Log)
	if err != nil {
		return nil, err
	}
	if old := all.Previous; old != nil && old.tokens != nil {
		t.remote.inherit(old.tokens.remote)
	}
	if all.StateDir != "" {
		t.remote.restore(all.StateDir)
	}
	return t, nil
}

// reload reads the local keys. After an error the old ones stay.
func (t *tokens) reload() error {
	keys, err := t.readLocal()
	if err == nil && !reflect.DeepEqual(keys, t.local.Load()) { // a new set empties the token cache
		t.local.Store(keys)
	}
	return err
}

func (t *tokens) identify(ctx context.Context, r *stint.Request, doubt *Doubt) stint.Identity {
	var giveUp time.Time
	return t.firstOf(r, func(token string) stint.Identity {
		v, err := t.lookUp(ctx, r, token, &giveUp)
		doubt.Unchecked = doubt.Unchecked || errors.Is(err, errFlood)
		if v.onlyCounts {
			doubt.Holder = cmp.Or(doubt.Holder, v.identity)
			return stint.Identity{}
		}
		return v.identity
	})
}

// sent reports whether the request has something that could be a token.
func (t *tokens) sent(r *stint.Request) (found bool) {
	t.firstOf(r, func(text string) stint.Identity {
		found = found || couldBeToken(text)
		return stint.Identity{}
	})
	return found
}

func couldBeToken(text string) bool {
	return len(text) <= maxTokenSize && strings.Count(text, ".") == 2
}

// firstOf tries the header's words and then the cookie's, until verify accepts one.
func (t *tokens) firstOf(r *stint.Request, verify func(string) stint.Identity) stint.Identity {
	id := firstVerified(r.Header(t.header), verify)
	if id.User != "" || t.cookie == "" {
		return id
	}
	var values []string
	for _, cookie := range (&http.Request{Header: http.Header{"Cookie": r.Header("Cookie")}}).CookiesNamed(t.cookie) {
		values = append(values, cookie.Value)
	}
	return firstVerified(values, verify)
}

// lookUp returns why a token was not accepted only if that is news. For giveUp, see [floodGuard.enter].
func (t *tokens) lookUp(ctx context.Context, r *stint.Request, token string, giveUp *time.Time) (verdict, error) {
	if !couldBeToken(token) {
		return verdict{}, nil // perhaps an API key
	}
	digest := hashOf(token)
	now, keys := t.clock(), t.remote.current()
	if v, ok := t.cache.get(digest); ok && v.keys == keys && v.local == t.local.Load() && v.holdsAt(now, countsFor) {
		return v.at(now), nil
	}
	v, err := t.verify(ctx, r, token, giveUp)
	if v.local != nil { // a bad signature too, so that a client that repeats one does not trip the guard for its neighbours
		t.cache.put(digest, v)
	}
	if minute := now.Unix() / 60; err != nil && t.logged.Swap(minute) != minute {
		t.log.InfoContext(ctx, "a token was not accepted, so its caller is anonymous (logged once a minute)", "reason", err)
	}
	return v, err
}

// verify checks the signature last, because the other checks are cheap. The verdict is zero
// unless it got that far. One that only counts comes with the reason.
func (t *tokens) verify(ctx context.Context, r *stint.Request, text string, giveUp *time.Time) (verdict, error) {
	claims := jwt.MapClaims{}
	dot := strings.LastIndexByte(text, '.')
	signed := text[:dot]
	signature, err := t.parser.DecodeSegment(toRawURLBase64.Replace(text[dot+1:]))
	token, _, parseErr := t.parser.ParseUnverified(signed+".", claims)
	if errors.Is(parseErr, jwt.ErrTokenUnverifiable) && token.Header["alg"] == algEd25519 {
		token.Method, parseErr = jwt.SigningMethodEdDSA, nil
	}
	if err != nil || parseErr != nil || token.Header["crit"] != nil {
		return verdict{}, errMalformed
	}
	id := t.identityIn(claims)
	standardize(token.Header, claims)
	flaw := t.validator.Validate(claims)
	switch {
	case flaw != nil && t.lenient.Validate(claims) != nil:
		return verdict{}, flaw
	case id.User == "":
		return verdict{}, errNoUser
	}
	for _, name := range [...]*string{&id.User, &id.Org, &id.Plan} {
		if len(*name) > maxName {
			*name, flaw = fmt.Sprintf("%x", hashOf(*name)), errLongName
		}
	}

	keyID, _ := token.Header["kid"].(string)
	v := verdict{keys: t.remote.current(), local: t.local.Load()}
	candidates := v.local.fitting(token.Method, keyID)
	if len(candidates) == 0 && len(v.keys.fitting(token.Method, keyID)) == 0 {
		v.keys = t.remote.await(ctx)
	}
	candidates = append(candidates, v.keys.fitting(token.Method, keyID)...)
	if len(candidates) == 0 {
		return verdict{}, errUnknownKey
	}
	if t.guard.floods(r.Client, t.clock()) {
		if !t.guard.enter(ctx, giveUp) {
			return verdict{}, errFlood
		}
		defer t.guard.leave(time.Now())
	}
	if !slices.ContainsFunc(candidates, func(key any) bool { return t.check(token.Method, signed, signature, key) == nil }) {
		t.guard.noteFailure(r.Client, t.clock())
		return v, jwt.ErrTokenSignatureInvalid
	}
	v.identity, v.digested = id, errors.Is(flaw, errLongName)
	v.starts, _ = claims.GetNotBefore() // the validator has read both
	v.ends, _ = claims.GetExpirationTime()
	return v.at(t.clock()), flaw
}
