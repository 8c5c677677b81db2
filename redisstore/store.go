// Package redisstore shares limits between any number of nodes, through Redis
// 6.2 or later, or Valkey: one server, Sentinel or Cluster.
//
// Each decision is made by a script, on Redis's clock. Callers that are waiting
// share one call, and a lone caller waits for nothing else. While Redis fails,
// each node decides alone and marks its decisions Fallback.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/stint/stint"
)

// The defaults of a [Config].
const (
	DefaultNamespace = "stint"
	DefaultTimeout   = 250 * time.Millisecond
	DefaultSlotLease = 10 * time.Second
)

// promptSlack lets a sender's own timer, which can tell a slow Redis from a busy
// process, fire before the socket's.
const promptSlack = 10 * time.Millisecond

// formatVersion is in every key. It changes with what a key's name or value
// means, so that two releases never misread each other.
const formatVersion = "1"

// Config configures a [Store]. The zero value works.
type Config struct {
	// Namespace starts every key, so that services can share a Redis. Stores
	// with one namespace are one fleet. It is up to 64 letters, digits and "._:-".
	Namespace string
	// Timeout is the longest that a decision waits for one answer from Redis,
	// whatever the client's own timeouts.
	Timeout time.Duration
	// SlotLease is how long a dead node keeps its concurrency slots. A live
	// node renews them three times as often. It is at least 100 ms.
	SlotLease time.Duration
	// Logger hears when Redis fails and recovers. The default is slog's.
	Logger *slog.Logger
	// Clock replaces Redis's time, for tests. It must be safe for concurrent use
	// and give times from 1970 to 2155. Keys then outlive their state by an hour,
	// and refusals are not answered from memory.
	Clock func() time.Time
}

var (
	namespacePattern = regexp.MustCompile(`^[A-Za-z0-9._:-]{1,64}$`)
	errClosed        = errors.New("redisstore: the store is closed")
)

func (c Config) withDefaults() Config {
	c.Namespace = cmp.Or(c.Namespace, DefaultNamespace)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.SlotLease = cmp.Or(c.SlotLease, DefaultSlotLease)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c Config) check() error {
	switch {
	case !namespacePattern.MatchString(c.Namespace):
		return fmt.Errorf(`redisstore: namespace %q: use up to 64 letters, digits and "._:-"`, c.Namespace)
	case c.Timeout < 0:
		return fmt.Errorf("redisstore: timeout %v is negative; the default is %v", c.Timeout, DefaultTimeout)
	case c.SlotLease < 100*time.Millisecond:
		return fmt.Errorf("redisstore: slot lease %v is too short to renew; use 100ms or more", c.SlotLease)
	}
	return nil
}

// Store is a [stint.Store] on Redis. Close it to stop its goroutines.
type Store struct {
	client     redis.UniversalClient
	prompt     *redis.Client // the same connections, with reads that end by themselves; or nil
	ownsClient bool
	config     Config
	invalid    error // what is wrong with config
	prefix     string
	clock      clock

	routes  atomic.Pointer[routes]
	slotted atomic.Bool // the keys of one call must share a hash tag
	health  health

	refusals refusals
	floods   floods
	leases   leases
	slots    slots
	alone    fallback
	fleet    fleet

	mu      sync.Mutex
	records map[string]*records

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once
	closed  atomic.Bool
}

var _ stint.Store = (*Store)(nil)

// New makes a store on a client, which stays the caller's to close. The client
// needs no special settings: a decision is never resent once it may have run.
//
// New does not wait for Redis. Call [Store.Check] to learn of a mistake, such as
// a wrong password, before the first decision does.
func New(client redis.UniversalClient, config Config) *Store {
	config = config.withDefaults()
	s := &Store{
		client: client, config: config, invalid: config.check(),
		prefix: config.Namespace + ":" + formatVersion + ":", records: map[string]*records{},
	}
	if client == nil {
		s.invalid = errors.New("redisstore: the client is nil; make one with redis.NewClient, or use Open")
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.clock.init(config.Clock)
	s.refusals.init(&s.clock)
	s.floods.init(&s.refusals)
	s.alone.init(s)
	s.leases.store, s.leases.byKey = s, map[usage]*lease{}
	s.slots.store, s.slots.held = s, map[holding]held{}
	s.fleet.init(s)

	switch client := client.(type) {
	case *redis.Client:
		if s.invalid == nil {
			s.prompt = client.WithTimeout(config.Timeout + promptSlack)
		}
	case *redis.ClusterClient, *redis.Ring:
		s.slotted.Store(true)
	}
	first := newLane(s)
	s.routes.Store(&routes{lanes: []*lane{first}})
	if s.invalid != nil {
		s.stop()
		return s
	}
	first.start()
	s.workers.Go(s.followCluster)
	s.workers.Go(s.fleet.beat)
	s.workers.Go(func() {
		s.checkEviction()
		s.every(time.Minute, s.checkEviction)
	})
	s.workers.Go(func() { s.every(config.SlotLease/3, func() { s.slots.renew(s.reachable) }) })
	return s
}

// Now implements [stint.Store]. It is Redis's time, as of the last reply plus
// what this node has counted since.
func (s *Store) Now() time.Time { return time.UnixMicro(s.clock.now()) }

// Close gives back unused leases, sends the records that are still to be sent,
// leaves the fleet and stops the store. It closes the client only if [Open] made it.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.mu.Lock() // no worker starts after this
		s.closed.Store(true)
		s.mu.Unlock()
		s.leases.close()
		s.stop()
		s.workers.Wait()
		s.fleet.leave()
		s.flushRecords()
		err = s.alone.local.Close()
		if s.ownsClient {
			err = errors.Join(err, s.client.Close())
		}
	})
	return err
}

// every does work at intervals until the store closes.
func (s *Store) every(interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			work()
		case <-s.ctx.Done():
			return
		}
	}
}

// within runs work that talks to Redis, and stops waiting for it after a time.
// A context alone would not do, as go-redis by default reads past its deadline.
func within[T any](ctx context.Context, limit time.Duration, work func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, timeoutError(limit))
	defer cancel()
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work(ctx)
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}

// patience bounds a call that no request waits for.
func (s *Store) patience() time.Duration { return max(s.config.Timeout, 2*time.Second) }
