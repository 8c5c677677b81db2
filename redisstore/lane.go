package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/circuit"
)

const (
	// A batch closes at either size, which keeps a script under a millisecond
	// and its reply within what Lua can unpack.
	batchRequests = 128
	batchOps      = 512

	// When calls take longer than quickCall, a second batch goes out without waiting for the
	// first. When they are quicker, one call for both is sooner and costs Redis less: see
	// BenchmarkSixteenCallers. Any more go out only when they are full.
	quickCall  = 150 * time.Microsecond
	maxSenders = 4
)

// A lane carries requests to one Redis server. It has a queue of batches, the goroutines that
// send them, and a breaker.
//
// Most of the cost of a decision is the round trip and the start of the script, so requests
// share them. A request joins the last batch in the queue, and a sender takes the first batch
// as soon as it is free. No timer is involved: batches grow only because the senders are busy.
// With a round trip of 1 ms:
//
//	0.0 ms  A finds the lane idle, and makes the call itself: see [lane.sendDirect].
//	0.1 ms  B starts a batch, and a sender takes it at once. Two calls are in flight.
//	0.2 ms  C starts a batch, which waits. D to Z join it.
//	1.0 ms  A has its answer. A sender takes C to Z in one call.
//	2.0 ms  C to Z wake, and each reads its own verdicts from the reply.
//
// A batch that fails or times out wakes its callers too, and they use the [fallback].
type lane struct {
	store   *Store
	breaker *circuit.Breaker

	failure    atomic.Pointer[error] // the latest
	answered   atomic.Bool           // Redis has answered a batch since watch last looked
	loggedDown atomic.Bool
	suspect    atomic.Bool  // an answer suggests that the server has lost its data
	intact     atomic.Int64 // the steady time at which the server was last seen to have lost no data
	catchingUp sync.Mutex   // so that a loss is repaired once

	mu              sync.Mutex
	work            sync.Cond
	queue           []*batch  // the last is still being filled
	sending         int       // batches in flight
	spare           [][]entry // for new batches to reuse: see BenchmarkOneKey
	direct          *sender   // for sendDirect, and nil while a caller has it
	lastBatchShared bool      // so the next caller is unlikely to be alone
	lastCallQuick   bool
}

// A batch is the requests that share one round trip.
type batch struct {
	opened  time.Time
	entries []entry // guarded by the lane until the batch leaves its queue
	size    int     // in requests

	ended atomic.Bool // claimed by the sender or by its timer, whichever is first
	done  chan struct{}
	err   error // if set, the rest may still be written to and must not be read
	outcome
}

// end wakes the batch's callers.
func (b *batch) end(err error) {
	b.err = err
	close(b.done)
}

// A receipt says where to find a request's verdicts. It has no batch if the lane was down.
type receipt struct {
	lane     *lane
	batch    *batch
	index    int
	grouping grouping
	dryRun   bool
}

// wait reports false if ctx ended first.
func (r receipt) wait(ctx context.Context) bool {
	if r.batch == nil {
		return true
	}
	select {
	case <-r.batch.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// read writes the verdicts of a request that has been waited for, or says why there are none.
func (r receipt) read(tasks []task) error {
	switch {
	case r.batch == nil:
		return r.lane.lastFailure()
	case r.batch.err != nil:
		return r.batch.err
	}
	return r.batch.read(r.index, tasks)
}

func newLane(s *Store) *lane {
	l := &lane{store: s, breaker: circuit.New(circuit.Config{Streak: 3, Cooldown: probeEvery})}
	l.work.L, l.direct = &l.mu, newSender(l)
	return l
}

func (l *lane) start() {
	for range maxSenders {
		go l.serve() // not a worker: Close does not wait for a call that Redis ignores
	}
	l.store.workers.Go(l.watch)
	context.AfterFunc(l.store.ctx, func() { l.drop(errNotSent) })
}

func (l *lane) submit(g grouping, tasks []task, dryRun bool) receipt {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := len(l.queue)
	if n == 0 || l.queue[n-1].size == batchRequests || len(l.queue[n-1].entries) >= batchOps {
		if l.store.ctx.Err() != nil {
			return receipt{lane: l, grouping: g, dryRun: dryRun}
		}
		l.queue = append(l.queue, l.newBatchLocked())
		if l.readyLocked() {
			l.work.Signal()
		}
	}
	b := l.queue[len(l.queue)-1]
	b.entries = appendEntries(b.entries, g, tasks, dryRun)
	b.size++
	return receipt{lane: l, batch: b, index: b.size - 1, grouping: g, dryRun: dryRun}
}

func (l *lane) newBatchLocked() *batch {
	b := &batch{opened: time.Now(), done: make(chan struct{})}
	if last := len(l.spare) - 1; last >= 0 {
		b.entries, l.spare = l.spare[last], l.spare[:last]
	}
	return b
}

// readyLocked reports whether a sender should take the first batch now.
func (l *lane) readyLocked() bool {
	free := l.sending == 0 || l.sending == 1 && !l.lastCallQuick
	return len(l.queue) > 1 || len(l.queue) == 1 && free
}

// next waits for a batch to send. It returns nil once the store is closed.
func (l *lane) next() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.readyLocked() {
		if l.store.ctx.Err() != nil {
			return nil
		}
		l.work.Wait()
	}
	b := l.queue[0]
	l.queue = append(l.queue[:0], l.queue[1:]...)
	l.sending++
	l.lastBatchShared = b.size > 1
	return b
}

// finishSend notes that a batch is no longer in flight, and keeps its entries for reuse.
func (l *lane) finishSend(entries []entry, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sending--
	l.lastCallQuick = took < quickCall
	if entries != nil && len(l.spare) < 2*maxSenders {
		l.spare = append(l.spare, entries[:0])
	}
}

// drop fails all that is queued.
func (l *lane) drop(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.queue {
		b.end(err)
	}
	l.queue = nil
	l.work.Broadcast()
}
