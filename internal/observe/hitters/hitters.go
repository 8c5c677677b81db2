// Package hitters finds who sends the most and who is refused the most, over
// the last minute and hour, in fixed memory.
package hitters

import (
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/request/route"
)

// The prefix lengths of a subnet.
const (
	subnetV4 = 24
	subnetV6 = 48
)

// A Tracker ranks callers. It is safe for concurrent use.
type Tracker struct {
	showKeys bool
	// Each has its own sampler, so that a few refusals in heavy traffic are all counted.
	requests, refusals, overLimit sampler

	mu        sync.Mutex // for folding and reporting; never taken by a request
	keys      board[ruleKey]
	routes    board[methodAndPath]
	addresses board[[16]byte] // by the first address of the caller's range
	subnets   board[[16]byte]
	agents    board[string]
}

type ruleKey struct {
	rule, key string
	effect    stint.Effect
	needsMask bool // a program gave the key, so it may be a secret
}

type methodAndPath struct{ method, path string }

// New returns an empty tracker. A policy masks the secrets among its keys, but
// those that a program gives a limiter are all masked here, unless showKeys.
func New(showKeys bool) *Tracker {
	t := &Tracker{showKeys: showKeys}
	t.keys.keep = func(k ruleKey) ruleKey {
		k.key = strings.Clone(k.key)
		return k
	}
	t.keys.label = func(k ruleKey) Hitter {
		return Hitter{Rule: k.rule, Effect: k.effect.String(), Key: show(k.key, k.needsMask)}
	}
	t.routes.keep = func(r methodAndPath) methodAndPath {
		return methodAndPath{strings.Clone(r.method), strings.Clone(r.path)}
	}
	t.routes.label = func(r methodAndPath) Hitter { return Hitter{Key: Label(strings.TrimSpace(r.method + " " + r.path))} }
	t.addresses.label = subnetLabel(clientaddr.BitsV4, clientaddr.BitsV6)
	t.subnets.label = subnetLabel(subnetV4, subnetV6)
	t.agents.keep = strings.Clone
	t.agents.label = func(agent string) Hitter { return Hitter{Key: Label(agent)} }
	return t
}

// Observe counts an event. Draw is a random number, by which a flood is sampled. It allocates
// only for text that it has not seen since the last fold, and for a refused path with an ID in it.
func (t *Tracker) Observe(e *stint.Event, draw uint32) {
	if e.Kind != stint.EventDecision {
		return
	}
	for i := range e.Results {
		if r := &e.Results[i]; r.Effect != stint.Admitted {
			weight := t.overLimit.weight(draw)
			if weight > 0 {
				t.keys.add(ruleKey{r.Rule, clip(r.Key), r.Effect, t.needsMask(r)}, weight)
			}
		}
	}
	r := e.Request
	if r == nil {
		return
	}
	weight := t.requests.weight(draw)
	if weight > 0 {
		t.addSender(r, weight)
	}
	if e.Code != "" && r.Path != "" {
		weight := t.refusals.weight(draw)
		if weight > 0 {
			t.routes.add(methodAndPath{clip(r.Method), route.Label(r.Path)}, weight)
		}
	}
}

func (t *Tracker) addSender(r *stint.Request, weight int64) {
	if r.Client.IsValid() {
		t.addresses.add(clientaddr.Subnet(r.Client, clientaddr.BitsV4, clientaddr.BitsV6).Addr().As16(), weight)
		t.subnets.add(clientaddr.Subnet(r.Client, subnetV4, subnetV6).Addr().As16(), weight)
	}
	var agent string
	if lines := r.Header("User-Agent"); len(lines) > 0 {
		agent = clip(lines[0])
	}
	t.agents.add(agent, weight)
}

// Key is the key of one of an event's results, as a report would show it.
func (t *Tracker) Key(r *stint.Result) string { return show(clip(r.Key), t.needsMask(r)) }

func (t *Tracker) needsMask(r *stint.Result) bool { return !r.Masked && !t.showKeys }

func show(key string, needsMask bool) string {
	if needsMask {
		key = mask(key)
	}
	return Label(key)
}

// Fold calls [Tracker.Refresh], and sets how sparsely to sample by the traffic since
// the last fold. Call it every few seconds.
func (t *Tracker) Fold(now time.Time) {
	for _, s := range [...]*sampler{&t.requests, &t.refusals, &t.overLimit} {
		s.turn()
	}
	t.Refresh(now)
}

// Refresh moves what has been observed into the minute and hour windows, as if it
// all happened now. Calling it often does not make requests cost more.
func (t *Tracker) Refresh(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keys.fold(now)
	t.routes.fold(now)
	t.addresses.fold(now)
	t.subnets.fold(now)
	t.agents.fold(now)
}

// Report returns the n heaviest of each kind, as of the last fold.
func (t *Tracker) Report(w Window, n int) Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Report{
		Keys: t.keys.top(w, n), Routes: t.routes.top(w, n),
		Addresses: t.addresses.top(w, n), Subnets: t.subnets.top(w, n), Agents: t.agents.top(w, n),
	}
}

// subnetLabel shows a subnet as a policy's keys do: a single address has no prefix length.
func subnetLabel(bitsV4, bitsV6 int) func([16]byte) Hitter {
	return func(first [16]byte) Hitter {
		return Hitter{Key: string(clientaddr.AppendKey(nil, netip.AddrFrom16(first), bitsV4, bitsV6))}
	}
}
