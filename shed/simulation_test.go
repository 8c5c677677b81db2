//go:build !race

package shed_test

import (
	"testing"
	"time"

	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/testing/loadsim"
	"github.com/stint/stint/shed"
)

func gateWith(estimator func() shed.Estimator) loadsim.Maker {
	return func(clock func() time.Time) loadsim.Gate {
		return hidden.Of[loadsim.Gate](shed.New(shed.Config{Estimator: estimator(), Clock: clock}))
	}
}

// This is every kind of scenario at one size; bench/overload has the other sizes.
func TestTheDefaultMeetsItsTargetsInSimulation(t *testing.T) {
	matrix := loadsim.Matrix{Workers: []int{32}, Services: []time.Duration{50 * ms}, Requests: 40_000}
	for _, scenario := range matrix.Scenarios() {
		meetsTargets(t, scenario, 3)
	}
}

// With few workers, chance alone makes a caller look like a hog, or strangers like a clog.
func TestFavouredCallersAreServedByAFewWorkers(t *testing.T) {
	matrix := loadsim.Matrix{Workers: []int{4}, Services: []time.Duration{2 * time.Second}, Requests: 100_000}
	for _, scenario := range matrix.Scenarios() {
		if scenario.Favoured != nil {
			meetsTargets(t, scenario, 11)
		}
	}
}

func meetsTargets(t *testing.T, scenario loadsim.Scenario, seeds uint64) {
	t.Run(scenario.Group+"/"+scenario.Name, func(t *testing.T) {
		t.Parallel()
		var runs [][]loadsim.Result
		for seed := range seeds {
			runs = append(runs, loadsim.Run(scenario, gateWith(shed.Adaptive), seed))
		}
		for i, phase := range scenario.Phases {
			for _, miss := range scenario.Misses(phase, loadsim.Median(runs, i)) {
				t.Errorf("phase %d: %s", i+1, miss)
			}
		}
	})
}

func steady(workers int, load float64, length time.Duration) loadsim.Phase {
	return loadsim.Phase{Workers: workers, Service: loadsim.Uniform(50 * ms), Load: load, Settle: 10 * time.Second, Measure: length}
}

func TestALargeHealthyServiceIsNotRefused(t *testing.T) {
	for _, service := range []loadsim.Service{loadsim.Uniform(2 * time.Second), loadsim.Lognormal(2 * time.Second)} {
		at := func(load float64) loadsim.Phase {
			return loadsim.Phase{Workers: 2000, Service: service, Load: load, Measure: 40 * time.Second}
		}
		for name, phases := range map[string][]loadsim.Phase{"a cold start": {at(0.7)}, "a leap from 5%": {at(0.05), at(0.7)}} {
			if got := loadsim.Run(loadsim.Scenario{Phases: phases}, gateWith(shed.Adaptive), 1); got[len(got)-1].Refused > 0 {
				t.Errorf("%s, %s: %+v", name, service.Name, got)
			}
		}
	}
}

func TestAdmissionsAreSteadyUnderSteadyOverload(t *testing.T) {
	scenario := loadsim.Scenario{Phases: []loadsim.Phase{steady(32, 2, 2*time.Minute)}}
	seconds := loadsim.Trace(scenario, gateWith(shed.Adaptive), 1, time.Second)[10:]
	mean := 0.0
	for _, second := range seconds {
		mean += second.Goodput / float64(len(seconds))
	}
	for i, second := range seconds {
		if second.Goodput < 0.8*mean || second.Goodput > 1.2*mean {
			t.Errorf("second %d served %.2f of capacity, and the mean is %.2f", 10+i, second.Goodput, mean)
		}
	}
}

func TestTheOtherEstimatorsHoldALongOverload(t *testing.T) {
	scenario := loadsim.Scenario{Phases: []loadsim.Phase{steady(32, 0.5, 0), steady(32, 3, 2*time.Minute)}}
	for name, estimator := range map[string]func() shed.Estimator{
		"Vegas": shed.Vegas,
		"fixed": func() shed.Estimator { return shed.Fixed(40) },
	} {
		if misses := scenario.Misses(scenario.Phases[1], loadsim.Run(scenario, gateWith(estimator), 1)[1]); misses != nil {
			t.Errorf("%s: %v", name, misses)
		}
	}
}
