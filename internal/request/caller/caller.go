// Package caller tells every gate and adapter, in the same way, who a request's
// caller is and whether it is still waiting for its answer.
package caller

import (
	"context"
	"time"
)

// Left reports whether the caller of ctx has hung up or run out of time. It
// also reads the clock, because a transport's own timer can end a call at the
// deadline a moment before the context says so.
func Left(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}
