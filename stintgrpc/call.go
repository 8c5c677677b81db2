package stintgrpc

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/metadata"

	"github.com/stint/stint"
)

// A call is the state of one RPC at a gate.
type call struct {
	request stint.Request
	ticket  stint.Ticket
	lookUp  func(key string) []string // in the metadata
	outer   *call                     // of the interceptor that wraps this one, if any
	sent    sentMetadata              // the response's, once that is whole
	cost    atomic.Pointer[int64]
	money   atomic.Pointer[int64]

	bodyWanted bool
}

var errBodyWanted = errors.New("stintgrpc: a rule reads the request's body, which gRPC does not show; count by metadata, with header:NAME")

func newCall(method string, lookUp func(string) []string) *call {
	c := &call{lookUp: lookUp}
	c.request = stint.Request{Method: http.MethodPost, Path: method, Fields: c}
	return c
}

func (c *call) Header(name string) []string { return c.lookUp(strings.ToLower(name)) }

func (c *call) Attr(string) (string, bool) { return "", false }

func (c *call) Body(int) ([]byte, bool) {
	c.bodyWanted = true
	return nil, true
}

// admit asks the gate. After an error there is no ticket to end.
func (c *call) admit(ctx context.Context, gate stint.Gate) (err error) {
	c.ticket, err = gate.Admit(ctx, &c.request)
	if err == nil && c.bodyWanted {
		c.ticket.End(stint.Outcome{Withdrawn: true, Unreached: true})
		return errBodyWanted
	}
	return err
}

// streamOpened tells the gate, so that the stream's length is not taken for load.
func (c *call) streamOpened() {
	if watcher := c.ticket.Watcher(); watcher != nil {
		watcher.Respond(stint.Response{Status: http.StatusOK, Stream: true})
	}
}

// end ends the ticket. A stream counts as answered from the moment it opens.
func (c *call) end(status int, stream, callerLeft bool) {
	if watcher := c.ticket.Watcher(); watcher != nil && c.ticket.Allowed {
		fields := c.sentFields()
		if !stream {
			watcher.Respond(stint.Response{Status: status, Header: fields})
		} else if watcher, ok := watcher.(stint.TrailerWatcher); ok {
			watcher.Trailer(fields)
		}
	}
	outcome := stint.Outcome{Status: status, CallerLeft: callerLeft && !stream, Unreached: !c.ticket.Allowed}
	if cost := c.cost.Load(); cost != nil {
		outcome.Cost, outcome.HasCost = *cost, true
	}
	if money := c.money.Load(); money != nil {
		outcome.Money, outcome.HasMoney = *money, true
	}
	c.ticket.End(outcome)
}

// sentMetadata is what grpc-go's own [grpc.ServerTransportStream] offers beyond that interface.
// Wrapping the stream would show the same, but [grpc.SetSendCompressor] fails on a wrapped one.
type sentMetadata interface {
	Header() (metadata.MD, error)
	Trailer() metadata.MD
}

// sentFields returns the metadata of the response, under the names that HTTP would give, or nil
// if that is not known. A trailer wins over a header.
func (c *call) sentFields() http.Header {
	if c.sent == nil {
		return nil
	}
	header, _ := c.sent.Header() // it cannot fail on a server, or from a receivedMetadata
	fields := http.Header{}
	for _, set := range [...]metadata.MD{header, c.sent.Trailer()} {
		for name, values := range set {
			fields[http.CanonicalHeaderKey(name)] = values
		}
	}
	return fields
}

type callKey struct{}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// Degraded names the rules that the call of ctx is over but that let it in, so
// that the handler can answer with less. It is usually empty.
func Degraded(ctx context.Context) (rules []string) {
	for c := callOf(ctx); c != nil; c = c.outer {
		rules = slices.Concat(c.ticket.Degraded, rules)
	}
	return rules
}

// ReportCost states what the call of ctx really cost, for a gate that reserved
// an estimate. The last report before the handler returns counts, and wins over a cost in the
// response's metadata. It is safe from any goroutine, and does nothing outside a server's interceptor.
func ReportCost(ctx context.Context, cost int64) {
	cost = max(cost, 0)
	for c := callOf(ctx); c != nil; c = c.outer {
		c.cost.Store(&cost)
	}
}

// ReportMoney is [ReportCost] for a policy's rules in money, which take no count.
// Its unit is a millionth, so 250_000 is $0.25.
func ReportMoney(ctx context.Context, millionths int64) {
	millionths = max(millionths, 0)
	for c := callOf(ctx); c != nil; c = c.outer {
		c.money.Store(&millionths)
	}
}
