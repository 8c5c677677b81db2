// Package identity finds out who is calling, from sources that a caller cannot
// forge: the application, an authenticating proxy, a signed token or an API key.
//
// It refuses nobody. A credential that is missing or bad makes the caller
// anonymous. Of a credential only its SHA-256 is kept, and none is ever logged.
package identity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/textproto"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint"
)

const (
	// maxName bounds a user, org, plan or key name, in bytes.
	maxName = 256
	// maxWords is how many words of a header are tried as credentials, besides its last.
	maxWords = 4

	defaultKeyHeader, defaultTokenHeader = "X-API-Key", "Authorization"
)

// Config names the sources of identity. A nil source is not used.
type Config struct {
	JWT     *JWTConfig
	APIKeys *APIKeysConfig
	Headers *HeadersConfig

	// ForModels says that callers use the SDKs of language models.
	ForModels bool
	// Dir is where relative file names start.
	Dir string
	// StateDir is where a fetched key set is saved for the next start. With none, it is not.
	StateDir string
	// NamesPlan, if set, reports whether the policy has any use for a plan.
	NamesPlan func(string) bool
	// Stored, if set, says who holds an API key that is in no file, by its hash.
	Stored func(context.Context, [sha256.Size]byte) Holder
	// Clock dates tokens and keys. The default is time.Now.
	Clock func() time.Time
	// Log is told of trouble with tokens and key sets. The default is slog's.
	Log *slog.Logger
	// Previous is the resolver that this one replaces. Its fetched keys carry
	// over, so that a reload works while the identity provider is down. So do its
	// API keys, until [Resolver.Reload] revokes those that have left the file.
	Previous *Resolver
}

// Files are the files that [New] reads. After a change to one, call [Resolver.Reload].
func (c Config) Files() (paths []string) {
	if c.JWT != nil {
		paths = slices.Concat(c.JWT.SecretFile, c.JWT.PublicKeyFile)
	}
	if c.APIKeys != nil && c.APIKeys.File != "" {
		paths = append(paths, c.APIKeys.File)
	}
	for i, name := range paths {
		paths[i] = c.locate(name)
	}
	return paths
}

// CredentialHeaders name the headers that tokens and API keys are read from.
func (c Config) CredentialHeaders() (names []string) {
	if c.APIKeys != nil {
		names = append(names, cmp.Or(c.APIKeys.Header, defaultKeyHeader))
	}
	if c.ReadsSDKKeys() {
		names = append(names, sdkHeaders...)
	}
	if c.JWT != nil {
		names = append(names, cmp.Or(c.JWT.Header, defaultTokenHeader))
		if c.JWT.Cookie != "" {
			names = append(names, "Cookie")
		}
	}
	return names
}

func (c Config) locate(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.Dir, name)
}

// A Resolver turns requests into identities. It is safe for concurrent use.
type Resolver struct {
	headers *proxyHeaders
	tokens  *tokens
	apiKeys *apiKeys
}

// New checks the configuration and reads its files. It uses no network: a key
// set is fetched when the first token comes, or at [Resolver.Ready].
func New(config Config) (*Resolver, error) {
	if config.Clock == nil {
		config.Clock = time.Now
	}
	config.Log = cmp.Or(config.Log, slog.Default())
	r := &Resolver{}
	var err error
	if c := config.Headers; c != nil {
		r.headers, err = newProxyHeaders(*c)
		if err != nil {
			return nil, fmt.Errorf("headers: %w", err)
		}
	}
	if config.APIKeys != nil {
		r.apiKeys, err = newAPIKeys(config)
		if err != nil {
			return nil, fmt.Errorf("api_keys: %w", err)
		}
	}
	if c := config.JWT; c != nil {
		r.tokens, err = newTokens(config)
		if err != nil {
			return nil, fmt.Errorf("jwt: %w", err)
		}
	}
	return r, nil
}

// A Doubt says that an anonymous caller sent a token which the application may accept.
// To count that caller by its address alone would let it escape its own limits.
type Doubt struct {
	// Holder is whom a token names that is well signed, but has just expired, is not quite
	// valid yet, or has a name that is too long. It is for counting, and signs nobody in.
	Holder stint.Identity
	// Unchecked says that a signature's turn to be checked did not come in time: see [floodGuard].
	Unchecked bool
}

// Resolve returns the identity from the first source that has one: the context,
// the request's own field, a proxy's headers, a token, an API key. Sources are
// not mixed, so that a caller cannot combine one account's name with another's
// plan. Only APIKey is filled in whatever the source. Set the request's Client first.
func (r *Resolver) Resolve(ctx context.Context, request *stint.Request) (stint.Identity, Doubt) {
	var doubt Doubt
	var anonymous stint.Identity
	id, _ := stint.IdentityFrom(ctx)
	if id == anonymous {
		id = request.Identity
	}
	if id == anonymous && r.headers != nil {
		id = r.headers.identify(request)
	}
	if id == anonymous && r.tokens != nil {
		id = r.tokens.identify(ctx, request, &doubt)
	}
	if id.APIKey == "" && r.apiKeys != nil {
		owner := r.apiKeys.identify(ctx, request)
		if id == anonymous {
			id = owner
		}
		id.APIKey = owner.APIKey
	}
	if id != anonymous {
		return id, Doubt{}
	}
	return id, doubt
}

// Reload reads the files again. The API keys and the keys for tokens change apart,
// and either stays as it was if it has an error, less the API keys that were deleted.
// Revoking one takes a second. Calls must not overlap.
func (r *Resolver) Reload() error {
	var forTokens, forKeys error
	if r.tokens != nil {
		forTokens = r.tokens.reload()
	}
	if r.apiKeys != nil {
		forKeys = r.apiKeys.reload()
	}
	return errors.Join(forTokens, forKeys)
}

// Ready reports whether there is a key set, if one is needed. It starts the first
// fetch, and does not wait for it.
func (r *Resolver) Ready() bool {
	return r.tokens == nil || r.tokens.remote == nil || r.tokens.remote.current() != nil
}

// Excuses reports whether a request that has just been resolved may lack a user only
// because the key set could not be fetched. Such a caller must not be punished.
func (r *Resolver) Excuses(request *stint.Request) bool {
	return request.Identity.User == "" && r.tokens != nil && r.tokens.remote.behind() && r.tokens.sent(request)
}

// SentUnknownKey reports whether a request that has just been resolved has an API key that was not recognised.
func (r *Resolver) SentUnknownKey(request *stint.Request) bool {
	return r.apiKeys != nil && request.Identity.APIKey == "" && len(r.apiKeys.sent(request)) > 0
}

// SentNewKey reports whether a request has an API key with the shape of those that [NewKey] makes.
func (r *Resolver) SentNewKey(request *stint.Request) bool {
	return r.apiKeys != nil && slices.ContainsFunc(r.apiKeys.sent(request), HasNewKey)
}

// Close stops fetching keys. Resolve goes on working with those it has.
func (r *Resolver) Close() {
	if r.tokens != nil && r.tokens.remote != nil {
		r.tokens.remote.close()
	}
}

var toSpaces = strings.NewReplacer(",", " ", "\t", " ")

// firstVerified is the identity of the first good credential in lines. Each
// word is tried, because applications differ in which one they read. If one
// accepted a credential that Stint missed, its user would escape per-user limits.
func firstVerified(lines []string, verify func(string) stint.Identity) stint.Identity {
	var anonymous stint.Identity
	tried, last := 0, ""
	for _, line := range lines {
		if strings.Contains(line, ",") || strings.Contains(line, "\t") {
			line = toSpaces.Replace(line)
		}
		for word := range strings.SplitSeq(line, " ") { // many times as fast as FieldsFuncSeq: see BenchmarkCachedToken
			if word == "" {
				continue
			}
			tried++
			if tried > maxWords {
				last = word
			} else if id := verify(word); id != anonymous {
				return id
			}
		}
	}
	if last == "" {
		return anonymous
	}
	return verify(last)
}

// headerName checks a setting that names a header, and makes it canonical.
func headerName(setting, name string) (string, error) {
	if strings.ContainsFunc(name, func(r rune) bool { return !isGraphicASCII(r) || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }) {
		return "", fmt.Errorf("%s: this is not a header's name; write the name alone, as in X-Api-Key", setting)
	}
	return textproto.CanonicalMIMEHeaderKey(name), nil
}

func isGraphicASCII(r rune) bool { return r > ' ' && r <= '~' }
