package breaker

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/circuit"
	"github.com/stint/stint/internal/request/caller"
	"github.com/stint/stint/internal/request/route"
)

// A call is the hold of one admitted request.
type call struct {
	source
	gate     *Gate
	number   uint64 // in order of admission
	start    time.Time
	probes   [levels]probe
	reported bool
}

var calls = sync.Pool{New: func() any { return new(call) }}

// A source is who made a call and to which route, as hashes with a secret seed.
type source struct{ caller, route uint64 }

func (g *Gate) sourceOf(r *stint.Request) source {
	if r == nil {
		r = new(stint.Request)
	}
	return source{caller: caller.Hash(g.seed, r), route: maphash.String(g.seed, route.Label(r.Path))}
}

// Respond reports the result as soon as the response starts. A stream or a slow reader
// therefore does not count as slow, and does not keep the next probe waiting.
// A response has no status only if its caller has left.
func (c *call) Respond(response stint.Response) {
	c.report(stint.Outcome{Status: response.Status, CallerLeft: response.Status == 0})
}

func (c *call) Relay([]byte) {}

func (c *call) End(outcome stint.Outcome) {
	c.report(outcome)
	calls.Put(c)
}

func (c *call) report(outcome stint.Outcome) {
	if !c.reported {
		c.reported = true
		now := c.gate.config.Clock()
		c.gate.record(c, c.result(outcome, now), now)
	}
}

func (c *call) result(outcome stint.Outcome, now time.Time) circuit.Result {
	slowAfter, status := c.gate.config.SlowAfter, outcome.Status
	switch {
	case outcome.Withdrawn:
		return circuit.Unknown
	case slowAfter > 0 && now.Sub(c.start) >= slowAfter:
		return circuit.Failure
	case status >= 500 && status != 501 && status != 505:
		return circuit.Failure
	case outcome.Unreached, status == 0 && (outcome.CallerLeft || outcome.Unseen):
		return circuit.Unknown
	}
	return circuit.Success
}
