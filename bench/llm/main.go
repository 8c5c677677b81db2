// Llm measures what "cost: llm" adds to a gateway that has 1,000 chat streams open. One gateway
// only counts requests. The second also has a limit of tokens, a metered budget in money and ask_usage.
// The third also holds the provider's key, so it keeps teams apart and searches each piece for that key.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/testing/testkit"
)

var (
	rounds  = flag.Int("rounds", 3, "how many times to measure each")
	streams = flag.Int("streams", 1000, "how many streams are open at once")
	pieces  = flag.Int("pieces", 140, "the pieces of each stream, which come 20 a second")
)

const (
	counting = `upstreams: [{name: provider, url: %q}]
rules:
  - {name: requests, by: ip, rate: 1M/min}`

	metering = `upstreams: [{name: provider, url: %q, ask_usage: true}]` + budgets
	lending  = `upstreams: [{name: provider, url: %q, ask_usage: true, anonymous: allow, headers: {Authorization: {env: PROVIDER_KEY, scheme: Bearer}}}]` + budgets
	budgets  = `
prices: {"gpt-4o-mini*": {input: 0.15, cached_input: 0.075, output: 0.60}, default: {input: 5, output: 15}}
rules:
  - {name: requests, by: ip, rate: 1M/min}
  - {name: budget, by: ip, rate: $1000/month, cost: llm, meter: true}
  - {name: tokens, by: ip, rate: 100M/8000h, algorithm: sliding-log, cost: llm}`
)

// A sample is one measurement of one gateway.
type sample struct{ medianMillis, p99Millis, cpuMicros, kilobytes float64 }

func main() {
	flag.Parse()
	runtime.GOMAXPROCS(1) // the other core is the gateway's
	compare.Run(func(t *compare.T) {
		provider := startProvider(t)
		compare.Must(os.Setenv("PROVIDER_KEY", "sk-proj-"+strings.Repeat("aB3-xY9_", 20))) // as long as OpenAI's
		gateway := func(policy string) func() sample { return func() sample { return measure(t, policy, provider) } }
		samples := compare.InTurns(*rounds, gateway(counting), gateway(metering), gateway(lending))
		table := compare.NewTable("gateway", "a piece's delay, median (ms)", "p99 (ms)", "CPU for a piece (µs)", "memory for a stream (KB)")
		row := func(name string, samples []sample) sample {
			m := sample{
				compare.MedianOf(samples, func(s sample) float64 { return s.medianMillis }),
				compare.MedianOf(samples, func(s sample) float64 { return s.p99Millis }),
				compare.MedianOf(samples, func(s sample) float64 { return s.cpuMicros }),
				compare.MedianOf(samples, func(s sample) float64 { return s.kilobytes }),
			}
			table.Row(name, m.medianMillis, m.p99Millis, m.cpuMicros, m.kilobytes)
			return m
		}
		without, with := row("counts requests", samples[0]), row("meters tokens and money", samples[1])
		row("also holds the provider's key", samples[2])
		table.Print(fmt.Sprintf("Language models: %s chat streams at once, on 1 core", compare.Number(float64(*streams))))

		delay := with.p99Millis - without.p99Millis
		cpu := 100 * (with.cpuMicros/without.cpuMicros - 1)
		memory := with.kilobytes - without.kilobytes
		compare.Target("metering adds to a piece at p99", fmt.Sprintf("%.2f ms", delay), "under 1 ms", delay < 1)
		compare.Target("metering adds to the gateway's CPU", fmt.Sprintf("%.1f%%", cpu), "under 15%", cpu < 15)
		compare.Target("metering adds to a stream", fmt.Sprintf("%.1f KB", memory), "under 64 KB", memory < 64)
	})
}

// measure runs the streams through a fresh gateway. Its CPU includes admitting and settling them.
func measure(t *compare.T, policy, provider string) sample {
	addr := testkit.FreeAddr(t)
	gateway := load.Stint(t, addr, "--listen", addr, "--admin", testkit.FreeAddr(t), "--config", load.File(t, "stint.yaml", policy, provider))
	defer func() { compare.Must(gateway.Stop()) }()
	leftBefore := tokensLeft(addr)
	cpu, memory := load.CPU(gateway), load.Resident(gateway)
	delays := play(addr, func() { memory = load.Resident(gateway) - memory })
	cpu = load.CPU(gateway) - cpu

	if want := *streams * *pieces; len(delays) != want {
		t.Fatalf("%d pieces arrived, and not %d\n%s", len(delays), want, gateway.Output())
	}
	if billed, want := leftBefore-tokensLeft(addr), *streams*(promptTokens+*pieces); policy != counting && billed != want {
		t.Fatalf("%d tokens were billed, and not %d", billed, want)
	}
	slices.Sort(delays)
	millis := func(percentile int) float64 {
		return float64(delays[len(delays)*percentile/100]) / float64(time.Millisecond)
	}
	return sample{millis(50), millis(99), float64(cpu.Microseconds()) / float64(len(delays)), float64(memory) / 1000 / float64(*streams)}
}
