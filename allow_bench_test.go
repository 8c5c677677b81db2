package stint_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stint/stint"
)

// BenchmarkAllow is for profiling. The comparisons with peers are in bench/.
func BenchmarkAllow(b *testing.B) {
	rate := stint.PerHour(1_000_000)
	bucket := stint.TokenBucket("bucket", stint.PerHour(1000), 1_000_000_000)
	for _, limits := range [][]stint.Limit{
		{bucket},
		{stint.FixedWindow("fixed", rate)},
		{stint.SlidingWindow("window", rate)},
		{bucket, stint.FixedWindow("second", rate), stint.TokenBucket("third", stint.PerHour(1000), 1_000_000_000)},
	} {
		for _, count := range []int{1, 1000, 1_000_000} {
			keys := make([]string, count)
			for i := range keys {
				keys[i] = fmt.Sprint("user-", i)
			}
			lim := stint.New(stint.Config{})
			b.Run(fmt.Sprintf("%s-%d/keys=%d", limits[0].Name(), len(limits), count), func(b *testing.B) {
				allow := func(key string) {
					var claims [3]stint.Claim
					for i, limit := range limits {
						claims[i] = limit.For(key)
					}
					if _, err := lim.Allow(b.Context(), claims[:len(limits)]...); err != nil {
						b.Error(err)
					}
				}
				for _, key := range keys {
					allow(key)
				}
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for random := rand.Uint64(); pb.Next(); {
						random = random*6364136223846793005 + 1442695040888963407
						allow(keys[(random>>32)*uint64(count)>>32])
					}
				})
			})
			_ = lim.Close()
		}
	}
}
