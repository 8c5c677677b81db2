package engine_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/engine"
)

// story spells every event so far, as "kind rule cost→remaining".
func (b *bench) story() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var lines []string
	for _, e := range b.events {
		line := map[stint.EventKind]string{stint.EventDecision: cmp.Or(string(e.Code), "admitted"), stint.EventSettlement: "settled"}[e.Kind]
		for _, r := range e.Results {
			line += fmt.Sprintf(" %s:%+d→%d", r.Rule, r.Cost, r.Remaining)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestEventsAddUpToWhatWasUsed(t *testing.T) {
	b := load(t, `rules:
- {name: tokens, by: ip, rate: 100/day, cost: {reserve: 10}}
- {name: slots, by: ip, concurrency: 5}`)
	for _, cost := range []int64{4, 10, 25} {
		ticket := b.admit(call{})
		ticket.End(stint.Outcome{Status: 200, Cost: cost, HasCost: true})
	}
	_, err := b.Decide(t.Context(), []engine.Call{{Rule: "tokens", Values: []string{"192.0.2.1"}, Mode: stint.Force, Cost: 7, HasCost: true}})
	must(t, err)
	equal(t, b.story(), `admitted tokens:+10→90 slots:+1→4
settled tokens:-6→96
admitted tokens:+10→86 slots:+1→4
admitted tokens:+10→76 slots:+1→4
settled tokens:+15→61
settled tokens:+7→54`)
	b.remaining(54, "tokens", "192.0.2.1")
}

func TestAShedRequestIsOneEventAndNoSettlement(t *testing.T) {
	b := load(t, "overload: {limit: 1, max_wait: 1ms}\nrules: {name: r, by: ip, rate: 5/day}")
	first := b.admit(call{})
	b.do(call{})
	first.End(stint.Outcome{Status: 200})
	equal(t, b.story(), "admitted r:+1→4\nOVERLOADED r:+1→4")
}

func TestEventsCarryTheCallsContext(t *testing.T) {
	b := load(t, app+"rules: {name: r, by: user, rate: 5/day, cost: {reserve: 2}}")
	ticket := b.admit(call{user: "ann"})
	ticket.End(stint.Outcome{Unreached: true})
	equal(t, len(b.events), 2)
	for _, e := range b.events {
		id, _ := stint.IdentityFrom(e.Context)
		equal(t, id.User, "ann")
	}
}

func TestACreditOfMoneyIsReportedAsMoney(t *testing.T) {
	b := load(t, "rules: {name: budget, by: ip, rate: $5/month, cost: $1}")
	b.passes(2, 2, call{})
	must(t, b.Credit(t.Context(), "budget", "192.0.2.1", 1_000_000))
	equal(t, b.eventsOf(stint.EventSettlement)[0].Results[0].Money, true)
}
