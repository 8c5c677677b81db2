package main

import (
	"context"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/ledgerfile"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/redisstore"
)

var (
	ctx   = context.Background()
	quiet = slog.New(slog.DiscardHandler)
)

// A site is where accounts are kept: a Redis, or else a file.
type site struct {
	t     *compare.T
	redis *redistest.Server
	file  string
}

func newSite(t *compare.T, store string) *site {
	if store == "redis" {
		return &site{t: t, redis: redistest.Start(t)}
	}
	return &site{t: t, file: filepath.Join(t.TempDir(), "accounts.db")}
}

// trips counts the times that Redis has read from a client. It is 0 for a file.
func (s *site) trips() float64 {
	if s.redis == nil {
		return 0
	}
	n, err := strconv.ParseFloat(s.redis.Info("stats", "total_reads_processed"), 64)
	compare.Must(err)
	return n
}

// A node is a policy with its own connection to a site.
type node struct {
	*policy.Policy
	site *site
	stop func()
}

func (s *site) start(rules string) *node {
	var store stint.Store
	closeFile := func() error { return nil }
	if s.redis != nil {
		shared, err := redisstore.Open(s.redis.URL()+"?timeout=10s", redisstore.Config{Logger: quiet}) // a stall is measured, and is no outage
		compare.Must(err)
		store = shared
	} else {
		file, err := ledgerfile.Open(s.file)
		compare.Must(err)
		store, closeFile = stint.NewMemoryStore(stint.MemoryConfig{Ledger: file}), file.Close
	}
	lim := stint.New(stint.Config{Store: store})
	p, err := policy.Config{Logger: quiet, StateDir: s.t.TempDir()}.Parse("bench.yaml", []byte(rules), lim)
	compare.Must(err)
	stop := sync.OnceFunc(func() {
		compare.Must(p.Close())
		compare.Must(lim.Close())
		compare.Must(store.Close())
		compare.Must(closeFile())
	})
	s.t.Cleanup(stop)
	return &node{p, s, stop}
}

// awaitNames waits until the node knows the name of every account and key.
func (n *node) awaitNames() {
	n.await("read the accounts", hidden.Of[*engine.Engine](n.Policy).Book().Loaded)
}

func (n *node) await(what string, done func() bool) {
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			n.site.t.Fatalf("the node did not %s", what)
		}
	}
}

// decide fails unless the store itself admits or refuses as wanted. It takes
// a copy of the request, since a decision writes the caller's identity there.
func (n *node) decide(r stint.Request, admit bool) {
	ticket, err := n.Admit(ctx, &r)
	compare.Must(err)
	if d := ticket.Decision; d.Allowed != admit || d.Fallback {
		n.site.t.Fatalf("the decision for %+v was %+v", r.Identity, d)
	}
	ticket.End(stint.Outcome{})
}
