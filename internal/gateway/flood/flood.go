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
// A held refusal occupies its HTTP/1.1 connection, or one of an HTTP/2 connection's streams, and
// delays nothing else. Two kinds of refusal escape that: one that finds no room to be held,
// and one whose stream the client resets at once. Past 1,000 of those a second, an HTTP/2
// connection should go unread for a while, though that delays its admitted requests too.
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
	// A client that hangs up sooner than shortestWait was not waiting for its answer. One that
	// hangs up later has a short deadline, and that paces it.
	shortestWait = 10 * time.Millisecond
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
// that took, and for how much longer the client's connection should not be read.
// If the refusal has to wait, Hold first calls beforeWait.
func (p *Pacer) Hold(ctx context.Context, client netip.Addr, multiplexed bool, beforeWait func()) (held, pause time.Duration) {
	wait := p.take(client, answers)
	if wait == 0 {
		return 0, 0
	}
	defer p.held.Add(-1)
	if p.held.Add(1) > maxHeld {
		pause = wait
	} else {
		beforeWait()
		began := time.Now()
		select {
		case <-time.After(wait):
			return time.Since(began), 0
		case <-ctx.Done():
			held = time.Since(began)
		}
	}
	if multiplexed && held < shortestWait {
		pause = max(pause, p.take(client, reads))
	}
	return held, pause
}

// take spends one of a client's tokens, and returns how long it must wait for that.
//
// It never delays one client for another's sake. Of two that share a slot, the newcomer
// takes it unless the other has used half of its burst, and is otherwise not paced.
func (p *Pacer) take(client netip.Addr, of pace) (wait time.Duration) {
	hash := maphash.Comparable(p.seed, clientaddr.Subnet(client, clientaddr.BitsV4, clientaddr.BitsV6).Addr().As16())
	now, s := time.Since(p.start), &p.slots[hash%slotCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != hash {
		if s.answers-now > answers.burst/2 {
			return 0
		}
		s.client, s.answers, s.reads = hash, 0, 0
	}
	full := &s.answers
	if of == reads {
		full = &s.reads
	}
	*full, wait = of.take(*full, now)
	return wait
}
