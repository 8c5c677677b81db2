// Redis times the Redis store over loopback beside four peers: a counter script and
// INCREX on rueidis, which pipelines, and go-redis/redis_rate and ulule/limiter, which do not.
// A decision that is refused where it should pass, or that falls back, stops the benchmark.
//
// For only the rows that have targets, in under two minutes:
//
//	go -C bench run ./redis -only peers,cluster -rounds 3
package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime/pprof"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/internal/testing/redistest"
)

var (
	rounds     = flag.Int("rounds", 3, "how many times to measure each")
	length     = flag.Duration("length", 500*time.Millisecond, "the length of one measurement")
	program    = flag.String("server", "redis/redis-server", "the server to run, such as valkey/valkey-server; INCREX needs Redis 8.8")
	pool       = flag.Int("pool", 64, "go-redis's connections, for redis_rate and ulule")
	multiplex  = flag.Int("multiplex", 0, "rueidis's PipelineMultiplex")
	flushDelay = flag.Duration("flush-delay", 20*time.Microsecond, "rueidis's MaxFlushDelay; without one it is much slower with many callers")
	only       = flag.String("only", "", "run some parts, with commas between: peers, algorithms, cluster, leases or flood")
	works      = flag.String("work", "", "among the peers' works, run only those that match")
	rivals     = flag.String("rivals", "", "run only the rivals whose column heads match")
	profile    = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

const (
	crowd    = 256
	manyKeys = 100_000
)

func main() {
	flag.Parse()
	chosen := compare.Choose(*only, "peers", "algorithms", "cluster", "leases", "flood")
	if *profile != "" {
		file, err := os.Create(*profile)
		compare.Must(err)
		compare.Must(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	compare.Run(func(t *compare.T) {
		server := redistest.StartProgram(t, *program)
		r := newRig(t, server.Client(), server)
		fmt.Printf("\nRedis %s\n", r.servers[0].Info("server", "redis_version"))
		parts := map[string]func(*rig){"peers": againstPeers, "algorithms": eachAlgorithm, "cluster": onCluster, "leases": unevenLeases, "flood": flood}
		for _, name := range chosen {
			parts[name](r)
		}
	})
}

// Every limit has room for all that a measurement can ask of it, and its state
// outlasts the measurement.
var (
	perUser = claim{name: "user", perHour: 1000, keys: manyKeys}
	global  = claim{name: "global", perHour: 1e9, keys: 1}
	byRoute = claim{name: "route", perHour: 1e9, keys: 20}
)

// The rivals, as the heads of their columns.
const (
	bucket    = "Stint's bucket"
	window    = "Stint's fixed window"
	script    = "counter script"
	increx    = "INCREX"
	redisRate = "redis_rate"
	ulules    = "ulule"
)

var columns = []string{bucket, window, script, increx, redisRate, ulules}

// decider returns nil for a rival that the flags leave out, or that the server cannot run.
func (r *rig) decider(rival string, claims []claim) decider {
	if !regexp.MustCompile(*rivals).MatchString(rival) {
		return nil
	}
	switch rival {
	case bucket:
		return r.stint(stint.AlgorithmTokenBucket, claims...)
	case window:
		return r.stint(stint.AlgorithmFixedWindow, claims...)
	case script:
		return r.counterScript(claims)
	case redisRate:
		return r.redisRate(claims)
	case ulules:
		return r.ulule(claims)
	}
	if known, _ := r.servers[0].Do("COMMAND", "INFO", increx).Slice(); known[0] == nil {
		return nil
	}
	return r.increx(claims)
}

// race measures the rivals on one work.
func (r *rig) race(callers int, claims ...claim) map[string]measurement {
	turns := 1
	if callers <= 16 { // the rivals are close, and a round trip's time drifts, so they take shorter turns
		turns = 3
	}
	var names []string
	var runs []func() measurement
	for _, rival := range columns {
		if decide := r.decider(rival, claims); decide != nil {
			names = append(names, rival)
			runs = append(runs, func() measurement { return r.measure(callers, *length/time.Duration(turns), decide) })
		}
	}
	results := map[string]measurement{}
	for i, m := range inTurns(*rounds*turns, runs...) {
		results[names[i]] = m
	}
	return results
}

// A target is how many times as fast as a peer one of our rivals should be.
type target struct {
	ours, peer string
	lead       float64
}

func againstPeers(r *rig) {
	leased := global
	leased.lease = true
	heads := append([]string{"work"}, columns...)
	rates, cpus, p99s := compare.NewTable(heads...), compare.NewTable(heads...), compare.NewTable(heads...)
	var verdicts []func()
	for _, work := range []struct {
		name    string
		callers int
		claims  []claim
		targets []target
	}{
		{"1 caller", 1, []claim{perUser}, []target{{bucket, redisRate, 1}}},
		{"8 callers", 8, []claim{perUser}, []target{{bucket, script, 1}}},
		{"16 callers", 16, []claim{perUser}, []target{{bucket, script, 1}}},
		{"64 callers", 64, []claim{perUser}, []target{{bucket, script, 1}}},
		{"256 callers", crowd, []claim{perUser}, []target{{bucket, script, 2}, {window, increx, 2}}},
		{"256 callers, three limits", crowd, []claim{global, perUser, byRoute}, []target{{bucket, script, 3}}},
		{"256 callers, one key", crowd, []claim{global}, []target{{bucket, redisRate, 6}}},
		{"256 callers, one key, leased", crowd, []claim{leased}, []target{{bucket, redisRate, 50}}},
	} {
		if !regexp.MustCompile(*works).MatchString(work.name) {
			continue
		}
		results := r.race(work.callers, work.claims...)
		rates.Row(row(work.name, results, func(m measurement) float64 { return m.rate })...)
		cpus.Row(row(work.name, results, func(m measurement) float64 { return m.cpu })...)
		p99s.Row(row(work.name, results, func(m measurement) float64 { return m.p99 })...)
		for _, t := range work.targets {
			if ours, peer := results[t.ours].rate, results[t.peer].rate; ours > 0 && peer > 0 {
				verdicts = append(verdicts, func() {
					compare.Target(work.name+", "+t.ours+" against "+t.peer, compare.Times(ours/peer), compare.Times(t.lead), ours/peer >= t.lead)
				})
			}
		}
	}
	rates.Print("Redis: decisions a second")
	cpus.Print("Redis: the server's CPU time for a decision, µs")
	p99s.Print("Redis: p99, µs")
	for _, verdict := range verdicts {
		verdict()
	}
}

// row has one figure for each rival, and an empty cell for one that did not run.
func row(name string, results map[string]measurement, figure func(measurement) float64) []any {
	cells := []any{name}
	for _, rival := range columns {
		if m, ran := results[rival]; ran {
			cells = append(cells, figure(m))
		} else {
			cells = append(cells, "")
		}
	}
	return cells
}

func eachAlgorithm(r *rig) {
	table := compare.NewTable("algorithm", "100,000 keys: a second", "Redis CPU, µs", "p99, µs", "one key: a second", "Redis CPU, µs", "p99, µs")
	for _, algorithm := range []stint.Algorithm{
		stint.AlgorithmTokenBucket, stint.AlgorithmLeakyBucket, stint.AlgorithmFixedWindow,
		stint.AlgorithmSlidingLog, stint.AlgorithmSlidingWindow, stint.AlgorithmConcurrency,
	} {
		spread := perUser
		if algorithm == stint.AlgorithmLeakyBucket {
			spread.perHour = 36_000 // a key's turn comes round less often than that
		}
		many := r.measure(crowd, *length, r.stint(algorithm, spread))
		if algorithm == stint.AlgorithmLeakyBucket { // on one key it admits one caller at a time
			table.Row(algorithm, many.rate, many.cpu, many.p99, "", "", "")
			continue
		}
		one := r.measure(crowd, *length, r.stint(algorithm, global))
		table.Row(algorithm, many.rate, many.cpu, many.p99, one.rate, one.cpu, one.p99)
	}
	table.Print("Redis: each algorithm, 256 callers (a concurrency decision includes freeing the slot)")
}

// onCluster shows what a decision costs when each key needs a call of its own.
// Here the shards share the machine's cores, so only their CPU time carries over.
func onCluster(r *rig) {
	cluster := redistest.StartClusterOf(r.t, *program)
	sharded := newRig(r.t, cluster.Client(), cluster.Shards...)
	var names []string
	var runs []func() measurement
	add := func(name string, on *rig, decide decider) {
		if decide != nil {
			names = append(names, name)
			runs = append(runs, func() measurement { return on.measure(crowd, *length, decide) })
		}
	}
	add(bucket+", one server", r, r.stint(stint.AlgorithmTokenBucket, perUser))
	add(bucket+", a Cluster of 3", sharded, sharded.stint(stint.AlgorithmTokenBucket, perUser))
	for _, peer := range []string{script, increx} {
		add(peer+", a Cluster of 3", sharded, sharded.decider(peer, []claim{perUser}))
	}
	results := inTurns(*rounds, runs...)
	table := compare.NewTable("100,000 keys", "a second", "Redis CPU, µs", "p99, µs", "half-busy servers for a million a second")
	for i, m := range results {
		table.Row(names[i], m.rate, m.cpu, m.p99, int(math.Ceil(2*m.cpu)))
	}
	table.Print("Redis: sizing, 256 callers")
	cost := results[1].cpu / results[0].cpu
	compare.Target("a Cluster's CPU time for a decision, against one server's", compare.Times(cost), "1.5× at most", cost <= 1.5)
}
