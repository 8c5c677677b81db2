package tally

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Buckets are a quarter of a doubling wide, from 1 ns to 2^40 ns (18 minutes).
const (
	subBits = 2
	maxBits = 40
	buckets = (maxBits - subBits + 1) << subBits
)

// A Histogram counts durations with no lock. Its zero value is ready.
type Histogram struct {
	counts [buckets]atomic.Uint64
	sum    atomic.Int64
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	d = min(max(d, 0), 1<<maxBits-1)
	shift := max(bits.Len64(uint64(d))-subBits-1, 0)
	h.counts[shift<<subBits+int(d>>shift)].Add(1)
	h.sum.Add(int64(d))
}

// lowerBound is the least duration in a bucket.
func lowerBound(bucket int) time.Duration {
	shift := max(bucket>>subBits-1, 0)
	return time.Duration(bucket-shift<<subBits) << shift
}

// Read copies the counts.
func (h *Histogram) Read() (d Distribution) {
	h.addTo(&d)
	return d
}

// addTo adds the counts to d, and returns their total.
func (h *Histogram) addTo(d *Distribution) (total uint64) {
	d.Sum += time.Duration(h.sum.Load())
	for i := range h.counts {
		n := h.counts[i].Load()
		d.counts[i] += n
		total += n
	}
	return total
}

// A Distribution is a histogram at one time.
type Distribution struct {
	counts [buckets]uint64
	Sum    time.Duration
}

// Since is what was added after earlier was read.
func (d *Distribution) Since(earlier *Distribution) *Distribution {
	diff := &Distribution{Sum: d.Sum - earlier.Sum}
	for i := range d.counts {
		diff.counts[i] = d.counts[i] - earlier.counts[i]
	}
	return diff
}

// Count is how many durations there are.
func (d *Distribution) Count() uint64 { return d.Below(1 << maxBits) }

// Below counts the durations under limit. It is exact where limit is a power of two.
func (d *Distribution) Below(limit time.Duration) uint64 {
	var n uint64
	for i := 0; i < buckets && lowerBound(i+1) <= limit; i++ {
		n += d.counts[i]
	}
	return n
}

// Quantile estimates the duration that the share q of them are under, to within
// a quarter. It is 0 if there are none.
func (d *Distribution) Quantile(q float64) time.Duration {
	rank := q * float64(d.Count())
	for i, n := range d.counts {
		if n > 0 && rank <= float64(n) {
			return lowerBound(i) + time.Duration(float64(lowerBound(i+1)-lowerBound(i))*rank/float64(n))
		}
		rank -= float64(n)
	}
	return 0
}
