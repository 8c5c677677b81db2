package describe_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/internal/testing/testkit"
)

const app = "identity: {application: true}\n"

func load(t *testing.T, file string) *spec.Checked {
	t.Helper()
	p, mistakes := spec.Parse("stint.yaml", []byte(file)).Check()
	if err := mistakes.Err(); err != nil {
		t.Fatal(err)
	}
	return p
}

func require(p *spec.Checked, name string, sees describe.Needs) error {
	return describe.Enforceable(p, []describe.Integration{{Name: name, Sees: sees}})
}

var contains = testkit.Contains

func TestDescriptionsMaskSecrets(t *testing.T) {
	p := load(t, `
exempt: {header: {X-Internal: s3cret}}
block: {cookie: {sid: s3cret*}}
rules: {name: r, match: {query: {token: s3cret}}, by: "header:X-Api-Key", rate: 1/s, overrides: {s3cret: 2/s}}`)
	if shown := fmt.Sprint(describe.RuleOf(p, p.Rules[0]), describe.Settings(p), describe.Warnings(p)); strings.Contains(shown, "s3cret") {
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
		"rules:\n- {name: r, match: {path_regex: ^/api/}, by: ip, rate: 1/s}":                  "",
		"rules: []\nexempt: {path: /health/}":                                                  "",
		"rules: []\nprices: {default: {input: 3e-06, output: 1.5e-05}}":                        "prices for one token",
		"rules: []\nprices: {default: {input: 0, output: 0}}":                                  "",
		"rules: []\nexempt: {plan: a}\nidentity: {jwt: {secret: s}}":                           "only through its account",
		"rules: []\nexempt: {plan: internal}":                                                  "gives a plan",
		"rules: []\ntrusted_proxies: 0.0.0.0/0":                                                "trusts every peer",
		"overload: {priorities: {high: {header: {X-P: 1}}}}":                                   "may not raise",
		app + "rules:\n- {name: r, by: user, rate: 1/s, burst: 9, plans: {vip: 2/s}}":          "smaller burst",
		app + "rules:\n- {name: r, by: user, rate: 1/s, plans: {vip: 10/s}}" + backstop:        "",
		app + "rules:\n- {name: r, by: ip, rate: 1/s, plans: {vip: 600/min}}" + backstop:       `rule "ip" allows it about 540`,
		app + "rules:\n- {name: r, by: ip, rate: 1/s, plans: {vip: 540/min}}" + backstop:       "",
		app + "rules:\n- {name: r, by: ip, rate: 1/s, cost: llm, plans: {a: 99/s}}" + backstop: "",
	} {
		got := describe.Warnings(load(t, file))
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0].Message, want)) {
			t.Errorf("%s\nwarns %v, want %q", file, got, want)
		}
	}
}

func TestWarningsDoNotCompareEachPairOfThousandsOfRules(t *testing.T) {
	var file strings.Builder
	file.WriteString(app + "rules:\n")
	for i := range 3000 {
		fmt.Fprintf(&file, "- {name: r%d, by: user, rate: 1/s, plans: {vip: 2/s}}\n", i)
	}
	got := describe.Warnings(load(t, file.String()))
	if len(got) != 1 {
		t.Fatalf("got %d warnings, want 1", len(got))
	}
	contains(t, got[0].Message, "too many to compare")
}

func TestAnIntegrationMustSeeWhatRulesNeed(t *testing.T) {
	for fields, want := range map[string]describe.Needs{
		"by: ip, rate: 1/s":                               0,
		"by: 'cookie:a', rate: 1/s":                       describe.NeedsHeaders,
		"by: 'attr:a', rate: 1/s":                         describe.NeedsAttrs,
		"by: user, rate: 1/s":                             describe.NeedsIdentity | describe.NeedsApplication,
		"by: ip, concurrency: 1":                          describe.NeedsEnd,
		"by: ip, rate: 1/s, count: {status: 4xx}":         describe.NeedsStatus | describe.NeedsEnd,
		"by: ip, rate: 1/s, cost: llm":                    describe.NeedsBody | describe.NeedsResponse | describe.NeedsEnd,
		"by: ip, rate: 1/s, match: {not: {json: {a: b}}}": describe.NeedsBody,
	} {
		p := load(t, app+"rules: {name: r, "+fields+"}")
		if got := describe.RuleOf(p, p.Rules[0]).Needs; got != want || require(p, "the gateway", want) != nil {
			t.Errorf("%s needs %s, want %s", fields, got, want)
		}
		if want != 0 {
			contains(t, require(p, "--decide", 0), fmt.Sprintf(`stint.yaml:2:8: rule "r" needs %s, which --decide never sees`, want))
		}
	}
	contains(t, require(load(t, "overload: adaptive"), "--decide", describe.NeedsHeaders), "overload needs the end of the request")
}
