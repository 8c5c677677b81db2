package model

import (
	"math/big"

	"github.com/stint/stint"
)

// limit is a limit's settings as integers.
//
// Usage is counted in parts, of which a unit has as many as the period has
// ticks. A bucket then drains count parts a tick, and nothing is ever rounded.
type limit struct {
	stint.LimitConfig
	count, period, capacity int64
}

func limitOf(of stint.Limit) limit {
	c := of.Config()
	l := limit{LimitConfig: c, count: c.Rate.Count, period: c.Rate.Period.Microseconds(), capacity: c.Rate.Count}
	switch c.Algorithm {
	case stint.AlgorithmTokenBucket, stint.AlgorithmGCRA:
		l.capacity = c.Burst
	case stint.AlgorithmLeakyBucket:
		l.capacity = 1
	case stint.AlgorithmConcurrency:
		l.period = 1
	default:
	}
	return l
}

// fits reports whether cost passes on top of used parts.
func (l limit) fits(used *big.Int, cost int64) bool {
	if l.Algorithm == stint.AlgorithmLeakyBucket {
		return used.Sign() == 0 && cost <= stint.MaxCount
	}
	return add(used, l.parts(cost)).Cmp(l.parts(l.capacity)) <= 0
}

func (l limit) parts(units int64) *big.Int { return mul(units, l.period) }

// units rounds parts up.
func (l limit) units(parts *big.Int) int64 { return divUp(parts, l.period) }

func mul(a, b int64) *big.Int    { return new(big.Int).Mul(big.NewInt(a), big.NewInt(b)) }
func add(a, b *big.Int) *big.Int { return new(big.Int).Add(a, b) }
func sub(a, b *big.Int) *big.Int { return new(big.Int).Sub(a, b) }

func div(a *big.Int, b int64) int64   { return new(big.Int).Div(a, big.NewInt(b)).Int64() }
func divUp(a *big.Int, b int64) int64 { return div(add(a, big.NewInt(b-1)), b) }

func least(a, b *big.Int) *big.Int {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}
