package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/redisstore"
)

// A rig is one Redis server or a Cluster, and each rival's client to it.
type rig struct {
	t       *compare.T
	servers []*redistest.Server
	client  redis.UniversalClient // Stint's
	limiter *stint.Limiter
	goRedis redis.UniversalClient
	rueidis rueidis.Client
	keys    []string
}

func newRig(t *compare.T, client redis.UniversalClient, servers ...*redistest.Server) *rig {
	r := &rig{t: t, servers: servers, client: client, limiter: newNode(client)}
	var addrs []string
	for _, server := range servers {
		addrs = append(addrs, server.Addr)
	}
	r.goRedis = redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs, PoolSize: *pool})
	var err error
	r.rueidis, err = rueidis.NewClient(rueidis.ClientOption{
		InitAddress: addrs, DisableCache: true, PipelineMultiplex: *multiplex, MaxFlushDelay: *flushDelay,
	})
	compare.Must(err)
	t.Cleanup(func() {
		r.rueidis.Close()
		compare.Must(errors.Join(r.limiter.Close(), r.goRedis.Close()))
	})
	for i := range manyKeys {
		r.keys = append(r.keys, "user-"+strconv.Itoa(i))
	}
	return r
}

func newNode(client redis.UniversalClient) *stint.Limiter {
	store := redisstore.New(client, redisstore.Config{})
	compare.Must(store.Check(context.Background()))
	return stint.New(stint.Config{Store: store})
}

// A claim is one limit of a request, and how many keys requests spread over.
type claim struct {
	name    string
	perHour int64
	keys    int
	lease   bool
}

// A decider makes the nth decision, which must admit.
type decider func(n int) error

var (
	errRefused  = errors.New("a decision that had room was refused")
	errFallback = errors.New("a decision fell back")
)

func check(allowed bool, err error) error {
	if err == nil && !allowed {
		return errRefused
	}
	return err
}

func shared(d stint.Decision, err error) (bool, error) {
	if d.Fallback {
		return false, errFallback
	}
	return d.Allowed, err
}

func (r *rig) stint(algorithm stint.Algorithm, claims ...claim) decider {
	var limits []stint.Limit
	for _, c := range claims {
		limits = append(limits, stint.NewLimit(stint.LimitConfig{Name: c.name, Algorithm: algorithm, Rate: stint.PerHour(c.perHour), Lease: c.lease}))
	}
	ctx := context.Background()
	return func(n int) error {
		asked := make([]stint.Claim, 0, 3)
		for i, c := range claims {
			asked = append(asked, limits[i].For(r.keys[n%c.keys]))
		}
		if algorithm != stint.AlgorithmConcurrency {
			return check(shared(r.limiter.Allow(ctx, asked...)))
		}
		ticket, err := r.limiter.Admit(ctx, asked...)
		defer ticket.End(stint.Outcome{})
		return check(shared(ticket.Decision, err))
	}
}

// A measurement has decisions a second, and microseconds: the 99th percentile
// of latency, and Redis's CPU time for each decision.
type measurement struct {
	decisions      int
	rate, p99, cpu float64
}

// inTurns makes each measurement in turn, several times over, and returns the medians of each.
func inTurns(rounds int, runs ...func() measurement) (medians []measurement) {
	for _, samples := range compare.InTurns(rounds, runs...) {
		medians = append(medians, measurement{
			rate: compare.MedianOf(samples, func(m measurement) float64 { return m.rate }),
			p99:  compare.MedianOf(samples, func(m measurement) float64 { return m.p99 }),
			cpu:  compare.MedianOf(samples, func(m measurement) float64 { return m.cpu }),
		})
	}
	return medians
}

// measure runs callers in a closed loop on an empty Redis.
func (r *rig) measure(callers int, span time.Duration, decide decider) measurement {
	const sampled = 16 // timing every decision would slow the quickest
	r.empty()
	var (
		stop      atomic.Bool
		running   sync.WaitGroup
		mu        sync.Mutex
		m         measurement
		latencies []time.Duration
	)
	cpu, start := r.cpu(), time.Now()
	time.AfterFunc(span, func() { stop.Store(true) })
	for caller := range callers {
		running.Go(func() {
			var timed []time.Duration
			n, first := 0, caller*(manyKeys/callers)
			for ; !stop.Load(); n++ {
				if n%sampled != caller%sampled {
					compare.Must(decide(first + n))
					continue
				}
				began := time.Now()
				compare.Must(decide(first + n))
				timed = append(timed, time.Since(began))
			}
			mu.Lock()
			defer mu.Unlock()
			m.decisions, latencies = m.decisions+n, append(latencies, timed...)
		})
	}
	running.Wait()
	m.rate = float64(m.decisions) / time.Since(start).Seconds()
	m.cpu = (r.cpu() - cpu).Seconds() * 1e6 / float64(m.decisions)
	slices.Sort(latencies)
	m.p99 = latencies[len(latencies)*99/100].Seconds() * 1e6
	return m
}

// empty clears Redis. It replaces the limiter too, since one that kept running would put back
// the usage that it knew.
func (r *rig) empty() {
	compare.Must(r.limiter.Close())
	for _, server := range r.servers {
		server.Do("FLUSHALL")
	}
	r.limiter = newNode(r.client)
}

func (r *rig) cpu() (total time.Duration) {
	for _, server := range r.servers {
		total += server.CPU()
	}
	return total
}
