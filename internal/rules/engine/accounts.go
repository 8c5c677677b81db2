package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
)

// Book returns the engine's accounts and stored keys. To change them, use the engine's own methods, which check first.
func (e *Engine) Book() *accounts.Book { return e.book }

// SetAccount is policy.Policy's.
func (e *Engine) SetAccount(ctx context.Context, a accounts.Account) error {
	if err := e.refuseCredentialIn(ctx, "the account", a); err != nil {
		return err
	}
	if err := e.checkAccount(ctx, a); err != nil {
		return err
	}
	return e.book.Put(ctx, a)
}

// checkAccount lets a limit that is stored already stay as it is. It may be for a rule that has
// since been removed, or that only another service in the namespace has.
func (e *Engine) checkAccount(ctx context.Context, a accounts.Account) error {
	if err := a.Check(); err != nil {
		return mistake.Invalid("%v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(a.Limits)) {
		unfit := e.current.Load().checkLimit(a.Kind, name, a.Limits[name])
		if unfit == nil {
			continue
		}
		stored, _, err := e.book.Get(ctx, a.Kind, a.Name)
		if text, has := stored.Limits[name]; !has || text != a.Limits[name] {
			return cmp.Or(err, unfit)
		}
	}
	return nil
}

func (v *version) checkLimit(kind accounts.Kind, name, text string) error {
	r, _, err := v.parseLimit(name, text)
	if err != nil {
		return mistake.Invalid("limits: %.80q: %v", name, err)
	}
	if !slices.Contains(r.By, accountFields[slices.Index(accounts.Kinds[:], kind)]) {
		return mistake.Invalid("limits: rule %q counts by %s, and not by %s; an account can have limits only under rules that count by its kind",
			name, words.List(match.Spell(r.By), "and"), kind)
	}
	return nil
}

// NamesPlan reports whether the policy has any use for a plan.
func (e *Engine) NamesPlan(plan string) bool { return e.current.Load().namesPlan(plan) }

// RuleWithoutBillingDay names a monthly rule that counts by a kind of account and has no day to start on, if there is one.
func (e *Engine) RuleWithoutBillingDay(kind accounts.Kind) string {
	for _, r := range e.current.Load().Rules {
		c := r.Base.Limit.Config()
		if c.Rate.Calendar && c.Rate.Period == stint.PerMonth(0).Period && c.Algorithm != stint.AlgorithmFixedWindow && !r.SlidesByDefault &&
			slices.Contains(r.By, accountFields[slices.Index(accounts.Kinds[:], kind)]) {
			return r.Name
		}
	}
	return ""
}

// Account is policy.Policy's.
func (e *Engine) Account(ctx context.Context, kind accounts.Kind, name string) (accounts.Account, error) {
	if err := accounts.CheckName(kind, name); err != nil {
		return accounts.Account{}, mistake.Invalid("%v", err)
	}
	a, found, err := e.book.Get(ctx, kind, name)
	if err == nil && !found {
		err = noAccount(kind, name)
	}
	return a, err
}

// DeleteAccount is policy.Policy's.
func (e *Engine) DeleteAccount(ctx context.Context, kind accounts.Kind, name string) (revoked int, err error) {
	if err := accounts.CheckName(kind, name); err != nil {
		return 0, mistake.Invalid("%v", err)
	}
	// The keys go first, so that a failure cannot leave them working without the account's limits.
	if revoked, err = e.book.DeleteKeysOf(ctx, kind, name); err != nil {
		return revoked, err
	}
	found, err := e.book.Delete(ctx, kind, name)
	if err == nil && !found && revoked == 0 {
		err = noAccount(kind, name)
	}
	return revoked, err
}

// HasListedKey reports whether the policy's key file has a key of an account.
func (e *Engine) HasListedKey(kind accounts.Kind, name string) bool {
	for holder := range e.current.Load().resolver.ListedHolders() {
		if accounts.Key(holder).BelongsTo(kind, name) {
			return true
		}
	}
	return false
}

// noAccount does not quote the name of a key, in case it is the key itself.
func noAccount(kind accounts.Kind, name string) error {
	if kind == accounts.APIKey {
		return mistake.NotFound("no api_key account has that name")
	}
	return mistake.NotFound("there is no account for the %s %q", kind, name)
}

// AccountUsage is where an account stands with one rule.
type AccountUsage struct {
	Rule string `json:"rule"`
	// Allowance is the limit in words, as in "5000/month" or "unlimited".
	Allowance string `json:"allowance"`
	// Unlimited says that the rule does not limit the account. Used and ResetsAt are then set only if it is metered.
	Unlimited bool `json:"unlimited,omitempty"`
	// Money says that the amounts are money, in units such as 12.5.
	Money     bool            `json:"money,omitempty"`
	Limit     quantity.Amount `json:"limit"`
	Used      quantity.Amount `json:"used"`
	Remaining quantity.Amount `json:"remaining"`
	// TopUp is the part of Remaining that is left of top-ups. Used leaves out what they paid.
	TopUp quantity.Amount `json:"top_up,omitempty"`
	// ResetsAt is when all that is used will be back. For a fixed window, it is the window's end.
	ResetsAt time.Time `json:"resets_at,omitzero"`
}

// AccountUsage is policy.Policy's.
func (e *Engine) AccountUsage(ctx context.Context, a accounts.Account) ([]AccountUsage, error) {
	if err := a.Check(); err != nil {
		return nil, mistake.Invalid("%v", err)
	}
	c, plan, err := e.customerWith(ctx, a)
	if err != nil {
		return nil, err
	}
	by := []match.Field{accountFields[slices.Index(accounts.Kinds[:], a.Kind)]}
	list := []AccountUsage{}
	for _, r := range e.current.Load().Rules {
		if !slices.Equal(r.By, by) {
			continue
		}
		key, err := r.KeyOf([]string{a.Name})
		if err != nil {
			return nil, err
		}
		usage, err := e.accountUsage(ctx, r, key, e.allowanceOf(&c, r, key, c.plan(plan)), c.topUps(r))
		if err != nil {
			return nil, err
		}
		list = append(list, usage)
	}
	return list, nil
}

// customerWith is the customer that has an account as it is given. For a stored
// key, that includes the accounts of its user and org, and the plan is the key's own.
func (e *Engine) customerWith(ctx context.Context, a accounts.Account) (c customer, plan string, err error) {
	if a.Kind == accounts.APIKey {
		key, err := e.book.Key(ctx, a.Name)
		if err != nil {
			return c, "", err
		}
		if key != nil {
			c, plan = e.customerOf(ctx, e.current.Load(), stint.Identity{User: key.User, Org: key.Org}), key.Plan
		}
	}
	c[slices.Index(accounts.Kinds[:], a.Kind)], err = e.book.TermsOf(ctx, a)
	return c, plan, err
}

func (e *Engine) accountUsage(ctx context.Context, r *rule.Rule, key string, given rule.Allowance, topUps *stint.TopUps) (AccountUsage, error) {
	usage := AccountUsage{Rule: r.Name, Allowance: given.String(), Unlimited: given.Unlimited, Money: r.Money}
	limit := given.Limit
	if given.Unlimited {
		if r.Meter == nil {
			return usage, nil
		}
		limit, topUps = r.Meter.Unlimited.StartingOn(int(given.BillingDay)), nil
	}
	ops := []stint.Op{{Claim: limit.For(key), Mode: stint.Peek, TopUps: topUps}}
	if err := e.limiter.Decide(ctx, ops); err != nil {
		return usage, err
	}
	verdict := ops[0].Verdict
	own := verdict.Remaining - verdict.TopUpsLeft
	usage.Used = r.Amount(max(0, limit.Capacity()-own))
	if !given.Unlimited {
		usage.Limit, usage.Remaining, usage.TopUp = r.Amount(limit.Capacity()), r.Amount(verdict.Remaining), r.Amount(verdict.TopUpsLeft)
	} else if verdict.Fallback {
		usage.Used = 0 // a node's share of no limit says nothing
	}
	if own == 0 && !verdict.Fallback && limit.Config().Algorithm == stint.AlgorithmFixedWindow {
		used, whole, err := e.usedInWindow(ctx, limit, key) // after a downgrade, it is more than the limit
		if err != nil {
			return usage, err
		}
		if !whole.Fallback {
			usage.Used, verdict = r.Amount(used), whole
		}
	}
	if r.Cost.Kind != rule.Slot {
		at := time.UnixMicro(verdict.At)
		resets := at.Add(verdict.ResetAfter)
		if end := limit.WindowEnd(at); verdict.ResetAfter == 0 && !end.IsZero() {
			resets = end // an unused window still ends
		}
		usage.ResetsAt = resets.Round(time.Second).UTC()
	}
	return usage, nil
}

// AddKey is policy.Policy's.
func (e *Engine) AddKey(ctx context.Context, secret string, given accounts.Key) (accounts.Key, error) {
	if err := e.refuseCredential(ctx, "the key's name, user, org or plan", given.Name, given.User, given.Org, given.Plan); err != nil {
		return accounts.Key{}, err
	}
	key := accounts.HashedKey{Key: given}
	var err error
	if key.Hash, err = identity.HashKey(secret); err == nil {
		err = key.Complete()
	}
	switch {
	case err != nil:
		return accounts.Key{}, mistake.Invalid("%v", err)
	case slices.Contains([]string{key.Name, key.User, key.Org, key.Plan}, secret):
		return accounts.Key{}, mistake.Invalid("a key's name, user, org and plan are shown in reports, so none can be the key itself")
	case !key.Expires.IsZero() && key.Expires.Before(e.limiter.Store().Now()):
		return accounts.Key{}, mistake.Invalid("expires is in the past, so the key would never work")
	case e.Policy().Identity.APIKeys == nil:
		return accounts.Key{}, mistake.Invalid("the policy reads no API keys, so the key would never work; add identity: {api_keys: {header: X-API-Key}}")
	}
	err = e.book.AddKey(ctx, &key)
	if errors.Is(err, accounts.ErrTaken) {
		err = mistake.Invalid("%v", err)
	}
	if err != nil {
		return accounts.Key{}, err
	}
	return key.Key, nil
}

// RevokeKey is policy.Policy's.
func (e *Engine) RevokeKey(ctx context.Context, name string) (accounts.Key, error) {
	// The name is not quoted, in case it is the key itself.
	notFound := mistake.NotFound("no stored key has that name; give its name, and not the key. A key in a file is revoked by deleting its entry")
	if name == "" || identity.CheckName(name) != nil {
		return accounts.Key{}, notFound
	}
	switch key, err := e.book.DeleteKey(ctx, name); {
	case err != nil:
		return accounts.Key{}, err
	case key == nil:
		return accounts.Key{}, notFound
	default:
		return key.Key, nil
	}
}

// ImportAccounts is policy.Policy's.
func (e *Engine) ImportAccounts(ctx context.Context, r io.Reader) (accounts.Imported, error) {
	v, fit := e.current.Load(), map[[3]string]bool{} // the limits that have been checked, since most repeat
	count, err := e.book.Import(ctx, r, func(a accounts.Account) error {
		if len(fit) > 10_000 {
			clear(fit)
		}
		for name, text := range a.Limits {
			if limit := [3]string{string(a.Kind), name, text}; !fit[limit] {
				if err := v.checkLimit(a.Kind, name, text); err != nil {
					return err
				}
				fit[limit] = true
			}
		}
		return nil
	})
	if _, ok := errors.AsType[*accounts.LineError](err); ok && !errors.Is(err, ErrCredential) {
		err = mistake.Invalid("%v. Nothing was imported", err)
	}
	return count, err
}
