package shed

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/caller"
)

// Admit admits a request, at once or after a wait in the queue, or refuses it with
// [stint.CodeOverloaded]. The request's priority and caller decide its rank in the queue; r may
// be nil. The caller is the identity's user or API key, or else the client's address.
//
// If ctx ends during the wait, Admit returns its error. The gate does not look at ctx after
// Admit returns: report a caller that hung up with [stint.Outcome.CallerLeft].
func (g *Gate) Admit(ctx context.Context, r *stint.Request) (stint.Ticket, error) {
	if g.err != nil {
		return stint.Ticket{}, g.err
	}
	if err := ctx.Err(); err != nil {
		return stint.Ticket{}, err
	}
	s := g.newSlot(ctx)
	queued := g.enter(s, r)
	if queued {
		g.await(ctx, s)
	}
	if !s.admitted {
		refusal := s.refusal()
		if err := ctx.Err(); err != nil {
			return stint.Ticket{}, err
		}
		return refusal, nil
	}
	if s.yield {
		runtime.Gosched() // see cpuWatch
	}
	return stint.Ticket{Decision: stint.Decision{Allowed: true}, Hold: s}, nil
}

// nonblocking drives the gate from a simulation, which has no goroutine to wait in Admit.
type nonblocking struct{ *Gate }

// Offer calls answer once, unless it returns an error: either before it returns, or during a
// later call on the gate or one of its tickets. No timer runs, so a request that has waited too
// long is refused only at such a call.
func (g nonblocking) Offer(ctx context.Context, r *stint.Request, answer func(stint.Ticket)) error {
	if err := cmp.Or(g.err, ctx.Err()); err != nil {
		return err
	}
	s := g.newSlot(ctx)
	s.answer = answer
	queued := g.enter(s, r)
	if !queued {
		s.notify()
	}
	return nil
}

// enter admits or refuses s if it can do so at once. Otherwise it queues s, which is notified once it is decided.
func (g *Gate) enter(s *slot, r *stint.Request) (queued bool) {
	admitted := g.first.sampler.sampling.Load() && g.enterUntimed(s)
	if admitted {
		return false
	}
	if r == nil {
		r = new(stint.Request)
	}
	s.caller = caller.Hash(g.seed, r)
	now := g.now()
	g.mu.Lock()
	g.reviewLocked(now)
	s.route = g.routes.Find(r.Method, r.Path, s.caller, now)
	p := s.route.pool
	p.pressure.review(now)
	g.setAsideOverdueLocked(p, now)
	s.yield = g.cpu.isShort(now, g.first.pressure.shedding)
	p.sampler.untimedStarts = 0
	s.regular = g.regulars.renew(s.caller, now)
	s.class = classOf(r.Priority)
	hoards := g.fixed && p.hoards(s, now) ||
		g.adaptive && p.pressure.shedding && r.Priority < stint.Critical && p.occupants.include(s.caller, now)
	s.spared = p.reserve > 0 && !hoards && p.spares(s, now)
	lingers := g.lingersLocked(s, now)
	if !lingers { // a flood of refused requests says nothing of the service
		g.noteRouteLocked(s.route)
	}
	switch {
	case lingers, g.tooManyOverdueLocked(s, now):
		s.state, s.retryAfter = over, p.pressure.retryAfter()
		g.refused[s.class]++
	case g.isExpectedLocked(s):
		g.startLocked(s, now)
		g.setAsideLocked(s, now)
	case p.running.len < p.limit-p.reserve && p.queue.len == 0 && !hoards, s.spared && p.hasSpareFor(s):
		g.startLocked(s, now)
	case g.adaptive && p.mayBypass(s, now):
		g.bypassLocked(s, now)
	default:
		g.enqueueLocked(s, hoards, now)
		queued = true
	}
	g.serveQueuesAndUnlock(now)
	return queued
}

func (g *Gate) enqueueLocked(s *slot, hoards bool, now time.Duration) {
	p := s.route.pool
	sent := p.callers.count(s.caller, 1)
	if p.callers.leads(s.caller) {
		p.callers.leader.add(now, p.pressure.latency)
	}
	s.bystander = g.adaptive && s.route.blamed <= p.calm && 2*s.route.inFlight < p.running.len
	s.bystander = s.bystander || s.spared && s.route.inFlight < few
	s.since, s.rank = now, hoarderRank
	if !hoards {
		s.rank = rankFor(s.class, p.callers.favours(s, sent), sent)
	}
	s.allowedWait = p.pressure.allowedWait(s.rank, false, p.limit)
	if p.queue.len == 0 {
		p.pressure.noteQueueStart(now)
	}
	p.queue.push(s)
	p.bypassDue = p.bypassDue || s.spared
}

// await blocks until s is notified. If ctx or the allowed wait ends first, s leaves the queue.
func (g *Gate) await(ctx context.Context, s *slot) {
	if s.timer == nil {
		s.timer = time.NewTimer(s.allowedWait)
	} else {
		s.timer.Reset(s.allowedWait)
	}
	defer s.timer.Stop()
	select {
	case <-s.wake:
		return
	case <-ctx.Done():
	case <-s.timer.C:
	}
	now := g.now()
	g.mu.Lock()
	if s.state == waiting {
		g.dropLocked(s, now)
		g.mu.Unlock()
		return
	}
	g.mu.Unlock()
	<-s.wake // another goroutine has just decided s, and is about to notify it
}

// startLocked puts s in flight.
func (g *Gate) startLocked(s *slot, now time.Duration) {
	s.ctx = nil // it may end long before the request does, as in the decision API
	p := s.pool()
	p.running.push(s)
	s.state, s.admitted, s.since, s.joined = running, true, now, p.running.len
	if s.route != nil {
		s.route.begin(s)
		s.othersDelay = p.delay
		s.countFor(g.lingererLocked(s))
	}
	g.admitted++
	p.pressure.admitted++
}

// bypassLocked puts s in flight above the limit.
func (g *Gate) bypassLocked(s *slot, now time.Duration) {
	g.startLocked(s, now)
	s.bypassed = true
	s.pool().bypassing++
}
