package rls

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/core/logsample"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/policy"
)

// A service answers Envoy's question, over gRPC or as JSON.
type service struct {
	rlsv3.UnimplementedRateLimitServiceServer
	engine       *engine.Engine
	streams      *streams
	overrideRule *rule.Rule
	summarised   atomic.Pointer[summary]
	log          *slog.Logger
	failures     logsample.Sampler
}

func newService(p *policy.Policy, log *slog.Logger) *service {
	e := engine.Of(p)
	return &service{engine: e, streams: newStreams(hidden.Of[*stint.Limiter](e)), overrideRule: newOverrideRule(), log: cmp.Or(log, slog.Default())}
}

// ShouldRateLimit decides all of a request's descriptors as one.
func (s *service) ShouldRateLimit(ctx context.Context, request *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	q := questions.Get().(*question)
	defer q.release()
	if err := q.read(s, request); err != nil {
		return nil, s.fail(codes.InvalidArgument, err)
	}
	if deadline, ok := ctx.Deadline(); ok { // a refusal that came after it would admit the request
		maxWait := max(time.Until(deadline)/2, stint.Tick)
		for i := range q.calls {
			q.calls[i].MaxWait = maxWait
		}
	}
	t, err := s.engine.Decide(ctx, q.calls)
	defer t.End(stint.Outcome{})
	switch {
	case err == nil:
		response := respond(&t, q)
		if err := s.settle(ctx, q, t.Allowed); err != nil { // the answer stands
			_ = s.fail(codes.Internal, err)
		}
		return response, nil
	case errors.Is(err, policy.ErrInvalid), errors.Is(err, policy.ErrNotFound):
		return nil, s.fail(codes.InvalidArgument, err)
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	return nil, s.fail(codes.Internal, err)
}

// settle spends the costs that came at the end of a stream and did not fit.
func (s *service) settle(ctx context.Context, q *question, admitted bool) error {
	owes, err := s.streams.owes(ctx, q, admitted)
	if owes {
		t, failure := s.engine.Decide(context.WithoutCancel(ctx), q.charges()) // the work is done, whether or not Envoy still waits
		t.End(stint.Outcome{})
		err = errors.Join(err, failure)
	}
	return err
}

// fail logs too, because Envoy admits the request and only counts the error.
func (s *service) fail(code codes.Code, err error) error {
	if skipped, ok := s.failures.Next(); ok {
		s.log.Error("could not decide a request from Envoy", "error", err, "skipped", skipped)
	}
	return status.Error(code, err.Error())
}

// A summary is what the service works out once for each version of the policy.
type summary struct {
	policy *spec.Checked
	// domains has those that the rules are for, if each rule names one, as in an
	// imported policy. Otherwise it is nil.
	domains map[string]bool
	// unenforceable is about the rules that need more than a descriptor can state.
	unenforceable error
}

func (s *service) summary() *summary {
	p := s.engine.Policy()
	if known := s.summarised.Load(); known != nil && known.policy == p {
		return known
	}
	made := &summary{p, domainsOf(p.Rules), describe.Enforceable(p, []describe.Integration{{Name: "/json", Sees: sees}})}
	s.summarised.Store(made)
	return made
}

// serves reports whether the policy may be meant for a domain.
func (s *summary) serves(domain string) bool { return len(s.domains) == 0 || s.domains[domain] }

func domainsOf(rules []*rule.Rule) map[string]bool {
	domains := map[string]bool{}
	for _, r := range rules {
		if len(r.When) != 1 {
			return nil
		}
		first, ok := r.When[0].FirstAttribute()
		if !ok || first.Name != keyDomain {
			return nil
		}
		domains[first.Value] = true
	}
	return domains
}
