// Command memory compares the memory store with other in-process limiters.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
)

var (
	rounds = flag.Int("rounds", 5, "measurements of each figure, whose median is shown")
	spell  = flag.Duration("time", 200*time.Millisecond, "the length of one measurement")
	only   = flag.String("only", "", "run some parts, with commas between: keyed, fresh, sliding, shared, allocations, footprint, save or survey")
)

func main() {
	flag.Parse()
	parts := map[string]func(){
		"keyed": keyed, "fresh": fresh, "sliding": sliding, "shared": shared,
		"allocations": allocations, "footprint": footprint, "save": save, "survey": survey,
	}
	for _, name := range compare.Choose(*only, "keyed", "fresh", "sliding", "shared", "allocations", "footprint", "save", "survey") {
		parts[name]()
	}
}

func keyed() {
	rivals := append([]rival{ours}, peers...)
	heads := []string{"keys, cores"}
	for _, r := range rivals {
		heads = append(heads, r.name)
	}
	table := compare.NewTable(append(heads, "ratio to the fastest")...)
	product, worst := 1.0, math.Inf(1)
	for _, count := range []int{1000, 1_000_000} {
		keys := makeKeys(count, "user-")
		var allows []func(string) bool
		var stops []func()
		for _, r := range rivals {
			allow, stop := r.start()
			allows, stops = append(allows, allow), append(stops, stop)
		}
		for cores := 1; cores <= 2; cores++ {
			var runs []func() float64
			for _, allow := range allows {
				runs = append(runs, atRandom(cores, keys, allow))
			}
			nanos := compare.Interleave(*rounds, runs...)
			ratio := slices.Min(nanos[1:]) / nanos[0]
			product, worst = product*ratio, min(worst, ratio)
			row := []any{fmt.Sprintf("%s, %d", compare.Number(float64(count)), cores)}
			for _, ns := range nanos {
				row = append(row, ns)
			}
			table.Row(append(row, compare.Times(ratio))...)
		}
		for _, stop := range stops {
			stop()
		}
	}
	table.Print("Keyed Allow, ns a decision")
	mean := math.Pow(product, 1.0/4)
	compare.Target("keyed Allow, geometric mean", compare.Times(mean), "2×", mean >= 2)
	compare.Target("keyed Allow, worst cell", compare.Times(worst), "1×", worst >= 1)
}

func shared() {
	table := compare.NewTable("cores", "Stint", "x/time/rate, unkeyed", "ratio")
	allow, stop := ours.start()
	defer stop()
	peer, worst := rate.NewLimiter(1, burst), math.Inf(1)
	for cores := 1; cores <= 2; cores++ {
		keys := []string{"everyone"}
		nanos := compare.Interleave(*rounds, atRandom(cores, keys, allow), atRandom(cores, keys, func(string) bool { return peer.Allow() }))
		table.Row(cores, nanos[0], nanos[1], compare.Times(nanos[1]/nanos[0]))
		worst = min(worst, nanos[1]/nanos[0])
	}
	table.Print("One shared key, ns a decision")
	compare.Target("one shared key, worst cell", compare.Times(worst), "over 1×", worst > 1)
}

func allocations() {
	lim := stint.New(stint.Config{})
	defer lim.Close()
	plenty := stint.PerHour(burst)
	a, b := stint.TokenBucket("a", plenty, 0), stint.FixedWindow("b", plenty)
	c, d := stint.SlidingWindow("c", plenty), stint.TokenBucket("d", plenty, 0)
	count := testing.AllocsPerRun(1000, func() {
		_, err := lim.Allow(context.Background(), a.For("k"), b.For("k"), c.For("k"), d.For("k"))
		compare.Must(err)
	})
	compare.Target("allocations, four claims", fmt.Sprint(count), "0", count == 0)
}

// footprint weighs the heap as one store grows, often enough to catch it just
// after each step of growth.
func footprint() {
	before := compare.LiveHeap()
	lim, limit := stint.New(stint.Config{}), stint.TokenBucket("user", stint.PerDay(10), 0)
	defer lim.Close()
	maxKeys := lim.Store().(*stint.MemoryStore).Stats().MaxKeys
	prefix, most, least := strings.Repeat("a long key ", 10), 0.0, math.Inf(1)
	for keys, next := 1, 100_000; keys <= maxKeys; keys++ {
		_, err := lim.Allow(context.Background(), limit.For(fmt.Sprint(prefix, keys)))
		compare.Must(err)
		if keys == next {
			each := (compare.LiveHeap() - before) / float64(keys)
			most, least, next = max(most, each), min(least, each), min(next+next/20, maxKeys)
		}
	}
	compare.Target("bytes a key, 100,000 to 4,000,000 keys", compare.Number(least)+" to "+compare.Number(most), "at most 56", most <= 56)
}

// collected is how much had been allocated at the last [collect].
var collected uint64

// collect keeps one rival's garbage out of the next one's time. Beside five tables of a million
// keys a collection takes a second, so it is skipped if next to nothing has been allocated.
func collect() {
	var stats runtime.MemStats
	if runtime.ReadMemStats(&stats); stats.TotalAlloc-collected > 1<<20 {
		runtime.GC()
		collected = stats.TotalAlloc
	}
}

func makeKeys(count int, prefix string) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprint(prefix, i)
	}
	return keys
}

// atRandom measures allow on keys in random order, once it has seen them all.
// The caller's key is copied out in that order beforehand: a server has just
// read its request's key, so fetching it should not count as a cache miss.
func atRandom(cores int, keys []string, allow func(string) bool) func() float64 {
	for _, key := range keys {
		allow(key)
	}
	sequence := shuffled(keys)
	var cursors [2 * 16]int // a cache line apart
	cursors[16] = len(sequence) / 2
	return func() float64 {
		collect()
		return compare.Nanos(cores, *spell, func(worker, n int) {
			at, refused := cursors[16*worker], 0
			for range n {
				if at++; at >= len(sequence) {
					at = 0
				}
				if !allow(sequence[at]) {
					refused++
				}
			}
			if cursors[16*worker] = at; refused > n/10 { // throttled gives up a few races
				panic("over a tenth of the decisions are not of the kind that is being timed")
			}
		})
	}
}
