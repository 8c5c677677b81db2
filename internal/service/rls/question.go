package rls

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/rule"
)

const (
	maxDescriptors = 64
	maxEntries     = 64 // in one descriptor
)

const (
	// keyCharge names a rule to charge after the fact, and no other rule.
	keyCharge    = "stint.charge"
	keyDomain    = "domain"
	keyAddress   = "remote_address"
	headerPrefix = "header:"
)

// A question is a request from Envoy as calls, one for each descriptor.
type question struct {
	service     *service
	request     *rlsv3.RateLimitRequest
	descriptors []descriptorView
	calls       []engine.Call
	attrs       []match.Attribute // of all the descriptors
	claimed     []claim
}

// A descriptorView is the request as one of Envoy's descriptors shows it. Its attributes
// are its own entries, and all else is shared with the other descriptors.
type descriptorView struct {
	stint.Request
	question            *question
	mode                stint.Mode
	attrs               []match.Attribute
	hasOwnCost, refunds bool
	decided             bool // some rule has counted it

	rate        stint.Rate // its own limit, if it has one
	rateTaken   bool       // by a rule of the policy
	standsInFor *rule.Rule // the rule for the whole descriptor that the limit replaces
	extra       *rule.Rule // the one that enforces the limit, if none took it
	standIns    []standIn

	// What its status shows, beyond the call's result.
	unlimited bool
	counted   *rule.Rule // the rule for the whole descriptor that gave decision
	decision  stint.Decision
}

var questions = sync.Pool{New: func() any { return new(question) }}

func (q *question) release() {
	clear(q.descriptors)
	clear(q.calls)
	clear(q.claimed)
	clear(q.attrs)
	*q = question{descriptors: q.descriptors[:0], calls: q.calls[:0], attrs: q.attrs[:0], claimed: q.claimed[:0]}
	questions.Put(q)
}

func (q *question) read(s *service, request *rlsv3.RateLimitRequest) error {
	sent := request.GetDescriptors()
	if len(sent) == 0 || len(sent) > maxDescriptors {
		return fmt.Errorf("the request has %d descriptors; send from 1 to %d", len(sent), maxDescriptors)
	}
	var shared stint.Request
	for _, d := range sent {
		if len(d.GetEntries()) > maxEntries {
			return fmt.Errorf("a descriptor has %d entries; send at most %d", len(d.GetEntries()), maxEntries)
		}
		for _, entry := range d.GetEntries() {
			applyEntry(&shared, entry.GetKey(), entry.GetValue())
		}
	}
	q.service, q.request = s, request
	q.descriptors = slices.Grow(q.descriptors, len(sent))[:len(sent)]
	q.calls = slices.Grow(q.calls, len(sent))[:len(sent)]
	for i, d := range sent {
		f, c := &q.descriptors[i], &q.calls[i]
		from := len(q.attrs)
		q.attrs = append(q.attrs, match.Attribute{Name: keyDomain, Value: request.GetDomain()})
		for _, entry := range d.GetEntries() {
			q.attrs = append(q.attrs, match.Attribute{Name: entry.GetKey(), Value: entry.GetValue()})
		}
		f.Request, f.question, f.attrs = shared, q, q.attrs[from:]
		f.Fields, c.Request, c.Filter = f, &f.Request, f
		if own, ok := f.entry(keyAddress); ok {
			f.Client = clientaddr.Parse(own)
		}
		c.Rule, _ = f.entry(keyCharge)
		setCost(c, d, request.GetHitsAddend())
		f.mode, f.hasOwnCost, f.refunds = c.Mode, d.GetHitsAddend() != nil, d.GetIsNegativeHits()
		if override := d.GetLimit(); override != nil {
			rate, err := rateOf(override)
			if err != nil {
				return err
			}
			if s.summary().serves(request.GetDomain()) {
				f.rate = rate
			}
		}
	}
	return nil
}

// applyEntry takes from an entry what it says about the whole request. Envoy has
// found the client already, so there is no peer whose headers could be believed.
// An identity's keys are ours alone: "user" often holds a header that nobody verified.
func applyEntry(r *stint.Request, key, value string) {
	switch key {
	case keyAddress:
		r.Client = clientaddr.Parse(value)
	case "method":
		r.Method = value
	case "host":
		r.Host = value
	case "path":
		r.Path, r.Query, _ = strings.Cut(value, "?")
	case "stint.user":
		r.Identity.User = value
	case "stint.org":
		r.Identity.Org = value
	case "stint.plan":
		r.Identity.Plan = value
	}
}

// setCost follows Envoy: a descriptor's hits win, and there 0 only checks. In
// the request 0 is unset, and 1 is what Envoy sends by default, so with either
// each rule has its own cost.
func setCost(c *engine.Call, d *commonv3.RateLimitDescriptor, requestHits uint32) {
	c.Cost, c.HasCost = int64(max(requestHits, 1)), requestHits > 1
	if hits := d.GetHitsAddend(); hits != nil {
		c.Cost, c.HasCost = int64(min(hits.GetValue(), stint.MaxCount)), true
	}
	switch {
	case d.GetIsNegativeHits():
		c.Mode, c.Cost, c.HasCost = stint.Force, -c.Cost, true
	case c.Rule != "":
		c.Mode = stint.Force
	case c.Cost == 0: // is there room for one more?
		c.Mode, c.HasCost = stint.Peek, false
	}
}

// AttrList is the domain, and then the descriptor's entries.
func (d *descriptorView) AttrList() []match.Attribute { return d.attrs }

func (d *descriptorView) entries() []match.Attribute { return d.attrs[1:] }

// entry finds the descriptor's first entry with a key.
func (d *descriptorView) entry(key string) (string, bool) {
	for _, entry := range d.entries() {
		if entry.Name == key {
			return entry.Value, true
		}
	}
	return "", false
}

// Attr finds the first entry with that key, or else the domain.
func (d *descriptorView) Attr(name string) (string, bool) {
	if name == keyWhole {
		return d.whole(), true
	}
	if value, ok := d.entry(name); ok || name != keyDomain {
		return value, ok
	}
	return d.attrs[0].Value, true
}

// Header finds the first entry header:NAME in any descriptor.
func (d *descriptorView) Header(name string) []string {
	for _, sent := range d.question.request.GetDescriptors() {
		for _, entry := range sent.GetEntries() {
			if key, ok := strings.CutPrefix(entry.GetKey(), headerPrefix); ok && strings.EqualFold(key, name) {
				return []string{entry.GetValue()}
			}
		}
	}
	return nil
}

func (d *descriptorView) Body(int) ([]byte, bool) { return nil, true }
