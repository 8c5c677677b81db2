package redisstore

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/stint/stint"
)

// Decide implements [stint.Store]. It returns an error only if ctx ends, if the
// store is closed, or if Redis has never accepted the way the store is set up.
func (s *Store) Decide(ctx context.Context, ops []stint.Op) error {
	switch {
	case s.invalid != nil:
		return s.invalid
	case s.closed.Load():
		return errClosed
	case len(ops) == 0:
		return nil
	}
	if err := errors.Join(ctx.Err(), s.clock.check()); err != nil {
		return err
	}
	var room [4]task
	tasks := appendTasks(room[:0], ops)
	if s.floods.answer(tasks) {
		yieldSometimes()
		return nil
	}
	var err error
	if slices.ContainsFunc(tasks, func(t task) bool { return t.leased }) {
		err = s.leases.decide(ctx, tasks)
	} else {
		err = s.decide(ctx, tasks, false)
	}
	if err == nil && !admitted(tasks) {
		s.floods.learn(tasks)
	}
	return err
}

// A grain is how finely a request must be cut for Redis to take it.
type grain uint8

const (
	whole     grain = iota // one server takes any keys together
	bySubject              // a Cluster takes one slot's
	byUsage                // and only one key, while the slot is moving
)

// group is the same for the usages that may go in one call.
func (g grain) group(u usage) usage {
	switch g {
	case whole:
		return usage{}
	case bySubject:
		return usage{subject: u.subject}
	default:
		return u
	}
}

func (s *Store) grain() grain {
	if s.slotted.Load() {
		return bySubject
	}
	return whole
}

// decide answers a request from Redis, or alone where Redis fails. A dry request
// is answered as one that something else has refused.
func (s *Store) decide(ctx context.Context, tasks []task, dry bool) error {
	return s.decideAt(ctx, s.grain(), tasks, dry)
}

func (s *Store) decideAt(ctx context.Context, g grain, tasks []task, dry bool) error {
	first := g.group(tasks[0].usage)
	for i := 1; i < len(tasks); i++ {
		if g.group(tasks[i].usage) != first {
			return s.decideApart(ctx, g, tasks, dry)
		}
	}
	return s.settle(ctx, s.send(g, tasks, dry, s.mayBlock(ctx)), tasks)
}

// mayBlock reports whether a caller can do without watching its context for the
// length of one call. It then hears of a cancellation up to that much late.
func (s *Store) mayBlock(ctx context.Context) bool {
	if ctx.Done() == nil {
		return true
	}
	deadline, has := ctx.Deadline()
	return s.config.Timeout <= DefaultTimeout && (!has || time.Until(deadline) > 2*s.config.Timeout)
}

// yieldSometimes is for answers that never wait. Callers that ask in a tight
// loop would otherwise keep the goroutines that talk to Redis off the CPU.
func yieldSometimes() {
	if rand.Uint32()%64 == 0 {
		runtime.Gosched()
	}
}

// send queues a request whose tasks are one group, unless its lane is down.
func (s *Store) send(g grain, tasks []task, dry, mayBlock bool) place {
	s.slots.release(tasks)
	l := s.laneOf(&tasks[0].usage.subject)
	if !l.up() {
		return place{lane: l, grain: g, dry: dry}
	}
	if mayBlock && s.prompt != nil {
		if p, sent := l.sendAlone(g, tasks, dry); sent {
			return p
		}
	}
	return l.submit(g, tasks, dry)
}

// settle waits for a request's verdicts, and does what follows from them.
func (s *Store) settle(ctx context.Context, p place, tasks []task) error {
	if !p.wait(ctx) {
		s.abandon(p, tasks)
		return ctx.Err()
	}
	failure := p.read(tasks)
	switch {
	case failure == nil:
		s.refusals.learn(tasks, p.dry, p.batch.sent, p.batch.received)
	case p.grain < byUsage && wantsFinerGrain(failure):
		return s.decideAt(ctx, p.grain+1, tasks, p.dry)
	default:
		if err := s.mistake(failure); err != nil {
			return err
		}
		s.alone.decide(tasks, p.dry, p.batch != nil && mayHaveRun(failure))
		yieldSometimes()
	}
	s.slots.learn(tasks, p.dry)
	return nil
}

// abandon gives back what a request turns out to have spent after its caller left.
func (s *Store) abandon(p place, tasks []task) {
	kept := make([]task, len(tasks))
	for i := range tasks {
		kept[i] = tasks[i].with(*tasks[i].Op)
		kept[i].freed = tasks[i].freed
	}
	go func() { // it ends with the batch, which has a timeout
		if s.settle(context.Background(), p, kept) == nil && !p.dry && admitted(kept) {
			s.giveBack(kept)
		}
	}()
}

// giveBack refunds what an admitted request spent, and reports whether there was anything.
func (s *Store) giveBack(tasks []task) bool {
	var refunds []task
	for i := range tasks {
		if t := &tasks[i]; t.spent() {
			refunds = append(refunds, t.with(t.Refund(t.Cost+t.more)))
		}
	}
	if len(refunds) > 0 {
		_ = s.decide(context.Background(), refunds, false) // the store has answered, so it is set up well
	}
	return len(refunds) > 0
}

// decideApart answers a request that no one call can. Its groups are taken side
// by side, and given back if any is refused.
func (s *Store) decideApart(ctx context.Context, g grain, tasks []task, dry bool) error {
	enforced := slices.ContainsFunc(tasks, func(t task) bool { return t.Mode == stint.Enforce })
	if !dry && enforced && slices.ContainsFunc(tasks, func(t task) bool { return t.givesBack() }) {
		// A refund or a reset cannot be undone, so look before doing any.
		if err := s.decideApart(ctx, g, tasks, true); err != nil || !admitted(tasks) {
			return err
		}
	}

	groups := split(g, tasks)
	places := make([]place, len(groups))
	for i, group := range groups {
		places[i] = s.send(g, group, dry, false)
	}
	var taken []task
	var failed error
	for i, group := range groups {
		if err := s.settle(ctx, places[i], group); err != nil {
			failed = err
		} else if !dry && admitted(group) {
			taken = append(taken, group...)
		}
	}
	if failed != nil {
		s.giveBack(taken)
		return failed
	}
	if !admitted(tasks) && s.giveBack(taken) {
		return s.decideAt(ctx, g, taken, true) // their figures, as they now are
	}
	return nil
}

func split(g grain, tasks []task) [][]task {
	groups := make([][]task, 0, len(tasks))
	for _, t := range tasks {
		name := g.group(t.usage)
		i := slices.IndexFunc(groups, func(group []task) bool { return g.group(group[0].usage) == name })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], t)
	}
	return groups
}

// push sends tasks that this node owes Redis, each as a request of its own, and
// returns each one's failure. It passes the breaker, and never falls back.
func (s *Store) push(tasks []task) []error {
	const inFlight = 2 * batchRequests // so that callers do not queue behind them all
	failures := make([]error, 0, len(tasks))
	for chunk := range slices.Chunk(tasks, inFlight) {
		places := make([]place, len(chunk))
		for i := range chunk {
			places[i] = s.laneOf(&chunk[i].usage.subject).submit(s.grain(), chunk[i:i+1], false)
		}
		for i, p := range places {
			p.wait(context.Background())
			failures = append(failures, p.read(chunk[i:i+1]))
		}
		if errors.As(failures[len(failures)-1], new(timeoutError)) {
			break
		}
	}
	for len(failures) < len(tasks) {
		failures = append(failures, errNotSent)
	}
	return failures
}
