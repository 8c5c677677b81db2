package storetest_test

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/storetest"
)

type decideFunc = func(ctx context.Context, inner stint.Store, ops []stint.Op) error

// before is a store that sees each op changed, and after one that changes each verdict.
func before(change func(*stint.Op)) decideFunc {
	return func(ctx context.Context, inner stint.Store, ops []stint.Op) error {
		changed := slices.Clone(ops)
		for i := range changed {
			change(&changed[i])
		}
		err := inner.Decide(ctx, changed)
		for i := range changed {
			ops[i].Verdict = changed[i].Verdict
		}
		return err
	}
}

func after(change func(*stint.Verdict)) decideFunc {
	return func(ctx context.Context, inner stint.Store, ops []stint.Op) error {
		err := inner.Decide(ctx, ops)
		for i := range ops {
			change(&ops[i].Verdict)
		}
		return err
	}
}

func oneByOne(ctx context.Context, inner stint.Store, ops []stint.Op) error {
	for i := range ops {
		if err := inner.Decide(ctx, ops[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

// readThenWrite lets other callers in between looking and spending.
func readThenWrite(ctx context.Context, inner stint.Store, ops []stint.Op) error {
	as := func(mode stint.Mode) error { return before(func(op *stint.Op) { op.Mode = mode })(ctx, inner, ops) }
	if err := as(stint.Peek); err != nil || !ops[0].Verdict.Allowed {
		return err
	}
	time.Sleep(time.Millisecond)
	return as(stint.Force)
}

func waitOffBy(d time.Duration) decideFunc {
	return after(func(v *stint.Verdict) {
		if !v.Allowed && v.RetryAfter != stint.Never {
			v.RetryAfter += d
		}
	})
}

// faults are broken stores, each with the part of the suite that must catch it.
var faults = map[string]struct {
	caughtBy string
	decide   decideFunc
}{
	"ignores Late":        {"Model", before(func(op *stint.Op) { op.Late = 0 })},
	"ignores Until":       {"Model", before(func(op *stint.Op) { op.Until = 0 })},
	"rounds holders":      {"Model", before(func(op *stint.Op) { op.Holder = int64(float32(op.Holder)) })},
	"resets a tick late":  {"Model", after(func(v *stint.Verdict) { v.ResetAfter += stint.Tick })},
	"reads, then writes":  {"Exact", readThenWrite},
	"gives a unit free":   {"Exact", before(func(op *stint.Op) { op.Cost -= min(op.Cost/2, 1) })},
	"splits batches":      {"AllOrNothing", oneByOne},
	"waits a tick longer": {"TrueWait", waitOffBy(stint.Tick)},
	"waits a tick less":   {"TrueWait", waitOffBy(-stint.Tick)},
	"keys by the plan":    {"UsageIsKept", before(func(op *stint.Op) { op.Key += op.Limit.Config().Rate.String() })},
	"cuts keys short":     {"UsageIsKept", before(func(op *stint.Op) { op.Key = op.Key[:min(len(op.Key), 1024)] })},
	"is down":             {"Timelines", after(func(v *stint.Verdict) { v.Fallback = true })},
}

// TestFaultsAreCaught runs the suite in a child process, where it can fail.
func TestFaultsAreCaught(t *testing.T) {
	const variable = "STORETEST_FAULT"
	if name := os.Getenv(variable); name != "" {
		storetest.Run(t, func(_ *testing.T, clock func() time.Time) stint.Store {
			return wrapped{stint.NewMemoryStore(stint.MemoryConfig{Clock: clock}), faults[name].decide}
		})
		return
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for name, fault := range faults {
		part := t.Name() + "/" + fault.caughtBy
		child := exec.CommandContext(t.Context(), self, "-test.failfast", "-test.run="+part)
		child.Env = append(os.Environ(), variable+"="+name)
		out, _ := child.CombinedOutput()
		if !strings.Contains(string(out), "--- FAIL: "+part) || strings.Contains(string(out), "panic:") {
			t.Errorf("%s did not catch a store that %s:\n%s", fault.caughtBy, name, out)
		}
	}
}
