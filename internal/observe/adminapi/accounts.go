package adminapi

import (
	"net/url"
	"strings"

	"github.com/stint/stint/policy"
)

// Account is the body of /api/accounts/KIND/NAME. A PUT ignores Usage and Warning,
// so that a caller may send back what it got.
type Account struct {
	policy.Account
	Usage []policy.AccountUsage `json:"usage"`
	// RevokedKeys is how many stored keys a deletion revoked.
	RevokedKeys int `json:"revoked_keys,omitempty"`
	// Warning says what is valid in the account but probably not what was meant.
	Warning string `json:"warning,omitempty"`
}

// ToppedUp is the answer to a top-up. Applied is false if its ID had been applied before.
type ToppedUp struct {
	Account
	Applied bool `json:"applied"`
}

// Accounts is a page of /api/accounts. Next is the after of the page that follows, if one does.
type Accounts struct {
	Accounts []policy.Account `json:"accounts"`
	Next     string           `json:"next,omitempty"`
}

// NewKey is the body of a POST to /api/keys, and its answer. A caller gives a
// Secret only to store a key that it has already.
type NewKey struct {
	policy.Key
	Secret string `json:"key,omitempty"`
}

// Keys is a page of /api/keys.
type Keys struct {
	Keys []policy.Key `json:"keys"`
	Next string       `json:"next,omitempty"`
}

// AccountPath is an account's path under /api/.
func AccountPath(kind policy.AccountKind, name string) string {
	return "accounts/" + Segment(string(kind)) + "/" + Segment(name)
}

// Segment makes any text one segment of a path, even "..".
func Segment(text string) string { return strings.ReplaceAll(url.PathEscape(text), ".", "%2E") }
