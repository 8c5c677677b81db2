package ledgertest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stint/stint/internal/core/ledger"
)

var contract = map[string]func(t *testing.T, a, b ledger.Ledger){
	"random work agrees with a map":    agreesWithAMap,
	"a failed batch writes nothing":    failsWhole,
	"totals are exact to 64 bits":      addsExactly,
	"an ID applies once":               appliesOnce,
	"racing nodes lose no write":       races,
	"a load is all or nothing":         loadsWhole,
	"a follower hears every change":    follows,
	"a follower learns that it's late": fallsBehind,
	"what is too large is refused":     refusesTooLarge,
}

func agreesWithAMap(t *testing.T, a, b ledger.Ledger) {
	random := rand.New(rand.NewPCG(1, 4))
	tables := []string{"t", "t:}{x} \n"}
	model := map[string]map[string]string{tables[0]: {}, tables[1]: {}}
	key := func() string {
		return []string{"", "\x00", "\xff", "é ", "(", "+"}[random.IntN(6)] + strconv.Itoa(random.IntN(300))
	}
	for round := range 40 {
		var ops []ledger.Op
		for range random.IntN(ledger.MaxBatch) + 1 {
			op := ledger.Put(tables[random.IntN(2)], key(), []string{"", "v\x00\xff", fmt.Sprint(round)}[random.IntN(3)])
			ops = append(ops, op)
			model[op.Table][op.Key] = op.Value
		}
		if round%5 == 0 {
			err := a.Load(t.Context(), func(yield func(ledger.Op, error) bool) {
				_ = slices.ContainsFunc(ops, func(op ledger.Op) bool { return !yield(op, nil) })
			})
			if err != nil {
				t.Fatal(err)
			}
		} else {
			apply(t, a, ops...)
		}
		table := tables[round%2]
		if round == 31 {
			if err := b.Drop(t.Context(), table); err != nil {
				t.Fatal(err)
			}
			clear(model[table])
		}
		after, limit := key(), random.IntN(700)
		var whole, page []ledger.Entry
		for _, k := range slices.Sorted(maps.Keys(model[table])) {
			if entry := (ledger.Entry{Key: k, Value: model[table][k]}); entry.Value != "" {
				whole = append(whole, entry)
				if k > after && len(page) < limit {
					page = append(page, entry)
				}
			}
		}
		if got := all(t, b, table); !slices.Equal(got, whole) {
			t.Fatalf("round %d: %d entries, want %d", round, len(got), len(whole))
		}
		if got := must(b.Scan(t.Context(), table, after, limit)); !slices.Equal(got, page) {
			t.Fatalf("round %d: a page of %d after %q has %d entries, want %d", round, limit, after, len(got), len(page))
		}
		keys := []string{""}
		for range 600 {
			keys = append(keys, key())
		}
		for i, got := range must(b.Get(t.Context(), table, keys...)) {
			if got != model[table][keys[i]] {
				t.Fatalf("round %d: %q is %q, want %q", round, keys[i], got, model[table][keys[i]])
			}
		}
	}
}

func failsWhole(t *testing.T, a, b ledger.Ledger) {
	apply(t, a, ledger.Put("t", "text", "x"), ledger.Put("t", "padded", "07"), ledger.Add("t", "full", math.MaxInt64))
	cursor := must(b.Changes(t.Context(), "")).Cursor
	for bad, want := range map[ledger.Op]error{
		ledger.Expect("t", "text", ""):  ledger.ErrConflict,
		ledger.Expect("t", "text", "y"): ledger.ErrConflict,
		ledger.Expect("t", "none", "x"): ledger.ErrConflict,
		ledger.Expect("u", "new", ""):   ledger.ErrConflict, // the batch itself has put it
		ledger.Add("t", "text", 1):      ledger.ErrNotInteger,
		ledger.Add("t", "padded", 1):    ledger.ErrNotInteger,
		ledger.Add("t", "full", 1):      ledger.ErrNotInteger,
	} {
		_, err := a.Apply(t.Context(), ledger.Batch{ID: "id", Announce: true, Ops: []ledger.Op{ledger.Put("u", "new", "1"), bad}})
		if !errors.Is(err, want) || errors.Is(err, ledger.ErrUnavailable) || !strings.Contains(err.Error(), bad.Key) {
			t.Errorf("%v: got %v, want %v", bad, err, want)
		}
	}
	if feed := must(b.Changes(t.Context(), cursor)); get(t, b, "u", "new") != "" || feed.Behind || len(feed.Changes) > 0 {
		t.Errorf("a failed batch left a trace; the feed is %v", feed)
	}
	good := ledger.Batch{ID: "id", Ops: []ledger.Op{ledger.Expect("t", "text", "x"), ledger.Expect("u", "new", ""), ledger.Put("u", "new", "1")}}
	if must(a.Apply(t.Context(), good)); get(t, b, "u", "new") != "1" {
		t.Error("a failed batch used up its ID")
	}
}

func addsExactly(t *testing.T, a, b ledger.Ledger) {
	result := must(a.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{
		ledger.Add("t", "n", 5), ledger.Put("t", "x", "-3"), ledger.Add("t", "n", -7), ledger.Add("t", "x", 3),
		ledger.Add("t", "big", 1<<53), ledger.Add("t", "big", 1), ledger.Add("t", "low", math.MinInt64), ledger.Add("t", "low", 1),
	}}))
	if want := []int64{5, 0, -2, 0, 1 << 53, 1<<53 + 1, math.MinInt64, math.MinInt64 + 1}; !slices.Equal(result.Totals, want) {
		t.Errorf("totals %v, want %v", result.Totals, want)
	}
	if got := must(b.Get(t.Context(), "t", "n", "x", "big")); !slices.Equal(got, []string{"-2", "0", "9007199254740993"}) {
		t.Errorf("stored %q", got)
	}
}

func appliesOnce(t *testing.T, a, b ledger.Ledger) {
	batch := ledger.Batch{ID: "pay {1}", Ops: []ledger.Op{ledger.Expect("t", "n", ""), ledger.Add("t", "n", 5)}}
	first := must(a.Apply(t.Context(), batch))
	apply(t, a, ledger.Add("t", "n", 1))
	second := must(b.Apply(t.Context(), batch))
	if first.Totals[1] != 5 || second.Totals[1] != 6 || get(t, a, "t", "n") != "6" {
		t.Errorf("first %v, second %v, stored %s", first, second, get(t, a, "t", "n"))
	}
}

func races(t *testing.T, a, b ledger.Ledger) {
	var winners atomic.Int64
	var workers sync.WaitGroup
	for _, l := range []ledger.Ledger{a, b, a, b} {
		workers.Go(func() {
			for i := range 25 {
				must(l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Add("t", "n", 1)}}))
				key := strconv.Itoa(i)
				if _, err := l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Expect("won", key, ""), ledger.Put("won", key, "1")}}); err == nil {
					winners.Add(1)
				}
			}
			if err := l.Load(t.Context(), numbered("loaded", 600, "v", nil)); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	if n, loaded := get(t, a, "t", "n"), len(all(t, b, "loaded")); n != "100" || winners.Load() != 25 || loaded != 600 {
		t.Errorf("total %s, %d winners, %d loaded; want 100, 25 and 600", n, winners.Load(), loaded)
	}
}

func loadsWhole(t *testing.T, a, b ledger.Ledger) {
	apply(t, a, ledger.Put("t", "000000", "old"))
	badLine := errors.New("line 2001 is bad")
	err := a.Load(t.Context(), numbered("t", 2000, "never", func() error {
		if got := get(t, b, "t", "000000"); got != "old" {
			t.Errorf("during the load, a reader sees %q", got)
		}
		return badLine
	}))
	if got := all(t, b, "t"); !errors.Is(err, badLine) || !slices.Equal(got, []ledger.Entry{{Key: "000000", Value: "old"}}) {
		t.Fatalf("a failed load returned %v and left %d entries", err, len(got))
	}

	cursor := must(b.Changes(t.Context(), "")).Cursor
	done := make(chan error)
	go func() { done <- a.Load(t.Context(), numbered("t", 1999, "new", nil)) }()
	for loading := true; loading; {
		select {
		case err = <-done:
			loading = false
		default:
		}
		got := must(b.Get(t.Context(), "t", "000000", "001998", "001999"))
		if !slices.Equal(got, []string{"new", "new", ""}) && (!loading || !slices.Equal(got, []string{"old", "", ""})) {
			t.Errorf("a reader sees %q", got)
		}
	}
	if n := len(all(t, b, "t")); err != nil || n != 1999 || !must(b.Changes(t.Context(), cursor)).Behind {
		t.Errorf("the load returned %v and left %d entries; followers must be behind", err, n)
	}
}

func follows(t *testing.T, a, b ledger.Ledger) {
	start := must(b.Changes(t.Context(), ""))
	if !start.Behind {
		t.Error("the empty cursor is not behind")
	}
	want := []ledger.Change{{Table: "t 1:", Key: "2: k", Value: " v\n"}, {Table: "t 1:", Key: "2: k"}, {Table: "n", Key: "k", Value: "4"}}
	apply(t, a, ledger.Put("t 1:", "2: k", " v\n"))
	must(a.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Put("quiet", "k", "v")}}))
	apply(t, a, ledger.Expect("n", "k", ""), ledger.Delete("t 1:", "2: k"), ledger.Add("n", "k", 4))
	if feed := must(b.Changes(t.Context(), start.Cursor)); feed.Behind || !slices.Equal(feed.Changes, want) {
		t.Errorf("heard %+v, want %q", feed, want)
	}
}

func fallsBehind(t *testing.T, a, b ledger.Ledger) {
	apply(t, a, ledger.Put("t", "k", "v"))
	cursor := must(b.Changes(t.Context(), "")).Cursor
	for range ledger.FeedLength / ledger.MaxBatch {
		apply(t, a, slices.Repeat([]ledger.Op{ledger.Add("t", "n", 1)}, ledger.MaxBatch)...)
	}
	count := 0
	for feed := must(b.Changes(t.Context(), cursor)); len(feed.Changes) > 0; feed = must(b.Changes(t.Context(), feed.Cursor)) {
		for _, change := range feed.Changes {
			if count++; change.Value != strconv.Itoa(count) {
				t.Fatalf("change %d is %v", count, change)
			}
		}
	}
	apply(t, a, ledger.Put("t", "k", "w"))
	late := must(b.Changes(t.Context(), cursor))
	if next := must(b.Changes(t.Context(), late.Cursor)); count != ledger.FeedLength || !late.Behind || next.Behind || len(next.Changes) > 0 {
		t.Errorf("read %d changes; one more gives %v, and then %v", count, late, next)
	}
}

func refusesTooLarge(t *testing.T, a, _ ledger.Ledger) {
	name, value := strings.Repeat("k", ledger.MaxKey), strings.Repeat("v", ledger.MaxValue)
	must(a.Apply(t.Context(), ledger.Batch{ID: name, Announce: true, Ops: []ledger.Op{ledger.Put(name, name, value)}}))
	if get(t, a, name, name) != value {
		t.Error("the largest entry did not come back")
	}
	for i, ops := range [][]ledger.Op{
		{ledger.Put("t", name+"k", "v")}, {ledger.Put("t", "k", value+"v")}, {ledger.Put("t", "", "v")}, {ledger.Put("\x00feed", "k", "v")},
		slices.Repeat([]ledger.Op{ledger.Put("t", "k", "v")}, ledger.MaxBatch+1),
	} {
		if _, err := a.Apply(t.Context(), ledger.Batch{Ops: ops}); err == nil || errors.Is(err, ledger.ErrUnavailable) {
			t.Errorf("batch %d: %v", i, err)
		}
	}
}
