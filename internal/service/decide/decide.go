// Package decide answers questions about requests that it does not carry: from
// a proxy at /check, and from a service in any language under /v1. It believes
// what its callers state, so the server limits who may connect to it.
package decide

import (
	"cmp"
	"context"
	_ "embed"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/gateway/guard"
	"github.com/stint/stint/internal/httpx/answer"
	"github.com/stint/stint/internal/httpx/httpgate"
	"github.com/stint/stint/internal/httpx/jsonapi"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/service/rls"
	"github.com/stint/stint/policy"
)

// headerToken carries the token. At /check, Authorization is the client's own.
const headerToken = "Stint-Token"

// checkSees is what /check can know of a request. Attributes are there, as in the
// gateway, so that one policy can hold rules for Envoy's descriptors too.
const checkSees = describe.NeedsHeaders | describe.NeedsIdentity | describe.NeedsAttrs

//go:embed openapi.yaml
var openAPI []byte

// Config sets up a [Handler]. Only Policy is needed.
type Config struct {
	Policy *policy.Policy
	// Token, if set, must come with every question.
	Token string
	// APIOnly turns /check off, and with it the limits on what rules may need.
	APIOnly bool
	// Trusted are the proxies in front of the one that asks.
	Trusted clientaddr.Ranges
	// SocketDir, if set, is a private folder through which the processes of a server without Redis
	// end each other's tickets during a restart.
	SocketDir string
	// MarksDir, if set, is where a server that stops while Redis is down leaves its unbilled tickets.
	// Only servers of one fleet may share it.
	MarksDir string
	// Log is nil for the default logger.
	Log *slog.Logger
}

// A Handler serves /check and /v1, and envoyproxy/ratelimit's /json and /healthcheck.
type Handler struct {
	config    Config
	engine    *engine.Engine
	guard     *guard.Guard
	token     jsonapi.Token
	api       jsonapi.API
	endpoints map[string]wire.Handler // by verb
	envoyJSON http.Handler
	tickets   *tickets
	relay     relay
	reporter  httpgate.Reporter
}

// New fails if the policy has a rule that /check cannot honour, and makes such
// a rule fail a reload.
func New(config Config) (*Handler, error) {
	if !config.APIOnly {
		if err := config.Policy.Require("/check (which --decide-api-only turns off)", checkSees); err != nil {
			return nil, err
		}
	}
	config.Log = cmp.Or(config.Log, slog.Default())
	h := &Handler{config: config, engine: engine.Of(config.Policy), guard: guard.Of(config.Policy), token: jsonapi.NewToken(config.Token), tickets: newTickets(maxTickets)}
	h.envoyJSON = rls.JSONHandler(config.Policy, config.Log)
	h.relay.post, h.relay.end = hidden.Of[post](hidden.Of[*stint.Limiter](h.engine).Store()), h.endTicket
	copies := &h.tickets.copies
	copies.registry, _ = h.relay.post.(registry)
	copies.engine, copies.now = h.engine, hidden.Of[*stint.Limiter](h.engine).Store().Now
	if copies.registry != nil {
		copies.late.start(copies.registry, h.engine, config.MarksDir, config.Log)
	}
	if h.relay.post == nil && config.SocketDir != "" {
		h.relay.post = newLocalPost(config.SocketDir, config.Log)
	}
	h.routeAPI()
	return h, nil
}

// AwaitTickets lets callers end their tickets through other processes, until none is open or ctx
// ends. It waits only if a rule is metered, since a ticket that Close ends is billed what it reserved.
func (h *Handler) AwaitTickets(ctx context.Context) {
	for h.relay.post != nil && h.engine.Meters() && h.tickets.count() > 0 && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
}

// Close ends the tickets that callers still hold. Call it when no request is under way.
func (h *Handler) Close() {
	h.relay.close()
	h.tickets.close()
}

// Serve routes by hand: a ServeMux would redirect the unclean paths that Envoy passes on.
func (h *Handler) Serve(w wire.Writer, r *wire.Request) {
	path, _ := r.Split()
	verb, isAPI := strings.CutPrefix(path, "/v1/")
	proxy, isCheck := proxyAt(path, r.Header)
	switch {
	case path == "/healthcheck":
		sendText(w, "text/plain; charset=utf-8", []byte("OK"))
	case !h.authorized(r, isAPI || path == "/json"):
		sendError(w, r, jsonapi.Errorf(http.StatusUnauthorized, "Send the value of --decide-token in a %s header.", headerToken))
	case isCheck && h.config.APIOnly:
		answer.SendError(w, nil, http.StatusNotFound, "NOT_FOUND", "--decide-api-only has turned /check off.")
	case isCheck:
		h.check(w, r, proxy)
	case path == "/json" && r.Header.Get("Origin") != "":
		sendError(w, r, fromBrowser())
	case path == "/json":
		wire.Adapt(h.envoyJSON).Serve(w, r)
	case isAPI && verb == "openapi.yaml":
		sendText(w, "application/yaml", openAPI)
	case isAPI && h.endpoints[verb] != nil:
		h.endpoints[verb].Serve(w, r)
	default:
		answer.SendError(w, nil, http.StatusNotFound, "NOT_FOUND",
			"Ask at /check, /check/nginx, /check/PATH (Envoy), /json, or /v1/ with allow, peek, charge, refund, end or openapi.yaml.")
	}
}

func sendText(w wire.Writer, contentType string, text []byte) {
	w.Begin(http.StatusOK, wire.Header{{Name: "Content-Type", Value: contentType}}, int64(len(text)))
	_, _ = w.Write(text) // fails only if the caller has left
}

func sendError(w wire.Writer, r *wire.Request, e *jsonapi.Error) {
	wire.Adapt(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { e.Write(w) })).Serve(w, r)
}

func (h *Handler) authorized(r *wire.Request, isAPI bool) bool {
	if h.config.Token == "" {
		return true
	}
	given := r.Header.Get(headerToken)
	if isAPI && given == "" {
		given = jsonapi.Bearer(&http.Request{Header: http.Header{"Authorization": {r.Header.Get("Authorization")}}})
	}
	return h.token.Matches(given)
}
