package redisstore

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	nodesKind = "(nodes)"
	beatEvery = time.Second
	beatLife  = 5 * time.Second
)

// fleet counts the nodes that share a namespace, by their heartbeats.
type fleet struct {
	store *Store
	id    string
	nodes *records
	size  atomic.Int64 // as last seen, and at least 1
}

func (f *fleet) init(s *Store) {
	f.store, f.id = s, rand.Text()
	f.nodes, _ = s.recordsOf(nodesKind)
	f.size.Store(1)
}

func (f *fleet) beat() {
	s := f.store
	var outage time.Time
	count := func() {
		_ = f.nodes.Put(s.ctx, f.id, "", beatLife) // a fleet of 100,000 would merely be undercounted
		if f.nodes.sync(s.ctx) != nil {
			outage = time.Now()
			return
		}
		// After an outage the others' heartbeats have lapsed too. Believing
		// that would give each node a whole limit, were Redis to fail again.
		size := int64(max(len(f.nodes.List()), 1))
		if size > f.size.Load() || time.Since(outage) > beatLife {
			f.size.Store(size)
		}
	}
	count()
	s.every(beatEvery, count)
}

func (f *fleet) leave() { _ = f.nodes.Delete(context.Background(), f.id) } // else it lapses

// checkEviction warns once if Redis may drop keys that still count. It asks
// INFO, since managed services hide CONFIG, and says nothing if it may not.
func (s *Store) checkEviction() {
	policy, err := within(s.ctx, s.patience(), func(ctx context.Context) (string, error) {
		var found atomic.Value
		ask := func(ctx context.Context, server redis.UniversalClient) error {
			info := redis.NewInfoCmd(ctx, "info", "memory")
			err := server.Process(ctx, info)
			if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" && info.Item("Memory", "maxmemory") != "0" {
				found.Store(policy)
			}
			return err
		}
		var err error
		if cluster, ok := s.client.(*redis.ClusterClient); ok {
			err = cluster.ForEachMaster(ctx, func(ctx context.Context, shard *redis.Client) error { return ask(ctx, shard) })
		} else {
			err = ask(ctx, s.client)
		}
		policy, _ := found.Load().(string)
		return policy, err
	})
	if err == nil && s.health.evictionPolicy.Swap(policy) != policy && policy != "" {
		s.config.Logger.Warn("Redis evicts keys when it is full, and an evicted key forgets its usage; set maxmemory-policy to noeviction", "maxmemory-policy", policy)
	}
}
