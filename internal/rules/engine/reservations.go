package engine

import (
	"context"
	"slices"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/accounts/jobs"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/rule"
)

// A Reservation is what another node needs in order to settle one cost of a ticket, under the limit that took it.
// It travels in the ticket as JSON, so its names are short.
type Reservation struct {
	jobs.Held

	Count      int64         `json:"n"`
	Period     time.Duration `json:"p"`
	Calendar   bool          `json:"cal,omitempty"`
	Burst      int64         `json:"b,omitempty"`
	BillingDay uint8         `json:"day,omitempty"`
	Unlimited  bool          `json:"all,omitempty"`

	Short *rule.ShortPeriod `json:"short,omitempty"`

	Estimated bool   `json:"est,omitempty"` // from a request to a model
	Model     string `json:"model,omitempty"`

	// Owed is the true cost. Only [Unsettled.BillOwed] sets it.
	Owed int64 `json:"owed,omitempty"`
}

func (c *claim) held(op *stint.Op) jobs.Held {
	return jobs.Hold(op, c.rule.Name, c.rule.Money, c.metered)
}

// Unsettled is the costs that an open ticket has yet to settle. It is valid until the ticket ends.
type Unsettled struct{ a *admission }

// UnsettledOf takes a ticket from [Engine.Decide] or [Engine.Resume].
func UnsettledOf(t *stint.Ticket) Unsettled {
	w, _ := t.Hold.(*watching)
	return Unsettled{(*admission)(w)}
}

// Reservations is nil if there are none, or if one was made while the store was down, so that only this node has it.
func (u Unsettled) Reservations() []Reservation { return u.list(nil) }

// BillOwed puts a ticket's true costs on the meter, and returns its reservations with those costs. It is for
// a ticket that another node may have settled too. Disown the ticket next, and call [Engine.SettleBilled]
// or [Engine.Unbill] once that is known.
func (u Unsettled) BillOwed(outcome stint.Outcome) []Reservation {
	return u.list(func(op *stint.Op, c *claim) int64 {
		owed := u.a.owed(op, c, outcome)
		if c.metered {
			u.a.record(op, c, owed)
		}
		return owed
	})
}

func (u Unsettled) list(owes func(*stint.Op, *claim) int64) (list []Reservation) {
	for i := 0; u.a != nil && i < u.a.spent; i++ {
		op, c := &u.a.ops[i], &u.a.claims[i]
		if !awaitsEnd(op, c) || op.Mode == stint.Peek {
			continue
		}
		if op.Verdict.Fallback {
			return nil
		}
		var owed int64
		if owes != nil {
			owed = owes(op, c) // which also learns the model
		}
		config := op.Limit.Config()
		list = append(list, Reservation{
			Held:  c.held(op),
			Count: config.Rate.Count, Period: config.Rate.Period, Calendar: config.Rate.Calendar,
			Burst: config.Burst, BillingDay: c.billingDay, Short: c.short, Unlimited: c.unlimited,
			Estimated: u.a.meter != nil, Model: c.model, Owed: owed,
		})
	}
	return list
}

// Disown leaves the costs to another node. The ticket's end then only frees its slots.
func (u Unsettled) Disown() {
	if u.a != nil {
		u.a.recorded = false
		for i := range u.a.claims {
			c := &u.a.claims[i]
			c.inJob = c.rule.Cost.Kind != rule.Slot
		}
	}
}

// Bill puts the reservations on the meter, or with a sign of -1 takes them off. It is for a ticket that its node gave up on.
func (u Unsettled) Bill(sign int64) {
	for i := range u.a.spent {
		if op, c := &u.a.ops[i], &u.a.claims[i]; c.metered {
			u.a.record(op, c, sign*op.Cost)
		}
	}
}

// SettleBilled charges or refunds the limits for reservations from [Unsettled.BillOwed].
func (e *Engine) SettleBilled(ctx context.Context, list []Reservation) {
	for i, r := range list {
		t := e.Resume(ctx, list[i:i+1])
		UnsettledOf(&t).a.recorded = false
		// Unreached is the one outcome that refunds every kind of cost, a fixed one too.
		t.End(stint.Outcome{Cost: r.Owed, HasCost: true, Money: r.Owed, HasMoney: true, Unreached: r.Owed == 0})
	}
}

// Unbill takes reservations from [Unsettled.BillOwed] off the meter again.
func (e *Engine) Unbill(ctx context.Context, list []Reservation) {
	billed := slices.Clone(list)
	for i := range billed {
		billed[i].Cost = billed[i].Owed
	}
	e.BillReserved(ctx, billed, -1)
}

// BillReserved is [Unsettled.Bill] for a ticket that is no longer open. It changes no limit.
func (e *Engine) BillReserved(ctx context.Context, list []Reservation, sign int64) {
	t := e.Resume(ctx, list)
	unsettled := UnsettledOf(&t)
	unsettled.Bill(sign)
	unsettled.Disown()
	t.End(stint.Outcome{Unseen: true})
}

// Resume makes a ticket of another node's reservations. It leaves out any whose rule has gone, or no longer fits.
func (e *Engine) Resume(ctx context.Context, list []Reservation) stint.Ticket {
	a := e.begin()
	for _, held := range list {
		r, key := a.policy.Named[held.Rule], string(held.Key)
		if r == nil || !r.Settles() || r.Base.Unlimited || r.Money != held.Money || held.Unlimited && r.Meter == nil {
			continue
		}
		op := held.Op()
		if held.Unlimited {
			op.Limit = r.Meter.Unlimited
		} else {
			config := r.Base.Limit.Config()
			config.Burst = held.Burst
			op.Limit = rule.WithRate(config, stint.Rate{Count: held.Count, Period: held.Period, Calendar: held.Calendar, Money: held.Money})
			op.TopUps = e.topUpsOf(ctx, r, key)
		}
		if op.Limit = r.OnBillingDay(op.Limit, int(held.BillingDay)); op.Limit.Err() != nil {
			continue
		}
		if held.Estimated && a.meter == nil {
			a.meter = llmusage.NewMeter(llmusage.Estimate{})
		}
		a.ops = append(a.ops, op)
		a.claims = append(a.claims, claim{
			rule: r, over: r.Over, metered: held.Metered && r.Meter != nil && e.meter != nil,
			unlimited: held.Unlimited, billingDay: held.BillingDay, short: held.Short, model: held.Model,
		})
	}
	a.spent, a.recorded = len(a.ops), true
	if e.events.Observed() {
		a.ctx = context.WithoutCancel(ctx)
	}
	return stint.Ticket{Decision: stint.Decision{Allowed: true}, Hold: (*watching)(a)}
}
