package load

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stint/stint/bench/internal/compare"
)

const senderClients = 1000

// A Sender calls a middleware directly, from each of 1,000 addresses in turn. It
// panics unless every request is admitted with its rate limit headers.
type Sender struct {
	handler  http.Handler
	requests []*http.Request
	next     int
	writer   writer
}

// NewSender wraps a handler that does nothing, and sends each client's first request.
func NewSender(wrap func(http.Handler) http.Handler, url func(client int) string) *Sender {
	s := &Sender{
		handler: wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })),
		writer:  writer{header: http.Header{}},
	}
	for i := range senderClients {
		r := httptest.NewRequest(http.MethodGet, url(i), nil)
		r.RequestURI, r.RemoteAddr = r.URL.RequestURI(), fmt.Sprintf("198.18.%d.%d:%d", i/250, i%250, 40_000+i)
		r.Header = http.Header{"User-Agent": {"bench"}, "Accept": {"*/*"}}
		s.requests = append(s.requests, r)
	}
	s.send(senderClients)
	return s
}

// Timer returns a measurement of the nanoseconds for one request, on one core for about d.
func (s *Sender) Timer(d time.Duration) func() float64 {
	return func() float64 { return compare.Nanos(1, d, func(_, n int) { s.send(n) }) }
}

// Allocations counts those of one request.
func (s *Sender) Allocations() int {
	return int(testing.AllocsPerRun(senderClients, func() { s.send(1) }))
}

func (s *Sender) send(n int) {
	for w := &s.writer; n > 0; n-- {
		clear(w.header)
		w.status = 0
		s.handler.ServeHTTP(w, s.requests[s.next%senderClients])
		if s.next++; w.status != http.StatusOK || len(w.header) < 3 {
			panic(fmt.Sprintf("the middleware answered %d with %v", w.status, w.header))
		}
	}
}

// writer allocates nothing, so that all that is measured is the middleware's.
type writer struct {
	header http.Header
	status int
}

func (w *writer) Header() http.Header            { return w.header }
func (w *writer) Write(data []byte) (int, error) { return len(data), nil }
func (w *writer) WriteHeader(status int)         { w.status = status }
