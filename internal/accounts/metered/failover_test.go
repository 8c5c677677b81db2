package metered

import (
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
