package compare

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// Run calls suite with a [T], and then stops all that the suite started.
func Run(suite func(t *T)) {
	t := new(T)
	defer t.close()
	suite(t)
}

// InTest calls suite as a test, since only a test can have synctest's clock. It ends the program.
func InTest(name string, suite func(*testing.T)) {
	everything := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(everything, []testing.InternalTest{{Name: name, F: func(t *testing.T) {
		if suite(t); !t.Failed() {
			os.Exit(0) // without a PASS, which would say nothing of the targets
		}
	}}}, nil, nil)
}

// Choose returns the names in a flag's value, which has commas between them, or all if it is empty.
// An unknown name ends the program, so call it before anything is started.
func Choose(value string, all ...string) []string {
	if value == "" {
		return all
	}
	names := strings.Split(value, ",")
	for i := range names {
		if names[i] = strings.TrimSpace(names[i]); !slices.Contains(all, names[i]) {
			new(T).Fatalf("there is no %q; choose from %s", names[i], strings.Join(all, ", "))
		}
	}
	return names
}

// T lets a benchmark program use the servers of internal/testing/testkit.
type T struct{ cleanups []func() }

// Helper does nothing: there is no test log to leave a caller out of.
func (t *T) Helper() {}

// Cleanup calls f when the suite ends.
func (t *T) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// Fatalf ends the program as a failure.
func (t *T) Fatalf(format string, args ...any) { t.exit(1, format, args...) }

// Skipf ends the program, as something that it needs is missing.
func (t *T) Skipf(format string, args ...any) { t.exit(0, "skipped: "+format, args...) }

// TempDir makes a folder that is removed when the suite ends.
func (t *T) TempDir() string {
	dir, err := os.MkdirTemp("", "stint-bench-")
	Must(err)
	t.Cleanup(func() { Must(os.RemoveAll(dir)) })
	return dir
}

func (t *T) exit(code int, format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	t.close()
	os.Exit(code)
}

func (t *T) close() {
	for len(t.cleanups) > 0 {
		last := t.cleanups[len(t.cleanups)-1]
		t.cleanups = t.cleanups[:len(t.cleanups)-1]
		last()
	}
}
