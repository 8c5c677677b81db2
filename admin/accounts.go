package admin

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/httpx/jsonapi"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/policy"
)

//go:embed openapi.yaml
var openAPI string

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(w, openAPI) // fails only if the caller has left
}

// routeAccounts adds the calls for accounts and stored keys, which openapi.yaml describes.
func (h *Handler) routeAccounts(mux *http.ServeMux) {
	for pattern, methods := range map[string]jsonapi.Methods{
		"/api/accounts":                      {http.MethodGet: h.listAccounts},
		"/api/accounts/{kind}/{name}":        {http.MethodGet: h.account, http.MethodPut: onPolicy(h, h.setAccount), http.MethodDelete: h.deleteAccount},
		"/api/accounts/{kind}/{name}/top-up": {http.MethodPost: onPolicy(h, h.topUp)},
		"/api/keys":                          {http.MethodGet: h.listKeys, http.MethodPost: onPolicy(h, h.addKey)},
		"/api/keys/{name}":                   {http.MethodDelete: h.revokeKey},
	} {
		mux.Handle(pattern, h.needsPolicy(api.Handler(methods)))
	}
	mux.Handle("GET /api/accounts/export", h.needsPolicy(http.HandlerFunc(h.exportAccounts)))
	mux.Handle("POST /api/accounts/import", h.needsPolicy(http.HandlerFunc(h.importAccounts)))
}

func (h *Handler) needsPolicy(next http.Handler) http.Handler {
	if h.config.Policy != nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { errNoPolicy.Write(w) })
}

func accountIn(r *http.Request) (policy.AccountKind, string) {
	return policy.AccountKind(r.PathValue("kind")), nameIn(r)
}

// nameIn also takes the names . and .. from the query, after a - in the path, since a browser cannot send those as a segment.
func nameIn(r *http.Request) string {
	if dots := r.URL.Query().Get("name"); r.PathValue("name") == "-" && (dots == "." || dots == "..") {
		return dots
	}
	return r.PathValue("name")
}

func (h *Handler) account(r *http.Request) (any, error) {
	kind, name := accountIn(r)
	a, err := h.config.Policy.Account(r.Context(), kind, name)
	if err != nil {
		return nil, err
	}
	return h.withUsage(r, a)
}

func (h *Handler) withUsage(r *http.Request, a policy.Account) (reply adminapi.Account, err error) {
	reply.Account = a
	if rule := engine.Of(h.config.Policy).RuleWithoutBillingDay(a.Kind); rule != "" && a.BillingDay != 0 {
		reply.Warning = fmt.Sprintf("rule %q does not renew on the billing day; to have it do so, give it algorithm: fixed-window", rule)
	}
	if a.Plan != "" && !engine.Of(h.config.Policy).NamesPlan(a.Plan) {
		reply.Warning = fmt.Sprintf("no rule names the plan %q, so the account gets each rule's own rate", a.Plan)
	}
	reply.Usage, err = h.config.Policy.AccountUsage(r.Context(), a)
	for _, usage := range reply.Usage {
		count, hasCount := a.TopUps[usage.Rule]
		money, hasMoney := a.MoneyTopUps[usage.Rule]
		switch { // the account's own figure may be a second old
		case usage.Unlimited:
		case usage.Money && hasMoney:
			reply.MoneyTopUps[usage.Rule] = usage.TopUp
		case !usage.Money && hasCount:
			reply.TopUps[usage.Rule] = int64(usage.TopUp)
		}
		own, hasOwn := a.Limits[usage.Rule]
		otherLimit := hasOwn && quantity.IsMoney(own) != usage.Money && !strings.EqualFold(own, "unlimited")
		if otherLimit || usage.Money && count > 0 && !hasMoney || !usage.Money && money > 0 && !hasCount {
			reply.Warning = fmt.Sprintf("rule %q has changed its unit, so the account's top-ups or limit in the other unit do not apply; give them again", usage.Rule)
		}
	}
	return reply, err
}

func (h *Handler) setAccount(r *http.Request, body adminapi.Account) (any, error) {
	a := body.Account
	a.Kind, a.Name = accountIn(r)
	if body.Kind != "" && body.Kind != a.Kind || body.Name != "" && body.Name != a.Name {
		return nil, jsonapi.BadRequest("the body's kind or name is not the path's; leave both out of the body")
	}
	if err := h.config.Policy.SetAccount(r.Context(), a); err != nil {
		return nil, err
	}
	h.logChange(r, "set account", "kind", string(a.Kind), "name", a.Name, "plan", a.Plan)
	return h.afterChange(r, a), nil
}

// afterChange reads an account back. The change is kept, so it must not be reported as
// failed: if the account cannot be read, the answer has only what is known of it.
func (h *Handler) afterChange(r *http.Request, known policy.Account) adminapi.Account {
	known.TopUps, known.MoneyTopUps = nil, nil
	if stored, err := h.config.Policy.Account(r.Context(), known.Kind, known.Name); err == nil {
		known = stored
	}
	reply, _ := h.withUsage(r, known)
	return reply
}

func (h *Handler) topUp(r *http.Request, t policy.TopUp) (any, error) {
	kind, name := accountIn(r)
	applied, err := h.config.Policy.TopUp(r.Context(), kind, name, t)
	if err != nil {
		return nil, err
	}
	if applied {
		h.logChange(r, "top up", "kind", string(kind), "name", name, "rule", t.Rule, "amount", t.Amount, "id", t.ID)
	}
	return adminapi.ToppedUp{Account: h.afterChange(r, policy.Account{Kind: kind, Name: name}), Applied: applied}, nil
}

func (h *Handler) deleteAccount(r *http.Request) (any, error) {
	kind, name := accountIn(r)
	revoked, err := h.config.Policy.DeleteAccount(r.Context(), kind, name)
	if err == nil || revoked > 0 {
		h.logChange(r, "delete account", "kind", string(kind), "name", name, "revoked_keys", revoked, "finished", err == nil)
	}
	if err != nil {
		return nil, err
	}
	reply := adminapi.Account{Account: policy.Account{Kind: kind, Name: name}, Usage: []policy.AccountUsage{}, RevokedKeys: revoked}
	if engine.Of(h.config.Policy).HasListedKey(kind, name) {
		reply.Warning = "its keys in the policy's key file still work; to revoke them, delete their entries"
	}
	return reply, nil
}

func (h *Handler) listAccounts(r *http.Request) (any, error) {
	var page adminapi.Accounts
	n, err := queryNumber(r, "limit", 100, 1, accounts.MaxPage)
	if err == nil {
		page.Accounts, page.Next, err = h.config.Policy.Accounts(r.Context(), r.URL.Query().Get("after"), int(n))
	}
	return page, err
}

func (h *Handler) listKeys(r *http.Request) (any, error) {
	var page adminapi.Keys
	n, err := queryNumber(r, "limit", 100, 1, accounts.MaxPage)
	if err == nil {
		page.Keys, page.Next, err = h.config.Policy.Keys(r.Context(), r.URL.Query().Get("after"), int(n))
	}
	return page, err
}

func (h *Handler) addKey(r *http.Request, body adminapi.NewKey) (_ any, err error) {
	if err := h.doubt(r, body.Name, body.User, body.Org, body.Plan); err != nil {
		return nil, err
	}
	var reply adminapi.NewKey
	if body.Secret == "" {
		reply.Secret, reply.Key, err = h.config.Policy.NewKey(r.Context(), body.Key)
	} else {
		reply.Key, err = h.config.Policy.AddKey(r.Context(), body.Secret, body.Key)
	}
	if err != nil {
		return nil, err
	}
	h.logChange(r, "add key", "name", reply.Name, "user", reply.User, "org", reply.Org)
	return reply, nil
}

func (h *Handler) revokeKey(r *http.Request) (any, error) {
	key, err := h.config.Policy.RevokeKey(r.Context(), nameIn(r))
	if err != nil {
		return nil, err
	}
	h.logChange(r, "revoke key", "name", key.Name, "user", key.User, "org", key.Org)
	return key, nil
}

// exportAccounts streams, so after its first bytes it can report an error only by breaking off.
func (h *Handler) exportAccounts(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/jsonl")
	out := &notingWriter{ResponseWriter: w}
	switch err := h.config.Policy.ExportAccounts(r.Context(), out); {
	case err != nil && out.written:
		h.log.Warn("an export of accounts was cut short", "error", err)
		panic(http.ErrAbortHandler)
	case err != nil:
		api.Fail(w, r, err)
	}
}

type notingWriter struct {
	http.ResponseWriter
	written bool
}

func (w *notingWriter) Write(data []byte) (int, error) {
	w.written = true
	return w.ResponseWriter.Write(data)
}

// importAccounts reads the body as a stream, since it may be far larger than the API's other bodies.
func (h *Handler) importAccounts(w http.ResponseWriter, r *http.Request) {
	count, err := h.config.Policy.ImportAccounts(r.Context(), r.Body)
	if err != nil {
		_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would miss the answer
		api.Fail(w, r, err)
		return
	}
	h.logChange(r, "import", "accounts", count.Accounts, "keys", count.Keys)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(count) // fails only if the caller has left
}
