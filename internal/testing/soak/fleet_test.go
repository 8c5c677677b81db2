package soak

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

// A fleet is the nodes on one store, with their upstreams and callers. Only the test's goroutine touches it.
type fleet struct {
	t        *testing.T
	store    store
	nodes    []*node
	balancer *balancer
	operator *operator
	*upstreams

	busy    time.Duration // how long the traffic has run
	reloads int
	cutOff  float64          // how many clients the last primary had when it was killed
	books   map[string]int64 // by how much each checked total was off after the last stage

	// outages are the spans in which some node decided alone: the failovers, and any moment at
	// which a busy machine made Redis late. With no Redis, they are what a kill -9 may forget.
	outages   []span
	failovers []span
	events    []span // every restart, kill and failover
	crashes   []span // from 5 seconds before a kill -9 of the first node until it is back
	looked    int64
	fallbacks map[*testkit.Process]float64
}

func TestFleet(t *testing.T) {
	skipUnlessSoaking(t)
	total, err := time.ParseDuration(cmp.Or(os.Getenv("STINT_SOAK_TIME"), "7m"))
	if err != nil {
		t.Fatalf("STINT_SOAK_TIME: %v", err)
	}
	t.Setenv("STINT_ADMIN_TOKEN", adminToken)
	t.Setenv("PROVIDER_KEY", providerKey)
	t.Run("sentinel", func(t *testing.T) { startFleet(t, startSentinels(t), 3).soak(total * 2 / 5) })
	t.Run("cluster", func(t *testing.T) { startFleet(t, startCluster(t), 3).soak(total * 2 / 5) })
	t.Run("memory", func(t *testing.T) { startFleet(t, noRedis{}, 1).soak(total / 5) })
}

func startFleet(t *testing.T, s store, size int) *fleet {
	f := &fleet{t: t, store: s, upstreams: startUpstreams(t), books: map[string]int64{}, fallbacks: map[*testkit.Process]float64{}, looked: now()}
	for range size {
		f.nodes = append(f.nodes, startNode(t, f.policy(), "--listen", append(s.flags(), "--upstream", f.serviceURL)...))
	}
	f.balancer = newBalancer(f.nodes)
	f.awaitHealth()
	f.operator = newOperator(t, f.balancer)
	return f
}

func (f *fleet) policy() string {
	return fmt.Sprintf(fleetPolicy, f.frailURL, f.serviceURL, f.modelURL, 600+6*f.reloads)
}

// soak runs for about d, or for as long as its events take.
func (f *fleet) soak(d time.Duration) {
	if midnight := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); midnight < d+5*time.Minute {
		f.t.Logf("waiting %v for midnight UTC, when quotas start afresh", midnight.Round(time.Second))
		time.Sleep(midnight)
	}
	restarts, failover, late := []func(){f.handOver, f.rollingRestart}, []func(){f.failover}, "a failover"
	if len(f.nodes) == 1 {
		restarts, failover, late = []func(){f.handOver, f.handOver}, nil, "steady traffic"
	}
	// All restarts come first, because one between two readings would hide a leak.
	f.stage("a kill -9", d*15/100, f.crash)
	f.stage("restarts", d*20/100, restarts...)
	f.stage(late, d*25/100, failover...)
	for slices.ContainsFunc(f.nodes, func(n *node) bool { return n.metrics().get("go_gc_duration_seconds_count") < 3 }) {
		f.stage("steady traffic", 10*time.Second) // the live heap is known only from a collection under load
	}
	before := f.rest()
	f.stage(late, d*40/100, failover...)
	f.auditGrowth(before, f.rest())
	f.auditCallers()
	f.auditDelays()
	f.auditLimits()
	f.auditKeys()
	f.auditLogs()
}

// stage plays, and then checks the accounts and the export against what was served.
func (f *fleet) stage(name string, d time.Duration, events ...func()) {
	began := now()
	f.play(d, events...)
	f.noteOutage()
	f.auditBooks(name, span{began, now()})
}

// play runs the traffic and the operator for about d, with events evenly spread.
func (f *fleet) play(d time.Duration, events ...func()) {
	var running sync.WaitGroup
	over := make(chan struct{})
	start := time.Now()
	defer func() {
		f.busy += time.Since(start)
		close(over)
		running.Wait()
		f.balancer.client.CloseIdleConnections()
	}()
	running.Go(func() { f.balancer.play(over) })
	running.Go(func() { f.balancer.misbehave(over) })
	running.Go(func() { f.operator.work(over) })
	for i := range len(events) + 1 {
		due := start.Add(d * time.Duration(i+1) / time.Duration(len(events)+1))
		for second := 0; second < 4 || time.Now().Before(due); second++ {
			time.Sleep(time.Second)
			f.noteOutage()
			if second%5 == 0 {
				f.reload()
			}
		}
		if i < len(events) {
			began := now()
			events[i]()
			f.events = append(f.events, span{began, now()})
			f.t.Logf("an event at %s took %v", time.UnixMicro(began).UTC().Format(time.StampMilli), span{began, now()}.length())
		}
	}
}

// noteOutage records an outage if any node has decided without Redis since the last call.
func (f *fleet) noteOutage() {
	began, alone := now(), false
	for _, n := range f.nodes {
		count := n.metrics().get("stint_fallback_decisions_total")
		alone = alone || count > f.fallbacks[n.Process]
		f.fallbacks[n.Process] = count
	}
	if last := len(f.outages) - 1; alone && last >= 0 && f.outages[last].to >= f.looked {
		f.outages[last].to = now()
	} else if alone {
		f.outages = append(f.outages, span{f.looked, now()})
	}
	f.looked = began
}

// reload changes the policy file. It takes three ways in turn: with a signal,
// without one, and to a broken file.
func (f *fleet) reload() {
	f.reloads++
	policy := f.policy()
	if f.reloads%3 == 0 {
		policy += "  - {name: half-written"
	}
	for _, n := range f.nodes {
		n.setPolicy(policy)
		if f.reloads%3 == 1 {
			must(f.t, n.Cmd.Process.Signal(syscall.SIGHUP))
		}
	}
	for _, n := range f.nodes {
		testkit.Eventually(f.t, "a node to read its policy", func() bool {
			time.Sleep(100 * time.Millisecond)
			return (n.metrics().get("stint_policy_reload_failing") == 1) == (f.reloads%3 == 0)
		})
	}
	if f.reloads%3 == 0 { // mend the broken file, since a node could not start on it
		f.reload()
	}
}

// handOver replaces each process while it serves, with no warning to the balancer.
func (f *fleet) handOver() {
	var old []*testkit.Process
	for _, n := range f.nodes {
		f.noteOutage()
		old = append(old, n.Process)
		n.start()
	}
	for _, p := range old {
		if err := p.Wait(); err != nil {
			f.t.Errorf("a process that had handed over stopped badly: %v\n%s", err, p.Output())
		}
	}
	f.awaitHealth()
}

// rollingRestart takes each node out of the balancer, stops it and starts it again.
func (f *fleet) rollingRestart() {
	for i, n := range f.nodes {
		f.balancer.targets[i].out.Store(true)
		time.Sleep(time.Second) // the streams are still under way
		f.noteOutage()
		n.restart()
		f.awaitHealth()
		f.balancer.targets[i].out.Store(false)
	}
}

// crash kills a node with no warning to the balancer.
func (f *fleet) crash() {
	n, target := f.nodes[0], f.balancer.targets[0]
	f.noteOutage()
	atRisk := now() - (5 * time.Second).Microseconds()
	target.kills.Add(1)
	n.Kill()
	n.start()
	f.awaitHealth()
	target.kills.Add(1)
	f.crashes = append(f.crashes, span{atRisk, now()})
	if len(f.store.servers()) == 0 {
		f.outages = append(f.outages, span{atRisk, now()})
	}
}

// failover kills a primary, and brings it back as the replica.
func (f *fleet) failover() {
	f.noteOutage()
	began, p := now(), f.store.next()
	f.cutOff = f.clientsOf(p.primary)
	p.swap()
	f.awaitHealth()
	f.failovers = append(f.failovers, span{began, now()})
	f.noteOutage()
	if !slices.ContainsFunc(f.outages, span{began, now()}.meets) {
		f.t.Error("no node noticed the failover")
	}
	f.store.rejoin(p)
}

func (f *fleet) awaitHealth() {
	for _, n := range f.nodes {
		testkit.Eventually(f.t, "a node to see Redis and the others", func() bool {
			time.Sleep(50 * time.Millisecond)
			m := n.metrics()
			return m.get("stint_store_up") == 1 && (len(f.nodes) == 1 || m.get("stint_store_nodes") >= float64(len(f.nodes)))
		})
	}
}

// rested is what the nodes hold with no traffic, and how many clients Redis's servers have in all.
type rested struct {
	nodes   []footprint
	clients float64
}

// rest reads each node once its idle connections to the upstreams have timed out.
func (f *fleet) rest() (r rested) {
	time.Sleep(5 * time.Second)
	for _, n := range f.nodes {
		r.nodes = append(r.nodes, n.footprint())
	}
	for _, s := range f.store.servers() {
		r.clients += f.clientsOf(s)
	}
	return r
}

func (f *fleet) clientsOf(s *redistest.Server) float64 {
	clients, err := strconv.ParseFloat(s.Info("clients", "connected_clients"), 64)
	must(f.t, err)
	return clients
}
