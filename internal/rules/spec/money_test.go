package spec_test

import (
	"fmt"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/spec"
)

const somePrices = "prices: {default: {input: 5, output: 15}}\n"

func TestEachMistakeWithMoneyHasOneMessage(t *testing.T) {
	files := map[string]string{
		"rules: {name: r, by: ip, rate: $5/min, cost: llm}":                               "needs prices",
		"rules: []\ncors: {preflights: $5/min}":                                           "a rate of requests",
		"rules: []\nprices: {gpt: {input: 1, output: 1}}":                                 "has no default",
		"rules: []\nprices: {default: {input: 1}}":                                        "has no output",
		"rules: []\nprices: {default: {input: 1, outpt: 1}}":                              "did you mean output?",
		"rules: []\nprices: {default: 5}":                                                 "as in {input: 5, output: 15}",
		"rules: []\nprices: {default: {input: -1, output: 1}}":                            "negative",
		"rules: []\nprices: {default: {input: 1.5e-7, output: 1}}":                        "for a million tokens: money is kept in millionths",
		"rules: []\nprices: {default: {input: NaN, output: 1}}":                           "input NaN",
		"rules: []\nprices: {default: {input: '0,15', output: 1}}":                        "as in 0.15",
		"rules: []\nx-a: &a {input: 1, output: 1}\nprices: {default: *a, '*': *a}":        "write default",
		"rules: []\nx-a: &a {input: 1, output: 1}\nprices: {default: *a, o1: *a, O1: *a}": "has a price already",
	}
	for fields, want := range map[string]string{
		"rate: $5/min":                                                   "must say what a request costs",
		"rate: $5/min, cost: 2":                                          "cost 2: this is a count, and the rate $5/min is money",
		"rate: 5/min, cost: $2":                                          "cost $2: this is money, and the rate 5/min is a count",
		"rate: $5/min, cost: {reserve: 2}":                               "reserve 2: this is a count",
		"rate: $5/min, cost: llm, burst: 20":                             "burst 20: this is a count",
		"rate: $5/min, cost: llm, plans: {vip: 9/min}":                   "9/min: this is a count",
		"rate: $5/min, cost: llm, plans: {a: {rate: $9/min, burst: 20}}": "burst 20: this is a count",
		"rate: 5/min, overrides: {192.0.2.1: $9/min}":                    "$9/min: this is money",
		"rate: 5/min, ban: {after: $1/min, for: 1m}":                     "a rate of refusals",
		"rate: $5/min, cost: $6":                                         "a cost of $6 can never pass, since this limit holds $5",
		"rate: $2M/month, cost: llm":                                     "the most is $1,000,000",
		"rate: $0.0000001/s, cost: llm":                                  "at most 6 digits",
		"rate: $1.000/month, cost: llm":                                  "could mark thousands",
		"rate: €5/month, cost: llm":                                      "whatever the currency",
		"rate: 5$/month, cost: llm":                                      "a $ before the number",
		"rate: $5, cost: llm":                                            "a count and a period",
		"rate: $5/min, cost: llm, plans: {vip: $9}":                      "a count and a period",
	} {
		files[somePrices+"rules: {name: r, by: ip, "+fields+"}"] = want
	}
	for fields, want := range map[string]string{
		"tiers: {batch: 50%}":                                    "as in 0.5 for half",
		"tiers: {batch: 50}":                                     "50 is not a factor from 0 to 20",
		"tiers: {standard: 1}":                                   "is the standard one",
		"tiers: {flex: 1, ON_DEMAND_FLEX: 1}":                    "is listed already, as flex",
		"tiers: {fast: {input: 2}}":                              "has no output",
		"regions: {us: -1}":                                      "is not a factor",
		"fees: {websearch: 0.01}":                                "did you mean web_search?",
		"fees: {web_search: 10/1000}":                            "what one use costs",
		"above: {long: 2}":                                       "as in 200k",
		"above: {200: 2}":                                        "in whole thousands",
		"above: {200k: 2, 200000: 3}":                            "has 200,000 already",
		"cache_write: 2, above: {200k: {input: 2, output: 2}}":   "so it needs cache_write too",
		"above: {200k: 2}, tiers: {fast: {input: 2, output: 2}}": "needs its own above",
		"tiers: {fast: {input: 2, output: 2, fees: {call: 1}}}":  "takes only prices of tokens",
	} {
		files["rules: []\nprices: {default: {input: 1, output: 1, "+fields+"}}"] = want
	}
	for file, want := range files {
		if found := mistakes(t, file); len(found) != 1 {
			t.Errorf("%s\ngave %v, want one mistake", file, found)
		} else {
			contains(t, found, want)
		}
	}
}

func TestMoneyReadsTheSameFromAFileAndFromGo(t *testing.T) {
	rate, err := stint.ParseRate("$ 1,500.50 per hour")
	if err != nil {
		t.Fatal(err)
	}
	for _, given := range []*spec.Spec{
		spec.Parse("p.yaml", []byte(`
prices: {default: {input: 3.125, output: $15}, "free*": {input: 1, cached_input: 0, output: 0}}
rules: {name: r, by: ip, rate: $1.5005k/h, burst: $2k, cost: $0.01}`)),
		{
			Prices: map[string]spec.Price{"default": {Input: 3.125, Output: 15}, "free*": {Input: 1, CachedInput: new(0.0)}},
			Rules:  []spec.Rule{{Name: "r", By: []string{"ip"}, Rate: rate, Burst: 2000e6, Cost: spec.Cost{Fixed: 10_000}}},
		},
	} {
		p, found := given.Check()
		if err := found.Err(); err != nil {
			t.Fatal(err)
		}
		equal(t, p.Prices.Of("m").String(), "$3.125 for a million tokens of input, $3.125 if cached and $15 for output")
		equal(t, p.Prices.Cost(llmusage.Usage{Model: "m", CacheWrite: 1e6, CacheWrite1h: 1e6}), 3_906_250+6_250_000)
		equal(t, p.Prices.Of("free-1").String(), "$1 for a million tokens of input, $0 if cached and $0 for output")
		equal(t, p.Prices.Cost(llmusage.Usage{Model: "free-1", CacheWrite: 1e6, CacheWrite1h: 1e6}), 1_250_000+2_000_000)
		described := describe.RuleOf(p, p.Rules[0])
		equal(t, described.Limit, "$1500.50/h with a burst of $2000")
		equal(t, fmt.Sprint(described.Details), "[token bucket: $2,000 at once and then $1,500.50 each hour, so at most $3,500.50 in any hour each request costs $0.01]")
	}
}
