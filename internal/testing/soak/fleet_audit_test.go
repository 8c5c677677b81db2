package soak

import (
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// auditGrowth compares the nodes at rest, before and after a stage with no restart.
func (f *fleet) auditGrowth(before, after rested) {
	moreFiles := 0.0
	for i, a := range after.nodes {
		b := before.nodes[i]
		moreFiles += a.files - b.files
		figure(f.t, "node %d at rest, before and after the last stage: goroutines %.0f, %.0f; open files %.0f, %.0f; live heap %.1f, %.1f MB; resident %.0f, %.0f MB",
			i, b.goroutines, a.goroutines, b.files, a.files, b.heap/megabyte, a.heap/megabyte, b.resident/megabyte, a.resident/megabyte)
		// The tables of recent callers take minutes to fill, and about 8 MB. The reading also has the buffers that were in use.
		if a.goroutines > b.goroutines+3 || a.heap > b.heap+12*megabyte {
			f.t.Errorf("node %d has grown", i)
		}
	}
	// A node's pool for a server follows its busiest moment, up to go-redis's ten for each core.
	// It finds that a connection to a killed server is dead only when it next uses it.
	f.t.Logf("clients of Redis: %.0f, %.0f", before.clients, after.clients)
	if moreFiles > after.clients-before.clients+f.cutOff+3 || after.clients > float64(len(f.store.servers())*(len(f.nodes)*10*runtime.GOMAXPROCS(0)+10)) {
		f.t.Error("the nodes hold connections that are in no pool")
	}
}

// auditCallers checks that each flow got only what it may, apart from the requests
// on a killed node, and that nothing refused got through.
func (f *fleet) auditCallers() {
	all, total := map[string]int{}, 0
	for _, flow := range flows {
		outcomes := f.balancer.outcomes[flow.name]
		for outcome, count := range outcomes {
			all[outcome] += count
			total += count
			if outcome != killed && !slices.Contains(flow.may, outcome) {
				f.t.Errorf("%s: %d times: %s", flow.name, count, outcome)
			}
		}
		if outcomes[flow.may[0]] == 0 || slices.Equal(flow.may, greedy) && outcomes[refused] == 0 {
			f.t.Errorf("%s got only %v, so it tested too little", flow.name, outcomes)
		}
		if seen := len(merged(f.record.of(flow.name))); seen < outcomes[served] || seen > outcomes[served]+outcomes[hungUp]+outcomes[killed] {
			f.t.Errorf("%s: the upstream saw %d requests, but callers got %v", flow.name, seen, outcomes)
		}
	}
	figure(f.t, "%d requests in %v, with %d reloads on each node: %v", total, f.busy.Round(time.Second), f.reloads, all)
	figure(f.t, "the flood got %v; the frail upstream's callers got %v", f.balancer.outcomes["flood"], f.balancer.outcomes["frail"])
	if f.balancer.outcomes["frail"][breakerOpen] == 0 {
		f.t.Error("the frail upstream's breaker never opened")
	}
}

// auditDelays checks that the flood, the slow callers and the frail upstream kept no honest caller waiting.
func (f *fleet) auditDelays() {
	var delays []time.Duration
	for _, name := range []string{"polite", "strangers", "billed", "chat"} {
		for _, v := range merged(f.record.of(name)) {
			delays = append(delays, v.transit.length())
		}
	}
	slices.Sort(delays)
	p99 := delays[len(delays)*99/100]
	figure(f.t, "%d honest requests reached their upstreams in: median %v, p99 %v, slowest %v; %d slow senders and readers meanwhile",
		len(delays), delays[len(delays)/2], p99, delays[len(delays)-1], f.balancer.slowCallers.Load())
	if p99 > time.Second {
		f.t.Error("honest callers had to wait")
	}
}

// auditLimits checks the upstream's record against docs/fleet.md: each limit is
// exact while its store answers, and admits at most one more capacity for each outage.
func (f *fleet) auditLimits() {
	var alone time.Duration
	var lengths []time.Duration
	worst, worstWas := 0.0, "none"
	for _, outage := range f.outages {
		alone += outage.length()
		lengths = append(lengths, outage.length().Round(100*time.Millisecond))
	}
	if alone > f.busy/3 {
		f.t.Errorf("nodes decided alone for %v, which leaves too little to check", alone)
	}
	for _, p := range promises {
		keys := f.record.of(p.flow)
		if p.together {
			keys = map[string][]visit{"all": merged(keys)}
		}
		for key, visits := range keys {
			shared, overall := excess(outside(visits, f.outages), p.most), excess(visits, p.most)
			f.t.Logf("%-7s %-3s %5d admitted; worst span against the limit: %+.1f with no outage, %+.1f with outages (each may add %.0f)",
				p.flow, key, len(visits), shared, overall, p.capacity)
			if overall > worst {
				worst, worstWas = overall, fmt.Sprintf("%.1f on a limit of %.0f (%s)", overall, p.capacity, p.flow)
			}
			if shared > 0 || excess(visits, p.most.plus(p.capacity, f.outages)) > 0 {
				f.t.Errorf("%s: %s got more than its bound", p.flow, key)
			}
			if least := max(0.9*p.perSecond*(f.busy-alone).Seconds(), p.capacity); float64(len(visits)) < least {
				f.t.Errorf("%s: %s got under %.0f, so it was refused while it had room", p.flow, key, least)
			}
		}
	}
	figure(f.t, "the outages lasted at most %v, and the worst excess in one was %s", lengths, worstWas)
	if quota := merged(f.record.of("quota")); len(outside(quota, f.failovers)) < len(quota) {
		f.t.Error("quota: a failover admitted a key that every node had seen run out")
	}
	slots := merged(f.record.of("slots"))
	if len(slots) < 50 {
		f.t.Fatalf("slots: only %d were admitted", len(slots))
	}
	shared, overall := peakConcurrency(outside(slots, f.outages)), peakConcurrency(slots)
	f.t.Logf("slots       %5d admitted; most at once, of 6: %.0f with no outage, %.0f with outages", len(slots), shared, overall)
	if last := peakConcurrency(slots[len(slots)-50:]); shared != 6 || overall > 12 || last < 6 {
		f.t.Errorf("slots: the cap was passed, or some were never freed: %.0f were in use at the end", last)
	}
}

func merged(byCaller map[string][]visit) []visit {
	return slices.Concat(slices.Collect(maps.Values(byCaller))...)
}

var (
	crashed   = regexp.MustCompile(`(?m)panic|^fatal error`)
	troubling = regexp.MustCompile(`level=(WARN|ERROR)`)
	// The test brings these about: with its policy, its Redis, its refusals and its frail upstream.
	provoked = regexp.MustCompile(`can dodge|was not reloaded|does not persist|msg="alert |frail`)
)

// auditLogs looks for panics in every process's log, and shows the warnings, which say why a node decided alone.
func (f *fleet) auditLogs() {
	var warnings []string
	for p := range f.fallbacks {
		log := p.Output()
		if at := crashed.FindStringIndex(log); at != nil {
			f.t.Errorf("a node panicked:\n%.5000s", log[at[0]:])
		}
		for line := range strings.Lines(log) {
			if troubling.MatchString(line) && !provoked.MatchString(line) {
				warnings = append(warnings, fmt.Sprintf("%.300s", strings.TrimSpace(line)))
			}
		}
	}
	slices.Sort(warnings)
	f.t.Logf("the nodes logged %d warnings:\n%s", len(warnings), strings.Join(warnings[:min(len(warnings), 60)], "\n"))
}
