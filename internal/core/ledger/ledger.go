// Package ledger is the durable part of a store: named tables of text keys and
// values, which never expire and are never evicted. Accounts, API keys and
// metered usage are kept in it.
//
// [Of] leads from a limiter's store to its ledger. There are three: one in
// memory, one in a file (package ledgerfile) and one in Redis.
//
// The empty value means "absent" everywhere: Get returns it for a missing key,
// a Put of it deletes, and an Expect of it requires that the key is missing.
package ledger

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/stint/stint/internal/core/hidden"
)

const (
	// MaxBatch is the most ops in one [Batch]. Redis decides nothing while it applies one.
	MaxBatch = 500
	// MaxKey is in bytes. It also bounds a table's name and a batch's ID.
	MaxKey = 4 << 10
	// MaxValue is in bytes.
	MaxValue = 256 << 10
	// IDLifetime is how long a [Batch.ID] is remembered.
	IDLifetime = 24 * time.Hour
	// FeedLength is how many changes a follower may lag by, at least, before it is behind.
	FeedLength = 10_000
)

var (
	// ErrUnavailable means that the ledger cannot be reached or cannot keep a write.
	// A write that ends with it may or may not have been applied; see [Batch.ID].
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrConflict means that an [Expect] did not hold, so nothing was written.
	ErrConflict = errors.New("the entry has changed")
	// ErrNotInteger means that an [Add] met a value that is no integer, or would
	// leave the range of an int64, so nothing was written.
	ErrNotInteger = errors.New("the total is not a 64-bit integer")
)

// A Ledger is safe for concurrent use. A table exists as soon as it is named.
type Ledger interface {
	// Get returns the value of each key, in order. Up to MaxBatch keys are read at one instant.
	Get(ctx context.Context, table string, keys ...string) ([]string, error)

	// Scan returns the first limit entries whose keys sort after the given one, by
	// bytes. It returns fewer only at the table's end. Start with "", and go on
	// from the last key; [All] does that.
	Scan(ctx context.Context, table, after string, limit int) ([]Entry, error)

	// Apply makes all of a batch's changes, or none. They are durable when it returns.
	Apply(ctx context.Context, batch Batch) (Result, error)

	// Load makes any number of Put and Delete ops, or none if the sequence yields an
	// error, which Load returns. Readers see all of them at once, and followers
	// are then told that they are behind. The sequence may read the ledger.
	Load(ctx context.Context, ops iter.Seq2[Op, error]) error

	// Drop empties a table, and does not tell followers.
	Drop(ctx context.Context, table string) error

	// Changes returns the announced changes that follow a cursor, oldest first, or
	// the first few hundred of them. It does not wait for any.
	// The cursor "" is always behind.
	Changes(ctx context.Context, cursor string) (Feed, error)

	// MayLoseWrites reports whether a failover could undo writes that the ledger has taken. While
	// its replicas are cut off, a ledger refuses announced changes but takes the others, so a
	// writer that must not lose those keeps its own copy.
	MayLoseWrites(ctx context.Context) bool
}

// An Entry is a row of a table.
type Entry struct{ Key, Value string }

// A Change is a key's new value, which is "" if it was deleted.
type Change struct{ Table, Key, Value string }

// A Feed is what happened after a cursor.
type Feed struct {
	Changes []Change
	// Behind says that changes were missed: forget or reread all that was read
	// before. Changes is then empty, and Cursor is the present.
	Behind bool
	// Cursor is where to go on from.
	Cursor string
}

// Of returns the ledger of a stint.Store. A store of the user's own has none, so
// it gets one that is empty and refuses writes. Call it once and keep the result.
func Of(store any) Ledger {
	if l := hidden.Of[Ledger](store); l != nil {
		return l
	}
	return Refusing(errors.New("this store cannot keep accounts or usage; use a stint.MemoryStore or package redisstore"))
}

// Refusing makes a ledger that is empty, and fails each write with reason.
func Refusing(reason error) Ledger { return NewLocal(noTables{reason}) }

type noTables struct{ reason error }

func (noTables) View(_ context.Context, read func(Tx) error) error { return read(Empty()) }

func (n noTables) Update(context.Context, func(Tx) error) error { return n.reason }

// All yields a table's entries in order, from after a key. It reads a page at a
// time, so the loop's body may use the ledger. An error is the last thing yielded.
func All(ctx context.Context, l Ledger, table, after string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for after := after; ; {
			page, err := l.Scan(ctx, table, after, MaxBatch)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, entry := range page {
				if !yield(entry, nil) {
					return
				}
			}
			if len(page) < MaxBatch {
				return
			}
			after = page[len(page)-1].Key
		}
	}
}
