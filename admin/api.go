package admin

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/stint/stint/internal/httpx/jsonapi"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/policy"
)

var api = &jsonapi.API{
	MaxBody:   64 << 10,
	TooLarge:  jsonapi.Errorf(http.StatusRequestEntityTooLarge, "the body is over 64 KiB"),
	Reference: "docs/operations.md",
	Fail: func(w http.ResponseWriter, _ *http.Request, err error) {
		if errors.Is(err, engine.ErrCredential) {
			credentialError(err).Write(w)
			return
		}
		status := http.StatusServiceUnavailable // any other error comes from the store
		switch {
		case errors.Is(err, policy.ErrInvalid):
			status = http.StatusBadRequest
		case errors.Is(err, policy.ErrNotFound):
			status = http.StatusNotFound
		}
		jsonapi.Errorf(status, "%v", err).Write(w)
	},
}

// apiHandler serves all that is under /api/, to callers that have the token.
func (h *Handler) apiHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/api/metered", h.meteredHandler())
	for pattern, methods := range map[string]jsonapi.Methods{
		"/api/status":    {http.MethodGet: h.status},
		"/api/fleet":     {http.MethodGet: h.wholeFleet},
		"/api/policy":    {http.MethodGet: h.policy},
		"/api/top":       {http.MethodGet: h.top},
		"/api/temporary": {http.MethodGet: h.inForce, http.MethodPost: onPolicy(h, h.impose)},
		"/api/preview":   {http.MethodPost: onPolicy(h, h.preview)},
		"/api/lift":      {http.MethodPost: onPolicy(h, h.lift)},
		"/api/usage":     {http.MethodPost: onPolicy(h, h.usage)},
		"/api/find":      {http.MethodPost: onPolicy(h, h.find)},
		"/api/reset":     {http.MethodPost: onPolicy(h, h.reset)},
		"/api/credit":    {http.MethodPost: onPolicy(h, h.credit)},
		"/api/screen":    {http.MethodPost: h.screened},
	} {
		mux.Handle(pattern, api.Handler(methods))
	}
	h.routeAccounts(mux)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		jsonapi.Errorf(http.StatusNotFound, "there is no such path; use status, fleet, policy, top, temporary, preview, lift, usage, find, reset, credit, accounts, keys or metered").Write(w)
	})
	if p := h.config.Policy; p != nil {
		engine.Of(p).KeepSecret(h.config.Token, h.config.ReadToken)
	}
	guarded := h.keepCredentialsOut(mux)
	token, readToken, forReaders := jsonapi.NewToken(h.config.Token), jsonapi.NewToken(h.config.ReadToken), readOnly(guarded)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.config.ReadToken != "" && readToken.Matches(jsonapi.Bearer(r)) {
			forReaders.ServeHTTP(w, r)
			return
		}
		if !token.Matches(jsonapi.Bearer(r)) {
			jsonapi.Errorf(http.StatusUnauthorized, "the admin token is missing or wrong; send it as Authorization: Bearer TOKEN").Write(w)
			return
		}
		guarded.ServeHTTP(w, r)
	})
}

var errNoPolicy = jsonapi.Errorf(http.StatusNotImplemented, "this needs a policy, and the program gave the admin handler none")

// onPolicy makes an endpoint of a method that takes a body and needs a policy.
func onPolicy[Body any](h *Handler, act func(*http.Request, Body) (any, error)) jsonapi.Endpoint {
	return func(r *http.Request) (any, error) {
		if h.config.Policy == nil {
			return nil, errNoPolicy
		}
		var body Body
		if err := api.Decode(r, &body); err != nil {
			return nil, err
		}
		return act(r, body)
	}
}

// queryNumber reads a whole number from the query.
func queryNumber(r *http.Request, name string, fallback, least, most int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, jsonapi.BadRequest("%s is %q; use a whole number from %d to %d", name, text, least, most)
	}
	return n, nil
}
