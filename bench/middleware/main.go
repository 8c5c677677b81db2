// Middleware times stinthttp.PerClient beside other Go middleware that limits
// each client address and sets the same three headers.
package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	"github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/stinthttp"
)

const (
	clients = 1000
	perHour = 1_000_000 // more than a client sends in a run
	rounds  = 7
	round   = 300 * time.Millisecond
)

type rival struct {
	name string
	wrap func(http.Handler) http.Handler
}

func rivals() []rival {
	gcraStore, err := memstore.NewCtx(0)
	compare.Must(err)
	gcra, err := throttled.NewGCRARateLimiterCtx(gcraStore, throttled.RateQuota{MaxRate: throttled.PerHour(perHour), MaxBurst: perHour})
	compare.Must(err)
	bucketStore, err := memorystore.New(&memorystore.Config{Tokens: perHour, Interval: time.Hour})
	compare.Must(err)
	bucket, err := httplimit.NewMiddleware(bucketStore, httplimit.IPKeyFunc())
	compare.Must(err)
	return []rival{
		{"stinthttp.PerClient", stinthttp.PerClient(stint.PerHour(perHour))},
		{"go-chi/httprate", httprate.Limit(perHour, time.Hour, httprate.WithKeyFuncs(httprate.KeyByIP))},
		{"throttled", (&throttled.HTTPRateLimiterCtx{RateLimiter: gcra, VaryBy: &throttled.VaryBy{RemoteAddr: true}}).RateLimit},
		{"ulule/limiter", stdlib.NewMiddleware(limiter.New(memory.NewStore(), limiter.Rate{Limit: perHour, Period: time.Hour})).Handler},
		{"sethvargo/go-limiter", bucket.Handle},
	}
}

// writer allocates nothing, so that all that is measured is the middleware's.
type writer struct {
	header http.Header
	status int
}

func (w *writer) Header() http.Header            { return w.header }
func (w *writer) Write(data []byte) (int, error) { return len(data), nil }
func (w *writer) WriteHeader(status int)         { w.status = status }

// sender returns a function that sends n admitted requests, from each client in turn.
func sender(r rival) func(n int) {
	handler := r.wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }))
	requests := make([]*http.Request, clients)
	for i := range requests {
		requests[i] = httptest.NewRequest(http.MethodGet, "/items", nil)
		requests[i].RemoteAddr = fmt.Sprintf("198.18.%d.%d:%d", i/250, i%250, 40_000+i)
		requests[i].Header = http.Header{"User-Agent": {"bench"}, "Accept": {"*/*"}}
	}
	w, next := &writer{header: http.Header{}}, 0
	return func(n int) {
		for range n {
			clear(w.header)
			handler.ServeHTTP(w, requests[next%clients])
			if next++; w.status != http.StatusOK || len(w.header) < 3 {
				panic(fmt.Sprintf("%s answered %d with %v", r.name, w.status, w.header))
			}
		}
	}
}

func main() {
	all := rivals()
	var measurements []func() float64
	var allocations []float64
	for _, r := range all {
		send := sender(r)
		send(clients)
		allocations = append(allocations, testing.AllocsPerRun(clients, func() { send(1) }))
		measurements = append(measurements, func() float64 { return compare.Nanos(1, round, func(_, n int) { send(n) }) })
	}
	nanos := compare.Interleave(rounds, measurements...)

	table := compare.NewTable("middleware", "ns a request", "allocations", "time ÷ Stint's")
	for i, r := range all {
		table.Row(r.name, nanos[i], int(allocations[i]), compare.Times(nanos[i]/nanos[0]))
	}
	table.Print("HTTP middleware: admitted requests from 1,000 addresses, 1 core")
	lead := slices.Min(nanos[1:]) / nanos[0]
	compare.Target("PerClient against the fastest peer", compare.Times(lead), "2×", lead >= 2)
	compare.Target("PerClient's allocations", fmt.Sprint(allocations[0]), "at most 3", allocations[0] <= 3)
}
