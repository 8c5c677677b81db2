package gateway

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/bodyfield"
	"github.com/stint/stint/internal/request/teams"
)

// A recording is billed by its length, which a transcription gives only in JSON, and a translation only in
// verbose JSON. Unless ask_usage is off, the gateway asks for such a format, and writes the caller's
// own from the answer. The meter sees the JSON, as it reads the response before the writer does.

const (
	formatField = "response_format"
	// formAhead is how much of a form is read to see whether it can go as it came. A rule with cost: llm has read as much.
	formAhead = 8 << 20
	// maxTranscript bounds the answer that is held. Verbose JSON has about 250 KB for an hour of speech.
	maxTranscript = 16 << 20
)

var (
	// These map the format that a caller asks for to the one that the upstream is asked for. No format means json.
	transcriptionFormats = map[string]string{"text": "json", "srt": "verbose_json", "vtt": "verbose_json"}
	translationFormats   = map[string]string{"json": "verbose_json", "text": "verbose_json", "srt": "verbose_json", "vtt": "verbose_json"}

	errBadForm        = errors.New("the form is cut short or not valid")
	errLongTranscript = errors.New("the transcript is over 16 MiB")
)

// A transcript is one call about a recording.
type transcript struct {
	formats map[string]string
	// wanted is the caller's format, once the form has asked for another in its place. The answer may begin before that.
	wanted atomic.Pointer[string]
}

// planTranscript is nil if the request can go as it came.
func (x *exchange) planTranscript() (t *transcript) {
	switch path := strings.TrimRight(x.seen.Path, "/"); {
	case x.r.Method != http.MethodPost:
		return nil
	case strings.HasSuffix(path, "/audio/transcriptions"):
		t = &transcript{formats: transcriptionFormats}
	case strings.HasSuffix(path, "/audio/translations"):
		t = &transcript{formats: translationFormats}
	default:
		return nil
	}
	boundary := boundaryOf(x.r.Header)
	if boundary == "" {
		return nil
	}
	changes := false
	bodyfield.Decode(&x.seen, formAhead, func(form []byte, problem *bodyfield.Unclear) {
		if problem != nil {
			changes = problem.Status == http.StatusRequestEntityTooLarge // the format may come after the recording
			return
		}
		_, err := io.Copy(io.Discard, t.rewrite(bytes.NewReader(form), boundary, rand.Text()))
		changes = err == nil && t.wanted.Load() != nil
	})
	if !changes {
		return nil
	}
	return t
}

func boundaryOf(h wire.Header) string {
	if kind, params, _ := mime.ParseMediaType(h.Get("Content-Type")); kind == "multipart/form-data" {
		return params["boundary"]
	}
	return ""
}

// rewrite reads a form with the same parts, but for its format.
func (t *transcript) rewrite(form io.Reader, boundary, fresh string) io.Reader {
	in := multipart.NewReader(form, boundary)
	var named, ended bool
	inPlaceOf := func(format string) io.Reader {
		named = true
		t.wanted.Store(nil) // of a repeated field, the last counts
		if other, changes := t.formats[format]; changes {
			t.wanted.Store(new(format))
			format = other
		}
		return strings.NewReader(format)
	}
	return bodyfield.WriteForm(fresh, func() (textproto.MIMEHeader, io.Reader, error) {
		if ended {
			return nil, nil, io.EOF
		}
		part, err := in.NextRawPart()
		ended = err == io.EOF //nolint:errorlint // wrapped, it means a form that is cut short
		switch {
		case ended && !named && t.formats["json"] != "":
			return textproto.MIMEHeader{"Content-Disposition": {`form-data; name="` + formatField + `"`}}, inPlaceOf("json"), nil
		case ended:
			return nil, nil, io.EOF
		case err != nil:
			return nil, nil, errBadForm
		case part.FormName() != formatField:
			return part.Header, part, nil
		}
		format, err := io.ReadAll(io.LimitReader(part, 1<<10)) // no format has a longer name
		part.Header.Del("Content-Length")
		return part.Header, inPlaceOf(cmp.Or(string(format), "json")), err
	})
}

// askForTranscript changes the upstream's request as planned.
func (x *exchange) askForTranscript(t *transcript) {
	out, fresh := &x.out, rand.Text()
	form := out.Reader()
	if strings.Contains(strings.ToLower(out.Header.Get("Content-Encoding")), "gzip") {
		form = teams.Unpacked(form)
	}
	form = t.rewrite(form, boundaryOf(out.Header), fresh)
	if out.Body == nil {
		out.Content, _ = io.ReadAll(form) // it is in memory, and has been read once
		out.Length = int64(len(out.Content))
	} else {
		out.Body, out.Length = changedBody{out.Body, form, &x.upload.failed, func(error) error { return errBadForm }}, -1
	}
	dropBodyDescriptions(&out.Header)
	out.Header.Set("Content-Type", "multipart/form-data; boundary="+fresh)
	out.Header.Set("Accept-Encoding", "identity")
	x.w = &transcriptWriter{Writer: x.w, transcript: t}
}

// A transcriptWriter holds a successful answer in JSON, and then sends it in the format that the caller wanted.
type transcriptWriter struct {
	wire.Writer
	*transcript
	format string // "" if the answer passes as it is
	held   []byte
}

func (w *transcriptWriter) Begin(status int, h wire.Header, length int64) {
	isJSON := strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "application/json") && !h.Has("Content-Encoding")
	if wanted := w.wanted.Load(); wanted != nil && status == http.StatusOK && isJSON {
		w.format, length = *wanted, -1
		dropBodyDescriptions(&h)
		if w.format != "json" {
			h.Set("Content-Type", "text/plain; charset=utf-8")
		}
	}
	w.Writer.Begin(status, h, length)
}

func (w *transcriptWriter) Write(data []byte) (int, error) {
	switch {
	case w.format == "":
		return w.Writer.Write(data)
	case len(w.held)+len(data) > maxTranscript:
		return 0, errLongTranscript
	}
	w.held = append(w.held, data...)
	return len(data), nil
}

// SetTrailer is called as the body ends.
func (w *transcriptWriter) SetTrailer(h wire.Header) {
	if w.format != "" {
		_, _ = w.Writer.Write(inFormat(w.format, w.held)) // it fails only if the caller has left
	}
	w.Writer.SetTrailer(h)
}

// A cue is a part of a transcript, with its times in seconds.
type cue struct {
	Start, End float64
	Text       string
}

// inFormat returns an answer that is no transcript as it is, so that nothing is lost.
func inFormat(format string, answer []byte) []byte {
	var said struct {
		Text     *string
		Duration json.Number
		Segments []cue
	}
	if json.Unmarshal(answer, &said) != nil || said.Text == nil {
		return answer
	}
	var out []byte
	switch format {
	case "json":
		out, _ = json.Marshal(map[string]string{"text": *said.Text})
		return out
	case "text":
		return []byte(*said.Text + "\n")
	case "vtt":
		out = []byte("WEBVTT\n\n")
	}
	if len(said.Segments) == 0 && *said.Text != "" {
		length, _ := said.Duration.Float64()
		said.Segments = []cue{{End: length, Text: *said.Text}}
	}
	for i, c := range said.Segments {
		point := "."
		if format == "srt" {
			out, point = fmt.Appendln(out, i+1), ","
		}
		text := strings.ReplaceAll(strings.Join(strings.Fields(c.Text), " "), "-->", "->") // a blank line or an arrow would start another cue
		out = fmt.Appendf(out, "%s --> %s\n%s\n\n", cueTime(c.Start, point), cueTime(c.End, point), text)
	}
	return out
}

func cueTime(seconds float64, point string) string {
	ms := time.Duration(seconds * float64(time.Second)).Round(time.Millisecond).Milliseconds()
	return fmt.Sprintf("%02d:%02d:%02d%s%03d", ms/3_600_000, ms/60_000%60, ms/1000%60, point, ms%1000)
}
