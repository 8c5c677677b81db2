package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/clientaddr"
	"github.com/stint/stint/internal/redistest"
	"github.com/stint/stint/internal/testkit"
)

// The limit is a daily quota, so that what was sent can be counted afterwards.
const rlsPolicy = `rules: [{name: user, match: {attr: {domain: bench}}, by: "attr:user", rate: 4000000000/day, on_store_failure: refuse}]`

var question = &rlsv3.RateLimitRequest{Domain: "bench", Descriptors: []*commonv3.RateLimitDescriptor{
	{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "user", Value: "u_42"}}},
}}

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

// A service is one server of Envoy's protocol, and the p99 of each of its rounds.
type service struct {
	name, addr string
	p99s       []float64 // in milliseconds
}

func measureRLS(t *compare.T) {
	idle := &service{name: "a grpc-go handler that does nothing", addr: testkit.FreeAddr(t)}
	testkit.Start(t, exec.Command(self(), "-idle-grpc", idle.addr), idle.addr)
	services := []*service{startRLS(t, "--rls, on Redis", "--store", redistest.Start(t).URL()), idle, startRLS(t, "--rls, in memory")}
	if *peer != "" {
		if !clientaddr.Parse(*peer).IsLoopback() {
			t.Fatalf("-ratelimit: %q is not on loopback; write it as 127.0.0.1:8081", *peer)
		}
		services = append(services, &service{name: "envoyproxy/ratelimit, on Redis", addr: *peer})
	}
	var measurements []func() float64
	for _, s := range services {
		measurements = append(measurements, func() float64 { return s.measure(t, s != idle) })
	}
	rates := compare.Interleave(*rounds, measurements...)

	table := compare.NewTable("server", "requests a second", "p99 in ms")
	for i, s := range services {
		table.Row(s.name, rates[i], compare.Median(s.p99s))
	}
	table.Print("Envoy's protocol: h2load with 4 connections of 64 streams and one key, all programs sharing the cores")
	if *peer == "" {
		share("--rls on Redis against a handler that does nothing", rates[0]/rates[1], 0.55)
		return
	}
	lead, p99 := rates[0]/rates[3], compare.Median(services[0].p99s)/compare.Median(services[3].p99s)
	compare.Target("--rls on Redis against envoyproxy/ratelimit, requests", compare.Times(lead), "2×", lead >= 2)
	compare.Target("--rls on Redis against envoyproxy/ratelimit, p99", compare.Times(p99), "under 1×", p99 < 1)
}

func startRLS(t *compare.T, name string, args ...string) *service {
	s := &service{name: name, addr: testkit.FreeAddr(t)}
	args = append([]string{"serve", "--rls", s.addr, "--admin", testkit.FreeAddr(t), "--state-dir", t.TempDir(),
		"--config", load.File(t, "stint.yaml", rlsPolicy)}, args...)
	testkit.Start(t, exec.Command(testkit.Binary(t), args...), s.addr)
	return s
}

// measure returns requests a second. h2load cannot read a gRPC status, so a
// server that counts must show that it charged as many requests as it answered.
func (s *service) measure(t *compare.T, counts bool) float64 {
	message, err := proto.Marshal(question)
	compare.Must(err)
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	log := filepath.Join(t.TempDir(), "latencies")
	before := s.remaining()
	out, err := exec.Command(testkit.Program(t, "h2load"), "-c4", "-m64", "-D", strconv.Itoa(*seconds), "--log-file", log,
		"-d", load.File(t, "frame", "%s", frame), "-H", "content-type: application/grpc", "-H", "te: trailers",
		"http://"+s.addr+rlsv3.RateLimitService_ShouldRateLimit_FullMethodName).CombinedOutput()
	latencies := readLatencies(log)
	if err != nil || len(latencies) == 0 {
		t.Fatalf("h2load: %v\n%s", err, out)
	}
	if after := s.remaining(); counts && after <= before && int(before-after) < len(latencies) { // it rises only at midnight
		t.Fatalf("%s answered %d requests, but charged %d", s.name, len(latencies), before-after)
	}
	slices.Sort(latencies)
	s.p99s = append(s.p99s, latencies[len(latencies)*99/100].Seconds()*1000)
	return float64(len(latencies)) / float64(*seconds)
}

func (s *service) remaining() (left uint32) {
	conn, err := grpc.NewClient(s.addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	compare.Must(err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	response, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, question)
	compare.Must(err)
	for _, status := range response.GetStatuses() {
		left = status.GetLimitRemaining()
	}
	return left
}

// readLatencies reads h2load's log, whose columns are start, status and microseconds.
func readLatencies(path string) (latencies []time.Duration) {
	data, err := os.ReadFile(path)
	compare.Must(err)
	for line := range strings.Lines(string(data)) {
		if columns := strings.Fields(line); len(columns) >= 3 && columns[1] == "200" {
			micros, err := strconv.Atoi(columns[2])
			if err != nil {
				panic(fmt.Sprint("h2load logged ", line))
			}
			latencies = append(latencies, time.Duration(micros)*time.Microsecond)
		}
	}
	return latencies
}
