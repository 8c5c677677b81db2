package admin_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stint/stint/admin"
)

func BenchmarkListBans(b *testing.B) {
	n := start(b, nil, banning, admin.Config{})
	for i := range 100_000 {
		if err := n.limiter.Store().Records("ban").Put(b.Context(), fmt.Sprintf("guests:10.%d.%d.%d", i%256, i/256%256, i>>16), "1", time.Hour); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		n.policy.Bans()
	}
}
