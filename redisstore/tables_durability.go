package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Redis acknowledges a write before its replicas have it, and a failover undoes such a write. So:
//
//   - While a replica is connected, each write waits until one has it.
//   - A primary that has lost its replicas cannot tell whether one has been promoted in its place. A node
//     that sees a replica says so in a key, and while the key is there, no node makes a vital write without one.
//   - The key has the primary's replication ID. A promoted replica inherits the key but takes a new ID, and
//     the replicas that the key spoke of were another's. So it takes writes at once, as one that never had a replica does.
//     A primary that restarts takes a new ID too, but it has received nothing from another server since it started.
//   - In a Cluster of three shards or more, a primary that is cut off from the others stops taking writes
//     by itself. One that goes on has not been replaced, so there the key expires.
const (
	// replicaWait is how long a write waits for a replica to confirm it.
	replicaWait = time.Second
	// watchEvery is how often a node that uses the tables looks at Redis's settings.
	watchEvery = 10 * time.Second
	// clusterVerdict is far longer than a Cluster takes to stop a primary, which by default is 15 seconds.
	clusterVerdict = 2 * time.Minute
)

var (
	errNotReplicated = errors.New("no replica confirmed the change, so a failover could lose it")
	errReplicaCutOff = errors.New("its replica is cut off and could take over, which would lose the change")
	errEvicts        = errors.New("it may evict accounts, API keys and metered usage when it is full, so Stint stores none there; set its maxmemory-policy to noeviction")
)

// durability is what a node knows of how well Redis keeps the tables.
type durability struct {
	watching                 sync.Once
	inspected, settingsKnown atomic.Bool
	replicated               atomic.Bool // the primary had a replica in step when it was last asked
	unconfirmed              atomic.Bool // the primary may have writes that a failover would undo
	evicts                   atomic.Bool // the primary may drop keys that never expire
	warnedOfInfo             atomic.Bool
}

// write runs a step at most once. If Redis has replicas, it succeeds only when one of
// them has the change, so that a failover does not undo what was acknowledged. Once
// the last replica is cut off, only a vital change fails: the rest, such as usage, go on.
func (t *tables) write(ctx context.Context, vital bool, keys []string, args ...any) ([]string, error) {
	t.watch()
	return t.call(ctx, func(ctx context.Context) ([]string, error) {
		if vital || !t.inspected.Load() {
			if err := t.checkReplicas(ctx); err != nil && (vital || !errors.Is(err, errReplicaCutOff)) {
				return nil, err
			}
		}
		defer t.noteWrite() // even one that fails may have run
		reply, err := t.writeOnce(ctx, keys, args)
		cluster, isCluster := t.store.client.(*redis.ClusterClient)
		for isCluster && fromRedis(err) && mentions(err, "MOVED", "ASK ", "TRYAGAIN") && ctx.Err() == nil { // nothing ran
			cluster.ReloadState(ctx)
			time.Sleep(20 * time.Millisecond)
			reply, err = t.writeOnce(ctx, keys, args)
		}
		if errors.Is(err, errNotReplicated) && !vital {
			_ = t.checkReplicas(ctx)  // if it cannot tell, the write fails
			if !t.replicated.Load() { // the last replica has gone
				return reply, nil
			}
		}
		return reply, err
	})
}

func (t *tables) writeOnce(ctx context.Context, keys []string, args []any) ([]string, error) {
	command := []any{"evalsha", tablesScript().hash, len(keys)}
	for _, key := range keys {
		command = append(command, key)
	}
	command = append(command, args...)
	for {
		step := redis.NewStringSliceCmd(ctx, command...)
		wait := redis.NewIntCmd(ctx, "wait", 1, replicaWait.Milliseconds())
		waits := t.replicated.Load()
		pipe := t.primary(ctx).Pipeline() // WAIT covers only its own connection's writes
		_ = pipe.Process(ctx, sentOnce{step})
		if waits {
			_ = pipe.Process(ctx, wait)
		}
		_, _ = pipe.Exec(ctx) // each command keeps its own error
		switch {
		case redis.HasErrorPrefix(step.Err(), "NOSCRIPT") && command[0] != "eval":
			command[0], command[1] = "eval", tablesScript().source
		case waits && step.Err() == nil && wait.Val() == 0 && !isRefused(wait.Err()):
			t.unconfirmed.Store(true)
			return step.Val(), errNotReplicated
		case waits && step.Err() == nil:
			t.unconfirmed.Store(false)
			return step.Result()
		default:
			return step.Result()
		}
	}
}

// isRefused reports that the server or its proxy does not offer a command to this user.
func isRefused(err error) bool {
	return err != nil && fromRedis(err) && !mentions(err, "UNBLOCKED", "replica") // these two mean a failover
}

// primary is the server that has the tables.
func (t *tables) primary(ctx context.Context) redis.UniversalClient {
	if cluster, ok := t.store.client.(*redis.ClusterClient); ok {
		if shard, err := cluster.MasterForKey(ctx, t.keys("")[0]); err == nil {
			return shard
		}
	}
	return t.store.client
}

// watch starts the workers that ask for snapshots, inspect Redis and end abandoned loads.
// A store whose tables are never used does not run them.
func (t *tables) watch() {
	t.watching.Do(func() {
		s := t.store
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed.Load() {
			return
		}
		s.workers.Go(t.keepSaved)
		s.workers.Go(func() {
			var wasCutOff bool
			s.every(0, watchEvery, func() {
				_, err := t.call(s.ctx, func(ctx context.Context) ([]string, error) {
					t.checkSettings(ctx)
					return nil, t.checkReplicas(ctx)
				})
				cutOff := errors.Is(err, errReplicaCutOff)
				if cutOff && !wasCutOff {
					s.config.Logger.Warn("accounts and API keys cannot be changed", "error", err)
				}
				wasCutOff = cutOff
				_, _ = t.settle(s.ctx, "") // the next round tries again
			})
		})
	})
}

// checkReplicas learns whether Redis has a replica in step. It fails with errReplicaCutOff if
// Redis has lately lost its last. It learns nothing if the user may not run INFO.
func (t *tables) checkReplicas(ctx context.Context) error {
	info := redis.NewInfoCmd(ctx, "info", "replication")
	if err := t.primary(ctx).Process(ctx, info); isForbidden(err) {
		if !t.warnedOfInfo.Swap(true) {
			t.store.config.Logger.Warn("Redis refuses INFO, so changes to accounts wait for no replica and cause no snapshot; give its user +info, +wait and +bgsave", "error", err)
		}
		t.inspected.Store(true)
		return nil
	} else if err != nil {
		return err
	}
	replicated := false
	for _, value := range info.Val()["Replication"] {
		replicated = replicated || strings.Contains(value, "state=online")
	}
	t.replicated.Store(replicated)
	t.inspected.Store(true)

	client, key, id := t.store.client, t.store.prefix+"{ledger}had-replica", info.Item("Replication", "master_replid")
	if replicated {
		var life time.Duration // for good
		if len(t.store.routes.Load().lanes) >= 3 {
			life = clusterVerdict
		}
		// An error is ignored, because a full Redis must still take deletions.
		before, err := client.SetArgs(ctx, key, id, redis.SetArgs{TTL: life, Get: true}).Result()
		if errors.Is(err, redis.Nil) || err == nil && before != id {
			t.noteWrite() // the key must outlast a crash too
		}
		return nil
	}
	had, err := client.Get(ctx, key).Result()
	switch {
	case errors.Is(err, redis.Nil):
		t.unconfirmed.Store(false)
		return nil
	case err != nil:
		return err
	case had != id && t.wasPromoted(ctx, info):
		t.unconfirmed.Store(false)
		return client.Del(ctx, key).Err() // after a restart, it would no longer look promoted
	}
	t.unconfirmed.Store(true)
	return fmt.Errorf("%w; this lasts until a replica is back. If it is gone for good, delete the key %s", errReplicaCutOff, key)
}

// wasPromoted reports whether the primary has been a replica since it started. A former replication ID does
// not prove that: from Redis 7 on, a primary that loads a snapshot keeps the snapshot's ID as its former one.
// Redis 6.2 does not do that, and does not report the bytes that it received as a replica.
func (t *tables) wasPromoted(ctx context.Context, replication *redis.InfoCmd) bool {
	if strings.Trim(replication.Item("Replication", "master_replid2"), "0") == "" {
		return false
	}
	stats := redis.NewInfoCmd(ctx, "info", "stats")
	return t.primary(ctx).Process(ctx, stats) == nil && stats.Item("Stats", "total_net_repl_input_bytes") != "0"
}

func (t *tables) MayLoseWrites(ctx context.Context) bool {
	t.watch()
	if !t.inspected.Load() || t.unconfirmed.Load() {
		if _, err := t.call(ctx, func(ctx context.Context) ([]string, error) { return nil, t.checkReplicas(ctx) }); err != nil {
			return true
		}
	}
	return t.unconfirmed.Load()
}

// refuseIfEvicting fails if Redis could drop what it is about to be given.
func (t *tables) refuseIfEvicting(ctx context.Context) error {
	if t.settingsKnown.Load() && !t.evicts.Load() {
		return nil
	}
	_, err := t.call(ctx, func(ctx context.Context) ([]string, error) {
		t.checkSettings(ctx)
		if t.evicts.Load() {
			return nil, errEvicts
		}
		return nil, nil
	})
	return err
}

// checkSettings learns whether Redis could evict the tables.
func (t *tables) checkSettings(ctx context.Context) {
	info := redis.NewInfoCmd(ctx, "info")
	if err := t.primary(ctx).Process(ctx, info); err != nil && !isForbidden(err) {
		return
	}
	t.evicts.Store(strings.HasPrefix(info.Item("Memory", "maxmemory_policy"), "allkeys") && info.Item("Memory", "maxmemory") != "0")
	t.settingsKnown.Store(true)
}
