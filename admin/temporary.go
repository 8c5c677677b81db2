package admin

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/record"
	"github.com/stint/stint/internal/httpx/jsonapi"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/policy"
)

// inForce lists the temporary rules, and n bans from an offset.
func (h *Handler) inForce(r *http.Request) (any, error) {
	n, err := queryNumber(r, "n", 100, 0, record.MaxRecords)
	if err != nil {
		return nil, err
	}
	offset, err := queryNumber(r, "offset", 0, 0, record.MaxRecords)
	if err != nil {
		return nil, err
	}
	reply := nothingInForce()
	if p := h.config.Policy; p != nil {
		bans := h.bans.get(p)
		reply.Temporary = append(reply.Temporary, p.Temporaries()...)
		reply.Bans = append(reply.Bans, bans[min(int(offset), len(bans)):min(int(offset+n), len(bans))]...)
		reply.BanCount = len(bans)
	}
	return reply, nil
}

// nothingInForce has empty lists, which are [] in JSON where nil would be null.
func nothingInForce() adminapi.InForce {
	return adminapi.InForce{Temporary: []policy.Temporary{}, Bans: []policy.Ban{}}
}

// propose checks a request for a temporary rule. It returns the rule as it would be
// kept, with notes on what would stop it from doing all that it seems to.
func (h *Handler) propose(r *http.Request, asked adminapi.Impose) (proposed adminapi.Imposed, ttl time.Duration, err error) {
	if ttl, err = quantity.Duration(asked.For); err != nil {
		return proposed, 0, jsonapi.BadRequest("for %.40q: %v", asked.For, err)
	}
	ctx := r.Context()
	h.catchUp(ctx)
	e := engine.Of(h.config.Policy)
	if proposed.Temporary, err = e.Propose(ctx, asked.Temporary, ttl); err != nil {
		return proposed, 0, err
	}
	if err := h.doubt(r, append(engine.StringsInJSON(proposed.Match), proposed.Key)...); err != nil { // a secret field's values are digests by now
		return proposed, 0, err
	}
	if proposed.Expires.Sub(h.store.Now()) > ttl+time.Second {
		until := proposed.Expires.UTC().Format("2 Jan 2006, 15:04 MST")
		proposed.Notes = []string{"The same rule is in force already and keeps its later end, " + until + ". To end it sooner, lift it first."}
	}
	proposed.Notes = append(proposed.Notes, overrideNotes(proposed.Temporary, e.Overlaps(proposed.Temporary))...)
	return proposed, ttl, nil
}

func (h *Handler) impose(r *http.Request, asked adminapi.Impose) (any, error) {
	imposed, ttl, err := h.propose(r, asked)
	if err != nil {
		return nil, err
	}
	if imposed.Temporary, err = h.config.Policy.Impose(r.Context(), asked.Temporary, ttl); err != nil {
		return nil, err
	}
	h.logChange(r, string(imposed.Action), "id", imposed.ID) // the policy logs the terms
	h.shareChange(r.Context(), &imposed.Caveats)
	return imposed, nil
}

// shareWithin is how long a change's answer waits to learn that the store has it.
const shareWithin = 2 * time.Second

// catchUp comes before a change, since the operator's last call may have gone to another node.
func (h *Handler) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shareWithin)
	defer cancel()
	_ = engine.Of(h.config.Policy).CatchUp(ctx) // the change goes ahead on what this node knows, and its result says so
}

// shareChange says so in a result if the change has not reached the store.
func (h *Handler) shareChange(ctx context.Context, result *adminapi.Caveats) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shareWithin)
	defer cancel()
	if engine.Of(h.config.Policy).Share(ctx) != nil {
		result.ThisNodeOnly = true
		result.Notes = slices.Insert(result.Notes, 0, h.storeDownNote())
	}
}

func (h *Handler) storeDownNote() string {
	return fmt.Sprintf("The store is down, so this holds only on %s until it is back.", h.config.Node)
}

// lift ends the temporary rule or ban with a given ID, or else all the bans and
// blocks on a given key; or it undoes that. It answers with what it changed.
func (h *Handler) lift(r *http.Request, l adminapi.Lift) (any, error) {
	e, what := engine.Of(h.config.Policy), strings.TrimSpace(l.What)
	if what == "" {
		return nil, jsonapi.BadRequest("what is missing; give the ID of a temporary rule or a ban, or a key")
	}
	h.catchUp(r.Context())
	action, change, temporary, bans := "lift", e.Lift, e.Temporaries(), e.Bans
	none := `nothing has that ID, and no ban or block is on that key alone; "stint lift" lists all that is in force`
	if l.Undo {
		var lifted []policy.Ban
		temporary, lifted = e.Lifted()
		action, change, bans = "undo lift", e.Restore, func() []policy.Ban { return lifted }
		none = "nothing with that ID or on that key was lifted in the last hour, or it would have ended by now"
	}
	reply := adminapi.Lifted{InForce: h.named(r.Context(), what, temporary, bans)}
	if len(reply.Temporary)+len(reply.Bans) == 0 {
		return nil, jsonapi.Errorf(http.StatusNotFound, "%s", none)
	}
	for _, t := range reply.Temporary {
		if err := change(r.Context(), t.ID); err != nil {
			return nil, err
		}
		h.logChange(r, action, "id", t.ID)
	}
	defer h.bans.forget()
	for _, b := range reply.Bans {
		if err := change(r.Context(), b.ID); err != nil {
			return nil, err
		}
		h.logChange(r, action, "rule", b.Rule, "key", b.Key)
	}
	if !l.Undo {
		reply.Notes = stillBlockedNotes(e, reply.InForce)
	}
	h.shareChange(r.Context(), &reply.Caveats)
	return reply, nil
}

// named picks what has an ID, or else the bans and blocks on a key.
func (h *Handler) named(ctx context.Context, what string, temporary []policy.Temporary, bans func() []policy.Ban) adminapi.InForce {
	found := nothingInForce()
	if i := slices.IndexFunc(temporary, func(t policy.Temporary) bool { return t.ID == what }); i >= 0 {
		found.Temporary = temporary[i : i+1]
		return found // with no search through the bans
	}
	// The key may be as it is listed or as a caller sends it.
	usage, _ := h.config.Policy.Usage(ctx, "", what, "") // an error leaves only the text as it was given
	isKey := func(rule, key string) bool {
		return key == what || slices.ContainsFunc(usage, func(u policy.Usage) bool { return u.Rule == rule && u.Key == key })
	}
	byAddress := matching(map[string]any{"ip": what}).Match
	for _, t := range temporary {
		if t.Action == engine.ActionBlock && (isKey(t.Rule, t.Key) || bytes.Equal(t.Match, byAddress)) {
			found.Temporary = append(found.Temporary, t)
		}
	}
	for _, b := range bans() {
		if b.ID == what || isKey(b.Rule, b.Key) {
			found.Bans = append(found.Bans, b)
		}
	}
	found.BanCount = len(found.Bans)
	return found
}
