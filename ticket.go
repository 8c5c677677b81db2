package stint

// A Ticket is a gate's answer to one request. The zero Ticket refuses.
//
// Call [Ticket.End] on it when the request is over, admitted or not, and from a
// defer so that a panic frees what it holds. Hand a ticket on by pointer: two
// copies would end it twice. It is for one goroutine at a time.
type Ticket struct {
	// Decision has the zero Limit where no limit applied, as when the request
	// was exempt or shed. There are then no figures to tell the caller.
	Decision

	// Code says why the request was refused. It is empty if it was admitted.
	Code Code
	// Rule names the rule or limit that the decision comes from.
	Rule string
	// Degraded names the rules that the request is over, but that let it in.
	Degraded []string
	// Answer is how the gate wants the caller told. It is nil for the default.
	Answer *Answer

	// Hold is what the gate keeps for the request until it ends. It may be nil.
	Hold Hold
}

// A Code is the reason for a refusal, as callers see it.
type Code string

// The reasons for a refusal.
const (
	CodeRateLimited        Code = "RATE_LIMIT_EXCEEDED"
	CodeConcurrencyLimited Code = "CONCURRENCY_LIMIT_EXCEEDED"
	CodeCostTooHigh        Code = "COST_EXCEEDS_LIMIT"
	CodeBanned             Code = "BANNED"
	CodeBlocked            Code = "BLOCKED"
	CodeUnclearBody        Code = "UNCLEAR_BODY"
	CodeOverloaded         Code = "OVERLOADED"
	CodeBreakerOpen        Code = "BREAKER_OPEN"
	CodeStoreUnavailable   Code = "STORE_UNAVAILABLE"

	// These come only from the gateway, when a policy has upstreams.
	CodeUnauthenticated Code = "UNAUTHENTICATED"
	CodeNoUpstream      Code = "NO_UPSTREAM"
	CodeUnclearRoute    Code = "UNCLEAR_ROUTE"
)

// Status is the HTTP status of a refusal with this code.
func (c Code) Status() int {
	switch c {
	case CodeUnclearRoute:
		return 400
	case CodeUnauthenticated:
		return 401
	case CodeNoUpstream:
		return 404
	case CodeBlocked:
		return 403
	case CodeOverloaded, CodeBreakerOpen, CodeStoreUnavailable:
		return 503
	default:
		return 429
	}
}

// An Answer changes what a caller is told. Adapters only read it, so a gate may
// share one between requests.
type Answer struct {
	// Status replaces the code's status in a refusal.
	Status int
	// Message replaces the default text of a refusal. In it, {retryAfter}
	// stands for the seconds to wait.
	Message string
	// HideRemaining leaves out the headers that tell the caller its usage.
	HideRemaining bool
	// IETF adds the RateLimit and RateLimit-Policy headers.
	IETF bool
	// RefusalHeaders are added to a refusal, by their canonical names.
	RefusalHeaders map[string]string
	// ProviderHeaders has the caller's figures in the headers of a language model's provider,
	// such as X-Ratelimit-Remaining-Tokens. Unless it is nil, it replaces all such headers in a response.
	ProviderHeaders map[string]string
}

// A Hold is what a gate keeps for an admitted request, such as a concurrency slot.
type Hold interface {
	// End is called once. The gate may reuse the hold from then on.
	End(Outcome)
}

// A Watcher is a [Hold] that needs to see the response. If a ticket has none,
// an adapter may skip the cost of looking and end it with the zero [Outcome].
type Watcher interface {
	Hold
	// Respond is called at most once, when the response's header is known.
	Respond(Response)
	// Relay is called with each piece of the body, as it is encoded for the
	// wire. It must not keep or change the bytes, or block.
	Relay(data []byte)
}

// A TrailerWatcher is a [Watcher] that also needs the fields that follow a body.
type TrailerWatcher interface {
	Watcher
	// Trailer is called at most once, after Respond and the last Relay. Its
	// argument is like [Response.Header].
	Trailer(map[string][]string)
}

// Response is the start of an answer to an admitted request.
type Response struct {
	Status int
	// Stream says that the response may go on for long, as an event stream or
	// a WebSocket does, so its duration says nothing about load.
	Stream bool
	// Header holds the header lines by canonical name. It may be nil, and is
	// valid only during the call.
	Header map[string][]string
}

// An Outcome is how a request ended. With the zero value, what it took stays spent.
type Outcome struct {
	// Status is the HTTP status of the answer, or its nearest equivalent; 500
	// after a panic. It is 0 if there was none, or if it is not known.
	Status int
	// Cost is the true cost, if HasCost says that it is known. It is a count, so a rule in money does not take it.
	Cost    int64
	HasCost bool
	// Money is the true cost in millionths under rules in money, if HasMoney says that it is known.
	Money    int64
	HasMoney bool
	// Costs, if set, has the true cost under some of a policy's rules, by name. It wins
	// over Cost and Money, and money is in millionths. It is a pointer so that outcomes can be compared with ==.
	Costs *map[string]int64
	// Usage, if set, settles a policy's rules with cost: llm, in place of what the response says.
	// A rule that Cost, Money or Costs gives a cost for takes that.
	Usage *ModelUsage
	// CallerLeft says that the caller hung up, or ran out of time, before there was an answer.
	CallerLeft bool
	// Unseen says that nobody saw how the request ended, as when its ticket expired.
	Unseen bool
	// Unreached says that the request never got to the upstream.
	Unreached bool
	// Withdrawn says that a later gate refused, so all that was taken goes back.
	Withdrawn bool
}

// ModelUsage is what a call to a language model used. No token is in two of its counts.
type ModelUsage struct {
	Model string
	// Tier and Region are as the provider names them, such as "flex" and "us". Empty is the standard one.
	Tier, Region string
	// CachedInput was read from the provider's cache. CacheWrite1h was written to that
	// to be kept for an hour, and CacheWrite for any other time.
	Input, CachedInput, CacheWrite, CacheWrite1h, Output int64
	AudioInput, CachedAudioInput, AudioOutput            int64
	ImageInput, CachedImageInput, ImageOutput            int64
	Uses                                                 ModelUses
}

// ModelUses counts what a provider charges a fee for. Each is one of a price's fees, so WebSearch is web_search.
// Call and GroundedCall count as 1, if left at 0, for a call that used anything and for one that searched the web.
type ModelUses struct {
	Call, WebSearch, GroundedCall, FileSearch, Maps, CodeInterpreter, ImageGeneration, Image, Character int64
}

// End tells the gate how the request ended. Later calls do nothing.
func (t *Ticket) End(outcome Outcome) {
	if hold := t.Hold; hold != nil {
		t.Hold = nil
		hold.End(outcome)
	}
}

// Watcher returns what needs to see the response, or nil. It is valid until the ticket ends.
func (t *Ticket) Watcher() Watcher {
	w, _ := t.Hold.(Watcher)
	return w
}

func (d *Decision) code() Code {
	switch def := d.Limit.get(); {
	case d.Allowed:
		return ""
	case d.Fallback && def.config.OnStoreFailure == FailRefuse:
		return CodeStoreUnavailable
	case d.RetryAfter == Never && def.Capacity > 0:
		return CodeCostTooHigh
	case def.config.Algorithm == AlgorithmConcurrency:
		return CodeConcurrencyLimited
	default:
		return CodeRateLimited
	}
}
