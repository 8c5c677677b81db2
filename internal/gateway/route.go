package gateway

import (
	"errors"
	"slices"
	"strings"

	"github.com/stint/stint"

	"github.com/stint/stint/internal/gateway/guard"
	"github.com/stint/stint/internal/httpx/answer"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/identity"
)

// A policy's guard chooses among its upstreams while the gate decides, since a match may ask
// who is calling. It tells the exchange, which otherwise goes to the default upstream.
var _ guard.Router = (*exchange)(nil)

func (x *exchange) HasDefault() bool { return x.gateway.config.Upstream != nil }

// connect opens a route's connections at its first request. When a reload drops the route,
// they close as any idle ones do.
func (g *Gateway) connect(route *guard.Route) *Upstream {
	if route.Conns.Load() == nil {
		config := g.config.Routed
		config.URL = route.URL
		config.MaxIdle = (config.MaxIdle + route.Among - 1) / route.Among
		route.Conns.CompareAndSwap(nil, NewUpstream(config))
	}
	return route.Conns.Load().(*Upstream)
}

func (x *exchange) Route(route *guard.Route) (refusal *stint.Ticket) {
	x.route, x.upstream = route, x.gateway.connect(route)
	if !x.Trespasses(route.Upstream) && route.AskUsage && !route.Withholds(&x.seen) {
		x.AskForUsage()
	}
	return x.team.refusal
}

// applyRoute finishes the upstream's request. It comes last, so that nothing that the
// caller sent can remove or repeat the route's headers.
func (x *exchange) applyRoute() {
	route, out := x.route, &x.out
	if x.team.call != nil {
		x.removeSeals(x.team.call)
	}
	if x.usage != nil {
		x.spliceBody(x.usage)
	}
	if x.transcript != nil {
		x.askForTranscript(x.transcript)
	}
	if route == nil {
		return
	}
	if route.RewriteHost {
		out.Host = route.URL.Host
	}
	if len(route.Headers)+len(route.Credentials) == 0 {
		return
	}
	out.Header = withoutDropped(out.Header, route)
	if len(route.Credentials) > 0 && out.Header.Has(identity.ProtocolHeader) {
		dropItems(&out.Header, identity.ProtocolHeader, func(item string) bool { return strings.Contains(item, identity.KeyProtocol) })
	}
	if len(route.Credentials) > 0 && strings.Contains(x.seen.Query, "key=") {
		x.dropKeyFromQuery()
	}
	if out.Header.Has("Trailer") {
		dropItems(&out.Header, "Trailer", route.Drops)
	}
	if out.Body != nil {
		out.Body = routedBody{out.Body, route}
	}
	addHeaders(&out.Header, route, &x.seen)
	if route.HasSecret() {
		out.Header.Set("Accept-Encoding", "identity") // so that the answer can be searched
		x.w = discreet{x.w, route}
	}
}

func addHeaders(to *wire.Header, route *guard.Route, r *stint.Request) {
	withheld := route.Withholds(r)
	for i := range route.Headers {
		h := &route.Headers[i]
		if value := h.Value(&r.Identity); value != "" && (!h.Secret || !withheld) {
			to.Add(h.Name, value)
		}
	}
}

func (x *exchange) dropKeyFromQuery() {
	path, query := x.out.Split()
	pairs, inHeader := strings.Split(query, "&"), x.r.Header.Get("X-Goog-Api-Key")
	pairs = slices.DeleteFunc(pairs, func(pair string) bool {
		_, found := identity.KeyInQuery(pair, inHeader)
		return found
	})
	if x.out.Target = path; len(pairs) > 0 {
		x.out.Target += "?" + strings.Join(pairs, "&")
	}
}

// dropItems takes some items out of a header that is a list.
func dropItems(h *wire.Header, name string, drops func(item string) bool) {
	kept := slices.DeleteFunc(slices.Collect(h.Items(name)), drops)
	h.Delete(name)
	if len(kept) > 0 {
		h.Add(name, strings.Join(kept, ", "))
	}
}

// dropSharedFigures keeps from a caller the limits of a provider's account, which all who are lent
// its secret share. A call to a model loses even the plain X-RateLimit headers, which some providers use.
func (x *exchange) dropSharedFigures(h *wire.Header) {
	if !x.lendsSecret() {
		return
	}
	toModel := x.ticket.Answer != nil && x.ticket.Answer.ProviderHeaders != nil
	*h = slices.DeleteFunc(*h, func(f wire.Field) bool {
		return answer.IsProviderFigure(f.Name) || toModel && strings.HasPrefix(f.Name, "X-Ratelimit-")
	})
}

func withoutDropped(h wire.Header, route *guard.Route) wire.Header {
	return slices.DeleteFunc(h, func(f wire.Field) bool { return route.Drops(f.Name) })
}

// A routedBody has nothing in its trailer that the route drops.
type routedBody struct {
	wire.Body
	route *guard.Route
}

func (b routedBody) Trailer() wire.Header { return withoutDropped(b.Body.Trailer(), b.route) }

// discreet leaves out each line of an answer's headers and trailer that repeats a secret.
type discreet struct {
	wire.Writer
	route *guard.Route
}

func (w discreet) clean(h wire.Header) wire.Header {
	reveals := func(f wire.Field) bool { return w.route.Reveals(f.Value) }
	if slices.ContainsFunc(h, reveals) {
		return slices.DeleteFunc(slices.Clone(h), reveals)
	}
	return h
}

func (w discreet) Inform(status int, h wire.Header) { w.Writer.Inform(status, w.clean(h)) }

func (w discreet) Begin(status int, h wire.Header, length int64) {
	w.Writer.Begin(status, w.clean(h), length)
}

func (w discreet) SetTrailer(h wire.Header) { w.Writer.SetTrailer(w.clean(h)) }

func (w discreet) Upgrade(h wire.Header) (wire.Tunnel, error) { return w.Writer.Upgrade(w.clean(h)) }

var errRedirectsWithSecret = errors.New("it redirected to an address that has its secret in it")

// redirectsWithSecret is true of an answer that is withheld whole, as its body usually repeats the address.
func (x *exchange) redirectsWithSecret(res *wire.Response) bool {
	return x.route != nil && slices.ContainsFunc(res.Header, func(f wire.Field) bool {
		return (f.Name == "Location" || f.Name == "Refresh") && x.route.Reveals(f.Value)
	})
}

// describeFailure is for the log. An error may quote what the upstream sent, which may be its request.
func (x *exchange) describeFailure(err error) (upstream, cause string) {
	if x.route == nil {
		return x.upstream.config.URL.Host, err.Error()
	}
	return x.route.Name, x.route.Redact(err.Error())
}
