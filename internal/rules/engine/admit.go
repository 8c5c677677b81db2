package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
)

// A Call is one question for [Engine.Decide]: a request, which meets the rules
// that match it, or else one rule by name.
type Call struct {
	Request *stint.Request
	// Filter, if set, has a say in which rules the request meets, and on what terms.
	Filter Filter

	// Rule is the only rule to ask. When Request is nil, Values has a value for
	// each part of its by, and Plan picks among its plans.
	Rule   string
	Values []string
	Plan   string
	// Rate, if set, replaces the named rule's allowance. It is written as under a rule's plans.
	Rate string

	// Cost replaces the cost of each rate rule, if HasCost is set. With Money it is millionths,
	// and for the rules in money. Without, it is for the others.
	Cost    int64
	HasCost bool
	Money   bool
	// Usage, if set, replaces the estimate of each rule with cost: llm that Cost is not for.
	Usage *stint.ModelUsage
	// Mode is [stint.Enforce], [stint.Peek] or [stint.Force]. Force charges
	// after the fact, and refunds if Cost is negative.
	Mode stint.Mode
	// MaxWait, if set, shortens the max_wait of each rule that waits.
	MaxWait time.Duration

	// Result is set by Decide to this call's own answer, which holds nothing.
	// It may be allowed though another call refused the whole.
	Result stint.Ticket

	// unpriced is a rule in money that a charge or a refund meets, and has no cost for.
	unpriced *rule.Rule
	// session is what a WebSocket is set up to use, beside what its request asks for.
	session *llmusage.Usage
	// holder, if set, is that of the doubt about a socket's handshake, which lasts as long as the socket.
	holder *stint.Identity
}

// A Filter is a protocol's say in one call. One that describes a request in
// several calls uses it to keep them from counting the request twice.
type Filter interface {
	// Meets reports whether the call meets a rule that matches it. It is not asked
	// of a call that names its rule.
	Meets(*rule.Rule) bool
	// Claims reports whether the call is to be counted under one of that rule's keys.
	Claims(r *rule.Rule, key string) bool
	// Adjust may change the limit or the cost of the op for that key.
	Adjust(*rule.Rule, *stint.Op)
	// Extra is a rule that the call meets after those of the policy, or nil.
	Extra() *rule.Rule
	// Decided hears the verdict on each of the call's ops, even those that cannot refuse.
	Decided(*rule.Rule, *stint.Op)
}

// Admit decides a request. It writes the client, its identity and its priority to r.
func (e *Engine) Admit(ctx context.Context, r *stint.Request) (stint.Ticket, error) {
	a := e.begin()
	a.lone[0].Request = r
	return a.run(ctx, a.lone[:])
}

// Decide answers several calls as one decision: if any is refused, none spends.
// End the ticket as for [Engine.Admit], to settle costs and free slots.
func (e *Engine) Decide(ctx context.Context, calls []Call) (stint.Ticket, error) {
	for i := range calls {
		switch c := &calls[i]; {
		case c.Mode != stint.Enforce && c.Mode != stint.Peek && c.Mode != stint.Force:
			return stint.Ticket{}, mistake.Invalid("a call's mode is Enforce, Peek or Force")
		case c.HasCost && c.Cost < 0 && c.Mode != stint.Force:
			return stint.Ticket{}, mistake.Invalid("cost %d is negative; only a refund has such a cost", c.Cost)
		}
	}
	return e.begin().run(ctx, calls)
}

// An admission is the work of one decision, and then its ticket's [stint.Hold].
// It is pooled, so that a request allocates only the text of its keys.
type admission struct {
	engine  *Engine
	policy  *version
	changes changesAt
	view    match.View
	lone    [1]Call
	// customer has the accounts of the call that is being gathered.
	customer customer
	doubt    identity.Doubt // about that call's caller
	// given is room for an allowance that is not its rule's own.
	given rule.Allowance

	ops    []stint.Op
	claims []claim // one for each op
	spent  int     // how many ops the store has applied
	// early has what a call came to before the store was asked, such as a ban.
	early   []stint.Result
	exempt  bool
	waits   bool
	settles bool
	// meters says that some claim is metered, and recorded that the meter has heard of the admission.
	meters, recorded bool
	// preflight says that the request in view is one.
	preflight bool
	// callsModel says that a request has met a rule with cost: llm.
	callsModel bool
	// screenedOut says that the ops already have their verdicts, and one refuses.
	screenedOut bool
	// headerUnseen says that the response began with no header to show, as a gRPC stream does.
	headerUnseen bool
	// late has what the rest of a form may yet add. Each of those admissions is gathered already.
	late     *lateMethods
	gathered bool

	estimate  llmusage.Estimate
	estimated *stint.Request // whose estimate that is
	meter     *llmusage.Meter
	call      modelCall

	// The events are about these. They are set once observers have heard of the decision.
	ctx     context.Context
	request *stint.Request

	groups   []int    // those in which the current call has met a rule
	replaced []string // the labels of the rules that give way

	keys  []string
	event stint.Event
}

// A claim is what the engine knows of an op.
type claim struct {
	rule    *rule.Rule
	call    int
	over    rule.Over // the rule's, unless it was turned to shadow
	mayBan  bool
	spared  bool // the response's headers are not those that the rule counts
	settled bool // the response's header gave cost
	cost    int64
	inJob   bool // package jobs has taken over the reservation

	metered    bool
	model      string // that the cost is for, if it is known
	unlimited  bool   // the op is only for the meter
	billingDay uint8
	short      *rule.ShortPeriod
	excess     int64 // the part of a refund that is more than the window has counted
}

var admissions = sync.Pool{New: func() any { return new(admission) }}

func (e *Engine) begin() *admission {
	a := admissions.Get().(*admission)
	a.engine, a.policy, a.changes = e, e.current.Load(), e.temporaries.current()
	a.view.BodyLimit = a.policy.BodyLimit
	return a
}

func (a *admission) release() {
	clear(a.ops)
	a.ops, a.claims, a.early, a.spent = a.ops[:0], a.claims[:0], a.early[:0], 0
	a.replaced = a.replaced[:0]
	a.exempt, a.waits, a.settles, a.estimated = false, false, false, nil
	a.preflight, a.screenedOut, a.meters, a.recorded = false, false, false, false
	a.engine, a.policy, a.changes.changes, a.meter = nil, nil, nil, nil
	a.lone[0].Request, a.ctx, a.request = nil, nil, nil
	a.customer, a.late, a.gathered, a.callsModel = customer{}, nil, false, false
	a.call, a.doubt = modelCall{}, identity.Doubt{}
	a.view.Reset(nil)
	admissions.Put(a)
}

func (a *admission) run(ctx context.Context, calls []Call) (t stint.Ticket, err error) {
	observed := a.engine.events.Observed()
	var clock stopwatch
	if observed && !a.engine.config.Offline {
		clock.start()
	}
	if !a.gathered {
		err = a.gather(ctx, calls)
	}
	for i := 0; err == nil && a.policy.Identity.ForModels && !a.gathered && i < len(calls); i++ {
		a.gatherSocket(&calls[i])
	}
	if a.waits {
		clock.stop() // time in a queue is not time spent deciding
	}
	if err == nil && a.meters {
		err = a.measureRefunds(ctx)
	}
	if err == nil && !a.screenedOut {
		err = a.ask(ctx)
	}
	if a.call.target.Free() {
		a.admitFree()
	}
	clock.stop()
	if err != nil {
		a.End(stint.Outcome{Withdrawn: true})
		return stint.Ticket{}, err
	}

	a.conclude(ctx, calls, &t)
	if !t.Allowed && a.engine.book.Down() {
		a.doubtRefusal(calls, &t)
	}
	var r *stint.Request
	if len(calls) > 0 {
		r = calls[0].Request
	}
	if a.callsModel && r != nil {
		a.answerAsProvider(r, &t)
	}
	a.policy.cors.allow(r, &t)
	if a.meters && t.Allowed {
		a.meterAdmitted()
	}
	if observed {
		a.report(ctx, r, calls, &t, clock.took)
	}
	if t.Allowed && a.view.Form.Partial && a.lone[0].Request != nil {
		a.watchForm()
	}
	switch {
	case !t.Allowed:
		a.End(stint.Outcome{Withdrawn: true})
	case a.spent == 0 && a.late == nil && !a.call.target.Follows():
		a.release()
	case a.settles:
		t.Hold = a.watcher()
	default:
		t.Hold = a
	}
	return t, nil
}

// ask puts the ops to the store. If a call is already refused it only looks, for
// the sake of the other calls' figures.
func (a *admission) ask(ctx context.Context) error {
	refused := slices.ContainsFunc(a.early, func(r stint.Result) bool { return r.Effect == stint.Refused })
	for from := 0; from < len(a.ops); from += stint.MaxClaims {
		ops := a.ops[from:min(from+stint.MaxClaims, len(a.ops))]
		if refused {
			peekOnly(ops)
		}
		if err := a.engine.apply(ctx, ops); err != nil {
			return err
		}
		for i := range ops {
			refused = refused || ops[i].Mode == stint.Enforce && !ops[i].Verdict.Allowed
		}
		if !refused {
			a.spent += len(ops)
		}
	}
	return nil
}

func peekOnly(ops []stint.Op) {
	for i := range ops {
		if ops[i].Mode == stint.Force {
			ops[i].Cost = 0
		}
		ops[i].Mode = stint.Peek
	}
}

// conclude gives each call its result, and t the strictest of them.
func (a *admission) conclude(ctx context.Context, calls []Call, t *stint.Ticket) {
	fallback, next := false, 0
	for call := range calls {
		result := &calls[call].Result
		strictest, best := -1, stint.Verdict{}
		for ; next < len(a.ops) && a.claims[next].call == call; next++ {
			op, c := &a.ops[next], &a.claims[next]
			fallback = fallback || op.Verdict.Fallback
			if c.short != nil {
				c.short.CorrectWait(op)
			}
			if filter := calls[call].Filter; filter != nil && !c.unlimited {
				filter.Decided(c.rule, op)
			}
			if c.over == rule.Degrade && !op.Verdict.Allowed {
				degrade(result, c.rule.Name)
			}
			if !c.over.Refuses() {
				continue
			}
			verdict := op.Verdict
			if c.mayBan && !verdict.Allowed && op.Mode == stint.Enforce {
				verdict.RetryAfter = max(verdict.RetryAfter, a.engine.strike(ctx, c.rule, op, calls[call].Request))
			}
			if strictest < 0 || verdict.Stricter(&best) {
				strictest, best = next, verdict
			}
		}
		if strictest >= 0 {
			a.attribute(result, strictest, best.RetryAfter)
		}
		if call == 0 || result.Stricter(t.Decision) {
			t.Decision, t.Code, t.Rule, t.Answer = result.Decision, result.Code, result.Rule, result.Answer
		}
		for _, name := range result.Degraded {
			degrade(t, name)
		}
	}
	t.Allowed, t.Fallback = t.Allowed || len(calls) == 0, fallback
	if !t.Allowed {
		t.Degraded = nil
	}
}

func degrade(t *stint.Ticket, name string) {
	if !slices.Contains(t.Degraded, name) {
		t.Degraded = append(t.Degraded, name)
	}
}

// attribute gives a ticket the decision and the rule of op i, unless its own are as
// strict. The wait is the op's, or that of a ban which the op has started.
func (a *admission) attribute(t *stint.Ticket, i int, wait time.Duration) {
	d, r := a.ops[i].Decision(), a.claims[i].rule
	d.RetryAfter = wait
	if undecided := t.Allowed && t.Limit == (stint.Limit{}); !undecided && !d.Stricter(t.Decision) {
		return
	}
	t.Decision = d
	t.Rule, t.Answer = r.Name, r.Answer
	if t.Allowed {
		return
	}
	t.Code = a.engine.events.TicketFor(t.Decision).Code
	if t.Code == stint.CodeStoreUnavailable {
		t.Answer = nil // the rule's words are for a caller who is over it
	}
}
