package spec_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/internal/testing/fakerequest"
	"github.com/stint/stint/internal/testing/testkit"
)

const app = "identity: {application: true}\n"

func open(file string) (*engine.Engine, error) {
	return engine.New(stint.New(stint.Config{}), spec.Parse("stint.yaml", []byte(file)), engine.Config{})
}

func load(t *testing.T, file string) *engine.Engine {
	t.Helper()
	e, err := open(file)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func mistakes(t *testing.T, file string) mistake.List {
	t.Helper()
	var found mistake.List
	if _, err := open(file); !errors.As(err, &found) {
		t.Fatalf("%s\ngave %v, want mistakes", file, err)
	}
	return found
}

var contains = testkit.Contains

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEveryMistakeIsReportedInItsPlace(t *testing.T) {
	got := mistakes(t, `trusted_proxy: private
rules:
  - name: api
    by: usr
    rate: 100/fortnight
    plans: {vip: lots}
  - name: api
    by: user
    rate: 5/min
    brust: 3
`)
	equal(t, got.Error(), `stint.yaml:1:1: a policy has no field "trusted_proxy"; did you mean trusted_proxies?
stint.yaml:4:9: by "usr": did you mean user?
stint.yaml:5:11: rate "100/fortnight": unknown period; use s, min, h, day, week or month, as in 100/14day
stint.yaml:6:18: rate "lots": write a count and a period, as in 100/min
stint.yaml:7:5: the rule on line 3 is also named "api"; usage is kept by name, so give each its own
stint.yaml:8:9: the rule counts by user, but nothing under identity gives a user; add jwt, api_keys or headers there with user named, or write identity: {application: true} if your program calls stint.WithIdentity
stint.yaml:10:5: a rule has no field "brust"; did you mean burst?`)
}

func TestEachMistakeInARuleHasOneMessage(t *testing.T) {
	for fields, want := range map[string]string{
		"rate: 1/s":                                                "add by: ip",
		"by: ip":                                                   "has no limit",
		"by: ip, rat: 1/s":                                         "did you mean rate?",
		"by: ip, rate: 1/s, burst: 1,000":                          "text with a comma needs quotes",
		"by: ip, rate: 1/s, burst: 1.5":                            "whole number",
		"by: ip, rate: [1/s, 5/min]":                               "one plain value",
		"by: ip, rate: 1/s, concurrency: 2":                        "write two rules",
		"by: ip, rate: 1/s, algorithm: concurrency":                "of its own",
		"by: ip, rate: 1/s, algorithm: sliding-logs":               "did you mean sliding-log?",
		"by: ip, rate: 1/s, algorithm: fixed-window, burst: 2":     "only a token bucket has a burst",
		"by: ip, rate: 1/day, plans: {a: {rate: 1/day, burst: 2}}": "only a token bucket has a burst",
		"by: ip, rate: 1/s, plans: {a: {burst: 2}}":                "there is no rate",
		"by: ip, rate: 1/s, segments: 4":                           "only a sliding window",
		"by: ip, rate: 1/s, timezone: UTC":                         "day, week or month",
		"by: ip, rate: 1/day, timezone: Mars/Olympus":              "tz database",
		"by: ip, rate: 1/s, algorithm: sliding-log, lease: true":   "can be leased",
		"by: ip, rate: 1/s, max_wait: 1s":                          "over: wait",
		"by: ip, rate: 1/s, over: wait, max_wait: 5":               "no unit",
		"by: ip, rate: 1/s, over: reject":                          "use refuse, wait, degrade or shadow",
		"by: ip, rate: 5/s, cost: 6":                               "can never pass",
		"by: ip, rate: 5/s, cost: tokens":                          "a number, llm",
		"by: ip, concurrency: 5, cost: 2":                          "one slot",
		"by: ip, rate: 1/s, count: {status: failed}":               "a class or a range",
		"by: ip, rate: 1/s, count: {}":                             "names no status",
		"by: ip, rate: 1/s, status: 200":                           "400 to 599",
		"by: ip, rate: 1/s, hide_remaining: maybe":                 "true or false",
		"by: ip, rate: 1/s, ban: {after: 1/s}":                     "needs after",
		"by: ip, rate: 1/s, ban: {after: 1/s, for: 2h, max: 1h}":   "shorter than for",
		"by: global, rate: 1/s, ban: {after: 1/s, for: 1h}":        "every caller",
		"by: route, rate: 1/s, ban: {after: 1/s, for: 1h}":         "every caller",
		"by: ip, rate: 1/s, overrides: {bob: 2/s}":                 "give one address",
		"by: ip, rate: 1/s, overrides: {'::1': 2/s, '::2': 3/s}":   "the same key",
		"by: [global, ip], rate: 1/s":                              "stands alone",
		"by: 'ip, host', rate: 1/s":                                "as a list",
		"by: header, rate: 1/s":                                    "header:NAME",
		"by: 'path:id', rate: 1/s":                                 "no path of the rule",
		"by: [], rate: 1/s":                                        "empty list",
		"by: ip, rate: 1/s, match: {}":                             "names nothing",
		"by: ip, rate: 1/s, match: []":                             "empty list",
		"by: ip, rate: 1/s, match: /login":                         "as in {path: /api/*}",
		"by: ip, rate: 1/s, match: {path: /a**}":                   "final /*",
		"by: ip, rate: 1/s, match: {method: GET POST}":             "[GET, POST]",
		"by: ip, rate: 1/s, match: {host: 'https://a.test'}":       "bare name",
		"by: ip, rate: 1/s, match: {ip: 10.0.0.0/33}":              "10.0.0.0/33",
		"by: ip, rate: 1/s, match: {ip: [[a]]}":                    "one plain value",
		"by: ip, rate: 1/s, match: {header: {}, path: /}":          "names nothing",
		"by: ip, rate: 1/s, match: {not: [], path: /}":             "names nothing",
		"by: ip, rate: 1/s, match: {path: '/a, /b'}":               "as a list",
		"by: ip, rate: 1/s, match: {path: '/u/[0-9]+'}":            "not a regular expression",
		"by: ip, rate: 1/s, match: {plan: 'pro, vip'}":             "[pro, vip]",
		"by: ip, rate: 1/s, message: 'Wait {retry_after}s'":        "{retryAfter}",
		"by: {header: X-Key}, rate: 1/s":                           "no space after the colon",
		"by: [ip, json: email], rate: 1/s":                         "no space after the colon",
		"by: ip, rate: 1/s, rate: 2/s":                             "already set",
	} {
		got := mistakes(t, "rules: [{name: r, "+fields+"}]")
		if len(got) != 1 || !strings.Contains(got[0].Message, want) {
			t.Errorf("%s:\n%v\nwant only %q", fields, got, want)
		}
	}
}

func TestEachMistakeInAFileHasOneMessage(t *testing.T) {
	for file, want := range map[string]string{
		"":                                        "has no rules",
		"# nothing\nrules:\n":                     "has no rules",
		"- {name: a, by: ip, rate: 1/s}":          "as in rules:",
		"rules:\n\t- name: a":                     "spaces, not tabs",
		"rules: [{name: a":                        "not YAML",
		"rules: []\n---\nrules: []":               "second document",
		"rules: [a]":                              "as in {name: api",
		"rules: []\nexempt: [{}]":                 "names nothing",
		"rules: []\nexempt:\n- \n- path: /":       "names nothing",
		"rules: []\nblock: {host: *.a}":           "quote",
		"rules: []\nbody_limit: 17MiB":            "up to 16 MiB",
		"overload: auto":                          "adaptive or vegas",
		"breaker: {failure_share: 50}":            "0.5 or 50%",
		"rules: {name: block, by: ip, rate: 1/s}": "choose another",
		"rules: {name: 'a:b', by: ip, rate: 1/s}": "letters, digits",
		"rules: {name: a, by: ip, rate: 1/s, message: caf\xe9}": "UTF-8",
		"rules: []\ncors: {origins: '*', credentials: true}":    "list the origins",
		"rules: []\ncors: {origins: app.test}":                  "scheme",
		"rules: []\nidentity: {headers: {user: X-User}}":        "from",
		"rules: []\nidentity: {api_keys: {file: absent.yaml}}":  "absent.yaml",
	} {
		got := mistakes(t, file)
		if len(got) != 1 || !strings.Contains(got[0].Message, want) {
			t.Errorf("%q:\n%v\nwant only %q", file, got, want)
		}
	}
}

func TestAMistypedSecretIsNotEchoed(t *testing.T) {
	for _, text := range []string{
		"identity: {jwt: {secret: a,hunter2}}", "identity: {jwt: {secret:hunter2}}", "identity: {jwt: {secret: *hunter2}}",
		"identity: {jwt: {secret: a,hunter2: b}}", "identity: {jwt: {secret: a},hunter2}", "identity: {secret:hunter2}",
		"identity: {jwt: {secret: {hunter2, hunter2}}}", "identity: {jwt: {secret_file: hunter2}}",
		"identity: {jwt: {secret_env: A1HUNTER2B}}", "identity: {api_keys: {file: a, hunter2: alice}}",
		"identity: {jwt: {secret: a, header: 'Authorization: hunter2'}}",
		"exempt: {header: {X-Token:hunter2}}", "exempt: {header: {X-Token: a,hunter2}}", "exempt: {header: {X-Token hunter2: a}}",
		"exempt: {cookie: {sid=hunter2}}", "exempt: {header: X-Token,hunter2}", "exempt: {header:X-Token=hunter2}",
	} {
		if got := mistakes(t, "rules: []\n"+text); strings.Contains(strings.ToLower(got.Error()), "hunter2") {
			t.Error(got)
		}
	}
}

const cleanFile = `exempt: [{path: [/healthz]}]
rules:
  - {name: a, match: [{method: [POST]}], by: [ip], rate: 1000/min, burst: 2000, count: {status: [401]}, algorithm: token-bucket}
  - {name: b, by: [ip], rate: 1000/min, burst: 2000, hide_remaining: true}
`

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(cleanFile, ""), "\x00") + "\x00"
	want := load(t, cleanFile)
	for name, file := range map[string]string{
		"byte-order mark": "\ufeff" + cleanFile,
		"UTF-16":          utf16,
		"CRLF":            strings.ReplaceAll(cleanFile, "\n", "\r\n"),
		"document marks":  "%YAML 1.2\n---\n# caf\xe9\n" + cleanFile + "...\n",
		"JSON": `{"exempt": {"path": "\/healthz"}, "rules": [
	{"name": "a", "match": {"method": "POST"}, "by": "ip", "rate": "1000/min", "burst": 2000, "count": {"status": 401}, "algorithm": "token-bucket"},
	{"name": "b", "by": "ip", "rate": "1000/min", "burst": 2e3, "hide_remaining": true}]}`,
		"typed": `x-common: &common
  by: IP
  rate: 1,000 per minute   # as agreed
  burst: "2,000"
block:
exempt:
  path: /healthz
rules:
- <<: *common
  name: a
  match:
    method: POST
  count:
    status: "401"
  algorithm: Token Bucket
- {<<: *common, name: b, hide_remaining: Yes, burst: 2k}`,
	} {
		t.Run(name, func(t *testing.T) {
			got := load(t, file)
			if !reflect.DeepEqual(got.Rules(), want.Rules()) || describe.Settings(got.Policy())[0].Summary != describe.Settings(want.Policy())[0].Summary {
				t.Errorf("got %+v\nwant %+v", got.Rules(), want.Rules())
			}
		})
	}
}

func TestOversizedFilesAreRefused(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 20; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	contains(t, mistakes(t, bomb+"block: {path: *a19}"), "aliases are written out")
	contains(t, mistakes(t, "rules: "+strings.Repeat("[", 100_000)), "depth")
	contains(t, mistakes(t, strings.Repeat("- ", 100)), "nested")
	contains(t, mistakes(t, strings.Repeat("#", 9<<20)), "over 8 MiB")
	equal(t, len(mistakes(t, "rules: ["+strings.Repeat("a, ", 500)+"]")), 100)
}

// A damaged file must be refused with a place, or else work.
func TestDamagedFilesNeverPanic(t *testing.T) {
	const file = app + `trusted_proxies: [private]
exempt: [{path: /healthz}]
overload: {limit: 4, priorities: {low: &low [{path: /r/*}]}}
rules:
  - name: a
    match: {not: *low, header: {X-A: b*}}
    by: [user, "json:a"]
    rate: 5/15m
    plans: {vip: {rate: 1/s, burst: 3}}
    overrides: {u: unlimited}
    ban: {after: 1/s, for: 1h}
    cost: {reserve: 2}
`
	random := rand.New(rand.NewPCG(7, 8))
	for range 3000 {
		at := random.IntN(len(file))
		damaged := file[:at] + []string{"", "~", "{", "]", ": ", "\n", "*", "&", "- ", "? ", "|", "'", "!", ","}[random.IntN(14)] + file[min(at+random.IntN(12), len(file)):]
		p, err := open(damaged)
		var found mistake.List
		if errors.As(err, &found) && found[0].Line > 0 && found[0].Column > 0 {
			continue
		}
		if err == nil {
			_, _, _ = p.Rules(), describe.Settings(p.Policy()), describe.Warnings(p.Policy())
			_, err = p.Explain(t.Context(), fakerequest.New("", "X-A", "b"))
			p.Close()
		}
		if err != nil {
			t.Fatalf("%s\ngave %v", damaged, err)
		}
	}
}
