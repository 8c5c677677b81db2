package table

import (
	"slices"
	"sync"
	"sync/atomic"
)

// shard is one linear-probing array. Methods that end in Locked need mu, unless
// the table is still being loaded.
type shard struct {
	mu    sync.Mutex
	table *Table
	slots *atomic.Pointer[[]Slot]
	keys  int
	// floor is the latest time at which idle keys were dropped. A caller that
	// read the clock earlier must not take a dropped key for a fresh one.
	floor int64
	// lists holds the listed keys' entries, at the index in the slot's Credit.
	lists [][]Entry
	free  []int
}

// readLocked locks a key's slot and fills in its state, if the key is there.
// It returns the time to decide at, as [Table.Lock] does.
func (s *shard) readLocked(k *Key, now int64) int64 {
	slots := *s.slots.Load()
	i, found := find(slots, wordOf(k.Hash, k.Listed))
	if !found {
		k.State = State{}
		return max(now, s.floor)
	}
	k.slot = &slots[i]
	if k.Listed { // the fast path never takes its slot, so mu is lock enough
		k.State = k.slot.State()
		k.Entries, k.State.Credit = s.lists[k.State.Credit], 0
	} else {
		k.slot.lock()
		k.State = k.slot.State()
	}
	return now
}

// release writes a key to its slot if it has changed, and unlocks the slot. It
// returns the key's growth in size. Only a listed key needs mu.
func (s *shard) release(k *Key) (growth int) {
	switch {
	case !k.Listed:
		if k.Changed {
			k.slot.Set(k.State, k.Weight)
		}
		k.slot.Unlock()
	case k.Changed:
		index := k.slot.credit()
		growth = sizeOf(k.Entries) - sizeOf(s.lists[index])
		s.lists[index] = k.Entries
		k.slot.Set(State{At: k.State.At, Used: k.State.Used, Credit: index, Expires: k.State.Expires}, k.Weight)
		if growth != 0 {
			s.table.grow(groupOf(k.slot.word.Load()), growth)
		}
	}
	return growth
}

// insertLocked adds a key that is not there, and returns its size.
func (s *shard) insertLocked(k *Key, now int64) int {
	if crowded(s.keys+1, len(*s.slots.Load())) {
		s.rebuildLocked(now)
	}
	var p packed
	p.Set(k.State, k.Weight)
	group := s.table.groupFor(k)
	s.placeLocked(*s.slots.Load(), wordOf(k.Hash, k.Listed)|group.bits(), p, k.Entries)
	s.table.grow(group, sizeOf(k.Entries))
	return sizeOf(k.Entries)
}

func (s *shard) placeLocked(slots []Slot, word uint64, p packed, entries []Entry) {
	if word&listed != 0 {
		if len(s.free) == 0 {
			s.free, s.lists = append(s.free, len(s.lists)), append(s.lists, nil)
		}
		index := s.free[len(s.free)-1]
		s.free, s.lists[index] = s.free[:len(s.free)-1], entries
		p.setCredit(index)
	}
	i, _ := find(slots, word)
	slots[i].packed = p
	slots[i].word.Store(word)
	s.keys++
}

// removeLocked empties a locked slot, and moves up the run behind it so that no
// look-up has to step over a gap.
func (s *shard) removeLocked(slots []Slot, hole int) {
	size := 1
	if slots[hole].word.Load()&listed != 0 {
		index := int(slots[hole].credit())
		size = sizeOf(s.lists[index])
		s.lists[index], s.free = nil, append(s.free, index)
	}
	s.keys--
	s.table.size.Add(int64(-size))
	s.table.grow(groupOf(slots[hole].word.Load()), -size)

	n := len(slots)
	for i := next(hole, n); slots[i].word.Load() != 0; i = next(i, n) {
		if from := home(slots[i].word.Load(), n); (i-from+n)%n >= (i-hole+n)%n {
			word := slots[i].lock()
			slots[hole].packed = slots[i].packed
			slots[hole].word.Store(word)
			hole = i
		}
	}
	slots[hole].word.Store(0)
}

// rebuildLocked moves the keys that are not idle to an array that fits them. The old
// slots stay locked for good, which sends their late readers to the mutex.
func (s *shard) rebuildLocked(now int64) {
	old, oldLists, live := *s.slots.Load(), s.lists, 0
	for i := range old {
		if old[i].word.Load() != 0 {
			old[i].lock()
			if !s.idle(&old[i], now) {
				live++
			}
		}
	}
	slots, dropped := newSlots(live+1), 0
	s.keys, s.lists, s.free = 0, nil, nil
	for i := range old {
		word := old[i].word.Load() &^ locked
		var entries []Entry
		if word&listed != 0 {
			entries = oldLists[old[i].credit()]
		}
		switch {
		case word == 0:
		case s.idle(&old[i], now):
			dropped += sizeOf(entries)
			s.table.grow(groupOf(word), -sizeOf(entries))
			s.floor = max(s.floor, now)
		default:
			s.placeLocked(slots, word, old[i].packed, entries)
		}
	}
	s.slots.Store(&slots)
	s.table.size.Add(int64(-dropped))
}

func (s *shard) idle(slot *Slot, now int64) bool { return slot.expires()*1000+s.table.grace <= now }

// sizeOf counts a slot and each entry. A list's header and first entry take as
// much memory as the slot does. A long list is rounded up to whole blocks, so that
// most decisions on it leave the table's shared counters alone: see bench/memory.
func sizeOf(entries []Entry) int {
	const long, block = 128, 16
	if len(entries) > long {
		return 1 + (len(entries)+block-1)&^(block-1)
	}
	return 1 + len(entries)
}

// A small shard is kept sparse, so that most keys are in their home slot. From
// sparseKeys on it is 62 to 80% full, which is 40 to 52 bytes a key.
const sparseKeys = 128

func crowded(keys, slots int) bool {
	if slots < 2*sparseKeys {
		return 3*keys > slots
	}
	return 5*keys > 4*slots
}

func newSlots(keys int) []Slot {
	const page = 8192 / 32
	n := max(keys*3/2, min(keys*6, 2*sparseKeys))
	if n > 4*page { // the allocator would round up to whole pages
		n = (n + page/4) / page * page
	}
	slots := slices.Grow([]Slot(nil), n)
	return slots[:cap(slots)]
}
