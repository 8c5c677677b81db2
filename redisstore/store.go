// Package redisstore shares limits between any number of nodes, through Redis 6.2 or later, or
// Valkey: one server, Sentinel or Cluster.
//
// Most programs need three names. [Open] makes a store from a URL, or [New] from your own
// client, and [Store.Check] finds a wrong password at start-up. Give the store to a limiter:
//
//	lim := stint.New(stint.Config{Store: store})
//
// Each decision is made by a script, on Redis's clock. Callers that ask at the same time share
// one round trip. While Redis is failing, each node enforces its share of what each key
// had left, and marks those decisions Fallback.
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
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/core/periodic"
	"github.com/stint/stint/internal/core/record"
)

// The defaults of a [Config].
const (
	defaultNamespace = "stint"
	defaultTimeout   = 250 * time.Millisecond
	defaultSlotLease = 10 * time.Second
)

// socketSlack makes the socket time out later than the sender's own timer, which can tell a
// slow Redis from a busy process.
const socketSlack = 10 * time.Millisecond

// formatVersion is in every key. It changes with what a key's name or value
// means, so that two releases never misread each other.
const formatVersion = "1"

// Config configures a [Store]. The zero value works.
type Config struct {
	// Namespace starts every key, so that services can share a Redis. Stores
	// with one namespace are one fleet. It is up to 64 letters, digits and "._:-".
	// The default is "stint".
	Namespace string
	// Timeout is the longest that a decision waits for one answer from Redis,
	// whatever the client's own timeouts. The default is 250 ms.
	Timeout time.Duration
	// SlotLease is how long a dead node keeps its concurrency slots. A live
	// node renews them three times as often. The default is 10 s, and the least 100 ms.
	SlotLease time.Duration
	// Logger is told when Redis fails and recovers. The default is slog's.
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
	c.Namespace = cmp.Or(c.Namespace, defaultNamespace)
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.SlotLease = cmp.Or(c.SlotLease, defaultSlotLease)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c Config) check() error {
	switch {
	case !namespacePattern.MatchString(c.Namespace):
		return fmt.Errorf(`redisstore: namespace %q: use up to 64 letters, digits and "._:-"`, c.Namespace)
	case c.Timeout < 0:
		return fmt.Errorf("redisstore: timeout %v is negative; the default is %v", c.Timeout, defaultTimeout)
	case c.SlotLease < 100*time.Millisecond:
		return fmt.Errorf("redisstore: slot lease %v is too short to renew; use 100ms or more", c.SlotLease)
	}
	return nil
}

// Store is a [stint.Store] on Redis. Give it to [stint.New], which makes the decisions. Closing
// that limiter closes the store and stops its goroutines.
type Store struct {
	private

	client       redis.UniversalClient
	directClient *redis.Client // client with a read timeout, for lane.sendDirect; nil on a Cluster
	ownsClient   bool
	config       Config
	invalid      error // what is wrong with config
	prefix       string
	clock        clock

	routes       atomic.Pointer[routes]
	needsHashTag atomic.Bool // the keys of one call must share a hash tag
	health       health

	exhaustedKeys exhaustedKeys
	floods        floods
	known         knownUsage
	resets        resets
	epochs        epochs
	leases        leases
	slots         slots
	fallback      fallback
	fleet         fleet

	changes atomic.Uint64 // to the epochs and the lasting records, so that an idle node saves nothing

	mu      sync.Mutex
	records map[string]*records

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once
	closed  atomic.Bool
}

type private = hidden.Field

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
	s.exhaustedKeys.init(&s.clock)
	s.floods.init(&s.exhaustedKeys)
	s.fallback.init(s)
	s.leases.store, s.leases.byKey = s, map[usage]*lease{}
	s.slots.store, s.slots.held = s, map[holderKey]held{}
	s.fleet.init(s)
	s.known.init(&s.clock)
	s.epochs.seen = map[subject]int64{}
	s.resets.records, _ = s.recordsOf(resetsKind)
	s.private = hidden.Hide(savedState{s}, newTables(s), newPost(s), record.Shelves(s.shelf), s.resets)

	switch client := client.(type) {
	case *redis.Client:
		if s.invalid == nil {
			s.directClient = client.WithTimeout(config.Timeout + socketSlack)
		}
	case *redis.ClusterClient, *redis.Ring:
		s.needsHashTag.Store(true)
	}
	first := newLane(s)
	s.routes.Store(&routes{lanes: []*lane{first}})
	if s.invalid != nil {
		s.stop()
		return s
	}
	first.start()
	s.workers.Go(s.followCluster)
	s.workers.Go(func() { s.every(0, heartbeatEvery, s.fleet.heartbeat) })
	s.workers.Go(func() { s.every(0, time.Minute, s.checkEviction) })
	s.workers.Go(func() { s.every(time.Minute, time.Minute, s.known.sweep) })
	s.workers.Go(func() { s.resets.records.follow(func() {}) })
	renewEvery := config.SlotLease / 3
	s.workers.Go(func() { s.every(renewEvery, renewEvery, func() { s.slots.renew(s.reachable) }) })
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
		err = s.fallback.local.Load().Close()
		if s.ownsClient {
			err = errors.Join(err, s.client.Close())
		}
	})
	return err
}

// every calls work after the first pause and then once in each interval, until the store closes.
// The interval includes the work, so that a slow Redis does not delay a renewal further.
func (s *Store) every(first, interval time.Duration, work func()) {
	periodic.Run(s.ctx, first, nil, func() time.Duration {
		start := time.Now()
		work()
		return interval - time.Since(start)
	})
}

// withTimeout runs work that talks to Redis, and stops waiting for it after a time.
// A context alone would not do, as go-redis by default reads past its deadline.
func withTimeout[T any](ctx context.Context, limit time.Duration, work func(context.Context) (T, error)) (T, error) {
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

// backgroundTimeout bounds a call to Redis that no request waits for.
func (s *Store) backgroundTimeout() time.Duration { return max(s.config.Timeout, 2*time.Second) }
