package engine_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/httpgate"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/policy"
)

var (
	start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	quiet = policy.Config{Logger: slog.New(slog.DiscardHandler)}
)

// A bench is a policy on a clock that only the test moves.
type bench struct {
	*policy.Policy
	engine  *engine.Engine
	t       *testing.T
	lim     *stint.Limiter
	elapsed atomic.Int64

	mu     sync.Mutex
	events []stint.Event
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t}
	b.lim = stint.New(stint.Config{Store: stint.NewMemoryStore(stint.MemoryConfig{Clock: b.now}), Observer: b.record})
	t.Cleanup(func() { b.lim.Close() })
	return b
}

func load(t *testing.T, file string) *bench {
	t.Helper()
	return newBench(t).load(file)
}

func (b *bench) load(file string) *bench {
	b.t.Helper()
	return b.use(quiet.Parse("stint.yaml", []byte(file), b.lim))
}

func (b *bench) use(p *policy.Policy, err error) *bench {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
	b.Policy, b.engine = p, engine.Of(p)
	b.t.Cleanup(func() { p.Close() })
	return b
}

func (b *bench) Rules() []describe.Rule { return b.engine.Rules() }

func (b *bench) Decide(ctx context.Context, calls []engine.Call) (stint.Ticket, error) {
	return b.engine.Decide(ctx, calls)
}

func (b *bench) now() time.Time       { return start.Add(time.Duration(b.elapsed.Load())) }
func (b *bench) pass(d time.Duration) { b.elapsed.Add(int64(d)) }

func (b *bench) record(e *stint.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	kept := *e
	kept.Request, kept.Results = nil, slices.Clone(e.Results)
	b.events = append(b.events, kept)
}

// last spells the results of the latest decision, as "rule=key:effect".
func (b *bench) last() string {
	var words []string
	decisions := b.eventsOf(stint.EventDecision)
	for _, r := range decisions[len(decisions)-1].Results {
		words = append(words, fmt.Sprintf("%s=%s:%s", r.Rule, r.Key, r.Effect))
	}
	return strings.Join(words, " ")
}

func (b *bench) eventsOf(kind stint.EventKind) []stint.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.events), func(e stint.Event) bool { return e.Kind != kind })
}

// A call is a request, by default GET / from 192.0.2.1.
type call struct {
	method, path, host, from, body string
	headers                        []string // name, value, name, value
	user, org, plan                string
}

func (c call) http() *http.Request {
	var body io.Reader
	if c.body != "" {
		body = strings.NewReader(c.body)
	}
	r := httptest.NewRequest(cmp.Or(c.method, "GET"), cmp.Or(c.path, "/"), body)
	r.RemoteAddr, r.Host = cmp.Or(c.from, "192.0.2.1:1234"), cmp.Or(c.host, r.Host)
	for pair := range slices.Chunk(c.headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	if id := (stint.Identity{User: c.user, Org: c.org, Plan: c.plan}); id != (stint.Identity{}) {
		r = r.WithContext(stint.WithIdentity(r.Context(), id))
	}
	return r
}

func (c call) request() (context.Context, *stint.Request) {
	var q httpgate.Request
	r := c.http()
	q.Read(r, nil)
	return r.Context(), &q.Request
}

// admit leaves the ticket open.
func (b *bench) admit(c call) stint.Ticket {
	b.t.Helper()
	ticket, err := b.Admit(c.request())
	if err != nil {
		b.t.Errorf("%+v: %v", c, err)
	}
	return ticket
}

// do makes a request that ends in 200.
func (b *bench) do(c call) stint.Ticket {
	b.t.Helper()
	ticket := b.admit(c)
	ticket.End(stint.Outcome{Status: 200})
	return ticket
}

// passes makes each call n times, and checks how many are admitted in all.
func (b *bench) passes(want, n int, calls ...call) {
	b.t.Helper()
	got := 0
	for range n {
		for _, c := range calls {
			if b.do(c).Allowed {
				got++
			}
		}
	}
	if got != want {
		b.t.Errorf("%d admitted, want %d; the first call is %.200v", got, want, fmt.Sprintf("%+v", calls[0]))
	}
}

func (b *bench) remaining(want int64, rule, key string) {
	b.t.Helper()
	if usage, err := b.Usage(b.t.Context(), rule, key, ""); err != nil || usage[0].Remaining != want {
		b.t.Errorf("usage of %s under %s is %+v, %v; want %d remaining", key, rule, usage, err, want)
	}
}

func many(n int, nth func(i int) call) (calls []call) {
	for i := range n {
		calls = append(calls, nth(i))
	}
	return calls
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

var contains, must = testkit.Contains, testkit.Must

// app starts a policy whose identities come from the request's context.
const app = "identity: {application: true}\n"
