package accesslog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/periodic"
	"github.com/stint/stint/internal/core/quantity"
)

// startProgress reports how far a reading of the log has come, until stop is
// called. A terminal gets one line that is rewritten and then wiped. Anything
// else gets a line every 10 seconds. A short reading prints nothing.
func (l *Log) startProgress(ctx context.Context, requests *atomic.Int64) (stop func()) {
	const wipeLine = "\r\x1b[K"
	out := cmp.Or(l.progress, io.Discard)
	interval, before, after := 10*time.Second, "", "\n"
	if l.onTerminal {
		interval, before, after = 500*time.Millisecond, wipeLine, ""
	}
	ctx, cancel := context.WithCancel(ctx)
	start := time.Now()
	var printer sync.WaitGroup
	printer.Go(func() {
		periodic.Every(ctx, interval, func() { fmt.Fprint(out, before, l.progressText(requests.Load()), after) })
	})
	return func() {
		cancel()
		printer.Wait()
		if time.Since(start) >= interval {
			fmt.Fprint(out, before)
		}
	}
}

func (l *Log) progressText(requests int64) string {
	text := "reading"
	if l.passes > 1 {
		text += fmt.Sprintf(" (pass %d)", l.passes)
	}
	text += ": " + quantity.Commas(requests) + " requests"
	if l.size > 0 {
		text += fmt.Sprintf(", %d%%", min(100*l.read.Load()/l.size, 100))
	}
	return text
}
