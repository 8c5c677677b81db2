package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/rule"
)

// A SocketRelay is the [stint.Fields] of a request whose adapter can meter a WebSocket.
type SocketRelay interface {
	// Meter gives it the socket to use if the request is admitted and upgraded.
	Meter(*Socket)
}

var cannotMeter = stint.Ticket{Code: stint.CodeBlocked, Answer: &stint.Answer{
	Message: "Calls to a model cannot be counted over a WebSocket here. Send them as HTTP requests.",
}}

// gatherSocket follows the gathering of a request under a policy that has cost: llm. If that
// opens a WebSocket to a model, it is metered, or else refused by any rule that could refuse a call.
func (a *admission) gatherSocket(c *Call) {
	r := c.Request
	if r == nil || c.Filter != nil || c.HasCost || c.Mode == stint.Force || !c.Result.Allowed || a.exempt || a.screenedOut || !upgrades(r) {
		return
	}
	var rules []*rule.Rule
	for _, claim := range a.claims {
		if claim.rule.Cost.Kind == rule.LLM {
			rules = append(rules, claim.rule)
		}
	}
	holds := len(rules) > 0
	if llmusage.MayBeSocket(r.Path) {
		rules = append(rules, a.policy.rulesForCallsOn(r)...)
	}
	if relay, ok := r.Fields.(SocketRelay); ok && len(rules) > 0 {
		s := &Socket{engine: a.engine}
		if a.doubt.Holder.User != "" {
			s.holder = new(a.doubt.Holder)
		}
		if holds {
			s.handshake = a
		}
		relay.Meter(s)
	} else if i := slices.IndexFunc(rules, func(r *rule.Rule) bool { return a.changes.overOf(r).Refuses() }); i >= 0 && !a.engine.config.Offline {
		a.refuse(c, rules[i].Name, a.view.ClientKey(), cannotMeter, stint.Never)
	}
}

// upgrades knows the handshake of HTTP/2 as well.
func upgrades(r *stint.Request) bool {
	return r.Method == http.MethodConnect ||
		slices.ContainsFunc(r.Header("Upgrade"), func(line string) bool { return strings.Contains(strings.ToLower(line), "websocket") })
}

// rulesForCallsOn lists the rules with cost: llm that a POST to a handshake's address could meet, with some body.
func (v *version) rulesForCallsOn(handshake *stint.Request) (rules []*rule.Rule) {
	post := *handshake
	post.Method = http.MethodPost
	view := match.View{Request: &post, Withheld: true}
	for _, r := range v.Rules {
		if r.Cost.Kind == rule.LLM && (r.When.Holds(&view, match.Restricting) || r.When.Holds(&view, match.Favouring)) {
			rules = append(rules, r)
		}
	}
	return rules
}

// Open takes the handshake's request and header. It refuses the socket if a budget is spent that
// the handshake did not meet, or else each new socket would get one more answer to speech.
func (s *Socket) Open(ctx context.Context, r *stint.Request, header map[string][]string) {
	s.request = stint.Request{
		Peer: r.Peer, Client: r.Client, Proxied: r.Proxied, Identity: r.Identity,
		Method: http.MethodPost, Host: r.Host, Path: r.Path, Query: r.Query,
	}
	s.header = maps.Clone(header)
	maps.DeleteFunc(s.header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Content-") })
	s.header["Content-Type"] = []string{"application/json"}
	query, _ := url.ParseQuery(r.Query) // the pairs that it can read are enough
	s.addressed = query.Get("model")
	if s.handshake != nil {
		s.handshake.refundModelCosts()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuseIfLocked(ctx, "", spent)
}

// refundModelCosts gives back what a handshake reserved, as that ran no model.
func (a *admission) refundModelCosts() {
	refund := a.engine.begin()
	refund.policy, refund.ctx, refund.request = a.policy, a.ctx, a.request
	a.dropClaims(func(i int) bool {
		forModel := a.claims[i].rule.Cost.Kind == rule.LLM
		if forModel {
			refund.ops, refund.claims = append(refund.ops, a.ops[i]), append(refund.claims, a.claims[i])
		}
		return forModel
	})
	a.spent, refund.spent = len(a.ops), len(refund.ops)
	refund.End(stint.Outcome{Unreached: true})
}

// admit decides a message that asks for an answer.
func (s *Socket) admit(ctx context.Context, body *bodybuffer.Body) stint.Ticket {
	if s.revoked(ctx) {
		return keyRevoked
	}
	t, err := s.engine.Decide(ctx, s.callWith(body, stint.Enforce))
	if err != nil { // the caller has left
		t.Code = stint.CodeStoreUnavailable
	}
	return t
}

// peekLocked looks whether each rule with cost: llm has anything left. It is no request, so observers do not hear of it.
func (s *Socket) peekLocked(ctx context.Context, model string) (t stint.Ticket) {
	if s.revoked(ctx) {
		return keyRevoked
	}
	a, calls := s.engine.begin(), s.callWith(bodyNaming(model), stint.Peek)
	defer a.release()
	calls[0].Cost, calls[0].HasCost = 1, true
	if model != "" {
		calls[0].session = &llmusage.Usage{Model: model, Uses: s.tools}
		s.sound.AddTo(calls[0].session)
	}
	if s.transcriber != "" {
		calls[0].session = &llmusage.Usage{Model: s.transcriber, AudioInput: 1, Also: calls[0].session}
	}
	if a.gather(ctx, calls) != nil || a.ask(ctx) != nil { // the caller has left
		return stint.Ticket{Decision: stint.Decision{Allowed: true}}
	}
	a.conclude(ctx, calls, &t)
	a.answerAsProvider(calls[0].Request, &t)
	return t
}

// unreserved is the ticket for an answer that the server began by itself. It is too late to
// refuse that, so the store is not asked, and all that it used is charged when it ends.
func (s *Socket) unreserved(ctx context.Context, model string) stint.Ticket {
	ctx = context.WithoutCancel(ctx)
	a, calls := s.engine.begin(), s.callWith(bodyNaming(model), stint.Force)
	_ = a.gather(ctx, calls) // only a rule that is asked for by name can fail
	for i := range a.ops {
		op := &a.ops[i]
		op.Mode, op.Cost, op.Verdict = stint.Enforce, 0, stint.Verdict{Allowed: true, At: s.engine.limiter.Store().Now().UnixMicro()}
	}
	a.spent, a.recorded = len(a.ops), a.meters
	if s.engine.events.Observed() {
		a.ctx, a.request = ctx, calls[0].Request
	}
	return stint.Ticket{Hold: a.watcher()}
}

// revoked reports whether the handshake's API key has stopped working. A token that has expired since does not count.
func (s *Socket) revoked(ctx context.Context) bool {
	r, v := s.request, s.engine.current.Load()
	r.Identity, r.Fields = stint.Identity{}, &socketMessage{header: s.header}
	v.recognise(ctx, &r)
	return s.request.Identity.APIKey != "" && r.Identity.APIKey == "" && !s.engine.excuses(v, &r)
}

// bodyNaming is the body of a call of which only the model is known, if that. It asks for no more output than is seen.
func bodyNaming(model string) *bodybuffer.Body {
	text, _ := json.Marshal(struct { // it always encodes
		Model     string `json:"model,omitempty"`
		MaxTokens int    `json:"max_tokens"`
	}{model, 1})
	return bodybuffer.New(bodybuffer.Source{Reader: bytes.NewReader(text), Own: true})
}

func (s *Socket) callWith(body *bodybuffer.Body, mode stint.Mode) []Call {
	r, post := s.request, s.request
	m := &socketMessage{header: s.header, body: body, asks: mode == stint.Enforce}
	r.Fields, post.Fields = asHandshake{m}, m
	m.post = match.View{Request: &post, BodyLimit: s.engine.current.Load().BodyLimit}
	return []Call{{Request: &r, Filter: m, Mode: mode, holder: s.holder}}
}

// A socketMessage is a message as a POST to the handshake's address, and the [Filter] of that request.
type socketMessage struct {
	header map[string][]string
	body   *bodybuffer.Body
	post   match.View
	asks   bool // the caller sent it
}

// asHandshake has a message meet the rules that its handshake did, as well as those of a POST.
type asHandshake struct{ *socketMessage }

func (m asHandshake) Header(name string) []string {
	if name == "X-Method-Override" {
		return []string{http.MethodGet}
	}
	return m.header[name]
}

func (m *socketMessage) Header(name string) []string {
	if name == "Upgrade" {
		return nil
	}
	return m.header[name]
}

func (*socketMessage) Attr(string) (string, bool)      { return "", false }
func (m *socketMessage) Body(limit int) ([]byte, bool) { return m.body.Peek(limit) }
func (*socketMessage) HasBody() bool                   { return true }
func (m *socketMessage) Held() *bodybuffer.Body        { return m.body }

// Meets leaves out a rule that counts only handshakes, and a limit on concurrency, in which the socket has its slot.
func (m *socketMessage) Meets(r *rule.Rule) bool {
	return r.Cost.Kind == rule.LLM || m.asks && r.Cost.Kind != rule.Slot && (len(r.When) == 0 || r.When.Holds(&m.post, match.Restricting))
}

func (*socketMessage) Claims(*rule.Rule, string) bool { return true }
func (*socketMessage) Adjust(*rule.Rule, *stint.Op)   {}
func (*socketMessage) Extra() *rule.Rule              { return nil }
func (*socketMessage) Decided(*rule.Rule, *stint.Op)  {}
