// Accounts measures a node whose store has a million accounts and a million API
// keys, and then a tenth as many, in a file and in Redis. The node is a policy in
// this process, so no figure includes HTTP.
package main

import (
	"flag"
	"fmt"
	"time"

	"github.com/stint/stint/bench/internal/compare"
)

var (
	size   = flag.Int("size", 1_000_000, "how many accounts, and as many keys")
	stores = flag.String("stores", "file,redis", "the stores to measure, with commas")
)

// figures are those of one store at one size.
type figures struct {
	// A decision with no accounts, for an active account, and for one that is metered.
	none, account, metered decision
	// floodTrips is the round trips to Redis for 100 made-up keys.
	floodTrips        float64
	ready, loaded     time.Duration
	megabytes         float64
	imported, exports job
}

func main() {
	flag.Parse()
	compare.Run(func(t *compare.T) {
		if *size < 10*active {
			t.Fatalf("-size %d is too small; use at least %d", *size, 10*active)
		}
		for _, store := range compare.Choose(*stores, "file", "redis") {
			tenth, full := measure(store, *size/10), measure(store, *size)
			printTable(store, tenth, full)
			judge(store, tenth, full)
		}
	})
}

func printTable(store string, tenth, full figures) {
	table := compare.NewTable("work", compare.Number(float64(*size/10)), compare.Number(float64(*size)))
	row := func(work string, of func(figures) float64) { table.Row(work, of(tenth), of(full)) }
	row("a decision with no accounts and a key file, ns", func(f figures) float64 { return f.none.nanos })
	row("for an active account, ns", func(f figures) float64 { return f.account.nanos })
	row("the same with `meter`, ns", func(f figures) float64 { return f.metered.nanos })
	row("ready, s", func(f figures) float64 { return f.ready.Seconds() })
	row("all names read, s", func(f figures) float64 { return f.loaded.Seconds() })
	row("live heap, MB", func(f figures) float64 { return f.megabytes })
	row("import, s", func(f figures) float64 { return f.imported.took.Seconds() })
	row("its slowest decision, ms", func(f figures) float64 { return f.imported.stall.Seconds() * 1e3 })
	row("export of a period, s", func(f figures) float64 { return f.exports.took.Seconds() })
	row("its slowest decision, ms", func(f figures) float64 { return f.exports.stall.Seconds() * 1e3 })
	table.Print("Accounts, and as many keys: " + store)
}

func judge(store string, tenth, full figures) {
	atMost := func(what string, got, limit float64, unit string) {
		compare.Target(store+": "+what, compare.Number(got)+unit, fmt.Sprint("at most ", limit, unit), got <= limit)
	}
	atMost("a decision for an active account ÷ one with none", full.account.nanos/full.none.nanos, 1.2, "×")
	atMost("the same with meter", full.metered.nanos/full.none.nanos, 1.3, "×")
	if store == "redis" {
		// Each node also polls Redis a few times a second, which this allows for.
		atMost("further round trips for an active account", max(0, full.account.trips-full.none.trips), 0.02, "")
		atMost("round trips for 100 made-up keys", full.floodTrips, 1, "")
	}
	atMost("a node's start", full.ready.Seconds(), 2, " s")
	atMost("its memory for them", full.megabytes, 150, " MB")
	atMost("importing them", full.imported.took.Seconds(), 60, " s")
	atMost("exporting a period", full.exports.took.Seconds(), 10, " s")
	atMost("the slowest decision in the import", full.imported.stall.Seconds()*1e3, 5, " ms")
	atMost("the slowest decision in the export", full.exports.stall.Seconds()*1e3, 5, " ms")
	const aboutTen = 12
	atMost("ten times as many: the import", float64(full.imported.took)/float64(tenth.imported.took), aboutTen, "×")
	atMost("ten times as many: the export", float64(full.exports.took)/float64(tenth.exports.took), aboutTen, "×")
	atMost("ten times as many: reading all names", float64(full.loaded)/float64(tenth.loaded), aboutTen, "×")
	atMost("ten times as many: memory", full.megabytes/tenth.megabytes, aboutTen, "×")
}
