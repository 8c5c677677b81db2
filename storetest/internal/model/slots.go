package model

import (
	"math/big"
	"time"
)

// Hint is the model's RetryAfter for a full concurrency limit. There is no true
// wait, so a store may give any that is above 0 and not [stint.Never].
const Hint = -time.Second

// slots is how many each holder has. Time does not free them.
type slots map[int64]int64

func (s slots) parts(limit, int64) *big.Int {
	var sum int64
	for _, held := range s {
		sum += held
	}
	return big.NewInt(sum)
}

func (s slots) spend(l limit, now, cost, holder int64) {
	s[holder] += min(cost, maxDebt-s.parts(l, now).Int64())
}

func (s slots) refund(_ limit, _, cost, _, holder int64) { s[holder] -= min(cost, s[holder]) }

func (s slots) span() (written, expires int64) { return 0, 0 }
