package admin

import (
	"log/slog"
	"sync/atomic"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/observe/hitters"
	"github.com/stint/stint/internal/request/route"
)

// A refusalLog logs one refusal at each flush: the first since the last flush,
// with a count of them all. A request only takes a note, so a slow log delays nobody.
type refusalLog struct {
	first  atomic.Pointer[[]any]
	logged uint64 // the refusals that the lines so far stand for
}

func (s *refusalLog) note(e *stint.Event, labels *hitters.Tracker) {
	if s.first.Load() != nil {
		return
	}
	attrs := []any{"code", string(e.Code)}
	for i := range e.Results {
		if r := &e.Results[i]; r.Effect == stint.Refused {
			attrs = append(attrs, "rule", r.Rule, "key", labels.Key(r))
			break
		}
	}
	if r := e.Request; r != nil {
		attrs = append(attrs, "client", r.Client.String(), "method", hitters.Label(r.Method), "route", hitters.Label(route.Label(r.Path)))
	}
	s.first.CompareAndSwap(nil, new(attrs))
}

func (s *refusalLog) flush(log *slog.Logger, totals adminapi.Traffic) {
	attrs := s.first.Swap(nil)
	if attrs != nil {
		all := totals.Refused + totals.Shed
		log.Info("refused", append(*attrs, "one_of", max(all-s.logged, 1))...)
		s.logged = all
	}
}
