package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/rules/engine"
)

func (b *bench) setDay(day int, plan string) {
	b.t.Helper()
	must(b.t, b.SetAccount(b.t.Context(), accounts.Account{Kind: accounts.Org, Name: "a", BillingDay: day, Plan: plan}))
}

// drain uses all that the org "a" has left.
func (b *bench) drain() (admitted int) {
	for {
		ticket := b.admit(call{org: "a"})
		if ticket.End(stint.Outcome{Status: 200}); !ticket.Allowed {
			return admitted
		}
		admitted++
	}
}

func TestAShortPeriodHasItsShareOfTheAllowance(t *testing.T) {
	for _, fields := range []string{"", ", count: {status: 2xx}, algorithm: fixed-window"} {
		b := load(t, app+"rules: [{name: q, by: org, rate: 31/month, plans: {pro: 62/month}"+fields+"}]")
		got := []int{b.drain()} // before there is an account
		for _, step := range []struct {
			days int
			plan string
		}{{9, ""}, {7, ""}, {15, ""}, {1, "pro"}, {15, "pro"}} { // 10 and 17 January, and 1, 2 and 17 February
			b.pass(time.Duration(step.days) * aDay)
			b.setDay(17, step.plan)
			got = append(got, b.drain())
		}
		if fmt.Sprint(got) != "[31 0 0 16 16 62]" {
			t.Errorf("with %q, admitted %v", fields, got)
		}
	}
}

func TestAMonthlyRuleWithCountRenewsOnTheBillingDay(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 31/month, count: {status: 2xx}}]")
	b.setDay(17, "")
	got := []int{b.drain()}
	for _, step := range []struct{ days, day int }{{15, 17}, {1, 17}, {1, 20}, {30, 20}, {3, 20}} { // 16, 17 and 18 January, and 17 and 20 February
		b.pass(time.Duration(step.days) * aDay)
		b.setDay(step.day, "")
		got = append(got, b.drain())
	}
	if fmt.Sprint(got) != "[31 0 31 0 3 31]" {
		t.Errorf("admitted %v", got)
	}
}

func TestAnAccountCanChangeWhileItHasALimitThatThePolicyLacks(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 31/month}]")
	account := accounts.Account{Kind: accounts.Org, Name: "a", Limits: accounts.Limits{"elsewhere": "5/month"}}
	must(t, engine.Of(b.Policy).Book().Put(t.Context(), account)) // as another service would
	account.Limits["q"] = "2/month"
	must(t, b.SetAccount(t.Context(), account))
	if got := b.drain(); got != 2 {
		t.Errorf("admitted %d", got)
	}
	account.Limits["elsewhere"] = "6/month"
	if err := b.SetAccount(t.Context(), account); err == nil || !strings.Contains(err.Error(), "elsewhere") {
		t.Errorf("a change to a limit that cannot be checked gave %v", err)
	}
}

// The customer uses all that it can twice a day, and changes its day before or after, by a call, an import or a new account.
func TestNoRunOfChangesOfDayGainsOrLosesQuota(t *testing.T) {
	const months = 12
	for seed := range uint64(12) {
		random, count := rand.New(rand.NewPCG(seed, 1)), []int{3, 40}[seed%2]
		zone := []string{"UTC", "Pacific/Kiritimati", "America/Los_Angeles"}[seed%3]
		b := load(t, app+fmt.Sprintf(`rules:
  - {name: q, by: org, rate: %d/month, timezone: %s}
  - {name: other, by: org, rate: 1m/month, timezone: Asia/Tokyo}`, count, zone))
		b.pass(12 * time.Hour)
		b.setDay(1, "")
		total := 0
		change := func() {
			day := 1 + random.IntN(31)
			if day == 31 && seed%2 == 0 {
				day = 0
			}
			if seed < 4 { // the soonest that there is
				day = b.now().Add(aDay).Day()
			}
			switch random.IntN(4) {
			case 0:
				_, err := b.ImportAccounts(t.Context(), strings.NewReader(fmt.Sprintf(`{"kind":"org","name":"a","billing_day":%d}`, day)))
				must(t, err)
			case 1:
				_, err := b.DeleteAccount(t.Context(), accounts.Org, "a")
				must(t, err)
				total += b.drain()
				b.setDay(day, "")
			case 2:
				b.setDay(day, "")
			}
		}
		for b.now().Before(start.AddDate(0, months, 0)) {
			change()
			total += b.drain()
			change()
			b.pass(12 * time.Hour)
		}
		// The last period may run up to a month past the year. Going from the 28th to the 31st in February loses three days.
		if total < months*count-count*3/31-1 || total > (months+1)*count {
			t.Errorf("seed %d: %d months of %d admitted %d", seed, months, count, total)
		}
	}
}

func TestACostThatOnlyAShortPeriodLacksRoomForWaitsForItsEnd(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 10/month, cost: 5}]")
	b.setDay(1, "")
	b.setDay(3, "")
	b.pass(31 * aDay)
	if ticket := b.admit(call{org: "a"}); ticket.Code != stint.CodeRateLimited || ticket.RetryAfter != 2*aDay {
		t.Errorf("%s, and a wait of %v", ticket.Code, ticket.RetryAfter)
	}
}

func TestAChangeOfDayMovesWithAnExport(t *testing.T) {
	const rules = app + "rules: [{name: q, by: org, rate: 31/month}]"
	from, to := load(t, rules), load(t, rules)
	from.setDay(31, "")
	from.pass(40 * aDay)
	from.setDay(10, "")
	var export strings.Builder
	must(t, from.ExportAccounts(t.Context(), &export))
	if want := `{"kind":"org","name":"a","billing_day":10,"period_ends":["2030-01-31","2030-02-31"]}`; !strings.Contains(export.String(), want) {
		t.Errorf("the export is\n%s", &export)
	}
	to.pass(60 * aDay)
	_, err := to.ImportAccounts(t.Context(), strings.NewReader(export.String()))
	must(t, err)
	usage, err := to.AccountUsage(t.Context(), accounts.Account{Kind: accounts.Org, Name: "a", BillingDay: 10})
	must(t, err)
	if got := to.drain(); got != 10 || usage[0].Limit != 10 {
		t.Errorf("from 28 February to 10 March, admitted %v of %v", got, usage[0].Limit)
	}
}

func TestAShortPeriodIsMeteredFromItsStartThoughTheMonthBeforeWasUnused(t *testing.T) {
	b := load(t, app+"rules: [{name: q, by: org, rate: 31/month, meter: true}]")
	b.setDay(1, "")
	b.setDay(17, "")
	b.pass(35 * aDay)
	b.drain()
	b.metered("2030-02", "a=16/16 Feb1..Feb17")
}
