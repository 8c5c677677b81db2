// Package engine enforces a policy's rules on a limiter.
//
// A decision goes through four steps, which share an admission:
//
//  1. gather turns each call into ops: it finds the caller, the rules that match
//     and their keys, and refuses at once what is blocked or banned. It reads a body
//     only after all that needs none: see body.go;
//  2. ask sends the ops to the store, as one decision;
//  3. conclude words the verdicts as a ticket, and bans a key that is due;
//  4. End, when the request is over, frees slots and settles costs.
//
// The engine knows no protocol, and no file. The shedder and the breaker are not
// its business either: they belong to an upstream, and come after it in a chain.
package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts"
	"github.com/stint/stint/internal/accounts/jobs"
	"github.com/stint/stint/internal/accounts/metered"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/limiter"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/rules/spec"
)

// Config sets up an [Engine]. The zero value works.
type Config struct {
	// Logger hears of bans and temporary rules. The default is [slog.Default].
	Logger *slog.Logger
	// StateDir is where a fetched key set is saved. With none, it is not.
	StateDir string
	// Offline is for recorded traffic. No source of identity is opened, so a
	// request's Identity stands as it is, and decisions are not timed.
	Offline bool
	// NoSecrets leaves the secrets of upstreams unread, as Offline does too.
	NoSecrets bool
	// Skip picks rules to leave out.
	Skip func(describe.Rule) bool
}

type private = hidden.Field

// An Engine is a gate that enforces a policy. It is safe for concurrent use.
type Engine struct {
	private
	limiter *stint.Limiter
	events  limiter.Private
	config  Config

	current     atomic.Pointer[version]
	book        *accounts.Book
	recorder    *accounts.Recorder
	bans        *bans
	temporaries *temporaries
	meter       *metered.Meter // nil for recorded traffic
	jobs        *jobs.Book
	balancers   balancers
	ownSecrets  atomic.Pointer[[]string] // see KeepSecret
	ready       atomic.Bool
	prefetch    atomic.Bool // someone has asked for Ready, so a new key set is not left to the first token

	mu           sync.Mutex // orders replacements, and guards the fields below
	integrations []describe.Integration
	extraCheck   func(*spec.Checked) error
	closed       bool
}

// A version is one policy, ready to decide. A reload replaces it whole.
type version struct {
	*spec.Checked
	proxies  *clientaddr.Set    // Trusted, for look-ups
	recorded bool               // its requests come from a log
	resolver *identity.Resolver // nil if there is nothing to open
	// hasAccounts says that a caller's account could change a decision.
	hasAccounts  bool
	hasBans      bool
	pricesModels bool
	namesPlan    func(string) bool
	number       uint64   // counts the versions
	unfitLimits  sync.Map // the rules for which an account's limit has been logged as unfit
	unpriced     missingPrices

	enforced             []enforcedRule // the items of rules
	exempt, block, rules match.Index
	priorities           []match.Index // of Checked.Priorities
	cors                 cors
	identityWatch        identityWatch
}

type enforcedRule struct {
	*rule.Rule
	// onPreflight is the rule that a CORS preflight meets in its place, or nil.
	onPreflight *rule.Rule
	// preflightShare is what it meets as well if it was spared a caller's own rule, or nil.
	preflightShare *rule.Rule
	// group numbers the rule's Group from 1, so that a rule that gives way need not be read.
	group int
}

// New starts to enforce a policy. If that is not valid, the error is a [mistake.List].
func New(lim *stint.Limiter, s *spec.Spec, config Config) (*Engine, error) {
	if lim == nil {
		return nil, errors.New("policy: the limiter is nil; make one with stint.New")
	}
	e := &Engine{private: hidden.Hide(lim), limiter: lim, events: limiter.Of(lim), config: config}
	e.book = accounts.Open(ledger.Of(lim.Store()), e.Log())
	e.meter, e.jobs = e.newMeter(), e.newJobs()
	e.book.Calendar = accounts.Calendar{Today: e.billingToday, Begun: e.monthsBegun}
	e.book.Screen = e.screenLine
	e.recorder = accounts.NewRecorder(e.book, lim)
	e.current.Store(new(version))
	if err := e.Replace(s); err != nil {
		return nil, err
	}
	e.bans, e.temporaries = newBans(lim.Store()), newTemporaries(lim.Store())
	return e, nil
}

// Of returns the engine of a *policy.Policy.
func Of(policy stint.Gate) *Engine { return hidden.Of[*Engine](policy) }

// Replace switches to another policy, at once and as a whole. Requests under way
// end by the rules that admitted them. After an error, the old policy stays.
// It revokes no API key of a file that both policies name: see [Engine.ReloadKeys].
func (e *Engine) Replace(s *spec.Spec) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return errors.New("policy: it is closed")
	}
	checked, mistakes := s.Check()
	old, next := e.current.Load(), &version{Checked: checked, proxies: clientaddr.NewSet(checked.Trusted), recorded: e.config.Offline}
	next.namesPlan = namesPlan(checked)
	if sources := checked.Identity; !e.config.Offline && !sources.Faulty && (sources.JWT != nil || sources.APIKeys != nil || sources.Headers != nil) {
		sources.Clock, sources.Log, sources.Previous = e.limiter.Store().Now, e.config.Logger, old.resolver
		sources.StateDir, sources.NamesPlan = e.config.StateDir, next.namesPlan
		sources.Stored = e.book.Holder
		resolver, err := identity.New(sources.Config)
		if err != nil {
			mistakes.Add(checked.Places["identity"], "%v", err)
		}
		next.resolver = resolver
	}
	if !e.config.Offline && !e.config.NoSecrets {
		checked.ReadSecrets(mistakes)
	}
	err := mistakes.Err()
	if err == nil && e.extraCheck != nil {
		err = e.extraCheck(checked)
	}
	if err == nil {
		err = describe.Enforceable(checked, e.integrations)
	}
	if err != nil {
		next.close()
		return err
	}
	next.index(e.config.Skip)
	next.number = old.number + 1
	next.hasBans = slices.ContainsFunc(checked.Rules, func(r *rule.Rule) bool { return r.Ban != nil })
	next.hasAccounts = !e.config.Offline && identifies(checked)
	if next.hasAccounts {
		e.book.Follow()
	}
	next.identityWatch.expected.Store(checked.Identity.Application && !e.config.Offline)
	next.pricesModels = slices.ContainsFunc(checked.Rules, pricesModels)
	if next.pricesModels && !e.config.Offline {
		e.jobs.Tend()
	}
	for _, u := range checked.Upstreams {
		u.SealWith(ledger.Of(e.limiter.Store()))
	}
	e.startMeter(next)
	e.logNewUnits(old, next)
	e.current.Store(next)
	old.close()
	if e.prefetch.Load() {
		e.Ready()
	}
	return nil
}

func (v *version) index(skip func(describe.Rule) bool) {
	v.cors = newCORS(v.Checked)
	var items []match.List
	groups := map[string]int{"": 0}
	for _, r := range v.Rules {
		if skip == nil || !skip(describe.RuleOf(v.Checked, r)) {
			if _, known := groups[r.Group]; !known {
				groups[r.Group] = len(groups)
			}
			v.enforced, items = append(v.enforced, enforcedRule{r, onPreflight(r), v.cors.shareOf(r), groups[r.Group]}), append(items, r.When)
		}
	}
	v.rules = match.NewIndex(items, match.Restricting)
	v.exempt = match.IndexEach(v.Exempt, match.Favouring)
	v.block = match.IndexEach(v.Block, match.Restricting)
	for _, class := range v.Priorities {
		v.priorities = append(v.priorities, match.IndexEach(class.When, class.Mode))
	}
}

func (v *version) close() {
	if v.resolver != nil {
		v.resolver.Close()
	}
}

// Require checks that the policy can be enforced by an integration that sees only
// so much, and holds every replacement to the same.
func (e *Engine) Require(name string, sees describe.Needs) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := append(slices.Clip(e.integrations), describe.Integration{Name: name, Sees: sees})
	if err := describe.Enforceable(e.Policy(), all); err != nil {
		return err
	}
	e.integrations = all
	return nil
}

// Vet holds the policy in force, and every replacement, to one more check.
func (e *Engine) Vet(check func(*spec.Checked) error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.extraCheck = check
	return check(e.Policy())
}

// Policy returns the policy in force, which must not be changed.
func (e *Engine) Policy() *spec.Checked { return e.current.Load().Checked }

// Rules describes the rules in force, in the policy's order.
func (e *Engine) Rules() []describe.Rule {
	p, changes := e.Policy(), e.temporaries.current()
	rules := make([]describe.Rule, len(p.Rules))
	for i, r := range p.Rules {
		rules[i] = describe.RuleOf(p, r)
		rules[i].Skipped = e.config.Skip != nil && e.config.Skip(rules[i])
		rules[i].Shadowed = changes.overOf(r) != r.Over
	}
	return rules
}

// Close stops the engine's background work. It leaves the limiter open.
func (e *Engine) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	e.closed = true
	e.current.Load().close()
	e.temporaries.stop()
	e.jobs.Close()
	if err := e.recorder.Close(); err != nil {
		e.Log().Warn("the last spending of top-ups is not recorded in their accounts", "error", err)
	}
	e.book.Close()
	return errors.Join(e.closeMeter(), e.bans.strikes.Close())
}

// Log is where the engine logs.
func (e *Engine) Log() *slog.Logger { return cmp.Or(e.config.Logger, slog.Default()) }
