package shed

import (
	"math"
	"time"
)

// A window sums up a run of samples. Its times are in nanoseconds.
type window struct {
	ended, wasted float64
	heldBack      float64
	plain, logs   sums // of latency, and of its logarithm
	elapsed       float64
	occupancy     float64 // requests in flight × time
}

type sums struct{ values, squares float64 }

func (s sums) plus(t sums) sums { return sums{s.values + t.values, s.squares + t.squares} }

func (s sums) variance(n float64) float64 { return max(s.squares/n-s.values*s.values/(n*n), 0) }

func (w *window) add(s Sample) {
	latency := float64(max(s.Latency, 1))
	log := s.logLatency
	if log == 0 {
		log = math.Log(latency)
	}
	w.ended++
	if s.Wasted {
		w.wasted++
	}
	if s.heldBack {
		w.heldBack++
	}
	w.plain = w.plain.plus(sums{latency, latency * latency})
	w.logs = w.logs.plus(sums{log, log * log})
	w.elapsed += float64(s.Gap)
	// A gap that is longer than a request lasts was partly idle.
	w.occupancy += float64(s.InFlight) * min(float64(s.Gap), latency)
}

func (w *window) merge(other window) {
	w.ended += other.ended
	w.wasted += other.wasted
	w.heldBack += other.heldBack
	w.plain = w.plain.plus(other.plain)
	w.logs = w.logs.plus(other.logs)
	w.elapsed += other.elapsed
	w.occupancy += other.occupancy
}

// hasEnough reports whether the window has n samples, and is long enough that one pause of the
// machine cannot distort them all.
func (w *window) hasEnough(n float64) bool {
	const brief, plenty = float64(50 * time.Millisecond), 2000
	return w.ended >= n && (w.elapsed >= brief || w.ended >= plenty)
}

// mostlyWasted reports whether over 90% of requests timed out or lost their caller. A smaller
// share can be normal, as with a search box that cancels on each key.
func (w *window) mostlyWasted() bool { return w.wasted > 0.9*w.ended }

func (w *window) served() float64     { return max(w.ended-w.wasted, 0.5) }
func (w *window) inFlight() float64   { return w.occupancy / max(w.elapsed, 1) }
func (w *window) throughput() float64 { return w.served() / max(w.elapsed, 1) }

// meanDuration is the mean time in flight.
func (w *window) meanDuration() float64 { return w.plain.values / w.ended }

// mean is the time in flight for each request that was served.
func (w *window) mean() float64 { return w.plain.values / w.served() }

// scatter is the variance of latency over its mean squared: near 0 where all
// requests are alike, and about 2 for a typical long tail. It is capped, so that
// a few long polls cannot make windows endless.
func (w *window) scatter() float64 {
	return min(w.plain.variance(w.ended)/(w.meanDuration()*w.meanDuration()), 20)
}

// latency blends two estimates that agree in the long run: the mean of the requests that ended,
// and Little's law. The mean is steadier where requests are alike. With a long tail it lags,
// because the slow requests have not ended yet, so Little's law gets more weight.
func (w *window) latency() float64 {
	little := max(w.occupancy, 1) / w.served()
	return w.mean() * math.Pow(little/w.mean(), w.scatter()/(1+w.scatter()))
}

// typical is the logarithm of the geometric mean of latency. Queueing delays the many fast
// requests too, so it shows here even when a few slow requests dominate the plain mean.
func (w *window) typical() float64 { return w.logs.values / w.ended }

// noise is the relative variance of the steadier of the two means.
func (w *window) noise() float64 { return min(w.scatter(), w.logs.variance(w.ended)) }

// riseFrom is the logarithm of how much latency grew, as far as both means agree.
func (w *window) riseFrom(other *window) float64 {
	return min(math.Log(w.latency()/other.latency()), w.typical()-other.typical())
}

// surelySlowerThan reports whether typical latency is higher by more than chance explains.
func (w *window) surelySlowerThan(other *window) bool {
	return w.typical()-other.typical() > 1.5*math.Sqrt(w.noise()/w.ended+other.noise()/other.ended)
}

// surelyServesMoreThan reports whether throughput is higher by far more than chance explains.
func (w *window) surelyServesMoreThan(other *window) bool {
	chance := math.Sqrt(max(w.scatter(), other.scatter(), 1) * (1/w.ended + 1/other.ended))
	return math.Log(w.throughput()/other.throughput()) > 0.15+3*chance
}
