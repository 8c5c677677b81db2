// Package flood makes a flood of refused requests cost the flooder.
//
// A quicker refusal only lets a looping client ask again sooner, until it has the whole
// core. So each client's refusals are paced. The first 100 are instant, as are 200 a second
// after that. Any more wait their turn, for at most half a second.
//
// Say that a client loops on 64 connections. It gets 100 refusals at once, and from then on
// one every 5 ms, each after a wait of 320 ms. A client on one connection never waits more
// than 5 ms, so it still gets what its limit allows.
//
// A client that does not wait for its answers, as on HTTP/2, is not slowed by that. Past
// 1,000 refusals a second, its connection should also go unread for a while.
package flood

import (
	"context"
	"hash/maphash"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/request/clientaddr"
)

// A pace is a token bucket that is asked how long the next token takes.
type pace struct{ every, burst, longest time.Duration }

var (
	answers = pace{every: 5 * time.Millisecond, burst: 100 * 5 * time.Millisecond, longest: 500 * time.Millisecond}
	reads   = pace{every: time.Millisecond, burst: 1000 * time.Millisecond, longest: 10 * time.Second}
)

// take spends a token of a bucket that is full again at the given time.
func (p pace) take(full, now time.Duration) (next, wait time.Duration) {
	next = min(max(full, now)+p.every, now+p.burst+p.longest)
	return next, max(next-now-p.burst, 0)
}

const (
	// maxHeld bounds the memory of the requests that are held. Any more are answered at once.
	maxHeld = 4096
	// slotCount is how many clients are remembered.
	slotCount = 4096
)

// A Pacer remembers the clients that are refused most often.
type Pacer struct {
	seed  maphash.Seed
	start time.Time
	held  atomic.Int64
	slots [slotCount]slot
}

type slot struct {
	mu             sync.Mutex
	client         uint64        // a hash
	answers, reads time.Duration // when each bucket is full again
}

// New returns a pacer that remembers nobody.
func New() *Pacer { return &Pacer{seed: maphash.MakeSeed(), start: time.Now()} }

// Hold notes a refusal, and returns when it may be sent or ctx has ended. It says how long
// that took, and for how much longer the client's connection should not be read. Unless that is
// multiplexed, holding the answer has stopped it already.
func (p *Pacer) Hold(ctx context.Context, client netip.Addr, multiplexed bool) (held, pause time.Duration) {
	wait, pause := p.note(client)
	if !multiplexed {
		pause = 0
	}
	if wait == 0 {
		return 0, pause
	}
	defer p.held.Add(-1)
	if p.held.Add(1) > maxHeld {
		return 0, max(wait, pause)
	}
	began := time.Now()
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
	held = time.Since(began)
	return held, max(pause-held, 0)
}

// note never delays one client for another's sake. Of two that share a slot, the newcomer
// takes it unless the other has used half of its burst, and is otherwise not paced.
func (p *Pacer) note(client netip.Addr) (wait, pause time.Duration) {
	hash := maphash.Comparable(p.seed, clientaddr.Subnet(client, clientaddr.BitsV4, clientaddr.BitsV6).Addr().As16())
	now, s := time.Since(p.start), &p.slots[hash%slotCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != hash {
		if s.answers-now > answers.burst/2 {
			return 0, 0
		}
		s.client, s.answers, s.reads = hash, 0, 0
	}
	s.answers, wait = answers.take(s.answers, now)
	s.reads, pause = reads.take(s.reads, now)
	return wait, pause
}
