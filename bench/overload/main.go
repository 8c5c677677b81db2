// Overload sets the shedder beside its peers: for speed, over loopback, and in a
// simulation of every scenario. It draws the plots of docs/overload.md.
//
//	go -C bench run ./overload [-plots DIR] [-only TEXT] [-alone] [-cgroup DIR] [speed] [gateway] [cpu] [plots] [stories] [matrix]
package main

import (
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/internal/testing/testkit"
)

var (
	plots = flag.String("plots", "", "the folder to draw in (default: the repository's docs)")
	only  = flag.String("only", "", "keep the stories or the matrix to those that have this text in their name")
	alone = flag.Bool("alone", false, "leave the peers out of the stories and the matrix")
	group = flag.String("cgroup", "", "the folder of a cgroup with a CPU quota, for the CPU-bound service to join")
	serve = flag.String("serve-cpu", "", "be the CPU-bound service, on this address")
)

func main() {
	flag.Parse()
	if *serve != "" {
		serveCPU(*serve)
		return
	}
	compare.InTest("overload", func(test *testing.T) { // the peers read the real clock
		compare.Run(func(t *compare.T) { run(t, test) })
	})
}

func run(t *compare.T, test *testing.T) {
	if *plots == "" {
		*plots = filepath.Join(testkit.Root(t), "docs")
	}
	parts := compare.Choose(strings.Join(flag.Args(), ","), "speed", "gateway", "cpu", "plots", "stories", "matrix")
	if *alone {
		if slices.Contains(parts, "plots") {
			t.Fatalf("the plots need the peers; name the other parts, as in -alone stories matrix")
		}
		rivals = rivals[:1]
	}
	for _, part := range parts {
		switch part {
		case "speed":
			speed()
		case "gateway":
			gateway(t)
		case "cpu":
			cpuBound(t, *group)
		case "plots":
			timelines(test, *plots)
		case "stories":
			stories(test, *only)
		case "matrix":
			matrix(test, *only)
		}
	}
}
