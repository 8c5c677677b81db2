package accesslog

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stint/stint/internal/request/clientaddr"
)

// The reasons for skipping a line. They finish the sentence "The line …".
var (
	errShape   = errors.New("is not a request in a known format")
	errRequest = errors.New("has no method and path, such as GET /docs")
	errTime    = errors.New("has no time in a form such as 2025-03-31 12:00:00 or 31/Mar/2025:12:00:00")
	errPeer    = errors.New("has no address for the client, such as 192.0.2.1")
	errColumns = errors.New("is a CSV header that lacks a column; it needs time, ip, and either request or both method and path")
	errMessage = errors.New("is one of the server's own messages")
	errTooLong = errors.New("is over 1 MiB long")
)

// A draft is a line that has been split into text values, which are not yet parsed.
type draft struct {
	values  [fieldCount]string // stale unless present: clearing them all costs more than a line's few
	present uint32             // a bit for each field that the line has, even if empty
	writer  *writer            // nil unless a name showed it
	headers []Header
	// blank names the headers that have a place in the line, but no value.
	blank []string
	// everyHeader says that the line lists all headers but those in hidden.
	everyHeader bool
	hidden      []string
	// noUnit says that the line has a duration that cannot be read or whose unit is not known, and timed that it has a place for one whose unit is.
	noUnit, timed bool
}

func (d *draft) reset() {
	d.present, d.writer, d.everyHeader = 0, nil, false
	d.headers, d.blank, d.hidden = d.headers[:0], d.blank[:0], d.hidden[:0]
}

func (d *draft) get(f field) string {
	if !d.has(f) {
		return ""
	}
	return d.values[f]
}

func (d *draft) has(f field) bool { return d.present&(1<<f) != 0 }

// set keeps the first value of a field, except that a finer time replaces a coarser.
func (d *draft) set(k *key, value string) {
	if value == "-" {
		value = ""
	}
	if k.shows != nil {
		d.writer = k.shows
	}
	switch f := k.field; f {
	case ignored, allHeaders:
	case maybeForwarded: // with a port, it is more likely the upstream's address
		if _, err := netip.ParseAddr(lastHop(value)); value == "" || err == nil {
			d.set(&forwardedKey, value)
		}
	case header:
		switch value {
		case "":
			d.blank = append(d.blank, k.header)
		case redacted:
			d.hidden = append(d.hidden, k.header)
		default:
			d.headers = append(d.headers, Header{k.header, value})
		}
	default:
		if d.get(f) == "" || f == endTime && strings.Contains(value, ".") {
			d.values[f] = value
		}
		d.present |= 1 << f
	}
}

var forwardedKey = headerKey(forwardedFor)

// describe adds what the line records to c.
func (d *draft) describe(e *Entry, c *Recorded) {
	c.Host = c.Host || d.has(host) || d.has(hostHeader) || e.Host != "" && (d.has(peerAndPort) && d.has(endTime) || !d.has(requestLine))
	c.User = c.User || e.User != ""
	c.Status = c.Status || d.has(status)
	c.Duration = c.Duration || d.timed || e.Duration > 0
	c.Subsecond = c.Subsecond || e.Start%1e6 != 0
	c.everyHeader = c.everyHeader || d.everyHeader
	for _, h := range d.headers {
		c.noteHeader(h.Name, true)
	}
	for _, name := range d.blank {
		c.noteHeader(name, true)
	}
	for _, name := range d.hidden {
		c.noteHeader(name, false)
	}
}

// interpret fills in e, apart from its headers.
func (d *draft) interpret(e *Entry, times *timeParser) error {
	if d.writer == caddy && d.has(logger) && !strings.HasPrefix(d.get(logger), "http.log.access") {
		return errMessage
	}
	if err := d.request(e); err != nil {
		return err
	}
	if err := d.timing(e, times); err != nil {
		return err
	}
	e.Peer = d.peer()
	if !e.Peer.IsValid() {
		return errPeer
	}
	if client := d.get(resolvedClient); client != "" && d.header(forwardedFor) == "" && parseAddr(lastHop(client)) != e.Peer {
		d.set(&forwardedKey, client)
	}
	e.Status = int(natural(d.get(status)))
	// Servers log the name that a caller offered, even with the wrong password.
	if e.Status != 401 {
		e.User = d.get(user)
	}
	e.Bytes = natural(d.get(bytesSent))
	return nil
}

func (d *draft) request(e *Entry) error {
	verb, uri := d.get(method), d.get(target)
	if line := d.get(requestLine); line != "" && (verb == "" || uri == "") {
		verb, uri, _ = strings.Cut(line, " ")
		if i := strings.LastIndexByte(uri, ' '); i >= 0 && strings.HasPrefix(uri[i+1:], "HTTP/") {
			uri = uri[:i]
		}
	}
	if uri == "" {
		uri = cmp.Or(d.get(barePath), d.get(fullURL))
	}
	if !isMethod(verb) || uri == "" {
		return errRequest
	}
	e.Method, e.Host = verb, cmp.Or(d.get(host), d.get(hostHeader))
	var hasQuery bool
	e.Path, e.Query, hasQuery = strings.Cut(uri, "?")
	if !hasQuery {
		e.Query = d.get(query)
	}
	if uri[0] == '/' || uri == "*" {
		return nil
	}
	_, rest, absolute := strings.Cut(e.Path, "://")
	if !absolute {
		return errRequest
	}
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		e.Host, e.Path = rest[:i], rest[i:]
	} else {
		e.Host, e.Path = rest, "/"
	}
	return nil
}

// duration uses a value only if its unit is certain.
func (d *draft) duration() time.Duration {
	const anyDuration = 1<<(plainDuration+1) - 1<<seconds
	d.noUnit, d.timed = false, false
	for f := seconds; f <= plainDuration && d.present&anyDuration != 0; f++ {
		if !d.has(f) {
			continue
		}
		value, unit := d.values[f], time.Duration(0)
		switch {
		case f <= nanoseconds:
			unit = [...]time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}[f-seconds]
		case f == requestTime && (d.writer == nginx || strings.Contains(value, ".") || value == ""):
			unit = time.Second
		case f == plainDuration && d.writer != nil:
			unit = d.writer.unit
		}
		duration := parseDuration(value, unit)
		d.timed = d.timed || unit != 0
		d.noUnit = duration == 0 && strings.ContainsAny(value, "123456789") && value[0] != '-' && (unit != 0 || !d.timed) // HAProxy logs -1 for none
		if duration != 0 {
			return duration
		}
	}
	return 0
}

func (d *draft) timing(e *Entry, times *timeParser) error {
	e.Duration = d.duration()
	stamp, elapsed := d.get(startTime), time.Duration(0)
	if stamp == "" {
		stamp = cmp.Or(d.get(endTime), d.get(date))
		if d.has(date) && len(stamp) < len("2006-01-02T15:04") && strings.Contains(stamp, ":") {
			stamp = d.get(date) + " " + stamp
		}
		if d.writer == nil || !d.writer.timeIsStart {
			elapsed = e.Duration
		}
	}
	at, ok := times.parse(stamp)
	if !ok {
		return errTime
	}
	if d.get(startTime) != "" && d.get(endTime) != "" && e.Duration == 0 {
		if end, ok := times.parse(d.get(endTime)); ok && end > at {
			e.Duration = time.Duration(end-at) * time.Microsecond
		}
	}
	if elapsed != 0 && at%1e6 == 0 && !strings.ContainsAny(stamp[strings.IndexByte(stamp, ':')+1:], ".,") { // a date may have dots of its own
		// The stamp lost its fraction. Taking a few milliseconds from it would
		// move nearly every request into the second before its own.
		elapsed = elapsed.Truncate(time.Second)
	}
	e.Start = at - elapsed.Microseconds()
	return nil
}

func (d *draft) peer() netip.Addr {
	switch {
	case d.get(peer) == "unix:": // nginx, listening on a socket file
		return clientaddr.Peer("")
	case d.get(peer) != "":
		return parseAddr(d.get(peer))
	case d.has(peerAndPort):
		text := d.get(peerAndPort)
		return parseAddr(text[:max(strings.LastIndexByte(text, ':'), 0)])
	}
	// A proxy that logs only X-Forwarded-For has added its peer to it.
	return parseAddr(lastHop(d.header(forwardedFor)))
}

// header is the last line of a header, or "".
func (d *draft) header(name string) string {
	for _, h := range slices.Backward(d.headers) {
		if h.Name == name {
			return h.Value
		}
	}
	return ""
}

func lastHop(hops string) string { return strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:]) }

// parseAddr is zero unless text is one address, perhaps with a port.
func parseAddr(text string) netip.Addr {
	if strings.IndexByte(text, ' ') >= 0 {
		return netip.Addr{}
	}
	return clientaddr.Parse(text)
}

func isMethod(text string) bool {
	for i := range len(text) {
		if c := text[i]; !isUpper(c) && (i == 0 || c != '-' && c != '_') {
			return false
		}
	}
	return text != ""
}

// natural is text as a number that is not negative, or else 0.
func natural(text string) int64 {
	if text == "" {
		return 0
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		n = formattedNumber(text)
	}
	return int64(max(n, 0))
}

// formattedNumber reads a whole number as spreadsheets and data frames write one, such as 404.0 or 12,500. It is 0 for other text.
func formattedNumber(text string) (n int) {
	if mark := strings.LastIndexAny(text, ".,"); mark >= 0 && (text[mark+1:] == "0" || text[mark+1:] == "00") {
		text = text[:mark]
	}
	digits, grouped := 0, false // since the last separator, and whether there has been one
	for _, c := range strings.TrimSpace(text) {
		switch {
		case '0' <= c && c <= '9' && n < math.MaxInt/10:
			n, digits = 10*n+int(c-'0'), digits+1
		case strings.ContainsRune(",. '\u00a0\u202f", c) && (digits == 3 || !grouped && 0 < digits && digits < 3):
			digits, grouped = 0, true
		default:
			return 0
		}
	}
	if grouped && digits != 3 {
		return 0
	}
	return n
}
