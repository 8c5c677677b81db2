package ledgertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/redisstore"
)

// countTo adds 1 so many times, and retries each add under its ID until it is acknowledged.
func countTo(t *testing.T, l ledger.Ledger, n int, before func(i int)) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for i := range n {
		before(i)
		for {
			_, err := l.Apply(t.Context(), ledger.Batch{ID: strconv.Itoa(i), Ops: []ledger.Op{ledger.Add("t", "n", 1)}})
			if err == nil {
				break
			}
			if !errors.Is(err, ledger.ErrUnavailable) || time.Now().After(deadline) {
				t.Fatal(err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	if got := all(t, l, "t")[0].Value; got != strconv.Itoa(n) {
		t.Errorf("%d adds were acknowledged, and the total is %s", n, got)
	}
}

func TestNoAcknowledgedWriteIsLostInAFailover(t *testing.T) {
	t.Parallel()
	servers := redistest.StartReplicated(t)
	countTo(t, openRedis(t, servers.URL(), redisstore.Config{}), 200, func(i int) {
		if i == 100 {
			servers.Primary.Kill()
		}
	})
}

// addReplica returns once the replica is in step.
func addReplica(t *testing.T, primary *redistest.Server) (replica *redistest.Server, link *redistest.Proxy) {
	return addReplicaOf(t, "redis-server", primary)
}

func addReplicaOf(t *testing.T, program string, primary *redistest.Server) (replica *redistest.Server, link *redistest.Proxy) {
	link = redistest.StartProxy(t, primary)
	replica = redistest.StartProgram(t, program, "replicaof "+strings.Replace(link.Addr, ":", " ", 1))
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if strings.Contains(primary.Info("replication", "slave0"), "state=online") && primary.Do("wait", 1, 100).Val() == int64(1) {
			return replica, link
		} else if time.Now().After(deadline) {
			t.Fatal("the replica is not in step")
		}
	}
}

func TestEveryNodeRefusesAChangeOnlyWhileACutOffReplicaCouldTakeOver(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t, "repl-diskless-sync-delay 0", "appendonly yes", "appendfsync always")
	change := func(l ledger.Ledger, value string) error {
		_, err := l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Put("t", "k", value)}, Announce: true})
		return err
	}
	newNode := func(server *redistest.Server) ledger.Ledger { return openRedis(t, server.URL(), redisstore.Config{}) }
	expect := func(when string, err error, refused bool) {
		t.Helper()
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "replica is cut off") {
			t.Fatalf("%s: %v", when, err)
		}
	}
	first := newNode(primary)
	expect("before there is a replica", change(first, "alone"), false)
	replica, link := addReplica(t, primary)
	for deadline := time.Now().Add(30 * time.Second); change(first, "kept") != nil && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond) // Redis may start its stream a second late
	}

	link.Set(redistest.Silent)
	primary.Do("client", "kill", "type", "replica")
	expect("on the node that saw the replica", change(first, "lost"), true)
	expect("on a node that starts later", change(newNode(primary), "lost"), true)
	if life := primary.Do("pttl", "stint:1:{ledger}had-replica").Val(); life != int64(-1) {
		t.Errorf("the refusals end in %v ms, although the primary may have been replaced", life)
	}
	primary.Kill()
	primary.Restart()
	expect("after the primary's restart", change(newNode(primary), "lost"), true)
	primary.Do("del", "stint:1:{ledger}had-replica")
	expect("once the key is gone", change(newNode(primary), "alone again"), false)

	replica.Do("replicaof", "no", "one")
	promoted := newNode(replica)
	if got := all(t, promoted, "t")[0].Value; got != "kept" {
		t.Errorf("after the failover the value is %q", got)
	}
	expect("just after a failover", change(promoted, "new"), false)
}

// From Redis 7 on, a primary that loads a snapshot has the same replication IDs as a replica that was promoted.
func TestACutOffPrimaryThatRestartsFromASnapshotStillRefusesChanges(t *testing.T) {
	for _, program := range []string{"redis-server", "redis6/redis-server", "redis/redis-server", "valkey/valkey-server"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			primary := redistest.StartProgram(t, program, "repl-diskless-sync-delay 0", "save 3600 1")
			replica, link := addReplicaOf(t, program, primary)
			change := func(server *redistest.Server) error {
				l := openRedis(t, server.URL(), redisstore.Config{})
				_, err := l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Put("t", "k", "v")}, Announce: true})
				return err
			}
			testkit.Eventually(t, "a change", func() bool { return change(primary) == nil })
			link.Set(redistest.Silent)
			testkit.Eventually(t, "a snapshot", func() bool { return primary.Client().Save(t.Context()).Err() == nil })
			primary.Kill()
			replica.Do("replicaof", "no", "one")
			primary.Restart()
			if err := change(primary); !strings.Contains(fmt.Sprint(err), "replica is cut off") {
				t.Errorf("on the primary that was replaced: %v", err)
			}
			if err := change(replica); err != nil {
				t.Errorf("on the replica that took over: %v", err)
			}
		})
	}
}

// A Cluster stops a primary that has been replaced, so one that still takes writes was not.
func TestAShardThatLosesItsReplicaRefusesChangesOnlyForAWhile(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	owner := must(cluster.Client().MasterForKey(t.Context(), "{ledger}")).Options().Addr
	shard := cluster.Shards[slices.IndexFunc(cluster.Shards, func(s *redistest.Server) bool { return s.Addr == owner })]
	replica := cluster.AddReplica(shard)
	l := openRedis(t, cluster.URL(), redisstore.Config{})
	change := func() error {
		_, err := l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Put("t", "k", "v")}, Announce: true})
		return err
	}
	const key = "stint:1:{ledger}had-replica"
	testkit.Eventually(t, "a change, and an end to the refusals", func() bool { return change() == nil && must(shard.Do("pttl", key).Int64()) > 0 })
	replica.Kill()
	testkit.Eventually(t, "a refusal", func() bool { return strings.Contains(fmt.Sprint(change()), "replica is cut off") })
	shard.Do("pexpire", key, 1)
	testkit.Eventually(t, "a change without the replica", func() bool { return change() == nil })
}

func TestAWriteThatNoReplicaHasIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t, "repl-diskless-sync-delay 0")
	_, link := addReplica(t, primary)
	l := openRedis(t, primary.URL(), redisstore.Config{})
	apply(t, l, ledger.Put("t", "k", "1"))
	link.Set(redistest.Silent)
	if _, err := l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Put("t", "k", "2")}}); !errors.Is(err, ledger.ErrUnavailable) {
		t.Errorf("with a replica that hears nothing: %v", err)
	}
	primary.Do("client", "kill", "type", "replica")
	must(l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Put("t", "k", "3")}})) // with none left, usage does not wait

	account := ledger.Batch{Ops: []ledger.Op{ledger.Put("t", "k", "4")}, Announce: true}
	if _, err := l.Apply(t.Context(), account); !errors.Is(err, ledger.ErrUnavailable) {
		t.Errorf("an announced change, while a replica that lacks it could take over: %v", err)
	}
}

func TestWritesFollowTheirSlotToAnotherShard(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	l := openRedis(t, cluster.URL(), redisstore.Config{})
	slot := int(cluster.Client().ClusterKeySlot(t.Context(), "{ledger}").Val())
	owner := must(cluster.Client().MasterForKey(t.Context(), "{ledger}")).Options().Addr
	from := slices.IndexFunc(cluster.Shards, func(s *redistest.Server) bool { return s.Addr == owner })
	countTo(t, l, 10, func(i int) {
		if i == 5 {
			cluster.Migrate(slot, cluster.Shards[from], cluster.Shards[(from+1)%3], func() {})
		}
	})
}

func TestABatchWhoseReplyIsLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	link := redistest.StartProxy(t, server)
	client := redis.NewClient(&redis.Options{Addr: link.Addr}) // by default it retries
	defer client.Close()
	store := redisstore.New(client, redisstore.Config{Logger: slog.New(slog.DiscardHandler)})
	defer store.Close()
	l := ledger.Of(store)
	apply(t, l, ledger.Add("t", "n", 1))
	link.Set(redistest.LoseReply)
	time.AfterFunc(5*time.Millisecond, func() { link.Set(redistest.None) })
	_, _ = l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Add("t", "n", 1)}})
	if got := server.Do("hget", "stint:1:{ledger}entries:t", "n").Val(); got != "2" && got != "1" {
		t.Errorf("two adds made %v", got)
	}
}

// dyingClient fails every command after the load has committed, as if its node had died.
type dyingClient struct{ *redis.Client }

func (c dyingClient) EvalSha(ctx context.Context, hash string, keys []string, args ...any) *redis.Cmd {
	if args[0] == "settle" {
		return redis.NewCmdResult(nil, errors.New("dead"))
	}
	return c.Client.EvalSha(ctx, hash, keys, args...)
}

func TestALoadWhoseNodeDiesAfterItsCommitIsWhole(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := redisstore.New(dyingClient{server.Client()}, redisstore.Config{Logger: slog.New(slog.DiscardHandler)})
	defer store.Close()
	l := ledger.Of(store)
	want := map[string]string{}
	for i := 0; i < 2000; i += 2 {
		apply(t, l, ledger.Put("t", fmt.Sprintf("%06d", i), "old"))
		want[fmt.Sprintf("%06d", i)] = "old"
	}
	err := l.Load(t.Context(), func(yield func(ledger.Op, error) bool) {
		for i := 0; i < 2400; i += 3 {
			key := fmt.Sprintf("%06d", i)
			want[key] = []string{"5", "", "6", "6"}[i%4]
			yield(ledger.Put("t", key, want[key]), nil)
		}
	})
	if staged := server.Do("hlen", "stint:1:{ledger}staged:t").Val(); err != nil || staged != int64(800) {
		t.Fatalf("%v, with %v staged", err, staged)
	}
	apply(t, l, ledger.Expect("t", "000000", "5"), ledger.Add("t", "000000", 2), ledger.Delete("t", "000003"), ledger.Put("t", "000009", "later"))
	want["000000"], want["000003"], want["000009"] = "7", "", "later"
	var entries []ledger.Entry
	for i := range 2400 {
		if key := fmt.Sprintf("%06d", i); want[key] != "" {
			entries = append(entries, ledger.Entry{Key: key, Value: want[key]})
		}
	}
	if got := all(t, l, "t"); !slices.Equal(got, entries) {
		t.Errorf("while staged: %d entries, want %d", len(got), len(entries))
	}

	other := openRedis(t, server.URL(), redisstore.Config{})
	if err := other.Load(t.Context(), numbered("u", 1, "v", nil)); err != nil {
		t.Fatal(err)
	}
	if got, left := all(t, other, "t"), server.Client().Keys(t.Context(), "*staged*").Val(); !slices.Equal(got, entries) || len(left) > 0 {
		t.Errorf("after another node's load: %d entries, want %d; %q are left", len(got), len(entries), left)
	}
}

func TestALoadThatLosesItsLeaseAppliesNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a, b := openRedis(t, server.URL(), redisstore.Config{}), openRedis(t, server.URL(), redisstore.Config{})
	err := a.Load(t.Context(), numbered("t", 1000, "never", func() error {
		server.Do("hset", "stint:1:{ledger}load", "until", 0)
		return b.Load(t.Context(), numbered("t", 3, "other", nil))
	}))
	if got := all(t, a, "t"); !errors.Is(err, ledger.ErrUnavailable) || len(got) != 3 || got[0].Value != "other" {
		t.Errorf("got %v, and %d entries", err, len(got))
	}
}

func TestAFullRedisAppliesNothing(t *testing.T) {
	t.Parallel()
	l := openRedis(t, redistest.Start(t, "maxmemory 6mb").URL(), redisstore.Config{})
	err := l.Load(t.Context(), numbered("t", 100_000, strings.Repeat("v", 100), nil))
	if got := all(t, l, "t"); !errors.Is(err, ledger.ErrUnavailable) || !strings.Contains(err.Error(), "OOM") || len(got) > 0 {
		t.Fatalf("got %v, and %d entries", err, len(got))
	}
	countTo(t, l, 1, func(int) {}) // what was staged has been freed
}

func TestAFollowerLearnsThatRedisHasLostItsData(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	l := openRedis(t, server.URL(), redisstore.Config{})
	apply(t, l, ledger.Put("t", "a", "1"))
	cursor := must(l.Changes(t.Context(), "")).Cursor
	server.Do("flushall")
	apply(t, l, ledger.Put("t", "b", "1"), ledger.Put("t", "c", "1"))
	if feed := must(l.Changes(t.Context(), cursor)); !feed.Behind {
		t.Errorf("got %v", feed)
	}
}

func TestRedisHasFormat1AndNothingExpires(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	apply(t, openRedis(t, server.URL(), redisstore.Config{}), ledger.Put("keys", "abc", "v"))
	const prefix = "stint:1:{ledger}"
	feed := fmt.Sprint(server.Do("zrange", prefix+"feed", 0, -1).Val())
	got := fmt.Sprint(server.Do("hgetall", prefix+"entries:keys").Val(), server.Do("zrange", prefix+"index:keys", 0, -1).Val())
	if got != "map[abc:v] [abc]" || !strings.HasPrefix(feed, "[1-") || !strings.HasSuffix(feed, " 4:3:keysabcv]") {
		t.Errorf("got %s, and the feed %s", got, feed)
	}
	for _, name := range []string{"feed", "entries:keys", "index:keys"} {
		if ttl := server.Do("pttl", prefix+name).Val(); ttl != int64(-1) {
			t.Errorf("%s has the TTL %v", name, ttl)
		}
	}
}

func TestARedisThatCouldEvictAccountsIsGivenNone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "maxmemory 50mb", "maxmemory-policy volatile-lru") // which spares keys that never expire
	apply(t, openRedis(t, server.URL(), redisstore.Config{}), ledger.Put("t", "old", "v"))
	server.Do("config", "set", "maxmemory-policy", "allkeys-lru")
	l := openRedis(t, server.URL(), redisstore.Config{})
	_, err := l.Apply(t.Context(), ledger.Batch{Ops: []ledger.Op{ledger.Put("t", "k", "v")}})
	for _, err := range []error{err, l.Load(t.Context(), numbered("t", 1, "v", nil))} {
		if !errors.Is(err, ledger.ErrUnavailable) || !strings.Contains(err.Error(), "noeviction") {
			t.Errorf("a write gave %v", err)
		}
	}
	apply(t, l, ledger.Delete("t", "old"))
	if got := all(t, l, "t"); len(got) > 0 {
		t.Errorf("the table has %v", got)
	}
	server.Do("config", "set", "maxmemory-policy", "noeviction")
	apply(t, l, ledger.Put("t", "k", "v"))
}
