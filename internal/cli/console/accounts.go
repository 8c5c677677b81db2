package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/termtext"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/policy"
)

// AccountPath turns an account as a person types it, such as org/acme, into its path under /api/.
func AccountPath(typed string) (string, error) {
	kind, name, ok := strings.Cut(typed, "/")
	if !ok {
		return "", errors.New("write the account as KIND/NAME, such as org/acme, user/alice or api_key/key-5b1c0e7f3a9d2c44")
	}
	return adminapi.AccountPath(accounts.Kind(kind), name), accounts.CheckName(accounts.Kind(kind), name)
}

// Account prints an account and its usage.
func (c *Console) Account(ctx context.Context, typed string) error {
	path, err := AccountPath(typed)
	if err != nil {
		return err
	}
	var a adminapi.Account
	if err := c.Client.Get(ctx, path, &a); err != nil {
		return err
	}
	return c.print(a, func(p *page) { p.account(&a) })
}

// SetAccount changes an account, which it makes if there is none, and prints it.
func (c *Console) SetAccount(ctx context.Context, typed string, change func(*policy.Account) error) error {
	path, err := AccountPath(typed)
	if err != nil {
		return err
	}
	var before, after adminapi.Account
	if err := c.Client.Get(ctx, path, &before); err != nil && !errors.Is(err, policy.ErrNotFound) {
		return err
	}
	if err := change(&before.Account); err != nil {
		return err
	}
	if err := c.Client.Send(ctx, http.MethodPut, path, before.Account, &after); err != nil {
		return err
	}
	return c.print(after, func(p *page) { p.account(&after) })
}

// TopUp adds to what an account has left under a rule, and prints the account.
func (c *Console) TopUp(ctx context.Context, typed, rule, amount, id string) error {
	path, err := AccountPath(typed)
	if err != nil {
		return err
	}
	topUp := policy.TopUp{Rule: rule, ID: id}
	if topUp.Amount, topUp.Money, err = quantity.ParseAmount(amount); err != nil {
		return fmt.Errorf("the amount %.40q is not a whole number, such as 500 or 5k, or money, such as '$12.50': %w", amount, err)
	}
	var reply adminapi.ToppedUp
	if err := c.Client.Post(ctx, path+"/top-up", topUp, &reply); err != nil {
		return err
	}
	return c.print(reply, func(p *page) {
		if !reply.Applied {
			p.Line("The top-up %q was applied before, so nothing is added.\n", id)
		}
		p.account(&reply.Account)
	})
}

// DeleteAccount removes an account and its stored keys.
func (c *Console) DeleteAccount(ctx context.Context, typed string) error {
	path, err := AccountPath(typed)
	if err != nil {
		return err
	}
	var a adminapi.Account
	if err := c.Client.Send(ctx, http.MethodDelete, path, nil, &a); err != nil {
		return err
	}
	return c.print(a, func(p *page) {
		p.Line("Deleted %s/%s. Its usage stays. Stored API keys revoked: %d.", a.Kind, a.Name, a.RevokedKeys)
		if a.Warning != "" {
			p.Line("\n! %s", a.Warning)
		}
	})
}

func pageQuery(after string, n int) string {
	return "?" + url.Values{"after": {after}, "limit": {strconv.Itoa(n)}}.Encode()
}

// Accounts prints a page of accounts.
func (c *Console) Accounts(ctx context.Context, after string, n int) error {
	var list adminapi.Accounts
	if err := c.Client.Get(ctx, "accounts"+pageQuery(after, n), &list); err != nil {
		return err
	}
	return c.print(list, func(p *page) {
		if len(list.Accounts) == 0 {
			p.Line("There are no accounts. Make one with: stint account set org/NAME --plan PLAN")
			return
		}
		p.Line("ACCOUNT\tPLAN\tBILLING DAY\tLIMITS")
		for _, a := range list.Accounts {
			p.Line("%s/%s\t%s\t%d\t%s", a.Kind, a.Name, cmp.Or(a.Plan, "-"), max(a.BillingDay, 1), limitsOf(a))
		}
		p.more(list.Next)
	})
}

func (p *page) more(next string) {
	if next != "" {
		p.Line("\nThere are more. To see them, add: --after %q", next)
	}
}

func limitsOf(a policy.Account) string {
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(a.Limits)) {
		texts = append(texts, name+"="+a.Limits[name])
	}
	return cmp.Or(strings.Join(texts, ", "), "-")
}

func (p *page) account(a *adminapi.Account) {
	p.Line("Account:\t%s/%s\nPlan:\t%s\nBilling day:\t%d\nOwn limits:\t%s", a.Kind, a.Name, cmp.Or(a.Plan, "-"), max(a.BillingDay, 1), limitsOf(a.Account))
	for _, rule := range slices.Sorted(maps.Keys(a.TopUps)) {
		p.Line("Top-ups left:\t%s under %s", quantity.Commas(a.TopUps[rule]), rule)
	}
	for _, rule := range slices.Sorted(maps.Keys(a.MoneyTopUps)) {
		p.Line("Top-ups left:\t%s under %s", a.MoneyTopUps[rule].Spell(true), rule)
	}
	if len(a.Usage) > 0 {
		p.Line("\nRULE\tLIMIT\tUSED\tLEFT\tRESETS")
	}
	for _, u := range a.Usage {
		switch {
		case u.Unlimited && u.ResetsAt.IsZero():
			p.Line("%s\t%s\t-\t-\t-", u.Rule, u.Allowance)
		case u.Unlimited:
			p.Line("%s\t%s\t%s\t-\t%s", u.Rule, u.Allowance, u.Used.Spell(u.Money), moment(u.ResetsAt))
		default:
			p.Line("%s\t%s\t%s\t%s\t%s", u.Rule, u.Allowance, u.Used.Spell(u.Money), u.Remaining.Spell(u.Money), moment(u.ResetsAt))
		}
	}
	if a.Warning != "" {
		p.Line("\n! %s", a.Warning)
	}
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format("2006-01-02 15:04:05 MST")
}

// Export writes every account and key as JSON lines.
func (c *Console) Export(ctx context.Context) error {
	return c.Client.Stream(ctx, http.MethodGet, "accounts/export", nil, func(body io.Reader) error {
		if _, err := io.Copy(c.Out, body); err != nil {
			return fmt.Errorf("the export was cut short, and cannot be imported: %w", err)
		}
		return nil
	})
}

// Import stores the accounts and keys in JSON lines.
func (c *Console) Import(ctx context.Context, lines io.Reader) error {
	var count policy.Imported
	err := c.Client.Stream(ctx, http.MethodPost, "accounts/import", lines, func(body io.Reader) error { return json.NewDecoder(body).Decode(&count) })
	if err != nil {
		return err
	}
	return c.print(count, func(p *page) {
		p.Line("Imported %s and %s.", quantity.Count(count.Accounts, "account"), quantity.Count(count.Keys, "key"))
	})
}

// AddKey stores an API key. If it makes one, it prints that alone, and the rest goes to notes.
func (c *Console) AddKey(ctx context.Context, key adminapi.NewKey, notes io.Writer) error {
	var stored adminapi.NewKey
	if err := c.Client.Post(ctx, "keys", key, &stored); err != nil {
		return err
	}
	return c.print(stored, func(p *page) {
		fmt.Fprintf(notes, "Stored %s. Only its hash is kept, so the key cannot be shown again.\n", termtext.Safe(stored.Name))
		if stored.Secret != "" {
			p.Line("%s", stored.Secret)
		}
	})
}

// RevokeKey deletes a stored key.
func (c *Console) RevokeKey(ctx context.Context, name string) error {
	if name == "" {
		return errors.New(`the key's name is empty; "stint apikey list" shows the names`)
	}
	var key policy.Key
	if err := c.Client.Send(ctx, http.MethodDelete, "keys/"+adminapi.Segment(name), nil, &key); err != nil {
		return err
	}
	return c.print(key, func(p *page) { p.Line("Revoked %s, which %s held.", key.Name, key.User) })
}

// Keys prints a page of stored keys.
func (c *Console) Keys(ctx context.Context, after string, n int) error {
	var list adminapi.Keys
	if err := c.Client.Get(ctx, "keys"+pageQuery(after, n), &list); err != nil {
		return err
	}
	return c.print(list, func(p *page) {
		if len(list.Keys) == 0 {
			p.Line("There are no stored keys. Make one with: stint apikey create --user NAME")
			return
		}
		p.Line("NAME\tUSER\tORG\tPLAN\tEXPIRES")
		for _, k := range list.Keys {
			p.Line("%s\t%s\t%s\t%s\t%s", k.Name, k.User, cmp.Or(k.Org, "-"), cmp.Or(k.Plan, "-"), moment(k.Expires))
		}
		p.more(list.Next)
	})
}
