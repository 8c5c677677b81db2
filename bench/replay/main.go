// Command replay times "stint replay" against an awk tally of the addresses in
// the same log, and checks that its memory does not follow the log's length.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/internal/testing/testkit"
)

var (
	lines  = flag.Int("lines", 2_000_000, "the length of the log")
	rounds = flag.Int("rounds", 3, "runs of each program, whose median is shown")
	only   = flag.String("generate", "", "only write the log, to this file")
)

const (
	tally  = `{ n[$1]++ } END { for (a in n) k++; print NR, k }`
	policy = "rules: [{name: per-ip, by: ip, rate: 100/min}]\n"
)

func main() {
	flag.Parse()
	if *only != "" {
		generate(*only, *lines)
		return
	}
	compare.Run(func(t *compare.T) {
		stint, awk, dir := testkit.Binary(t), testkit.Program(t, "awk"), t.TempDir()
		config, long, short := filepath.Join(dir, "stint.yaml"), filepath.Join(dir, "long.log"), filepath.Join(dir, "short.log")
		compare.Must(os.WriteFile(config, []byte(policy), 0o600))
		compareFormats(t, stint, config, *lines/20)
		generate(long, *lines)
		generate(short, *lines/10)

		runs := compare.InTurns(*rounds,
			func() result { return run(stint, "replay", "--json", "--config", config, long) },
			func() result { return run(awk, tally, long) },
		)
		ours, theirs := medians(runs[0]), medians(runs[1])
		tenth := run(stint, "replay", "--json", "--config", config, short)

		var report struct{ Requests, Refused, Callers int }
		compare.Must(json.Unmarshal(ours.output, &report))
		if got, want := fmt.Sprint(report.Requests, report.Callers), strings.TrimSpace(string(theirs.output)); got != want {
			t.Fatalf("replay counted requests and callers as %s, and awk as %s", got, want)
		}

		awkName, err := filepath.EvalSymlinks(awk)
		compare.Must(err)
		table := compare.NewTable("program", "lines", "seconds", "CPU seconds", "peak MB")
		table.Row("stint replay", float64(*lines), ours.wall, ours.cpu, ours.megabytes)
		table.Row(filepath.Base(awkName)+" tally", float64(*lines), theirs.wall, theirs.cpu, theirs.megabytes)
		table.Row("stint replay", float64(*lines/10), tenth.wall, tenth.cpu, tenth.megabytes)
		table.Print(fmt.Sprintf("Replay of a combined log: %s callers, %s requests refused",
			compare.Number(float64(report.Callers)), compare.Number(float64(report.Refused))))
		ratio, growth := ours.wall/theirs.wall, ours.megabytes/tenth.megabytes
		compare.Target("replay's time over awk's", compare.Times(ratio), "at most 3×", ratio <= 3)
		compare.Target("replay's memory on ten times the lines", compare.Times(growth), "at most 1.5×", growth <= 1.5)
	})
}

type result struct {
	output               []byte
	wall, cpu, megabytes float64
}

// medians has the first run's output.
func medians(runs []result) result {
	return result{
		runs[0].output,
		compare.MedianOf(runs, func(r result) float64 { return r.wall }),
		compare.MedianOf(runs, func(r result) float64 { return r.cpu }),
		compare.MedianOf(runs, func(r result) float64 { return r.megabytes }),
	}
}

func run(program string, args ...string) result {
	cmd := exec.Command(program, args...)
	start := time.Now()
	output, err := cmd.Output()
	compare.Must(err)
	state := cmd.ProcessState
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS != "darwin" { // which counts bytes, where the rest count KiB
		peak *= 1024
	}
	return result{output, time.Since(start).Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), peak / 1e6}
}

// generate writes 100 requests a second from up to 100,000 addresses, a few of
// them far busier than the rest. One line in ten is up to 3 seconds out of order.
func generate(path string, lines int) {
	file, err := os.Create(path)
	compare.Must(err)
	w := bufio.NewWriterSize(file, 1<<20)
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // the same log each time
	callers := rand.NewZipf(random, 1.1, 8, 99_999)
	paths := []string{"/api/v1/items/", "/api/v1/search?q=", "/static/img/", "/users/"}
	agents := []string{"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", "curl/8.5.0", "python-requests/2.32.3"}
	stamps := map[int]string{}
	for i := range lines {
		second := 1_740_000_000 + i/100
		if random.IntN(10) == 0 {
			second -= random.IntN(4)
		}
		if stamps[second] == "" {
			stamps[second] = time.Unix(int64(second), 0).UTC().Format("02/Jan/2006:15:04:05 -0700")
			delete(stamps, second-10)
		}
		caller := callers.Uint64()
		fmt.Fprintf(w, "198.%d.%d.%d - - [%s] \"GET %s%d HTTP/1.1\" 200 %d \"-\" \"%s\"\n", 18+caller>>16, caller>>8&255, caller&255,
			stamps[second], paths[random.IntN(len(paths))], random.IntN(100_000), random.IntN(20_000), agents[caller%3])
	}
	compare.Must(w.Flush())
	compare.Must(file.Close())
}
