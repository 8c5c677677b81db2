package redisstore

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

// quotas are 300 a month, under each algorithm that admits its count at once.
func quotas() (limits []stint.Limit) {
	for _, algorithm := range []stint.Algorithm{
		stint.AlgorithmTokenBucket, stint.AlgorithmFixedWindow, stint.AlgorithmSlidingLog, stint.AlgorithmSlidingWindow,
	} {
		limits = append(limits, monthly(algorithm, 300))
	}
	return limits
}

func awaitAll(nodes []*node, down bool) {
	for _, n := range nodes {
		n.await(down)
	}
}

// awaitEpochs returns once the node could tell if any of its servers lost its data.
func (n *node) awaitEpochs() {
	testkit.Eventually(n.t, "the epochs to be read", func() bool {
		for _, l := range n.store.routes.Load().lanes {
			if l.intact.Load() == 0 {
				return false
			}
		}
		return true
	})
}

func (n *node) save() []byte {
	var saved bytes.Buffer
	check(n.t, savedState{n.store}.Save(&saved))
	return saved.Bytes()
}

func restarted(t *testing.T, url string, config Config, saved []byte) *node {
	n := openNode(t, url, config)
	check(t, n.store.Check(t.Context()))
	check(t, savedState{n.store}.Restore(bytes.NewReader(saved)))
	return n
}

func TestAnOutageGrantsWhatWasLeft(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := openNode(t, server.URL(), Config{})
	for _, limit := range quotas() {
		n.allow(limit.For("k").Times(297))
		n.allow(limit.For("twice").Times(290))
	}
	restore := fill(server, n)
	for _, limit := range quotas() {
		equal(t, limit.ID()+": a cost above what is left", n.admits(1, limit.For("k").Times(4)), 0)
		equal(t, limit.ID()+": admitted", n.admits(10, limit.For("k")), 3)
		n.admits(4, limit.For("twice"))
	}
	restore()
	for _, limit := range quotas() {
		equal(t, limit.ID()+": left between outages", n.left(limit.For("twice")), 6)
	}
	fill(server, n)
	for _, limit := range quotas() {
		equal(t, limit.ID()+": admitted in a second outage", n.admits(10, limit.For("twice")), 6)
	}
}

func TestKnownUsageEndsWhenItWouldHaveInRedis(t *testing.T) {
	t.Parallel()
	var minutes atomic.Int64
	server := redistest.Start(t)
	n := openNode(t, server.URL(), Config{Clock: func() time.Time { return time.Unix(1.8e9+60*minutes.Load(), 0) }})
	log, bucket := stint.SlidingLog("l", stint.PerHour(60)), stint.TokenBucket("l", stint.PerHour(60), 0)
	n.allow(log.For("outage").Times(60), log.For("restored").Times(60), bucket.For("outage").Times(60), bucket.For("restored").Times(60))
	n.awaitEpochs()
	server.Kill()
	n.await(true)
	minutes.Store(50)
	equal(t, "the log's wait", n.allow(log.For("outage")).RetryAfter, 10*time.Minute)
	equal(t, "the bucket's refill", n.admits(60, bucket.For("outage")), 50)
	server.Restart()
	n.await(false)
	equal(t, "the restored log's wait", n.allow(log.For("restored")).RetryAfter, 10*time.Minute)
	equal(t, "the restored bucket", n.left(bucket.For("restored")), 50)
}

func TestAFloodOfKeysPushesOutNoQuota(t *testing.T) {
	t.Parallel()
	var known knownUsage
	var c clock
	c.init(nil)
	known.init(&c)
	spend := func(limit stint.Limit, key string, used int64) usage {
		op := stint.Op{Claim: limit.For(key), Verdict: stint.Verdict{Remaining: limit.Capacity() - used, ResetAfter: time.Hour}}
		task := newTask(&op, subjectOf(key))
		known.learn(&task, 0, 0, 0)
		return task.usage
	}
	quota, flooded := yearly("quota", 300), yearly("flooded", 300)
	kept := []usage{spend(quota, "light", 1), spend(flooded, "heavy", 297)}
	for i := range 2 * knownPerLimit {
		spend(flooded, strconv.Itoa(i), 1+int64(i%200))
	}
	kept = append(kept, spend(flooded, "late", 297))
	known.sweep()
	for i, u := range kept {
		found := false
		known.update(&u, func(*knownKey) { found = true })
		equal(t, "key "+strconv.Itoa(i)+" is known", found, true)
	}
	size := 0
	known.updateAll(func(*usage, *knownKey) { size++ })
	equal(t, "keys", size, knownPerLimit+1)
}

func TestNodesRestoreUsageOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes := openFleet(t, server.URL(), 3)
	leaky := monthly(stint.AlgorithmLeakyBucket, 300).For("k")
	nodes[0].allow(leaky.Times(30))
	for _, limit := range quotas() {
		for i, cost := range []int64{100, 100, 90} {
			nodes[i].allow(limit.For("k").Times(cost), limit.For("reset").Times(cost), limit.For("late").Times(cost), limit.For("credit").Times(cost))
		}
		nodes[0].allow(limit.For("spent").Times(300))
		check(t, nodes[0].Reset(t.Context(), limit.For("reset")))
		check(t, nodes[0].store.Decide(t.Context(), []stint.Op{{Claim: limit.For("credit").Times(-100), Mode: stint.Force}}))
	}
	server.Kill()
	awaitAll(nodes, true)
	for _, limit := range quotas() {
		for _, n := range nodes {
			n.allow(limit.For("k"))
			n.allow(limit.For("late"))
		}
		check(t, nodes[1].Reset(t.Context(), limit.For("late")))
	}
	server.Restart()
	awaitAll(nodes, false)
	stranger := openNode(t, server.URL(), Config{})
	for _, limit := range quotas() {
		for key, want := range map[string]int64{"k": 7, "spent": 0, "reset": 300, "late": 300, "credit": 110} {
			equal(t, limit.ID()+": left of "+key, stranger.left(limit.For(key)), want)
		}
	}
	equal(t, "the leaky bucket's wait", stranger.allow(leaky).RetryAfter.Round(time.Hour), 72*time.Hour)
}

func TestAFlushBetweenTwoRequestsIsRepaired(t *testing.T) {
	t.Parallel()
	server, claim := redistest.Start(t), yearly("l", 300).For("k")
	n := openNode(t, server.URL(), Config{})
	n.awaitEpochs()
	n.allow(claim.Times(300))
	server.Do("FLUSHALL")
	n.admits(2, claim) // Redis answers as if the key were fresh
	testkit.Eventually(t, "the repair", func() bool { return n.logged("has restored") == 1 })
	n.await(false)
	equal(t, "left", n.left(claim), 0)
}

func TestOneShardThatLosesItsDataIsRepaired(t *testing.T) {
	t.Parallel()
	cluster, limit := redistest.StartCluster(t), yearly("l", 300)
	n := openNode(t, cluster.URL(), Config{})
	testkit.Eventually(t, "the routes", func() bool { return len(n.store.routes.Load().lanes) == 3 })
	for i := range 30 {
		n.allow(limit.For(strconv.Itoa(i)).Times(100))
	}
	since := n.store.clock.steady() // the first lane may have read another shard's epoch, before it had routes
	testkit.Eventually(t, "the first lane's epoch", func() bool { return n.store.routes.Load().lanes[0].intact.Load() > since })
	n.awaitEpochs()
	cluster.Shards[1].Do("FLUSHALL")
	testkit.Eventually(t, "the repair", func() bool { return n.logged("has restored") == 1 })
	n.await(false)
	for i := range 30 {
		equal(t, "left", n.left(limit.For(strconv.Itoa(i))), 200)
	}
}

func TestANodeThatWasAwayRestoresWhatWasNotUndone(t *testing.T) {
	t.Parallel()
	var hours atomic.Int64
	config := Config{Clock: func() time.Time { return time.Unix(2e9+3600*hours.Load(), 0) }}
	server, limit := redistest.Start(t), yearly("l", 300)
	away := openNode(t, server.URL(), config)
	away.awaitEpochs()
	away.allow(limit.For("kept").Times(300), limit.For("reset").Times(300))
	for _, key := range []string{"kept", "lifted", "again"} {
		check(t, away.store.Records("bans").Put(t.Context(), key, "old", 24*time.Hour))
	}
	check(t, away.store.Records("bans").(*records).sync(t.Context()))
	operator := openNode(t, server.URL(), config)
	operator.awaitEpochs()
	bans := operator.store.Records("bans")
	saved := away.save()
	check(t, away.Close())

	hours.Add(1)
	check(t, errors.Join(operator.Reset(t.Context(), limit.For("reset")), bans.Delete(t.Context(), "lifted"),
		bans.Delete(t.Context(), "again"), bans.Put(t.Context(), "again", "new", 10*time.Hour)))
	check(t, errors.Join(bans.(*records).sync(t.Context()), operator.store.resets.records.sync(t.Context())))
	server.Kill()
	operator.await(true)
	hours.Add(5)
	server.Restart()
	operator.await(false)
	check(t, bans.(*records).sync(t.Context()))
	check(t, operator.Close())

	hours.Add(1)
	back := restarted(t, server.URL(), config, saved)
	testkit.Eventually(t, "the repair", func() bool { return back.logged("has restored") == 1 })
	check(t, back.store.Records("bans").(*records).sync(t.Context()))
	for _, n := range []*node{back, openNode(t, server.URL(), config)} {
		n.await(false)
		equal(t, "left of the key that was kept", n.left(limit.For("kept")), 0)
		equal(t, "left of the key that was reset", n.left(limit.For("reset")), 300)
		for key, want := range map[string]string{"kept": "old", "lifted": "", "again": "new"} {
			ban, _ := n.store.Records("bans").Get(key)
			equal(t, "the ban "+key, ban.Value, want)
		}
	}
}

// A node that loads its saved state catches up at once, which its lane's watcher may be doing too.
func TestALaneRestoresUsageOnce(t *testing.T) {
	t.Parallel()
	server, claim := redistest.Start(t), yearly("l", 300).For("k")
	away := openNode(t, server.URL(), Config{})
	away.awaitEpochs()
	away.allow(claim.Times(200))
	saved, err := readSavedNode(bytes.NewReader(away.save()))
	check(t, errors.Join(err, away.Close()))
	server.Do("FLUSHALL")

	back := openNode(t, server.URL(), Config{})
	back.awaitEpochs()
	check(t, savedState{back.store}.load(saved))
	var catchingUp sync.WaitGroup
	for range 8 {
		catchingUp.Go(func() { check(t, back.store.routes.Load().lanes[0].catchUp(false)) })
	}
	catchingUp.Wait()
	equal(t, "repairs", back.logged("has restored"), 1)
	back.await(false)
	equal(t, "left", back.left(claim), 100)
}

func TestAResetElsewhereHoldsInAnOutage(t *testing.T) {
	t.Parallel()
	server, claim := redistest.Start(t), yearly("l", 300).For("k")
	nodes := openFleet(t, server.URL(), 2)
	nodes[0].allow(claim.Times(300))
	check(t, nodes[1].Reset(t.Context(), claim))
	testkit.Eventually(t, "word of the reset", func() bool { return len(nodes[0].store.resets.records.List()) == 1 })
	fill(server, nodes...)
	equal(t, "admitted", nodes[0].admits(200, claim), 150)
}

// testdata/node-v1.state was saved by one of 2 nodes, in an outage. It knew of 290 on each quota,
// had admitted 2 more, and had a ban that Redis had not heard of. Never replace it.
func TestVersion1OfANodesState(t *testing.T) {
	t.Parallel()
	saved, err := os.ReadFile("testdata/node-v1.state")
	check(t, err)
	server := redistest.Start(t)
	server.Kill()
	config := Config{Clock: func() time.Time { return time.UnixMicro(v1Time) }}
	n := restarted(t, server.URL(), config, saved)
	equal(t, "nodes", n.store.Stats().Nodes, 2)
	for _, limit := range quotas() {
		equal(t, limit.ID()+": the rest of the share", n.admits(10, limit.For("alice")), 3)
	}
	server.Restart()
	n.await(false)
	stranger := openNode(t, server.URL(), config)
	awaitValue(t, stranger.store.Records("ban"), "mallory", "why")
	for _, limit := range quotas() {
		equal(t, limit.ID()+": left in Redis", stranger.left(limit.For("alice")), 5)
	}

	for _, damaged := range [][]byte{nil, saved[:len(saved)/2], bytes.Replace(saved, []byte("mallory"), []byte("malloRy"), 1)} {
		if err := (savedState{n.store}).Restore(bytes.NewReader(damaged)); !errors.Is(err, stint.ErrStateDamaged) {
			t.Errorf("a damaged file gave %v", err)
		}
	}
}
