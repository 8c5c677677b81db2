package soak

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// A span is a stretch of wall time, in Unix microseconds.
type span struct{ from, to int64 }

func now() int64 { return time.Now().UnixMicro() }

func (s span) length() time.Duration { return time.Duration(s.to-s.from) * time.Microsecond }

func (s span) meets(other span) bool { return s.from <= other.to && other.from <= s.to }

// A visit is a request that reached the upstream. The audit assumes only that
// it was admitted at some time in transit, so a delay on a busy machine cannot
// make a limit look broken.
type visit struct {
	transit span // from the caller's sending to the upstream's receiving
	stay    span // from then until the upstream answered
	node    string
}

// A bound is the most that a limit may admit in a span. These are written from
// docs/algorithms.md, and share nothing with the code that they check.
type bound func(span) float64

func bucket(burst, perSecond float64) bound {
	return func(s span) float64 { return burst + perSecond*s.length().Seconds() }
}

// windows allows count in each window, aligned to the epoch, that a span touches.
func windows(count float64, period time.Duration) bound {
	width := period.Microseconds()
	return func(s span) float64 { return count * float64(s.to/width-s.from/width+1) }
}

// anyPeriod allows count in a period that starts at any time.
func anyPeriod(count float64, period time.Duration) bound {
	return func(s span) float64 { return count * float64(s.length()/period+1) }
}

// leased is b for a leased limit: it allows what b does in a span one lease term longer.
func (b bound) leased() bound {
	return func(s span) float64 { return b(span{s.from - 100_000, s.to}) }
}

// plus allows extra for each outage that a span meets.
func (b bound) plus(extra float64, outages []span) bound {
	return func(s span) float64 {
		most := b(s)
		for _, outage := range outages {
			if s.meets(outage) {
				most += extra
			}
		}
		return most
	}
}

// excess is the most by which the visits in any span pass a bound. It is zero
// or less if the bound held.
func excess(visits []visit, most bound) float64 {
	visits = slices.SortedFunc(slices.Values(visits), func(a, b visit) int { return int(a.transit.to - b.transit.to) })
	worst := -most(span{})
	for _, first := range visits {
		from, count := first.transit.from, 0.0
		for _, v := range visits {
			if v.transit.from >= from {
				count++
				worst = max(worst, count-most(span{from, v.transit.to}))
			}
		}
	}
	return worst
}

// peakConcurrency is the most visits that were at the upstream at once.
func peakConcurrency(visits []visit) (most float64) {
	for _, v := range visits {
		count := 0.0
		for _, other := range visits {
			if other.stay.from <= v.stay.from && v.stay.from < other.stay.to {
				count++
			}
		}
		most = max(most, count)
	}
	return most
}

// outside drops the visits that may have been admitted during an outage.
func outside(visits []visit, outages []span) []visit {
	return slices.DeleteFunc(slices.Clone(visits), func(v visit) bool { return slices.ContainsFunc(outages, v.transit.meets) })
}

func TestTheAuditFindsOneRequestTooMany(t *testing.T) {
	at := func(millis ...int64) (visits []visit) {
		for _, ms := range millis {
			visits = append(visits, visit{transit: span{ms * 1000, ms * 1000}, stay: span{ms * 1000, ms*1000 + 500_000}})
		}
		return visits
	}
	for i, c := range []struct {
		most       bound
		full, over []visit
	}{
		{bucket(2, 1), at(0, 5000, 5000, 6000), at(0, 5000, 5000, 5999)},
		{bucket(2, 1).leased(), at(0, 0, 901), at(0, 0, 899)},
		{windows(2, time.Second), at(998, 999, 1000, 1001), at(999, 1000, 1001, 1999)},
		{anyPeriod(2, time.Second), at(998, 999, 1998), at(998, 999, 1997)},
		{bucket(1, 1).plus(1, []span{{0, 1000}}), at(0, 0, 9000), at(0, 9000, 9000)},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if full, over := excess(c.full, c.most), excess(c.over, c.most); full > 0 || over <= 0 {
				t.Errorf("the excess is %v within the bound, and %v past it", full, over)
			}
		})
	}
	if got := peakConcurrency(at(0, 100, 499, 500, 2000)); got != 3 {
		t.Errorf("the crowd is %v, want 3", got)
	}
}
