package guard

import (
	"context"
	"sync/atomic"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/internal/rules/upstream"
)

// A Route is one of a policy's upstreams, as one version of the policy has it.
type Route struct {
	*upstream.Upstream
	*State
	// Among is how many upstreams the policy has.
	Among int
}

// State is what a route keeps through reloads, for as long as its name and URL stay the same.
type State struct {
	Guard Guard
	// Conns is for the gateway to keep its connections in.
	Conns  atomic.Value
	counts [len(Outcomes)]atomic.Uint64
}

// Outcomes name the ways in which a route's requests end, in the order of [State.Counts].
var Outcomes = [...]string{"unanswered", "1xx", "2xx", "3xx", "4xx", "5xx", "shed", "refused"}

const shedOutcome, refusedOutcome = 6, 7

// A Router is the [stint.Fields] of a request in the gateway. Any other request is sent
// nowhere by Stint, so it meets the policy's own shedder and breaker.
type Router interface {
	// Route says which upstream the request is for, before that has admitted it. It may refuse the request.
	Route(*Route) (refusal *stint.Ticket)
	// HasDefault reports whether there is an upstream for the requests that match none.
	HasDefault() bool
}

type table struct {
	upstreams upstream.List
	routes    []*Route // one for each
	bodyLimit int
}

// Follow takes on a policy's shedder, breaker and upstreams. Calls must not overlap.
func (g *Guard) Follow(p *spec.Checked) {
	g.Configure(p.Overload, p.Breaker)
	if len(p.Upstreams) == 0 && g.table.Load() == nil { // an emptied table stays, as there may be no default
		return
	}
	kept := map[[2]string]*State{}
	for _, r := range g.Routes() {
		kept[[2]string{r.Name, r.URL.String()}] = r.State
	}
	next := &table{upstreams: p.Upstreams, bodyLimit: p.BodyLimit}
	for i, u := range p.Upstreams {
		state := kept[[2]string{u.Name, u.URL.String()}]
		if state == nil {
			state = new(State)
		}
		state.Guard.Configure(p.Protections[i].Overload, p.Protections[i].Breaker)
		next.routes = append(next.routes, &Route{u, state, len(p.Upstreams)})
	}
	g.table.Store(next)
}

// Routing reports whether the gateway must ask the guard where a request goes.
func (g *Guard) Routing() bool { return g.table.Load() != nil }

// Routes lists the policy's upstreams, in its order. A nil guard has none.
func (g *Guard) Routes() []*Route {
	if g != nil {
		if t := g.table.Load(); t != nil {
			return t.routes
		}
	}
	return nil
}

// Admit finds the request's upstream, and asks that one's shedder and breaker.
func (g *Guard) Admit(ctx context.Context, r *stint.Request) (stint.Ticket, error) {
	t := g.table.Load()
	if t == nil {
		return g.protect(ctx, r)
	}
	router, inGateway := r.Fields.(Router)
	if !inGateway {
		return g.protect(ctx, r)
	}
	i, refusal := t.upstreams.Choose(r, t.bodyLimit)
	if i >= 0 {
		if refused := router.Route(t.routes[i]); refused != nil && refusal == nil {
			return *refused, nil
		}
		g = &t.routes[i].Guard
	} else if refusal == nil && !router.HasDefault() {
		refusal = upstream.NoMatch
	}
	if refusal != nil {
		return stint.Ticket{Decision: stint.Decision{RetryAfter: stint.Never}, Code: refusal.Code, Answer: &refusal.Answer}, nil
	}
	return g.protect(ctx, r)
}

// Count notes how a request ended. The status is 0 if it had no answer.
func (s *State) Count(refusal stint.Code, status int) {
	outcome := min(status/100, 5)
	if refusal == stint.CodeOverloaded || refusal == stint.CodeBreakerOpen {
		outcome = shedOutcome
	} else if refusal != "" {
		outcome = refusedOutcome
	}
	s.counts[outcome].Add(1)
}

// Counts has the requests that have ended, by [Outcomes].
func (s *State) Counts() (counts [len(Outcomes)]uint64) {
	for i := range counts {
		counts[i] = s.counts[i].Load()
	}
	return counts
}
