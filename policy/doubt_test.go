package policy_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/fakerequest"
)

// tokenOf has one more claim, such as exp, whose time is some seconds from now.
func tokenOf(t *testing.T, user, claim string, seconds int64) call {
	return call{headers: hmacToken(t, "s", fmt.Sprintf(`{"sub":%q,%q:%d}`, user, claim, start.Unix()+seconds))}
}

// ASP.NET Core accepts a token for 5 minutes after its expiry, and Spring for one.
func TestATokenThatAnApplicationMayStillAcceptEscapesNothing(t *testing.T) {
	b := load(t, `
identity: {jwt: {secret: s, org: org}}
block: {user: mallory}
rules: {name: quota, by: user, rate: 3/month, ban: {after: 30/h, for: 1h}}`)
	good, expired, early := tokenOf(t, "kim", "exp", 60), tokenOf(t, "kim", "exp", -300), tokenOf(t, "kim", "nbf", 300)
	longOrg := call{headers: hmacToken(t, "s", `{"sub":"kim","org":"`+strings.Repeat("o", 300)+`"}`)}
	b.passes(2, 2, good)
	b.passes(1, 5, expired)
	b.passes(0, 5, early)
	b.passes(0, 5, longOrg)
	b.passes(0, 30, good)
	equal(t, b.do(expired).Code, stint.CodeBanned)
	equal(t, b.do(tokenOf(t, "mallory", "exp", -300)).Code, stint.CodeBlocked)

	// Whoever finds an old token, or forges one, cannot spend its user's quota.
	forged := call{headers: hmacToken(t, "guess", fmt.Sprintf(`{"sub":"lee","exp":%d}`, start.Unix()-300))}
	b.passes(2, 2, tokenOf(t, "lee", "exp", -601))
	b.passes(1, 2, forged)
	equal(t, b.last(), "quota=ip:192.0.2.1:refused")
	b.passes(3, 5, tokenOf(t, "lee", "exp", 60))
}

func TestAnExpiredTokenSignsNobodyIn(t *testing.T) {
	b := load(t, `
identity: {jwt: {secret: s}}
exempt: {user: kim}
block: {anonymous: true, path: /private}
rules: {name: quota, by: user, rate: 3/month}`)
	expired := tokenOf(t, "kim", "exp", -60)
	equal(t, b.who(expired.headers), stint.Identity{})
	b.passes(2, 5, expired)
	expired.path = "/private"
	equal(t, b.do(expired).Code, stint.CodeBlocked)
}

// outOfTime is a context that leaves no time to wait in line, and yet has not ended.
type outOfTime struct{ context.Context }

func (outOfTime) Deadline() (time.Time, bool) { return time.Now(), true }

func TestAFloodOfBadSignaturesDoesNotHideAGoodToken(t *testing.T) {
	b := load(t, "identity: {jwt: {secret: s}}\nexempt: {path: /healthz}\nrules: {name: quota, match: {anonymous: false}, by: user, rate: 1/month}")
	other := tokenOf(t, "lee", "exp", 60)
	b.passes(1, 2, tokenOf(t, "kim", "exp", 60))
	for n := range 200 {
		b.do(call{headers: hmacToken(t, "guess", fmt.Sprintf(`{"sub":"%d"}`, n))})
	}
	b.passes(0, 1, tokenOf(t, "kim", "exp", 61))
	equal(t, b.last(), "quota=kim:refused")
	b.passes(1, 1, tokenOf(t, "neighbour", "exp", 60))
	b.passes(1, 1, call{})

	for path, want := range map[string]stint.Code{"/": stint.CodeRateLimited, "/healthz": ""} {
		unchecked := fakerequest.New("", tokenOf(t, "kim", "exp", 62).headers...)
		unchecked.Path = path
		ticket, err := b.Admit(outOfTime{t.Context()}, unchecked)
		must(t, err)
		equal(t, ticket.Code, want)
	}

	elsewhere := fakerequest.New("", other.headers...)
	elsewhere.Peer, elsewhere.Client = netip.MustParseAddr("192.0.2.9"), netip.MustParseAddr("192.0.2.9")
	ticket, err := b.Admit(t.Context(), elsewhere)
	must(t, err)
	equal(t, ticket.Allowed, true)
}
