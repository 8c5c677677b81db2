// Observe measures what metrics, heavy hitters and alerts cost the gateway, and
// how fast the admin API answers while the gateway is saturated.
package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/testkit"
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
	rounds  = flag.Int("rounds", 9, "how many times to measure each")
	seconds = flag.Int("seconds", 1, "the length of one measurement")
	only    = flag.String("only", "", "run one part: proxied, refused or admin")
)

func main() {
	flag.Parse()
	compare.Must(os.Setenv("STINT_ADMIN_TOKEN", token))
	compare.Run(func(t *compare.T) {
		s := suite{t, load.Upstream(t), load.File(t, "callers.lua", "%s", callers)}
		for _, part := range []struct {
			name string
			run  func()
		}{
			{"proxied", func() { s.cost("proxied", "1000000/s") }},
			{"refused", func() { s.cost("refused", "0/s") }},
			{"admin", s.adminLatency},
		} {
			if *only == "" || *only == part.name {
				part.run()
			}
		}
	})
}

type suite struct {
	t                *compare.T
	upstream, script string
}

// gateway starts one, and returns a function that saturates it for some seconds.
func (s suite) gateway(limit, admin string) (saturate func(seconds int) load.Result, stop func() error) {
	addr := testkit.FreeAddr(s.t)
	process := load.Stint(s.t, addr, "--listen", addr, "--upstream", s.upstream, "--limit", limit, "--trusted-proxies", "127.0.0.1", "--admin", admin)
	return func(seconds int) load.Result { return load.Wrk(s.t, "http://"+addr+"/", seconds, "-s", s.script) }, process.Stop
}

// cost takes the median of ratios between neighbours in time, which a drifting machine moves least.
func (s suite) cost(work, limit string) {
	plain, stopPlain := s.gateway(limit, "off")
	observed, stopObserved := s.gateway(limit, testkit.FreeAddr(s.t))
	var off, on, ratios []float64
	for range *rounds {
		a, b := plain(*seconds), observed(*seconds)
		if refused := a.Refused + b.Refused; work == "proxied" && refused > 0 || work == "refused" && refused < a.Requests+b.Requests {
			s.t.Fatalf("%d requests were refused, but all should be %s", refused, work)
		}
		off, on, ratios = append(off, a.PerSecond), append(on, b.PerSecond), append(ratios, b.PerSecond/a.PerSecond)
	}
	compare.Must(stopPlain())
	compare.Must(stopObserved())

	table := compare.NewTable("gateway", work+" a second")
	table.Row("--admin off", compare.Median(off))
	table.Row("with metrics, heavy hitters and alerts", compare.Median(on))
	table.Print("Observing: 100,000 callers " + work + ", the gateway on 1 core")
	cost := 100 * (1 - compare.Median(ratios))
	spread := fmt.Sprintf("%.1f%% (rounds from %.1f%% to %.1f%%)", cost, 100*(1-slices.Max(ratios)), 100*(1-slices.Min(ratios)))
	compare.Target("cost of observing, "+work, spread, "at most 5%", cost <= 5)
}

func (s suite) adminLatency() {
	admin := testkit.FreeAddr(s.t)
	saturate, stop := s.gateway("1000000/s", admin)
	calls := []struct{ path, body string }{
		{"/readyz", ""}, {"/metrics", ""}, {"/api/status", ""}, {"/api/top?window=hour", ""},
		{"/api/usage", `{"key":"11.0.0.7"}`}, {"/api/temporary", `{"action":"block","match":{"ip":"203.0.113.9"},"for":"1s"}`},
	}
	const length = 8
	var loading sync.WaitGroup
	var result load.Result
	loading.Go(func() { result = saturate(length) })
	time.Sleep(time.Second) // wrk builds its requests first

	took := make([][]float64, len(calls))
	for end := time.Now().Add((length - 2) * time.Second); time.Now().Before(end); {
		for i, call := range calls {
			took[i] = append(took[i], s.time("http://"+admin+call.path, call.body))
			time.Sleep(20 * time.Millisecond)
		}
	}
	loading.Wait()
	compare.Must(stop())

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
