//go:build unix

package policy_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stint/stint"
)

// A shell gives such a path for --config <(envsubst < stint.yaml).
func TestAPolicyFromAPipeIsReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, in, err := os.Pipe()
		must(t, err)
		defer out.Close()
		_, err = in.WriteString("rules: {name: r, by: ip, rate: 1/h}")
		must(t, err)
		must(t, in.Close())
		b := newBench(t)
		b.use(quiet.Load(fmt.Sprint("/dev/fd/", out.Fd()), b.lim))
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go b.Watch(ctx)
		time.Sleep(2 * time.Second)
		equal(t, len(b.eventsOf(stint.EventReload)), 0)
		must(t, b.Reload())
		b.passes(1, 2, call{})
	})
}
