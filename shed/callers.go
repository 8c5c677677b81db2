package shed

import (
	"math"
	"time"

	"github.com/stint/stint/internal/core/topk"
	"github.com/stint/stint/internal/request/caller"
)

const unknownCaller = caller.Unknown

// callers counts the recent requests that found a pool full.
type callers struct {
	sent   *topk.Sketch[uint64]
	shares *topk.Sketch[uint64] // what each caller has had of its fair share
	leader demand               // of the caller that leads

	admitted          int64
	newcomersSent     int64
	newcomersAdmitted int64
	bystanders        int64 // requests favoured for their route
}

func newCallers() callers {
	same := func(hash uint64) uint64 { return hash }
	return callers{sent: topk.NewHashed(1024, same), shares: topk.NewHashed(256, same)}
}

// count adds n requests, and returns the caller's recent total.
func (c *callers) count(caller uint64, n int64) int64 {
	const memory = 8192 // requests
	if c.sent.Total() >= memory {
		c.sent.Halve()
		c.shares.Halve()
		c.admitted /= 2
		c.newcomersSent /= 2
		c.newcomersAdmitted /= 2
		c.bystanders /= 2
	}
	return c.sent.Add(caller, n)
}

// leads reports whether one caller has sent nearly all of the requests that found the pool full.
func (c *callers) leads(caller uint64) bool {
	return caller != unknownCaller && c.sent.Count(caller) > max(3*c.sent.Total()/4, 32)
}

// floods reports whether the leading caller now sends more than the pool could hold. To lead is not
// enough: a service's only client leads whatever has filled the pool.
func (p *pool) floods(caller uint64, now time.Duration) bool {
	return p.callers.leads(caller) && p.callers.leader.inFlight(now, p.pressure.latency) > float64(max(p.limit, minSpare/2))
}

// A demand is the rate of some requests, as the number that would be in flight if all were admitted.
type demand struct {
	level float64
	at    time.Duration
}

// demandMemory is how many latencies a demand is the mean of.
const demandMemory = 4

func (d *demand) add(now, latency time.Duration) {
	d.level, d.at = d.inFlight(now, latency)+1.0/demandMemory, now
}

func (d *demand) inFlight(now, latency time.Duration) float64 {
	return d.level * math.Exp(-float64(max(now-d.at, 0))/float64(max(demandMemory*latency, 1)))
}

// favours reports whether a request goes ahead of the rest of its priority, and counts it.
//
// A regular's request does, up to a fair share: as much as all newcomers get together. So does a
// bystander, which is a request for a route that has had no part in the overload, up to half of
// the pool for all of them. No caller is favoured for over a third of the pool, or over a tenth
// if it floods.
func (c *callers) favours(s *slot, sent int64) bool {
	const slack = 16 // requests, for the start of an overload, when none has been admitted
	share := c.admitted / 3
	if sent > c.admitted {
		share = c.admitted / 10
	}
	if !s.regular {
		c.newcomersSent++
	}
	switch had := c.shares.Count(s.caller); {
	case had >= share+slack:
		return false
	case s.regular && c.newcomersSent > 0 && had < c.newcomersAdmitted+slack:
	case s.bystander && c.bystanders < c.admitted/2+slack:
		c.bystanders++
	default:
		return false
	}
	c.shares.Add(s.caller, 1)
	return true
}

// noteAdmitted counts a request that has had its turn. What a caller gets without being favoured
// is part of its share too.
func (c *callers) noteAdmitted(s *slot) {
	c.admitted++
	if !s.regular {
		c.newcomersAdmitted++
	}
	if (s.regular || s.bystander) && !s.rank.favoured() {
		c.shares.Add(s.caller, 1)
	}
}
