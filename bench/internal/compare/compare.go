// Package compare times rivals side by side and prints ratios beside targets.
package compare

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

// InTurns makes each measurement in turn, rounds times over, and returns the samples
// of each. Taking turns spreads a noisy neighbour over all of them.
func InTurns[S any](rounds int, measurements ...func() S) [][]S {
	samples := make([][]S, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			samples[i] = append(samples[i], measure())
		}
	}
	return samples
}

// Interleave is [InTurns] for measurements of one figure. It returns their medians.
func Interleave(rounds int, measurements ...func() float64) (medians []float64) {
	for _, samples := range InTurns(rounds, measurements...) {
		medians = append(medians, Median(samples))
	}
	return medians
}

// MedianOf is the median of one of the samples' figures.
func MedianOf[S any](samples []S, figure func(S) float64) float64 {
	values := make([]float64, len(samples))
	for i, sample := range samples {
		values[i] = figure(sample)
	}
	return Median(values)
}

// Median is the middle of values, which it leaves as they are.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Nanos is the wall time of one operation, in nanoseconds, with a worker on
// each of cores for about d. A call of work does n operations.
func Nanos(cores int, d time.Duration, work func(worker, n int)) float64 {
	const chunk = 1024
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	done := make([]int, cores)
	var workers sync.WaitGroup
	start := time.Now()
	for worker := range cores {
		workers.Go(func() {
			n := 0
			for ; time.Since(start) < d; n += chunk {
				work(worker, chunk)
			}
			done[worker] = n
		})
	}
	workers.Wait()
	elapsed, total := time.Since(start), 0
	for _, n := range done {
		total += n
	}
	return float64(elapsed.Nanoseconds()) / float64(total)
}

// LiveHeap is the bytes that this process has in use.
func LiveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves what is in pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// A Table prints as Markdown, ready for docs/performance.md.
type Table struct{ rows [][]string }

// NewTable starts a table with its column heads.
func NewTable(heads ...string) *Table {
	return &Table{rows: [][]string{heads, slices.Repeat([]string{"---"}, len(heads))}}
}

// Row adds a row. A float64 is printed with the digits that matter.
func (t *Table) Row(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if f, ok := cell.(float64); ok {
			cell = Number(f)
		}
		row[i] = fmt.Sprint(cell)
	}
	t.rows = append(t.rows, row)
}

// Print writes the table under a title.
func (t *Table) Print(title string) {
	fmt.Printf("\n### %s\n\n", title)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	for _, row := range t.rows {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	Must(w.Flush())
}

// Number writes f with about three significant digits, or whole with commas.
func Number(f float64) string {
	switch {
	case f < 10:
		return fmt.Sprintf("%.2f", f)
	case f < 100:
		return fmt.Sprintf("%.1f", f)
	}
	digits := fmt.Sprintf("%.0f", f)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Times writes a ratio, such as 2.31×.
func Times(ratio float64) string { return Number(ratio) + "×" }

// Target prints one line that sets a measured figure beside its target.
func Target(what, measured, target string, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("target: %s: %s (wanted %s): %s\n", what, measured, target, verdict)
}

// Must stops the benchmark on an error.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}
