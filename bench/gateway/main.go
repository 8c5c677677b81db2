// Gateway times "stint serve" beside nginx's limit_req, HAProxy's stick tables and Traefik's
// rateLimit. Each has one core, and limits by client address. Requests have a browser's
// headers, and Stint's metrics are on.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
)

var (
	rounds  = flag.Int("rounds", 3, "how many times to measure each")
	seconds = flag.Int("seconds", 1, "the length of one measurement")
	rows    = flag.String("rows", "", "measure only these rows, with commas, such as proxied,flood")
	rivals  = flag.String("rivals", "haproxy,traefik", "the proxies to measure beside Stint and nginx, with commas")
	floodH2 = flag.String("flood-h2", "", "only flood this `address` over HTTP/2, for a minute")
)

// A row is one kind of work.
type row struct {
	name, title string
	// target is Stint's rate as a share of nginx's.
	target float64
	// measure returns a rate of 0 for a proxy that has no part in the row.
	measure func(*rig, *proxy) sample
}

// A sample is one measurement of one proxy.
type sample struct{ perSecond, cpuMicros float64 }

var allRows = []row{
	{"proxied", "proxied, 64 connections", 0.9, func(r *rig, p *proxy) sample { return r.admitted(p, "http", p.plain, "/") }},
	{"tls", "over TLS", 0.8, func(r *rig, p *proxy) sample { return r.admitted(p, "https", p.tls, "/") }},
	{"post", "with a 4 KB POST", 0.8, func(r *rig, p *proxy) sample {
		return r.admitted(p, "http", p.plain, "/", "-s", load.File(r.t, "post.lua", `wrk.method, wrk.body = "POST", string.rep("x", 4096)`))
	}},
	{"medium", "with a 30 KB response", 0.8, func(r *rig, p *proxy) sample { return r.admitted(p, "http", p.plain, "/medium") }},
	{"large", "with a 1 MB response", 0.8, func(r *rig, p *proxy) sample { return r.admitted(p, "http", p.plain, "/large") }},
	{"connections", "with 2,000 connections", 0.8, func(r *rig, p *proxy) sample {
		if p.closed == "" { // Traefik, which keeps 200 idle upstream connections
			return sample{}
		}
		return r.admitted(p, "http", p.plain, "/", "-c2000")
	}},
	{"jwt", "with a JWT and examples/saas.yaml; nginx has its one limit", 0.75, func(r *rig, p *proxy) sample {
		return r.admitted(p, "http", p.saas, "/", "-s", r.tokens)
	}},
	{"refused", "refused, from 100,000 addresses", 0.85, (*rig).refused},
	{"check", "/check, against nginx's refusals", 0.85, (*rig).checked},
	{"flood", "good callers, in a flood on 256 connections", 2, func(r *rig, p *proxy) sample { return r.flooded(p, r.wrkFlood(p)) }},
	{"flood-h2", "the same, over HTTP/2", 1, func(r *rig, p *proxy) sample { return r.flooded(p, r.http2Flood(p)) }},
	{"flood-pipelined", "the same, pipelined", 1, func(r *rig, p *proxy) sample {
		return r.flooded(p, r.wrkFlood(p, "-s", load.File(r.t, "pipeline.lua", pipelining)))
	}},
}

func main() {
	if flag.Parse(); *floodH2 != "" {
		floodOverHTTP2(*floodH2)
		return
	}
	var names []string
	for _, w := range allRows {
		names = append(names, w.name)
	}
	var chosen []row
	for _, name := range compare.Choose(*rows, names...) {
		chosen = append(chosen, allRows[slices.Index(names, name)])
	}
	others := compare.Choose(cmp.Or(*rivals, "nginx"), "nginx", "haproxy", "traefik")
	compare.Run(func(t *compare.T) {
		r := newRig(t, others)
		heads := []string{"work"}
		for _, p := range r.proxies {
			heads = append(heads, p.name)
		}
		table := compare.NewTable(heads...)
		results := make([][]sample, len(chosen))
		for i, w := range chosen {
			results[i] = r.run(w)
			cells := []any{w.title}
			for _, s := range results[i] {
				cells = append(cells, s)
			}
			table.Row(cells...)
		}
		table.Print("Gateway: requests a second, and the proxy's CPU time for each, on 1 core")
		for i, w := range chosen {
			r.judge(w, results[i])
		}
	})
}

func (s sample) String() string {
	if s.perSecond == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s µs)", compare.Number(s.perSecond), compare.Number(s.cpuMicros))
}

// run returns each proxy's medians.
func (r *rig) run(w row) []sample {
	var measurements []func() sample
	for _, p := range r.proxies {
		measurements = append(measurements, func() sample {
			if p.floodsOnly && !strings.HasPrefix(w.name, "flood") {
				return sample{}
			}
			return w.measure(r, p)
		})
	}
	var medians []sample
	for _, samples := range compare.InTurns(*rounds, measurements...) {
		medians = append(medians, sample{
			compare.MedianOf(samples, func(s sample) float64 { return s.perSecond }),
			compare.MedianOf(samples, func(s sample) float64 { return s.cpuMicros }),
		})
	}
	return medians
}

// judge takes Stint's sample first, and nginx's second.
func (r *rig) judge(w row, samples []sample) {
	ours := samples[0].perSecond
	target := func(against string, theirs, wanted float64) {
		compare.Target("gateway against "+against+", "+w.name, compare.Times(ours/theirs), compare.Times(wanted), ours/theirs >= wanted)
	}
	target("nginx", samples[1].perSecond, w.target)
	var traefik float64
	for i, p := range r.proxies {
		if strings.HasPrefix(p.name, "Traefik") {
			traefik = max(traefik, samples[i].perSecond)
		}
	}
	if w.name == "proxied" && traefik > 0 {
		target("the better Traefik", traefik, 2)
	}
	if stint := r.proxies[0]; w.name == "flood" {
		calm := compare.Interleave(*rounds, func() float64 { return r.admitted(stint, "http", stint.plain, "/", goodCallers).perSecond })
		target("its own calm rate", calm[0], 0.8)
	}
}
