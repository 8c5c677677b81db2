package soak

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

// A store is where a fleet keeps its usage and accounts.
type store interface {
	flags() []string
	servers() []*redistest.Server
	// next is the pair to fail over, and rejoin starts its dead server as the new replica.
	next() *pair
	rejoin(*pair)
}

// patient keeps a busy machine from causing outages, in which the audit would be lenient.
const patient = "?timeout=2s"

type noRedis struct{}

func (noRedis) flags() []string              { return nil }
func (noRedis) servers() []*redistest.Server { return nil }
func (noRedis) next() *pair                  { return nil }
func (noRedis) rejoin(*pair)                 {}

// A pair is a primary and its replica.
type pair struct {
	t                *testing.T
	primary, replica *redistest.Server
}

// swap kills the primary, and returns once the replica has taken over.
func (p *pair) swap() {
	p.primary.Kill()
	testkit.Eventually(p.t, "the replica to take over", func() bool { return p.replica.Info("replication", "role") == "master" })
	p.primary, p.replica = p.replica, p.primary
}

func (p *pair) awaitSync() {
	testkit.Eventually(p.t, "the replica to catch up", func() bool { return p.replica.Info("replication", "master_link_status") == "up" })
}

type sentinels struct {
	pair
	all *redistest.Replicated
}

func startSentinels(t *testing.T) *sentinels {
	r := redistest.StartReplicated(t)
	r.Replica.Do("CONFIG", "SET", "repl-diskless-sync-delay", 0)
	return &sentinels{pair{t, r.Primary, r.Replica}, r}
}

func (s *sentinels) flags() []string { return []string{"--store", s.all.URL() + patient} }

func (s *sentinels) servers() []*redistest.Server {
	return append([]*redistest.Server{s.primary, s.replica}, s.all.Sentinels...)
}

func (s *sentinels) next() *pair { return &s.pair }

func (s *sentinels) rejoin(p *pair) {
	p.replica.Restart()
	p.replica.Do("REPLICAOF", "127.0.0.1", p.primary.Port)
	p.awaitSync()
}

// A cluster is three shards, each with a replica. They fail in turn, starting with the one that has the accounts.
type cluster struct {
	url    string
	shards []*pair
	turn   int
}

func startCluster(t *testing.T) *cluster {
	primaries := redistest.StartCluster(t)
	c := &cluster{url: primaries.URL()}
	for _, primary := range primaries.Shards {
		primary.Do("CONFIG", "SET", "cluster-node-timeout", 1500, "repl-diskless-sync-delay", 0)
		primary.Do("CONFIG", "REWRITE")
		bus := testkit.FreePort(t)
		replica := redistest.Start(t, "cluster-enabled yes", "cluster-require-full-coverage no", "cluster-port "+strconv.Itoa(bus),
			"cluster-node-timeout 1500", "repl-diskless-sync-delay 0")
		primary.Do("CLUSTER", "MEET", "127.0.0.1", replica.Port, bus)
		id, client := primary.Do("CLUSTER", "MYID").Val().(string), replica.Client()
		testkit.Eventually(t, "the replica to know its primary", func() bool { return client.ClusterReplicate(t.Context(), id).Err() == nil })
		c.shards = append(c.shards, &pair{t, primary, replica})
	}
	for _, p := range c.shards {
		p.awaitSync()
	}
	for _, s := range c.servers() {
		testkit.Eventually(t, "each server to know each replica", func() bool { return strings.Count(s.Do("CLUSTER", "NODES").String(), "slave") == len(c.shards) })
	}
	c.turn = int(c.shards[0].primary.Do("CLUSTER", "KEYSLOT", "{ledger}").Val().(int64)) * len(c.shards) / 16384
	return c
}

func (c *cluster) flags() []string { return []string{"--store", c.url + patient} }

func (c *cluster) servers() (all []*redistest.Server) {
	for _, p := range c.shards {
		all = append(all, p.primary, p.replica)
	}
	return all
}

func (c *cluster) next() *pair {
	p := c.shards[c.turn%len(c.shards)]
	c.turn++
	return p
}

func (c *cluster) rejoin(p *pair) {
	p.replica.Restart()
	p.awaitSync()
}
