package stint

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/algorithm"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/core/table"
)

const defaultMaxKeys = 4_000_000

// sweepEvery is how often idle keys are dropped, while there are keys.
const sweepEvery = 10 * time.Second

// MemoryConfig configures a [MemoryStore]. The zero value works.
type MemoryConfig struct {
	// MaxKeys bounds memory, at about 50 bytes a key; each entry of a sliding
	// or concurrency limit counts as about one more. Idle keys go first, which changes
	// no decision. After them go the least-used keys of the limit that is being
	// flooded, so a flood frees neither an exhausted key nor another limit's.
	// The default is 4,000,000.
	MaxKeys int

	// Clock replaces the real time, for tests and replays. It must give times
	// from 1970 to 2155. The store then starts no timer, and drops idle keys
	// only as it needs room. [Limiter.Wait] polls the clock, and returns soon
	// after it is moved far enough. Contexts still expire in real time.
	Clock func() time.Time

	// Ledger keeps accounts, API keys and metered usage. Open one with package
	// ledgerfile, and close it after the store. By default they are in memory, and
	// end with the process: Save does not write them.
	Ledger Ledger
}

// A Ledger is the part of a store that never expires. Only Stint implements it.
type Ledger = ledger.Ledger

// MemoryStore is the [Store] of one process. It grows with use, and shrinks by
// itself as keys go idle.
//
// Its clock is monotonic, so limits go on refilling when the wall clock steps
// back. It follows the wall clock forward, as after a suspend, within 10 seconds,
// and back again if that step is undone. Usage that is then dated in the future, or is
// restored so, counts as just spent.
type MemoryStore struct {
	private
	table    atomic.Pointer[table.Table] // replaced only by Restore
	diverted atomic.Pointer[diversion]
	start    time.Time
	base     atomic.Int64 // start, in Unix microseconds
	clock    func() time.Time
	maxKeys  int
	balances balances

	rewindTo atomic.Int64 // the time of the last Restore or step back, or 0
	latest   atomic.Int64 // the furthest that a replaced clock has been since then

	sweeping atomic.Bool
	mu       sync.Mutex
	sweeper  *time.Timer
	closed   bool
	records  map[string]*memoryRecords

	givenBack givenBack
	lastReset atomic.Int64 // no key has been reset later than this
}

// MemoryStats is a reading of a [MemoryStore].
type MemoryStats struct {
	// Keys is what counts against MaxKeys now.
	Keys    int
	MaxKeys int
	// Evicted is how many keys have lost their usage because the store was full.
	Evicted uint64
}

// NewMemoryStore makes an empty store.
func NewMemoryStore(config MemoryConfig) *MemoryStore {
	m := &MemoryStore{start: time.Now(), clock: config.Clock, maxKeys: config.MaxKeys, records: map[string]*memoryRecords{}}
	if m.maxKeys <= 0 {
		m.maxKeys = defaultMaxKeys
	}
	if config.Ledger == nil {
		config.Ledger = ledger.NewMemory()
	}
	m.private = hidden.Hide((*privateMemory)(m), config.Ledger)
	m.base.Store(m.start.UnixMicro())
	var seed table.Seed
	_, _ = rand.Read(seed[:]) // never fails
	m.table.Store(table.New(seed, m.maxKeys, algorithm.MaxLate))
	return m
}

// Decide implements [Store]. It never waits, so it ignores ctx.
func (m *MemoryStore) Decide(_ context.Context, ops []Op) error {
	now := m.ticks()
	if now < 0 || now > algorithm.MaxTime {
		return fmt.Errorf("stint: the clock says %v; use a time from 1970 to 2155", time.UnixMicro(now).UTC())
	}
	if m.clock != nil {
		raise(&m.latest, now)
	}
	if m.decide(ops, now) && m.clock == nil && !m.sweeping.Load() {
		m.scheduleSweep()
	}
	return nil
}

// raise sets v to at least n.
func raise(v *atomic.Int64, n int64) {
	for old := v.Load(); old < n && !v.CompareAndSwap(old, n); {
		old = v.Load()
	}
}

// Now implements [Store].
func (m *MemoryStore) Now() time.Time { return time.UnixMicro(m.ticks()) }

// Stats reads the store's size.
func (m *MemoryStore) Stats() MemoryStats {
	t := m.table.Load()
	return MemoryStats{Keys: t.Size(), MaxKeys: m.maxKeys, Evicted: t.Evicted()}
}

// Close stops the sweeping of idle keys. The store still decides, and can be saved.
func (m *MemoryStore) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	if m.sweeper != nil {
		m.sweeper.Stop()
	}
	return nil
}

func (m *MemoryStore) ticks() int64 {
	if m.clock != nil {
		return m.clock().UnixMicro()
	}
	return m.realTicks()
}

// realTicks reads only the monotonic clock, which is half the cost of time.Now.
func (m *MemoryStore) realTicks() int64 {
	return m.base.Load() + int64(uint64(time.Since(m.start))/1000)
}

// scheduleSweep uses a timer instead of a goroutine, so that a store that is never
// closed is collected once its keys have gone idle.
func (m *MemoryStore) scheduleSweep() {
	wasSweeping := m.sweeping.Swap(true)
	if wasSweeping {
		return
	}
	m.followWallClock()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.sweeper = time.AfterFunc(sweepEvery, func() {
		t := m.table.Load()
		t.Sweep(m.realTicks())
		m.sweeping.Store(false)
		if t.Size() > 0 {
			m.scheduleSweep()
		}
	})
}

// followWallClock moves the store's time to the wall clock's, but never to before where the
// monotonic clock alone would have it. So it goes back only to undo a step forward.
func (m *MemoryStore) followWallClock() {
	wall := time.Now()
	base := max(wall.UnixMicro()-wall.Sub(m.start).Microseconds(), m.start.UnixMicro())
	switch step := time.Duration(base-m.base.Load()) * Tick; {
	case step > time.Second:
		m.base.Store(base)
	case step < -time.Second:
		now := m.Now().Add(step)
		m.rewindTo.Store(now.UnixMicro())
		m.base.Store(base)
		m.table.Load().Sweep(now.UnixMicro())
		for _, records := range m.allRecords() {
			records.set.Rewind(now)
			records.set.Announce()
		}
	}
}
