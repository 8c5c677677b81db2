package metered

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/redisstore"
)

func TestTotalsAreExactAcrossASentinelFailover(t *testing.T) {
	t.Parallel()
	servers := redistest.StartReplicated(t)
	store, err := redisstore.Open(servers.URL(), redisstore.Config{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer store.Close()
	s := newSite(t)
	s.Ledger = ledger.Of(store)
	folder := t.TempDir()
	m, added := s.meter(folder), int64(0)
	addUntilRecorded := func() {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
			m.Add(january, "a", 1, 100, true)
			added++
			if m.Flush(t.Context()) == nil {
				return
			}
		}
		t.Fatal("Redis did not come back")
	}
	addUntilRecorded()
	// The replica is cut off, so it never has the next flush, which the primary acknowledges.
	servers.Replica.Do("config", "set", "masterauth", "wrong")
	servers.Replica.Do("config", "set", "masteruser", "nobody")
	servers.Primary.Do("client", "kill", "type", "replica")
	addUntilRecorded()
	addUntilRecorded()
	must(t, m.Close()) // so only the files have them, as is also so after a minute
	m = s.meter(folder)
	servers.Primary.Kill()
	addUntilRecorded()
	must(t, m.Close())
	s.has(map[string]int64{"a": added})
	if left := m.spool.Load().list(); len(left) > 0 {
		t.Errorf("the new primary has it all, and these files are left: %v", left)
	}
}

// A cutOff ledger could always lose its writes, as a Redis whose replica was removed on purpose seems to.
type cutOff struct{ ledger.Ledger }

func (cutOff) MayLoseWrites(context.Context) bool { return true }

func TestCopiesForAFailoverThatNeverComesDoNotFillTheSpool(t *testing.T) {
	for name, limit := range map[string]func(*Meter){
		"too many":  func(m *Meter) { m.maxCopies = 3 },
		"too large": func(m *Meter) { m.maxCopyBytes = m.spool.Load().backlog.Load() * 7 / 2 },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Ledger = cutOff{s.Ledger}
			m := s.meter(t.TempDir())
			for i := range 9 {
				m.Add(january, "a", 1, 100, true)
				must(t, m.Flush(t.Context()))
				if i == 0 {
					limit(m)
				}
			}
			s.has(map[string]int64{"a": 9})
			if files := m.spool.Load().list(); len(files) != 3 || len(m.unconfirmed) != 3 {
				t.Errorf("%d copies are noted, and the files are %v", len(m.unconfirmed), files)
			}
			s.Ledger = ledger.NewMemory() // the failover comes after all
			must(t, m.Close())
			s.has(map[string]int64{"a": 3})
		})
	}
}
