package accounts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stint/stint/internal/core/ledger"
)

// ErrTaken says that a key, or its name, is stored already.
var ErrTaken = errors.New("is stored already")

// MaxPage is the most accounts or keys in one page.
const MaxPage = ledger.MaxBatch

// apply makes a change. It holds on this node when apply returns.
func (b *Book) apply(ctx context.Context, ops ...ledger.Op) error {
	if _, err := b.ledger.Apply(ctx, ledger.Batch{Ops: ops, Announce: true}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	_ = b.catchUp(ctx, false) // the change is kept, and the follower will come to it
	return nil
}

// confirm comes before an answer that a change was made already. An earlier try may have failed
// because no replica had it, and this write, which changes nothing, waits until one has.
func (b *Book) confirm(ctx context.Context) error {
	return b.apply(ctx, ledger.Delete(importTable, "none"))
}

func (b *Book) get(ctx context.Context, table, row string) (string, error) {
	values, err := b.ledger.Get(ctx, table, row)
	if err != nil {
		return "", err
	}
	return values[0], nil
}

// Put stores an account that has been checked, in place of any with its kind and name. Its top-ups stay.
func (b *Book) Put(ctx context.Context, a Account) error {
	return b.update(ctx, accountRow(a.Kind, a.Name), func(terms *Terms, found bool) ([]ledger.Op, error) {
		var old *Terms
		if found {
			old = terms
		}
		ends, err := b.Calendar.ends(ctx, []Account{a}, []*Terms{old})
		if err != nil {
			return nil, err
		}
		terms.Plan, terms.Limits, terms.BillingDay, terms.Ends = a.Plan, a.Limits, a.BillingDay, ends[0]
		return nil, nil
	})
}

// Get reads an account from the ledger.
func (b *Book) Get(ctx context.Context, kind Kind, name string) (a Account, found bool, err error) {
	row := accountRow(kind, name)
	value, err := b.get(ctx, accountsTable, row)
	if !isAccount(value) {
		return a, false, err
	}
	a, err = decodeAccount(row, value)
	return a, err == nil, err
}

// List returns a page of accounts in the order of kind and name. Start after "",
// and go on after next until that is "". A cursor is as in "org/acme".
func (b *Book) List(ctx context.Context, after string, limit int) (list []Account, next string, err error) {
	return page(ctx, b.ledger, accountsTable, after, limit, decodeAccount)
}

// ListKeys is List for keys, which are in no useful order.
func (b *Book) ListKeys(ctx context.Context, after string, limit int) (list []Key, next string, err error) {
	return page(ctx, b.ledger, keysTable, after, limit, func(row, value string) (Key, error) {
		key, err := decodeKey(row, value)
		if err != nil {
			return Key{}, err
		}
		return key.Key, nil
	})
}

func page[T any](ctx context.Context, l ledger.Ledger, table, after string, limit int, decode func(row, value string) (T, error)) (list []T, next string, err error) {
	var rows []ledger.Entry
	for more := true; more && len(rows) <= limit; {
		some, err := l.Scan(ctx, table, after, limit+1)
		if err != nil {
			return nil, "", err
		}
		if more = len(some) > limit; more {
			after = some[limit].Key
		}
		rows = append(rows, slices.DeleteFunc(some, func(e ledger.Entry) bool { return isDeleted(e.Value) })...)
	}
	if len(rows) > limit {
		rows, next = rows[:limit], rows[limit-1].Key
	}
	list = make([]T, len(rows))
	for i, row := range rows {
		if list[i], err = decode(row.Key, row.Value); err != nil {
			return nil, "", err
		}
	}
	return list, next, nil
}

// AddKey stores a key that has been completed. The error may be [ErrTaken].
func (b *Book) AddKey(ctx context.Context, k *HashedKey) error {
	ops := []ledger.Op{ledger.Expect(keysTable, k.row(), ""), ledger.Put(keysTable, k.row(), k.encode())}
	if k.named() {
		noImport, err := b.expectNoImport(ctx)
		if err != nil {
			return err
		}
		ops = append(ops, noImport, ledger.Expect(keyNamesTable, k.Name, ""), ledger.Put(keyNamesTable, k.Name, k.row()))
	}
	if err := b.apply(ctx, ops...); !errors.Is(err, ledger.ErrConflict) {
		return err
	}
	switch value, err := b.get(ctx, keysTable, k.row()); {
	case err != nil:
		return err
	case value != "":
		return fmt.Errorf("this key %w", ErrTaken)
	}
	switch owner, err := b.get(ctx, keyNamesTable, k.Name); {
	case err != nil:
		return err
	case owner != "":
		return fmt.Errorf("a key named %q %w; choose another name, or revoke that key", k.Name, ErrTaken)
	}
	return b.AddKey(ctx, k) // an import has begun, or what was in the way has just been revoked
}

// Key reads the key that has a name from the ledger. It is nil if there is none.
func (b *Book) Key(ctx context.Context, name string) (key *HashedKey, err error) {
	row := strings.TrimPrefix(name, defaultNamePrefix)
	if !defaultNameShape.MatchString(name) {
		if row, err = b.get(ctx, keyNamesTable, name); row == "" {
			return nil, err
		}
	}
	value, err := b.get(ctx, keysTable, row)
	if value == "" {
		return nil, err
	}
	if key, err = decodeKey(row, value); err != nil || key.Name != name {
		return nil, err
	}
	return key, nil
}

// DeleteKey revokes the key that has a name, and returns it. It is nil if there is none.
func (b *Book) DeleteKey(ctx context.Context, name string) (*HashedKey, error) {
	for {
		key, err := b.Key(ctx, name)
		if err != nil {
			return nil, err
		}
		if key == nil {
			return nil, b.confirm(ctx)
		}
		if err := b.apply(ctx, key.revocation()...); !errors.Is(err, ledger.ErrConflict) { // else the name has just gone, or passed to another key
			return key, err
		}
	}
}

// maxRevocation is the most ops that revocation returns.
const maxRevocation = 3

func (k *HashedKey) revocation() []ledger.Op {
	ops := []ledger.Op{ledger.Delete(keysTable, k.row())}
	if k.named() {
		ops = append(ops, ledger.Expect(keyNamesTable, k.Name, k.row()), ledger.Delete(keyNamesTable, k.Name))
	}
	return ops
}

// DeleteKeysOf revokes every stored key of an account, and returns how many it has revoked, even after an error.
func (b *Book) DeleteKeysOf(ctx context.Context, kind Kind, name string) (revoked int, err error) {
	// The search reads this node's memory, which must have the keys that other nodes have just made.
	if err := b.catchUp(ctx, true); err != nil {
		return 0, err
	}
	own, holders := b.candidates(name)
	var keys []*HashedKey
	for _, hash := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(own, holders)))) {
		if key := b.keyAt(hash); key != nil && key.BelongsTo(kind, name) {
			keys = append(keys, key)
		}
	}
	for some := range slices.Chunk(keys, ledger.MaxBatch/maxRevocation) {
		var ops []ledger.Op
		for _, key := range some {
			ops = append(ops, key.revocation()...)
		}
		if err := b.apply(ctx, ops...); errors.Is(err, ledger.ErrConflict) {
			return revoked, fmt.Errorf("%w: one of the account's keys changed meanwhile; try again", ledger.ErrUnavailable)
		} else if err != nil {
			return revoked, err
		}
		revoked += len(some)
	}
	return revoked, nil
}
