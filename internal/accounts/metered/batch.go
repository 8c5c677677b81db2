package metered

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stint/stint/internal/core/ledger"
)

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
