package server

import (
	"log/slog"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/testkit"
)

func TestUsageInTheDefaultFolderFollowsItsService(t *testing.T) {
	folder, quota := t.TempDir(), stint.TokenBucket("quota", stint.PerMonth(10), 0).For("acme")
	// run starts a server at a new address, spends 1 of the quota, and stops.
	run := func(policyFile string, want int64) {
		t.Helper()
		l := &listener{addr: testkit.FreeAddr(t)}
		n := &node{
			config:    Config{StateDir: folder, StateByAddress: true, PolicyFile: policyFile},
			listeners: []*listener{l},
			limiter:   stint.New(stint.Config{}),
			log:       slog.New(slog.DiscardHandler),
		}
		n.own("store", n.limiter)
		defer func() {
			for _, closer := range slices.Backward(n.closers) {
				closer()
			}
		}()
		if _, err := n.openLedger(); err != nil {
			t.Fatal(err)
		}
		if err := n.listen(t.Context(), l); err != nil {
			t.Fatal(err)
		}
		n.signLedger()
		if err := n.openState(t.Context()); err != nil {
			t.Fatal(err)
		}
		if d, err := n.limiter.Allow(t.Context(), quota); err != nil || d.Remaining != want {
			t.Errorf("%s has %d left, want %d: %v", policyFile, d.Remaining, want, err)
		}
	}
	run("shop.yaml", 9)
	run("blog.yaml", 9)
	run("shop.yaml", 8)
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
		l, err := n.openLedger()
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
