package metered

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/testkit"
)

func month(m time.Month) *Period {
	from := time.Date(2030, m, 1, 0, 0, 0, 0, time.UTC)
	return &Period{Rule: "q", From: from, To: from.AddDate(0, 1, 0), Next: from.AddDate(0, 2, 0)}
}

var january = month(time.January)

// A site is a ledger that can fail, and a clock.
type site struct {
	ledger.Ledger
	t   *testing.T
	now time.Time
	// down fails every call. loseReplies is how many batches apply and then report a failure.
	down        atomic.Bool
	loseReplies atomic.Int32
}

func newSite(t *testing.T) *site {
	return &site{Ledger: ledger.NewMemory(), t: t, now: january.From.Add(time.Hour)}
}

func (s *site) Get(ctx context.Context, table string, keys ...string) ([]string, error) {
	if s.down.Load() {
		return nil, ledger.ErrUnavailable
	}
	return s.Ledger.Get(ctx, table, keys...)
}

func (s *site) Apply(ctx context.Context, b ledger.Batch) (ledger.Result, error) {
	if s.down.Load() {
		return ledger.Result{}, ledger.ErrUnavailable
	}
	result, err := s.Ledger.Apply(ctx, b)
	if err == nil && s.loseReplies.Load() > 0 && s.loseReplies.Add(-1) >= 0 {
		return ledger.Result{}, ledger.ErrUnavailable
	}
	return result, err
}

func (s *site) meter(dir string) *Meter {
	m := New(Config{Ledger: s, Now: func() time.Time { return s.now }, Log: slog.New(slog.DiscardHandler)})
	if dir != "" {
		m.Spool(dir)
	}
	return m
}

// kill stops a meter as kill -9 would.
func kill(m *Meter) {
	m.stop()
	m.running.Wait()
}

// rows reads every page through a meter of its own.
func (s *site) rows(q Query) (rows []Row) {
	s.t.Helper()
	q.Rule = "q"
	for m := s.meter(""); ; {
		page, err := m.Read(s.t.Context(), q)
		must(s.t, err)
		rows, q.After = append(rows, page.Rows...), page.Next
		if page.Next == "" {
			return rows
		}
	}
}

func (s *site) has(want map[string]int64) {
	s.t.Helper()
	got := map[string]int64{}
	for _, row := range s.rows(Query{Period: "all"}) {
		got[row.Key] += int64(row.Used)
	}
	if !maps.Equal(got, want) {
		s.t.Errorf("the ledger has %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

var must = testkit.Must

func TestAFlushWhoseReplyIsLostCountsOnce(t *testing.T) {
	s, dir := newSite(t), t.TempDir()
	m := s.meter(dir)
	m.Add(january, "a", 5, 100, true)
	s.loseReplies.Store(1)
	if err := m.Flush(t.Context()); !errors.Is(err, ledger.ErrUnavailable) {
		t.Fatal(err)
	}
	s.now = s.now.AddDate(0, 0, 20) // long after the ledger forgets a batch's ID
	must(t, s.meter(dir).Close())
	m.Add(january, "a", 2, 100, true)
	must(t, m.Close())
	s.has(map[string]int64{"a": 7})
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("the spool still has %v", left)
	}
}

func TestAStopDuringAnOutageLosesNothingOrSaysSo(t *testing.T) {
	s, dir := newSite(t), t.TempDir()
	s.down.Store(true)
	kept, homeless := s.meter(dir), s.meter("")
	kept.Add(january, "a", 5, 100, true)
	homeless.Add(january, "b", 5, 100, true)
	must(t, kept.Close())
	if err := homeless.Close(); err == nil || !strings.Contains(err.Error(), "1 rows of metered usage are lost") {
		t.Errorf("with no folder: %v", err)
	}
	s.down.Store(false)
	must(t, s.meter(dir).Close())
	s.has(map[string]int64{"a": 5})
}

func TestACrashLosesOnlyTheLastSecond(t *testing.T) {
	for _, outage := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s, dir := newSite(t), t.TempDir()
			s.down.Store(outage)
			m := s.meter(dir)
			m.Start()
			time.Sleep(time.Second / 2)
			for range 10 {
				m.Add(january, "a", 1, 100, true)
				time.Sleep(time.Second)
			}
			m.Add(january, "a", 1, 100, true)
			kill(m)
			s.down.Store(false)
			next := s.meter(dir)
			time.Sleep(2 * time.Second)
			kill(next)
			s.has(map[string]int64{"a": 10})
		})
	}
}

func TestWhatAFailoverLosesIsSentAgain(t *testing.T) {
	s := newSite(t)
	m := s.meter(t.TempDir())
	m.Add(january, "a", 5, 100, true)
	must(t, m.Flush(t.Context()))
	s.Ledger = ledger.NewMemory()
	m.Add(january, "a", 2, 100, true)
	must(t, m.Close())
	s.has(map[string]int64{"a": 7})
}

// Processes share a folder, stop and start, while the ledger comes and goes and loses replies.
func TestTotalsAreExactUnderRandomFailures(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, dir, want := newSite(t), t.TempDir(), map[string]int64{}
		meters := []*Meter{s.meter(dir), s.meter(dir), s.meter(dir)}
		var flushing sync.WaitGroup
		for range 60 {
			i := random.IntN(len(meters))
			m := meters[i]
			for range random.IntN(400) {
				key, amount := fmt.Sprint("k", random.IntN(700)), 1+random.Int64N(9)
				m.Add(month(time.Month(1+random.IntN(2))), key, amount, 100, random.IntN(2) == 0)
				want[key] += amount
			}
			switch random.IntN(6) {
			case 0:
				s.down.Store(!s.down.Load())
			case 1:
				s.loseReplies.Store(2)
			case 2:
				must(t, m.Close())
				meters[i] = s.meter(dir)
			default:
				flushing.Go(func() { _ = m.Flush(t.Context()) })
			}
		}
		flushing.Wait()
		s.down.Store(false)
		s.loseReplies.Store(0)
		for _, m := range meters {
			must(t, m.Close())
		}
		s.has(want)
	}
}

func TestAFolderThatCannotBeWrittenLosesNothing(t *testing.T) {
	s, dir := newSite(t), filepath.Join(t.TempDir(), "spool")
	must(t, os.WriteFile(dir, nil, 0o600))
	m := s.meter(dir)
	m.Add(january, "a", 1, 100, true)
	m.seal(false)
	must(t, os.Remove(dir))
	m.Add(january, "a", 10, 100, true)
	m.seal(false)
	must(t, s.meter(dir).Close()) // another process sends the later flush first
	must(t, m.Close())
	s.has(map[string]int64{"a": 11})
}

func TestMadeUpKeysFillNeitherTheNodeNorTheLedger(t *testing.T) {
	s := newSite(t)
	m := s.meter("")
	m.maxStrangers = 1000
	const flood = 300_000
	for i := range flood {
		m.Add(january, fmt.Sprint("x", i), 1, 100, false)
	}
	m.Add(january, "acme", 3, 100, true)
	held := 0
	for i := range m.buffer.shards {
		held += m.buffer.shards[i].rows
	}
	if most := len(m.buffer.shards)*(maxShardStrangers+1) + 1; held > most || most >= flood {
		t.Errorf("the buffer holds %d rows, want at most %d", held, most)
	}
	must(t, m.Close())
	rows, total := s.rows(Query{}), int64(0)
	for _, row := range rows {
		total += int64(row.Used)
	}
	if len(rows) > 1000+ledger.MaxBatch || total != flood+3 || rows[0].Key != OtherKey || rows[1].Key != "acme" || rows[1].Used != 3 {
		t.Errorf("%d rows that add up to %d, the first %+v", len(rows), total, rows[:2])
	}
}

func TestPagesHaveEachRowOnceAndKeepTheirPeriod(t *testing.T) {
	s := newSite(t)
	m, want := s.meter(""), []string{}
	later := &Period{Rule: "q", From: january.From.AddDate(0, 0, -10), To: january.To.AddDate(0, 0, 1), Next: january.Next}
	for _, p := range []*Period{january, later} {
		for i := range 600 {
			key := fmt.Sprintf("%d-%03d", p.To.Day(), i)
			m.Add(p, key, 1, 100, true)
			want = append(want, key)
		}
	}
	m.Add(&Period{Rule: "q2", From: january.From, To: january.To}, "another rule's", 1, 100, true)
	must(t, m.Close())
	for _, size := range []int{1, 7, 500, 600, 1200, 0} {
		s.now = january.From
		var got []string
		for q := (Query{Rule: "q", Size: size}); ; s.now = s.now.AddDate(1, 0, 0) {
			page, err := m.Read(t.Context(), q)
			must(t, err)
			if len(page.Rows) == 0 || size > 0 && len(page.Rows) > size {
				t.Fatalf("size %d: a page of %d", size, len(page.Rows))
			}
			for _, row := range page.Rows {
				got = append(got, row.Key)
			}
			if q.After = page.Next; q.After == "" {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("size %d: %d rows, want %d", size, len(got), len(want))
		}
	}
	for _, q := range []Query{{Period: "last"}, {Period: "2030-02-30"}, {After: "x"}, {Size: MaxPage + 1}} {
		if _, err := m.Read(t.Context(), q); !errors.Is(err, ErrQuery) {
			t.Errorf("%+v: %v", q, err)
		}
	}
}

func TestAPeriodIsKeptForThirteenMonths(t *testing.T) {
	s := newSite(t)
	m := s.meter("")
	m.Add(january, "old", 1, 100, false)
	m.Add(month(time.February), "new", 1, 100, false)
	must(t, m.Close())
	s.now = january.To.AddDate(0, 13, 0)
	must(t, m.prune(t.Context()))
	s.has(map[string]int64{"old": 1, "new": 1})
	s.now = s.now.Add(time.Second)
	must(t, m.prune(t.Context()))
	s.has(map[string]int64{"new": 1})
	for _, table := range []string{usedTable, termsTable} {
		if left, _ := s.Scan(t.Context(), table+january.id(), "", 1); len(left) > 0 {
			t.Errorf("%s still has %v", table, left)
		}
	}
}

func TestPruningLeavesNothingOfOldWritersAndCustomers(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	m, later := s.meter(""), month(time.January+17)
	m.Add(january, "left", 1, 100, true)
	m.Add(january, "stayed", 1, 100, true)
	must(t, m.Flush(ctx))
	s.now = later.From // the node has run all this time
	m.Add(later, "stayed", 2, 100, true)
	must(t, m.Flush(ctx))
	must(t, m.prune(ctx))
	clear(m.held) // as after a minute
	m.Add(later, "stayed", 3, 100, true)
	must(t, m.Close())
	s.has(map[string]int64{"stayed": 5})
	for table, want := range map[string]string{writersTable: m.writer, latestTable + "q": "stayed"} {
		if left, _ := s.Scan(ctx, table, "", 5); len(left) != 1 || left[0].Key != want {
			t.Errorf("%s has %v, want only %s", table, left, want)
		}
	}
}

func TestAKeyStaysTextInASpreadsheet(t *testing.T) {
	for key, want := range map[string]string{
		"acme": "acme", "42": "42", "192.0.2.1": "192.0.2.1", "2001:db8::/64": "2001:db8::/64", "#3fa9": "#3fa9", "a,b": "a,b",
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "'x": "''x", "a;=1": "a;=1",
		"007": "'007", "1e5": "'1e5", "1-2": "'1-2", "1234567890123456789": "'1234567890123456789",
		`"Acme Inc"`: "Acme Inc", `"=cmd|' /C calc'!A0"`: "'=cmd|' /C calc'!A0", `"\t=1"`: `"\t=1"`, `" =1"`: `" =1"`,
		`"ip:192.0.2.1"`: `"ip:192.0.2.1"`, `"(other)"`: `"(other)"`, `"a b","c d"`: `"a b","c d"`,
	} {
		text := string(CSV{}.AppendRows(CSV{}.AppendHeader(nil), []Row{{Key: shown(key), From: january.From, To: january.To, Used: 3}}))
		lines, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		must(t, err)
		if !slices.Equal(lines[1], []string{want, "2030-01-01T00:00:00Z", "2030-02-01T00:00:00Z", "3", ""}) || strings.Contains(text, "\na;") {
			t.Errorf("%s: %q, want %s", key, text, want)
		}
	}
}

// What version 1 wrote must always be read. Never change these texts.
func TestFormatVersion1(t *testing.T) {
	const (
		id     = "q\t01896134400000000\t01893456000000000"
		period = `{"rule":"q","from":"2030-01-01T00:00:00Z","to":"2030-02-01T00:00:00Z","next":"2030-03-01T00:00:00Z"}`
		file   = `{"version":1,"writer":"w","first":0,"parts":[{"period":` + period +
			`,"keys":["acme","ip:192.0.2.1"],"used":[5,2],"limits":[100,-1],"customers":[true,false]}]}`
	)
	s, dir := newSite(t), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "w-000000000000000.json"), []byte(file), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "v-000000000000000.json"), []byte(strings.Replace(file, `"version":1`, `"version":2`, 1)), 0o600))
	must(t, s.meter(dir).Close())
	for table, want := range map[string]string{
		"metered1/periods": "[{" + id + " " + period + "}]", "metered1/used/" + id: "[{acme 5} {ip:192.0.2.1 2}]",
		"metered1/terms/" + id: "[{acme 100} {ip:192.0.2.1 -1}]", "metered1/strangers": "[{" + id + " 1}]",
		"metered1/latest/q": "[{acme 1896134400000000 0}]", "metered1/writers": "[{w 2}]",
	} {
		if got, _ := s.Scan(t.Context(), table, "", 9); fmt.Sprint(got) != want {
			t.Errorf("%q has %v, want %s", table, got, want)
		}
	}
	if got := shortTable("q", january.To); got != "metered1/short/q/01896134400000000" {
		t.Errorf("short periods are in %q", got)
	}
	s.has(map[string]int64{"acme": 5, "ip:192.0.2.1": 2})
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != "v-000000000000000.json.damaged" {
		t.Errorf("the spool has %v, want only the file of an unknown version", left)
	}
}
