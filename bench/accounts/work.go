package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/accounts/metered"
	"github.com/stint/stint/internal/testing/fakerequest"
	"github.com/stint/stint/policy"
)

const (
	active = 1000 // accounts that make the timed decisions
	rounds = 7
	round  = 200 * time.Millisecond
)

// rules admit only a caller on the plan pro, so a key or an account that is missed ends the run.
func rules(keyFile string, meter bool) string {
	if keyFile != "" {
		keyFile = fmt.Sprintf(", file: %q", keyFile)
	}
	return fmt.Sprintf(`
identity: {application: true, api_keys: {header: X-API-Key%s}}
block: {anonymous: true}
rules:
  - {name: quota, by: org, rate: 0/month, plans: {pro: 1b/month}, meter: %t}
`, keyFile, meter)
}

// Customer i has the org "org-i", and one key.
func org(i int) string            { return fmt.Sprint("org-", i) }
func secret(i int) string         { return fmt.Sprintf("bench_%026d", i) }
func keyHash(i int) string        { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(secret(i)))) }
func withKey(i int) stint.Request { return *fakerequest.New("", "X-API-Key", secret(i)) }

// signedIn is a request whose caller the application has identified.
func signedIn(i int, plan string) stint.Request {
	r := *fakerequest.New("")
	r.Identity = stint.Identity{User: "user", Org: org(i), Plan: plan}
	return r
}

func measure(store string, customers int) (f figures) {
	compare.Run(func(t *compare.T) {
		s := newSite(t, store)
		f.imported = s.importAll(customers)

		before, start := compare.LiveHeap(), time.Now()
		n := s.start(rules("", false))
		n.await("become ready", n.Ready)
		n.decide(withKey(customers-1), true)
		f.ready = time.Since(start)
		n.awaitNames()
		f.loaded = time.Since(start)
		f.megabytes = (compare.LiveHeap() - before) / 1e6
		f.floodTrips = n.flood(customers)

		metering := s.start(rules("", true))
		metering.awaitNames()
		f.none, f.account, f.metered = compareDecisions(customers, newSite(t, store), n, metering)
		n.stop()
		f.exports = metering.exportAll(customers)
	})
	return f
}

// A job is long work, and the slowest of the decisions that were made meanwhile.
type job struct{ took, stall time.Duration }

// during makes a decision each millisecond while work runs.
func (n *node) during(work func()) (j job) {
	r := signedIn(0, "pro")
	n.decide(r, true)
	var done atomic.Bool
	var deciding sync.WaitGroup
	deciding.Go(func() {
		for ; !done.Load(); time.Sleep(time.Millisecond) {
			start := time.Now()
			n.decide(r, true)
			j.stall = max(j.stall, time.Since(start))
		}
	})
	start := time.Now()
	work()
	j.took = time.Since(start)
	done.Store(true)
	deciding.Wait()
	return j
}

func (s *site) importAll(customers int) job {
	file, err := os.Create(filepath.Join(s.t.TempDir(), "accounts.jsonl"))
	compare.Must(err)
	defer file.Close()
	lines := bufio.NewWriter(file)
	for i := range customers {
		fmt.Fprintf(lines, `{"kind":"org","name":%q,"plan":"pro","billing_day":%d}`+"\n", org(i), 1+i%28)
		fmt.Fprintf(lines, `{"kind":"key","hash":%q,"name":"key-%d","user":"user-%[2]d","org":%q}`+"\n", keyHash(i), i, org(i))
	}
	compare.Must(lines.Flush())
	_, err = file.Seek(0, 0)
	compare.Must(err)

	n := s.start(rules("", false))
	defer n.stop()
	return n.during(func() {
		stored, err := n.ImportAccounts(ctx, file)
		if compare.Must(err); stored.Accounts != customers || stored.Keys != customers {
			s.t.Fatalf("imported %+v of %d", stored, customers)
		}
	})
}

// flood returns the round trips to Redis for 100 keys that were never issued.
func (n *node) flood(customers int) float64 {
	const requests = 100_000
	before := n.site.trips()
	for i := range requests {
		n.decide(withKey(customers+i), false)
	}
	return (n.site.trips() - before) * 100 / requests
}

// A decision is the time for one caller's request, and its round trips to Redis.
type decision struct{ nanos, trips float64 }

// compareDecisions sends the same keys to both nodes, and to one on an empty site that has them in a key file.
func compareDecisions(customers int, empty *site, plain, metering *node) (none, account, withMeter decision) {
	var requests []stint.Request
	var keys strings.Builder
	for i := range active {
		i *= customers / active
		requests = append(requests, withKey(i))
		fmt.Fprintf(&keys, "- {hash: %q, name: key-%d, user: user-%[2]d, org: %s, plan: pro}\n", keyHash(i), i, org(i))
	}
	timer := func(n *node, d *decision) func() float64 {
		for _, r := range requests {
			n.decide(r, true)
		}
		made, trips := 0, 0.0
		return func() float64 {
			before := n.site.trips()
			nanos := compare.Nanos(1, round, func(_, count int) {
				for range count {
					n.decide(requests[made%active], true)
					made++
				}
			})
			trips += n.site.trips() - before
			d.trips = trips / float64(made)
			return nanos
		}
	}
	bare := empty.start(rules(load.File(empty.t, "keys.yaml", "%s", keys.String()), false))
	defer bare.stop()
	nanos := compare.Interleave(rounds, timer(bare, &none), timer(plain, &account), timer(metering, &withMeter))
	none.nanos, account.nanos, withMeter.nanos = nanos[0], nanos[1], nanos[2]
	return none, account, withMeter
}

// exportAll has every customer make a request, and then writes the period as CSV.
func (n *node) exportAll(customers int) job {
	const callers = 64
	var calling sync.WaitGroup
	for caller := range callers {
		calling.Go(func() {
			for i := caller; i < customers; i += callers {
				n.decide(signedIn(i, ""), true)
			}
		})
	}
	calling.Wait()
	_, err := n.Metered(ctx, policy.MeteredQuery{Size: 1}) // waits until that usage is stored
	compare.Must(err)

	return n.during(func() {
		var text []byte
		rows := 0
		for query, more := (policy.MeteredQuery{}), true; more; more = query.After != "" {
			page, err := n.Metered(ctx, query)
			compare.Must(err)
			text = metered.CSV{}.AppendRows(text[:0], page.Rows)
			rows += len(page.Rows)
			query.After = page.Next
		}
		if rows != customers {
			n.site.t.Fatalf("exported %d rows of %d", rows, customers)
		}
	})
}
