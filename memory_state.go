package stint

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/stint/stint/internal/core/algorithm"
	"github.com/stint/stint/internal/core/table"
)

// Saved state is stateMagic, a version byte, the table's snapshot, the records,
// and a CRC-32C of all that. A record is its kind, key and value, each after
// its length, then its expiry in Unix microseconds, then the microseconds that it had
// left; all numbers are varints. Version 1 lacks the last, and the table's groups.
const (
	stateMagic   = "stint state\n"
	stateVersion = 2
)

// The reasons for which [MemoryStore.Restore] rejects saved state.
var (
	ErrStateDamaged = errors.New("stint: the saved state is damaged")
	ErrStateTooNew  = errors.New("stint: the saved state is from a later version of Stint")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Save writes all usage and records while decisions go on. Concurrency slots
// are left out, as their requests end with the process. Keys are saved as
// hashes, with the hash's seed, so do not let callers read the result.
func (m *MemoryStore) Save(w io.Writer) error {
	sum := crc32.New(castagnoli)
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), 64<<10) // remembers its first error
	_, _ = out.Write(append([]byte(stateMagic), stateVersion))
	if err := m.table.Load().Save(out, m.ticks()); err != nil {
		return err
	}
	for kind, records := range m.allRecords() {
		now := m.Now()
		for _, r := range records.set.List(now) {
			_, _ = out.Write(appendRecord(out.AvailableBuffer(), kind, r, records.set.Left(r, now)))
		}
	}
	if m.diverted.Load() != nil {
		_, _ = out.Write(m.balances.appendRecords(nil))
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

func appendRecord(buf []byte, kind string, r Record, left time.Duration) []byte {
	for _, text := range []string{kind, r.Key, r.Value} {
		buf = append(binary.AppendUvarint(buf, uint64(len(text))), text...)
	}
	buf = binary.AppendUvarint(buf, uint64(r.Expires.UnixMicro()))
	return binary.AppendUvarint(buf, uint64(left.Microseconds()))
}

// Restore replaces the store's usage with what [MemoryStore.Save] wrote, less
// what has expired since, and adds the saved records. Call it before the first
// decision. After an error the store is as it was. If the clock has stepped back
// since the save, nothing lasts longer for it.
func (m *MemoryStore) Restore(r io.Reader) error {
	now := m.Now()
	t, kinds, err := readState(bufio.NewReaderSize(r, 64<<10), m.maxKeys, now)
	if err != nil {
		return err
	}
	m.rewindTo.Store(now.UnixMicro())
	m.latest.Store(now.UnixMicro())
	raise(&m.lastReset, now.UnixMicro())
	m.table.Store(t)
	m.balances.restore(kinds[balancesKind])
	delete(kinds, balancesKind)
	for kind, records := range kinds {
		for _, record := range records {
			_ = m.recordsOf(kind).set.Put(record, now) // they fitted when they were saved
		}
		m.recordsOf(kind).set.Announce()
	}
	if m.clock == nil {
		m.scheduleSweep()
	}
	return nil
}

// readState streams the keys, so that a restart needs no more memory than serving did.
func readState(r io.Reader, maxKeys int, now time.Time) (t *table.Table, kinds map[string][]Record, err error) {
	sum := crc32.New(castagnoli)
	summed := io.TeeReader(r, sum)
	head, err := io.ReadAll(io.LimitReader(summed, int64(len(stateMagic)+1)))
	if err != nil {
		return nil, nil, err
	}
	version, ok := bytes.CutPrefix(head, []byte(stateMagic))
	if !ok || len(version) == 0 {
		return nil, nil, fmt.Errorf("%w: it does not start as saved state does", ErrStateDamaged)
	}
	known := 1 <= version[0] && version[0] <= stateVersion
	if known {
		t, err = table.Load(summed, version[0], maxKeys, algorithm.MaxLate, now.UnixMicro())
		if errors.Is(err, table.ErrDamaged) {
			err = fmt.Errorf("%w: %w", ErrStateDamaged, err)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	rest, err := io.ReadAll(r)
	if err != nil {
		return nil, nil, err
	}
	end := len(rest) - crc32.Size
	if end < 0 || crc32.Update(sum.Sum32(), castagnoli, rest[:end]) != binary.BigEndian.Uint32(rest[end:]) {
		return nil, nil, fmt.Errorf("%w: its checksum does not match", ErrStateDamaged)
	}
	if !known {
		return nil, nil, fmt.Errorf("%w: it has format %d, and this one reads up to %d", ErrStateTooNew, version[0], stateVersion)
	}
	kinds, ok = readRecords(rest[:end], version[0], now.UnixMicro())
	if !ok {
		return nil, nil, fmt.Errorf("%w: a record is cut short", ErrStateDamaged)
	}
	return t, kinds, nil
}

func readRecords(data []byte, version byte, now int64) (kinds map[string][]Record, ok bool) {
	kinds = map[string][]Record{}
	for len(data) > 0 {
		var texts [3]string
		for i := range texts {
			size, n := binary.Uvarint(data)
			if n <= 0 || size > uint64(len(data)-n) {
				return nil, false
			}
			texts[i], data = string(data[n:n+int(size)]), data[n+int(size):]
		}
		expires, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, false
		}
		data = data[n:]
		if version >= 2 {
			left, n := binary.Uvarint(data)
			if n <= 0 {
				return nil, false
			}
			data, expires = data[n:], min(expires, uint64(now)+left)
		}
		kinds[texts[0]] = append(kinds[texts[0]], Record{Key: texts[1], Value: texts[2], Expires: time.UnixMicro(int64(expires))})
	}
	return kinds, true
}
