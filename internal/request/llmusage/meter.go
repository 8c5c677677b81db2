package llmusage

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/stint/stint"
)

// A Meter reads the usage out of one response as it passes, in fixed memory. It
// has the Respond and Relay methods of a [stint.Watcher], and is for one
// goroutine at a time.
type Meter struct {
	// What each piece of a stream touches comes first and together, since with many streams it is not in the cache.
	head                 eventHead
	frames               *frames
	inflater             *inflater
	wireBytes, bodyBytes int64
	status               int
	format               format
	// inHeader says that the usage came before the body, and so covers all of it.
	inHeader bool
	// unreadable says that some of the body could not be decoded.
	unreadable bool
	// truncated says that a JSON document, as opposed to an event stream, ended early.
	truncated bool

	scanner  scanner
	reply    reply
	estimate Estimate
}

// A format is what a response's Content-Type makes of its body.
type format uint8

const (
	// opaque may be the model's own words, so nothing in it is believed.
	opaque format = iota
	plainText
	media
	document
	stream
)

// NewMeter starts on the response to a request. [Meter.Settle] must follow.
func NewMeter(estimate Estimate) *Meter {
	m := &Meter{estimate: estimate}
	m.scanner.listener, m.reply.lines = &m.reply, estimate.target.task == followResults
	m.reply.transcript = estimate.target.isTranscription()
	return m
}

// Respond takes the response's status and header.
func (m *Meter) Respond(response stint.Response) {
	header := http.Header(response.Header)
	m.status = response.Status
	mediaType, _, _ := strings.Cut(strings.ToLower(header.Get("Content-Type")), ";")
	switch mediaType, task := strings.TrimSpace(mediaType), m.estimate.target.task; {
	case task == fetch:
		return
	case mediaType == "text/event-stream":
		m.format, m.scanner.events = stream, true
	case mediaType == awsEventStream:
		m.format, m.frames = stream, newFrames(&m.scanner, &m.reply)
	case strings.Contains(mediaType, "json") || task == followResults: // also x-ndjson, jsonl and +json
		m.format = document
	case isMediaType(mediaType), mediaType == "application/octet-stream" && (task == embed || task == draw):
		m.format = media
	case mediaType == "text/plain":
		m.format = plainText
	}
	for name, s := range slotsByHeader {
		if lines := header[name]; len(lines) > 0 {
			m.reply.counts[s.dialect][s.at], m.inHeader = parseCount([]byte(lines[0])), true
		}
	}
	for name, which := range termsInHeaders {
		if lines := header[name]; len(lines) > 0 {
			m.reply.terms.state(which, []byte(lines[0]))
		}
	}
	switch coding := strings.ToLower(strings.Join(header["Content-Encoding"], ",")); {
	case coding == "" || coding == "identity" || m.format == media:
	case coding == "gzip" || coding == "x-gzip":
		m.inflater = newInflater(openGzip, m.scan)
	case coding == "deflate":
		m.inflater = newInflater(openZlib, m.scan)
	default:
		m.unreadable = true
	}
}

// Relay takes the next piece of the body, as it is on the wire.
func (m *Meter) Relay(data []byte) {
	m.wireBytes += int64(len(data))
	switch {
	case m.inflater != nil:
		m.inflater.feed(data)
	case !m.unreadable:
		m.scan(data)
	}
}

// Settle ends the response and returns all that the call used; no tokens is a
// refund. The status is used only if no response began, and is 0 if the caller
// hung up. If unseen is set, the response does not show the work done, and the
// call owes at least what it reserved. Settle may be called again.
func (m *Meter) Settle(status int) (used Usage, unseen bool) {
	m.finish()
	if m.status == 0 { // else the status may only say that the relay broke off
		m.status = status
	}
	used, exact, unseen := m.used()
	used.Model = cmp.Or(m.answeringModel(), m.estimate.model)
	if used.Tokens() == 0 {
		return used, unseen
	}
	if m.estimate.browses && m.estimate.uses[CodeInterpreter] == 0 {
		m.reply.extras[container] = 0
	}
	return m.reply.completed(m.estimate.withImplied(used), m.estimate.terms, exact), unseen
}

func (m *Meter) used() (used Usage, exact, unseen bool) {
	r, e := &m.reply, &m.estimate
	used, hasInput := r.reported()
	reported := used.Tokens() > 0
	switch task := e.target.task; {
	case task >= fetch, task == relabel && string(r.id) == e.target.id,
		task == manage && used.output() == 0 && (m.format != stream || !r.sawText),
		task == look && !reported && m.format != stream && m.format != plainText,
		r.kept && !reported && m.format == document:
		return Usage{}, true, false
	case m.complete(reported), m.status >= 300, r.failed(), e.refused && m.wireBytes == 0:
		return used, true, false
	}

	used = r.withUnreported(used)
	switch {
	case hasInput:
	case r.seconds > 0:
		used.AudioInput = r.seconds * tokensPerSecond
	default:
		used = e.withPrompt(used, cautiousBytesPerToken)
	}
	// A vector or a picture is all that there is to see of such work.
	wordless := m.format == media || m.format == document && !r.sawText && (r.sawVector || r.mediaBytes > 0) || e.target.task == embed ||
		r.seconds > 0 && !r.sawText // a recording of silence
	switch {
	case wordless:
	case m.unreadable:
		used.Output += m.wireBytes // compressed text has under one token a byte
	case !r.sawText && !reported:
		used.Output += divideUp(m.bodyBytes-r.mediaBytes, cautiousBytesPerToken)
	}
	if used.Tokens() == 0 {
		used.Input = 1
	}
	return used, false, m.unreadable || m.truncated || !r.sawText && !wordless || e.reasons
}

// complete reports whether the usage that was reported, if any, covers the whole response.
func (m *Meter) complete(reported bool) bool {
	return reported && (m.inHeader || m.reply.allReported() && !m.truncated && !m.reply.provisional)
}

func (m *Meter) answeringModel() string {
	if m.reply.mixed {
		return ""
	}
	return modelName(m.reply.model.bytes())
}

func (m *Meter) scan(data []byte) {
	m.bodyBytes += int64(len(data))
	switch {
	case m.frames != nil:
		m.frames.feed(data)
	case m.scanner.events:
		m.head.feed(&m.scanner, &m.reply, data)
	case m.format >= document:
		m.scanner.feed(data)
	}
}

func (m *Meter) finish() {
	if m.inflater != nil {
		m.unreadable = !m.inflater.close()
		m.inflater = nil
	}
	m.unreadable = m.unreadable || m.frames != nil && m.frames.broken
	m.truncated = m.truncated || m.scanner.depth > 0 && m.format == document
	m.scanner.abandon()
	m.estimate = m.estimate.revised()
}
