package storetest_test

import (
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/storetest"
)

// A store's whole conformance test. In a test file it would be func TestStore.
func ExampleRun() {
	testStore := func(t *testing.T) {
		storetest.Run(t, func(_ *testing.T, clock func() time.Time) stint.Store {
			return stint.NewMemoryStore(stint.MemoryConfig{Clock: clock})
		})
	}
	_ = testStore
}
