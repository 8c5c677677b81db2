// Services times /check and Envoy's protocol beside handlers that do nothing, and
// beside another rate limit service if one is named.
package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/testing/testkit"
)

var (
	rounds  = flag.Int("rounds", 3, "how many times to measure each")
	seconds = flag.Int("seconds", 2, "the length of one measurement")
	only    = flag.String("only", "", "measure only \"check\" or \"rls\"")
	peer    = flag.String("ratelimit", os.Getenv("STINT_BENCH_RATELIMIT"),
		"the gRPC `address` of an envoyproxy/ratelimit on loopback, whose domain \"bench\" has an ample limit for the key \"user\"")
	idleHTTP = flag.String("idle-http", "", "only serve the HTTP handler that does nothing, at this `address`")
	idleGRPC = flag.String("idle-grpc", "", "only serve the gRPC handler that does nothing, at this `address`")
)

func main() {
	flag.Parse()
	switch {
	case *idleHTTP != "":
		compare.Must(http.ListenAndServe(*idleHTTP, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	case *idleGRPC != "":
		serveIdleGRPC(*idleGRPC)
	}
	parts := map[string]func(*compare.T){"check": measureCheck, "rls": measureRLS}
	for _, name := range compare.Choose(*only, "check", "rls") {
		compare.Run(parts[name])
	}
}

// clients makes wrk ask about 1,000 addresses in turn.
const clients = `
local requests, i = {}, 0
function init()
	for n = 1, 1000 do
		requests[n] = wrk.format(nil, nil, {["X-Forwarded-For"] = "198.18." .. math.floor(n / 250) .. "." .. n %% 250,
			["X-Forwarded-Method"] = "GET", ["X-Forwarded-Host"] = "example.com", ["X-Forwarded-Uri"] = "/search?q=" .. n})
	end
end
function request() i = i %% 1000 + 1; return requests[i] end`

func measureCheck(t *compare.T) {
	check, idle := testkit.FreeAddr(t), testkit.FreeAddr(t)
	load.Stint(t, check, "--decide", check, "--admin", testkit.FreeAddr(t), "--limit", "1000000/min")
	testkit.Start(t, load.Command(t, load.Measured, load.Self(), "-idle-http", idle), idle)
	expectFigures(t, check)

	script := load.File(t, "clients.lua", clients)
	measurement := func(addr string) func() float64 {
		return func() float64 {
			r := load.Wrk(t, "http://"+addr+"/check", *seconds, "-s", script)
			if r.Refused > 0 {
				t.Fatalf("%s refused %d of %d requests", addr, r.Refused, r.Requests)
			}
			return r.PerSecond
		}
	}
	rates := compare.Interleave(*rounds, measurement(check), measurement(idle))
	table := compare.NewTable("server", "requests a second")
	table.Row("/check, in memory", rates[0])
	table.Row("a net/http handler that does nothing", rates[1])
	table.Print("/check: wrk with 64 connections and 1,000 clients, the server on 1 core")
	share("/check against a handler that does nothing", rates[0]/rates[1], 0.8)
}

// expectFigures makes sure that what is timed meets a limit.
func expectFigures(t *compare.T, addr string) {
	r, err := http.NewRequest(http.MethodGet, "http://"+addr+"/check", nil)
	compare.Must(err)
	r.Header = http.Header{"X-Forwarded-For": {"198.18.0.1"}, "X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/"}}
	res, err := http.DefaultClient.Do(r)
	compare.Must(err)
	defer res.Body.Close()
	if body, _ := io.ReadAll(res.Body); res.Header.Get("X-RateLimit-Remaining") == "" {
		t.Fatalf("/check applied no limit: %s %s", res.Status, body)
	}
}

func share(what string, measured, wanted float64) {
	compare.Target(what, fmt.Sprintf("%.0f%%", 100*measured), fmt.Sprintf("%.0f%%", 100*wanted), measured >= wanted)
}
