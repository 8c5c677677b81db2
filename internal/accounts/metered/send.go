package metered

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/stint/stint/internal/core/ledger"
)

// send brings the ledger up to date with each flush, in memory or in the spool.
func (m *Meter) send(ctx context.Context) error {
	select {
	case m.sending <- struct{}{}:
		defer func() { <-m.sending }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		// A conflict says that a mark has moved: another process sent the rows, or Redis failed over.
		if err := m.sendAll(ctx); !errors.Is(err, ledger.ErrConflict) {
			return err
		}
	}
}

func (m *Meter) sendAll(ctx context.Context) error {
	s := m.spool.Load()
	m.sealing.Lock() // or a flush could be seen in one place while an earlier one is missed in the other
	names := s.list()
	m.holding.Lock()
	held := maps.Clone(m.held)
	m.holding.Unlock()
	m.sealing.Unlock()
	names = slices.AppendSeq(names, maps.Keys(held))
	slices.Sort(names)
	names = slices.Compact(names)

	maps.DeleteFunc(m.unconfirmed, func(name string, _ flushEnd) bool {
		_, listed := slices.BinarySearch(names, name)
		return !listed // another process has removed it
	})

	wasAtRisk := len(names) > 0 && m.config.Ledger.MayLoseWrites(ctx) // before any mark is read, which might be from a primary that is then replaced
	marks := map[string]int64{}
	for _, name := range names {
		if sent, kept := m.unconfirmed[name]; kept && wasAtRisk {
			switch mark, err := m.markOf(ctx, sent.writer, marks); {
			case err != nil:
				return err
			case mark >= sent.end:
				continue
			}
		}
		delete(m.unconfirmed, name)
		f := held[name]
		if f == nil {
			var err error
			switch f, err = s.read(name); {
			case errors.Is(err, fs.ErrNotExist): // another process has sent it
				continue
			case errors.Is(err, errFormat):
				m.config.Log.Error("cannot record a file of metered usage", "error", err)
				continue
			case err != nil:
				return err
			}
		}
		if err := m.sendFlush(ctx, f, marks); err != nil {
			return err
		}
		switch {
		case !f.spooled || !f.sent.IsZero(): // it has no file
		case wasAtRisk || m.config.Ledger.MayLoseWrites(ctx):
			m.unconfirmed[name] = flushEnd{f.Writer, f.First + int64(f.rows())}
			m.release(name)
			continue
		default:
			s.remove(name)
		}
		m.noteSent(name, f)
	}
	if s != nil {
		m.trimCopies(s, names)
	}
	return nil
}

// trimCopies removes the oldest files that have been sent, while there are too many. The names are in order.
func (m *Meter) trimCopies(s *spool, names []string) {
	for _, name := range names {
		if len(m.unconfirmed) <= m.maxCopies && s.backlog.Load() <= m.maxCopyBytes {
			break
		}
		if _, sent := m.unconfirmed[name]; sent {
			s.remove(name)
			delete(m.unconfirmed, name)
		}
	}
	if len(m.unconfirmed) == 0 {
		s.backlog.Store(0)
	}
}

// A flushEnd is where a flush moves its writer's mark to.
type flushEnd struct {
	writer string
	end    int64
}

// release leaves a flush to its file.
func (m *Meter) release(name string) {
	m.holding.Lock()
	defer m.holding.Unlock()
	delete(m.held, name)
}

// markOf reads a writer's mark once for each send.
func (m *Meter) markOf(ctx context.Context, writer string, marks map[string]int64) (int64, error) {
	if _, known := marks[writer]; !known {
		values, err := m.get(ctx, writersTable, writer)
		if err != nil {
			return 0, err
		}
		marks[writer] = number(values[0])
	}
	return marks[writer], nil
}

func (m *Meter) noteSent(name string, f *flush) {
	all, _ := m.heldRows()
	m.holding.Lock()
	defer m.holding.Unlock()
	if f.sent.IsZero() {
		f.sent = time.Now()
	}
	if time.Since(f.sent) > resendFor || all > maxHeld/2 {
		delete(m.held, name)
	}
}

// sendFlush adds the rows that are past the writer's mark, and raises their notices.
func (m *Meter) sendFlush(ctx context.Context, f *flush, marks map[string]int64) error {
	mark, err := m.markOf(ctx, f.Writer, marks)
	if err != nil {
		return err
	}
	b := batch{meter: m, writer: f.Writer, mark: mark, lists: map[string]modelLists{}}
	if b.mark >= f.First+int64(f.rows()) && !f.sent.IsZero() {
		return nil
	}
	parts, err := m.place(ctx, f.Parts)
	if err != nil {
		return err
	}
	first := f.First
	for _, p := range parts {
		if from := int(max(b.mark-first, 0)); from < len(p.Keys) {
			if err := b.add(ctx, p.slice(from, len(p.Keys)), first+int64(from)); err != nil {
				return err
			}
		}
		first += int64(len(p.Keys))
	}
	if err := b.apply(ctx); err != nil {
		return err
	}
	marks[f.Writer] = b.mark
	for _, p := range parts {
		if len(p.Period.Notify) > 0 {
			if err := m.notice(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Meter) get(ctx context.Context, table string, keys ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return m.config.Ledger.Get(ctx, table, keys...)
}
