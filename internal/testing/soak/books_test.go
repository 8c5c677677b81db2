package soak

import (
	"math"
	"slices"
	"time"
)

// An amount is a count or a sum of money, as the admin API gives it.
type amount struct {
	Key, Rule       string
	Used, Remaining float64
	Money           bool
}

// whole is a count as it is, or money in millionths.
func (a amount) whole(value float64) int64 {
	if a.Money {
		value *= 1e6
	}
	return int64(math.Round(value))
}

// auditBooks checks what a stage did to the export and to the accounts. The bounds are those of
// docs/metering.md and docs/guarantees.md, so a stage with no kill and no outage must be exact.
func (f *fleet) auditBooks(name string, stage span) {
	time.Sleep(2 * time.Second) // an export has the other nodes' usage "up to a second or two before"
	outages := int64(0)
	for _, outage := range f.outages {
		if outage.meets(stage) {
			outages++
		}
	}
	var visits, unbilled, mayLack, oversold int64
	for _, flow := range flows {
		if flow.rule == "" {
			continue
		}
		lost := int64(0) // admitted, perhaps, and never seen by an upstream
		if slices.ContainsFunc(f.crashes, stage.meets) {
			lost = int64(f.balancer.outcomes[flow.name][killed])
		}
		for i := range flow.callers {
			org := flow.caller(i)
			all := f.record.of(flow.name)[org]
			spent, atRisk := int64(len(all))*flow.cost, f.atRisk(all, stage)

			off := f.drift("export of "+org, f.operator.exported(flow.rule, org)-spent)
			if off < -atRisk*flow.cost || off > lost*flow.cost {
				f.t.Errorf("after %s, the export of %s is off by %d, at %d a request; %d requests were at risk", name, org, off, flow.cost, atRisk)
			}
			visits, unbilled, mayLack = visits+int64(len(all)), unbilled-off/flow.cost, mayLack+atRisk
			if !slices.Equal(flow.may, greedy) {
				continue
			}

			// An outage can admit again what was left of a parcel. A kill leaves reservations
			// spent, and with no Redis it forgets what was at risk.
			forgiven := outages * parcel
			if len(f.store.servers()) == 0 {
				forgiven = atRisk
			}
			sold := f.operator.sales * parcel * flow.cost
			off = f.drift("account of "+org, spent+f.operator.remaining(flow.rule, org)-sold)
			if off > forgiven*flow.cost || off < -(outages*parcel+2*(lost+atRisk))*flow.cost || spent < sold/3 {
				f.t.Errorf("after %s and %d outages, %s was sold %d and served %d, and what it has left is off by %d", name, outages, org, sold, spent, off)
			}
			oversold += off / flow.cost
		}
	}
	if left := f.operator.remaining("calls", idleCustomer); left != f.operator.sales*parcel {
		f.t.Errorf("after %s, %d top-ups of %d add up to %d", name, f.operator.sales, parcel, left)
	}
	figure(f.t, "after %s: %d metered requests so far; the stage's export lacks %d (it may lack %d); accounts are off by %+d requests, with %d outages",
		name, visits, unbilled, mayLack, oversold, outages)
}

// drift is how much an error has changed since the last stage.
func (f *fleet) drift(what string, off int64) int64 {
	before := f.books[what]
	f.books[what] = off
	return off - before
}

// atRisk counts a stage's visits that the killed node may not have recorded.
func (f *fleet) atRisk(visits []visit, stage span) (count int64) {
	for _, v := range visits {
		if v.node == f.nodes[0].addr && v.transit.meets(stage) && slices.ContainsFunc(f.crashes, span{v.transit.from, v.stay.to}.meets) {
			count++
		}
	}
	return count
}

func (o *operator) exported(rule, org string) (used int64) {
	var export struct{ Rows []amount }
	o.call("GET", "metered?period=all&rule="+rule, "", &export)
	for _, row := range export.Rows {
		if row.Key == org {
			used += row.whole(row.Used)
		}
	}
	return used
}

func (o *operator) remaining(rule, org string) int64 {
	var account struct{ Usage []amount }
	o.call("GET", "accounts/org/"+org, "", &account)
	for _, usage := range account.Usage {
		if usage.Rule == rule {
			return usage.whole(usage.Remaining)
		}
	}
	o.t.Errorf("%s shows no usage under %s", org, rule)
	return 0
}

// auditKeys checks that no acknowledged change of a key was lost, and that each
// reached every node in the 2 seconds of docs/accounts.md, unless the fleet was disturbed.
func (f *fleet) auditKeys() {
	for _, key := range f.operator.keys {
		want := served
		if key.revoked {
			want = unknownKey
		}
		for i, target := range f.balancer.targets {
			if got := f.operator.try(key, target); got != want {
				f.t.Errorf("node %d gives the key %s %q, want %q", i, key.Name, got, want)
			}
		}
	}
	var slowest time.Duration
	for _, spread := range f.operator.spreads {
		if !slices.ContainsFunc(slices.Concat(f.events, f.outages), spread.meets) {
			slowest = max(slowest, spread.length())
		}
	}
	figure(f.t, "%d sales of plans and top-ups; %d changes of keys, which reached every node within %v", f.operator.sales, len(f.operator.spreads), slowest.Round(time.Millisecond))
	if slowest == 0 || slowest > 2*time.Second {
		f.t.Error("want each change of a key on every node within 2 seconds")
	}
}
