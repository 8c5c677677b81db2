// Package answer words a ticket for the caller: the status, headers and body
// that every door gives.
package answer

import (
	"net/http"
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
func Headers(h http.Header, t *stint.Ticket) {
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

	// One string and one array hold all three values: two allocations for six.
	var buf [64]byte
	digits := strconv.AppendInt(buf[:0], t.Limit.Capacity(), 10)
	limitEnd := len(digits)
	digits = strconv.AppendInt(digits, t.Remaining, 10)
	remainingEnd := len(digits)
	text := string(strconv.AppendInt(digits, resetTime(t), 10))
	values := []string{text[:limitEnd], text[limitEnd:remainingEnd], text[remainingEnd:]}
	h[HeaderLimit], h[HeaderRemaining], h[HeaderReset] = values[0:1:1], values[1:2:2], values[2:3:3]
}

// Degraded is the value of [HeaderDegraded]: the earlier lines, then t's rules.
func Degraded(earlier []string, t *stint.Ticket) string {
	return strings.Join(append(earlier[:len(earlier):len(earlier)], t.Degraded...), ", ")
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
	name := ietfString(t.Rule)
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

// ietfString quotes a structured field's string, which holds only printable
// ASCII. Other bytes are percent-encoded.
func ietfString(text string) string {
	const hex = "0123456789ABCDEF"
	out := []byte{'"'}
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '%' {
			out = append(out, '%', hex[c>>4], hex[c&15])
		} else {
			out = append(out, c)
		}
	}
	return string(append(out, '"'))
}

// seconds rounds up.
func seconds(d time.Duration) int64 {
	whole := int64(d / time.Second)
	if d%time.Second > 0 {
		whole++
	}
	return whole
}
