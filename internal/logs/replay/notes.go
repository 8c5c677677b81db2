package replay

import (
	"fmt"
	"net/http"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/logs/accesslog"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/spec"
)

// mismatches counts the signs that a log and a policy do not fit each other.
type mismatches struct {
	proxies        proxySigns
	unforwarded    int64 // requests from a trusted proxy that name no client
	public         bool  // some client has a public address
	named          int64 // requests with a user
	alreadyRefused int64
}

func (s *mismatches) note(r *stint.Request, e *accesslog.Entry) {
	s.proxies.note(r, e)
	if r.Proxied && r.Client == r.Peer && len(r.Header(clientaddr.Header)) == 0 {
		s.unforwarded++
	}
	s.public = s.public || !clientaddr.Private.Contains(r.Client)
	if e.User != "" {
		s.named++
	}
	if e.Status == http.StatusTooManyRequests {
		s.alreadyRefused++
	}
}

// notes lists what to know before trusting a report's figures.
func notes(p *spec.Checked, t *tally, report *Report, summary accesslog.Summary, store stint.MemoryStats) []string {
	notes := []string{}
	add := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	s, forwarded := &t.mismatches, t.recorded.Header(clientaddr.Header)
	add(s.proxies.private || report.Proxies != "", "%s", &s.proxies)
	add(s.unforwarded > 0 && !forwarded, "%s came through a trusted proxy, but the log does not record X-Forwarded-For, "+
		"so they counted against the proxy.", quantity.Count(s.unforwarded, "request"))
	add(!s.public && !forwarded && s.unforwarded == 0, "Every address in the log is private. "+
		"If they are load balancers, log X-Forwarded-For and list them in trusted_proxies.")

	for _, warning := range describe.Warnings(p) {
		add(true, "%v", warning)
	}
	for _, setting := range describe.Settings(p) {
		switch missing := unrecorded(setting.Needs, setting.Reads, t.recorded); setting.Name {
		case "overload", "breaker":
			add(true, "The policy's %s setting is not replayed: it follows the health of a live upstream.", setting.Name)
		case "exempt", "block":
			add(missing != "", "The log does not record %s, so this %s entry sees requests as if they had none: %s.", missing, setting.Name, setting.Summary)
		}
	}
	for _, r := range t.rules {
		add(r.OverLimit > 0 && !t.recorded.Subsecond && refillsQuickly(r.limit), "The log has whole seconds, so the requests of "+
			"each second arrive at once. Rule %s would refuse fewer of them than shown if they were spread out.", r.Name)
		add(r.NotExercised != "" && s.named > 0 && !t.recorded.User && r.readsUser, "Rule %s was left out because no file names a user "+
			"in its first 1,000 requests, though later ones do.", r.Name)
	}

	add(s.alreadyRefused > 0, "%s had already been answered 429. They are replayed like the rest, and so are any retries that they caused.",
		quantity.Count(s.alreadyRefused, "request"))
	add(summary.NoUnit > 0, "%s had a duration with no unit or no plain number, which was not used. To use it, write it as in 0.25 and name its key or "+
		"column duration_s, duration_ms or duration_us, or describe the line with --log-format and one of those.", quantity.Count(summary.NoUnit, "request"))
	add(report.Unread != "", "%s", report.Unread)
	add(summary.Late > 0, "%s logged over 5 minutes out of order took the time of the request before.", quantity.Count(summary.Late, "request"))
	add(store.Evicted > 0, "Over %s were live at once, so some lost their usage, as they would on one server.", quantity.Count(store.MaxKeys, "key"))
	return notes
}

// refillsQuickly reports whether one second gives back a tenth of a limit or
// more, so that where in the second a request fell matters.
func refillsQuickly(limit stint.Limit) bool {
	c := limit.Config()
	if c.Rate.Period == 0 || c.Algorithm == stint.AlgorithmFixedWindow && c.Rate.Period%time.Second == 0 {
		return false
	}
	return 10*float64(c.Rate.Count)/c.Rate.Period.Seconds() >= float64(limit.Capacity())
}
