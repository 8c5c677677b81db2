package redistest

import (
	"context"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/stint/stint/internal/testing/testkit"
)

const (
	slots  = 16384
	shards = 3
)

// A Cluster is three primaries, each with a third of the slots.
type Cluster struct {
	Shards []*Server
	t      testkit.T
}

// StartCluster returns once every shard serves.
func StartCluster(t testkit.T) *Cluster {
	t.Helper()
	return StartClusterOf(t, "redis-server")
}

// StartClusterOf is [StartCluster] for another build, named as for [testkit.Program].
func StartClusterOf(t testkit.T, program string) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	var firstBus int
	for i := range shards {
		bus := testkit.FreePort(t)
		s := StartProgram(t, program, "cluster-enabled yes", "cluster-require-full-coverage no", "cluster-port "+strconv.Itoa(bus))
		s.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		s.Do("CLUSTER", "ADDSLOTSRANGE", i*slots/shards, (i+1)*slots/shards-1)
		c.Shards = append(c.Shards, s)
		if i == 0 {
			firstBus = bus
		} else {
			s.Do("CLUSTER", "MEET", "127.0.0.1", c.Shards[0].Port, firstBus)
		}
	}
	for _, s := range c.Shards {
		testkit.Eventually(t, "the Cluster to form", func() bool {
			info := s.Do("CLUSTER", "INFO").String()
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:"+strconv.Itoa(slots))
		})
	}
	return c
}

// AddReplica gives a shard a replica, and returns once that is in step.
func (c *Cluster) AddReplica(shard *Server) *Server {
	c.t.Helper()
	bus := testkit.FreePort(c.t)
	replica := Start(c.t, "cluster-enabled yes", "cluster-port "+strconv.Itoa(bus))
	shard.Do("CONFIG", "SET", "repl-diskless-sync-delay", 0)
	shard.Do("CLUSTER", "MEET", "127.0.0.1", replica.Port, bus)
	id := shard.Do("CLUSTER", "MYID").Val()
	testkit.Eventually(c.t, "the replica to meet its shard", func() bool {
		return replica.admin.Do(context.Background(), "CLUSTER", "REPLICATE", id).Err() == nil
	})
	testkit.Eventually(c.t, "the replica to be in step", func() bool { return strings.Contains(shard.Info("replication", "slave0"), "state=online") })
	return replica
}

// URL is the Cluster as "stint serve --store" takes it.
func (c *Cluster) URL() string { return "redis+cluster://" + strings.Join(addrs(c.Shards), ",") }

// Client returns a new client with go-redis's defaults, closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs(c.Shards)})
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Migrate moves a slot between shards as redis-cli does, but a key at a time,
// calling pause before each step so that traffic meets every stage.
func (c *Cluster) Migrate(slot int, from, to *Server, pause func()) {
	c.t.Helper()
	source, target := from.Do("CLUSTER", "MYID").Val(), to.Do("CLUSTER", "MYID").Val()
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", source)
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", target)
	for {
		pause()
		keys := from.admin.ClusterGetKeysInSlot(context.Background(), slot, 1).Val()
		if len(keys) == 0 {
			break
		}
		from.Do("MIGRATE", "127.0.0.1", to.Port, keys[0], 0, 5000)
	}
	for _, s := range append([]*Server{to}, c.Shards...) {
		s.Do("CLUSTER", "SETSLOT", slot, "NODE", target)
	}
}
