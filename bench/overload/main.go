// Overload sets the shedder beside its peers: for speed, in a simulation of every
// scenario, and over loopback. It draws the plots of docs/overload.md.
//
//	go -C bench run ./overload [-plots DIR] [-only TEXT] [speed] [matrix] [plots] [gateway] [cpu]
package main

import (
	"flag"
	"path/filepath"
	"slices"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/internal/testkit"
)

func main() {
	plots := flag.String("plots", "", "the folder to draw in (default: the repository's docs)")
	only := flag.String("only", "", "keep the matrix to the scenarios that have this text in their name")
	serve := flag.String("serve-cpu", "", "be the CPU-bound service, on this address")
	flag.Parse()
	if *serve != "" {
		serveCPU(*serve)
		return
	}
	compare.Run(func(t *compare.T) {
		if *plots == "" {
			*plots = filepath.Join(testkit.Root(t), "docs")
		}
		parts := map[string]func(){
			"speed":   speed,
			"matrix":  func() { matrix(t, *only) },
			"plots":   func() { timelines(*plots) },
			"gateway": func() { gateway(t) },
			"cpu":     func() { cpuBound(t) },
		}
		all := []string{"speed", "gateway", "cpu", "plots", "matrix"}
		names := flag.Args()
		if len(names) == 0 {
			names = all
		}
		for _, name := range names {
			if !slices.Contains(all, name) {
				t.Fatalf("there is no part %q; use any of %v", name, all)
			}
		}
		for _, name := range names {
			parts[name]()
		}
	})
}
