package metered

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/core/quantity"
)

// MaxPage is the most rows in one [Page], and the default.
const MaxPage = 10_000

// ErrQuery marks an error that comes from a [Query], and not from the ledger.
var ErrQuery = errors.New("the query is not valid")

type queryError string

func (e queryError) Error() string { return string(e) }
func (queryError) Unwrap() error   { return ErrQuery }

// A Query asks for one page of a rule's usage.
type Query struct {
	Rule string
	// Period is "current", which is the default, "previous" or "all"; or a date or a time
	// in RFC 3339, for the periods that hold it; or a month such as "2030-01", for those
	// that start in it. Dates and months are in the rule's timezone.
	Period string
	// Key, if set, asks for that key's rows alone.
	Key string
	// ByModel asks for a row for each model that a key used. A key's rows are never on two
	// pages, so if they are more than Size, they are a page of their own.
	ByModel bool
	// After is the Next of the page before, or empty for the first page.
	After string
	// Size is the most rows to return. The default is 10,000, which is also the most.
	Size int
}

// A Page has rows in the order of their periods' ends, and then of their keys.
type Page struct {
	Rows []Row `json:"rows"`
	// HasMoney says that the rule counts money, or once did. Each row gives its own unit.
	HasMoney bool `json:"has_money,omitempty"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// A Row is what one key used in one period.
type Row struct {
	Key  string    `json:"key"`
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Model is set if the query is by model. The key's Limit is for all its models together.
	Model string          `json:"model,omitempty"`
	Used  quantity.Amount `json:"used"`
	// Limit is what the key was allowed in the period when it last used any, or nil if there was no limit.
	Limit *quantity.Amount `json:"limit"`
	// Money says that Used and Limit are money, in units such as 12.5.
	Money bool `json:"money,omitempty"`
}

// Read returns a page. The first page has all that this node has recorded, and that others
// had a second ago. Later pages keep its meaning of "current" and "previous".
func (m *Meter) Read(ctx context.Context, q Query) (Page, error) {
	if q.Size < 0 || q.Size > MaxPage {
		return Page{}, queryError(fmt.Sprintf("a page of %d rows is out of range; use 1 to %d", q.Size, MaxPage))
	}
	at, err := parseCursor(q.After, q.Rule, m.config.Now())
	if err != nil {
		return Page{}, err
	}
	wanted, err := parseSelection(q.Period, at.now)
	if err != nil {
		return Page{}, err
	}
	if q.After == "" {
		if err := m.Flush(ctx); err != nil {
			return Page{}, err
		}
	}
	money, err := m.config.Ledger.Get(ctx, moneyTable, q.Rule)
	if err != nil {
		return Page{}, err
	}
	r := reader{ledger: m.config.Ledger, key: q.Key, byModel: q.ByModel, wanted: wanted, size: cmp.Or(q.Size, MaxPage)}
	r.page = Page{Rows: []Row{}, HasMoney: money[0] != ""}
	start := q.Rule + "\t" + stamp(wanted.endsAfter)
	if at.period != "" {
		start = at.period[:len(at.period)-1] // just before it, to read the rest of it
	}
	for entry, err := range ledger.All(ctx, r.ledger, periodsTable, start) {
		if err != nil {
			return Page{}, err
		}
		if !strings.HasPrefix(entry.Key, q.Rule+"\t") {
			break
		}
		p, err := decodePeriod(entry)
		if err != nil {
			return Page{}, err
		}
		if entry.Key < at.period || !wanted.mayHold(p) {
			continue
		}
		if entry.Key != at.period {
			at.period, at.key = entry.Key, ""
		}
		full, err := r.read(ctx, p, &at)
		if err != nil {
			return Page{}, err
		}
		if full {
			r.page.Next = at.String()
			break
		}
	}
	return r.page, nil
}

// Has reports whether any period of a rule is kept.
func (m *Meter) Has(ctx context.Context, rule string) (bool, error) {
	if err := m.Flush(ctx); err != nil {
		return false, err
	}
	page, err := m.config.Ledger.Scan(ctx, periodsTable, rule+"\t", 1)
	return len(page) > 0 && strings.HasPrefix(page[0].Key, rule+"\t"), err
}

type reader struct {
	ledger  ledger.Ledger
	key     string
	byModel bool
	wanted  selection
	size    int
	page    Page
}

// read adds a period's rows that follow the cursor, and moves it. It reports whether it
// stopped at a row that the page has no room for.
func (r *reader) read(ctx context.Context, p *Period, at *cursor) (full bool, err error) {
	for {
		entries, more, err := r.scan(ctx, at)
		if err != nil || len(entries) == 0 {
			return false, err
		}
		keys := make([]string, len(entries))
		for i := range entries {
			keys[i] = entries[i].Key
		}
		stored, err := r.ledger.Get(ctx, termsTable+at.period, keys...)
		if err != nil {
			return false, err
		}
		shortEnds, err := r.shortEnds(ctx, p, keys)
		if err != nil {
			return false, err
		}
		var models []byModel
		if r.byModel {
			if models, err = r.split(ctx, at.period, entries, keys); err != nil {
				return false, err
			}
		}
		for i, entry := range entries {
			t := decodeTerms(stored[i])
			row := Row{Key: shown(entry.Key), From: t.start(p), To: p.To, Used: quantity.AmountOf(number(entry.Value), p.Money), Money: p.Money}
			if t.limit != NoLimit {
				row.Limit = new(quantity.AmountOf(t.limit, p.Money))
			}
			superseded := shortEnds != nil && shortEnds[i] != "" && number(shortEnds[i]) <= at.now.UnixMicro()
			if row.Used > 0 && r.wanted.holds(row.From, p) && !superseded {
				rows := []Row{row}
				if r.byModel {
					rows = row.split(models[i])
				}
				if len(r.page.Rows) > 0 && len(r.page.Rows)+len(rows) > r.size {
					return true, nil
				}
				r.page.Rows = append(r.page.Rows, rows...)
			}
			at.key = entry.Key
		}
		if !more {
			return false, nil
		}
	}
}

func (r Row) split(used byModel) (rows []Row) {
	for _, model := range slices.Sorted(maps.Keys(used)) {
		r.Model, r.Used = model, quantity.AmountOf(used[model], r.Money)
		rows = append(rows, r)
	}
	return rows
}

// shortEnds has, for each key whose billing day changed, the end of the short period after p.
// From then on p is not that key's previous one. It is nil if that makes no difference.
func (r *reader) shortEnds(ctx context.Context, p *Period, keys []string) ([]string, error) {
	if !r.wanted.previous {
		return nil, nil
	}
	return r.ledger.Get(ctx, shortTable(p.Rule, p.To), keys...)
}

func (r *reader) scan(ctx context.Context, at *cursor) (entries []ledger.Entry, more bool, err error) {
	if r.key == "" {
		n := min(ledger.MaxBatch, max(r.size-len(r.page.Rows), 0)+1)
		entries, err = r.ledger.Scan(ctx, usedTable+at.period, at.key, n)
		return entries, len(entries) == n, err
	}
	values, err := r.ledger.Get(ctx, usedTable+at.period, r.key)
	if err != nil || values[0] == "" || at.key >= r.key {
		return nil, false, err
	}
	return []ledger.Entry{{Key: r.key, Value: values[0]}}, false, nil
}

// shown drops the quotes that a key has around a name such as Acme Inc, so that it equals the
// account's name. They stay if the name has an escape, or could be taken for another kind of key.
func shown(key string) string {
	if len(key) < 3 || key[0] != '"' || key[len(key)-1] != '"' {
		return key
	}
	name := key[1 : len(key)-1]
	if strings.ContainsAny(name, `"\`) || strings.ContainsAny(name[:1], "#(") || strings.HasPrefix(name, "ip:") || name != strings.TrimSpace(name) {
		return key
	}
	return name
}

// A cursor is the place after a row.
type cursor struct {
	now         time.Time
	period, key string
}

func (c cursor) String() string {
	return base64.RawURLEncoding.EncodeToString([]byte(stamp(c.now) + "\n" + c.period + "\n" + c.key))
}

func parseCursor(text, rule string, now time.Time) (cursor, error) {
	if text == "" {
		return cursor{now: now}, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	fields := strings.SplitN(string(data), "\n", 3)
	if err != nil || len(fields) != 3 || number(fields[0]) <= 0 || !strings.HasPrefix(fields[1], rule+"\t") {
		return cursor{}, queryError("after is not from a page of this rule; give the next of the page before, or leave it out")
	}
	return cursor{time.UnixMicro(number(fields[0])), fields[1], fields[2]}, nil
}
