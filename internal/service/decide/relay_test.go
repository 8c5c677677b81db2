package decide

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/redisstore"
)

func TestATicketOutlastsARestartWithoutRedis(t *testing.T) {
	t.Chdir(t.TempDir()) // keeps the sockets' paths short
	log, lim := slog.New(slog.DiscardHandler), stint.New(stint.Config{})
	rules, err := policy.Config{Logger: log}.Parse("stint.yaml", []byte("rules: [{name: q, by: \"attr:team\", rate: 1000/month, cost: {reserve: 300}, meter: true}]"), lim)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = rules.Close(), lim.Close() })
	process := func() *Handler {
		h, err := New(Config{Policy: rules, APIOnly: true, SocketDir: "tickets", Log: log})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(h.Close)
		return h
	}
	old, next := process(), process()
	ticket := ask(t, old, "allow", `{"rules": [{"rule": "q", "key": "a"}]}`, `{"allowed": true}`)
	var stopping sync.WaitGroup
	stopping.Go(func() {
		old.AwaitTickets(t.Context())
		old.Close()
	})
	time.Sleep(50 * time.Millisecond) // for it to close, if it does not wait
	ask(t, next, "end", ending(ticket, 5), `{}`)
	stopping.Wait()
	if page, err := rules.Metered(t.Context(), policy.MeteredQuery{}); err != nil || len(page.Rows) != 1 || page.Rows[0].Used != 5 {
		t.Errorf("%+v, %v; want 5 used", page, err)
	}
	for _, ticket := range []string{ticket, "../x-y"} {
		if w := send(next, "POST", "/v1/end", ending(ticket, 1)); w.Code != 404 {
			t.Errorf("%q: %d %s", ticket, w.Code, w.Body)
		}
	}
}

func fleetNode(t *testing.T, url string) *Handler {
	t.Helper()
	return fleetNodeWith(t, url, strings.ReplaceAll(apiRules, "1000/h", "1000/month"))
}

func fleetNodeWith(t *testing.T, url, text string) *Handler {
	t.Helper()
	return fleetNodeIn(t, t.TempDir(), url, text)
}

func fleetNodeIn(t *testing.T, folder, url, text string) *Handler {
	t.Helper()
	log, file := slog.New(slog.DiscardHandler), filepath.Join(t.TempDir(), "stint.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	store, err := redisstore.Open(url, redisstore.Config{Logger: log, Timeout: 2 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	lim := stint.New(stint.Config{Store: store})
	rules, err := policy.Config{Logger: log}.Load(file, lim)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = rules.Close(), lim.Close() })
	h, err := New(Config{Policy: rules, APIOnly: true, MarksDir: folder, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h
}

func ending(ticket string, cost int) string {
	return fmt.Sprintf(`{"ticket": %q, "status": 200, "cost": %d, "headers": {"X-N": "1"}}`, ticket, cost)
}

func TestATicketEndsOnAnyNodeExactlyOnce(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"alone":   func(t *testing.T) string { return redistest.Start(t).URL() },
		"cluster": func(t *testing.T) string { return redistest.StartCluster(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := url(t)
			nodes := []*Handler{fleetNode(t, url), fleetNode(t, url), fleetNode(t, url)}
			ticket := ask(t, nodes[0], "allow", job, `{"allowed": true}`)
			ask(t, nodes[1], "end", ending(ticket, 30), `{}`)
			ask(t, nodes[2], "peek", tokensNow, `{"remaining": 970}`)

			for round := range 20 { // the one slot is free again each time
				ticket := ask(t, nodes[round%3], "allow", job, `{"allowed": true}`)
				var ended atomic.Int64
				var callers sync.WaitGroup
				for i := range 6 {
					callers.Go(func() {
						if w := send(nodes[i%3], "POST", "/v1/end", ending(ticket, 7)); w.Code == 200 {
							ended.Add(1)
						} else if !strings.Contains(w.Body.String(), "UNKNOWN_TICKET") {
							t.Errorf("%d %s", w.Code, w.Body)
						}
					})
				}
				callers.Wait()
				if ended.Load() != 1 {
					t.Fatalf("round %d: the ticket ended %d times", round, ended.Load())
				}
			}
			ask(t, nodes[0], "peek", tokensNow, `{"remaining": 830}`)

			ticket = ask(t, nodes[0], "allow", job, `{"allowed": true}`)
			nodes[0].Close()
			forged := ticket[:strings.LastIndex(ticket, ".")] + ".AAAA"
			if w := send(nodes[1], "POST", "/v1/end", ending(forged, 0)); w.Code != 404 {
				t.Errorf("with a false signature: %d %s", w.Code, w.Body)
			}
			ask(t, nodes[2], "end", ending(ticket, 30), `{}`)
			ask(t, nodes[1], "peek", tokensNow, `{"remaining": 800}`)
			began := time.Now()
			for _, ticket := range []string{ticket, "{x}-y", "{x}-y.z.z", "-", "made up"} {
				if w := send(nodes[1], "POST", "/v1/end", ending(ticket, 1)); w.Code != 404 || time.Since(began) > 2*time.Second {
					t.Errorf("%q: %d %s after %v", ticket, w.Code, w.Body, time.Since(began))
				}
			}
		})
	}
}

func TestAnEndThatCannotBePassedOnCanBeSentAgain(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	link := redistest.StartProxy(t, server)
	holder, other := fleetNode(t, server.URL()), fleetNode(t, "redis://"+link.Addr)
	ticket := ask(t, holder, "allow", job, `{"allowed": true}`)

	link.Set(redistest.Silent)
	if w := send(other, "POST", "/v1/end", ending(ticket, 30)); w.Code != 503 || !strings.Contains(w.Body.String(), "STORE_UNAVAILABLE") {
		t.Fatalf("cut off: %d %s", w.Code, w.Body)
	}
	link.Set(redistest.None)
	for tries := 0; send(other, "POST", "/v1/end", ending(ticket, 30)).Code == 503; tries++ {
		if tries == 5 {
			t.Fatal("still 503 after the link is back")
		}
	}
	ask(t, holder, "peek", tokensNow, `{"remaining": 970}`)
}

func TestATicketOutlastsItsNodeAndIsBilledOnce(t *testing.T) {
	t.Parallel()
	const rules = `
identity: {application: true}
rules:
  - {name: tokens, match: {path: /job}, by: user, rate: 10/month, plans: {pro: 1000/month}, cost: {reserve: 100}, meter: true}
  - {name: model, match: {path: /job}, by: user, rate: 1m/month, cost: llm}`
	const job = `{"request": {"path": "/job", "user": "u", "plan": "pro"}}`
	server := redistest.Start(t)
	link := redistest.StartProxy(t, server)
	stops, silent, other := fleetNodeWith(t, server.URL(), rules), fleetNodeWith(t, "redis://"+link.Addr, rules), fleetNodeWith(t, server.URL(), rules)
	end := func(h *Handler, ticket string, want int) {
		t.Helper()
		if w := send(h, "POST", "/v1/end", fmt.Sprintf(`{"ticket": %q, "status": 400, "costs": {"tokens": 30}}`, ticket)); w.Code != want {
			t.Fatalf("got %d %s, want %d", w.Code, w.Body, want)
		}
	}

	ended, open := ask(t, stops, "allow", job, `{"allowed": true}`), ask(t, stops, "allow", job, `{"allowed": true}`)
	end(stops, ended, 200)
	stops.Close() // which bills the open one's 100
	end(other, ended, 404)
	end(other, open, 200)
	end(other, open, 404)

	ended, open = ask(t, silent, "allow", job, `{"allowed": true}`), ask(t, silent, "allow", job, `{"allowed": true}`)
	end(other, ended, 200)
	link.Set(redistest.Silent)
	end(other, open, 200)
	link.Set(redistest.None)
	registry := silent.tickets.copies.registry
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if _, err := registry.Mark(t.Context(), registry.Address(), 0, markEnded, ""); err == nil {
			break
		}
	}
	end(silent, open, 404) // it was not dead after all

	ask(t, other, "peek", `{"rules": [{"rule": "tokens", "key": "u", "plan": "pro", "cost": 0}]}`, `{"remaining": 880}`)
	ask(t, other, "peek", `{"rules": [{"rule": "model", "key": "u", "cost": 0}]}`, `{"remaining": 1000000}`)
	page, err := meteredBy(t, stops, silent, other)
	if err != nil {
		t.Fatal(err)
	}
	if len(page.Rows) != 1 || page.Rows[0].Used != 120 {
		t.Errorf("four tickets of 30 are billed as %+v", page.Rows)
	}
}

func TestATicketThatItsNodeAbandonsWhileCutOffIsBilledOnce(t *testing.T) {
	t.Parallel()
	const rules = `rules: [{name: tokens, by: "attr:team", rate: 1000/month, cost: {reserve: 100}, meter: true}]`
	const job = `{"rules": [{"rule": "tokens", "key": "a"}]}`
	server := redistest.Start(t)
	link := redistest.StartProxy(t, server)
	folder := t.TempDir()
	stops, lasts, other := fleetNodeIn(t, folder, "redis://"+link.Addr, rules), fleetNodeWith(t, "redis://"+link.Addr, rules), fleetNodeWith(t, server.URL(), rules)
	open := func(h *Handler) string { return ask(t, h, "allow", job, `{"allowed": true}`) }
	stopped, ended, forgotten := open(stops), open(lasts), open(lasts)
	open(stops) // which nobody ends
	for _, h := range []*Handler{stops, lasts} {
		registry := h.tickets.copies.registry
		testkit.Eventually(t, "the node's secret", func() bool {
			secret, _ := registry.SecretOf(t.Context(), registry.Address())
			return secret != ""
		})
	}

	link.Set(redistest.Silent)
	var all sync.WaitGroup
	all.Go(stops.Close)
	for _, ticket := range []string{ended, forgotten} {
		id, _, _ := strings.Cut(ticket, copyStart)
		all.Go(func() { lasts.tickets.end(id, stint.Outcome{Unseen: true}, nil) }) // as when it expires
	}
	for _, ticket := range []string{stopped, ended} {
		all.Go(func() {
			if w := send(other, "POST", "/v1/end", ending(ticket, 7)); w.Code != 200 {
				t.Errorf("%d %s", w.Code, w.Body)
			}
		})
	}
	all.Wait()
	link.Set(redistest.None)

	next, rival := fleetNodeIn(t, folder, server.URL(), rules), fleetNodeIn(t, folder, server.URL(), rules)
	var page policy.MeteredPage
	testkit.Eventually(t, "the marks and the usage to reach Redis", func() bool {
		left, _ := os.ReadDir(folder)
		done := len(left) == 0
		for _, h := range []*Handler{lasts, next, rival} {
			if done && h != lasts {
				h.tickets.copies.late.stop() // waits, in case it has only just taken the file
			}
			done = done && h.tickets.copies.late.send()
		}
		var err error
		page, err = meteredBy(t, stops, lasts, next, rival, other)
		return done && err == nil
	})
	if len(page.Rows) != 1 || page.Rows[0].Used != 214 {
		t.Errorf("two tickets of 7 and two reservations of 100 are billed as %+v", page.Rows)
	}
}

func TestATicketThatIsEndedOnBothSidesOfAPartitionIsSettledOnce(t *testing.T) {
	t.Parallel()
	const rules = `rules: [{name: tokens, by: "attr:team", rate: 1000/month, cost: {reserve: 100}, meter: true}]`
	server := redistest.Start(t)
	link := redistest.StartProxy(t, server)
	cutOff, other := fleetNodeWith(t, "redis://"+link.Addr, rules), fleetNodeWith(t, server.URL(), rules)
	cases := []struct {
		key    string
		cost   int
		ends   []*Handler
		ticket string
	}{
		{key: "less, twice", cost: 30, ends: []*Handler{cutOff, other}},
		{key: "more, twice", cost: 400, ends: []*Handler{other, cutOff}},
		{key: "less, once", cost: 30, ends: []*Handler{cutOff}},
		{key: "more, once", cost: 400, ends: []*Handler{cutOff}},
		{key: "nothing, once", cost: 0, ends: []*Handler{cutOff}},
	}
	question := func(key string, cost int) string {
		return fmt.Sprintf(`{"rules": [{"rule": "tokens", "key": %q, "cost": %d}]}`, key, cost)
	}
	for i, c := range cases {
		ask(t, other, "charge", question(c.key, 200), `{}`) // which a second refund would take from
		cases[i].ticket = ask(t, cutOff, "allow", question(c.key, 100), `{"allowed": true}`)
	}
	registry := cutOff.tickets.copies.registry
	testkit.Eventually(t, "the node's secret", func() bool {
		secret, _ := registry.SecretOf(t.Context(), registry.Address())
		return secret != ""
	})

	link.Set(redistest.Silent)
	var all sync.WaitGroup
	for _, c := range cases {
		all.Go(func() {
			for _, h := range c.ends {
				if w := send(h, "POST", "/v1/end", ending(c.ticket, c.cost)); w.Code != 200 {
					t.Errorf("%s: %d %s", c.key, w.Code, w.Body)
				}
			}
		})
	}
	all.Wait()
	link.Set(redistest.None)

	billed := map[string]int{}
	testkit.Eventually(t, "the marks and the usage to reach Redis", func() bool {
		done := cutOff.tickets.copies.late.send()
		for _, h := range []*Handler{cutOff, other} { // each sends what it has recorded
			page, err := h.config.Policy.Metered(t.Context(), policy.MeteredQuery{})
			done = done && err == nil
			for _, row := range page.Rows {
				billed[row.Key] = int(row.Used)
			}
		}
		return done
	})
	for _, c := range cases {
		if billed[c.key] != 200+c.cost {
			t.Errorf("%s: billed %d, want %d", c.key, billed[c.key], 200+c.cost)
		}
		ask(t, other, "peek", question(c.key, 0), fmt.Sprintf(`{"remaining": %d}`, 800-c.cost))
	}
}

// failsAtMark breaks a node's link just as the node sets a mark.
type failsAtMark struct {
	registry
	link  *redistest.Proxy
	fault redistest.Fault
}

func (f failsAtMark) Mark(ctx context.Context, address string, ticket int64, mark int, attempt string) (int, error) {
	f.link.Set(f.fault)
	defer f.link.Set(redistest.None)
	return f.registry.Mark(ctx, address, ticket, mark, attempt)
}

func TestAStoppedNodesTicketIsSettledOnceIfItsMarkGetsNoReply(t *testing.T) {
	const rules = `rules: [{name: tokens, by: "attr:team", rate: 1000/month, cost: {reserve: 100}, meter: true}]`
	const job = `{"rules": [{"rule": "tokens", "key": "a"}]}`
	for name, c := range map[string]struct {
		fault       redistest.Fault
		endedBefore bool
	}{
		"the mark arrived":     {fault: redistest.LoseReply},
		"the mark was lost":    {fault: redistest.Silent},
		"the ticket had ended": {fault: redistest.LoseReply, endedBefore: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			link := redistest.StartProxy(t, server)
			stops, unlucky, other := fleetNodeWith(t, server.URL(), rules), fleetNodeWith(t, "redis://"+link.Addr, rules), fleetNodeWith(t, server.URL(), rules)
			ticket, copies := ask(t, stops, "allow", job, `{"allowed": true}`), &unlucky.tickets.copies
			testkit.Eventually(t, "the node's secret", func() bool {
				secret, _ := copies.registry.SecretOf(t.Context(), stops.tickets.copies.registry.Address())
				return secret != ""
			})
			stops.Close()
			if c.endedBefore {
				ask(t, other, "end", ending(ticket, 400), `{}`)
			}
			copies.registry = failsAtMark{copies.registry, link, c.fault}
			send(unlucky, "POST", "/v1/end", ending(ticket, 400))
			send(other, "POST", "/v1/end", ending(ticket, 400))

			var page policy.MeteredPage
			testkit.Eventually(t, "the mark and the usage to reach Redis", func() bool {
				done := copies.late.send()
				var err error
				page, err = meteredBy(t, stops, unlucky, other)
				return done && err == nil
			})
			if len(page.Rows) != 1 || page.Rows[0].Used != 400 {
				t.Errorf("a ticket of 400 is billed as %+v", page.Rows)
			}
			ask(t, other, "peek", `{"rules": [{"rule": "tokens", "key": "a", "cost": 0}]}`, `{"remaining": 600}`)
		})
	}
}

// meteredBy has each node send what it has recorded, and returns what the last one then sees.
func meteredBy(t *testing.T, nodes ...*Handler) (page policy.MeteredPage, failed error) {
	for _, h := range nodes {
		var err error
		page, err = h.config.Policy.Metered(t.Context(), policy.MeteredQuery{})
		failed = errors.Join(failed, err)
	}
	return page, failed
}
