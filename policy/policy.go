// Package policy turns a set of rules into a [stint.Gate].
//
// Start with [Load], which reads a policy file, and give the [Policy] to an adapter
// such as stinthttp.Middleware. [Policy.Watch] then applies each edit to the file.
//
//	rules:
//	  - {name: api, by: ip, rate: 100/min}
//	  - {name: login, match: {path: /login}, by: ip, rate: 5/15m, count: {status: 401}}
//
// To write the same in Go, give [New] a [Spec].
//
// Every rule that matches a request applies, as one decision: a request that
// any of them refuses spends nothing. Usage lives in the limiter's store under
// each rule's name, so it outlasts a reload, and so do bans and temporary rules.
package policy

import (
	"context"
	"log/slog"
	"os"
	"sync"

	"github.com/stint/stint"
	"github.com/stint/stint/breaker"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/gateway/guard"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/shed"
)

type private = hidden.Field

// A Policy is a gate that enforces rules. It is safe for concurrent use.
type Policy struct {
	private
	limiter *stint.Limiter
	engine  *engine.Engine
	guard   guard.Guard // of the service that the policy stands in front of
	guarded stint.Gate  // the engine, and then the guard
	path    string      // empty unless the policy came from a file
	piped   []byte      // the text, if that file is a pipe, which can be read only once

	reloading chan struct{} // holds a token during a reload, which may wait for a key file to settle

	loading      sync.Mutex // guards the fields below
	status       Status
	addressFiles spec.AddressFiles
	keyFiles     []string    // that the policy in force names, or the file did when it was last read
	read         fingerprint // of the file and those, at that time
	closed       bool
}

// Config holds what is not part of a policy. The zero value works.
type Config struct {
	// Logger hears of reloads, bans and temporary rules. The default is [slog.Default].
	Logger *slog.Logger
	// StateDir is a folder for the key set that is fetched from jwks_url, so that
	// tokens verify after a restart though the provider is down. With none, it is not saved.
	// Metered usage waits there too, during an outage of the store. Give each store its own folder.
	StateDir string
}

// Load reads a policy file, whose usage lim will keep. If the file is not a
// valid policy, the error is [Mistakes].
func Load(path string, lim *stint.Limiter) (*Policy, error) { return Config{}.Load(path, lim) }

// Parse is [Load] for YAML in memory. The name stands for it in messages, and
// relative paths in it start from the name's folder.
func Parse(name string, data []byte, lim *stint.Limiter) (*Policy, error) {
	return Config{}.Parse(name, data, lim)
}

// New is [Load] for a policy that is written in Go. It is checked as a file is.
func New(s Spec, lim *stint.Limiter) (*Policy, error) { return Config{}.New(s, lim) }

// Load is the function [Load] with these settings.
func (c Config) Load(path string, lim *stint.Limiter) (*Policy, error) {
	data, err := spec.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p := &Policy{path: path, reloading: make(chan struct{}, 1)}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		p.piped = data
	}
	return c.start(p, p.parseLocked(data), lim)
}

// Parse is the function [Parse] with these settings.
func (c Config) Parse(name string, data []byte, lim *stint.Limiter) (*Policy, error) {
	return c.New(*spec.Parse(name, data), lim)
}

// New is the function [New] with these settings.
func (c Config) New(s Spec, lim *stint.Limiter) (*Policy, error) {
	return c.start(new(Policy), &s, lim)
}

func (c Config) start(p *Policy, s *Spec, lim *stint.Limiter) (*Policy, error) {
	e, err := engine.New(lim, s, engine.Config{Logger: c.Logger, StateDir: c.StateDir})
	if err != nil {
		return nil, err
	}
	p.private, p.limiter, p.engine, p.guarded = hidden.Hide(lim, e, &p.guard), lim, e, stint.Chain(e, &p.guard)
	e.SpoolUsage("metered")
	p.loadedLocked(s)
	return p, nil
}

// Admit decides a request. In order, it finds the client and its identity,
// which it writes to r with the priority; refuses what is blocked; admits what
// is exempt past bans and rules; refuses what is banned; asks the rules that
// match; and asks the shedder and the breaker, unless the path is exempt.
func (p *Policy) Admit(ctx context.Context, r *stint.Request) (stint.Ticket, error) {
	if p.guard.Active() || p.guard.Routing() {
		return p.guarded.Admit(ctx, r)
	}
	return p.engine.Admit(ctx, r)
}

// Ready reports whether the policy can tell who is calling. It is false only until
// the first key set has come from jwks_url and, if all API keys are in the store,
// until that has answered. The first call starts that fetch, and
// does not wait for it, so call it at start and from a readiness check. A program
// that never does has the keys fetched when the first token comes.
func (p *Policy) Ready() bool { return p.engine.Ready() }

// Needs is a set of things that rules must see to work, for [Policy.Require].
type Needs = describe.Needs

const (
	// NeedsAll is all that HTTP middleware sees.
	NeedsAll = describe.NeedsAll
	// NeedsBody is the request's body, which gRPC interceptors do not see.
	NeedsBody = describe.NeedsBody
)

// Require checks that the policy can be enforced by an adapter that sees only so
// much, and holds every reload to the same. The error is [Mistakes], with one for
// each rule or setting that would otherwise be ignored in silence. The name is the
// adapter's, for those messages.
func (p *Policy) Require(name string, sees Needs) error { return p.engine.Require(name, sees) }

// Warnings lists what is valid in the policy but probably not what was meant: a
// rule that a caller can dodge, a plan that cannot be used in full, and the like.
func (p *Policy) Warnings() []Mistake { return describe.Warnings(p.engine.Policy()) }

// Shedder returns the gate that overload made, or nil. A reload may replace it.
func (p *Policy) Shedder() *shed.Gate { return p.guard.Shedder() }

// Breaker returns the gate that breaker made, or nil. A reload may replace it.
func (p *Policy) Breaker() *breaker.Gate { return p.guard.Breaker() }

// Close records the last metered usage, and stops the policy's background work. It leaves
// the limiter open, and must come before the limiter's Close.
func (p *Policy) Close() error {
	p.loading.Lock()
	defer p.loading.Unlock()
	p.closed = true
	return p.engine.Close()
}
