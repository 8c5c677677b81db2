// Package recent keeps a sample of the last minute's requests, to tell an operator
// how many of them a temporary rule would have met. It holds no credential.
//
// The minute is cut into 12 slices, and each keeps up to 1,024 requests. A request
// draws a rank: 0 with a chance of a half, 1 with a quarter, and so on. A slice keeps
// the requests whose rank reaches its level. When it is full the level rises, which
// drops half of them, and each that stays then stands for twice as many.
//
// So up to 200 requests a second all are kept. A slice starts near the level that the one
// before it needed, so in a lasting flood most requests cost one atomic load.
package recent

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
)

// TurnEvery is how often to call [Sample.Turn].
const TurnEvery = time.Minute / slicesEach

const (
	slicesEach = 12
	sliceSize  = 1024
)

// A Sample is the last minute's requests. The zero value is empty, and it is safe for concurrent use.
type Sample struct {
	level atomic.Int32 // that of the slice under way, to read with no lock

	mu     sync.Mutex
	slices [slicesEach]slice // the first is under way
}

type slice struct {
	level    int32
	requests []*request
}

// Observe may keep an event's request. Draw is a random number, which gives its rank.
func (s *Sample) Observe(e *stint.Event, draw uint32) {
	if e.Kind != stint.EventDecision {
		return
	}
	if rank := int32(bits.TrailingZeros32(draw)); rank >= s.level.Load() {
		s.add(keep(e, rank))
	}
}

func (s *Sample) add(r *request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := &s.slices[0]
	for len(current.requests) == sliceSize && r.rank >= current.level {
		current.level++
		current.requests = slices.DeleteFunc(current.requests, func(r *request) bool { return r.rank < current.level })
		s.level.Store(current.level)
	}
	if r.rank >= current.level {
		current.requests = append(current.requests, r)
	}
}

// Turn starts a new slice, and forgets the oldest.
func (s *Sample) Turn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := uint(len(s.slices[0].requests)) << s.slices[0].level
	level := int32(bits.Len(seen / (2 * sliceSize)))
	copy(s.slices[1:], s.slices[:])
	s.slices[0] = slice{level: level}
	s.level.Store(level)
}

// snapshot lets a count go on with no lock held. A slice that has ended never changes.
func (s *Sample) snapshot() [slicesEach]slice {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.slices
	all[0].requests = slices.Clone(all[0].requests)
	return all
}
