package engine

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/request/preflight"
	"github.com/stint/stint/internal/request/route"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/rule"
)

// maxVisitClaims bounds the keys that a visit keeps, beside those that refused it.
const maxVisitClaims = 16

// A Visit is what is remembered of a request, so that a look-up can tell which rules,
// keys and blocks its caller meets. It holds no secret, and may be sent to other nodes.
type Visit struct {
	// Since and At are the first and the last time of requests that were alike.
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
	Node  string    `json:"node,omitempty"`
	// Code is empty if the request was admitted.
	Code     stint.Code     `json:"code,omitempty"`
	Address  netip.Addr     `json:"address,omitzero"`
	Identity stint.Identity `json:"identity,omitzero"`
	Method   string         `json:"method,omitempty"`
	Route    string         `json:"route,omitempty"`
	Claims   []VisitClaim   `json:"claims,omitempty"`
	// Blocks has the ID of each temporary block that matched, and the words of each in the file.
	Blocks []string `json:"blocks,omitempty"`
}

// A VisitClaim is a key that a request was counted under, or would have been.
type VisitClaim struct {
	// Rule is the rule's name, and for a temporary limit "temporary:ID".
	Rule    string `json:"rule"`
	Key     string `json:"key"`
	Cost    int64  `json:"cost,omitempty"`
	Refused bool   `json:"refused,omitempty"`
}

// VisitOf summarises a decision's event, while an observer has it. It waits for no body.
// The names are those that a look-up should find the visit by, apart from its identity.
func (e *Engine) VisitOf(event *stint.Event) (visit *Visit, names []string) {
	now, p, r := e.limiter.Store().Now(), e.current.Load(), event.Request
	visit = &Visit{Since: now, At: now, Code: event.Code}
	isPreflight := r != nil && preflight.Is(r)
	for _, result := range event.Results {
		// A preflight is counted under copies of the rules, which have usage of their own.
		if result.Masked && (p.Named[result.Rule] != nil && !isPreflight || result.Rule == rule.Preflight) {
			visit.addClaim(VisitClaim{result.Rule, result.Key, result.Cost, result.Effect == stint.Refused})
		}
	}
	if r != nil {
		id := r.Identity
		visit.Identity = stint.Identity{User: strings.Clone(id.User), Org: strings.Clone(id.Org), Plan: strings.Clone(id.Plan), APIKey: strings.Clone(id.APIKey)}
		visit.Address = r.Client
		if r.Client.IsValid() {
			names = append(names, clientaddr.Key(r.Client))
		}
	}
	if r != nil && event.Code != "" {
		visit.Method, visit.Route = strings.Clone(r.Method[:min(len(r.Method), 16)]), strings.Clone(route.Label(r.Path))
		e.survey(event, visit)
	}
	for _, c := range visit.Claims {
		names = appendNames(names, p.Named[c.Rule], c.Key, r != nil)
	}
	return visit, names
}

// appendNames adds the parts of a key that tell callers apart, less those that a request's address and identity give.
func appendNames(names []string, r *rule.Rule, key string, hasRequest bool) []string {
	if r == nil || hasRequest && !slices.ContainsFunc(r.By, func(f match.Field) bool { return f.Kind >= match.Header }) {
		return names
	}
	for i, part := range r.PartsOf(key) {
		part, missing := strings.CutPrefix(part, rule.MissingPrefix)
		given := hasRequest && (missing || r.By[i].Kind < match.Header)
		if !given && !r.By[i].Shared() && !slices.Contains(names, part) {
			names = append(names, part)
		}
	}
	return names
}

func (v *Visit) addClaim(c VisitClaim) {
	i := slices.IndexFunc(v.Claims, func(old VisitClaim) bool { return old.Rule == c.Rule && old.Key == c.Key })
	if i >= 0 {
		v.Claims[i].Cost = cmp.Or(v.Claims[i].Cost, c.Cost)
	} else if len(v.Claims) < maxVisitClaims || c.Refused && len(v.Claims) < 2*maxVisitClaims {
		c.Key = strings.Clone(c.Key)
		v.Claims = append(v.Claims, c)
	}
}

// survey adds what an event does not say: which blocks and temporary limits matched,
// and which limits wait behind a block or a ban. It asks the store nothing.
func (e *Engine) survey(event *stint.Event, visit *Visit) {
	early := event.Code == stint.CodeBlocked || event.Code == stint.CodeBanned
	if !early && !slices.ContainsFunc(event.Results, func(r stint.Result) bool { return r.Rule == rule.Temporary }) {
		return
	}
	a := e.begin()
	defer a.release()
	request := *event.Request // matching writes to it
	v, met := &a.view, new(metRules)
	v.Reset(&request)
	v.Withheld, v.Wanted = bodybuffer.Unread(&request), false
	defer func() { v.Withheld, v.Wanted = false, false }()
	visit.Blocks = a.blocksMet()
	if visit.Blocks == nil && v.Wanted && event.Code == stint.CodeBlocked && bodybuffer.Of(&request) != nil {
		v.Withheld = false // the decision has read as much of the body as this will
		visit.Blocks = a.blocksMet()
		v.Withheld = true
		v.ForgetBody()
	}
	a.match(&Call{Request: &request, Mode: stint.Force, Filter: met}) // Force passes over blocks and bans
	for _, r := range *met {
		if a.preflight || slices.Contains(a.replaced, r.Label) || !early && r.Name != rule.Temporary {
			continue
		}
		for _, key := range r.Keys(nil, v) {
			refused := slices.ContainsFunc(event.Results, func(result stint.Result) bool {
				return result.Effect == stint.Refused && result.Rule == r.Name && result.Key == key
			})
			if v.Unclear == nil {
				visit.addClaim(VisitClaim{Rule: idOf(r), Key: key, Refused: refused})
			}
		}
	}
	if event.Code == stint.CodeBlocked { // a block on one key, of a field in a body that has since been read
		for at := range a.changes.keyed {
			if slices.ContainsFunc(event.Results, func(r stint.Result) bool { return r.Rule == rule.Block && r.Key == at.key }) && len(visit.Blocks) == 0 {
				visit.addClaim(VisitClaim{Rule: at.rule, Key: at.key})
			}
		}
	}
}

// blocksMet is [Visit.Blocks] for the request in view.
func (a *admission) blocksMet() (blocks []string) {
	for _, i := range a.policy.block.Find(&a.view) {
		blocks = append(blocks, a.policy.block.Items[i].String())
	}
	for _, i := range a.changes.block.index.Find(&a.view) {
		blocks = append(blocks, a.changes.block.items[i].ID)
	}
	return blocks
}

// idOf tells temporary limits apart, which all have one name.
func idOf(r *rule.Rule) string {
	if r.Name == rule.Temporary {
		return r.Base.Limit.Name()
	}
	return r.Name
}

// metRules is a [Filter] that lists the rules that a request meets, and claims nothing.
type metRules []*rule.Rule

func (m *metRules) Meets(r *rule.Rule) bool {
	*m = append(*m, r)
	return r.Replaces != nil // only so that it replaces them
}
func (*metRules) Claims(*rule.Rule, string) bool { return false }
func (*metRules) Adjust(*rule.Rule, *stint.Op)   {}
func (*metRules) Extra() *rule.Rule              { return nil }
func (*metRules) Decided(*rule.Rule, *stint.Op)  {}

// isNamed reports whether the application, a proxy or a token has given the visit's caller this name.
func (v *Visit) isNamed(name string) bool {
	id := &v.Identity
	if v.Address.IsValid() || *id != (stint.Identity{}) {
		return id.User == name || id.Org == name || id.APIKey == name
	}
	return slices.ContainsFunc(v.Claims, func(c VisitClaim) bool { return c.Key == name })
}

// Like reports whether two visits differ only in their times and costs.
func (v *Visit) Like(other *Visit) bool {
	return v.Code == other.Code && v.Address == other.Address && v.Identity == other.Identity && v.Method == other.Method && v.Route == other.Route &&
		slices.Equal(v.Blocks, other.Blocks) &&
		slices.EqualFunc(v.Claims, other.Claims, func(a, b VisitClaim) bool { return a.Rule == b.Rule && a.Key == b.Key && a.Refused == b.Refused })
}
