package shed

import (
	"time"

	"github.com/stint/stint"
)

// Respond takes a stream out of flight. Until its header it was a request like
// any other, and that time is its latency.
func (s *slot) Respond(response stint.Response) {
	if !response.Stream {
		return
	}
	g := s.gate
	now := g.now()
	g.mu.Lock()
	if s.state == running {
		g.observe(s, now, false)
		g.setAside(s)
	}
	g.settleAndUnlock(now)
}

func (s *slot) Relay([]byte) {}

// End frees the slot for the next request.
func (s *slot) End(outcome stint.Outcome) {
	g := s.gate
	timedOut := outcome.Status == 504 || outcome.Status == 0 && s.ctx.Err() != nil
	now := g.now()
	g.mu.Lock()
	if s.state == running {
		if !outcome.Withdrawn && (timedOut || !outcome.Unreached) {
			g.observe(s, now, timedOut)
		}
		g.running.remove(s)
	} else {
		g.streams--
	}
	s.state = over
	g.settleAndUnlock(now)
	s.recycle()
}

// observe learns from a request that is about to leave flight.
func (g *Gate) observe(s *slot, now time.Duration, wasted bool) {
	latency := max(now-s.since, 1)
	g.pressure.noteLatency(now, latency)
	g.estimator.Observe(Sample{
		At: now, Latency: latency, Wasted: wasted,
		Joined: s.joined, InFlight: g.running.len, Shedding: g.pressure.shedding,
	})
	g.limit = max(g.estimator.Limit(), 1)
}

// releaseOverstayers treats as streams the requests that go on far longer than
// the rest and never said so, such as long polls and downloads. If nothing else
// is ending, though, this is the service's new pace, and the gate must learn it.
func (g *Gate) releaseOverstayers(now time.Duration) {
	p := &g.pressure
	for s := g.running.oldest; s != nil && p.overstayed(now-s.since); s = g.running.oldest {
		if p.overstayed(2 * (now - p.lastEnd)) {
			g.observe(s, now, false)
		}
		g.setAside(s)
	}
}

func (g *Gate) setAside(s *slot) {
	g.running.remove(s)
	s.state = streaming
	g.streams++
}
