package gateway

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/bodyfield"
)

// A chat stream reports its usage only if the request has stream_options.include_usage. Unless ask_usage
// is off, the gateway writes that into a call to a model, and takes the event that it brings out of
// the response. The meter still sees the event, as it reads the response before the writer does.

const (
	// maxOptions is the longest stream_options whose other members are kept. Real ones have under 100 bytes.
	maxOptions = 4 << 10
	// maxHeldEvent is how much of an event is held back to see what it is. One of usage has under 1 KB.
	maxHeldEvent = 8 << 10
)

// A splice replaces the bytes from:to of a request's body, once any gzip is undone.
type splice struct {
	from, to int
	text     string
	length   int // of the body, with the change
}

// AskForUsage plans the change to a request that would not report its usage. It reads the body, so it must be called while the gate decides.
func (x *exchange) AskForUsage() {
	x.usage, x.transcript = x.planUsage(), x.planTranscript()
	if x.upload == nil || x.spare != nil || x.usage == nil && x.transcript == nil {
		return
	}
	alreadyRead := bodyfield.MaxLimit
	if x.transcript != nil {
		alreadyRead = formAhead
	}
	if body, whole := x.Body(alreadyRead); whole {
		x.spare = bodybuffer.Keep(body)
	}
}

// planUsage is nil unless the request is for a chat stream with no usage.
func (x *exchange) planUsage() (s *splice) {
	if x.r.Method == http.MethodPost && strings.HasSuffix(strings.TrimRight(x.seen.Path, "/"), "/completions") {
		bodyfield.Decode(&x.seen, bodyfield.MaxLimit, func(body []byte, problem *bodyfield.Unclear) {
			if problem == nil && json.Valid(body) {
				s = askingForUsage(unsafe.String(unsafe.SliceData(body), len(body))) // a copy would be outside the budget for bodies
			}
		})
	}
	return s
}

// askingForUsage is nil unless body asks for a stream with no usage. Of a repeated member, the last counts.
func askingForUsage(body string) *splice {
	var stream, options gjson.Result
	gjson.Parse(body).ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "stream":
			stream = value
		case "stream_options":
			options = value
		}
		return true
	})
	asked, members := false, ""
	if options.IsObject() && len(options.Raw) <= maxOptions {
		options.ForEach(func(name, value gjson.Result) bool {
			if name.Str == "include_usage" {
				asked = value.Bool()
			} else {
				members += name.Raw + ":" + value.Raw + ","
			}
			return true
		})
	}
	if !stream.Bool() || asked {
		return nil
	}
	s := &splice{from: options.Index, to: options.Index + len(options.Raw), text: "{" + members + `"include_usage":true}`}
	if !options.Exists() {
		end := strings.LastIndexByte(body, '}')
		s.from, s.to, s.text = end, end, `,"stream_options":`+s.text
	}
	s.length = len(body) - (s.to - s.from) + len(s.text)
	return s
}

// spliceBody changes the upstream's request as planned.
func (x *exchange) spliceBody(s *splice) {
	out := &x.out
	body := &splicedBody{Body: out.Body, source: out.Reader(), splice: s}
	body.packed = strings.Contains(strings.ToLower(out.Header.Get("Content-Encoding")), "gzip")
	if out.Body == nil {
		out.Content, _ = io.ReadAll(body) // it is in memory, and has been unpacked once
	} else {
		out.Body = body
	}
	out.Length = int64(s.length)
	dropBodyDescriptions(&out.Header)
	out.Header.Set("Accept-Encoding", "identity") // an event cannot be taken out of a compressed stream
	x.w = &usageHider{Writer: x.w}
}

// A splicedBody is a request's body, unpacked and changed as it is read.
type splicedBody struct {
	wire.Body
	*splice
	source  io.Reader
	packed  bool
	changed io.Reader // nil until the first Read
}

func (b *splicedBody) Read(dst []byte) (n int, err error) {
	if b.changed == nil {
		if b.packed {
			if b.source, err = gzip.NewReader(b.source); err != nil {
				return 0, err
			}
		}
		b.changed = io.MultiReader(io.LimitReader(b.source, int64(b.from)), skip{b.source, b.to - b.from}, strings.NewReader(b.text), b.source)
	}
	return b.changed.Read(dst)
}

// skip is an empty reader that passes over n bytes of another.
type skip struct {
	source io.Reader
	n      int
}

func (s skip) Read([]byte) (int, error) {
	if _, err := io.CopyN(io.Discard, s.source, int64(s.n)); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

// A usageHider leaves out of an event stream each event that has usage and no choices, which would
// break a caller that reads choices[0]. It holds back only an unfinished event, which no client can use.
type usageHider struct {
	wire.Writer
	active bool
	held   []byte
	// passing says that the current event is too long to be one of usage, and has been sent in part.
	passing bool
	// midLine says that the current line has something in it, so that its end is not the event's.
	midLine bool
}

func (w *usageHider) Begin(status int, h wire.Header, length int64) {
	w.active = strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "text/event-stream") && !h.Has("Content-Encoding")
	if w.active {
		length = -1
	}
	w.Writer.Begin(status, h, length)
}

func (w *usageHider) Write(data []byte) (int, error) {
	if !w.active {
		return w.Writer.Write(data)
	}
	for rest := data; len(rest) > 0; {
		end, ended := w.eventEnd(rest)
		if err := w.take(rest[:end], ended); err != nil {
			return 0, err
		}
		rest = rest[end:]
	}
	return len(data), nil
}

// eventEnd finds the blank line that ends the current event, or else the end of data.
func (w *usageHider) eventEnd(data []byte) (end int, ended bool) {
	for end < len(data) {
		line, _, whole := bytes.Cut(data[end:], []byte("\n"))
		end += len(line)
		w.midLine = w.midLine || len(line) > 1 || len(line) == 1 && line[0] != '\r'
		if !whole {
			break
		}
		end++
		if !w.midLine {
			return end, true
		}
		w.midLine = false
	}
	return end, false
}

// take has the next part of an event.
func (w *usageHider) take(part []byte, ended bool) (err error) {
	if !ended && !w.passing && len(w.held)+len(part) <= maxHeldEvent {
		w.held = append(w.held, part...)
		return nil
	}
	if len(w.held) > 0 {
		part, w.held = slices.Concat(w.held, part), w.held[:0]
	}
	if !ended || w.passing || !isOnlyUsage(part) {
		_, err = w.Writer.Write(part)
	}
	w.passing = !ended
	return err
}

// SetTrailer is called as the body ends.
func (w *usageHider) SetTrailer(h wire.Header) {
	if len(w.held) > 0 {
		_ = w.take(nil, true) // it fails only if the caller has left
	}
	w.Writer.SetTrailer(h)
}

func isOnlyUsage(event []byte) bool {
	if !bytes.Contains(event, []byte(`_tokens"`)) { // spares nearly every event the search: see bench/llm
		return false
	}
	return gjson.GetBytes(event, "usage").IsObject() && !gjson.GetBytes(event, "choices.0").Exists() && !gjson.GetBytes(event, "error").Exists()
}
