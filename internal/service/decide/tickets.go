package decide

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/jsonapi"
	"github.com/stint/stint/internal/rules/engine"
)

// What callers may hold open on one server.
const (
	maxTickets = 100_000
	defaultTTL = 5 * time.Minute
	maxTTL     = time.Hour
)

// tickets are the requests that callers have yet to end. One that expires ends
// with no outcome: its slots are freed, and what it reserved stays spent.
type tickets struct {
	most   int
	copies copies

	mu   sync.Mutex
	open map[string]held
	// ending counts tickets until their holds have ended, so that none outlives close.
	ending sync.WaitGroup
}

type held struct {
	hold stint.Hold
	// inMoney names the rules in money whose cost it has yet to settle.
	inMoney   []string
	unsettled engine.Unsettled
	number    int64 // of the ticket's copy, or 0
	expiry    *time.Timer
}

// respond comes before the hold ends.
func (h *held) respond(outcome stint.Outcome, response http.Header) {
	if watcher, watches := h.hold.(stint.Watcher); watches && response != nil {
		watcher.Respond(stint.Response{Status: outcome.Status, Header: response})
	}
}

func newTickets(most int) *tickets { return &tickets{most: most, open: map[string]held{}} }

// keep stores a hold until it is ended or expires, and returns a ticket that nobody can guess: its ID, and any copy.
func (s *tickets) keep(prefix string, h held, ttl time.Duration) (string, error) {
	id, copied := prefix+rand.Text(), s.copies.make(&h, ttl)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) >= s.most {
		return "", &jsonapi.Error{Status: http.StatusServiceUnavailable, Code: "TOO_MANY_TICKETS",
			Message: fmt.Sprintf("%d tickets are open, so nothing was spent; send each to /v1/end when its request is over", s.most)}
	}
	s.ending.Add(1)
	h.expiry = time.AfterFunc(ttl, func() { s.end(id, stint.Outcome{Unseen: true}, nil) })
	s.open[id] = h
	return id + copied, nil
}

func (s *tickets) inMoney(id string) (rules []string, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, open := s.open[id]
	return h.inMoney, open
}

// end reports whether the ticket was open.
func (s *tickets) end(id string, outcome stint.Outcome, response http.Header) bool {
	s.mu.Lock()
	h, ok := s.open[id]
	delete(s.open, id)
	s.mu.Unlock()
	if !ok {
		return false
	}
	defer s.ending.Done()
	h.expiry.Stop()
	h.respond(outcome, response)
	ok = s.copies.claim(&h, outcome)
	h.hold.End(outcome)
	return ok
}

func (s *tickets) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open)
}

// close ends all tickets, on up to 256 goroutines, because each may wait for Redis.
func (s *tickets) close() {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.open))
	s.mu.Unlock()
	for some := range slices.Chunk(ids, len(ids)/256+1) {
		go func() {
			for _, id := range some {
				s.end(id, stint.Outcome{Unseen: true}, nil)
			}
		}()
	}
	s.ending.Wait()
	s.copies.late.close()
}
