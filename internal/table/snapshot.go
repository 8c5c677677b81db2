package table

import (
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
)

// A snapshot is the seed, then for each shard a 4-byte count of keys and those
// keys. A key is its slot's four words; if it is listed, a word that counts its
// entries and two words for each follow. Numbers are little-endian.

// ErrDamaged says that a snapshot ends early or holds what no table does.
var ErrDamaged = errors.New("the keys are cut short or out of range")

var le = binary.LittleEndian

// Save writes the keys that have not expired. It holds one shard at a time, and
// never while it writes, so decisions go on.
func (t *Table) Save(w io.Writer, now int64) error {
	if _, err := w.Write(t.seed[:]); err != nil {
		return err
	}
	var buf []byte
	for i := range t.shards {
		buf = t.shards[i].appendTo(buf[:0], now)
		if _, err := w.Write(buf); err != nil {
			return err
		}
	}
	return nil
}

func (s *shard) appendTo(buf []byte, now int64) []byte {
	// Allocating under the mutex could stall its waiters behind the collector.
	if need := 4 + 32*len(*s.slots.Load()); cap(buf) < need {
		buf = make([]byte, 0, 2*need)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	buf = le.AppendUint32(buf, 0)
	slots, count := *s.slots.Load(), uint32(0)
	for i := range slots {
		if slots[i].word.Load() == 0 {
			continue
		}
		word := slots[i].lock()
		p := slots[i].packed
		slots[i].Unlock()
		if expires := p.expires(); expires == Forever || expires*1000 <= now {
			continue
		}
		count++
		buf = le.AppendUint64(le.AppendUint64(le.AppendUint64(le.AppendUint64(buf, word), p.a), p.b), p.c)
		if word&listed != 0 {
			entries := s.lists[p.credit()]
			buf = le.AppendUint64(buf, uint64(len(entries)))
			for _, e := range entries {
				buf = le.AppendUint64(le.AppendUint64(buf, uint64(e.Mark)), uint64(e.Total))
			}
		}
	}
	le.PutUint32(buf, count)
	return buf
}

// Load makes a table from the snapshot at the start of data, and returns what
// follows it. Keys past maxSize are evicted as usual.
func Load(data []byte, maxSize int, grace, now int64) (*Table, []byte, error) {
	if len(data) < len(Seed{}) {
		return nil, nil, ErrDamaged
	}
	t := New(Seed(data), maxSize, grace)
	data = data[len(Seed{}):]
	for i := range t.shards {
		var ok bool
		if data, ok = t.shards[i].load(data, now); !ok {
			return nil, nil, ErrDamaged
		}
	}
	t.evict(now)
	return t, data, nil
}

func (s *shard) load(data []byte, now int64) (rest []byte, ok bool) {
	if len(data) < 4 || uint64(le.Uint32(data)) > uint64(len(data)/32) {
		return nil, false
	}
	count := int(le.Uint32(data))
	data = data[4:]
	slots := newSlots(count + 1)
	s.slots.Store(&slots)
	for range count {
		if len(data) < 32 {
			return nil, false
		}
		word, p := le.Uint64(data), packed{le.Uint64(data[8:]), le.Uint64(data[16:]), le.Uint64(data[24:])}
		data = data[32:]
		var entries []Entry
		if word&listed != 0 {
			if entries, data = readEntries(data); entries == nil {
				return nil, false
			}
		}
		if _, twice := find(slots, word); twice || uint8(word)&^listed != occupied {
			return nil, false
		}
		if p.expires()*1000 > now {
			s.place(slots, word, p, entries)
			s.table.size.Add(int64(sizeOf(entries)))
		}
	}
	return data, true
}

// readEntries returns nil if data does not start with a list.
func readEntries(data []byte) (entries []Entry, rest []byte) {
	if len(data) < 8 {
		return nil, nil
	}
	over, size := bits.Mul64(le.Uint64(data), 16)
	if data = data[8:]; over != 0 || size == 0 || size > uint64(len(data)) {
		return nil, nil
	}
	entries = make([]Entry, size/16)
	for i := range entries {
		entries[i] = Entry{Mark: int64(le.Uint64(data[16*i:])), Total: int64(le.Uint64(data[16*i+8:]))}
	}
	return entries, data[size:]
}
