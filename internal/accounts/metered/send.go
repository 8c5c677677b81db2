package metered

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/stint/stint/internal/accounts/notices"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/core/quantity"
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

// A batch gathers the ops for a run of one writer's rows.
type batch struct {
	meter  *Meter
	writer string
	mark   int64 // as the ledger has it
	end    int64 // where the ops will move it
	ops    []ledger.Op
	lists  map[string]modelLists // by period
}

// opsPerRow is the most that one row adds, with the two that move the mark, and apart from one for each model.
const opsPerRow = 11

// add takes rows whose numbers start at first. It applies the batch whenever that is full.
func (b *batch) add(ctx context.Context, p part, first int64) error {
	m, id := b.meter, p.Period.id()
	used, termsOf, latestOf := usedTable+id, termsTable+id, latestTable+p.Period.Rule
	stored, err := m.get(ctx, termsOf, p.Keys...)
	if err != nil {
		return err
	}
	lists, err := b.listsFor(ctx, p)
	if err != nil {
		return err
	}
	var latest, strangers []string
	if slices.Contains(stored, "") {
		if strangers, err = m.get(ctx, strangersTable, id); err != nil {
			return err
		}
		if p.Period.isMonth() && slices.Contains(p.Customers, true) {
			if latest, err = m.get(ctx, latestOf, p.Keys...); err != nil {
				return err
			}
		}
	}
	var listed bool
	var added, uncounted int64 // new rows of strangers
	count := func() {
		if uncounted > 0 {
			b.ops, uncounted = append(b.ops, ledger.Add(strangersTable, id, uncounted)), 0
		}
	}
	for i, key := range p.Keys {
		if len(b.ops)+opsPerRow+len(p.modelsOf(i)) > ledger.MaxBatch {
			count()
			if err := b.apply(ctx); err != nil {
				return err
			}
		}
		t := decodeTerms(stored[i])
		t.limit = p.Limits[i]
		switch {
		case stored[i] != "":
		case p.Customers[i]:
			if latest != nil {
				t.from = b.follow(p.Period, latestOf, key, latest[i])
			}
			if t.from == 0 && !p.Period.Start.IsZero() { // the customer used nothing in the month before
				t.from = p.Period.Start.UnixMicro()
			}
		case number(strangers[0])+added < m.maxStrangers:
			added++
			uncounted++
		default:
			key, t.limit = OtherKey, NoLimit
		}
		if stored[i] == "" && !listed {
			b.ops, listed = append(b.ops, ledger.Put(periodsTable, id, p.Period.encode())), true
			if p.Period.Money {
				b.ops = append(b.ops, ledger.Put(moneyTable, p.Period.Rule, "1"))
			}
		}
		b.ops = append(b.ops, ledger.Add(used, key, p.Used[i]))
		b.ops = lists.appendOps(b.ops, id, key, p.modelsOf(i))
		if value := t.encode(); value != stored[i] {
			b.ops = append(b.ops, ledger.Put(termsOf, key, value))
		}
		b.end = first + int64(i) + 1
	}
	count()
	return nil
}

// follow notes a customer's new month. If the billing day has changed, the last month ran to
// its old end, which is inside this one. That is then where this one starts, and is returned.
func (b *batch) follow(p *Period, table, key, latest string) (from int64) {
	switch end, start := twoNumbers(latest); {
	case end > p.To.UnixMicro():
		return 0
	case end == p.To.UnixMicro():
		return start
	case end > p.From.UnixMicro():
		from = end
		b.ops = append(b.ops, ledger.Put(shortTable(p.Rule, time.UnixMicro(end)), key, strconv.FormatInt(p.To.UnixMicro(), 10)))
	}
	b.ops = append(b.ops, ledger.Put(table, key, fmt.Sprint(p.To.UnixMicro(), from)))
	return from
}

func (b *batch) apply(ctx context.Context) error {
	if len(b.ops) == 0 {
		return nil
	}
	var mark string
	if b.mark > 0 {
		mark = strconv.FormatInt(b.mark, 10)
	}
	ops := append([]ledger.Op{ledger.Expect(writersTable, b.writer, mark), ledger.Put(writersTable, b.writer, strconv.FormatInt(b.end, 10))}, b.ops...)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := b.meter.config.Ledger.Apply(ctx, ledger.Batch{Ops: ops}); err != nil {
		return err
	}
	b.mark, b.ops = b.end, b.ops[:0]
	return nil
}

// notice raises a notice for each threshold that a key's total has reached. It reads the
// totals after they are added to, so the node that adds last sees the usage of all. A limit
// of 0, as for a plan that runs on top-ups, has no shares to reach.
func (m *Meter) notice(ctx context.Context, p part) error {
	id := p.Period.id()
	totals, err := m.get(ctx, usedTable+id, p.Keys...)
	if err != nil {
		return err
	}
	var reached []notices.Notice
	var keys []string
	for i, key := range p.Keys {
		for _, percent := range p.Period.Notify {
			if used := number(totals[i]); p.Limits[i] > 0 && notices.Reached(used, p.Limits[i], percent) {
				keys = append(keys, key)
				reached = append(reached, notices.Notice{
					Rule: p.Period.Rule, Key: shown(key), Threshold: percent,
					Used: quantity.AmountOf(used, p.Period.Money), Limit: quantity.AmountOf(p.Limits[i], p.Period.Money), Money: p.Period.Money,
					From: p.Period.From, To: p.Period.To, At: m.config.Now().UTC().Truncate(time.Second),
				})
			}
		}
	}
	if len(reached) == 0 {
		return nil
	}
	stored, err := m.get(ctx, termsTable+id, keys...)
	if err != nil {
		return err
	}
	for i := range reached {
		reached[i].From = decodeTerms(stored[i]).start(p.Period)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return notices.Raise(ctx, m.config.Ledger, noticedTable+id, reached)
}
