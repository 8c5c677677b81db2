package redisstore

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/redistest"
)

func TestANodeCountsItsPauseFromAnyonesSnapshotAndByRedissSize(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "save 3600 1")
	server.Do("save")
	server.Do("setrange", "large", 20*snapshotBytes, "x")
	store := New(server.Client(), Config{Logger: slog.New(slog.DiscardHandler)})
	defer store.Close()
	tables := newTables(store)
	tables.noteWrite()
	wait := tables.save(t.Context(), store.client, "", true)
	if forks := server.Info("stats", "total_forks"); forks != "0" || wait <= snapshotPause || wait > time.Minute {
		t.Errorf("the node caused %s snapshots, and waits for %v", forks, wait)
	}
}
