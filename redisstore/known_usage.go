package redisstore

import (
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/algorithm"
)

const (
	// Each limit has a table of up to knownPerLimit keys. When there are many limits they
	// divide knownKeys equally.
	knownPerLimit = 1 << 16
	knownKeys     = 1 << 18
	knownLimits   = 4096
	knownShards   = 16
	// A new key in a full table replaces the least used of this many, if it has used more.
	knownSample = 4
)

// knownUsage is what Redis last told this node about each key. A share in an outage starts
// from it, and it is given back to a Redis that has lost its data.
//
// Each limit has its own table, so a flood of keys under one rule cannot push out another's.
// Within a table the keys that have used the least go first.
type knownUsage struct {
	clock  *clock
	tables atomic.Pointer[map[string]*knownTable] // by the limit's ID; copied to change it
	mu     sync.Mutex                             // for changes to tables
}

type knownTable [knownShards]knownShard

type knownShard struct {
	mu   sync.Mutex
	keys map[subject]knownKey
}

// A knownKey is one key's entry.
type knownKey struct {
	reading
	// higher is an earlier reading with more usage. A Redis that has just lost its data answers
	// as if every key were fresh, so it is kept until Redis is seen to have lost nothing.
	higher   *drop
	shared   bool  // the fallback's share has been started from the reading
	refunded int64 // the part of the reading that has been refunded during an outage
}

// A reading is a key's usage at one moment.
type reading struct {
	limit    stint.Limit
	used     int64
	at       int64 // by Redis's clock
	received int64 // on the steady clock
	lasts    int64 // how long until the key is fresh
}

// A drop is a reading, with the steady time at which a lower one replaced it.
type drop struct {
	reading
	replaced int64
}

// left is how long the reading still counts at a steady time.
func (r *reading) left(now int64) int64 { return r.lasts - max(now-r.received, 0) }

// usedAt is the most of the reading that can still count at a steady time.
func (r *reading) usedAt(now int64) int64 {
	left := r.left(now)
	if left <= 0 || r.used == 0 {
		return 0
	}
	config := r.limit.Config()
	periods := float64(left-1) / float64(config.Rate.Period.Microseconds()) // a wait is rounded up to a tick
	switch kind := kindOf(config.Algorithm); {
	case kind <= algorithm.LeakyBucket:
		return int64(min(math.Ceil(periods*float64(config.Rate.Count)), algorithm.MaxUsed))
	case kind == algorithm.SlidingWindow: // all of it fades over the last slice, if not before
		return int64(math.Ceil(min(periods*float64(config.Segments), 1) * float64(r.used)))
	}
	return r.used
}

// weight is the part of the limit that was used, or 0 once the key is fresh.
func (r *reading) weight(now int64) float64 {
	if r.left(now) <= 0 {
		return 0
	}
	return float64(r.used) / float64(r.limit.Capacity())
}

func (k *knownUsage) init(c *clock) {
	k.clock = c
	k.tables.Store(&map[string]*knownTable{})
}

// shardOf returns nil if the usage's limit has no table, and is not to have one.
func (k *knownUsage) shardOf(u *usage, create bool) *knownShard {
	table := (*k.tables.Load())[u.id]
	if table == nil && create && len(*k.tables.Load()) < knownLimits {
		k.mu.Lock()
		defer k.mu.Unlock()
		tables := maps.Clone(*k.tables.Load())
		if tables[u.id] == nil {
			tables[u.id] = new(knownTable)
		}
		table = tables[u.id]
		k.tables.Store(&tables)
	}
	if table == nil {
		return nil
	}
	return &table[u.subject[0]%knownShards]
}

// shardSize is the most keys that a shard may now hold.
func (k *knownUsage) shardSize() int {
	return min(knownPerLimit, knownKeys/max(len(*k.tables.Load()), 1)) / knownShards
}

// learn notes a verdict that Redis gave between two steady times. Redis was last seen to have
// lost nothing at the steady time intact. It reports a fall in usage that suggests a loss.
func (k *knownUsage) learn(t *task, sent, received, intact int64) (suspect bool) {
	v, capacity := &t.Verdict, t.Limit.Capacity()
	if t.kind == algorithm.Concurrency || capacity == 0 {
		return false
	}
	remaining := v.Remaining - v.TopUpsLeft
	next := knownKey{reading: reading{t.Limit, capacity - remaining, v.At, received, v.ResetAfter.Microseconds()}}
	shard := k.shardOf(&t.usage, next.used > 0)
	if shard == nil {
		return false
	}
	shard.mu.Lock()
	defer shard.mu.Unlock()
	old, found := shard.keys[t.usage.subject]
	if !found {
		shard.addLocked(t.usage.subject, next, k.shardSize())
		return false
	}
	overlapped := sent < old.received // so the replies may have been read in either order
	if overlapped && (next.at < old.at || next.at == old.at && next.used < old.used && !t.isRefundOrReset()) {
		return false
	}
	if remaining == 0 && next.used < old.used { // a smaller plan cannot see all the usage
		next.used = max(next.used, old.usedAt(received))
	}
	if old.higher != nil && old.higher.replaced >= intact {
		next.higher = old.higher
	}
	switch {
	case t.isRefundOrReset():
		next.higher = nil
	case next.used < old.used && (next.higher == nil || next.higher.used < old.used) && next.used < old.usedAt(received):
		next.higher = &drop{old.reading, received}
		suspect = next.used <= old.used/2 && old.left(received) > time.Minute.Microseconds()
	}
	shard.keys[t.usage.subject] = next
	return suspect
}

// add is for a saved entry. It leaves a key that Redis has spoken of since.
func (k *knownUsage) add(u *usage, entry knownKey) {
	shard := k.shardOf(u, true)
	if shard == nil {
		return
	}
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if _, found := shard.keys[u.subject]; !found {
		shard.addLocked(u.subject, entry, k.shardSize())
	}
}

func (s *knownShard) addLocked(key subject, entry knownKey, size int) {
	if entry.used == 0 {
		return
	}
	if len(s.keys) >= size {
		victim, least, sampled := key, entry.weight(entry.received), 0
		for other, old := range s.keys { // from a random place
			if weight := old.weight(entry.received); weight < least {
				victim, least = other, weight
			}
			sampled++
			if sampled == knownSample {
				break
			}
		}
		if victim == key {
			return
		}
		delete(s.keys, victim)
	}
	if s.keys == nil {
		s.keys = map[subject]knownKey{}
	}
	s.keys[key] = entry
}

// update lets change alter a key's entry, if it has one.
func (k *knownUsage) update(u *usage, change func(*knownKey)) {
	shard := k.shardOf(u, false)
	if shard == nil {
		return
	}
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if entry, found := shard.keys[u.subject]; found {
		change(&entry)
		shard.keys[u.subject] = entry
	}
}

// updateAll lets change alter every entry.
func (k *knownUsage) updateAll(change func(*usage, *knownKey)) {
	var u usage
	var entry knownKey
	for id, table := range *k.tables.Load() {
		for i := range table {
			shard := &table[i]
			shard.mu.Lock()
			for key := range shard.keys {
				u, entry = usage{id, key}, shard.keys[key]
				change(&u, &entry)
				shard.keys[key] = entry
			}
			shard.mu.Unlock()
		}
	}
}

// sweep drops the keys that are fresh again, and then the empty tables. It also shrinks the
// tables that filled when there were fewer limits.
func (k *knownUsage) sweep() {
	now, size := k.clock.steady(), k.shardSize()
	for id, table := range *k.tables.Load() {
		keys := 0
		for i := range table {
			keys += table[i].sweep(now, size)
		}
		if keys == 0 {
			k.mu.Lock()
			tables := maps.Clone(*k.tables.Load())
			delete(tables, id)
			k.tables.Store(&tables)
			k.mu.Unlock()
		}
	}
}

// sweep returns how many keys are left.
func (s *knownShard) sweep(now int64, size int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.keys
	s.keys = nil // a map does not shrink
	for key, entry := range old {
		if entry.left(now) > 0 {
			s.addLocked(key, entry, size)
		}
	}
	return len(s.keys)
}
