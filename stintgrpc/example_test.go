package stintgrpc_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/stint/stint"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/retry"
	"github.com/stint/stint/stintgrpc"
)

func Example() {
	lim := stint.New(stint.Config{})
	defer lim.Close()
	rules, err := policy.Parse("example", []byte(`rules: [{name: client, by: ip, rate: 1/h}]`), lim)
	if err != nil {
		log.Panic(err)
	}
	defer rules.Close()

	if err := rules.Require("gRPC", policy.NeedsAll&^policy.NeedsBody); err != nil {
		log.Panic(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(stintgrpc.UnaryServerInterceptor(rules, stintgrpc.Config{})),
		grpc.ChainStreamInterceptor(stintgrpc.StreamServerInterceptor(rules, stintgrpc.Config{})),
	)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	vendor := stint.LeakyBucket("vendor", stint.PerSecond(50), 100)
	paced := retry.New(lim.Waiting(vendor.For("acme")), retry.Config{})
	conn, err := grpc.NewClient(listener.Addr().String(),
		grpc.WithChainUnaryInterceptor(stintgrpc.UnaryClientInterceptor(paced)),
		grpc.WithChainStreamInterceptor(stintgrpc.StreamClientInterceptor(paced)),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
	)
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()

	for range 2 {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(context.Background(), nil)
		_, toldToWait := stintgrpc.RetryAfter(err, nil)
		fmt.Println(status.Code(err), toldToWait)
	}
	// Output:
	// OK false
	// ResourceExhausted true
}
