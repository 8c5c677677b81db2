// Package answer words a ticket for the caller: the status, headers and body
// that every door gives.
package answer

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stint/stint"
)

// The names of the headers, in the canonical form that indexes an [http.Header].
const (
	HeaderLimit      = "X-Ratelimit-Limit"
	HeaderRemaining  = "X-Ratelimit-Remaining"
	HeaderReset      = "X-Ratelimit-Reset"
	HeaderRetryAfter = "Retry-After"
	HeaderDegraded   = "Stint-Degraded"

	headerIETF       = "Ratelimit"
	headerIETFPolicy = "Ratelimit-Policy"
)

// Headers adds to h all that the caller is told in headers, admitted or refused,
// apart from those that describe a body.
//
// Where h has the figures of another limiter, one set is left: the one with
// less remaining.
func Headers(h http.Header, t *stint.Ticket) { new(Figures).Headers(h, t) }

// Figures is room for the three X-RateLimit values of one response, for a door
// that can save an allocation by having it at hand. Use it once.
type Figures [3]string

// Headers is the function [Headers], with the figures kept in f.
func (f *Figures) Headers(h http.Header, t *stint.Ticket) {
	if !t.Allowed {
		refusalHeaders(h, t)
	}
	if len(t.Degraded) > 0 {
		h[HeaderDegraded] = []string{Degraded(h[HeaderDegraded], t)}
	}
	if t.Limit == (stint.Limit{}) || t.Answer != nil && t.Answer.HideRemaining {
		return
	}
	if t.Answer != nil && t.Answer.IETF {
		addIETF(h, t)
	}
	if theirs := h[HeaderRemaining]; len(theirs) > 0 && t.Allowed {
		if left, err := strconv.ParseFloat(theirs[0], 64); err == nil && left < float64(t.Remaining) {
			return
		}
	}

	var buf [64]byte // the three values share one string
	digits := strconv.AppendInt(buf[:0], t.Limit.Capacity(), 10)
	limitEnd := len(digits)
	digits = strconv.AppendInt(digits, t.Remaining, 10)
	remainingEnd := len(digits)
	text := string(strconv.AppendInt(digits, resetTime(t), 10))
	*f = Figures{text[:limitEnd], text[limitEnd:remainingEnd], text[remainingEnd:]}
	h[HeaderLimit], h[HeaderRemaining], h[HeaderReset] = f[0:1:1], f[1:2:2], f[2:3:3]
}

// Degraded is the value of [HeaderDegraded]: the earlier lines, then t's rules.
func Degraded(earlier []string, t *stint.Ticket) string {
	names := slices.Clone(earlier)
	for _, rule := range t.Degraded {
		if rule = printable(rule); !slices.Contains(names, rule) {
			names = append(names, rule)
		}
	}
	return strings.Join(names, ", ")
}

// resetTime is the first Unix second at which the limit is whole again.
func resetTime(t *stint.Ticket) int64 {
	at := t.Time().UnixMicro()
	if at == 0 { // the gate made up its decision, with no store
		at = time.Now().UnixMicro()
	}
	return (at + t.ResetAfter.Microseconds() + 999_999) / 1_000_000
}

// addIETF adds the headers of draft-ietf-httpapi-ratelimit-headers-10. They are
// lists of named policies, so ours goes beside any other limiter's.
func addIETF(h http.Header, t *stint.Ticket) {
	config := t.Limit.Config()
	name := `"` + printable(t.Rule) + `"`
	policy := name + ";q=" + strconv.FormatInt(config.Rate.Count, 10)
	state := name + ";r=" + strconv.FormatInt(t.Remaining, 10)
	if config.Algorithm == stint.AlgorithmConcurrency {
		policy += `;qu="concurrent-requests"`
	} else {
		policy += ";w=" + strconv.FormatInt(seconds(config.Rate.Period), 10)
		reset, waits := RetryAfter(t) // Retry-After may not be earlier than t
		if !waits {
			reset = seconds(t.ResetAfter)
		}
		state += ";t=" + strconv.FormatInt(reset, 10)
	}
	h.Add(headerIETFPolicy, policy)
	h.Add(headerIETF, state)
}

// printable makes a rule's name safe in a header, in a list or between quotes,
// by percent-encoding what would not be.
func printable(text string) string {
	const hex = "0123456789ABCDEF"
	var out []byte
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || strings.IndexByte(`"\%,`, c) >= 0 {
			out = append(out, '%', hex[c>>4], hex[c&15])
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

// seconds rounds up.
func seconds(d time.Duration) int64 {
	whole := int64(d / time.Second)
	if d%time.Second > 0 {
		whole++
	}
	return whole
}
