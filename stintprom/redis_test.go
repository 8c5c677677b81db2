package stintprom

import (
	"regexp"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/redisstore"
)

func TestRedisGoingDown(t *testing.T) {
	server := redistest.Start(t)
	lim, scrape := watch(t, redisstore.New(server.Client(), redisstore.Config{}), Config{})
	testkit.Eventually(t, "a call to be timed", func() bool {
		allow(t, lim, "a")
		return regexp.MustCompile(`(?s)duration_seconds_count [1-9].*stint_store_call_duration_seconds_count [1-9].*stint_store_up 1`).MatchString(scrape())
	})
	server.Kill()
	testkit.Eventually(t, "the metrics to show it", func() bool {
		allow(t, lim, "b")
		return regexp.MustCompile(`(?s)fallback_decisions_total [1-9].*stint_store_up 0`).MatchString(scrape())
	})
}

// A failingStore has had failed calls. A real one may have none in an outage, if its heartbeat finds that out first.
type failingStore struct{ *stint.MemoryStore }

func (failingStore) Health() (down bool, nodes int, calls, failures uint64, callTime time.Duration, lastErr error) {
	return true, 2, 7, 3, time.Second, nil
}

func TestFailedCallsAreCounted(t *testing.T) {
	_, scrape := watch(t, failingStore{stint.NewMemoryStore(stint.MemoryConfig{})}, Config{})
	expect(t, scrape(), "stint_store_call_failures_total 3", "stint_store_call_duration_seconds_count 7", "stint_store_nodes 2", "stint_store_up 0")
}
