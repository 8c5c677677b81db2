package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/policy"
)

func (b *bench) impose(t policy.Temporary) policy.Temporary {
	b.t.Helper()
	t, err := b.Impose(b.t.Context(), t, time.Hour)
	must(b.t, err)
	return t
}

func TestATemporaryBlockEndsOrIsLifted(t *testing.T) {
	b := load(t, "rules: []")
	block := policy.Temporary{Action: engine.ActionBlock, Match: []byte(`{"header": {"User-Agent": "Crawl*"}}`)}
	crawler := call{headers: []string{"User-Agent", "crawler/2"}}
	b.impose(block)
	b.pass(time.Minute)
	equal(t, b.do(crawler).RetryAfter, 59*time.Minute)
	b.passes(1, 1, call{})
	b.pass(59 * time.Minute)
	b.passes(1, 1, crawler)

	b.impose(block)
	id := b.impose(block).ID
	equal(t, len(b.Temporaries()), 1)
	equal(t, b.load("rules: []").do(crawler).Code, stint.CodeBlocked)
	must(t, b.Lift(t.Context(), id))
	b.passes(1, 1, crawler)
}

func TestTemporaryLimitExemptAndShadow(t *testing.T) {
	const file = app + "rules: [{name: a, by: user, rate: 3/day, ban: {after: 50/h, for: 1h}}, {name: b, by: user, rate: 5/day}]"
	for name, c := range map[string]struct {
		policy.Temporary
		named, other int
	}{
		"limit":        {policy.Temporary{Action: engine.ActionLimit, Match: []byte(`{user: u}`), Rate: "1/h", By: []string{"user"}}, 1, 3},
		"exempt":       {policy.Temporary{Action: engine.ActionExempt, Match: []byte(`{"not": {"user": ["v", "w"]}}`)}, 10, 3},
		"exempt a key": {policy.Temporary{Action: engine.ActionExempt, Rule: "a", Key: "u"}, 5, 3},
		"block a key":  {policy.Temporary{Action: engine.ActionBlock, Rule: "a", Key: "u"}, 0, 3},
		"shadow one":   {policy.Temporary{Action: engine.ActionShadow, Rule: "a"}, 5, 5},
		"shadow all":   {policy.Temporary{Action: engine.ActionShadow}, 10, 10},
	} {
		t.Run(name, func(t *testing.T) {
			b := load(t, file)
			b.impose(c.Temporary)
			b.passes(c.named, 10, call{user: "u"})
			b.passes(c.other, 10, call{user: "v"})
			equal(t, b.Rules()[0].Shadowed, c.Action == engine.ActionShadow)
		})
	}
}

func TestATemporaryRuleKeepsNoSecret(t *testing.T) {
	b := load(t, "rules: []")
	kept := b.impose(policy.Temporary{Action: engine.ActionBlock, Match: []byte(`{"header": {"authorization": "Bearer S3cret"}}`)})
	b.passes(0, 1, call{headers: []string{"Authorization", "bearer  S3cret"}})
	b.passes(1, 1, call{headers: []string{"Authorization", "Bearer other"}})
	if shown := fmt.Sprint(string(kept.Match), b.lim.Store().Records("temporary").List()); strings.Contains(strings.ToLower(shown), "s3cret") {
		t.Errorf("the token shows in %s", shown)
	}
}

func TestImposeSaysWhatIsWrong(t *testing.T) {
	b := load(t, "rules: {name: api, by: ip, rate: 1/s}")
	must(t, b.Require("--decide", describe.NeedsHeaders))
	block := func(match string) policy.Temporary {
		return policy.Temporary{Action: engine.ActionBlock, Match: []byte(match)}
	}
	for want, temporary := range map[string]policy.Temporary{
		"use block, limit":     {Action: "ban"},
		"say whom to block":    block(""),
		"names nothing":        block("{}"),
		"did you mean path?":   block(`{"paht": "/"}`),
		"not YAML":             block(`{"ip": `),
		"no source for user":   block(`{"user": "u"}`),
		"--decide never sees":  block(`{"json": {"a": "b"}}`),
		"give the whole value": block(`{"cookie": {"sid": "abc*"}}`),
		"unknown period":       {Action: engine.ActionLimit, Match: []byte(`{"path": "/"}`), Rate: "1/x"},
		"give one address":     {Action: engine.ActionBlock, Rule: "api", Key: "192.0.0.0/8"},
	} {
		_, err := b.Impose(t.Context(), temporary, time.Hour)
		contains(t, err, want)
		equal(t, errors.Is(err, policy.ErrInvalid), true)
	}
	_, err := b.Impose(t.Context(), policy.Temporary{Action: engine.ActionShadow, Rule: "apj"}, time.Hour)
	contains(t, err, "did you mean api?")
	equal(t, len(b.Temporaries()), 0)
}

func TestUsageResetAndCredit(t *testing.T) {
	b := load(t, app+`
rules:
- {name: address, by: ip, rate: 100/h}
- {name: user, by: user, rate: 5/h, algorithm: fixed-window, plans: {vip: 8/day, max: 9/h}, ban: {after: 3/h, for: 1h}}`)
	b.passes(5, 5, call{user: "u"})
	must(t, b.Credit(t.Context(), "user", "u", 2))
	b.remaining(2, "user", "u")
	b.passes(8, 11, call{user: "u", plan: "vip"})

	usage, err := b.Usage(t.Context(), "", "u", "vip")
	must(t, err)
	equal(t, len(usage), 1)
	equal(t, usage[0], policy.Usage{Rule: "user", Key: "u", Limit: "8/day", Capacity: 8, RetryAfter: day, ResetAfter: day, Banned: true})

	must(t, b.Reset(t.Context(), "user", "u"))
	b.passes(5, 5, call{user: "u"})
	b.passes(8, 8, call{user: "u", plan: "vip"})
	equal(t, errors.Is(b.Reset(t.Context(), "nope", "u"), policy.ErrNotFound), true)
	equal(t, errors.Is(b.Credit(t.Context(), "user", "u", -1), policy.ErrInvalid), true)
}

func TestAPlanThatOnlyAnAccountGivesCanBeBlocked(t *testing.T) {
	b := load(t, "identity: {headers: {from: 192.0.2.1, user: X-User}}\nrules: {name: r, by: user, rate: 9/s}")
	must(t, b.SetAccount(t.Context(), policy.Account{Kind: "user", Name: "kim", Plan: "trial"}))
	_, err := b.Impose(t.Context(), policy.Temporary{Action: "block", Match: []byte(`{"plan": "trial"}`)}, time.Hour)
	must(t, err)
	b.passes(0, 1, call{headers: []string{"X-User", "kim"}})
	b.passes(1, 1, call{headers: []string{"X-User", "lee"}})
}
