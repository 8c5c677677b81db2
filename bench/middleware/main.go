// Middleware times stinthttp.PerClient beside other Go middleware that limits
// each client address and sets the same three headers.
package main

import (
	"fmt"
	"net/http"
	"slices"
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
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/stinthttp"
)

const (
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
		{"go-chi/httprate", httprate.LimitBy(perHour, time.Hour, httprate.KeyByIP)}, //nolint:staticcheck // the others count by the peer too
		{"throttled", (&throttled.HTTPRateLimiterCtx{RateLimiter: gcra, VaryBy: &throttled.VaryBy{RemoteAddr: true}}).RateLimit},
		{"ulule/limiter", stdlib.NewMiddleware(limiter.New(memory.NewStore(), limiter.Rate{Limit: perHour, Period: time.Hour})).Handler},
		{"sethvargo/go-limiter", bucket.Handle},
	}
}

func main() {
	all := rivals()
	var measurements []func() float64
	var allocations []int
	for _, r := range all {
		sender := load.NewSender(r.wrap, func(int) string { return "/items" })
		allocations = append(allocations, sender.Allocations())
		measurements = append(measurements, sender.Timer(round))
	}
	nanos := compare.Interleave(rounds, measurements...)

	table := compare.NewTable("middleware", "ns a request", "allocations", "time ÷ Stint's")
	for i, r := range all {
		table.Row(r.name, nanos[i], allocations[i], compare.Times(nanos[i]/nanos[0]))
	}
	table.Print("HTTP middleware: admitted requests from 1,000 addresses, 1 core")
	lead := slices.Min(nanos[1:]) / nanos[0]
	compare.Target("PerClient against the fastest peer", compare.Times(lead), "2×", lead >= 2)
	compare.Target("PerClient's allocations", fmt.Sprint(allocations[0]), "at most 3", allocations[0] <= 3)
}
