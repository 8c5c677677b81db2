package soak

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// The decision API takes 64 keys at a time, which makes ten million affordable.
func TestTenMillionKeysFitIn512MB(t *testing.T) {
	skipUnlessSoaking(t)
	const keys, batch, limit = 10_000_000, 64, 512 * megabyte
	for _, algorithm := range []string{"token-bucket", "sliding-log"} { // a key in one slot, and one with a list
		t.Run(algorithm, func(t *testing.T) {
			n := startNode(t, `rules: [{name: r, by: "header:Key", rate: 10/24h, algorithm: `+algorithm+`}]`, "--decide")
			allowed := func(question string) bool {
				status, answer := n.post("/v1/allow", question)
				if status != 200 {
					t.Fatalf("%d %s", status, answer)
				}
				return strings.HasPrefix(answer, `{"allowed":true`)
			}
			const offender = `{"rules": [{"rule": "r", "key": "offender", "cost": %d}]}`
			if !allowed(fmt.Sprintf(offender, 10)) {
				t.Fatal("a fresh key was refused")
			}
			// The offender sends nothing during the flood, so only its usage can keep it in the table.
			start := time.Now()
			for key := 0; key < keys; {
				question := []byte(`{"rules":[`)
				for range batch {
					question = fmt.Appendf(question, `{"rule":"r","key":%d},`, key)
					key++
				}
				if !allowed(string(question[:len(question)-1]) + "]}") {
					t.Fatalf("a fresh key was refused, near number %d", key)
				}
			}
			check := func(when string) {
				if allowed(fmt.Sprintf(offender, 1)) {
					t.Errorf("%s, the exhausted key is admitted", when)
				}
				time.Sleep(5 * time.Second) // for a save of the full table
				m, peak := n.metrics(), n.peakMemory()
				figure(t, "%s: %.0f keys held, %.0f evicted, peak resident memory %.0f MB", when, m.get("stint_keys"), m.get("stint_keys_evicted_total"), peak/megabyte)
				if peak > limit || m.get("stint_keys") < 0.99*m.get("stint_max_keys") {
					t.Errorf("%s, want a full table in %.0f MB", when, limit/megabyte)
				}
			}
			check(fmt.Sprint("after a flood of ", time.Since(start).Round(time.Second)))
			n.restart()
			check("after a restart")
		})
	}
}
