package jobs

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stint/stint"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/request/llmusage"
)

// A node is a book behind a network that can fail, and the sums of what it has settled.
type node struct {
	ledger.Ledger
	*Book
	down, losesReply atomic.Bool
	charged, billed  atomic.Int64
}

func newNode(t *testing.T, shared ledger.Ledger) *node {
	n := &node{Ledger: shared}
	n.Book = New(Config{
		Ledger: n, Now: time.Now, Log: slog.New(slog.DiscardHandler),
		Price: func(_ *Record, _ *Charge, used llmusage.Usage) int64 { return used.Tokens() },
		Settle: func(before, after *Record) {
			n.charged.Add(after.Charges[0].Cost - before.Charges[0].Cost)
			n.billed.Add(after.Charges[0].Billed - before.Charges[0].Billed)
		},
	})
	t.Cleanup(n.Close)
	return n
}

func (n *node) Get(ctx context.Context, table string, keys ...string) ([]string, error) {
	if n.down.Load() {
		return nil, ledger.ErrUnavailable
	}
	return n.Ledger.Get(ctx, table, keys...)
}

func (n *node) Apply(ctx context.Context, batch ledger.Batch) (ledger.Result, error) {
	result, err := n.Ledger.Apply(ctx, batch)
	if n.losesReply.Swap(false) {
		return ledger.Result{}, ledger.ErrUnavailable
	}
	return result, err
}

func (n *node) settled(t *testing.T, charged, billed int64) {
	t.Helper()
	if n.charged.Load() != charged || n.billed.Load() != billed {
		t.Errorf("charged %d more and billed %d, want %d and %d", n.charged.Load(), n.billed.Load(), charged, billed)
	}
}

func reserving100() *Record {
	return &Record{Job: llmusage.Job{ID: "j"}, Caller: "ann", Started: time.Now(), Charges: []Charge{{Held: Held{Cost: 100, Metered: true}}}}
}

var used1000 = llmusage.Sighting{ID: "j", Used: llmusage.Usage{Output: 1000}, Over: true, Exact: true}

func TestALostReplyChargesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := ledger.NewMemory()
		one, two := newNode(t, shared), newNode(t, shared)
		one.losesReply.Store(true)
		one.Start(reserving100())
		time.Sleep(time.Minute)
		one.losesReply.Store(true)
		one.Sight(used1000)
		two.Sight(used1000)
		time.Sleep(time.Minute)
		one.settled(t, 900, 1000)
		two.settled(t, 0, 0)

		one.Tend()
		time.Sleep(sweepEvery + time.Second)
		for _, table := range []string{openTable, countsTable} {
			if left, err := shared.Scan(t.Context(), table, "", 9); len(left) > 0 || err != nil {
				t.Errorf("%s still has %v, %v", table, left, err)
			}
		}
	})
}

func TestAJobThatRunsWithinAnOutageIsChargedAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := ledger.NewMemory()
		one, two := newNode(t, shared), newNode(t, shared)
		one.down.Store(true)
		two.down.Store(true)
		one.Start(reserving100())
		two.Sight(used1000)
		time.Sleep(time.Hour)
		two.down.Store(false) // it looks before the job is there
		time.Sleep(10 * time.Second)
		one.down.Store(false)
		time.Sleep(10 * time.Second)
		two.settled(t, 900, 1000)
	})
}

func TestAJobThatIsNeverStoredIsBilledItsReservation(t *testing.T) {
	n := newNode(t, ledger.NewMemory())
	n.down.Store(true)
	n.Start(reserving100())
	n.Close()
	n.settled(t, 0, 100)

	if newNode(t, ledger.Refusing(errors.New("no tables"))).Start(reserving100()) {
		t.Error("a store with no ledger took a job")
	}
}

func TestOneNodeAsksAboutAJobThatNobodyFetches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, began := ledger.NewMemory(), time.Now()
		first, one, two := newNode(t, shared), newNode(t, shared), newNode(t, shared)
		var asked atomic.Int64
		for _, n := range []*node{one, two} {
			n.Tend()
			n.AskThrough(func(_ context.Context, o *Origin, path string, read func(stint.Response, io.Reader) error) error {
				asked.Add(1)
				status, body := 200, `{"status":"completed","usage":{"input_tokens":400,"output_tokens":600}}`
				switch age := time.Since(began); {
				case o.Upstream != "openai" || path != "/v1/batches/j" || age < 10*time.Minute:
					status = 500
				case age < time.Hour:
					body = `{"status":"in_progress","usage":{"input_tokens":300}}`
				}
				return read(stint.Response{Status: status, Header: http.Header{"Content-Type": {"application/json"}}}, strings.NewReader(body))
			})
		}
		r := reserving100()
		r.Path, r.UsagePath, r.Origin = "/v1/batches", "/v1/batches/j", &Origin{Upstream: "openai"}
		first.Start(r)
		first.Close()
		settled := func(charged, billed int64) {
			t.Helper()
			if c, b := one.charged.Load()+two.charged.Load(), one.billed.Load()+two.billed.Load(); c != charged || b != billed {
				t.Errorf("after %v: charged %d more and billed %d, want %d and %d", time.Since(began), c, b, charged, billed)
			}
		}
		time.Sleep(59*time.Minute + time.Second)
		settled(200, 0)
		time.Sleep(maxAskGap + sweepEvery)
		settled(900, 1000)
		time.Sleep(time.Hour)
		if n := asked.Load(); n < 12 || n > 22 {
			t.Errorf("the provider was asked %d times", n)
		}
	})
}

func TestAFewCallersCannotUseUpTheRoomForJobs(t *testing.T) {
	n := newNode(t, ledger.NewMemory())
	if _, err := n.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Add(countsTable, allCallers, crowdedAt), ledger.Add(countsTable, "ann", fewPerCaller)}}); err != nil {
		t.Fatal(err)
	}
	if !n.Full(t.Context(), "ann") || n.Full(t.Context(), "bob") {
		t.Error("want ann refused, and bob not")
	}
}

func TestABatchThatACallerSeesEndIsItemizedWithinAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := ledger.NewMemory()
		n, batch := newNode(t, store), `{"status":"completed","output_file_id":"out"}`
		head := stint.Response{Status: 200, Header: http.Header{"Content-Type": {"application/json"}}}
		n.Tend()
		n.AskThrough(func(_ context.Context, _ *Origin, path string, read func(stint.Response, io.Reader) error) error {
			return read(head, strings.NewReader(map[string]string{
				"/v1/batches/j":         batch,
				"/v1/files/out/content": strings.Repeat(`{"response":{"body":{"usage":{"prompt_tokens":400,"completion_tokens":100}}}}`+"\n", 2),
			}[path]))
		})
		r := reserving100()
		r.Path, r.UsagePath, r.File.Itemized = "/v1/batches", "/v1/batches/j", true
		r.Origin, r.AskAt = new(Origin), time.Now().Add(time.Hour)
		n.Start(r)
		seen, _ := r.Read(head, strings.NewReader(batch))
		seen.ID = r.ID
		n.Sight(seen)
		n.settled(t, 0, 0)
		time.Sleep(sweepEvery + time.Second)
		n.settled(t, 900, 1000)
		if left, err := store.Get(t.Context(), resultsTable, keyOf("out")); err != nil || left[0] != "" {
			t.Errorf("the file is still recorded: %q, %v", left, err)
		}
	})
}
