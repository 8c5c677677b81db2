package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/policy"
)

// The bound that a description states must hold against a greedy caller, and be nearly met.
func TestTheMostInAPeriodIsTrue(t *testing.T) {
	for fields, most := range map[string]int{
		"burst: 30": 90, "algorithm: fixed-window": 120, "algorithm: sliding-log": 60,
		"algorithm: sliding-window": 120, "algorithm: leaky-bucket, over: refuse": 60,
	} {
		b := load(t, "rules: {name: r, by: ip, rate: 60/min, "+fields+"}")
		contains(t, b.Rules()[0].Details[0], fmt.Sprintf("at most %d in any minute", most))
		b.pass(time.Minute - time.Millisecond)
		admitted := 0
		for range 120 {
			for b.do(call{}).Allowed {
				admitted++
			}
			b.pass(500 * time.Millisecond)
		}
		if admitted > most || admitted < most-2 {
			t.Errorf("%s: %d admitted, and the description says at most %d", fields, admitted, most)
		}
	}
}

func TestDescriptionsMaskSecrets(t *testing.T) {
	b := load(t, `
exempt: {header: {X-Internal: s3cret}}
block: {cookie: {sid: s3cret*}}
rules: {name: r, match: {query: {token: s3cret}}, by: "header:X-Api-Key", rate: 1/s, overrides: {s3cret: 2/s}}`)
	if shown := fmt.Sprint(b.Rules(), b.Settings(), b.Warnings()); strings.Contains(shown, "s3cret") {
		t.Errorf("a secret shows in %s", shown)
	}
}

func TestWarnings(t *testing.T) {
	const backstop = "\n- {name: ip, by: ip, rate: 9/s}"
	for file, want := range map[string]string{
		"rules:\n- {name: r, by: 'header:X-Id', rate: 1/s}":                                    "sending a new header:X-Id",
		"rules:\n- {name: r, by: 'header:X-Id', rate: 1/s}" + backstop:                         "",
		"rules:\n- {name: r, match: {header: {User-Agent: bot}}, by: ip, rate: 1/s}":           "changing its header:User-Agent",
		"rules:\n- {name: r, match: {not: {cookie: {a: b}}}, by: ip, rate: 1/s}":               "sending this cookie:a",
		"rules:\n- {name: r, match: {path: /a/*}, by: route, rate: 1/s}":                       "separates nothing",
		"rules:\n- {name: r, by: ip, rate: 1/s, plans: {vip: 2/s}}":                            "no caller gets the plans",
		"rules: []\nexempt: {header: {X-Plan: internal}}":                                      "is exempt",
		"rules: []\nexempt: {header: {X-Plan: internal}, ip: private}":                         "",
		"rules:\n- {name: r, by: host, rate: 1/s}":                                             "a new Host",
		"rules: []\nexempt: {host: internal.test}":                                             "sends this host",
		"rules:\n- {name: r, match: {method: [post, ANY]}, by: ip, rate: 1/s}":                 "ANY is not a usual method",
		"rules:\n- {name: r, match: {path: /api/}, by: ip, rate: 1/s}":                         "write /api/*",
		"rules: []\nexempt: {path: /health/}":                                                  "",
		"rules: []\nexempt: {plan: internal}":                                                  "gives a plan",
		"rules: []\ntrusted_proxies: 0.0.0.0/0":                                                "trusts every peer",
		"overload: {priorities: {high: {header: {X-P: 1}}}}":                                   "may not raise",
		app + "rules:\n- {name: r, by: user, rate: 1/s, burst: 9, plans: {vip: 2/s}}":          "smaller burst",
		app + "rules:\n- {name: r, by: user, rate: 1/s, plans: {vip: 10/s}}" + backstop:        "",
		app + "rules:\n- {name: r, by: ip, rate: 1/s, plans: {vip: 600/min}}" + backstop:       `rule "ip" allows it about 540`,
		app + "rules:\n- {name: r, by: ip, rate: 1/s, plans: {vip: 540/min}}" + backstop:       "",
		app + "rules:\n- {name: r, by: ip, rate: 1/s, cost: llm, plans: {a: 99/s}}" + backstop: "",
	} {
		got := load(t, file).Warnings()
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0].Message, want)) {
			t.Errorf("%s\nwarns %v, want %q", file, got, want)
		}
	}
}

func TestADoorMustSeeWhatRulesNeed(t *testing.T) {
	for fields, want := range map[string]policy.Needs{
		"by: ip, rate: 1/s":                               0,
		"by: 'cookie:a', rate: 1/s":                       policy.NeedsHeaders,
		"by: 'attr:a', rate: 1/s":                         policy.NeedsAttrs,
		"by: user, rate: 1/s":                             policy.NeedsIdentity | policy.NeedsApplication,
		"by: ip, concurrency: 1":                          policy.NeedsEnd,
		"by: ip, rate: 1/s, count: {status: 4xx}":         policy.NeedsStatus | policy.NeedsEnd,
		"by: ip, rate: 1/s, cost: llm":                    policy.NeedsBody | policy.NeedsResponse | policy.NeedsEnd,
		"by: ip, rate: 1/s, match: {not: {json: {a: b}}}": policy.NeedsBody,
	} {
		b := load(t, app+"rules: {name: r, "+fields+"}")
		equal(t, b.Rules()[0].Needs, want)
		must(t, b.Require("the gateway", want))
		if want != 0 {
			contains(t, b.Require("--decide", 0), fmt.Sprintf(`stint.yaml:2:8: rule "r" needs %s, which --decide never sees`, want))
		}
	}
	contains(t, load(t, "overload: adaptive").Require("--decide", policy.NeedsHeaders), "overload needs the end of the request")
}

func TestOfflineOpensNothingAndSkipLeavesRulesOut(t *testing.T) {
	b, config := newBench(t), quiet
	config.Offline, config.Skip = true, func(r policy.Rule) bool { return r.Needs&policy.NeedsEnd != 0 }
	b.use(config.Parse("stint.yaml", []byte(`
identity: {api_keys: {file: absent.yaml}}
overload: adaptive
rules: [{name: slots, by: ip, concurrency: 0}, {name: user, by: user, rate: 1/h}]`), b.lim))
	_, err := b.Admit(t.Context(), &stint.Request{Identity: stint.Identity{User: "u"}})
	must(t, err)
	equal(t, b.last(), "user=u:admitted")
	equal(t, b.Rules()[0].Skipped, true)
	equal(t, b.Shedder(), nil)
}

func TestExplainSpendsNothing(t *testing.T) {
	b := load(t, `
exempt: {path: /healthz}
rules: [{name: all, by: ip, rate: 2/h}, {name: login, match: {path: /login}, by: ip, rate: 1/h}]`)
	b.do(call{})
	for range 3 {
		e, err := b.Explain(call{}.request())
		must(t, err)
		equal(t, fmt.Sprintln(e.Allowed, len(e.Met), e.Met[0].Key, e.Met[0].Remaining, e.Missed), "true 1 192.0.2.1 1 [{login it is for path /login}]\n")
	}
	e, err := b.Explain(call{path: "/healthz"}.request())
	must(t, err)
	equal(t, e.Note, "exempt: path /healthz")
	equal(t, len(b.events), 1)
}
