package stint

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
)

// maxPlaces bounds the places in all the lines of one limiter.
const maxPlaces = 100_000

// queues is the lines of callers that wait, one for each limit and key. Every
// line is in the order in which its callers came to the limiter, so no two
// callers can each be behind the other.
type queues struct {
	places  atomic.Int64 // lets a call skip the lock while nobody waits
	numbers atomic.Uint64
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
	places list.List
	cost   int64
	// admitted says that the last to leave from the front was admitted.
	admitted bool
}

// A place is where a waiter stands for one of its ops. Only the waiter's own
// goroutine takes and leaves it.
type place struct {
	waiter *waiter
	op     *Op
	cost   int64
	// idleSince is when the waiter began to keep this line waiting for another.
	idleSince time.Time

	line    *line // nil until it has joined
	element *list.Element
}

func placeAt(e *list.Element) *place { return e.Value.(*place) }

func (l *line) first() *waiter { return placeAt(l.places.Front()).waiter }

// behind is the slowest op that may wait and whose line has a waiter with a
// lower number, or -1.
func (q *queues) behind(ops []Op, number uint64) int {
	if q.places.Load() == 0 {
		return -1
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	found := -1
	for i := range ops {
		l := q.lines[ops[i].lineID()]
		if ops[i].waits() && l != nil && l.first().number < number && (found < 0 || ops[i].interval() > ops[found].interval()) {
			found = i
		}
	}
	return found
}

// join puts p in its line if it is not there yet, and if there is room. It
// returns the cost that is ahead of p, and whether nobody is.
func (q *queues) join(p *place) (ahead int64, first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[p.op.lineID()]
	if l == nil {
		l = new(line)
	}
	var previous *list.Element
	if first = l.places.Len() == 0 || l.first().number >= p.waiter.number; !first {
		ahead = l.cost
		for previous = l.places.Back(); placeAt(previous).waiter.number >= p.waiter.number; previous = previous.Prev() {
			ahead -= placeAt(previous).cost
		}
	}
	// One whose turn has come is not turned away for those who came after it.
	full := !first && l.places.Len() >= p.op.Limit.def.config.Queue
	if p.line != nil || full || q.places.Load() >= maxPlaces {
		return ahead, first
	}
	if first {
		p.element = l.places.PushFront(p)
	} else {
		p.element = l.places.InsertAfter(p, previous)
	}
	if q.lines == nil {
		q.lines = map[lineID]*line{}
	}
	p.line, q.lines[p.op.lineID()] = l, l
	l.cost += p.cost
	q.places.Add(1)
	return ahead, first
}

// leave takes p out of its line, if it is in one, and wakes the next.
func (q *queues) leave(p *place, admitted bool) {
	l := p.line
	if l == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	wasFirst := l.places.Front() == p.element
	l.places.Remove(p.element)
	l.cost -= p.cost
	q.places.Add(-1)
	switch {
	case l.places.Len() == 0:
		delete(q.lines, p.op.lineID())
	case wasFirst:
		l.admitted = admitted
		l.first().timer.Wake()
	}
}

// isFirst also reports whether the one before p left by being admitted.
func (q *queues) isFirst(p *place) (first, afterAdmission bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return p.line.places.Front() == p.element, p.line.admitted
}

// wakeAfter wakes whoever is first in line for a key that ops gave room to.
func (q *queues) wakeAfter(ops []Op) {
	if q.places.Load() == 0 {
		return
	}
	for i := range ops {
		if op := &ops[i]; op.Mode == Reset || op.Cost < 0 {
			q.mu.Lock()
			if l := q.lines[op.lineID()]; l != nil {
				l.admitted = false
				l.first().timer.Wake()
			}
			q.mu.Unlock()
		}
	}
}
