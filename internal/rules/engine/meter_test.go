package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/policy"
)

const aDay = 24 * time.Hour

// metered checks the rows of the rule "q", spelled as "key=used/limit from..to".
func (b *bench) metered(period string, want ...string) {
	b.t.Helper()
	page, err := b.Metered(b.t.Context(), policy.MeteredQuery{Rule: "q", Period: period})
	must(b.t, err)
	var got []string
	for _, row := range page.Rows {
		limit := "none"
		if row.Limit != nil {
			limit = fmt.Sprint(*row.Limit)
		}
		got = append(got, fmt.Sprintf("%s=%v/%s %s..%s", row.Key, row.Used, limit, row.From.Format("Jan2"), row.To.Format("Jan2")))
	}
	equal(b.t, strings.Join(got, "; "), strings.Join(want, "; "))
}

func (b *bench) force(org string, cost int64) {
	b.t.Helper()
	ticket, err := b.Decide(b.t.Context(), []engine.Call{{Rule: "q", Values: []string{org}, Mode: stint.Force, Cost: cost, HasCost: true}})
	must(b.t, err)
	ticket.End(stint.Outcome{})
}

func TestMeterRecordsWhatIsAdmitted(t *testing.T) {
	for over, used := range map[string]int{"refuse": 3, "degrade": 5, "shadow": 5} {
		b := load(t, app+"rules: [{name: q, by: org, rate: 3/month, over: "+over+", plans: {big: unlimited}, meter: true}]")
		b.passes(used, 5, call{org: "acme"})
		b.passes(7, 7, call{org: "Big Co", plan: "big"})
		b.metered("current", "Big Co=7/none Jan1..Feb1", fmt.Sprintf("acme=%d/3 Jan1..Feb1", used))
		equal(t, b.do(call{org: "Big Co", plan: "big"}).Rule, "") // no figures are shown
	}
}

func TestMeterLeavesOutWhatIsRefusedElsewhereOrOnlyLookedAt(t *testing.T) {
	b := load(t, app+`rules:
- {name: q, by: org, rate: 100/month, meter: true, plans: {big: unlimited}}
- {name: burst, by: org, rate: 3/h}`)
	for _, c := range []call{{org: "a"}, {org: "b", plan: "big"}} {
		later := b.admit(c)
		later.End(stint.Outcome{Withdrawn: true})
		_, err := b.engine.Explain(c.request())
		must(t, err)
		b.passes(3, 9, c)
	}
	b.metered("current", "a=3/100 Jan1..Feb1", "b=3/none Jan1..Feb1")
}

func TestMeterRecordsTheSettledCostInThePeriodOfAdmission(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 100/day, cost: {reserve: 60}, over: degrade, plans: {big: unlimited}, meter: true}]")
	b.pass(aDay - time.Second)
	within, over, free := b.admit(call{org: "a"}), b.admit(call{org: "a"}), b.admit(call{org: "b", plan: "big"})
	failed := b.admit(call{org: "c"})
	b.metered("current")
	b.pass(time.Minute)
	within.End(stint.Outcome{Status: 200, Cost: 7, HasCost: true})
	over.End(stint.Outcome{Status: 200, Cost: 500, HasCost: true})
	free.End(stint.Outcome{Status: 200, Cost: 11, HasCost: true})
	failed.End(stint.Outcome{Status: 502})
	b.metered("current")
	b.metered("previous", "a=507/100 Jan1..Jan2", "b=11/none Jan1..Jan2")
}

func TestMeterFollowsCount(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 100/month, count: {status: 2xx}, meter: true}]")
	for _, status := range []int{200, 404, 204, 500} {
		ticket := b.admit(call{org: "a"})
		ticket.End(stint.Outcome{Status: status})
	}
	b.do(call{method: "OPTIONS", headers: []string{"Origin", "https://a.example", "Access-Control-Request-Method", "GET"}})
	b.metered("current", "a=2/100 Jan1..Feb1")
}

func TestMeterFollowsChargesAndRefunds(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 100/month, overrides: {b: unlimited}, meter: true}]")
	for _, org := range []string{"a", "b"} {
		b.force(org, 10)
		b.force(org, -50) // more than was used, which is no credit for later
		b.force(org, 130)
		b.force(org, -5)
	}
	b.metered("current", "a=125/100 Jan1..Feb1", "b=125/none Jan1..Feb1")
}

func TestMeterAddsUpARateLimitByTheMonth(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 2/s, meter: true}]")
	must(t, b.SetAccount(t.Context(), accounts.Account{Kind: accounts.Org, Name: "a", BillingDay: 17}))
	b.passes(2, 5, call{org: "a"})
	b.pass(time.Hour)
	b.passes(2, 5, call{org: "a"})
	b.metered("current", "a=4/none Dec17..Jan17")
}

func TestMeterFollowsAChangeOfBillingDayAndPlan(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 10/month, timezone: Asia/Tokyo, plans: {pro: 50/month, big: unlimited}, meter: true}]")
	set := func(plan string, day int) {
		must(t, b.SetAccount(t.Context(), accounts.Account{Kind: accounts.Org, Name: "a", Plan: plan, BillingDay: day}))
	}
	b.passes(10, 12, call{org: "a"})
	b.pass(9 * aDay)
	set("big", 17)
	b.passes(5, 5, call{org: "a"})
	b.metered("current", "a=15/none Jan1..Feb1")
	b.pass(10 * aDay)
	set("pro", 17)
	b.passes(35, 50, call{org: "a"})
	b.metered("current", "a=50/50 Jan1..Feb1")
	b.pass(15 * aDay)
	b.passes(2, 2, call{org: "a"})
	b.metered("current", "a=2/25 Feb1..Feb17")
	b.metered("previous", "a=50/50 Jan1..Feb1")
	b.metered("2030-01-20", "a=50/50 Jan1..Feb1")
	b.metered("2030-02-01", "a=2/25 Feb1..Feb17")
	b.pass(15 * aDay)
	b.metered("previous", "a=2/25 Feb1..Feb17") // and not January again
	b.passes(3, 3, call{org: "a"})
	b.metered("2030-02", "a=2/25 Feb1..Feb17", "a=3/50 Feb17..Mar17")
}

func TestMeterKeepsARateLimitInItsMonthAfterAChangeOfBillingDay(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 5/s, meter: true}]")
	b.passes(2, 2, call{org: "a"})
	b.metered("current", "a=2/none Jan1..Feb1")
	b.pass(19 * aDay)
	must(t, b.SetAccount(t.Context(), accounts.Account{Kind: accounts.Org, Name: "a", BillingDay: 17}))
	b.passes(3, 3, call{org: "a"})
	b.passes(1, 1, call{org: "b"})
	b.metered("current", "a=5/none Jan1..Feb1", "b=1/none Jan1..Feb1")
	b.pass(15 * aDay)
	b.passes(4, 4, call{org: "a"})
	b.metered("current", "a=4/none Feb1..Feb17")
}

func TestMeterTakesBackNoMoreThanARefundGives(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 100/month, plans: {pro: 200/month}, meter: true}]")
	b.force("full", 100)
	b.force("full", -150)
	b.force("full", 60)

	b.topUp("q", 50, "pay-1")
	b.force("acme", 150)
	must(t, b.SetAccount(t.Context(), accounts.Account{Kind: accounts.Org, Name: "acme", Plan: "pro"}))
	b.force("acme", -120) // more than the month's own 100
	b.remaining(170+50, "q", "acme")
	b.metered("current", "acme=30/200 Jan1..Feb1", "full=60/100 Jan1..Feb1")
}

func TestAnAccountShowsAllThatItHasUsedAfterAChangeOfPlan(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 10/month, plans: {pro: 50/month, big: unlimited}, meter: true}]")
	b.passes(30, 30, call{org: "a", plan: "pro"})
	for _, plan := range []string{"", "pro", "big"} {
		usage, err := b.AccountUsage(t.Context(), accounts.Account{Kind: accounts.Org, Name: "a", Plan: plan})
		must(t, err)
		equal(t, fmt.Sprint(plan, " ", usage[0].Used, " ", usage[0].ResetsAt.Format("Jan2")), plan+" 30 Feb1")
	}
}

func TestNotifyIsSilentForAPlanThatRunsOnTopUps(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 1/month, plans: {prepaid: 0/month}, notify: [80%]}]")
	b.topUp("q", 50, "pay-1")
	b.passes(1, 1, call{org: "acme", plan: "prepaid"})
	b.passes(1, 1, call{org: "other"})
	b.metered("current", "acme=1/0 Jan1..Feb1", "other=1/1 Jan1..Feb1")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	b.Notify(ctx, func(_ context.Context, n policy.Notice) error {
		equal(t, n.Key, "other")
		return nil
	})
}

func TestMeteredUsageOutlastsAReloadAndItsRule(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 10/month, cost: {reserve: 1}, meter: true}]")
	b.passes(2, 2, call{org: "a"})
	underWay := b.admit(call{org: "a"})
	must(t, b.engine.Replace(spec.Parse("", []byte(app+"rules: [{name: q, by: org, rate: 20/month, meter: true}]"))))
	b.passes(2, 2, call{org: "a"})
	underWay.End(stint.Outcome{Status: 200})
	must(t, b.engine.Replace(spec.Parse("", []byte(app+"rules: [{name: r, by: org, rate: 20/month}]"))))
	b.metered("current", "a=5/20 Jan1..Feb1")

	for name, want := range map[string]error{"r": policy.ErrInvalid, "s": policy.ErrNotFound, "": policy.ErrNotFound} {
		if _, err := b.Metered(t.Context(), policy.MeteredQuery{Rule: name}); !errors.Is(err, want) {
			t.Errorf("rule %q: %v, want %v", name, err, want)
		}
	}
}

func TestMeterKeepsSecretsMasked(t *testing.T) {
	b := load(t, `rules: [{name: q, by: "header:Authorization", rate: 10/month, meter: true}]`)
	b.do(call{headers: []string{"Authorization", "Bearer sesame"}})
	page, err := b.Metered(t.Context(), policy.MeteredQuery{Key: "Bearer sesame"})
	must(t, err)
	if len(page.Rows) != 1 || !strings.HasPrefix(page.Rows[0].Key, "#") || strings.Contains(page.Rows[0].Key, "sesame") {
		t.Errorf("%+v", page)
	}
}

func TestNotifySendsEachThresholdOnceAPeriod(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 100/month, plans: {pro: 200/month, big: unlimited}, notify: [7%, 100%]}]")
	var got []string
	use := func(n int, c call) {
		b.passes(n, n, c)
		_, err := b.Metered(t.Context(), policy.MeteredQuery{})
		must(t, err)
	}
	use(6, call{org: "under"})
	use(7, call{org: "a"})
	use(93, call{org: "a"})
	use(100, call{org: "a", plan: "pro"})
	use(300, call{org: "free", plan: "big"})
	b.pass(31 * aDay)
	use(8, call{org: "a"})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	b.Notify(ctx, func(_ context.Context, n policy.Notice) error {
		got = append(got, fmt.Sprintf("%s %v%% %v/%v %s", n.Key, n.Threshold, n.Used, n.Limit, n.From.Month()))
		if n.From.Month() == time.February {
			cancel()
		}
		return nil
	})
	equal(t, strings.Join(got, "; "), "a 7% 7/100 January; a 100% 100/100 January; a 7% 8/100 February")
}

func TestMeterMistakesNameTheWayOut(t *testing.T) {
	for fields, want := range map[string]string{
		"concurrency: 2, meter: true":         "no usage to meter",
		"rate: 10/s, notify: 80%":             "needs a quota that renews",
		"rate: 10/day, notify: [80]":          "as in 80%",
		"rate: 10/day, notify: [80%, 0.8]":    "80% twice",
		"rate: 10/day, notify: []":            "1 to 10 shares",
		"rate: 10/day, notify: [most]":        "notify",
		"rate: 10/day, timezone: X, meter: y": "timezone",
		"meter: true":                         "has no limit",
	} {
		_, err := quiet.Parse("stint.yaml", []byte("rules: [{name: q, by: ip, "+fields+"}]"), newBench(t).lim)
		contains(t, err, want)
	}
}

func TestAMeteredQuotaWithCountRenewsOnTheBillingDay(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 3/month, count: {status: 2xx}, meter: true}]")
	must(t, b.SetAccount(t.Context(), accounts.Account{Kind: accounts.Org, Name: "a", BillingDay: 17}))
	b.passes(3, 5, call{org: "a"})
	b.pass(16 * aDay)
	b.passes(3, 5, call{org: "a"})
	b.metered("all", "a=3/3 Dec17..Jan17", "a=3/3 Jan17..Feb17")
}

func TestAPreflightIsMeteredOnceUnderASharedRule(t *testing.T) {
	b := load(t, "rules: [{name: own, by: ip, rate: 9/s}, {name: sites, by: host, rate: 99/month, meter: true}]")
	b.passes(3, 3, call{method: "OPTIONS", headers: []string{"Origin", "https://a.example", "Access-Control-Request-Method", "GET"}})
	page, err := b.Metered(t.Context(), policy.MeteredQuery{Period: "current"})
	must(t, err)
	if len(page.Rows) != 1 || page.Rows[0].Used != 3 {
		t.Errorf("want one row with 3 used, got %+v", page.Rows)
	}
}
