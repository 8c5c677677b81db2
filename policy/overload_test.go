package policy_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/breaker"
)

func TestAWaitInTheSheddersQueueIsNotASlowUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := load(t, "overload: {limit: 2}\nbreaker: {slow_after: 100ms}\nrules: []")
		var callers sync.WaitGroup
		for range 40 {
			callers.Go(func() {
				ticket := b.admit(call{})
				time.Sleep(20 * time.Millisecond)
				ticket.End(stint.Outcome{Status: 200})
			})
		}
		callers.Wait()
		equal(t, b.Shedder().Stats().Admitted, 40)
		equal(t, b.Breaker().Stats(), breaker.Stats{State: breaker.Closed})
	})
}

func TestAnOpenBreakerStopsTheQueueAndRefusesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := load(t, "overload: {limit: 2}\nbreaker: {min_calls: 1}\nrules: []")
		hung, failing := b.admit(call{}), b.admit(call{})
		queued := make(chan stint.Code)
		go func() { queued <- b.do(call{}).Code }()
		synctest.Wait()
		failing.End(stint.Outcome{Status: 500})
		equal(t, <-queued, stint.CodeBreakerOpen)

		time.Sleep(5 * time.Second)
		probe := b.admit(call{})
		probe.Watcher().Respond(stint.Response{Status: 500})
		equal(t, b.Shedder().Stats().InFlight, 2)
		equal(t, b.do(call{}).Code, stint.CodeBreakerOpen)

		probe.End(stint.Outcome{Status: 500})
		hung.End(stint.Outcome{Status: 504})
		equal(t, b.Shedder().Stats().InFlight, 0)
	})
}
