package metered

import (
	"context"
	"time"

	"github.com/stint/stint/internal/accounts/notices"
	"github.com/stint/stint/internal/core/quantity"
)

// notice raises a notice for each threshold that a key's total has reached. It reads the
// totals after they are added to, so the node that adds last sees the usage of all. A limit
// of 0, as for a plan that runs on top-ups, has no shares to reach.
func (m *Meter) notice(ctx context.Context, p part) error {
	id := p.Period.id()
	totals, err := m.get(ctx, usedTable+id, p.Keys...)
	if err != nil {
		return err
	}
	var reached []notices.Notice
	var keys []string
	for i, key := range p.Keys {
		for _, percent := range p.Period.Notify {
			if used := number(totals[i]); p.Limits[i] > 0 && notices.Reached(used, p.Limits[i], percent) {
				keys = append(keys, key)
				reached = append(reached, notices.Notice{
					Rule: p.Period.Rule, Key: shown(key), Threshold: percent,
					Used: quantity.AmountOf(used, p.Period.Money), Limit: quantity.AmountOf(p.Limits[i], p.Period.Money), Money: p.Period.Money,
					From: p.Period.From, To: p.Period.To, At: m.config.Now().UTC().Truncate(time.Second),
				})
			}
		}
	}
	if len(reached) == 0 {
		return nil
	}
	stored, err := m.get(ctx, termsTable+id, keys...)
	if err != nil {
		return err
	}
	for i := range reached {
		reached[i].From = decodeTerms(stored[i]).start(p.Period)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return notices.Raise(ctx, m.config.Ledger, noticedTable+id, reached)
}
