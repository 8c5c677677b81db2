package storetest_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/storetest"
)

// wrapped is a memory store with another Decide.
type wrapped struct {
	stint.Store
	decide decideFunc
}

func (w wrapped) Decide(ctx context.Context, ops []stint.Op) error {
	return w.decide(ctx, w.Store, ops)
}

func TestMemoryStore(t *testing.T) {
	var calls atomic.Int64
	storetest.Run(t, func(_ *testing.T, clock func() time.Time) stint.Store {
		return stint.NewMemoryStore(stint.MemoryConfig{Clock: clock})
	})
	if t.Failed() {
		return
	}
	// A limiter takes short cuts to a memory store that it can recognise.
	t.Run("Wrapped", func(t *testing.T) {
		storetest.Run(t, func(_ *testing.T, clock func() time.Time) stint.Store {
			return wrapped{stint.NewMemoryStore(stint.MemoryConfig{Clock: clock}), func(ctx context.Context, inner stint.Store, ops []stint.Op) error {
				calls.Add(1)
				return inner.Decide(ctx, ops)
			}}
		})
	})
	if t.Logf("%d calls", calls.Load()); calls.Load() >= 30_000 {
		t.Error("the suite makes more calls than its documentation says")
	}
}
