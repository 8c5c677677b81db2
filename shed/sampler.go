package shed

import (
	"sync/atomic"
	"time"
)

// Reading the clock twice and learning from the result is most of what a request
// costs here (see BenchmarkAdmitAndEnd). That matters only at rates where samples
// are plentiful. So while requests end under briskGap apart, and half of the limit
// is free, only one in sampleEvery is timed.
const (
	briskGap    = 10 * time.Microsecond
	sampleEvery = 16
)

type sampler struct {
	brisk   atomic.Bool   // written under the gate's lock, as is the rest
	last    time.Duration // when the last timed request ended
	meanGap time.Duration
	skipped int // requests let in untimed since the last timed one
	unseen  int // untimed requests that ended since last
}

// gap notes the end of a timed request, and returns the mean time between ends
// since the one before.
func (s *sampler) gap(now time.Duration) time.Duration {
	gap := max(now-s.last, 0)
	if s.unseen > 0 {
		gap /= time.Duration(s.unseen + 1)
	}
	s.last, s.unseen = now, 0
	s.meanGap += (gap - s.meanGap) / 8
	if brisk := s.meanGap < briskGap; brisk != s.brisk.Load() {
		s.brisk.Store(brisk)
	}
	return gap
}

// enterUntimed admits s without a look at the clock, if the gate can do without.
func (g *Gate) enterUntimed(s *slot) bool {
	g.mu.Lock()
	atEase := 2*g.running.len < g.limit && g.queue.len == 0 && !g.pressure.shedding
	if s.untimed = atEase && g.sampler.skipped < sampleEvery-1; s.untimed {
		g.sampler.skipped++
		s.yield = false
		g.start(s, g.sampler.last)
	}
	g.mu.Unlock()
	return s.untimed
}

// leaveUntimed frees the slot of an untimed request, if nothing waits for it.
func (g *Gate) leaveUntimed(s *slot) bool {
	g.mu.Lock()
	left := s.state == running && g.queue.len == 0
	if left {
		g.sampler.unseen++
		g.running.remove(s)
	}
	g.mu.Unlock()
	return left
}
