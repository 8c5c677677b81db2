package policy_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/fakerequest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/policy"
)

// A bench is a policy on a limiter whose events it keeps.
type bench struct {
	*policy.Policy
	t   *testing.T
	lim *stint.Limiter

	mu     sync.Mutex
	events []stint.Event
}

var (
	start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	quiet = policy.Config{Logger: slog.New(slog.DiscardHandler)}
)

// newBench has a clock that stands still.
func newBench(t *testing.T) *bench {
	b := &bench{t: t}
	b.lim = stint.New(stint.Config{
		Store: stint.NewMemoryStore(stint.MemoryConfig{Clock: func() time.Time { return start }}),
		Observer: func(e *stint.Event) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.events = append(b.events, stint.Event{Kind: e.Kind, Results: slices.Clone(e.Results)})
		},
	})
	return b
}

func load(t *testing.T, file string) *bench {
	b := newBench(t)
	return b.use(quiet.Parse("stint.yaml", []byte(file), b.lim))
}

func (b *bench) use(p *policy.Policy, err error) *bench {
	b.t.Helper()
	must(b.t, err)
	b.Policy = p
	b.t.Cleanup(func() { p.Close() })
	return b
}

func (b *bench) eventsOf(kind stint.EventKind) []stint.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.events), func(e stint.Event) bool { return e.Kind != kind })
}

// last spells the first result of the latest decision.
func (b *bench) last() string {
	events := b.eventsOf(stint.EventDecision)
	r := events[len(events)-1].Results[0]
	return fmt.Sprintf("%s=%s:%s", r.Rule, r.Key, r.Effect)
}

type call struct {
	path    string
	headers []string // name, value, name, value
}

// admit leaves the ticket open.
func (b *bench) admit(c call) stint.Ticket {
	r := fakerequest.New("", c.headers...)
	r.Path = cmp.Or(c.path, "/")
	ticket, err := b.Admit(b.t.Context(), r)
	if err != nil {
		b.t.Error(err)
	}
	return ticket
}

func (b *bench) do(c call) stint.Ticket {
	ticket := b.admit(c)
	ticket.End(stint.Outcome{Status: 200})
	return ticket
}

// passes makes a call n times, and checks how many are admitted.
func (b *bench) passes(want, n int, c call) {
	b.t.Helper()
	for range n {
		if b.do(c).Allowed {
			want--
		}
	}
	equal(b.t, want, 0)
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

var contains, must = testkit.Contains, testkit.Must
