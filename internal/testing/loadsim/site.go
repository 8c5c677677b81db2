package loadsim

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/minheap"
)

// A Site is a service with several routes, backends and kinds of caller, behind one gate.
type Site struct {
	// Workers has the size of each backend.
	Workers []int
	Flows   []Flow
	// The figures count the decisions on requests that arrive from Start until End, and the answers in that time.
	Start, End time.Duration
}

// A Flow is Poisson arrivals of one kind of request.
type Flow struct {
	Rate        float64       // requests a second
	From, Until time.Duration // an Until of 0 is never
	Path        string
	// Invent, if set, adds a made-up segment to Path, and uses each this many times.
	Invent   int
	Priority stint.Priority
	// Callers is how many addresses send the flow, and 0 for a new one each time. Flows with the
	// same Network have the same addresses.
	Callers int
	Network byte

	Backend int
	Service Service
	// Hangs says that the requests never end, and take no worker.
	Hangs bool
	// Status is that of the answers, if not 200.
	Status int
	// Patience, if set, is when a caller hangs up. The backend still does the work.
	Patience time.Duration
}

// A FlowResult is what became of a flow.
type FlowResult struct {
	// Admitted is the share of its requests that the gate let in.
	Admitted float64
	// Throughput is the answers a second that reached a caller.
	Throughput float64
	// Slowdown is as in [Result].
	Slowdown float64
	// PeakInFlight is the most that were admitted and had not ended, in the whole run.
	PeakInFlight int
}

// Play runs the site against a fresh gate, and returns a result for each flow.
func (s Site) Play(newGate Maker, seed uint64) []FlowResult {
	r := &siteRun{Site: s, backends: make([]backend, len(s.Workers)), services: rand.New(rand.NewPCG(seed, 0))}
	epoch := time.Now()
	r.gate = newGate(func() time.Time { return epoch.Add(r.now) })
	flows := make([]flowRun, len(s.Flows))
	for i, flow := range s.Flows {
		flows[i] = flowRun{Flow: flow, arrivals: rand.New(rand.NewPCG(seed, uint64(i+1)))}
		r.scheduleArrival(&flows[i], flow.From)
	}
	for r.events.Len() > 0 && time.Duration(r.events.Least().At) < s.End {
		r.now = time.Duration(r.events.Least().At)
		r.events.Pop()()
	}
	results := make([]FlowResult, len(flows))
	for i := range flows {
		f := &flows[i]
		results[i] = FlowResult{
			Admitted:     (f.tally.all.decided - f.tally.all.refused) / max(f.tally.all.decided, 1),
			Throughput:   float64(f.tally.finished) / (s.End - s.Start).Seconds(),
			Slowdown:     f.tally.p99() / float64(f.Service.P99),
			PeakInFlight: f.peak,
		}
	}
	return results
}

type siteRun struct {
	Site
	gate     Gate
	backends []backend
	services *rand.Rand
	now      time.Duration
	events   minheap.Heap[func()]
}

type backend struct {
	busy    int
	backlog []func() // each starts a request's work
}

type flowRun struct {
	Flow
	arrivals       *rand.Rand
	sent           int
	inFlight, peak int
	tally          tally
}

func (r *siteRun) at(when time.Duration, event func()) {
	r.events.Push(minheap.Rank{At: int64(when)}, event)
}

func (r *siteRun) scheduleArrival(f *flowRun, after time.Duration) {
	when := after + scale(time.Second, f.arrivals.ExpFloat64()/f.Rate)
	if f.Until > 0 && when > f.Until {
		return
	}
	r.at(when, func() {
		r.scheduleArrival(f, when)
		answer := func(ticket stint.Ticket) {
			if when >= r.Start {
				f.tally.decided(ticket.Allowed, false)
			}
			if ticket.Allowed {
				r.serve(f, ticket, when)
			}
		}
		if err := r.gate.Offer(context.Background(), f.nextRequest(), answer); err != nil {
			answer(stint.Ticket{})
		}
	})
}

func (f *flowRun) nextRequest() *stint.Request {
	f.sent++
	caller, path := f.sent, f.Path
	if f.Callers > 0 {
		caller = f.arrivals.IntN(f.Callers)
	}
	if f.Invent > 0 {
		path += "/"
		for n := 1 + f.sent/f.Invent; n > 0; n /= 26 { // in letters, which do not look like an ID
			path += string(rune('a' + n%26))
		}
	}
	client := netip.AddrFrom4([4]byte{10 + f.Network, byte(caller >> 16), byte(caller >> 8), byte(caller)})
	return &stint.Request{Client: client, Method: "GET", Path: path, Priority: f.Priority}
}

func (r *siteRun) serve(f *flowRun, ticket stint.Ticket, arrived time.Duration) {
	f.inFlight++
	f.peak = max(f.peak, f.inFlight)
	ended := false
	end := func(outcome stint.Outcome) {
		if ended {
			return
		}
		ended = true
		f.inFlight--
		if !outcome.CallerLeft && r.now >= r.Start {
			f.tally.served(r.now - arrived)
		}
		ticket.End(outcome)
	}
	if f.Patience > 0 {
		r.at(r.now+f.Patience, func() { end(stint.Outcome{CallerLeft: true}) })
	}
	if f.Hangs {
		return
	}
	b := &r.backends[f.Backend]
	b.backlog = append(b.backlog, func() {
		r.at(r.now+time.Duration(f.Service.draw(r.services)), func() {
			b.busy--
			r.assignWorker(f.Backend)
			end(stint.Outcome{Status: max(f.Status, 200)})
		})
	})
	r.assignWorker(f.Backend)
}

func (r *siteRun) assignWorker(backend int) {
	if b := &r.backends[backend]; len(b.backlog) > 0 && b.busy < r.Workers[backend] {
		b.busy++
		b.backlog[0]()
		b.backlog = b.backlog[1:]
	}
}
