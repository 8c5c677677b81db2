//go:build !race

package isolation

import (
	"flag"
	"fmt"
	"strings"
	"testing"
)

var (
	first = flag.Uint64("first", 0, "the first seed")
	seeds = flag.Uint64("seeds", 60, "how many seeds to try")
	only  = flag.String("only", "", "keep to the stories whose policy has this text")
)

func TestOneCallerOrRouteCannotHurtTheOthers(t *testing.T) {
	var all []uint64
	if *first == 0 {
		all = []uint64{3411, 5702} // these have failed
	}
	for seed := *first; seed < *first+*seeds; seed++ {
		all = append(all, seed)
	}
	for _, seed := range all {
		s := drawStory(seed)
		if !strings.Contains(s.Policy, *only) {
			continue
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			calm, troubled := s.play(t, seed, false), s.play(t, seed, true)
			if 10*calm.Served < 9*calm.Sent || calm.Sent != troubled.Sent || calm.Sent == 0 || troubled.Troubles == 0 {
				t.Fatalf("the story shows nothing: %+v, and %+v with trouble, in %#v", calm, troubled, s)
			}
			// The gates' hash seeds, and the order of what happens at one instant, differ from run
			// to run. So a story that misses is judged by the median of five runs.
			misses := func() bool { return 100*troubled.Served < 99*calm.Served }
			if !misses() {
				return
			}
			missed, example := 1, troubled
			for range 4 {
				if troubled = s.play(t, seed, true); misses() {
					missed++
				}
			}
			if missed >= 3 {
				t.Errorf("%d of 5 runs missed; one served %d, down from %d; refused by %v in %+v", missed, example.Served, calm.Served, example.Refusals, s)
			}
		})
	}
}
