package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/stint/stint/internal/core/ledger"
)

// tables is the store's [ledger.Ledger].
//
// A table is a hash, with a sorted set of its keys so that it can be read in order and
// in pages. All tables share one hash tag, which lets a batch span them on a Cluster.
// None expires. Each call is one short step of lua/tables.lua, so decisions run in between.
//
// A load is too large for one step. It stages its entries beside each table, in chunks,
// and then commits by setting one field. From then on a staged entry counts in place of
// the table's own, while more steps move the entries over. If the loading node dies, any
// other finishes the move, or drops what was never committed.
type tables struct {
	store *Store
	durability
	snapshots
}

func newTables(s *Store) *tables {
	return &tables{store: s, snapshots: snapshots{wrote: make(chan struct{}, 1)}}
}

var tablesScript = sync.OnceValue(func() *script { return newScript("tables") })

// stepSize is how many entries one step reads or loads. It takes about a millisecond.
const stepSize = 250

// keys returns the script's KEYS.
func (t *tables) keys(batchID string, names ...string) []string {
	prefix := t.store.prefix + "{ledger}"
	keys := []string{prefix + "load", prefix + "feed", prefix + "id:" + batchID}
	for _, name := range names {
		keys = append(keys, prefix+"entries:"+name, prefix+"index:"+name, prefix+"staged:"+name, prefix+"staged-index:"+name)
	}
	return keys
}

// step runs a step that does no harm if the client sends it twice.
func (t *tables) step(ctx context.Context, keys []string, args ...any) ([]string, error) {
	return t.call(ctx, func(ctx context.Context) ([]string, error) {
		return tablesScript().Run(ctx, t.store.client, keys, args...).StringSlice()
	})
}

func (t *tables) call(ctx context.Context, work func(context.Context) ([]string, error)) (reply []string, err error) {
	if t.store.invalid != nil {
		return nil, t.store.invalid
	}
	reply, err = withTimeout(ctx, t.store.backgroundTimeout(), work)
	if err == nil {
		return reply, nil
	}
	if fix := fixFor(err); fix != "" {
		err = fmt.Errorf("%w: %s", err, fix)
	}
	return nil, fmt.Errorf("%w: Redis: %w", ledger.ErrUnavailable, err)
}

func (t *tables) answering() bool {
	return slices.ContainsFunc(t.store.routes.Load().lanes, (*lane).up)
}

func (t *tables) Get(ctx context.Context, table string, keys ...string) ([]string, error) {
	if !t.answering() { // a decision may be waiting
		return nil, fmt.Errorf("%w: Redis is not answering", ledger.ErrUnavailable)
	}
	values := make([]string, 0, len(keys))
	for chunk := range slices.Chunk(keys, ledger.MaxBatch) {
		args := []any{"get"}
		for _, key := range chunk {
			args = append(args, key)
		}
		reply, err := t.step(ctx, t.keys("", table), args...)
		if err != nil {
			return nil, err
		}
		values = append(values, reply...)
	}
	return values, nil
}

func (t *tables) Scan(ctx context.Context, table, after string, limit int) (page []ledger.Entry, err error) {
	for more := true; more && len(page) < limit; {
		count := min(stepSize, limit-len(page))
		reply, err := t.step(ctx, t.keys("", table), "scan", after, count)
		if err != nil {
			return nil, err
		}
		entries := make([]ledger.Entry, 0, len(reply)/2)
		for pair := range slices.Chunk(reply[1:], 2) {
			entries = append(entries, ledger.Entry{Key: pair[0], Value: pair[1]})
		}
		if own, _ := strconv.Atoi(reply[0]); own < len(entries) { // some are staged
			slices.SortFunc(entries, func(a, b ledger.Entry) int { return strings.Compare(a.Key, b.Key) })
			entries = slices.Compact(entries)
		}
		more = len(entries) >= count
		for _, entry := range entries[:min(count, len(entries))] { // either list may have a gap after that
			after = entry.Key
			if entry.Value != "" {
				page = append(page, entry)
			}
		}
	}
	return page, nil
}

func (t *tables) Apply(ctx context.Context, batch ledger.Batch) (ledger.Result, error) {
	if err := batch.Check(); err != nil {
		return ledger.Result{}, err
	}
	if slices.ContainsFunc(batch.Ops, stores) { // a key can still be revoked
		if err := t.refuseIfEvicting(ctx); err != nil {
			return ledger.Result{}, err
		}
	}
	names, args := encodeBatch(batch)
	reply, err := t.write(ctx, batch.Announce, t.keys(batch.ID, names...), args...)
	if err != nil {
		return ledger.Result{}, err
	}
	outcome, numbers := reply[0], reply[1:]
	if cause := refusals[outcome]; cause != nil {
		i, _ := strconv.Atoi(numbers[0]) // the script formats it
		return ledger.Result{}, batch.Ops[i].Failed(cause)
	}
	result := ledger.Result{Totals: make([]int64, len(batch.Ops))}
	for i, op := range batch.Ops {
		if op.Kind == ledger.KindAdd {
			result.Totals[i], _ = strconv.ParseInt(numbers[0], 10, 64) // in a repeat, a missing key is 0
			numbers = numbers[1:]
		}
	}
	return result, nil
}

func stores(op ledger.Op) bool {
	return op.Kind == ledger.KindAdd || op.Kind == ledger.KindPut && op.Value != ""
}

var refusals = map[string]error{"conflict": ledger.ErrConflict, "not integer": ledger.ErrNotInteger}

// encodeBatch returns the batch's tables, and the ARGV of the step that applies it.
func encodeBatch(batch ledger.Batch) (names []string, args []any) {
	args = []any{"apply", 0, batch.Announce}
	if batch.ID != "" {
		args[1] = ledger.IDLifetime.Milliseconds()
	}
	ops := make([]any, 0, 4*len(batch.Ops))
	for _, op := range batch.Ops {
		if !slices.Contains(names, op.Table) {
			names, args = append(names, op.Table), append(args, op.Table)
		}
		number := slices.Index(names, op.Table) + 1
		switch op.Kind {
		case ledger.KindPut:
			ops = append(ops, "put", number, op.Key, op.Value)
		case ledger.KindAdd:
			ops = append(ops, "add", number, op.Key, op.Amount)
		case ledger.KindExpect:
			ops = append(ops, "expect", number, op.Key, op.Value)
		}
	}
	return names, append(args, ops...)
}

func (t *tables) Drop(ctx context.Context, table string) error {
	_, err := t.write(ctx, false, t.keys("", table), "drop")
	return err
}

func (t *tables) Changes(ctx context.Context, cursor string) (ledger.Feed, error) {
	reply, err := t.step(ctx, t.keys(""), "changes", cursor, stepSize)
	if err != nil {
		return ledger.Feed{}, err
	}
	feed := ledger.Feed{Behind: reply[0] == "behind", Cursor: cursor}
	for _, member := range reply[1:] {
		var change string
		feed.Cursor, change, _ = strings.Cut(member, " ")
		if !feed.Behind {
			feed.Changes = append(feed.Changes, ledger.DecodeChange(change))
		}
	}
	if feed.Cursor != "0" { // something has been stored
		t.watch()
	}
	return feed, nil
}
