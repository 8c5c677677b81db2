package redisstore

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Redis with its stock settings has no append-only file, and takes a snapshot as seldom as once
// an hour. So after a write to the tables, the node asks for snapshots until one has the write.
// It asks every shard of a Cluster, since what is spent of a top-up is counted on the caller's shard.
//
// The pause between snapshots counts from the last one that Redis finished, whoever asked for it.
// So many nodes, or many fleets on one Redis, cause no more snapshots than one does.
const (
	snapshotPause = 3 * time.Second
	// snapshotBytes of Redis's memory add a second to the pause, which bounds the load on its disk.
	snapshotBytes = 10_000_000
	// snapshotUnderWay is the wait for a snapshot that may have begun before the write.
	snapshotUnderWay = 500 * time.Millisecond
	// recheckSnapshots is the wait if Redis does not need snapshots, or does not allow them.
	recheckSnapshots = time.Minute
)

// snapshots is what a node knows of whether Redis has saved its writes.
type snapshots struct {
	writes       atomic.Uint64
	wrote        chan struct{} // holds one signal
	savers       sync.Map      // a *saver for each primary, by its address
	warnedOfLoss atomic.Bool
}

func (s *snapshots) noteWrite() {
	s.writes.Add(1)
	select {
	case s.wrote <- struct{}{}:
	default:
	}
}

// A saver follows one primary's snapshots.
type saver struct {
	mu sync.Mutex
	// settled is how many of the node's writes need nothing more.
	settled uint64
	// before was the last snapshot once the node had made so many writes. No other was
	// under way, so any later one has them all.
	before snapshot
	writes uint64
}

// A snapshot is named by Redis's run ID and the second in which it ended.
type snapshot struct {
	run   string
	ended int64
}

// keepSaved runs until the store closes. It then asks for a last snapshot without a pause.
func (t *tables) keepSaved() {
	for ctx := t.store.ctx; ctx.Err() == nil; {
		wrote, due := t.wrote, (<-chan time.Time)(nil)
		if wait := t.saveAll(ctx, true); wait > 0 {
			wrote, due = nil, time.After(wait)
		}
		select {
		case <-wrote:
		case <-due:
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), t.store.backgroundTimeout())
	defer cancel()
	for t.answering() && t.saveAll(ctx, false) == snapshotUnderWay {
		time.Sleep(100 * time.Millisecond)
	}
}

// saveAll calls save for each primary. It returns the shortest wait, or 0 if all is saved.
func (t *tables) saveAll(ctx context.Context, paced bool) time.Duration {
	if t.writes.Load() == 0 {
		return 0
	}
	wait, err := withTimeout(ctx, t.store.backgroundTimeout(), func(ctx context.Context) (shortest time.Duration, err error) {
		cluster, isCluster := t.store.client.(*redis.ClusterClient)
		if !isCluster {
			return t.save(ctx, t.store.client, "", paced), nil
		}
		var mu sync.Mutex
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, shard *redis.Client) error {
			wait := t.save(ctx, shard, shard.Options().Addr, paced)
			mu.Lock()
			defer mu.Unlock()
			if wait > 0 && (shortest == 0 || wait < shortest) {
				shortest = wait
			}
			return nil
		})
		return shortest, err
	})
	if err != nil {
		return snapshotPause
	}
	return wait
}

// save starts a snapshot on a primary if one is needed and due. It returns how long to
// wait before the next call, or 0 if the primary has saved all of the node's writes.
func (t *tables) save(ctx context.Context, primary redis.UniversalClient, addr string, paced bool) time.Duration {
	known, _ := t.savers.LoadOrStore(addr, new(saver))
	s := known.(*saver)
	if !s.mu.TryLock() { // an earlier call has timed out, and still waits for its reply
		return snapshotUnderWay
	}
	defer s.mu.Unlock()
	writes := t.writes.Load()
	if s.settled == writes {
		return 0
	}
	info := redis.NewInfoCmd(ctx, "info")
	if err := primary.Process(ctx, info); err != nil && !isForbidden(err) {
		return snapshotPause
	}
	number := func(section, field string) int64 {
		n, _ := strconv.ParseInt(info.Item(section, field), 10, 64)
		return n
	}
	last := snapshot{info.Item("Server", "run_id"), number("Persistence", "rdb_last_save_time")}
	switch {
	case info.Item("Persistence", "aof_enabled") != "0": // it has an append-only file, or does not say
		s.settled = writes
		return recheckSnapshots
	case number("Persistence", "rdb_bgsave_in_progress") != 0:
		return snapshotUnderWay
	case s.writes != writes || s.before.run != last.run:
		s.before, s.writes = last, writes
	case s.before != last:
		s.settled = writes
		return 0
	}
	pause := snapshotPause + time.Duration(number("Memory", "used_memory")/snapshotBytes)*time.Second
	age := time.UnixMicro(number("Server", "server_time_usec")).Sub(time.Unix(last.ended, 0))
	if paced && age >= 0 && age < pause {
		return pause - age
	}

	err := startSnapshot(ctx, primary)
	switch {
	case errors.Is(err, errSnapshotsOff) || isForbidden(err):
		if !t.warnedOfLoss.Swap(true) {
			t.store.config.Logger.Warn("Redis does not persist each write and Stint cannot ask it for a snapshot, "+
				"so its restart can lose accounts, API keys and metered usage; set appendonly to yes", "reason", err)
		}
		s.settled = writes
		return recheckSnapshots
	case err != nil && mentions(err, "in progress"):
		return snapshotUnderWay
	case err == nil && !paced: // the store is closing, and need not see it end
		s.settled = writes
	}
	return pause // one that fails is then tried again, since Redis refuses writes until one succeeds
}

var errSnapshotsOff = errors.New("its save setting is empty")

// startSnapshot leaves alone a Redis whose operator has turned snapshots off, and would not expect a restart to load one.
func startSnapshot(ctx context.Context, primary redis.UniversalClient) error {
	if rules, known := primary.ConfigGet(ctx, "save").Val()["save"]; known && rules == "" {
		return errSnapshotsOff
	}
	return primary.BgSave(ctx).Err()
}

// isForbidden reports that Redis will refuse the command again, however long the node waits.
func isForbidden(err error) bool {
	return isRefused(err) && !mentions(err, "BUSY", "LOADING", "in progress", "child process") &&
		strings.TrimSpace(err.Error()) != "ERR" // which is all that Redis says when it cannot fork
}
