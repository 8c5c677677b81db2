package redisstore

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

func slotOfKey(key string) int {
	subject := subjectOf(key)
	return int(slotOf(subject.appendTag(nil)))
}

func shardOfKey(key string) int { return (slotOfKey(key)*3 + 2) / clusterSlots }

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	nodes := []*node{newNode(t, cluster.Client(), Config{}), openNode(t, cluster.URL(), Config{})}
	for _, n := range nodes {
		check(t, n.store.Check(t.Context()))
		testkit.Eventually(t, "a lane for each shard", func() bool { return len(n.store.routes.Load().lanes) == 3 })
	}

	t.Run("keys with braces spread over the shards", func(t *testing.T) {
		tenants, orgs := yearly("ten{ant}s", 1), yearly("{orgs}", 200) // a refused call holds 1 until it gives back
		together(90, func(i int) {
			equal(t, "admitted", nodes[i%2].admits(2, tenants.For(fmt.Sprintf("{same}%d{}", i)), orgs.For("}{")), 1)
		})
		for _, shard := range cluster.Shards {
			keys := keysOf(shard, "ten{ant}s")
			if len(keys) < 15 {
				t.Fatalf("a shard has %d of 90 keys", len(keys))
			}
			slot, _ := shard.Do("CLUSTER", "KEYSLOT", keys[0]).Int()
			tag, _, _ := strings.Cut(strings.TrimPrefix(keys[0], "stint:1:{"), "}")
			equal(t, "our hash of "+tag, int(slotOf([]byte(tag))), slot)
		}
		equal(t, "left once the refused gave back", nodes[0].left(orgs.For("}{")), 110)
	})

	t.Run("claims across slots never admit too much", func(t *testing.T) {
		org, member := stint.TokenBucket("org", stint.PerMonth(50), 0), yearly("member", 5)
		var admitted atomic.Int64
		together(40, func(i int) { admitted.Add(int64(nodes[i%2].admits(5, org.For("o"), member.For(strconv.Itoa(i%20))))) })
		var counted int64
		for i := range 20 {
			counted += 5 - nodes[0].left(member.For(strconv.Itoa(i)))
		}
		if admitted.Load() > 50 || admitted.Load() < 10 {
			t.Errorf("admitted %d", admitted.Load())
		}
		equal(t, "counted against members", counted, admitted.Load())
	})

	t.Run("a refused request resets nothing", func(t *testing.T) {
		kept := yearly("kept", 5).For("a")
		nodes[0].allow(kept)
		check(t, nodes[0].Decide(t.Context(), []stint.Op{{Claim: kept, Mode: stint.Reset}, {Claim: yearly("none", 0).For("b")}}))
		equal(t, "left", nodes[0].left(kept), 4)
	})

	t.Run("a slot moves under load", func(t *testing.T) {
		claims := []stint.Claim{yearly("a", 1e6).For("mover"), stint.FixedWindow("b", stint.PerMonth(1e6)).For("mover"), yearly("c", 1e6).For("mover")}
		l := startLoad(t, nodes, claims...)
		from := shardOfKey("mover")
		cluster.Migrate(slotOfKey("mover"), cluster.Shards[from], cluster.Shards[(from+1)%3], func() { grow(t, &l.shared, 40) })
		grow(t, &l.shared, 40)
		l.stop()
		equal(t, "admitted alone", l.alone.Load(), 0)
		for _, claim := range claims {
			equal(t, "counted by "+claim.Limit.Name(), 1e6-nodes[0].left(claim), l.shared.Load())
		}
	})

	t.Run("a single-server client is told of its mistake", func(t *testing.T) {
		err := openNode(t, cluster.Shards[0].URL(), Config{}).store.Check(t.Context())
		if err == nil || !strings.Contains(err.Error(), "redis+cluster://") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a user with only the documented commands", func(t *testing.T) {
		for _, shard := range cluster.Shards {
			args := []any{"ACL", "SETUSER", "least", "on", ">pw", "~stint:*", "+cluster|slots"}
			for command := range strings.FieldsSeq(commands) {
				args = append(args, command)
			}
			shard.Do(args...)
		}
		n := openNode(t, strings.Replace(cluster.URL(), "//", "//least:pw@", 1), Config{})
		check(t, n.store.Check(t.Context()))
		for _, algorithm := range everyAlgorithm {
			limit := stint.NewLimit(stint.LimitConfig{Name: "least", Algorithm: algorithm, Rate: stint.PerMonth(1)})
			equal(t, "admitted", n.admits(2, limit.For("a"), limit.For("b")), 1)
		}
		equal(t, "fallbacks", n.store.Stats().Fallbacks, 0)
		wrong := openNode(t, strings.Replace(cluster.URL(), "//", "//least:no@", 1), Config{})
		if err := wrong.store.Check(t.Context()); err == nil {
			t.Error("a wrong password passed the check")
		}
	})

	t.Run("only a failing shard's keys fall back", func(t *testing.T) {
		n, limit := openNode(t, cluster.URL(), Config{}), yearly("shards", 9)
		testkit.Eventually(t, "a lane for each shard", func() bool { return len(n.store.routes.Load().lanes) == 3 })
		restore := fill(cluster.Shards[1], n)
		for i := range 30 {
			key := strconv.Itoa(i)
			equal(t, "fallback of "+key, n.allow(limit.For(key)).Fallback, shardOfKey(key) == 1)
		}
		restore()
		for i := range 30 {
			equal(t, "left", n.left(limit.For(strconv.Itoa(i))), 8)
		}

		cluster.Shards[2].Kill()
		together(30, func(i int) {
			key := strconv.Itoa(i)
			equal(t, "fallback of "+key+" beside a dead shard", n.allow(limit.For(key)).Fallback, shardOfKey(key) == 2)
		})
	})
}

// Some managed services pose as one server, and still keep slots apart.
func TestASingleServerThatAnswersCrossSlot(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "cluster-enabled yes", "cluster-port "+strconv.Itoa(testkit.FreePort(t)))
	server.Do("CLUSTER", "ADDSLOTSRANGE", 0, clusterSlots-1)
	testkit.Eventually(t, "the server", func() bool { return strings.Contains(server.Do("CLUSTER", "INFO").String(), "state:ok") })
	n := newNode(t, server.Client(), Config{})
	org, member := yearly("org", 100), stint.TokenBucket("member", stint.Per(1, 24*time.Hour), 2)
	together(10, func(i int) { equal(t, "admitted", n.admits(3, org.For("o"), member.For(strconv.Itoa(i))), 2) })
	equal(t, "left", n.left(org.For("o")), 80)
	equal(t, "fallbacks", n.store.Stats().Fallbacks, 0)
}
