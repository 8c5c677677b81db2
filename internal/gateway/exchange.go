package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/gateway/guard"
	"github.com/stint/stint/internal/httpx/httpgate"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/edit"
	"github.com/stint/stint/internal/rules/engine"
)

// An exchange is one request in the gateway, and the [stint.Fields] that its gate sees.
type exchange struct {
	gateway  *Gateway
	upstream *Upstream
	route    *guard.Route // nil for the default upstream
	w        wire.Writer
	r        *wire.Request
	upload   *upload // nil unless the body is read as it arrives

	// usage is how the body is changed to ask for usage, or nil.
	usage *splice
	// transcript is set if the request is a form that must ask for another format in order to get its usage.
	transcript *transcript
	// spare is the upload as it came, in case the upstream refuses either change.
	spare *bodybuffer.Spare
	// socket meters the WebSocket that the request opens. It is nil unless that leads to a model.
	socket *engine.Socket
	// jobUnknown is nil unless the request may start work that goes on after it.
	jobUnknown *atomic.Bool
	team       teamCheck

	seen    stint.Request
	ticket  stint.Ticket
	watcher stint.Watcher
	outcome stint.Outcome

	// The slices of these are kept for the next exchange.
	out    wire.Request
	values []string // what Header has returned
}

var (
	exchanges             = sync.Pool{New: func() any { return new(exchange) }}
	_         edit.Editor = (*exchange)(nil)
)

func newExchange(g *Gateway, w wire.Writer, r *wire.Request) *exchange {
	x := exchanges.Get().(*exchange)
	x.gateway, x.w, x.r = g, w, r
	x.outcome.Status = http.StatusInternalServerError // unless there is an answer
	r.Header = slices.DeleteFunc(r.Header, func(f wire.Field) bool { return httpgate.IsOwnHeader(f.Name) })
	if r.Body != nil {
		x.upload = &upload{Body: r.Body}
	}
	return x
}

// release ends the ticket, even after a panic.
func (x *exchange) release() {
	if x.route != nil {
		x.route.Count(x.ticket.Code, x.outcome.Status)
	}
	x.ticket.End(x.outcome)
	x.upload.release()
	x.spare.Release()
	*x = exchange{out: wire.Request{Header: x.out.Header[:0]}, values: x.values[:0]}
	exchanges.Put(x)
}

// respond notes the start of the answer, and shows it to the ticket's watcher. An error
// that follows from the caller's hanging up has no status, so that it earns no refund.
func (x *exchange) respond(status int, h wire.Header, stream bool) {
	if x.ticket.Hold == nil && x.route == nil {
		return
	}
	x.setStatus(status)
	if x.watcher != nil {
		x.watcher.Respond(stint.Response{Status: x.outcome.Status, Stream: stream, Header: h.CopyTo(nil)})
	}
}

func (x *exchange) setStatus(status int) {
	x.outcome.Status, x.outcome.CallerLeft = status, x.callerLeft()
	if x.outcome.CallerLeft {
		x.outcome.Status = 0
	}
}

func (x *exchange) callerLeft() bool { return errors.Is(x.r.Context.Err(), context.Canceled) }

func (x *exchange) Header(name string) []string {
	start := len(x.values)
	if name == "Host" {
		x.values = append(x.values, x.r.Host)
	} else {
		x.values = x.r.Header.Values(x.values, name)
	}
	if len(x.values) == start {
		return nil
	}
	return slices.Clip(x.values[start:])
}

// Attr finds nothing: only a trusted caller states attributes.
func (x *exchange) Attr(string) (string, bool) { return "", false }

func (x *exchange) SetHeader(name, value string) { x.r.Header.Set(name, value) }
