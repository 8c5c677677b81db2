// Observe measures what metrics, heavy hitters and alerts cost the gateway, how fast
// the admin API answers while the gateway is saturated, and what a fleet's dashboard costs.
package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/testing/testkit"
)

const token = "bench"

// callers has wrk play 100,000 addresses in turn, far more than the heavy hitters hold.
const callers = `
local requests, n = {}, 0
function init()
  for i = 0, 99999 do
    requests[i] = wrk.format("GET", "/products/" .. i, {
      ["X-Forwarded-For"] = string.format("%d.%d.%d.7", 11 + i % 100, math.floor(i / 100) % 250, math.floor(i / 25000)),
      ["User-Agent"] = "Mozilla/5.0 (X11; Linux x86_64) Firefox/" .. i % 200})
  end
end
function request() n = n + 1; return requests[n % 100000] end
`

var (
	rounds  = flag.Int("rounds", 5, "how many times to measure each")
	seconds = flag.Int("seconds", 2, "the length of one measurement")
	only    = flag.String("only", "", "run one part: proxied, refused, admin or fleet")
)

func main() {
	flag.Parse()
	chosen := compare.Choose(*only, "proxied", "refused", "admin", "fleet")
	compare.Must(os.Setenv("STINT_ADMIN_TOKEN", token))
	compare.Run(func(t *compare.T) {
		s := suite{t, load.Upstream(t), load.File(t, "callers.lua", "%s", callers)}
		parts := map[string]func(){
			"proxied": func() { s.cost("proxied", "1000000/s") },
			"refused": func() { s.cost("refused", "0/s") },
			"admin":   s.adminLatency,
			"fleet":   s.fleet,
		}
		for _, name := range chosen {
			parts[name]()
		}
	})
}

type suite struct {
	t                *compare.T
	upstream, script string
}

// A run is one gateway's life under load.
type run struct {
	load.Result
	cpu time.Duration
}

// saturate starts a gateway, and loads it for some seconds in the background.
func (s suite) saturate(limit, admin string, seconds int) (wait func() run) {
	addr := testkit.FreeAddr(s.t)
	process := load.Stint(s.t, addr, "--listen", addr, "--upstream", s.upstream, "--limit", limit, "--trusted-proxies", "127.0.0.1", "--admin", admin)
	done := make(chan load.Result)
	go func() { done <- load.Wrk(s.t, "http://"+addr+"/", seconds, "-s", s.script) }()
	return func() run {
		result := <-done
		compare.Must(process.Stop())
		return run{result, process.Cmd.ProcessState.UserTime() + process.Cmd.ProcessState.SystemTime()}
	}
}

func (r run) micros() float64 { return float64(r.cpu.Microseconds()) / float64(r.Requests) }

// cost runs the two gateways at once on one core, and compares their CPU time for
// each request. Taking turns would not do: a shared machine's speed wanders by
// more than the difference.
func (s suite) cost(work, limit string) {
	var off, on, costs []float64
	for range *rounds {
		waitOff, waitOn := s.saturate(limit, "off", *seconds), s.saturate(limit, testkit.FreeAddr(s.t), *seconds)
		a, b := waitOff(), waitOn()
		if refused := a.Refused + b.Refused; work == "proxied" && refused > 0 || work == "refused" && refused < a.Requests+b.Requests {
			s.t.Fatalf("%d requests were refused, but all should be %s", refused, work)
		}
		off, on, costs = append(off, a.micros()), append(on, b.micros()), append(costs, 100*(1-a.micros()/b.micros()))
	}
	table := compare.NewTable("gateway", "CPU for each request, µs")
	table.Row("--admin off", compare.Median(off))
	table.Row("with metrics, heavy hitters and alerts", compare.Median(on))
	table.Print("Observing: 100,000 callers, all " + work)
	cost := compare.Median(costs)
	spread := fmt.Sprintf("%.1f%% (rounds from %.1f%% to %.1f%%)", cost, slices.Min(costs), slices.Max(costs))
	compare.Target("throughput lost to observing, all "+work, spread, "at most 5%", cost <= 5)
}

func (s suite) adminLatency() {
	admin := testkit.FreeAddr(s.t)
	calls := []struct{ path, body string }{
		{"/readyz", ""}, {"/metrics", ""}, {"/api/status", ""}, {"/api/fleet", ""}, {"/api/top?window=hour", ""},
		{"/api/usage", `{"key":"11.0.0.7"}`}, {"/api/temporary", `{"action":"block","match":{"ip":"203.0.113.9"},"for":"1s"}`},
	}
	const length = 8
	wait := s.saturate("1000000/s", admin, length)
	time.Sleep(time.Second) // wrk builds its requests first

	took := make([][]float64, len(calls))
	for end := time.Now().Add((length - 2) * time.Second); time.Now().Before(end); {
		for i, call := range calls {
			took[i] = append(took[i], s.time("http://"+admin+call.path, call.body))
			time.Sleep(20 * time.Millisecond)
		}
	}
	result := wait()

	table, slowest := compare.NewTable("call", "calls", "median, ms", "slowest, ms"), 0.0
	for i, call := range calls {
		table.Row(call.path, len(took[i]), compare.Median(took[i]), slices.Max(took[i]))
		slowest = max(slowest, slices.Max(took[i]))
	}
	table.Print("The admin API, with the gateway's 1 core saturated at " + compare.Number(result.PerSecond) + " requests a second")
	compare.Target("slowest admin call under saturation", compare.Number(slowest)+" ms", "at most 100 ms", slowest <= 100)
}

// time makes a call on a new connection, as a command would, and returns its milliseconds.
func (s suite) time(url, body string) float64 {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	compare.Must(err)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Close = true
	start := time.Now()
	res, err := http.DefaultClient.Do(req)
	compare.Must(err)
	defer res.Body.Close()
	if reply, err := io.ReadAll(res.Body); err != nil || res.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %d %s %v", url, res.StatusCode, reply, err)
	}
	return time.Since(start).Seconds() * 1000
}
