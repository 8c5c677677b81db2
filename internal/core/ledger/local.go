package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Tables are ordered tables with transactions, in memory or in a file.
type Tables interface {
	View(ctx context.Context, read func(Tx) error) error
	// Update returns write's error as it is. write fails, if at all, before its
	// first Put or because of one, so tables that cannot fail need no rollback.
	Update(ctx context.Context, write func(Tx) error) error
}

// A Tx is one transaction on [Tables].
type Tx interface {
	Get(table, key string) string
	Scan(table, after string, limit int) []Entry
	Put(table, key, value string) error
	Drop(table string) error
}

// The ledger's own tables, which an op cannot name.
const (
	idsTable       = "\x00ids"
	idsByTimeTable = "\x00ids-by-time"
	feedTable      = "\x00feed"
	headTable      = "\x00head"
)

// Local is a [Ledger] on [Tables]. It keeps nothing outside them, so processes that
// share the tables hear of each other's changes.
type Local struct{ tables Tables }

// NewLocal makes a ledger on tables.
func NewLocal(tables Tables) *Local { return &Local{tables} }

// Get implements [Ledger].
func (l *Local) Get(ctx context.Context, table string, keys ...string) ([]string, error) {
	values := make([]string, len(keys))
	return values, l.tables.View(ctx, func(tx Tx) error {
		for i, key := range keys {
			values[i] = tx.Get(table, key)
		}
		return nil
	})
}

// Scan implements [Ledger].
func (l *Local) Scan(ctx context.Context, table, after string, limit int) (page []Entry, err error) {
	err = l.tables.View(ctx, func(tx Tx) error {
		page = tx.Scan(table, after, limit)
		return nil
	})
	return page, err
}

// Apply implements [Ledger].
func (l *Local) Apply(ctx context.Context, batch Batch) (Result, error) {
	if err := batch.Check(); err != nil {
		return Result{}, err
	}
	result := Result{Totals: make([]int64, len(batch.Ops))}
	err := l.tables.Update(ctx, func(tx Tx) error {
		if batch.ID != "" && tx.Get(idsTable, batch.ID) != "" {
			for i, op := range batch.Ops {
				if op.Kind == KindAdd {
					result.Totals[i], _ = sum(tx.Get(op.Table, op.Key), 0)
				}
			}
			return nil
		}
		writes, err := plan(tx, batch.Ops, result.Totals)
		if err != nil {
			return err
		}
		if batch.Announce {
			writes = append(writes, announce(tx, writes)...)
		}
		return write(tx, slices.Concat(writes, rememberID(tx, batch.ID, time.Now())))
	})
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

// MayLoseWrites implements [Ledger]. A local ledger has no replica to take over.
func (*Local) MayLoseWrites(context.Context) bool { return false }

// Drop implements [Ledger].
func (l *Local) Drop(ctx context.Context, table string) error {
	return l.tables.Update(ctx, func(tx Tx) error { return tx.Drop(table) })
}

// plan works out what the ops would write, and fills in their totals.
func plan(tx Tx, ops []Op, totals []int64) (writes []Change, err error) {
	planned := map[[2]string]string{}
	for i, op := range ops {
		value, ok := planned[[2]string{op.Table, op.Key}]
		if !ok && op.Kind != KindPut {
			value = tx.Get(op.Table, op.Key)
		}
		switch op.Kind {
		case KindExpect:
			if value != op.Value {
				return nil, op.Failed(ErrConflict)
			}
			continue
		case KindAdd:
			if totals[i], ok = sum(value, op.Amount); !ok {
				return nil, op.Failed(ErrNotInteger)
			}
			value = strconv.FormatInt(totals[i], 10)
		case KindPut:
			value = op.Value
		}
		planned[[2]string{op.Table, op.Key}] = value
		writes = append(writes, Change{op.Table, op.Key, value})
	}
	return writes, nil
}

func sum(value string, amount int64) (total int64, ok bool) {
	value = cmp.Or(value, "0")
	n, _ := strconv.ParseInt(value, 10, 64) // only what Add would have written counts, as in Redis
	total = n + amount
	return total, strconv.FormatInt(n, 10) == value && (total < n) == (amount < 0)
}

// rememberID returns the writes that record an ID and forget a few that are too old.
func rememberID(tx Tx, id string, now time.Time) (writes []Change) {
	if id == "" {
		return nil
	}
	stamp := func(t time.Time) string { return fmt.Sprintf("%012d", t.Unix()) }
	oldest := stamp(now.Add(-IDLifetime))
	for _, entry := range tx.Scan(idsByTimeTable, "", 8) {
		if entry.Key < oldest {
			writes = append(writes, Change{idsByTimeTable, entry.Key, ""}, Change{idsTable, entry.Value, ""})
		}
	}
	return append(writes, Change{idsTable, id, "1"}, Change{idsByTimeTable, stamp(now) + id, id})
}

func write(tx Tx, writes []Change) error {
	for _, w := range writes {
		if err := tx.Put(w.Table, w.Key, w.Value); err != nil {
			return err
		}
	}
	return nil
}
