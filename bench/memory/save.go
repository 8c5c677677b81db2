package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/bench/internal/compare"
)

// save finds the slowest decision while a million keys are being saved, over all rounds.
func save() {
	store := stint.NewMemoryStore(stint.MemoryConfig{})
	lim, limit := stint.New(stint.Config{Store: store}), stint.TokenBucket("user", stint.PerHour(perHour), burst)
	defer lim.Close()
	keys := makeKeys(1_000_000, "user-")
	allow := func(key string) { compare.Must(failure(lim.Allow(context.Background(), limit.For(key).Times(100)))) }
	for _, key := range keys {
		allow(key)
	}
	var slowest, saving time.Duration
	for range *rounds {
		runtime.GC()
		saved, began := make(chan error, 1), time.Now()
		go func() { saved <- store.Save(io.Discard) }()
		for i := 0; len(saved) == 0; i++ {
			start := time.Now()
			allow(keys[i%len(keys)])
			slowest = max(slowest, time.Since(start))
		}
		compare.Must(<-saved)
		saving = max(saving, time.Since(began))
	}
	measured := fmt.Sprintf("%v, in saves of up to %v", slowest.Round(time.Microsecond), saving.Round(time.Millisecond))
	compare.Target("slowest decision while saving a million keys", measured, "at most 5ms", slowest <= 5*time.Millisecond)
}
