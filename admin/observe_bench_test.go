package admin

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/policy"
)

type userAgent []string

func (a userAgent) Header(name string) []string {
	if name == "User-Agent" {
		return a
	}
	return nil
}
func (userAgent) Attr(string) (string, bool) { return "", false }
func (userAgent) Body(int) ([]byte, bool)    { return nil, true }

// BenchmarkObserveAFlood is all that the dashboard and the metrics cost a refused request at
// 128,000 a second, with the work that is done between requests. Give it -benchtime 5000000x or more.
func BenchmarkObserveAFlood(b *testing.B) {
	const perSecond = 128_000
	for _, callers := range []int{1, 100, 100_000} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			lim := stint.New(stint.Config{})
			defer lim.Close()
			rules, err := policy.Parse("stint.yaml", []byte(`rules: [{name: guests, by: ip, rate: 0/s}]`), lim)
			if err != nil {
				b.Fatal(err)
			}
			defer rules.Close()
			h, err := New(lim, Config{Token: "bench", Policy: rules, Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				b.Fatal(err)
			}
			_ = h.Close() // the loop keeps the time itself

			keys, paths, agents := make([]string, callers), make([]string, callers), make([]stint.Fields, 200)
			address := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{byte(11 + n>>16), byte(n >> 8), byte(n), 7}) }
			for n := range callers {
				keys[n], paths[n] = address(n).String(), "/products/"+strconv.Itoa(n)
			}
			for n := range agents {
				agents[n] = userAgent{"Mozilla/5.0 (X11; Linux x86_64) Firefox/" + strconv.Itoa(n)}
			}
			r := &stint.Request{Method: "GET"}
			e := &stint.Event{Request: r, Code: stint.CodeRateLimited, Results: []stint.Result{{Rule: "guests", Masked: true, Effect: stint.Refused}}}
			b.ReportAllocs()
			for i, n := 1, 0; b.Loop(); i++ {
				if i%perSecond == 0 {
					h.passSecond(i / perSecond)
				}
				if n++; n == callers {
					n = 0
				}
				r.Client, r.Path, r.Fields, e.Results[0].Key = address(n), paths[n], agents[n%200], keys[n]
				h.tally.Observe(e)
				h.observe(e)
			}
		})
	}
}

func (h *Handler) passSecond(second int) {
	h.refusals.flush(h.log, h.totals())
	h.visitors.tick()
	if second%2 == 0 {
		h.hitters.Fold(time.Unix(1e9+int64(second), 0))
	}
	if second%5 == 0 {
		h.recent.Turn()
	}
}
