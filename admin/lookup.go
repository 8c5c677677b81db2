package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/observe/fleet"
	"github.com/stint/stint/internal/observe/tally"
	"github.com/stint/stint/internal/observe/visits"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/policy"
)

// maxVisits is how many of one caller's visits a node gives, and a look-up weighs.
const maxVisits = 32

// visitors remembers this node's callers, and asks the other nodes about theirs. Without a policy it does nothing.
type visitors struct {
	log      *visits.Log
	question *fleet.Question[[]visits.Name, []engine.Visit]
}

func (v *visitors) start(p *policy.Policy, member *fleet.Member) {
	if p == nil {
		return
	}
	v.log = visits.New(engine.Of(p).VisitOf)
	v.question = fleet.NewQuestion(member, "visits-1", func(_ context.Context, names []visits.Name) []engine.Visit {
		return newest(v.log.Find(names))
	})
}

func (v *visitors) tick() {
	if v.log != nil {
		v.log.Tick()
	}
}

// newest keeps the latest visits, and refusals before admissions.
func newest(list []engine.Visit) []engine.Visit {
	slices.SortStableFunc(list, func(a, b engine.Visit) int {
		if (a.Code == "") != (b.Code == "") {
			return len(b.Code) - len(a.Code)
		}
		return b.At.Compare(a.At)
	})
	return list[:min(len(list), maxVisits)]
}

// A search is one call's look-up. It may be run again after a change, and asks the other nodes only once.
type search struct {
	handler *Handler
	request *http.Request
	query   engine.Query
	// reader says that the call has the read-only token. See [forReader].
	reader bool

	visits  []engine.Visit
	asked   bool
	missing int // nodes that did not answer
}

func (h *Handler) usage(r *http.Request, q adminapi.KeyQuery) (any, error) {
	search := h.newSearch(r, q)
	standing, err := search.run()
	if err != nil {
		return nil, err
	}
	return search.reply(&standing), nil
}

func (h *Handler) newSearch(r *http.Request, q adminapi.KeyQuery) *search {
	s := &search{handler: h, request: r, reader: h.isReader(r)}
	s.query = engine.Query{Text: q.Key, Rule: q.Rule, Plan: q.Plan, History: s.history}
	return s
}

func (s *search) run() (engine.Standing, error) {
	return engine.Of(s.handler.config.Policy).LookUp(s.request.Context(), s.query)
}

func (s *search) history(texts []string) []engine.Visit {
	if s.asked {
		return s.visits
	}
	names := make([]visits.Name, len(texts))
	for i, text := range texts {
		names[i] = visits.NameOf(text)
	}
	s.asked = true
	if s.reader { // a usage page calls often, and should not wait for the fleet
		s.visits = newest(slices.DeleteFunc(s.handler.visitors.log.Find(names), func(v engine.Visit) bool {
			id := v.Identity // an address or an email must not lead to whoever used it
			return id != stint.Identity{} && !slices.ContainsFunc(texts, func(text string) bool { return text == id.User || text == id.Org || text == id.APIKey })
		}))
		return s.visits
	}
	replies, missing := s.handler.visitors.question.Ask(s.request.Context(), names)
	for _, reply := range replies {
		for _, visit := range reply.Answer {
			visit.Node = reply.Node
			s.visits = append(s.visits, visit)
		}
	}
	s.visits, s.missing = newest(s.visits), missing
	return s.visits
}

func (s *search) reply(standing *engine.Standing) adminapi.Usages {
	reply := adminapi.Usages{
		Caller: standing.Caller, Notes: append([]string{}, standing.Notes...), Fallback: tally.ReadStore(s.handler.store).Down,
		Causes: []adminapi.Cause{}, Usage: []adminapi.Usage{}, Shared: []adminapi.Usage{}, Refusals: []adminapi.Refusal{},
	}
	reply.Status, reply.Summary = statusOf(standing)
	var longest engine.Cause
	for i := range standing.Causes {
		cause := &standing.Causes[i]
		reply.Causes = append(reply.Causes, causeOf(cause))
		// If some requests have longer to wait than the rest, the caller gets through with the rest.
		if cause.Wait > longest.Wait && (cause.Only == "" || reply.Status != adminapi.CallerRefused) {
			longest = *cause
		}
	}
	reply.Wait = waitOf(&longest)
	for i := range standing.Rows {
		if row := &standing.Rows[i]; row.Own {
			reply.Usage = append(reply.Usage, usageOf(row))
		} else {
			reply.Shared = append(reply.Shared, usageOf(row))
		}
	}
	if reply.Fallback {
		reply.Notes = append(reply.Notes, "The store is down, so only this node's share is shown or changed.")
	} else if s.missing > 0 {
		reply.Notes = append(reply.Notes, quantity.Count(s.missing, "node")+" did not answer, so refusals there are not listed.")
	}
	if s.reader {
		return forReader(reply)
	}
	for _, exempt := range standing.Exemptions {
		reply.Notes = append(reply.Notes, "Limits and bans do not apply to "+exempt+", which is exempt.")
	}
	for i := range standing.Refusals {
		reply.Refusals = append(reply.Refusals, refusalOf(&standing.Refusals[i]))
	}
	return reply
}

// forReader takes out what a usage page must not pass on to a customer: an operator's notes,
// the terms of blocks and temporary limits, which may name other callers, and the actions.
func forReader(reply adminapi.Usages) adminapi.Usages {
	summaries := map[string]string{rule.Block: "This caller is blocked.", rule.Temporary: "A temporary limit is used up."}
	vaguely := func(name, only string) string {
		if only != "" && summaries[name] != "" {
			return "some requests"
		}
		return only
	}
	reply.Caller.Address = ""
	for i := range reply.Causes {
		c := &reply.Causes[i]
		c.Summary, c.Only, c.Action = cmp.Or(summaries[c.Rule], c.Summary), vaguely(c.Rule, c.Only), nil
	}
	for i, u := range reply.Shared {
		reply.Shared[i].Only = vaguely(u.Rule, u.Only)
	}
	return reply
}

func waitOf(c *engine.Cause) adminapi.Wait {
	if c.Until.IsZero() {
		return adminapi.Wait{}
	}
	return adminapi.Wait{RetryAfter: max(int64((c.Wait+time.Second-1)/time.Second), 1), Until: c.Until.Add(time.Second - 1).Truncate(time.Second).UTC()}
}
