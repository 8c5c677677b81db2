package identity

import (
	"context"
	"iter"
	"regexp"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint"
)

// minWordSize is the shortest word that is tried as a key. A file can list a key that "stint apikey" would refuse.
const minWordSize = 8

// credentialShape finds what is a credential whoever issued it: one of Stint's keys,
// a JWT, a model provider's key, or a long word after Bearer.
var credentialShape = regexp.MustCompile(
	`stint_[a-z2-7]{26}\b|eyJ[\w=-]{8,}\.[\w=-]{2,}\.[\w=+/-]*|\bsk[-_][\w-]*[A-Za-z0-9]{20}[\w-]*|[Bb]earer +[\w.+/=~-]{20,}`)

// ShapedCredential returns the first part of text that has the shape of a credential, or "".
func ShapedCredential(text string) string {
	if !strings.Contains(text, "stint_") && !strings.Contains(text, "eyJ") && !strings.Contains(text, "sk") && !strings.Contains(text, "earer") {
		return "" // spares an import of a million accounts the regular expression
	}
	found := credentialShape.FindString(text)
	return found[strings.LastIndexByte(found, ' ')+1:]
}

// ConcealShapes takes out of text all that has the shape of a credential.
func ConcealShapes(text string) string {
	return credentialShape.ReplaceAllString(text, "(a credential)")
}

// SecretIn returns the first of some secrets that text has, or "". One as short as a word counts only if it stands alone.
func SecretIn(text string, secrets ...string) string {
	for _, secret := range secrets {
		if len(secret) >= 2*minWordSize && strings.Contains(text, secret) || len(secret) >= minWordSize && text == secret {
			return secret
		}
	}
	return ""
}

// maxMarks is how many punctuation marks a key may have, and still be found inside a longer word.
const maxMarks = 8

// Words yields each part of text that could be a key which was pasted into it. A key may have
// punctuation in it or beside it, so in "/a+b." the parts include "a+b" as well as "a" and "b".
func Words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if strings.Contains(text, `"`) && !strings.Contains(text, ",") && !yield(text) {
			return
		}
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isGraphicASCII(r) || r == ',' || r == '"' }) {
			for start := 0; start+minWordSize <= len(word); start++ {
				if (start == 0 || isMark(word[start-1])) && !yieldPrefixes(word[start:], yield) {
					return
				}
			}
		}
	}
}

// yieldPrefixes yields the word, and what comes before each of its first marks.
func yieldPrefixes(word string, yield func(string) bool) bool {
	if len(word) <= maxKeySize && !yield(word) {
		return false
	}
	for end, marks := 0, 0; end < min(len(word), maxKeySize+1) && marks <= maxMarks; end++ {
		if !isMark(word[end]) {
			continue
		}
		marks++
		if end >= minWordSize && !yield(word[:end]) {
			return false
		}
	}
	return true
}

// isMark leaves out the hyphen and the underscore, which most keys and names have.
func isMark(c byte) bool {
	return c != '-' && c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z')
}

// A Credential is an API key or a token that an operator has pasted.
type Credential struct {
	Secret string
	// Holder is zero if the credential names nobody. Only an API key's has a Name.
	Holder Holder
	// IsToken says that it has the form of a JWT.
	IsToken bool
}

// FindCredential returns the first credential in text: a key in the file or the store,
// even one that has expired, or else anything with the shape of one. The resolver may be nil.
func (r *Resolver) FindCredential(ctx context.Context, text string) (c Credential, found bool) {
	if r != nil && r.apiKeys != nil {
		for word := range Words(text) {
			if holder := r.apiKeys.holder(ctx, word); holder.Name != "" {
				return Credential{Secret: word, Holder: holder}, true
			}
		}
	}
	c.Secret = ShapedCredential(text)
	c.IsToken = couldBeToken(c.Secret)
	return c, c.Secret != ""
}

// Identify is FindCredential for a text that should be a credential and no more. It
// also verifies a token. Of one that it does not accept, the holder has the expiry, and
// a user only if the token still counts: see [Doubt].
func (r *Resolver) Identify(ctx context.Context, text string) (c Credential, found bool) {
	if r != nil && r.apiKeys != nil {
		if entry, listed := (*r.apiKeys.entries.Load())[hashOf(text)]; listed {
			return Credential{Secret: text, Holder: entry.Holder}, true
		}
	}
	c, found = r.FindCredential(ctx, text)
	if c.IsToken && r != nil && r.tokens != nil {
		v, _ := r.tokens.lookUp(ctx, new(stint.Request), c.Secret, new(time.Time))
		id := v.identity
		c.Holder = Holder{User: id.User, Org: id.Org, Plan: id.Plan}
		if id.User == "" || v.onlyCounts {
			c.Holder.Expires = r.tokens.claimedExpiry(c.Secret)
		}
	}
	return c, found
}

// claimedExpiry is zero if the token has none, or cannot be read.
func (t *tokens) claimedExpiry(text string) time.Time {
	claims := jwt.MapClaims{}
	_, _, _ = t.parser.ParseUnverified(text, claims)
	if expires, _ := claims.GetExpirationTime(); expires != nil {
		return expires.Time
	}
	return time.Time{}
}

// ListedHolders yields the holder of each key in the file, in no order. The resolver may be nil.
func (r *Resolver) ListedHolders() iter.Seq[Holder] {
	return func(yield func(Holder) bool) {
		if r == nil || r.apiKeys == nil {
			return
		}
		for _, entry := range *r.apiKeys.entries.Load() {
			if !yield(entry.Holder) {
				return
			}
		}
	}
}
