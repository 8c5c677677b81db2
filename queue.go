package stint

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// maxWaiters bounds the callers that wait in one limiter, over all keys.
const maxWaiters = 100_000

// queues is the lines of callers that wait, one for each limit and key.
type queues struct {
	waiters atomic.Int64 // lets a call skip the lock while nobody waits
	mu      sync.Mutex
	lines   map[lineID]*line
	lags    lags
}

type lineID struct {
	digest uint64
	key    string
}

func (op *Op) lineID() lineID { return lineID{op.Limit.def.digest, op.Key} }

type line struct {
	waiters list.List
	cost    int64
	// admitted says that the last to leave from the front was admitted.
	admitted bool
}

// place is where a waiter stands. It changes under the queues' mutex, and only
// on the waiter's own goroutine.
type place struct {
	line    *line
	element *list.Element
	op      int // the op whose line it is
}

// busiest is the slowest op that may wait and already has a line, or -1.
func (q *queues) busiest(ops []Op) int {
	if q.waiters.Load() == 0 {
		return -1
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	found := -1
	for i := range ops {
		if ops[i].waits() && q.lines[ops[i].lineID()] != nil && (found < 0 || ops[i].interval() > ops[found].interval()) {
			found = i
		}
	}
	return found
}

// join moves w to the back of the line of one of its ops, unless that is full.
// It returns the cost that is ahead of w.
func (q *queues) join(w *waiter, op int) (ahead int64, first, joined bool) {
	q.leave(w, false)
	q.mu.Lock()
	defer q.mu.Unlock()
	id := w.ops[op].lineID()
	l := q.lines[id]
	if l == nil {
		l = new(line)
	}
	if ahead = l.cost; l.waiters.Len() >= w.ops[op].Limit.def.config.Queue || q.waiters.Load() >= maxWaiters {
		return ahead, false, false
	}
	if q.lines == nil {
		q.lines = map[lineID]*line{}
	}
	q.lines[id] = l
	w.place = place{line: l, element: l.waiters.PushBack(w), op: op}
	l.cost += w.cost(op)
	q.waiters.Add(1)
	return ahead, l.waiters.Len() == 1, true
}

// leave takes w out of its line, if it is in one, and wakes the next.
func (q *queues) leave(w *waiter, admitted bool) {
	l := w.line
	if l == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	wasFirst := l.waiters.Front() == w.element
	l.waiters.Remove(w.element)
	l.cost -= w.cost(w.op)
	q.waiters.Add(-1)
	switch {
	case l.waiters.Len() == 0:
		delete(q.lines, w.ops[w.op].lineID())
	case wasFirst:
		l.admitted = admitted
		l.wakeFirst()
	}
	w.place = place{}
}

func (q *queues) isFirst(w *waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return w.line.waiters.Front() == w.element
}

func (q *queues) followsAdmission(w *waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return w.line.admitted
}

// wakeAfter wakes whoever is first in line for a key that ops gave room to.
func (q *queues) wakeAfter(ops []Op) {
	if q.waiters.Load() == 0 {
		return
	}
	for i := range ops {
		if op := &ops[i]; op.Mode == Reset || op.Cost < 0 {
			q.mu.Lock()
			if l := q.lines[op.lineID()]; l != nil {
				l.admitted = false
				l.wakeFirst()
			}
			q.mu.Unlock()
		}
	}
}

func (l *line) wakeFirst() { l.waiters.Front().Value.(*waiter).timer.Wake() }

// cost is all that the waiter asks of one op's limit and key.
func (w *waiter) cost(op int) (sum int64) {
	for i := range w.ops {
		if other := &w.ops[i]; other.Mode == Enforce && other.sameUsage(&w.ops[op].Claim) {
			sum = min(sum+min(other.Cost, MaxCount+1), MaxCount+1)
		}
	}
	return sum
}
