package policy

import (
	"github.com/stint/stint/internal/rules/mistake"
	"github.com/stint/stint/internal/rules/spec"
)

// A Spec is a policy as a Go value. It has the fields of a policy file, in Go's
// spelling: trusted_proxies is TrustedProxies, and a rule's max_wait is MaxWait.
// A zero field is one that is left out. The example of [New] shows one.
type Spec = spec.Spec

// The parts of a [Spec]. Each is the section of a policy file that has its name.
type (
	// A Rule needs a Name, By, and one of Rate and Concurrency.
	Rule = spec.Rule
	// A Match says which requests a rule, an exemption, a block or a priority is for.
	Match = spec.Match
	// An Allowance is what a rule gives one plan or customer: a Rate, a Concurrency, or Unlimited.
	Allowance = spec.Allowance
	// A Cost is Fixed, or LLM, or a Reserve that is settled from a response's Header.
	Cost = spec.Cost
	// A Price is what a model costs: for a million tokens of each kind, as in 0.15, and for its tools.
	Price = spec.Price
	// A Variant changes a [Price] for a tier or for long prompts, by a factor or with prices of its own.
	Variant = spec.Variant
	// Count says which statuses a rule counts.
	Count = spec.Count
	// BanTerms are a rule's ban: After, For and Max.
	BanTerms = spec.Ban
	// Identity says where callers' identities come from.
	Identity = spec.Identity
	// JWT is a source of identity.
	JWT = spec.JWT
	// APIKeys is a source of identity.
	APIKeys = spec.APIKeys
	// ProxyHeaders is the source of identity that a file calls headers.
	ProxyHeaders = spec.ProxyHeaders
	// An Upstream is a service behind the gateway. Middleware leaves upstreams aside.
	Upstream = spec.Upstream
	// A HeaderValue is what an upstream is sent in one header: Text, or a secret from Env or File.
	HeaderValue = spec.HeaderValue
	// Overload turns the shedder on.
	Overload = spec.Overload
	// Priorities say which requests the shedder refuses last.
	Priorities = spec.Priorities
	// Breaker turns the circuit breaker on.
	Breaker = spec.Breaker
	// CORS lets scripts on other origins read their refusals.
	CORS = spec.CORS
)

// A Mistake is something wrong in a policy: its File, Line and Column, and a
// Message with the way out. In a policy from [New], the message names the field.
type Mistake = mistake.Mistake

// Mistakes is the error of a policy that is not valid. It holds them all, up to
// 100, in the file's order.
type Mistakes = mistake.List
