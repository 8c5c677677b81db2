package server

import (
	"log/slog"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/testkit"
)

// spendAt starts a server that shares a default folder, spends 1 of a quota of 10, and checks what is left.
func spendAt(t *testing.T, address string, config Config, want int64) (n *node, stop func()) {
	t.Helper()
	config.StateByAddress = true
	l := &listener{addr: address}
	n = &node{config: config, listeners: []*listener{l}, limiter: stint.New(stint.Config{}), log: slog.New(slog.DiscardHandler)}
	if _, err := n.openLedger(t.Context()); err != nil {
		t.Fatal(err)
	}
	n.own("store", n.limiter)
	if err := n.listen(t.Context(), l); err != nil {
		t.Fatal(err)
	}
	if n.signLedger != nil {
		n.signLedger()
	}
	if err := n.openState(t.Context()); err != nil {
		t.Fatal(err)
	}
	quota := stint.TokenBucket("quota", stint.PerMonth(10), 0).For("acme")
	if d, err := n.limiter.Allow(t.Context(), quota); err != nil || d.Remaining != want {
		t.Errorf("%s%s has %d left, want %d: %v", config.PolicyFile, config.Upstream, d.Remaining, want, err)
	}
	return n, func() {
		for _, closer := range slices.Backward(n.closers) {
			closer()
		}
	}
}

func TestUsageInTheDefaultFolderFollowsItsService(t *testing.T) {
	folder := t.TempDir()
	run := func(address, policyFile, upstream string, want int64) {
		t.Helper()
		_, stop := spendAt(t, address, Config{StateDir: folder, PolicyFile: policyFile, Upstream: upstream}, want)
		stop()
	}
	shop := testkit.FreeAddr(t)
	run(testkit.FreeAddr(t), "shop.yaml", "", 9)
	run(testkit.FreeAddr(t), "blog.yaml", "", 9)
	run(shop, "shop.yaml", "", 8)

	// Servers with the same --limit are told apart by their upstreams.
	run(testkit.FreeAddr(t), "", "3000", 9)
	run(testkit.FreeAddr(t), "", "3001", 9)
	run(testkit.FreeAddr(t), "", "3000", 8)

	// A trial of --limit at a policy's address does not make the file its own.
	run(shop, "", "3002", 7)
	run(testkit.FreeAddr(t), "", "3002", 9)
	run(testkit.FreeAddr(t), "shop.yaml", "", 6)
}

func TestAServerAtANewAddressWaitsForTheOldOneToDrain(t *testing.T) {
	config := Config{StateDir: t.TempDir(), PolicyFile: "shop.yaml"}
	old, stopOld := spendAt(t, testkit.FreeAddr(t), config, 9)
	old.state.save()
	old.state.file.Retire() // as at SIGTERM
	var draining sync.WaitGroup
	defer draining.Wait()
	draining.Go(func() {
		time.Sleep(200 * time.Millisecond)
		stopOld()
	})
	moved, stop := spendAt(t, testkit.FreeAddr(t), config, 8)
	defer stop()

	moved.state.save()
	_, stopTwin := spendAt(t, testkit.FreeAddr(t), config, 9) // a running server keeps its file
	stopTwin()
}

func TestAccountsInTheDefaultFolderFollowTheirService(t *testing.T) {
	folder := t.TempDir()
	// run starts a server, checks whose accounts it has, and marks them with its policy's name.
	run := func(address, policyFile, want string) (stop func()) {
		t.Helper()
		n := &node{
			config:    Config{StateDir: folder, StateByAddress: true, PolicyFile: policyFile},
			listeners: []*listener{{addr: address}},
			log:       slog.New(slog.DiscardHandler),
		}
		l, err := n.openLedger(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		n.signLedger()
		if got, err := l.Get(t.Context(), "t", "owner"); err != nil || got[0] != want {
			t.Fatalf("%s at %s has the accounts of %q, want %q: %v", policyFile, address, got, want, err)
		}
		if _, err := l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Put("t", "owner", policyFile)}}); err != nil {
			t.Fatal(err)
		}
		return func() {
			for _, closer := range slices.Backward(n.closers) {
				closer()
			}
		}
	}
	a, b, c, d := testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)
	run(a, "shop.yaml", "")()
	run(b, "blog.yaml", "")()
	run(c, "shop.yaml", "shop.yaml")() // a new address
	run(a, "wiki.yaml", "")()          // the old one has nothing left

	stop := run(c, "moved/shop.yaml", "shop.yaml") // a new place for the policy
	run(c, "moved/shop.yaml", "moved/shop.yaml")() // a restart with no gap
	run(d, "moved/shop.yaml", "")()                // a running server keeps its file
	stop()

	unrelated := httptest.NewServer(nil)
	defer unrelated.Close()
	run(unrelated.Listener.Addr().String(), "blog.yaml", "")() // a start that is bound to fail
	run(b, "blog.yaml", "blog.yaml")()

	run("127.0.0.1:0", "one.yaml", "")()
	run("127.0.0.1:0", "two.yaml", "")()
	run("127.0.0.1:0", "one.yaml", "one.yaml")()
}
