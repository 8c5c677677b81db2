package redisstore

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/redistest"
)

// benchmark reports Redis's CPU time beside Go's own figures.
func benchmark(b *testing.B, callers int, claims func(key string, into []stint.Claim) []stint.Claim) {
	server := redistest.Start(b)
	lim := stint.New(stint.Config{Store: New(server.Client(), Config{Timeout: patient})})
	defer lim.Close()
	var next atomic.Int64
	before := server.CPU()
	b.ReportAllocs()
	b.ResetTimer()
	together(callers, func(int) {
		room := make([]stint.Claim, 0, 3)
		for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
			if d, err := lim.Allow(context.Background(), claims(strconv.FormatInt(n%100_000, 10), room)...); !d.Allowed {
				b.Errorf("decision %+v, error %v", d, err)
				return
			}
		}
	})
	b.ReportMetric((server.CPU()-before).Seconds()*1e9/float64(b.N), "redis-ns/op")
}

var (
	benchUser  = stint.TokenBucket("user", stint.PerHour(1000), 0)
	benchRoute = stint.TokenBucket("route", stint.PerHour(1e9), 0)
	benchAll   = stint.TokenBucket("all", stint.PerHour(1e9), 0)
)

func byUser(key string, into []stint.Claim) []stint.Claim { return append(into, benchUser.For(key)) }

func BenchmarkLoneCaller(b *testing.B) { benchmark(b, 1, byUser) }

func BenchmarkManyKeys(b *testing.B) { benchmark(b, 256, byUser) }

func BenchmarkOneKey(b *testing.B) {
	benchmark(b, 256, func(_ string, into []stint.Claim) []stint.Claim { return append(into, benchAll.For("")) })
}

func BenchmarkThreeLimits(b *testing.B) {
	benchmark(b, 256, func(key string, into []stint.Claim) []stint.Claim {
		return append(into, benchAll.For(""), benchUser.For(key), benchRoute.For(key[len(key)-1:]))
	})
}
