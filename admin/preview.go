package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/observe/recent"
	"github.com/stint/stint/internal/observe/tally"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/policy"
)

// preview says what a temporary rule would have met in the last minute, on every node. It changes nothing.
func (h *Handler) preview(r *http.Request, asked adminapi.Impose) (any, error) {
	proposed, _, err := h.propose(r, asked)
	if err != nil {
		return nil, err
	}
	t := proposed.Temporary
	query, err := queryFor(t)
	if err != nil {
		return nil, err
	}
	// The question goes through the store, so it has only the terms, with their secrets masked.
	replies, missing := h.reach.Ask(r.Context(), policy.Temporary{Action: t.Action, Match: t.Match, Rule: t.Rule, Key: t.Key, Rate: t.Rate})
	var count recent.Count
	nodes := 0
	for _, reply := range replies {
		if reply.Answer != nil {
			count.Add(*reply.Answer)
			nodes++
		}
	}
	p := adminapi.Preview{
		Imposed: proposed, Nodes: nodes, MissingNodes: missing + len(replies) - nodes,
		Met:     adminapi.Reach{Requests: count.Picked.Requests, Callers: min(count.Picked.Callers(), count.All.Callers())},
		All:     adminapi.Reach{Requests: count.All.Requests, Callers: count.All.Callers()},
		Sampled: count.Sampled, Untested: query.Untested(),
	}
	p.Summary = summarise(&p)
	p.Warning, p.Notes = warningOf(&p), append(p.Notes, previewNotes(&p, query, count.Blocked)...)
	if p.Warning != "" {
		p.Notes = slices.Insert(p.Notes, 0, warningNote(&p))
	}
	if tally.ReadStore(h.store).Down {
		p.ThisNodeOnly, p.Notes = true, append(p.Notes, h.storeDownNote())
	}
	return p, nil
}

// countRecent is this node's part of a preview. It is nil if this release cannot read the match.
func (h *Handler) countRecent(_ context.Context, t policy.Temporary) *recent.Count {
	query, err := queryFor(t)
	if err != nil {
		return nil
	}
	return new(h.recent.Count(query))
}

func queryFor(t policy.Temporary) (q recent.Query, err error) {
	q.Rule, q.Key = t.Rule, t.Key
	q.When, q.Mode, err = engine.When(t)
	return q, err
}

func summarise(p *adminapi.Preview) string {
	where := ""
	if p.Nodes > 1 {
		where = fmt.Sprintf(", across %d nodes", p.Nodes)
	}
	if p.All.Requests == 0 {
		return "There were no requests in the last minute" + where + "."
	}
	verb, about, atLeast := "met", "", ""
	switch p.Action {
	case engine.ActionBlock:
		verb = "refused"
	case engine.ActionShadow:
		verb = "let through"
	default:
	}
	if p.Sampled {
		about, atLeast = "about ", "at least "
	}
	if len(p.Untested) > 0 {
		about, atLeast = "up to ", ""
	}
	callers := fmt.Sprintf("%s of %s", quantity.Commas(p.Met.Callers), quantity.Count(p.All.Callers, "caller"))
	if p.Sampled { // a sample misses callers who sent little, so it has no true total
		callers = atLeast + quantity.Count(p.Met.Callers, "caller")
	}
	if p.Met.Requests == 0 {
		about, callers = "", ""
	} else if callers = ", from " + callers; p.All.Callers == 0 {
		callers = ""
	}
	return fmt.Sprintf("In the last minute this would have %s %s%s of %s%s%s.",
		verb, about, quantity.Commas(p.Met.Requests), quantity.Count(p.All.Requests, "request"), callers, where)
}

func warningOf(p *adminapi.Preview) adminapi.Warning {
	switch {
	case p.All.Requests > 0 && p.Met.Requests == 0:
		return adminapi.MeetsNone
	case len(p.Untested) > 0 || p.Action == engine.ActionShadow:
	case p.Met.Callers > 1 && 2*p.Met.Callers > p.All.Callers:
		return adminapi.MeetsMostCallers
	case 2*p.Met.Requests > p.All.Requests:
		return adminapi.MeetsMostRequests
	}
	return ""
}

func warningNote(p *adminapi.Preview) string {
	switch {
	case p.Warning == adminapi.MeetsNone && p.Action == engine.ActionShadow:
		return "No request was refused that this would let through."
	case p.Warning == adminapi.MeetsNone && p.Sampled:
		return "It matches none of a sample of the traffic, though that can miss a caller who sent little."
	case p.Warning == adminapi.MeetsNone:
		return "It matches none of the traffic."
	case p.Met.Requests == p.All.Requests:
		return "That is all of the traffic."
	case p.Warning == adminapi.MeetsMostCallers:
		return "That is most of the callers."
	}
	return "That is most of the traffic."
}

func previewNotes(p *adminapi.Preview, q recent.Query, blocked int64) (notes []string) {
	for _, c := range q.When.Conditions() {
		if p.Met.Requests == 0 && c.Field.Name == "User-Agent" && !strings.Contains(c.Shown[0], "*") && !match.IsMask(c.Shown[0]) {
			notes = append(notes, fmt.Sprintf("A user agent must match as a whole. For any that contains this text, write *%s*", c.Shown[0]))
		}
		if c.Regexp {
			notes = append(notes, "The IDs in past paths are not kept, so the count misses a path_regex that tests them.")
		}
	}
	if len(p.Untested) > 0 {
		notes = append(notes, fmt.Sprintf("The count leaves out the test of %s, which is not kept for past requests.", words.List(p.Untested, "and")))
	}
	if blocked > 0 && p.Action != engine.ActionBlock {
		notes = append(notes, fmt.Sprintf("A block refused %s of these requests, and a block overrides this.", quantity.Commas(blocked)))
	}
	if p.MissingNodes > 0 {
		notes = append(notes, fmt.Sprintf("The count leaves out %s that did not answer.", quantity.Count(p.MissingNodes, "node")))
	}
	return notes
}
