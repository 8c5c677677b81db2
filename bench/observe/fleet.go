package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/admin"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/core/periodic"
	"github.com/stint/stint/internal/limiter"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/redisstore"
	"github.com/stint/stint/stinthttp"
)

const (
	fleetSize  = 50
	fleetRules = 10
)

// pageCalls are what the dashboard asks for, all at once, each second.
var pageCalls = []string{"status?since=9007199254740991", "fleet", "top?window=minute", "policy", "temporary"}

// A simulatedNode has a real store, policy and admin handler. Its traffic is made-up events,
// which ask nothing of Redis, so that all of Redis's work is that of sharing.
type simulatedNode struct {
	limiter *stint.Limiter
	policy  *policy.Policy
}

// fleet measures Redis's CPU time with the nodes idle and with no admin API, and
// then with all of them reporting busy traffic while a dashboard is open.
func (s suite) fleet() {
	redis := redistest.Start(s.t)
	quiet := slog.New(slog.DiscardHandler)
	var rules strings.Builder
	for i := range fleetRules {
		fmt.Fprintf(&rules, "  - {name: rule-%d, match: {path: /%d/*}, by: ip, rate: 10/s, ban: {after: 100/min, for: 1m}}\n", i, i)
	}
	file := load.File(s.t, "fleet.yaml", "rules:\n%s", rules.String())
	var behind atomic.Int64 // the nodes' clock starts an hour ago, and catches up as they play that hour
	clock := func() time.Time { return time.Now().Add(-time.Duration(behind.Load())) }
	behind.Store(int64(time.Hour))

	nodes := make([]simulatedNode, fleetSize)
	for i := range nodes {
		lim := stint.New(stint.Config{Store: redisstore.New(redis.Client(), redisstore.Config{Timeout: 5 * time.Second, Logger: quiet, Clock: clock})})
		p, err := policy.Config{Logger: quiet}.Load(file, lim)
		compare.Must(err)
		s.t.Cleanup(func() { _, _ = p.Close(), lim.Close() })
		nodes[i] = simulatedNode{lim, p}
		time.Sleep(time.Second / fleetSize) // real nodes are not in step
	}
	redisLoad := func(d time.Duration) float64 {
		start, before := time.Now(), redis.CPU()
		time.Sleep(d)
		return 100 * float64(redis.CPU()-before) / float64(time.Since(start))
	}
	time.Sleep(time.Second)
	bare := redisLoad(8 * time.Second)

	handlers := make([]*admin.Handler, fleetSize)
	for i, n := range nodes {
		h, err := admin.New(n.limiter, admin.Config{Token: token, Policy: n.policy, Node: fmt.Sprint("web-", i), Logger: quiet})
		compare.Must(err)
		s.t.Cleanup(func() { _ = h.Close() })
		handlers[i] = h
		time.Sleep(2 * time.Second / fleetSize)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for behind.Load() > 0 {
		behind.Add(-int64(5 * time.Minute))
		for i, n := range nodes {
			n.play(random, 300)
			handlers[i].ServeHTTP(httptest.NewRecorder(), authorized("/api/"+pageCalls[0])) // which brings its history up to date
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		next := 0
		periodic.Every(ctx, time.Second/fleetSize, func() {
			nodes[next%fleetSize].play(random, 100)
			next++
		})
	})
	time.Sleep(5 * time.Second)

	var first, later []float64
	for _, h := range handlers[1:6] {
		first = append(first, s.loadPage(h))
	}
	running.Go(func() { periodic.Every(ctx, time.Second, func() { later = append(later, s.loadPage(handlers[1])) }) })
	sharing := redisLoad(15 * time.Second)
	stop()
	running.Wait()
	s.checkFleet(handlers[0])

	table := compare.NewTable("measure", "median", "most")
	table.Row("a page's first load, ms", compare.Median(first), slices.Max(first))
	table.Row("each refresh, ms", compare.Median(later), slices.Max(later))
	table.Row("Redis with no admin API, % of a core", bare, "")
	table.Row("Redis with all reporting and a page open, % of a core", sharing, "")
	table.Print(fmt.Sprintf("A fleet of %d simulated nodes, with %d rules and an hour of history", fleetSize, fleetRules))
	slowest := max(slices.Max(first), slices.Max(later))
	compare.Target("slowest page", compare.Number(slowest)+" ms", "at most 100 ms", slowest <= 100)
	compare.Target("Redis's CPU for sharing what nodes observe", fmt.Sprintf("%.1f%% of a core (%.1f%% in all)", sharing-bare, sharing), "under 2%", sharing-bare < 2)
}

// play reports requests from many callers, a fifth of them refused.
func (n simulatedNode) play(random *rand.Rand, requests int) {
	report := stint.GateFunc(func(_ context.Context, r *stint.Request) (stint.Ticket, error) {
		result := stint.Result{Rule: fmt.Sprint("rule-", random.IntN(fleetRules)), Key: r.Client.String(), Masked: true}
		e := stint.Event{Request: r, Duration: time.Duration(200+random.IntN(500)) * time.Microsecond}
		if random.IntN(5) == 0 {
			e.Code, result.Effect = stint.CodeRateLimited, stint.Refused
		}
		e.Results = []stint.Result{result}
		limiter.Of(n.limiter).Emit(&e)
		return stint.Ticket{Decision: stint.Decision{Allowed: true}}, nil
	})
	handler := stinthttp.Middleware(report, stinthttp.Config{})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	r, err := http.NewRequest(http.MethodGet, "/", nil)
	compare.Must(err)
	w := httptest.NewRecorder()
	for range requests {
		r.RemoteAddr = fmt.Sprintf("11.0.%d.%d:1", random.IntN(100), random.IntN(5))
		r.RequestURI = fmt.Sprintf("/shop/%c%c", 'a'+random.IntN(10), 'a'+random.IntN(10))
		r.URL.Path = r.RequestURI
		r.Header.Set("User-Agent", fmt.Sprint("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/", random.IntN(80)))
		handler.ServeHTTP(w, r)
	}
}

func authorized(path string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

// loadPage returns the milliseconds until all of the dashboard's calls have answered.
func (s suite) loadPage(h *admin.Handler) float64 {
	server := httptest.NewServer(h)
	defer server.Close()
	start := time.Now()
	var calls sync.WaitGroup
	for _, path := range pageCalls {
		calls.Go(func() { s.time(server.URL+"/api/"+path, "") })
	}
	calls.Wait()
	return time.Since(start).Seconds() * 1000
}

// checkFleet makes sure that what was timed is the whole fleet's whole hour.
func (s suite) checkFleet(h *admin.Handler) {
	testkit.Eventually(s.t, "the whole fleet on the page", func() bool {
		var f adminapi.Fleet
		w := httptest.NewRecorder()
		h.ServeHTTP(w, authorized("/api/fleet"))
		compare.Must(json.Unmarshal(w.Body.Bytes(), &f))
		return f.Counted == fleetSize && len(f.Seconds) == 300 && len(f.Minutes) >= 59 && f.Minutes[1].Admitted > fleetSize
	})
}
