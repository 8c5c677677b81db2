package console

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/policy"
)

// Preview prints what a temporary rule would do, and changes nothing.
func (c *Console) Preview(ctx context.Context, t adminapi.Impose) error {
	var preview adminapi.Preview
	if err := c.Client.Post(ctx, "preview", t, &preview); err != nil {
		return err
	}
	return c.print(preview, func(p *page) {
		p.preview(&preview)
		p.Line("\nNothing has changed. Without --dry-run, this would %s %s until %s.", preview.Action, describe(preview.Temporary), localTime(preview.Expires))
	})
}

// Impose says what a temporary rule will do, adds it, and prints how to lift it.
// If the rule would hold back most callers, it asks first.
func (c *Console) Impose(ctx context.Context, t adminapi.Impose) error {
	confirm := c.Client.Confirm
	var preview adminapi.Preview
	switch err := c.Client.Post(ctx, "preview", t, &preview); {
	case errors.Is(err, policy.ErrNotFound): // a server of an older release has no preview; for a wrong rule, the next call fails too
	case err != nil:
		return err
	case !c.JSON:
		var p page
		p.preview(&preview)
		p.Gap()
		if err := p.Print(c.Out); err != nil {
			return err
		}
	}
	if preview.Warning == adminapi.MeetsMostCallers && t.Action != "exempt" && confirm != nil && !confirm("This holds back most callers.") {
		return errors.New("nothing has changed")
	}
	imposed := struct {
		adminapi.Imposed
		Preview adminapi.Preview `json:"preview,omitzero"`
	}{Preview: preview}
	if err := c.Client.Post(ctx, "temporary", t, &imposed); err != nil {
		return err
	}
	return c.print(imposed, func(p *page) {
		p.measures(&adminapi.InForce{Temporary: []policy.Temporary{imposed.Temporary}})
		p.Line("\nTo end it sooner: stint lift %s", imposed.ID)
		p.notes(slices.DeleteFunc(imposed.Notes, func(note string) bool { return slices.Contains(preview.Notes, note) }))
	})
}

// Measures prints the temporary rules, and up to n bans.
func (c *Console) Measures(ctx context.Context, n int) error {
	var all adminapi.InForce
	if err := c.Client.Get(ctx, "temporary?n="+strconv.Itoa(n), &all); err != nil {
		return err
	}
	return c.print(all, func(p *page) { p.measures(&all) })
}

// Lift ends a temporary rule or a ban by its ID, or the bans and blocks on a key; or undoes that.
func (c *Console) Lift(ctx context.Context, lift adminapi.Lift) error {
	var lifted adminapi.Lifted
	if err := c.Client.Post(ctx, "lift", lift, &lifted); err != nil {
		return err
	}
	done := "Lifted"
	if lift.Undo {
		done = "Restored"
	}
	return c.print(lifted, func(p *page) {
		for _, t := range lifted.Temporary {
			p.Line("%s: %s %s", done, t.Action, describe(t))
		}
		for _, b := range lifted.Bans {
			p.Line("%s: the ban on %s by rule %s", done, b.Key, b.Rule)
		}
		p.notes(lifted.Notes)
		if !lift.Undo {
			p.Line("To undo this within an hour, run the same command with --undo.")
		}
	})
}

func (p *page) preview(preview *adminapi.Preview) {
	p.Line("%s", preview.Summary)
	p.notes(preview.Notes)
}

func (p *page) notes(notes []string) {
	for _, note := range notes {
		p.Line("! %s", note)
	}
}

func (p *page) measures(m *adminapi.InForce) {
	if len(m.Temporary)+m.BanCount == 0 {
		p.Line("Nothing is blocked, limited, exempted, shadowed or banned.")
		return
	}
	p.Row("ID", "ACTION", "UNTIL", "WHAT", "NOTE")
	for _, t := range m.Temporary {
		cells := []any{t.ID, t.Action, localTime(t.Expires), describe(t)}
		if t.Note != "" {
			cells = append(cells, t.Note)
		}
		p.Row(cells...)
	}
	for _, b := range m.Bans {
		p.Row(b.ID, "ban", localTime(b.Expires), b.Key+" under rule "+b.Rule)
	}
	if m.BanCount > len(m.Bans) {
		p.Line("\nThese are %s of %s bans. -n lists more, and \"stint usage KEY\" checks one.", quantity.Commas(len(m.Bans)), quantity.Commas(m.BanCount))
	}
}

// htmlEscapes undoes the escapes that Go's JSON adds for the sake of web pages. The
// first pair steps over an escaped backslash.
var htmlEscapes = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

func describe(t policy.Temporary) string {
	var what string
	switch {
	case len(t.Match) > 0:
		what = htmlEscapes.Replace(string(t.Match))
	case t.Key != "":
		what = t.Key + " under rule " + t.Rule
	case t.Rule != "":
		what = "rule " + t.Rule
	default:
		what = "every rule"
	}
	if t.Rate != "" {
		what += " to " + t.Rate + " by " + cmp.Or(words.List(t.By, "and"), "ip")
	}
	return what
}
