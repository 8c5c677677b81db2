package metered

import (
	"fmt"
	"strings"
	"time"
)

// A selection picks periods.
type selection struct {
	// No period that ends before endsAfter is picked.
	endsAfter time.Time
	// holds reports whether a row that starts at from is picked.
	holds func(from time.Time, p *Period) bool
	// previous says that only a key's last finished period is picked.
	previous bool
}

// mayHold allows for rows that start later than their period.
func (s selection) mayHold(p *Period) bool {
	return s.holds(p.From, p) || p.isMonth() && s.holds(p.To.Add(-1), p)
}

func parseSelection(text string, now time.Time) (selection, error) {
	const zones = 24 * time.Hour // more than any timezone is ahead of UTC
	holding := func(t time.Time) selection {
		return selection{endsAfter: t, holds: func(from time.Time, p *Period) bool { return !t.Before(from) && t.Before(p.To) }}
	}
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "", "current":
		return holding(now), nil
	case "previous":
		return selection{endsAfter: now.AddDate(0, 0, -367), previous: true, holds: func(_ time.Time, p *Period) bool {
			return !now.Before(p.To) && now.Before(p.Next)
		}}, nil
	case "all":
		return selection{holds: func(time.Time, *Period) bool { return true }}, nil
	}
	if t, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")); err == nil { // a URL turns an offset's + into a space
		return holding(t), nil
	}
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return selection{endsAfter: day.Add(-zones), holds: func(from time.Time, p *Period) bool {
			return wallClock(from).Before(day.AddDate(0, 0, 1)) && wallClock(p.To.Add(-1)).After(day)
		}}, nil
	}
	if month, err := time.Parse("2006-01", text); err == nil {
		return selection{endsAfter: month.Add(-zones), holds: func(from time.Time, _ *Period) bool {
			return from.Format("2006-01") == text
		}}, nil
	}
	return selection{}, queryError(fmt.Sprintf("period %.40q: use current, previous, all, a date such as 2030-01-17, or a month such as 2030-01", text))
}

// wallClock is the time that reads the same in UTC as t does in its own zone.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
