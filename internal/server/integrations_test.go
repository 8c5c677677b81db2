package server_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/stint/stint/internal/server"
	"github.com/stint/stint/internal/testing/policytest"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/stintgrpc"
	"github.com/stint/stint/stinthttp"
)

// Nothing refills while the test runs.
const sharedRules = `
trusted_proxies: 127.0.0.1
exempt: [{path: /shop/Health}]
block: [{ip: 203.0.113.9}]
rules:
  - {name: client, by: ip, rate: 30/8700h, algorithm: sliding-log}
  - {name: tenant, match: {path: /shop/*}, by: "header:X-Tenant", rate: 5/8000h, algorithm: sliding-log, overrides: {big: 8/8000h}}
  - {name: export, match: {method: POST, path: /shop/Export}, by: [ip, route], rate: 7/100h, cost: 3}
  - {name: search, match: {path: /web/Search}, by: global, rate: 9/100h, over: degrade}
  - {name: trial, by: global, rate: 1/100h, over: shadow}
`

// A visit is a request that every integration can carry, and an integration turns it into a verdict.
type (
	visit       struct{ client, path, tenant string }
	integration func(visit) string
)

func verdict(code, rule string, header func(string) string) string {
	return fmt.Sprintf("%s|%s|%s of %s|%s|wait:%t|retry:%s", code, rule,
		header("X-Ratelimit-Remaining"), header("X-Ratelimit-Limit"), header("Stint-Degraded"), header("Retry-After") != "", header("X-Should-Retry"))
}

func TestEveryIntegrationGivesTheSameDecisions(t *testing.T) {
	file, redis := policytest.File(t, sharedRules), redistest.Start(t).URL()
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	middleware := httptest.NewServer(stinthttp.Middleware(policytest.Load(t, sharedRules), stinthttp.Config{})(upstream.Config.Handler))
	defer middleware.Close()

	reference := httpIntegration(t, middleware.URL, false)
	integrations := map[string]integration{"gRPC": grpcIntegration(t)}
	for name, store := range map[string]string{"in memory": "", "on Redis": redis} {
		node := func(namespace string) map[string]net.Addr {
			return run(t, server.Config{
				PolicyFile: file, Store: store, Namespace: namespace, Upstream: upstream.URL, Listen: "127.0.0.1:0",
				Decide: server.DecideConfig{Address: "0"}, RLS: server.RLSConfig{Address: "0"},
			})
		}
		integrations["the gateway "+name] = httpIntegration(t, "http://"+node("a")["gateway"].String(), false)
		integrations["/check "+name] = httpIntegration(t, "http://"+node("b")["decide"].String(), true)
		integrations["/v1/allow "+name] = apiIntegration(t, node("c")["decide"])
		integrations["Envoy's protocol "+name] = envoyIntegration(t, node("d")["rls"])
	}

	random, seen := rand.New(rand.NewPCG(6, 6)), ""
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for i := range 250 {
		v := visit{
			client: pick("203.0.113.1", "203.0.113.2", "::ffff:203.0.113.2", "2001:db8::1", "2001:db8::2", "198.51.100.7", "203.0.113.9"),
			path:   pick("/shop/Health", "/shop/List", "/shop/Export", "/shop/export", "/web/Search", "/web/Home"),
			tenant: pick("small", "big", ""),
		}
		want := reference(v)
		seen += want + "\n"
		for name, integration := range integrations {
			got := integration(v)
			if code, _, _ := strings.Cut(want, "|"); code != "" && strings.HasSuffix(name, "Redis") && strings.HasPrefix(got, code) {
				continue // in a flood a node repeats one rule's refusal without asking Redis about the others
			}
			if got != want {
				t.Fatalf("request %d, %+v: %s says %s, and the middleware %s", i, v, name, got, want)
			}
		}
	}
	for _, kind := range []string{"EXCEEDED|client", "EXCEEDED|tenant", "EXCEEDED|export", "BLOCKED", "|search|", "|| of |", " of 8|", "wait:true|retry:false", "wait:false|retry:false"} {
		if !strings.Contains(seen, kind) {
			t.Errorf("no request was answered with %q", kind)
		}
	}
}

// run serves until the test ends.
func run(t *testing.T, config server.Config) map[string]net.Addr {
	t.Helper()
	ready, stopped := make(chan map[string]net.Addr, 1), make(chan error, 1)
	config.Log, config.DrainTimeout = slog.New(slog.DiscardHandler), time.Second
	config.Ready = func(addrs map[string]net.Addr) { ready <- addrs }
	go func() { stopped <- server.Run(t.Context(), config) }()
	select {
	case err := <-stopped:
		t.Fatal(err)
		return nil
	case addrs := <-ready:
		t.Cleanup(func() { must(t, <-stopped) })
		return addrs
	}
}

var must = testkit.Must

type refusal struct{ Error struct{ Code, Rule string } }

// httpIntegration sends the request itself, or asks about it as a proxy does.
func httpIntegration(t *testing.T, base string, asks bool) integration {
	return func(v visit) string {
		r, err := http.NewRequest(http.MethodPost, base+v.path, nil)
		must(t, err)
		r.Header = http.Header{"X-Forwarded-For": {v.client}, "X-Tenant": {v.tenant}}
		if asks {
			r.Method, r.URL.Path = http.MethodGet, "/check"
			r.Header["X-Forwarded-Method"], r.Header["X-Forwarded-Uri"] = []string{http.MethodPost}, []string{v.path}
		}
		res, err := http.DefaultClient.Do(r)
		must(t, err)
		defer res.Body.Close()
		var body refusal
		if res.StatusCode != http.StatusOK {
			must(t, json.NewDecoder(res.Body).Decode(&body))
		}
		return verdict(body.Error.Code, body.Error.Rule, res.Header.Get)
	}
}

func apiIntegration(t *testing.T, addr net.Addr) integration {
	return func(v visit) string {
		question := fmt.Sprintf(`{"request": {"ip": %q, "method": "POST", "path": %q, "headers": {"x-tenant": %q}}}`, v.client, v.path, v.tenant)
		res, err := http.Post("http://"+addr.String()+"/v1/allow", "application/json", strings.NewReader(question))
		must(t, err)
		defer res.Body.Close()
		var d struct {
			Allowed    bool
			Code, Rule string
			Headers    map[string]string
		}
		if must(t, json.NewDecoder(res.Body).Decode(&d)); d.Allowed {
			d.Rule = ""
		}
		return verdict(d.Code, d.Rule, func(name string) string { return d.Headers[name] })
	}
}

func dial(t *testing.T, addr net.Addr, config *tls.Config) *grpc.ClientConn {
	creds := insecure.NewCredentials()
	if config != nil {
		creds = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient(addr.String(), grpc.WithTransportCredentials(creds))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

type descriptorStatus = rlsv3.RateLimitResponse_DescriptorStatus

func envoyIntegration(t *testing.T, addr net.Addr) integration {
	client := rlsv3.NewRateLimitServiceClient(dial(t, addr, nil))
	return func(v visit) string {
		res, err := client.ShouldRateLimit(t.Context(), &rlsv3.RateLimitRequest{Domain: "app", Descriptors: []*commonv3.RateLimitDescriptor{
			{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "remote_address", Value: v.client}}},
			{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "method", Value: "POST"}, {Key: "path", Value: v.path}, {Key: "header:x-tenant", Value: v.tenant}}},
		}})
		must(t, err)
		var body refusal
		if res.GetOverallCode() != rlsv3.RateLimitResponse_OK {
			must(t, json.Unmarshal(res.GetRawBody(), &body))
		}
		header := http.Header{}
		for _, h := range res.GetResponseHeadersToAdd() {
			header.Set(h.GetKey(), h.GetValue())
		}
		// Envoy makes the figures from the status that has the least remaining.
		limited := slices.DeleteFunc(res.GetStatuses(), func(s *descriptorStatus) bool { return s.GetCurrentLimit() == nil })
		if len(limited) > 0 {
			least := slices.MinFunc(limited, func(a, b *descriptorStatus) int { return cmp.Compare(a.GetLimitRemaining(), b.GetLimitRemaining()) })
			header.Set("X-Ratelimit-Remaining", fmt.Sprint(least.GetLimitRemaining()))
			header.Set("X-Ratelimit-Limit", fmt.Sprint(least.GetCurrentLimit().GetRequestsPerUnit()))
		}
		return verdict(body.Error.Code, body.Error.Rule, header.Get)
	}
}

func grpcIntegration(t *testing.T) integration {
	s := grpc.NewServer(
		grpc.StreamInterceptor(stintgrpc.StreamServerInterceptor(policytest.Load(t, sharedRules), stintgrpc.Config{})),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return stream.SendMsg(new(emptypb.Empty)) }))
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = s.Serve(l) }() // a failure shows in the calls
	t.Cleanup(s.Stop)
	conn := dial(t, l.Addr(), nil)
	return func(v visit) string {
		var trailer metadata.MD
		ctx := metadata.AppendToOutgoingContext(context.Background(), "x-forwarded-for", v.client, "x-tenant", v.tenant)
		var info *errdetails.ErrorInfo
		if err := conn.Invoke(ctx, v.path, new(emptypb.Empty), new(emptypb.Empty), grpc.Trailer(&trailer)); err != nil {
			info = status.Convert(err).Details()[0].(*errdetails.ErrorInfo)
		}
		return verdict(info.GetReason(), info.GetMetadata()["rule"], func(name string) string { return strings.Join(trailer.Get(name), ",") })
	}
}
