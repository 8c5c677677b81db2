package accesslog

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"
)

// Times outside these Unix seconds, 1990 to 2150, are taken for something else.
const earliest, latest = 631_152_000, 5_680_281_600

// A timeParser remembers the last few seconds that it read. In a busy log, the
// next time is nearly always in one of them.
type timeParser struct {
	zone   *time.Location // of times that have none; nil for UTC
	recent [4]struct {
		before, after string // the text on each side of the fraction
		micros        int64
	}
	last int
}

func (p *timeParser) use(zone *time.Location) {
	if zone != p.zone {
		*p = timeParser{zone: zone}
	}
}

// parse returns Unix microseconds.
func (p *timeParser) parse(text string) (int64, bool) {
	if len(text) < len("631152000") {
		return 0, false
	}
	if text[2] != '/' && text[4] != '-' && text[4] != '/' {
		if micros := parseUnix(text); micros != 0 || !strings.Contains(text, " ") {
			return micros, micros != 0
		}
	}
	before, fraction, after := cutFraction(text)
	for i := range len(p.recent) {
		if known := &p.recent[(p.last+i)%len(p.recent)]; known.before == before && known.after == after {
			return known.micros + fraction, true
		}
	}
	micros := parseDate(before+after, cmp.Or(p.zone, time.UTC))
	if micros < earliest*1e6 || micros >= latest*1e6 {
		return 0, false
	}
	p.last = (p.last + len(p.recent) - 1) % len(p.recent)
	known := &p.recent[p.last]
	known.before, known.after, known.micros = before, after, micros
	return micros + fraction, true
}

// cutFraction takes the fraction of a second out of a date and time.
func cutFraction(text string) (before string, micros int64, after string) {
	dot := len("2006-01-02T15:04:05")
	if text[2] == '/' {
		dot = len("02/Jan/2006:15:04:05")
	}
	if len(text) <= dot || text[dot] != '.' && text[dot] != ',' {
		return text, 0, ""
	}
	end := dot + 1
	for unit := int64(100_000); end < len(text) && '0' <= text[end] && text[end] <= '9'; end, unit = end+1, unit/10 {
		micros += int64(text[end]-'0') * unit
	}
	return text[:dot], micros, text[end:]
}

// layouts leave out dates such as 03/04/2025, which could be in March or in April.
var layouts = []string{
	"02/Jan/2006:15:04:05 -0700", time.RFC3339, "02/Jan/2006:15:04:05", time.DateTime, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 Z07:00", "2006/01/02 15:04:05",
	"2.1.2006 15:04:05", "2 Jan 2006 15:04:05", "2 January 2006 15:04:05", "2-Jan-2006 15:04:05",
	"Jan 2, 2006 15:04:05", "January 2, 2006 15:04:05", "Jan 2, 2006 @ 15:04:05",
}

// parseDate is 0 for what it cannot read.
func parseDate(text string, zone *time.Location) int64 {
	if utc, ok := strings.CutSuffix(text, " UTC"); ok {
		text, zone = utc, time.UTC
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t.UnixMicro()
		}
	}
	return 0
}

// parseUnix reads a Unix time in seconds or in milli-, micro- or nanoseconds.
// Only one of them can put it between earliest and latest.
func parseUnix(text string) int64 {
	if len(text) == len("1740996007000000000") && !strings.Contains(text, ".") { // more digits than a float holds, which is slow
		text = text[:len(text)-3]
	}
	n, err := strconv.ParseFloat(text, 64)
	for _, toMicros := range [...]float64{1e6, 1e3, 1, 1e-3} {
		if micros := n * toMicros; err == nil && micros >= earliest*1e6 && micros <= latest*1e6 {
			return int64(math.Round(micros))
		}
	}
	return 0
}

// parseDuration reads a number of units, or a duration with its own unit such
// as 12ms, which is all that it reads if unit is 0. It is 0 for what it cannot read, and for more than a year.
func parseDuration(text string, unit time.Duration) time.Duration {
	var nanos float64
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		nanos = n * float64(unit)
	} else if d, err := time.ParseDuration(strings.Replace(text, " ", "", 1)); err == nil {
		nanos = float64(d)
	}
	if nanos > 0 && nanos < float64(366*24*time.Hour) {
		return time.Duration(math.Round(nanos))
	}
	return 0
}
