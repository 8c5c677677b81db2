package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
)

// survey times every algorithm and verb on inputs that no target covers, to
// show where the store is slowest.
func survey() {
	even := makeKeys(50_000, "k")
	long := makeKeys(50_000, strings.Repeat("tenant/region/", 14))
	skewed, zipf := make([]string, 200_000), rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.2, 1, uint64(len(even)-1))
	for i := range skewed {
		skewed[i] = even[zipf.Uint64()]
	}
	table := compare.NewTable("algorithm", "Allow", "refused", "new key", "200-byte key", "skewed, 2 cores", "3 claims", "Wait", "Peek", "Charge", "Allow + Refund", "Allow + Reset")
	for _, algorithm := range []stint.Algorithm{
		stint.AlgorithmTokenBucket, stint.AlgorithmLeakyBucket, stint.AlgorithmFixedWindow, stint.AlgorithmSlidingWindow, stint.AlgorithmSlidingLog,
	} {
		limit := func(name string, rate stint.Rate) stint.Limit {
			return stint.NewLimit(stint.LimitConfig{Name: name, Algorithm: algorithm, Rate: rate})
		}
		plenty := stint.PerSecond(stint.MaxCount)
		a, b, c, scarce := limit("a", plenty), limit("b", plenty), limit("c", plenty), limit("scarce", stint.PerHour(1))
		ctx, fresh := context.Background(), 0
		allow := func(lim *stint.Limiter, key string) error { return failure(lim.Allow(ctx, a.For(key))) }
		row := []any{algorithm}
		for _, work := range []struct {
			cores int
			keys  []string
			call  func(lim *stint.Limiter, key string) error
		}{
			{1, even, allow},
			{1, even, func(lim *stint.Limiter, key string) error {
				d, err := lim.Allow(ctx, scarce.For(key))
				if d.Allowed { // as each key is once, before the timing starts
					return errUnexpected
				}
				return err
			}},
			{1, even[:1], func(lim *stint.Limiter, _ string) error {
				fresh++
				return failure(lim.Allow(ctx, scarce.For(strconv.Itoa(fresh))))
			}},
			{1, long, allow},
			{2, skewed, func(lim *stint.Limiter, key string) error {
				d, err := lim.Allow(ctx, a.For(key))
				d.Allowed = d.Allowed || algorithm == stint.AlgorithmLeakyBucket // it has no burst, so it refuses some calls on a hot key
				return failure(d, err)
			}},
			{1, even, func(lim *stint.Limiter, key string) error {
				return failure(lim.Allow(ctx, a.For(key), b.For(key), c.For(key)))
			}},
			{1, even, func(lim *stint.Limiter, key string) error { return failure(lim.Wait(ctx, a.For(key))) }},
			{1, even, func(lim *stint.Limiter, key string) error { return failure(lim.Peek(ctx, a.For(key))) }},
			{1, even, func(lim *stint.Limiter, key string) error { return failure(lim.Charge(ctx, a.For(key))) }},
			{1, even, func(lim *stint.Limiter, key string) error {
				d, err := lim.Allow(ctx, a.For(key))
				compare.Must(err)
				return lim.Refund(ctx, d, a.For(key))
			}},
			{1, even, func(lim *stint.Limiter, key string) error {
				compare.Must(allow(lim, key))
				return lim.Reset(ctx, a.For(key))
			}},
		} {
			lim := stint.New(stint.Config{})
			measure := atRandom(work.cores, work.keys, func(key string) bool { return work.call(lim, key) == nil })
			row = append(row, compare.Interleave(min(*rounds, 3), measure)[0])
			compare.Must(lim.Close())
		}
		table.Row(row...)
	}
	table.Print("Every algorithm and verb on 50,000 keys, ns a call")
}

var errUnexpected = errors.New("the decision is not of the kind that is being timed")

// failure is an error unless the call was admitted.
func failure(d stint.Decision, err error) error {
	if err == nil && !d.Allowed {
		return errUnexpected
	}
	return err
}

// shuffled returns copies of keys in a seeded order, at least 100,000 long, with
// their bytes laid out in that order too.
func shuffled(keys []string) []string {
	random := rand.New(rand.NewPCG(3, 4))
	sequence := make([]string, max(len(keys), 100_000))
	for i := range sequence {
		sequence[i] = keys[random.IntN(len(keys))]
	}
	text := strings.Join(sequence, "")
	for i, key := range sequence {
		sequence[i], text = text[:len(key)], text[len(key):]
	}
	return sequence
}
