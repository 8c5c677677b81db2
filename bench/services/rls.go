package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"sync"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

// A fixed window is the peer's one algorithm. An answer given without Redis would be a refusal, and end the run.
const rlsPolicy = `rules: [{name: user, match: {attr: {domain: bench}}, by: "attr:user", rate: 4000000000/day, on_store_failure: refuse}]`

type idleService struct {
	rlsv3.UnimplementedRateLimitServiceServer
}

func (idleService) ShouldRateLimit(context.Context, *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	return &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OK}, nil
}

func serveIdleGRPC(addr string) {
	l, err := net.Listen("tcp", addr)
	compare.Must(err)
	server := grpc.NewServer()
	rlsv3.RegisterRateLimitServiceServer(server, idleService{})
	compare.Must(server.Serve(l))
}

// A service is one server of Envoy's protocol.
type service struct {
	name, addr string
	counts     bool
}

func measureRLS(t *compare.T) {
	idle := service{name: "a default grpc-go server that does nothing", addr: testkit.FreeAddr(t)}
	testkit.Start(t, exec.Command(load.Self(), "-idle-grpc", idle.addr), idle.addr)
	services := []service{startRLS(t, "--rls, on Redis", "--store", redistest.Start(t).URL()), idle, startRLS(t, "--rls, in memory")}
	if *peer != "" {
		if !clientaddr.Parse(*peer).IsLoopback() {
			t.Fatalf("-ratelimit: %q is not on loopback; write it as 127.0.0.1:8081", *peer)
		}
		services = append(services, service{"envoyproxy/ratelimit, on Redis", *peer, true})
	}
	compareRLS(t, services, "100,000 keys", questions(100_000))
	compareRLS(t, services, "one key", questions(1))
}

func compareRLS(t *compare.T, services []service, keys string, messages [][]byte) {
	var measurements []func() sample
	for _, s := range services {
		measurements = append(measurements, func() sample { return s.measure(t, messages) })
	}
	table := compare.NewTable("server", "requests a second", "p99 in ms")
	var rates, p99s []float64
	for i, samples := range compare.InTurns(*rounds, measurements...) {
		rates = append(rates, compare.MedianOf(samples, func(s sample) float64 { return s.perSecond }))
		p99s = append(p99s, compare.MedianOf(samples, func(s sample) float64 { return s.p99Millis }))
		table.Row(services[i].name, rates[i], p99s[i])
	}
	table.Print(fmt.Sprintf("Envoy's protocol, %s: %d connections of %d streams, all programs sharing the cores", keys, connections, streams))
	what := "--rls on Redis, " + keys + ", against "
	if *peer == "" {
		share(what+"a handler that does nothing", rates[0]/rates[1], 0.55)
		return
	}
	lead, p99 := rates[0]/rates[3], p99s[0]/p99s[3]
	compare.Target(what+"envoyproxy/ratelimit, requests", compare.Times(lead), "2×", lead >= 2)
	compare.Target(what+"envoyproxy/ratelimit, p99", compare.Times(p99), "under 1×", p99 < 1)
}

func startRLS(t *compare.T, name string, args ...string) service {
	s := service{name, testkit.FreeAddr(t), true}
	args = append([]string{"serve", "--rls", s.addr, "--admin", testkit.FreeAddr(t), "--state-dir", t.TempDir(),
		"--config", load.File(t, "stint.yaml", rlsPolicy)}, args...)
	testkit.Start(t, exec.Command(testkit.Binary(t), args...), s.addr)
	return s
}

// A sample is one measurement of one service.
type sample struct{ perSecond, p99Millis float64 }

func (s service) measure(t *compare.T, messages [][]byte) sample {
	latencies, errs := make([][]time.Duration, connections), make([]error, connections)
	var drivers sync.WaitGroup
	start := time.Now()
	for i := range connections {
		drivers.Go(func() { latencies[i], errs[i] = drive(s.addr, messages, time.Duration(*seconds)*time.Second, s.counts) })
	}
	drivers.Wait()
	elapsed, all := time.Since(start), slices.Concat(latencies...)
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%s: %v", s.name, err)
	}
	slices.Sort(all)
	return sample{float64(len(all)) / elapsed.Seconds(), all[len(all)*99/100].Seconds() * 1000}
}
