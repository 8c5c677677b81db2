package jobs

import (
	"time"

	"github.com/stint/stint"
)

// A Held is a cost that one key has paid under one rule, with what any node needs in order to settle it later.
// It is stored in a job's record, and travels in the decision API's tickets, so its names in JSON are short.
type Held struct {
	Rule    string `json:"r"`
	Key     []byte `json:"k"`
	Cost    int64  `json:"c"`
	Money   bool   `json:"$,omitempty"`
	Metered bool   `json:"m,omitempty"`

	// The rest is what a refund reads of the [stint.Verdict].
	At         int64         `json:"at"`
	Late       time.Duration `json:"late,omitempty"`
	ResetAfter time.Duration `json:"for"`
	Drawn      int64         `json:"top,omitempty"`
	Fallback   bool          `json:"alone,omitempty"`
	Over       bool          `json:"over,omitempty"` // it had no room, under a rule that does not refuse
}

// Hold takes an op that has been decided.
func Hold(op *stint.Op, rule string, money, metered bool) Held {
	v := &op.Verdict
	return Held{
		Rule: rule, Key: []byte(op.Key), Cost: op.Cost, Money: money, Metered: metered,
		At: v.At, Late: v.Late, ResetAfter: v.ResetAfter, Drawn: v.Drawn, Fallback: v.Fallback, Over: !v.Allowed,
	}
}

// Op is the decided op again, but for its limit and top-ups.
func (h *Held) Op() stint.Op {
	return stint.Op{
		Claim:   stint.Claim{Key: string(h.Key), Cost: h.Cost},
		Verdict: stint.Verdict{Allowed: !h.Over, At: h.At, Late: h.Late, ResetAfter: h.ResetAfter, Drawn: h.Drawn, Fallback: h.Fallback},
	}
}

// A Charge is a job's cost under one rule. Its Cost is what the limit has been charged so far.
type Charge struct {
	Held
	// Limit is the ID of the limit that took the reservation.
	Limit string `json:"limit"`
	// Billed is what metered usage has been charged.
	Billed int64 `json:"billed,omitempty"`
}
