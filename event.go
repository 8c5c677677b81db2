package stint

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// An Observer hears of decisions and incidents, on the goroutine they happen
// on. It must be quick and safe for concurrent use, and must not keep the event
// or its request and results, which are reused. Their strings may be kept.
type Observer func(*Event)

// An Event is one thing that happened.
type Event struct {
	Kind EventKind
	// Request is the request that was decided or banned. It is nil for a verb.
	Request *Request
	// Code is why the request was refused, and empty if it was admitted.
	Code Code
	// Results has one item for each rule or limit that the request met. In a
	// ban it has the one rule and key.
	Results []Result
	// Fallback says that the decision was made while the store was down.
	Fallback bool
	// Duration is how long the decision took, apart from waiting in a queue;
	// or how long the ban lasts.
	Duration time.Duration
	// Err is what went wrong, in an incident.
	Err error
}

// EventKind says what an [Event] is about.
type EventKind uint8

const (
	// EventDecision is sent once for each request by a policy, and once for
	// each Allow, Wait or Admit by a limiter.
	EventDecision EventKind = iota
	// EventBan is sent when a key is banned.
	EventBan
	// EventReload is sent when a policy is read again. If that failed, Err is set.
	EventReload
)

// A Result is what one rule or limit made of a request.
type Result struct {
	// Rule is named by the program or the policy, never by a caller.
	Rule string
	// Key is what was counted. It is a caller's text. A policy gives a label
	// with secrets masked, while a limiter gives the claim's key as it is.
	Key    string
	Effect Effect
}

// An Effect is what a rule did.
type Effect uint8

const (
	// Admitted means that the rule had room. Another may still have refused.
	Admitted Effect = iota
	// Refused means that the rule refused the request.
	Refused
	// Degraded means that the request was over the rule, and let in marked.
	Degraded
	// Shadowed means that the request was over a rule that only reports.
	Shadowed
)

// String spells the effect as metrics do.
func (e Effect) String() string {
	return [...]string{"admitted", "refused", "degraded", "shadowed"}[min(e, Shadowed)]
}

// observers is a list that is read without a lock.
type observers struct {
	mu   sync.Mutex
	list atomic.Pointer[[]*Observer] // nil when empty
}

// Observe adds an observer, until stop is called. It hears of the limiter's own
// decisions and those of any policy on it.
func (l *Limiter) Observe(observer Observer) (stop func()) {
	l.observers.edit(func(list []*Observer) []*Observer { return append(list, &observer) })
	return func() {
		l.observers.edit(func(list []*Observer) []*Observer {
			return slices.DeleteFunc(list, func(o *Observer) bool { return o == &observer })
		})
	}
}

// Observed reports whether anything listens, so that a gate can skip making an event.
func (l *Limiter) Observed() bool { return l.observers.list.Load() != nil }

// Emit tells the observers of an event. It is for gates built on [Limiter.Decide].
func (l *Limiter) Emit(event *Event) {
	if list := l.observers.list.Load(); list != nil {
		for _, observer := range *list {
			(*observer)(event)
		}
	}
}

func (o *observers) edit(change func([]*Observer) []*Observer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var list []*Observer
	if old := o.list.Load(); old != nil {
		list = slices.Clone(*old)
	}
	if list = change(list); len(list) == 0 {
		o.list.Store(nil)
	} else {
		o.list.Store(&list)
	}
}
