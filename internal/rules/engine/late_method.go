package engine

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/rules/match"
)

// A form may override its method in a field that follows a large file. Waiting for
// that would hold the upload in memory, so the request is admitted on its start, and
// the rest is searched on its way to the handler.
//
// What each method would add to the decision is gathered beforehand, as the request
// must not be read once the handler has it. If the form names one of them, that is
// decided then. A refusal ends the body in an error, so the form never arrives whole.
type lateMethods struct {
	mu      sync.Mutex
	pending map[string]*admission // nil for a method that adds nothing, or has been decided
	tickets []stint.Ticket
	ended   bool
}

// otherMethod stands for each method that no rule names.
const otherMethod = "?"

// watchForm follows the admission of a request whose form was only partly read.
func (a *admission) watchForm() {
	r, late := a.lone[0].Request, &lateMethods{pending: map[string]*admission{}}
	methods := append([]string{otherMethod, "GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS"}, a.view.Form.Named...)
	for i := 0; i < len(methods); i++ {
		if _, done := late.pending[methods[i]]; done {
			continue
		}
		b, named := a.gatherAs(methods[i])
		late.pending[methods[i]], methods = b, append(methods, named...)
		if b != nil {
			a.late, a.settles = late, a.settles || b.settles
		}
	}
	if a.late == nil {
		return
	}
	search := match.NewMethodSearch(r)
	bodybuffer.Of(r).Inspect(func(piece []byte, last bool) *bodybuffer.Failure {
		search.Feed(piece, last)
		found, sure := match.MethodsFound(search)
		if !sure {
			found = methods
		}
		for _, method := range found {
			if t := late.decide(method); !t.Allowed {
				return bodybuffer.Refusal(t)
			}
		}
		return nil
	})
}

// gatherAs gathers what the request would meet, beyond what it has met, if its form named
// a method. That is nil if there is nothing. It also lists the methods that rules tested for.
func (a *admission) gatherAs(method string) (b *admission, named []string) {
	r := a.lone[0].Request
	b = a.engine.begin()
	b.policy, b.changes, b.customer, b.doubt = a.policy, a.changes, a.customer, a.doubt
	c := &b.lone[0]
	c.Request, c.Result = r, stint.Ticket{Decision: stint.Decision{Allowed: true}}
	b.view.Reset(r)
	b.view.Form = a.view.Form.With(method)
	priority, healthCheck := r.Priority, r.HealthCheck
	b.match(c)
	r.Priority, r.HealthCheck, named = priority, healthCheck, b.view.Form.Named
	b.view.ForgetBody()
	b.view.Reset(nil)

	b.dropReplaced()
	b.dropClaims(func(i int) bool {
		b.ops[i].Key = strings.Clone(b.ops[i].Key) // it may be a slice of a header
		return !c.Result.Allowed || a.hasClaimed(&b.ops[i])
	})
	if c.Result.Allowed && len(b.ops) == 0 {
		b.release()
		return nil, named
	}
	b.gathered, b.estimated = true, nil
	c.Request = &stint.Request{
		Peer: r.Peer, Client: r.Client, Identity: r.Identity, Method: method, Host: strings.Clone(r.Host), Path: strings.Clone(r.Path),
	}
	return b, named
}

func (a *admission) hasClaimed(op *stint.Op) bool {
	return slices.ContainsFunc(a.ops, func(had stint.Op) bool { return had.Key == op.Key && had.Limit.ID() == op.Limit.ID() })
}

func (l *lateMethods) decide(method string) stint.Ticket {
	l.mu.Lock()
	if _, known := l.pending[method]; !known {
		method = otherMethod
	}
	b := l.pending[method]
	l.pending[method] = nil
	l.mu.Unlock()
	if b == nil {
		return stint.Ticket{Decision: stint.Decision{Allowed: true}}
	}
	t, _ := b.run(context.Background(), b.lone[:]) // an error comes with a refusal
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		t.End(stint.Outcome{Withdrawn: true})
	} else if t.Allowed {
		l.tickets = append(l.tickets, t)
	}
	return t
}

// show passes a part of the response to the late tickets that settle by it. A nil l has none.
func (l *lateMethods) show(to func(*watching)) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.tickets {
		if w, watches := l.tickets[i].Hold.(*watching); watches {
			to(w)
		}
	}
}

func (l *lateMethods) end(outcome stint.Outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	for i := range l.tickets {
		l.tickets[i].End(outcome)
	}
}
