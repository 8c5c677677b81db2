package ledgertest

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/redisstore"
)

// stockSave is the save setting of a Redis that has no configuration file.
const stockSave = "3600 1 300 100 60 10000"

// crashOnceSaved kills and restarts a server as soon as its snapshot has the text.
func crashOnceSaved(t *testing.T, server *redistest.Server, text string) {
	t.Helper()
	testkit.Eventually(t, "a snapshot with "+text, func() bool { return strings.Contains(server.Snapshot(), text) })
	server.Kill()
	server.Restart()
	testkit.Eventually(t, "the snapshot to load", func() bool { return server.Info("persistence", "loading") == "0" })
}

func TestAChangeOutlastsTheCrashOfAStockRedis(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{
		"stock":             nil,
		"CONFIG is refused": {`rename-command CONFIG ""`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, append(settings, "save "+stockSave)...)
			apply(t, openRedis(t, server.URL(), redisstore.Config{}), ledger.Put("t", "k", "paid"))
			crashOnceSaved(t, server, "paid")
			if got := get(t, openRedis(t, server.URL(), redisstore.Config{}), "t", "k"); got != "paid" {
				t.Errorf("after the crash the value is %q", got)
			}
		})
	}
}

func TestAStoreThatClosesHasItsChangesSavedEvenIfASnapshotWasUnderWay(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "save "+stockSave)
	store := must(redisstore.Open(server.URL(), redisstore.Config{Timeout: 30 * time.Second, Logger: slog.New(slog.DiscardHandler)}))
	server.Do("set", "slow", "to save")
	server.Do("config", "set", "rdb-key-save-delay", 300_000)
	server.Do("bgsave")
	server.Do("config", "set", "rdb-key-save-delay", 0) // the child keeps its own
	apply(t, ledger.Of(store), ledger.Put("t", "k", "paid"))
	if err := store.Close(); err != nil {
		t.Fatal(err)
	}
	crashOnceSaved(t, server, "paid")
}

// What is spent of a top-up is on the caller's shard, which may not be that of the tables.
func TestEveryShardOfAStockClusterIsSaved(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	for _, shard := range cluster.Shards {
		shard.Do("config", "set", "save", stockSave)
	}
	client := cluster.Client()
	for _, key := range []string{"a", "b", "c"} { // one on each shard
		must(client.Set(t.Context(), key, "spent", 0).Result())
	}
	apply(t, openRedis(t, cluster.URL(), redisstore.Config{}), ledger.Put("t", "k", "paid"))
	var kept []string
	for _, shard := range cluster.Shards {
		crashOnceSaved(t, shard, "spent")
		kept = append(kept, must(shard.Do("keys", "*").StringSlice())...)
	}
	for _, key := range []string{"a", "b", "c", "stint:1:{ledger}entries:t"} {
		if !slices.Contains(kept, key) {
			t.Errorf("%s is lost, and these are kept: %q", key, kept)
		}
	}
}

func TestARedisThatCannotBeAskedForASnapshotTakesChangesAndIsNamed(t *testing.T) {
	t.Parallel()
	for reason, settings := range map[string][]string{
		"save setting is empty": nil,
		"unknown command":       {"save " + stockSave, `rename-command CONFIG ""`, `rename-command BGSAVE ""`},
		"NOPERM":                {"save " + stockSave, "user default on nopass ~* +@all -bgsave"},
		"":                      {"save " + stockSave, "appendonly yes"},
	} {
		server, log := redistest.Start(t, settings...), must(os.Create(filepath.Join(t.TempDir(), "log")))
		defer log.Close()
		store := must(redisstore.Open(server.URL(), redisstore.Config{Timeout: 30 * time.Second, Logger: slog.New(slog.NewTextHandler(log, nil))}))
		apply(t, ledger.Of(store), ledger.Put("t", "k", "v"))
		if err := store.Close(); err != nil {
			t.Fatal(err)
		}
		got := string(must(os.ReadFile(log.Name())))
		if !strings.Contains(got, reason) || strings.Count(got, "does not persist") != min(len(reason), 1) {
			t.Errorf("%v: the log is %q, want %q", settings, got, reason)
		}
		if saves := server.Info("persistence", "rdb_saves"); saves != "0" {
			t.Errorf("%v: %s snapshots", settings, saves)
		}
	}
}
