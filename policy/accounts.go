package policy

import (
	"context"
	"io"

	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/mistake"
)

type (
	// An Account is what a billing system knows of a user, an org or an API key: its
	// Plan, its own Limits by rule, and its BillingDay. Its Kind is "user", "org" or
	// "api_key", and its Name is as in the caller's identity. See docs/accounts.md.
	Account = accounts.Account
	// AccountKind is "user", "org" or "api_key".
	AccountKind = accounts.Kind
	// AccountUsage is where an account stands with one Rule: its Limit, what is Used and Remaining, and ResetsAt.
	AccountUsage = engine.AccountUsage
	// A Key describes a stored API key: its Name, its User and Org, and when it Expires.
	Key = accounts.Key
)

// SetAccount stores an account, in place of any with its kind and name. It holds on
// this node at once, and on the others within 2 seconds. Usage so far is kept.
// If a limit does not fit the policy, the error is [ErrInvalid] and says why.
func (p *Policy) SetAccount(ctx context.Context, a Account) error { return p.engine.SetAccount(ctx, a) }

// Account reads an account from the store. If there is none, the error is [ErrNotFound].
func (p *Policy) Account(ctx context.Context, kind AccountKind, name string) (Account, error) {
	return p.engine.Account(ctx, kind, name)
}

// AccountUsage says where an account stands with each rule that counts by its kind alone.
func (p *Policy) AccountUsage(ctx context.Context, a Account) ([]AccountUsage, error) {
	return p.engine.AccountUsage(ctx, a)
}

// DeleteAccount removes an account, revokes its stored API keys, and returns how many those were.
// It revokes the keys of a user or an org that has no account too. Usage stays.
//
// To end a subscription and keep the keys, use [Policy.SetAccount] with no plan.
func (p *Policy) DeleteAccount(ctx context.Context, kind AccountKind, name string) (revoked int, err error) {
	return p.engine.DeleteAccount(ctx, kind, name)
}

// Accounts returns up to limit accounts, at most 500, by kind and name. Start
// after "", and go on after next until that is "".
func (p *Policy) Accounts(ctx context.Context, after string, limit int) (page []Account, next string, err error) {
	if err := checkPageSize(limit); err != nil {
		return nil, "", err
	}
	return p.engine.Book().List(ctx, after, limit)
}

// NewKey makes an API key and stores its hash. Show the secret to its holder now,
// because it cannot be read back. The stored key has its defaults filled in.
func (p *Policy) NewKey(ctx context.Context, k Key) (secret string, stored Key, err error) {
	secret = identity.NewKey()
	if stored, err = p.engine.AddKey(ctx, secret, k); err != nil {
		return "", Key{}, err
	}
	return secret, stored, nil
}

// AddKey is [Policy.NewKey] for a key that a customer has already.
func (p *Policy) AddKey(ctx context.Context, secret string, k Key) (stored Key, err error) {
	return p.engine.AddKey(ctx, secret, k)
}

// RevokeKey deletes the stored key that has a name, and returns what it was.
func (p *Policy) RevokeKey(ctx context.Context, name string) (Key, error) {
	return p.engine.RevokeKey(ctx, name)
}

// Keys is [Policy.Accounts] for stored keys, which come in no useful order.
func (p *Policy) Keys(ctx context.Context, after string, limit int) (page []Key, next string, err error) {
	if err := checkPageSize(limit); err != nil {
		return nil, "", err
	}
	return p.engine.Book().ListKeys(ctx, after, limit)
}

func checkPageSize(limit int) error {
	if limit < 1 || limit > accounts.MaxPage {
		return mistake.Invalid("a page of %d is out of range; use 1 to %d", limit, accounts.MaxPage)
	}
	return nil
}

// Imported counts the Accounts and the Keys that an import stored.
type Imported = accounts.Imported

// ExportAccounts writes every account and stored key as JSON lines. Of a key, only its hash is written.
func (p *Policy) ExportAccounts(ctx context.Context, w io.Writer) error {
	return p.engine.ExportAccounts(ctx, w)
}

// ImportAccounts stores all that is in JSON lines such as [Policy.ExportAccounts] writes, or
// nothing. If a line is at fault, the error is [ErrInvalid] and names it. What is
// stored and not in the lines stays.
func (p *Policy) ImportAccounts(ctx context.Context, r io.Reader) (Imported, error) {
	return p.engine.ImportAccounts(ctx, r)
}
