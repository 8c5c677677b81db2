// Package logsample bounds log lines that callers can cause.
package logsample

import (
	"sync/atomic"
	"time"
)

// A Sampler lets through one line a second. The zero value is ready.
type Sampler struct {
	second  atomic.Int64
	skipped atomic.Int64
}

// Next reports whether to log this line, and if so how many were skipped before it.
func (s *Sampler) Next() (skipped int64, ok bool) {
	if now := time.Now().Unix(); s.second.Swap(now) != now {
		return s.skipped.Swap(0), true
	}
	s.skipped.Add(1)
	return 0, false
}
