package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/answer"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/llmusage"
)

// One WebSocket carries many calls to a model. Each message that asks for an answer is decided as
// a request of its own, and holds a ticket. The server's messages are the response to the oldest
// open call, and the one that ends an answer settles it:
//
//	caller                  server                  the socket
//	response.create                                 reserves, or is refused
//	                        response.created        marks that call as started
//	                        response.*.delta        shows it to the call's meter
//	                        response.done           settles the call from its usage
//	(speaks, and pauses)    response.created        opens a call that nobody reserved
//	                        response.done           charges it, and looks whether the budget is spent
//
// Answers that overlap may settle each other's calls. The sum is the same, as each end has its own usage.

const (
	// maxOpenCalls bounds the memory of a caller that asks and asks.
	maxOpenCalls = 128
	// maxHeldMessage is how much of a server's message is read before it is given to a call.
	maxHeldMessage = 16 << 10
	// unreportedStep is how many bytes a server that never reports usage sends between settlements.
	unreportedStep = 256 << 10
)

var (
	tooManyCalls = stint.Ticket{Code: stint.CodeConcurrencyLimited, Answer: &stint.Answer{Message: "Too many calls are unanswered on this WebSocket."}}
	keyRevoked   = stint.Ticket{Decision: stint.Decision{RetryAfter: stint.Never}, Code: stint.CodeUnauthenticated,
		Answer: &stint.Answer{Message: "This WebSocket's API key is no longer valid."}}
	// asEvents is what a call's meter is told of its response.
	asEvents = stint.Response{Status: 200, Stream: true, Header: map[string][]string{"Content-Type": {"text/event-stream"}}}
)

// A Socket meters one WebSocket. Call [Socket.Open] once it is upgraded. Then one goroutine may
// call [Socket.Ask] while another calls [Socket.Hear], until [Socket.Close].
type Socket struct {
	engine    *Engine
	handshake *admission // nil if it holds nothing for a model
	request   stint.Request
	holder    *stint.Identity // see Call
	header    map[string][]string

	mu      sync.Mutex
	calls   []*socketCall // oldest first
	refusal *stint.Ticket // why the socket is to close, once its calls have ended
	model   string        // the session's, once the server has confirmed one
	setup   *string       // the model that the caller's first message asks the session to have
	tools   llmusage.Uses // that the same message offers it
	// transcriber is the model that writes down the caller's speech, once the server has confirmed one.
	transcriber string
	sound       llmusage.Sound
	addressed   string // the model in the handshake's query

	// The rest is about the server's messages.
	message llmusage.Message
	held    []byte      // the start of the current one, until it has a call
	hearing *socketCall // that call
	reports bool        // the server speaks a protocol that reports usage
}

// A socketCall is one answer of the model, from the request for it until it is settled.
type socketCall struct {
	watcher           stint.Watcher // nil if no rule settles it
	ticket            stint.Ticket
	reserved, started bool
	stray             bool   // it was opened for output that no answer announced
	late              bool   // the server began it after the refusal, so the socket does not wait for it
	model             string // as its first message names it
	transcriber       string // the model that ran, if the call is a transcription
	heard             int
}

func newSocketCall(t stint.Ticket, model string, reserved bool) *socketCall {
	c := &socketCall{watcher: t.Watcher(), ticket: t, model: model, reserved: reserved}
	if c.watcher != nil {
		c.watcher.Respond(asEvents)
	}
	return c
}

func (c *socketCall) hear(data []byte) {
	if c.heard += len(data); c.watcher != nil {
		c.watcher.Relay(data)
	}
}

// end settles the call. A session's model, if there is one, says more than the caller's message did.
func (c *socketCall) end(sessionModel string) {
	sessionModel = cmp.Or(c.transcriber, sessionModel)
	if w, ok := c.watcher.(*watching); ok && w.meter != nil && sessionModel != "" {
		w.meter.InSession(sessionModel)
	}
	c.ticket.End(stint.Outcome{Status: asEvents.Status})
}

// Ask takes a whole message from the caller, and reports whether to send it on. If so, send it at once.
func (s *Socket) Ask(ctx context.Context, body *bodybuffer.Body, data []byte) (send bool) {
	var message llmusage.Message
	if failure := body.Use(func() { message.Feed(data) }); failure != nil {
		return true // sending it fails in the same way
	}
	s.mu.Lock()
	if s.setup == nil {
		if s.setup = new(message.Setup()); *s.setup != "" {
			s.tools = llmusage.EstimateOf(s.callWith(body, stint.Peek)[0].Request).Usage().Uses
		}
	}
	if model := cmp.Or(s.model, s.addressed); llmusage.IsRealtime(s.request.Path) && s.sound.FromCaller(&message) && model != "" {
		s.refuseIfLocked(ctx, model, blocked)
	}
	refused, full := s.refusal != nil, len(s.calls) >= maxOpenCalls
	s.mu.Unlock()
	if refused || !message.Asks() {
		return !refused
	}
	t := tooManyCalls
	if !full {
		t = s.admit(ctx, body)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.Allowed {
		s.calls = append(s.calls, newSocketCall(t, message.Model(), true))
	} else {
		s.refusal = &t
	}
	return t.Allowed
}

// Hear takes the next piece of a message from the server, before the caller is sent it.
func (s *Socket) Hear(ctx context.Context, piece []byte, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.message.Feed(piece)
	if s.hearing == nil {
		if s.held = append(s.held, piece...); !last && len(s.held) < maxHeldMessage {
			return
		}
		s.hearing, piece, s.held = s.callForLocked(ctx), s.held, s.held[:0]
	}
	c := s.hearing
	if c.hear(piece); !last {
		return
	}
	c.hear([]byte("\n\n")) // so that a broken message does not hide the next
	kind := s.message.Kind()
	s.sound.FromServer(&s.message)
	s.reports = s.reports || kind != llmusage.Output && kind != llmusage.Failure
	c.started = c.started || kind == llmusage.Start || kind == llmusage.Output
	if kind == llmusage.End || kind == llmusage.Report || kind == llmusage.Failure && !c.started || !s.reports && c.heard >= unreportedStep {
		s.settleLocked(ctx, c)
	}
	model, transcriber := cmp.Or(s.message.Session(*cmp.Or(s.setup, new(string))), s.model), cmp.Or(s.message.Transcriber(), s.transcriber)
	if model != s.model || transcriber != s.transcriber {
		s.model, s.transcriber = model, transcriber
		s.refuseIfLocked(ctx, model, anyRefusal)
	}
	s.hearing = nil
	s.message.Reset()
}

// callForLocked finds the call that the current message belongs to, or opens one. A message that
// belongs to none gets a call that holds nothing.
func (s *Socket) callForLocked(ctx context.Context) *socketCall {
	first := func(started bool) int {
		return slices.IndexFunc(s.calls, func(c *socketCall) bool { return c.started == started })
	}
	kind := s.message.Kind()
	if i := slices.IndexFunc(s.calls, func(c *socketCall) bool { return c.stray }); i >= 0 && kind == llmusage.Start {
		s.settleLocked(ctx, s.calls[i]) // or it would take this answer's end
	}
	i := first(true)
	switch {
	case kind == llmusage.Aside:
		return new(socketCall)
	case kind == llmusage.Failure && first(false) < 0: // it does not say whether an answer under way goes on
		return &socketCall{started: true}
	case kind == llmusage.Report && s.message.Apart():
		i = -1
	case kind == llmusage.Start, kind == llmusage.Failure, i < 0:
		i = first(false)
	}
	if i >= 0 {
		return s.calls[i]
	}
	if len(s.calls) >= 2*maxOpenCalls { // the server starts answers and ends none
		s.settleLocked(ctx, s.calls[0])
	}
	model := cmp.Or(s.message.Model(), s.model)
	c := newSocketCall(s.unreserved(ctx, model), model, false)
	c.stray, c.late = kind == llmusage.Output, s.refusal != nil
	if kind == llmusage.Report && s.message.Apart() {
		c.transcriber = s.transcriber
	}
	s.calls = append(s.calls, c)
	return c
}

// settleLocked ends a call, and refuses the socket if that has spent a budget. After a short wait there
// will be room again, so a caller that reserves its calls is refused only if it asks too soon.
func (s *Socket) settleLocked(ctx context.Context, c *socketCall) {
	s.calls = slices.DeleteFunc(s.calls, func(open *socketCall) bool { return open == c })
	c.end(s.model)
	switch model := cmp.Or(s.model, c.model); {
	case !c.reserved:
		s.refuseIfLocked(ctx, model, anyRefusal)
	case len(s.calls) == 0: // what others reserved is not yet spent
		s.refuseIfLocked(ctx, model, spentForLong)
	}
}

// refuseIfLocked looks whether a call to a model would now be refused, and if that refusal counts, makes it the socket's.
func (s *Socket) refuseIfLocked(ctx context.Context, model string, counts func(*stint.Ticket) bool) {
	if s.refusal != nil {
		return
	}
	if t := s.peekLocked(ctx, model); !t.Allowed && counts(&t) {
		s.refusal = &t
	}
}

func anyRefusal(*stint.Ticket) bool { return true }

func blocked(t *stint.Ticket) bool { return t.Code == stint.CodeBlocked }

// spent leaves out a block, which may only be for what a made-up body lacks. The caller's next call will meet it.
func spent(t *stint.Ticket) bool {
	return t.Code != stint.CodeBlocked && t.Code != stint.CodeUnclearBody
}

func spentForLong(t *stint.Ticket) bool {
	wait, waits := answer.RetryAfter(t)
	return spent(t) && (!waits || wait > answer.LongestRetry)
}

// Refusal is why the socket must close, or nil. Until idle is true, answers that were admitted are still to come.
func (s *Socket) Refusal() (t *stint.Ticket, idle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal, s.refusal != nil && !slices.ContainsFunc(s.calls, func(c *socketCall) bool { return !c.late })
}

// Close settles the calls that are still open, as it would streams that were cut.
func (s *Socket) Close() {
	if len(s.held) > 0 {
		s.Hear(context.Background(), nil, true)
	}
	for _, c := range s.calls {
		c.end(s.model)
	}
}
