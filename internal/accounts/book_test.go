package accounts

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/redisstore"
)

const org = 2 // its position in Kinds

// watched counts the look-ups in a ledger, and can fail them.
type watched struct {
	ledger.Ledger
	gets    atomic.Int64
	failing atomic.Bool
}

func (w *watched) Get(ctx context.Context, table string, keys ...string) ([]string, error) {
	w.gets.Add(1)
	if w.failing.Load() {
		return nil, ledger.ErrUnavailable
	}
	return w.Ledger.Get(ctx, table, keys...)
}

func inMemory() *watched {
	return &watched{Ledger: ledger.Of(stint.NewMemoryStore(stint.MemoryConfig{}))}
}

func onRedis(t *testing.T, server *redistest.Server) *watched {
	store := redisstore.New(server.Client(), redisstore.Config{Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() { _ = store.Close() })
	return &watched{Ledger: ledger.Of(store)}
}

// open returns a book that has read its ledger, and follows it only when it is told to.
func open(t *testing.T, l ledger.Ledger) *Book {
	b := Open(l, slog.New(slog.DiscardHandler))
	t.Cleanup(b.Close)
	must(t, b.catchUp(t.Context(), true))
	return b
}

var must = testkit.Must

func hashOf(i int) [sha256.Size]byte { return sha256.Sum256(fmt.Append(nil, "secret-", i)) }

func addKey(t *testing.T, b *Book, i int, k Key) {
	t.Helper()
	key := &HashedKey{k, hashOf(i)}
	must(t, key.Complete())
	must(t, b.AddKey(t.Context(), key))
}

func planOf(b *Book, name string) string {
	if terms := b.Terms(context.Background(), org, name); terms != nil {
		return terms.Plan
	}
	return ""
}

func TestAChangeReachesAnotherNodeAndOutlastsAnOutage(t *testing.T) {
	server := redistest.Start(t, "appendonly yes", "appendfsync always")
	ctx, remote := t.Context(), onRedis(t, server)
	a, b := open(t, onRedis(t, server)), open(t, remote)
	b.Follow()
	soon := func(what string, done func() bool) {
		t.Helper()
		for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
			if time.Since(start) > 2*time.Second {
				t.Fatalf("after 2 seconds, still waiting for %s", what)
			}
		}
	}
	must(t, a.Put(ctx, Account{Kind: Org, Name: "acme", Plan: "pro"}))
	addKey(t, a, 1, Key{Name: "ci", User: "alice"})
	known := func() bool { return planOf(b, "acme") == "pro" && b.Holder(ctx, hashOf(1)).User == "alice" }
	soon("the account and the key", known)

	for i := 2; i < 10_000; i++ {
		if b.Holder(ctx, hashOf(i)).Name != "" || planOf(b, fmt.Sprint(i)) != "" || !known() {
			t.Fatalf("a wrong answer at %d", i)
		}
	}
	if n := remote.gets.Load(); n != 0 {
		t.Errorf("decisions made %d look-ups", n)
	}

	server.Kill()
	if err := a.Put(ctx, Account{Kind: Org, Name: "acme", Plan: "lost"}); !errors.Is(err, ledger.ErrUnavailable) {
		t.Errorf("a write in an outage: %v", err)
	}
	for !b.Down() {
		time.Sleep(5 * time.Millisecond)
	}
	if !known() {
		t.Error("the outage made the node forget")
	}
	server.Restart()
	for _, err := a.DeleteKey(ctx, "ci"); err != nil || b.Down(); _, err = a.DeleteKey(ctx, "ci") {
		time.Sleep(20 * time.Millisecond)
	}
	soon("the revocation", func() bool { return b.Holder(ctx, hashOf(1)).Name == "" && planOf(b, "acme") == "pro" })
}

func TestANodeDecidesBeforeItHasReadAnything(t *testing.T) {
	l := inMemory()
	writer, fresh := open(t, l), Open(l, slog.New(slog.DiscardHandler))
	must(t, writer.Put(t.Context(), Account{Kind: Org, Name: "acme", Plan: "pro"}))
	addKey(t, writer, 1, Key{User: "alice"})
	if planOf(fresh, "acme") != "pro" || planOf(fresh, "other") != "" || fresh.Holder(t.Context(), hashOf(1)).User != "alice" {
		t.Error("a wrong answer")
	}
}

func TestAKeyMustMatchInItsWholeHash(t *testing.T) {
	b, near := open(t, inMemory()), hashOf(1)
	addKey(t, b, 1, Key{})
	near[31]++
	if got := b.Holder(t.Context(), near); got.Name != "" {
		t.Errorf("it is held by %+v", got)
	}
}

// The reader hears of some rounds from the feed, and misses others, so that it must scan again.
func TestAFollowerAgreesWithTheLedger(t *testing.T) {
	l, random, plans := inMemory(), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	writer, reader := open(t, l), open(t, l)
	must(t, writer.Put(t.Context(), Account{Kind: Org, Name: "steady", Plan: "same"}))
	must(t, reader.catchUp(t.Context(), true))
	ctx, stop := context.WithCancel(t.Context())
	var reading sync.WaitGroup
	defer reading.Wait()
	defer stop()
	reading.Go(func() {
		for ctx.Err() == nil {
			if got := reader.Terms(context.Background(), org, "steady"); got == nil || got.Plan != "same" {
				t.Errorf("an account that never changed was %+v", got)
				return
			}
		}
	})
	for round := range 20 {
		for range 200 {
			name := fmt.Sprint(random.IntN(1500))
			if random.IntN(4) == 0 {
				_, err := writer.Delete(ctx, Org, name)
				must(t, err)
				delete(plans, name)
			} else {
				plans[name] = fmt.Sprint("plan", random.IntN(50))
				must(t, writer.Put(ctx, Account{Kind: Org, Name: name, Plan: plans[name]}))
			}
		}
		if random.IntN(2) == 0 {
			reader.cursor = ""
		}
		must(t, reader.catchUp(ctx, true))
		for i := range 1500 {
			if name := fmt.Sprint(i); planOf(reader, name) != plans[name] {
				t.Fatalf("round %d: %s has %q, want %q", round, name, planOf(reader, name), plans[name])
			}
		}
	}
}

func TestANodeHoldsEveryAccountAndKeyThroughAnOutage(t *testing.T) {
	const count = 1<<unpackedBits + 2000 // more than are kept unpacked
	keyOf := func(i int) *HashedKey {
		k := &HashedKey{Hash: hashOf(i)}
		switch name := fmt.Sprint("n", i); i % 4 {
		case 1:
			k.Key = Key{Name: name, Plan: "pro"}
		case 2:
			k.Key = Key{User: name, Org: "acme", Expires: time.Unix(int64(i), 0).UTC()}
		case 3:
			k.Name = k.row()
		}
		must(t, k.Complete())
		return k
	}
	b := open(t, inMemory())
	for i := range count {
		k := keyOf(i)
		b.put(keysTable, k.row(), k.encode())
		b.put(accountsTable, fmt.Sprint("org/", i), fmt.Sprintf(`1{"plan":"%d"}`, i))
	}
	b.down.Store(true)
	for i := range count {
		if got, name := Key(b.Holder(t.Context(), hashOf(i))), fmt.Sprint(i); got != keyOf(i).Key || planOf(b, name) != name {
			t.Fatalf("key %d is %+v, and the account has the plan %q", i, got, planOf(b, name))
		}
	}
}

func TestChangesDoNotAddUpInMemory(t *testing.T) {
	b, padding := open(t, inMemory()), strings.Repeat("x", 200)
	b.put(accountsTable, "org/steady", `1{"plan":"same"}`)
	var done atomic.Bool
	var reading sync.WaitGroup
	reading.Go(func() {
		for !done.Load() {
			if got := planOf(b, "steady"); got != "same" {
				t.Errorf("an account that never changed has the plan %q", got)
				return
			}
		}
	})
	for i := range 10_000 { // 2 MB in all
		b.put(accountsTable, fmt.Sprint("org/", i%100), fmt.Sprintf(`1{"plan":"%d%s"}`, i, padding))
	}
	done.Store(true)
	reading.Wait()
	if pages := len(*b.accounts.rows.Load().pages.Load()); pages > 2 || planOf(b, "7") != "9907"+padding {
		t.Errorf("%d pages, and the plan %q", pages, planOf(b, "7"))
	}
}

// Never change these values: they are in users' stores.
func TestStoredFormat1(t *testing.T) {
	rows := []ledger.Op{
		ledger.Put("accounts", "org/acme", `1{"plan":"pro","limits":{"quota":"5000/month"},"billing_day":17}`),
		ledger.Put("keys", "9f86d081884c7d65", "1\t9a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08\tci\talice\tacme\tvip\t2040-01-02T03:04:05Z"),
		ledger.Put("key-names", "ci", "9f86d081884c7d65"),
	}
	const export = `{"kind":"export","version":1}
{"kind":"org","name":"acme","plan":"pro","limits":{"quota":"5000/month"},"billing_day":17}
{"kind":"key","hash":"sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08","name":"ci","user":"alice","org":"acme","plan":"vip","expires":"2040-01-02T03:04:05Z"}
{"kind":"end"}
`
	old, moved := inMemory(), onRedis(t, redistest.Start(t))
	_, err := old.Apply(t.Context(), ledger.Batch{Ops: rows})
	must(t, err)
	b := open(t, old)
	if got := exportOf(t, b); got != export || b.Holder(t.Context(), sha256.Sum256([]byte("test"))).Name != "ci" {
		t.Errorf("the rows read as\n%s", got)
	}
	_, err = importInto(open(t, moved), export)
	must(t, err)
	for _, row := range rows {
		if got, err := moved.Get(t.Context(), row.Table, row.Key); err != nil || got[0] != row.Value {
			t.Errorf("%s %s is written as %q: %v", row.Table, row.Key, got, err)
		}
	}
}

func exportOf(t *testing.T, b *Book) string {
	var text strings.Builder
	must(t, b.Export(t.Context(), &text))
	return text.String()
}

func importInto(b *Book, text string) (Imported, error) {
	return b.Import(context.Background(), strings.NewReader(text), func(Account) error { return nil })
}

// An import leaves every follower behind, so a change made just after it is not heard from the feed.
func TestAChangeThatWasMissedHoldsBeforeTheScanReachesIt(t *testing.T) {
	l, ctx := inMemory(), t.Context()
	writer := open(t, l)
	addKey(t, writer, 1, Key{Name: "revoked"})
	addKey(t, writer, 2, Key{Name: "kept"})
	addKey(t, writer, 3, Key{Name: "idle"})
	must(t, writer.Put(ctx, Account{Kind: Org, Name: "acme", Plan: "free"}))
	reader := open(t, l)

	_, err := importInto(writer, `{"kind":"org","name":"acme","plan":"pro"}`)
	must(t, err)
	_, err = writer.DeleteKey(ctx, "revoked")
	must(t, err)
	must(t, reader.catchUp(ctx, false)) // the scan begins, and reads nothing yet

	before := l.gets.Load()
	for range 3 {
		got := [3]string{reader.Holder(ctx, hashOf(1)).Name, reader.Holder(ctx, hashOf(2)).Name, planOf(reader, "acme")}
		if got != [3]string{"", "kept", "pro"} {
			t.Fatalf("the revoked key, the other and the plan are %q", got)
		}
	}
	if n := l.gets.Load() - before; n != 5 { // a name that is not listed is looked up each time during a scan
		t.Errorf("%d look-ups", n)
	}

	l.failing.Store(true)
	for range 2 { // the look-up that finds the outage, and one after it
		if got := reader.Holder(ctx, hashOf(3)).Name; got != "idle" {
			t.Errorf("in an outage, a key that the node held is %q", got)
		}
	}
}

func TestABookIsNotReachedUntilItCanAnswer(t *testing.T) {
	l := inMemory()
	addKey(t, open(t, l), 1, Key{})
	b := Open(l, slog.New(slog.DiscardHandler))
	for _, failing := range []bool{true, false} {
		l.failing.Store(failing)
		_ = b.catchUp(t.Context(), false) // the feed answers, and no row is read yet
		if known := b.Holder(t.Context(), hashOf(1)).Name != ""; known == failing || b.Reached() != known {
			t.Errorf("look-ups fail: %v; reached: %v; the key is known: %v", failing, b.Reached(), known)
		}
	}
}

func TestADeletedAccountLeavesOnlyItsDatesAndThoseForAWhile(t *testing.T) {
	l, ctx, today := inMemory(), t.Context(), billingDate(2030, 1, 10)
	b := open(t, l)
	b.Calendar.Today = func() BillingDate { return today }
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		must(t, b.Put(ctx, Account{Kind: Org, Name: name, Plan: "pro", BillingDay: 17}))
	}
	for i, name := range []string{"a", "b", "c", "c"} {
		if found, err := b.Delete(ctx, Org, name); err != nil || found != (i < 3) {
			t.Fatalf("deleting %s: %v, %v", name, found, err)
		}
	}
	list, next, err := b.List(ctx, "", 1)
	must(t, err)
	_, found, _ := b.Get(ctx, Org, "a")
	if found || planOf(b, "a") != "" || len(list) != 1 || list[0].Name != "d" || next != "org/d" || strings.Count(exportOf(t, b), `"org"`) != 2 {
		t.Errorf("found: %v; the first page is %v, up to %q; the export is\n%s", found, list, next, exportOf(t, b))
	}
	if got, _ := b.get(ctx, accountsTable, "org/a"); got != `1{"deleted":true,"period_ends":["2029-12-17","2030-01-17"]}` { // in users' stores
		t.Errorf("it is stored as %s", got)
	}

	must(t, b.Put(ctx, Account{Kind: Org, Name: "b"}))
	today = billingDate(2030, 5, 1)
	_, err = b.Delete(ctx, Org, "e")
	must(t, err)
	var left []string
	for _, table := range []string{accountsTable, deletedTable} {
		for entry := range ledger.All(ctx, l, table, "") {
			left = append(left, entry.Key)
		}
	}
	if fmt.Sprint(left) != "[org/b org/d org/e 2030-08-01 org/e]" {
		t.Errorf("the rows left are %q", left)
	}
}
