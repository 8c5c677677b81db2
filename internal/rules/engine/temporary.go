package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/rules/spec"
)

const (
	maxTemporaries  = 1000
	maxTemporaryLen = 16 << 10
	maxTemporaryTTL = 366 * 24 * time.Hour
)

// An Action is what a [Temporary] rule does.
type Action string

// The actions.
const (
	// ActionBlock refuses what Match matches, or one Key of one Rule.
	ActionBlock Action = "block"
	// ActionLimit holds what Match matches to a Rate, besides the file's rules.
	ActionLimit Action = "limit"
	// ActionExempt frees what Match matches from all but blocks, or one Key from one Rule.
	ActionExempt Action = "exempt"
	// ActionShadow makes a Rule, or all the file's rules, count and report only.
	ActionShadow Action = "shadow"
)

// A Temporary rule is an operator's change to the policy, for a time. It is kept
// in the store, so it reaches a fleet and outlasts a reload.
type Temporary struct {
	// ID and Expires are set by [Engine.Impose].
	ID      string    `json:"id,omitempty"`
	Expires time.Time `json:"expires,omitzero"`

	Action Action `json:"action"`
	// Match is a match as in the file, in JSON or YAML. It is kept in JSON,
	// with each secret replaced by its digest.
	Match json.RawMessage `json:"match,omitempty"`
	Rule  string          `json:"rule,omitempty"`
	Key   string          `json:"key,omitempty"`
	// Rate and By are as in a rule. By is ip if it is empty.
	Rate string   `json:"rate,omitempty"`
	By   []string `json:"by,omitempty"`
	Note string   `json:"note,omitempty"`
}

// Impose puts a temporary rule in force for ttl, up to 366 days, and returns it as it
// is kept. Imposing the same again can make it last longer, but never shorter. There may be 1,000.
func (e *Engine) Impose(ctx context.Context, t Temporary, ttl time.Duration) (Temporary, error) {
	t, err := e.Propose(ctx, t, ttl)
	if err != nil {
		return Temporary{}, err
	}
	records, stored := e.temporaries.records, t
	stored.Expires = time.Time{}
	value, _ := json.Marshal(stored) // vet left valid JSON in Match
	if old, known := records.Get(t.ID); known {
		ttl = max(ttl, old.Expires.Sub(e.limiter.Store().Now()))
	}
	if err := records.Put(ctx, t.ID, string(value), ttl); err != nil {
		return Temporary{}, err
	}
	record, _ := records.Get(t.ID)
	t.Expires = record.Expires
	e.Log().Info("imposed a temporary rule", "id", t.ID, "for", ttl, "terms", string(t.terms()), "note", t.Note)
	return t, nil
}

// Propose returns the rule that [Engine.Impose] would keep, or its error. It changes nothing.
func (e *Engine) Propose(ctx context.Context, t Temporary, ttl time.Duration) (Temporary, error) {
	if ttl <= 0 || ttl > maxTemporaryTTL {
		return Temporary{}, mistake.Invalid("a temporary rule lasts for more than 0 and at most 366 days; give a time such as 1h")
	}
	if len(t.Match)+len(t.Note)+len(t.Key) > maxTemporaryLen {
		return Temporary{}, mistake.Invalid("a temporary rule is at most 16 KiB; put a longer one in the policy file")
	}
	t.ID = "" // it comes from the terms
	if err := e.vetAndScreen(ctx, &t); err != nil {
		return Temporary{}, err
	}
	sum := sha256.Sum256(t.terms())
	t.ID, t.Expires = hex.EncodeToString(sum[:6]), e.limiter.Store().Now().Add(ttl)
	all := e.Temporaries()
	i := slices.IndexFunc(all, func(old Temporary) bool { return old.ID == t.ID })
	if i < 0 && len(all) >= maxTemporaries {
		return Temporary{}, errTooManyTemporaries
	}
	if i >= 0 {
		t.Note = cmp.Or(t.Note, all[i].Note)
		if all[i].Expires.After(t.Expires) {
			t.Expires = all[i].Expires
		}
	}
	return t, nil
}

var errTooManyTemporaries = mistake.Invalid("there are already 1,000 temporary rules; lift some, or move them to the policy file")

// terms is what makes two temporary rules the same one.
func (t Temporary) terms() []byte {
	t.ID, t.Expires, t.Note = "", time.Time{}, ""
	terms, _ := json.Marshal(t) // vet left valid JSON in Match
	return terms
}

// vet checks t, and rewrites it as it will be kept.
func (e *Engine) vet(t *Temporary) error {
	if string(t.Match) == "null" {
		t.Match = nil
	}
	byKey, limited := t.Rule != "" || t.Key != "", t.Rate != "" || len(t.By) > 0
	switch {
	case !slices.Contains([]Action{ActionBlock, ActionLimit, ActionExempt, ActionShadow}, t.Action):
		return mistake.Invalid("action %.20q: use block, limit, exempt or shadow", t.Action)
	case limited && t.Action != ActionLimit:
		return mistake.Invalid("only a limit has a rate and a by; remove them, or use the action limit")
	case t.Action == ActionShadow && (len(t.Match) > 0 || t.Key != ""):
		return mistake.Invalid("shadow is for a whole rule, or for all; remove the match and the key")
	case t.Action == ActionShadow && t.Rule == "":
		return nil
	case byKey && (len(t.Match) > 0 || t.Action == ActionLimit):
		return mistake.Invalid("give a match, or for a block or an exemption a rule and a key, but not both")
	case t.Action != ActionShadow && len(t.Match) == 0 && (t.Rule == "" || t.Key == ""):
		return mistake.Invalid("say whom to %s: give a match, such as {\"ip\": \"203.0.113.7\"}, or a rule and a key", t.Action)
	case !byKey:
		return e.vetMatch(t)
	}
	r, err := e.Policy().Rule(t.Rule)
	if err == nil && t.Action != ActionShadow {
		t.Key, err = r.ParseKey(t.Key)
	}
	return err
}

func (e *Engine) vetMatch(t *Temporary) error {
	r, err := t.check()
	if err != nil {
		return err
	}
	p := e.Policy()
	if err := p.Priced(r); err != nil {
		return mistake.Invalid("%v", err)
	}
	for _, f := range r.Fields() {
		fromAccount := f.Kind == match.Plan && p.Identity.Knows(match.Field{Kind: match.Anonymous})
		if f.Identifies() && f.Kind != match.Anonymous && !fromAccount && !p.Identity.Knows(f) {
			return mistake.Invalid("the policy has no source for %s, so this would never apply; use ip, or add one under identity", f)
		}
	}
	e.mu.Lock()
	all := e.integrations
	e.mu.Unlock()
	needs := describe.RuleNeeds(p, r)
	if len(all) > 0 && !slices.ContainsFunc(all, func(in describe.Integration) bool { return needs&^in.Sees == 0 }) {
		return mistake.Invalid("this needs %s, which %s never sees; match on something else", needs&^all[0].Sees, all[0].Name)
	}
	for _, c := range r.When.Conditions() {
		if slices.Contains(c.Shown, match.HiddenPattern) {
			return mistake.Invalid("%s holds secrets, and a pattern for it would have to be stored as it is; give the whole value", c.Field)
		}
	}
	t.Match, err = json.Marshal(r.When)
	return err
}

// check makes a rule of a temporary one that has a match. Only a limit's has an allowance.
func (t *Temporary) check() (*rule.Rule, error) {
	matches, err := spec.ParseMatches(t.Match)
	if err != nil {
		return nil, err
	}
	when, err := spec.CheckMatches(matches, t.Action.mode())
	if err != nil {
		return nil, err
	}
	if t.Action != ActionLimit {
		return &rule.Rule{When: when}, nil
	}
	rate, err := stint.ParseRate(t.Rate)
	if err != nil {
		return nil, mistake.Invalid("%v", err)
	}
	// Each has usage of its own, and all are reported under one name.
	given := spec.Rule{Name: rule.Temporary + ":" + t.ID, Match: matches, By: t.By, Rate: rate, Algorithm: stint.AlgorithmTokenBucket}
	given.Cost.LLM = rate.Money // only calls to a model have a price
	if len(t.By) == 0 {
		given.By = []string{"ip"}
	}
	r, err := given.Check()
	if err != nil {
		return nil, err
	}
	r.Name = rule.Temporary
	return r, nil
}

// When is the rule's match, parsed, and how it is read. The list is empty for a rule that has none.
func When(t Temporary) (match.List, match.Mode, error) {
	if len(t.Match) == 0 {
		return nil, t.Action.mode(), nil
	}
	r, err := t.check()
	if err != nil {
		return nil, t.Action.mode(), err
	}
	return r.When, t.Action.mode(), nil
}

func (a Action) mode() match.Mode { return match.Mode(a == ActionExempt) }

// Temporaries lists the temporary rules in force, the soonest to end first.
func (e *Engine) Temporaries() (list []Temporary) {
	for _, t := range e.temporaries.list() {
		list = append(list, t.Temporary)
	}
	return list
}
