package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts/jobs"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/request/teams"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/rules/upstream"
)

// Work that ends after its call is admitted only if its bill does not depend on what the caller does next:
// either the gateway can ask the provider what it used, or the request bounds it, and all of that is reserved.

// A JobRelay is the [stint.Fields] of a request in the gateway.
type JobRelay interface {
	// AwaitJob has the response read for as long as unknown is set, even if the caller hangs up. It is for
	// work that goes on without the caller: a job, or an answer that the provider stores.
	AwaitJob(unknown *atomic.Bool)
	// Trespasses reports whether the request will be refused for naming what is not its team's at an upstream.
	Trespasses(to *upstream.Upstream) bool
	// HasDefault reports whether there is an upstream for the requests that match none of the policy's.
	HasDefault() bool
	// AskForUsage has a chat stream or a transcription report its usage.
	AskForUsage()
}

// AskThrough gives the engine a way to call the gateway's upstreams about jobs.
func (e *Engine) AskThrough(p jobs.Provider) { e.jobs.AskThrough(p) }

// openJobs is the name under which a refusal for the sake of open jobs is reported. No rule can have it.
const openJobs = "(jobs)"

var (
	tooManyJobs = stint.Ticket{Code: stint.CodeConcurrencyLimited, Answer: &stint.Answer{
		Message: "You have too many background responses or batches open. Fetch some, or let them end, before you start another.",
	}}
	stillOpen = stint.Ticket{Code: stint.CodeBlocked, Answer: &stint.Answer{
		Status: http.StatusConflict, Message: "What this used is not known yet, so it cannot be deleted. Cancel it or let it end, and try again.",
	}}

	// versionHeaders choose a version of a provider's API, or a project there, so a call about a job repeats them.
	versionHeaders    = []string{"Anthropic-Version", "Anthropic-Beta", "Anthropic-Workspace-Id", "Openai-Beta", "Openai-Organization", "Openai-Project"}
	credentialHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "Cookie"}
)

const (
	uncounted   = " has no count of tokens that Stint can get, so it is not allowed under a limit on models' usage."
	byTime      = "The provider bills this by time, which no response shows, so it cannot be charged to a budget. To allow it, leave its path out of this rule in Stint's policy, and give it a price of its own."
	cannotAsk   = "Stint cannot ask the provider what this will use, since that needs its gateway, a plain path, and an upstream that is given the provider's key. "
	needsBound  = cannotAsk + "Set max_output_tokens, or leave out background."
	needsInline = cannotAsk + "Send the calls one by one."
	needsFile   = "A batch needs one input_file_id, so that Stint can reserve its cost."
)

// vetLaterWork follows the gathering of a lone request that is admitted so far.
func (a *admission) vetLaterWork(ctx context.Context, c *Call) {
	r := c.Request
	if a.estimated == nil && r.Method == http.MethodGet {
		return
	}
	later := llmusage.LaterOf(r)
	if later.Deletes != "" && !a.lacksKey(r) && !a.trespasses(r) && !a.engine.jobs.MayDelete(ctx, later.Deletes, later.IsFile) {
		a.refuse(c, openJobs, a.view.ClientKey(), stillOpen, time.Minute)
	}
	if a.estimated == nil || !c.Result.Allowed {
		return
	}
	if later.Unbillable != "" {
		a.refuseUnbillable(c, http.StatusForbidden, later.Unbillable+uncounted)
		return
	}
	if later.Stores {
		a.refuseUnder(c, func(r *rule.Rule) bool { return pricesModels(r) && r.Money }, http.StatusForbidden, byTime)
		return
	}
	asked := later.Batch || a.estimate.InBackground()
	mayAsk := asked || later.MayGoOn && !a.estimate.Whole() // in the part of its body that is unread
	if relay, ok := r.Fields.(JobRelay); ok && (mayAsk || a.estimate.Stored()) {
		a.call.unknown = new(atomic.Bool)
		a.call.unknown.Store(true)
		relay.AwaitJob(a.call.unknown)
	}
	if mayAsk {
		a.call.origin = a.originOf(r)
	}
	switch file := a.estimate.InputFile(); {
	case !asked || a.trespasses(r):
	case a.engine.jobs.Full(ctx, jobs.CallerOf(a.call.caller)):
		a.refuse(c, openJobs, a.view.ClientKey(), tooManyJobs, time.Hour)
	case a.call.origin == nil && later.Batch && (!a.estimate.HasCalls() || !a.estimate.Bounded()):
		a.refuseUnbillable(c, http.StatusForbidden, needsInline)
	case a.call.origin == nil && !a.estimate.Bounded():
		a.refuseUnbillable(c, http.StatusForbidden, needsBound)
	case later.Batch && file != "" && a.call.origin != nil:
		a.reserveForFile(ctx, c, file)
	case later.Batch && !a.estimate.HasCalls():
		a.refuseUnbillable(c, http.StatusBadRequest, needsFile)
	default:
		a.reserveForJob()
	}
}

func (a *admission) refuseUnbillable(c *Call, status int, message string) {
	a.refuseUnder(c, pricesModels, status, message)
}

// refuseUnder refuses under the first such rule that would refuse anything.
func (a *admission) refuseUnder(c *Call, such func(*rule.Rule) bool, status int, message string) {
	i := slices.IndexFunc(a.claims, func(claim claim) bool { return such(claim.rule) && a.changes.overOf(claim.rule).Refuses() })
	if i < 0 {
		return
	}
	t, wait := stint.Ticket{Code: stint.CodeBlocked, Answer: &stint.Answer{Status: status, Message: message}}, stint.Never
	if status >= http.StatusInternalServerError {
		wait = time.Second
	}
	a.refuse(c, a.claims[i].rule.Name, a.view.ClientKey(), t, wait)
}

// upstreamOf is a blank one for the default upstream, and nil if the request goes to none.
func (a *admission) upstreamOf(r *stint.Request) *upstream.Upstream {
	switch i, refusal := a.policy.Upstreams.Choose(r, a.policy.BodyLimit); {
	case refusal != nil:
		return nil
	case i < 0:
		return new(upstream.Upstream)
	default:
		return a.policy.Upstreams[i]
	}
}

// trespasses keeps the gateway from asking the provider about another team's job or file.
func (a *admission) trespasses(r *stint.Request) bool {
	relay, inGateway := r.Fields.(JobRelay)
	to := a.upstreamOf(r)
	return inGateway && to != nil && relay.Trespasses(to)
}

// originOf is nil if the gateway could not call the upstream as this request does.
func (a *admission) originOf(r *stint.Request) *jobs.Origin {
	if _, inGateway := r.Fields.(JobRelay); !inGateway || !a.engine.jobs.Asks() || !a.call.target.Plain() {
		return nil
	}
	to := a.upstreamOf(r)
	if to == nil {
		return nil
	}
	query, _ := url.ParseQuery(r.Query) // the pairs that it can read are enough
	passesOn := func(name string) bool { return len(r.Header(name)) > 0 && !to.Drops(name) }
	if query.Has("key") || slices.ContainsFunc(credentialHeaders, passesOn) && !to.HasSecret() {
		return nil
	}
	o := &jobs.Origin{Upstream: to.Name, Host: r.Host, Identity: r.Identity, Header: map[string]string{}}
	if query.Has("api-version") { // Azure's
		o.Query = url.Values{"api-version": query["api-version"]}.Encode()
	}
	for _, name := range versionHeaders {
		if lines := r.Header(name); len(lines) > 0 {
			o.Header[name] = strings.Join(lines, ",")
		}
	}
	if !o.Fits() {
		return nil
	}
	return o
}

// reserveForFile reads a batch's calls from the provider, which has the only copy.
func (a *admission) reserveForFile(ctx context.Context, c *Call, path string) {
	if to := a.upstreamOf(c.Request); to != nil && to.Teams != nil {
		path = teams.Bare(strings.TrimSuffix(path, "/content")) + "/content"
	}
	var unbillable string
	err := a.engine.jobs.Get(ctx, a.call.caller, a.call.origin, path, func(_ stint.Response, file io.Reader) (err error) {
		a.estimate, unbillable, err = a.estimate.WithFile(file)
		return err
	})
	const failed = "Stint could not read this batch's input file to reserve its cost: "
	switch status, _ := errors.AsType[jobs.StatusError](err); {
	case unbillable != "":
		a.refuseUnbillable(c, http.StatusForbidden, unbillable+uncounted)
	case err == nil:
		if !slices.ContainsFunc(a.claims, func(held claim) bool {
			return held.rule.Money && pricesModels(held.rule) && a.refusesUnpriced(c, held.rule, a.view.ClientKey())
		}) {
			a.reserveForJob()
		}
	case errors.Is(err, llmusage.ErrHugeBatch), status.Lasting():
		a.refuseUnbillable(c, http.StatusBadRequest, fmt.Sprint(failed, err, "."))
	default:
		a.refuseUnbillable(c, http.StatusServiceUnavailable, failed+"the provider did not send it.")
	}
}

// reserveForJob replaces the reservations. That of a plain call is cut to what its limit can hold, being only a
// guess. A job's is not, if it may be all that is charged. Nor is its prompt under a quota, which it is sure to use.
func (a *admission) reserveForJob() {
	whole := a.estimate.Usage()
	prompt := whole.Prompt()
	for i := range a.ops {
		op, r := &a.ops[i], a.claims[i].rule
		if !pricesModels(r) {
			continue
		}
		op.Cost = a.policy.costOfUsage(r, whole)
		if most := rule.MostCost(op.Limit); a.call.origin != nil {
			if op.Limit.Config().Rate.Calendar {
				most = max(most, a.policy.costOfUsage(r, prompt))
			}
			op.Cost = min(op.Cost, most)
		}
	}
}
