// Policy times the middleware over a policy file, with its metrics counted: one and
// three rules beside one httprate limit, and 1,000 rules beside 10.
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/httprate"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/limiter"
	"github.com/stint/stint/internal/observe/tally"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/stinthttp"
)

var (
	rounds = flag.Int("rounds", 7, "measurements of each figure, whose median is shown")
	round  = flag.Duration("time", 200*time.Millisecond, "the length of one measurement")
	only   = flag.String("only", "", "run one part: httprate or many")
)

const oneRule = `rules: [{name: client, by: ip, rate: 1m/h}]`

// threeRules all match every request that is sent. No rate is reached in a run.
const threeRules = `
exempt: {path: /healthz}
rules:
  - {name: everything, by: global, rate: 1b/h}
  - {name: client, by: ip, rate: 1m/h}
  - {name: items, match: {method: GET, path: /api/items/*}, by: ip, rate: 1m/h}
`

type middleware = func(http.Handler) http.Handler

// enforce counts the decisions as stintprom does.
func enforce(t *compare.T, file string) middleware {
	lim := stint.New(stint.Config{})
	rules, err := policy.Parse("bench.yaml", []byte(file), lim)
	compare.Must(err)
	_, stop := tally.Watch(lim)
	t.Cleanup(func() { stop(); rules.Close(); lim.Close() })
	return stinthttp.Middleware(rules, stinthttp.Config{})
}

// withoutGate shows the middleware's own share: its gate repeats one decision.
func withoutGate() middleware {
	lim := stint.New(stint.Config{})
	defer lim.Close()
	d, err := lim.Allow(context.Background(), stint.TokenBucket("client", stint.PerHour(1_000_000), 0).For(""))
	compare.Must(err)
	ticket := limiter.Of(lim).TicketFor(d)
	gate := stint.GateFunc(func(context.Context, *stint.Request) (stint.Ticket, error) { return ticket, nil })
	return stinthttp.Middleware(gate, stinthttp.Config{})
}

// A shape is a way to write many rules, each with a request that only it matches.
type shape struct {
	name, match, url string // # stands for the rule's number
}

var shapes = []shape{
	{"path", `{method: GET, path: "/api/r#/{id}"}`, "http://example.com/api/r#/42"},
	{"host", `{host: t#.example.com, path: /api/*}`, "http://t#.example.com/api/items"},
	{"path_regex", `{path_regex: '^/wiki#/.*/(history|diff)$'}`, "http://example.com/wiki#/Main_Page/diff"},
	{"a wildcard host", `{host: "*.t#.example.com"}`, "http://www.t#.example.com/"},
}

func number(text string, i int) string { return strings.ReplaceAll(text, "#", fmt.Sprint(i)) }

// sender spreads its requests over all n rules.
func (s shape) sender(t *compare.T, n int) *load.Sender {
	file := "rules:\n"
	for i := range n {
		file += number("- {name: r#, by: ip, rate: 1m/h, match: "+s.match+"}\n", i)
	}
	return load.NewSender(enforce(t, file), func(client int) string { return number(s.url, client%n) })
}

func main() {
	flag.Parse()
	parts := map[string]func(*compare.T){"httprate": againstHTTPRate, "many": manyRules}
	for _, name := range compare.Choose(*only, "httprate", "many") {
		compare.Run(parts[name])
	}
}

func againstHTTPRate(t *compare.T) {
	url := func(int) string { return "/api/items/42" }
	one, three := load.NewSender(enforce(t, oneRule), url), load.NewSender(enforce(t, threeRules), url)
	theirs := load.NewSender(httprate.LimitBy(1_000_000, time.Hour, httprate.KeyByIP), url) //nolint:staticcheck // the policy counts by the peer too
	idle := load.NewSender(withoutGate(), url)
	nanos := compare.Interleave(*rounds, one.Timer(*round), three.Timer(*round), idle.Timer(*round), theirs.Timer(*round))
	table := compare.NewTable("middleware", "ns a request", "allocations")
	table.Row("Stint, one rule", nanos[0], one.Allocations())
	table.Row("Stint, three matching rules", nanos[1], three.Allocations())
	table.Row("of which the middleware, over a gate that does nothing", nanos[2], idle.Allocations())
	table.Row("go-chi/httprate, one limit", nanos[3], theirs.Allocations())
	table.Print("A policy with metrics: admitted requests from 1,000 addresses, 1 core")
	lead, ratio := nanos[3]/nanos[0], nanos[1]/nanos[3]
	compare.Target("one rule against httprate", compare.Times(lead), "1.5×", lead >= 1.5)
	compare.Target("three rules ÷ one httprate limit", compare.Times(ratio), "at most 1×", ratio <= 1)
}

func manyRules(t *compare.T) {
	table := compare.NewTable("rules differ by", "ns with 10", "ns with 1,000", "ratio")
	worst := 0.0
	for _, s := range shapes {
		nanos := compare.Interleave(*rounds, s.sender(t, 10).Timer(*round), s.sender(t, 1000).Timer(*round))
		table.Row(s.name, nanos[0], nanos[1], compare.Times(nanos[1]/nanos[0]))
		worst = max(worst, nanos[1]/nanos[0])
	}
	table.Print("A policy of many rules: requests spread over all of them, 1 core")
	compare.Target("1,000 rules ÷ 10", compare.Times(worst), "at most 2×", worst <= 2)
}
