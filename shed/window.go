package shed

import (
	"math"
	"time"
)

// A window sums up a run of samples. Its times are in nanoseconds.
type window struct {
	ended, wasted float64
	sum, squares  float64 // of latency
	elapsed       float64
	occupancy     float64 // requests in flight × time
}

// add counts a sample that came a gap after the one before.
func (w *window) add(s Sample, gap time.Duration) {
	latency := float64(s.Latency)
	w.ended++
	if s.Wasted {
		w.wasted++
	}
	w.sum += latency
	w.squares += latency * latency
	w.elapsed += float64(gap)
	// None of the others need have been there all through a gap that is longer
	// than a request lasts.
	w.occupancy += float64(s.InFlight) * float64(min(gap, s.Latency))
}

func (w *window) merge(other window) {
	w.ended += other.ended
	w.wasted += other.wasted
	w.sum += other.sum
	w.squares += other.squares
	w.elapsed += other.elapsed
	w.occupancy += other.occupancy
}

// holds reports whether the window has n samples, and is not so brief that one
// pause of the machine would colour it all.
func (w *window) holds(n float64) bool {
	const brief, plenty = float64(50 * time.Millisecond), 2000
	return w.ended >= n && (w.elapsed >= brief || w.ended >= plenty)
}

func (w *window) served() float64     { return max(w.ended-w.wasted, 0.5) }
func (w *window) inFlight() float64   { return w.occupancy / max(w.elapsed, 1) }
func (w *window) throughput() float64 { return w.served() / max(w.elapsed, 1) }
func (w *window) mean() float64       { return w.sum / w.served() }

// scatter is the variance of latency over its mean squared: near 0 where all
// requests are alike, and about 2 for a typical long tail.
func (w *window) scatter() float64 {
	const most = 20
	return min(max(w.squares*w.ended/max(w.sum*w.sum, 1)-1, 0), most)
}

// latency blends two measures that agree in the long run. The mean of what
// ended is the steadier where requests are alike. With a long tail it lags, as
// the slow ones are still out, and Little's law does not.
func (w *window) latency() float64 {
	little := max(w.occupancy, 1) / w.served()
	return w.mean() * math.Pow(little/w.mean(), w.scatter()/(1+w.scatter()))
}
