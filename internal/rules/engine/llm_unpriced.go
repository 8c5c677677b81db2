package engine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/stint/stint/internal/accounts/jobs"
	"github.com/stint/stint/internal/request/llmusage"
)

// A request does not show what is set at the provider, such as a default tier or the tools of a stored
// prompt. If the response shows that those have no price, the call is undercharged. So that this does not
// go on, its caller's further calls of that kind are refused until the policy is replaced. No other caller's are.

const (
	maxUnpricedLogs = 100
	// maxUnpricedKinds bounds memory. To forget one lets one more such call through.
	maxUnpricedKinds = 10_000
)

// likeCalls stands for the calls of one caller that are alike.
type likeCalls struct {
	caller string // as [jobs.CallerOf] has it
	llmusage.Likeness
}

// likeCalls is the zero value if Stint has not read the request.
func (a *admission) likeCalls() likeCalls {
	if a.call.caller == "" {
		return likeCalls{}
	}
	return likeCalls{jobs.CallerOf(a.call.caller), a.estimate.Likeness()}
}

// missingPrices has what responses have shown one version of the policy to lack. Each is a remedy, as [rule.Prices.Lacks] words it.
type missingPrices struct {
	mu      sync.RWMutex
	logged  []string
	shownBy map[likeCalls]string
}

// add reports whether the remedy is to be logged, which each is once.
func (m *missingPrices) add(like likeCalls, remedy string) (log bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if like.caller != "" {
		if m.shownBy == nil {
			m.shownBy = map[likeCalls]string{}
		}
		for other := range m.shownBy {
			if len(m.shownBy) < maxUnpricedKinds {
				break
			}
			delete(m.shownBy, other)
		}
		m.shownBy[like] = remedy
	}
	if len(m.logged) == maxUnpricedLogs || slices.Contains(m.logged, remedy) {
		return false
	}
	m.logged = append(m.logged, remedy)
	return true
}

// remedyFor is empty unless an earlier call like this one lacked a price.
func (m *missingPrices) remedyFor(caller string, e *llmusage.Estimate) string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if len(m.shownBy) == 0 {
		return ""
	}
	like := likeCalls{jobs.CallerOf(caller), e.Likeness()}
	plain, job := like, like
	plain.Indirect = false // what a plain call used, any call to its model would
	if e.StartsJob() {
		job.Likeness = llmusage.Likeness{Job: true}
	}
	return cmp.Or(m.shownBy[like], m.shownBy[plain], m.shownBy[job])
}
