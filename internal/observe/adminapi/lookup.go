package adminapi

import (
	"time"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/rules/engine"
)

// A KeyQuery names a caller, and one rule if not all are wanted. It is sent
// in a body and never a URL, since the key may be a secret.
type KeyQuery struct {
	Key  string `json:"key"`
	Rule string `json:"rule,omitempty"`
	Plan string `json:"plan,omitempty"`
	// Amount is for a credit. Under a rule in money it is in units, such as 12.5.
	Amount quantity.Amount `json:"amount,omitempty"`
	// Money may be left out. If it is set, a rule that is not in money refuses the credit.
	Money bool `json:"money,omitempty"`
}

// The statuses of a caller.
const (
	CallerAllowed       = "allowed"
	CallerRefused       = "refused"
	CallerPartlyRefused = "partly_refused" // only some of its requests are
	CallerAnonymous     = "anonymous"      // its credential is not accepted
	CallerUnknown       = "unknown"
)

// Usages answers a [KeyQuery]: whether the caller can get through, and if not, why and until when.
type Usages struct {
	Status string `json:"status"`
	// Summary says the status in a sentence.
	Summary string `json:"summary"`
	// Wait is that of the cause which lasts longest.
	Wait
	Caller engine.Caller `json:"caller"`
	Causes []Cause       `json:"causes"`
	Notes  []string      `json:"notes"`
	// Usage has the caller's own keys, and Shared those that it draws on with others, and temporary limits.
	Usage    []Usage   `json:"usage"`
	Shared   []Usage   `json:"shared"`
	Refusals []Refusal `json:"refusals"`
	// Changed lists the keys that a reset or a credit gave something back to.
	Changed []Changed `json:"changed,omitempty"`
	// Fallback says that the store is down, so the figures are one node's share.
	Fallback bool `json:"fallback"`
}

// A Wait is zero if there is nothing to wait for, or if no wait will help.
type Wait struct {
	// RetryAfter is in whole seconds, as in the header.
	RetryAfter int64     `json:"retry_after,omitempty"`
	Until      time.Time `json:"until,omitzero"`
}

// A Cause is something that refuses the caller now. Rule and Code are as in the refusal.
type Cause struct {
	Rule    string `json:"rule"`
	Code    string `json:"code"`
	Key     string `json:"key,omitempty"`
	Summary string `json:"summary"`
	// Only says which requests it refuses, unless that is all of the caller's.
	Only string `json:"only,omitempty"`
	Wait
	// Action is nil if no call can clear the cause. Summary then says what can.
	Action *Action `json:"action,omitempty"`
}

// An Action clears a cause: POST its Body to its Path under /api/, or run its Command.
type Action struct {
	Label   string            `json:"label"`
	Path    string            `json:"path"`
	Body    map[string]string `json:"body"`
	Command string            `json:"command"`
	// Others says whom else the action affects, if anyone.
	Others string `json:"others,omitempty"`
}

// Usage is what a key has left under one rule. Its JSON differs from that of
// [engine.Usage]: the time is in seconds, money is in units, and false is not left out.
type Usage struct {
	Rule      string          `json:"rule"`
	Key       string          `json:"key"`
	Limit     string          `json:"limit"`
	Unlimited bool            `json:"unlimited"`
	Banned    bool            `json:"banned"`
	Capacity  quantity.Amount `json:"capacity"`
	Remaining quantity.Amount `json:"remaining"`
	// TopUp is the part of Remaining that is left of top-ups.
	TopUp      quantity.Amount `json:"top_up,omitempty"`
	ResetAfter float64         `json:"reset_after"`
	// Left says the figures in words, as in "5 of 5, plus 500 in top-ups".
	Left string `json:"left"`
	// Only is as in a cause.
	Only string `json:"only,omitempty"`
	// Over is what happens to a request that is over: refuse, wait, degrade, shadow, or exempt if the caller is.
	Over string `json:"over"`
}

// A Refusal stands for the requests from Since to At that were refused alike.
type Refusal struct {
	Since   time.Time `json:"since"`
	At      time.Time `json:"at"`
	Node    string    `json:"node"`
	Code    string    `json:"code"`
	Summary string    `json:"summary"`
	Address string    `json:"address,omitempty"`
	User    string    `json:"user,omitempty"`
	// Request is the method and the route.
	Request string `json:"request,omitempty"`
}

// Changed is a key of a rule.
type Changed struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
}

// Screen is the body of /api/screen: a URL that a client is about to ask for.
type Screen struct {
	URL string `json:"url"`
}

// CodeCredential is the code of the error for a credential in a place that does not take one.
const CodeCredential = "CREDENTIAL"

// TypedHeader says that a person has typed the call, and can be asked about it. If a name in the call is
// probably a secret, the error has CodeMaybeCredential, and the same call without the header goes ahead.
const (
	TypedHeader         = "Stint-Typed"
	CodeMaybeCredential = "MAYBE_CREDENTIAL" //nolint:gosec // a code, not a credential
)
