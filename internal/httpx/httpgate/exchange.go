package httpgate

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/caller"
)

const contentEncoding = "Content-Encoding"

// An Exchange is the state of one request in a [Handler]. It holds the request,
// the context and the writer that the next handler gets, so that all take one
// allocation. It is never reused, because a handler may keep those.
type Exchange struct {
	writer  writer
	parent  context.Context
	inner   http.Request
	outer   *Exchange // of the Handler that wraps this one, if any
	request *Request  // pooled, and nil once the ticket has ended
	waiting *waiting  // nil unless the request has a body
	ticket  stint.Ticket
	watcher stint.Watcher
	// packedOutside says that a middleware around this one has announced that it will compress the response.
	packedOutside bool

	status     int // 0 until the response begins
	callerLeft bool
	hungUp     bool // the caller left by hanging up, and not at a deadline
	unreached  bool
	// refusedLate says that the gate cut the body off, so the handler's error is the caller's doing.
	refusedLate bool
	// owners is 0 unless the connection is hijacked. It is then set to 2, for the
	// handler and the connection, and the last of them to finish ends the ticket.
	owners atomic.Int32
	// cost and money are 1 more than what the handler reported, and 0 if it did not.
	cost, money atomic.Uint64
}

func newExchange(w http.ResponseWriter, r *http.Request) *Exchange {
	x := new(Exchange)
	x.writer.w, x.writer.x, x.parent, x.outer = w, x, r.Context(), From(r.Context())
	x.inner = *r.WithContext((*exchangeContext)(x))
	return x
}

// From returns the innermost exchange that ctx belongs to, or nil. It is for
// calls from an application's handler, which has nothing but the context.
// Stint's own handlers are given their exchange.
func From(ctx context.Context) *Exchange {
	x, _ := ctx.Value(exchangeKey{}).(*Exchange)
	return x
}

// Request is what the gate saw, and added to. It is valid while the handler runs.
func (x *Exchange) Request() *stint.Request { return &x.request.Request }

// Decision is the strictest of this exchange and those around it.
func (x *Exchange) Decision() stint.Decision {
	d := x.ticket.Decision
	for x = x.outer; x != nil; x = x.outer {
		if x.ticket.Stricter(d) {
			d = x.ticket.Decision
		}
	}
	return d
}

// Degraded names the rules that the request is over, outermost first. A nil x has none.
func (x *Exchange) Degraded() []string {
	if x == nil {
		return nil
	}
	return slices.Concat(x.outer.Degraded(), x.ticket.Degraded)
}

// ReportCost states the true cost, to this exchange and those around it. Less than 0 counts as 0.
func (x *Exchange) ReportCost(cost int64) {
	for ; x != nil; x = x.outer {
		x.cost.Store(uint64(max(cost, 0)) + 1)
	}
}

// ReportMoney is [Exchange.ReportCost] for rules in money.
func (x *Exchange) ReportMoney(millionths int64) {
	for ; x != nil; x = x.outer {
		x.money.Store(uint64(max(millionths, 0)) + 1)
	}
}

// respond notes the start of the response, and shows it to the watcher.
func (x *Exchange) respond(status int) {
	x.setStatus(status)
	if x.watcher != nil {
		h := x.writer.Header()
		if coding := h[contentEncoding]; x.packedOutside && coding != nil { // the watcher sees the body before that
			delete(h, contentEncoding)
			defer func() { h[contentEncoding] = coding }()
		}
		x.watcher.Respond(stint.Response{Status: x.outcomeStatus(), Stream: IsStream(status, h.Get("Content-Type")), Header: h})
	}
}

// IsStream reports whether a response may go on for long.
func IsStream(status int, contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	switch strings.ToLower(strings.TrimSpace(mediaType)) {
	case "text/event-stream", "application/x-ndjson", "multipart/x-mixed-replace":
		return true
	}
	return status == http.StatusSwitchingProtocols
}

// setStatus records the answer, and whether the caller was still there for it.
func (x *Exchange) setStatus(status int) {
	x.status = status
	x.callerLeft = x.ticket.Hold != nil && caller.Left(x.parent)
	x.hungUp = x.callerLeft && errors.Is(x.parent.Err(), context.Canceled)
}

// outcomeStatus is the status that the gate is told. An error that a handler
// writes because its caller hung up must not earn a refund. A deadline is the
// server's own, so the status after one still counts.
func (x *Exchange) outcomeStatus() int {
	if x.hungUp || x.refusedLate {
		return 0
	}
	return x.status
}

// handlerDone ends the ticket, unless a hijacked connection outlives the handler.
func (x *Exchange) handlerDone(returned bool) {
	if x.waiting != nil {
		if body := x.waiting.end(); body != nil {
			body.Release()
		}
	}
	if x.status == 0 {
		x.setStatus(http.StatusInternalServerError)
	}
	switch {
	case x.owners.Load() == 0:
		x.showTrailer()
		x.end()
	case returned:
		x.release()
	default: // after a panic, nothing may be left to close the connection
		x.owners.Store(-1)
		x.end()
	}
}

// showTrailer gives the watcher the fields that net/http will send after the body: those
// that the handler announced, and those that it set under [http.TrailerPrefix].
func (x *Exchange) showTrailer() {
	w, ok := x.watcher.(stint.TrailerWatcher)
	if !ok {
		return
	}
	var announced, trailer wire.Header
	header := x.writer.Header()
	for _, line := range header["Trailer"] {
		announced.Add("Trailer", line)
	}
	for name, lines := range header {
		name, late := strings.CutPrefix(name, http.TrailerPrefix)
		if len(lines) > 0 && (late || announced.HasItem("Trailer", name)) {
			trailer.Add(http.CanonicalHeaderKey(name), lines[0])
		}
	}
	if len(trailer) > 0 {
		w.Trailer(trailer.CopyTo(nil))
	}
}

// release is called once for the handler and once for its hijacked connection.
func (x *Exchange) release() {
	left := x.owners.Add(-1)
	if left == 0 {
		x.end()
	}
}

func (x *Exchange) end() {
	x.watcher = nil
	if x.ticket.Hold != nil {
		outcome := stint.Outcome{Status: x.outcomeStatus(), CallerLeft: x.callerLeft, Unreached: x.unreached}
		if cost := x.cost.Load(); cost > 0 {
			outcome.Cost, outcome.HasCost = int64(cost-1), true
		}
		if money := x.money.Load(); money > 0 {
			outcome.Money, outcome.HasMoney = int64(money-1), true
		}
		x.ticket.End(outcome)
	}
	*x.request = Request{}
	requests.Put(x.request)
	x.request = nil
}

type exchangeKey struct{}

// exchangeContext is context.WithValue(x.parent, exchangeKey{}, x), with no allocation.
type exchangeContext Exchange

func (c *exchangeContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *exchangeContext) Done() <-chan struct{}       { return c.parent.Done() }
func (c *exchangeContext) Err() error                  { return c.parent.Err() }

func (c *exchangeContext) Value(key any) any {
	if key == (exchangeKey{}) {
		return (*Exchange)(c)
	}
	return c.parent.Value(key)
}

// String keeps a printed context from showing the request's headers.
func (c *exchangeContext) String() string { return "stinthttp.Context" }
