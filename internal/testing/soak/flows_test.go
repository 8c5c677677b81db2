package soak

import (
	"strings"
	"time"
)

// Each count divides by two and three, so that no node's share is rounded up.
// Reloads change the count of the last rule.
const fleetPolicy = `
trusted_proxies: [127.0.0.1]
identity: {api_keys: {header: X-API-Key}}
upstreams:
  - {name: frail, match: {path: /frail}, url: "%s"}
  - {name: keyed, match: {path: /keyed}, url: "%s", anonymous: refuse}
  - name: model
    match: {path: /v1/*}
    url: "%s"
    headers: {Authorization: {env: PROVIDER_KEY, scheme: Bearer}}
    ask_usage: true
overload: adaptive
breaker: true
prices: {default: {input: 1, output: 2}}
rules:
  - {name: bucket, match: {path: /bucket}, by: "header:Caller", rate: 6/s, burst: 12}
  - {name: leased, match: {path: /leased}, by: global, rate: 12/s, burst: 120, lease: true}
  - {name: leaky, match: {path: /leaky}, by: global, rate: 6/s, algorithm: leaky-bucket, queue: 2}
  - {name: fixed, match: {path: /fixed}, by: global, rate: 60/10s, algorithm: fixed-window}
  - {name: log, match: {path: /log}, by: global, rate: 60/10s, algorithm: sliding-log}
  - {name: sliding, match: {path: /sliding}, by: global, rate: 60/10s, algorithm: sliding-window}
  - {name: quota, match: {path: /quota}, by: global, rate: 120/day}
  - {name: member, match: {path: /team}, by: "header:Caller", rate: 30/10s, algorithm: sliding-log}
  - {name: team, match: {path: /team}, by: global, rate: 6/s}
  - {name: login, match: {path: /login}, by: "json:email", rate: 6/10s, count: {status: 401}}
  - {name: costly, match: {path: /costly}, by: global, rate: 12/s, burst: 24, cost: {reserve: 6, header: Cost}}
  - {name: slots, match: {path: /slots}, by: global, concurrency: 6}
  - {name: roomy, match: {path: [/stream, /impatient, /frail, /upload, /download]}, by: ip, concurrency: 600}
  - {name: flood, match: {path: /flood}, by: ip, rate: 6/s}
  - {name: calls, match: {path: /api}, by: org, rate: 0/month, plans: {small: 30/month, large: 60/month, pro: 6M/month, scale: unlimited}, meter: true}
  - {name: budget, match: {path: /v1/*}, by: org, rate: $0/month, plans: {pro: $600/month}, cost: llm, meter: true}
  - {name: passers, match: {path: [/polite, /strangers]}, by: "header:Caller", rate: %d/min}
`

const (
	chatPath = "/v1/chat/completions"
	// chatCost is the price of the mock's 20 tokens in and 10 out, in millionths. A call reserves under twice that.
	chatCost = 40
)

func chat(stream string) string {
	return `{"model": "m", "stream": ` + stream + `, "max_tokens": 10, "messages": [{"role": "user", "content": "` + strings.Repeat("word ", 20) + `"}]}`
}

// What a flow's callers may get, unless their node is killed.
var (
	honest = []string{served}
	greedy = []string{served, refused}
)

var flows = []flow{
	// These ask for more than their limits, in each algorithm.
	{name: "bucket", perSecond: 30, callers: 2, may: greedy},
	{name: "leased", perSecond: 40, callers: 1, may: greedy},
	{name: "leaky", perSecond: 12, callers: 1, may: greedy},
	{name: "fixed", perSecond: 20, callers: 1, may: greedy},
	{name: "log", perSecond: 20, callers: 1, may: greedy},
	{name: "sliding", perSecond: 20, callers: 1, may: greedy},
	{name: "quota", perSecond: 20, callers: 1, may: greedy},
	{name: "team", perSecond: 24, callers: 3, may: greedy},
	{name: "login", perSecond: 10, callers: 2, body: `{"email": "%s@example.com"}`, status: 401, may: greedy},
	{name: "costly", perSecond: 20, callers: 1, may: greedy},
	{name: "slots", perSecond: 20, callers: 1, work: 600 * time.Millisecond, may: greedy},

	// These stay within their limits.
	{name: "stream", perSecond: 4, callers: 1, body: strings.Repeat("x", 100_000), work: 3 * time.Second, may: honest},
	{name: "polite", perSecond: 50, callers: 50, may: honest},
	{name: "strangers", perSecond: 100, may: honest},

	// Each customer is an org with a stored key. The last three spend all that they are sold.
	{name: "billed", path: "/api", rule: "calls", cost: 1, perSecond: 20, callers: 4, may: honest},
	{name: "chat", path: chatPath, rule: "budget", cost: chatCost, perSecond: 10, callers: 2, body: chat("false"), work: 50 * time.Millisecond, may: honest},
	{name: "events", path: chatPath, rule: "budget", cost: chatCost, perSecond: 10, callers: 2, body: chat("true"), work: time.Second, may: honest},
	{name: "growing", path: "/api", rule: "calls", cost: 1, perSecond: 20, callers: 1, may: greedy},
	{name: "prepaid", path: "/api", rule: "calls", cost: 1, perSecond: 20, callers: 1, may: greedy},
	{name: "thrifty", path: chatPath, rule: "budget", cost: chatCost, perSecond: 20, callers: 1, body: chat("false"), may: greedy},

	// The upstream of this one turns slow, fails and drops connections.
	{name: "frail", perSecond: 40, callers: 20, patience: 3 * time.Second,
		may: []string{served, hungUp, "500", "502 UPSTREAM_FAILED", breakerOpen, "503 OVERLOADED"}},

	// These misbehave, beside the slow callers of misbehave.
	{name: "flood", loops: 24, callers: 1, may: greedy},
	{name: "impatient", perSecond: 10, callers: 1, work: time.Second, patience: 100 * time.Millisecond, may: []string{hungUp}},
	{name: "forged", path: "/keyed", perSecond: 50, forges: true, may: []string{unknownKey}},
}

// A promise is what the policy lets a flow do, in requests.
type promise struct {
	flow      string
	together  bool // its callers share the limit
	most      bound
	capacity  float64
	perSecond float64 // what a greedy caller must get, if no other limit is in its way
}

var promises = []promise{
	{"bucket", false, bucket(12, 6), 12, 6},
	{"leased", true, bucket(120, 12).leased(), 120, 12},
	{"leaky", true, bucket(1, 6), 3, 6}, // alone, each node may let one through at once
	{"fixed", true, windows(60, 10*time.Second), 60, 6},
	{"log", true, anyPeriod(60, 10*time.Second), 60, 6},
	{"sliding", true, windows(60, 10*time.Second), 60, 6},
	{"quota", true, windows(120, 24*time.Hour), 120, 0},
	{"team", false, anyPeriod(30, 10*time.Second), 30, 0},
	{"team", true, bucket(6, 6), 6, 6},
	{"login", false, anyPeriod(6, 10*time.Second), 6, 0.6},
	{"flood", true, bucket(6, 6), 6, 6},
	{"costly", true, bucket(12, 6), 12, 6},
}
