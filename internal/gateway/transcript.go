package gateway

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/bodyfield"
	"github.com/stint/stint/internal/request/teams"
)

// A recording is billed by its length, which only an answer in JSON gives, and at times only one in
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
	// settings are the fields that bear on which format to ask for.
	settings = []string{formatField, "model", "stream"}
	// verboseMembers are those that plain JSON lacks.
	verboseMembers = []string{"task", "language", "duration", "segments", "words"}

	errBadForm        = errors.New("the form is cut short or not valid")
	errLongTranscript = errors.New("the transcript is over 16 MiB")
)

// A transcript is one call about a recording.
type transcript struct {
	path string // at Azure, it names the model
	// wanted is the caller's format, once the form has asked for another in its place. The answer may begin before that.
	wanted atomic.Pointer[string]
}

func (t *transcript) translates() bool { return strings.HasSuffix(t.path, "/translations") }

// planTranscript is nil if the request can go as it came.
func (x *exchange) planTranscript() *transcript {
	path := strings.TrimRight(x.seen.Path, "/")
	if x.r.Method != http.MethodPost || !strings.HasSuffix(path, "/audio/transcriptions") && !strings.HasSuffix(path, "/audio/translations") {
		return nil
	}
	t, boundary := &transcript{path: strings.Clone(path)}, boundaryOf(x.r.Header)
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

// formatFor is the format to ask for in place of the caller's, given the form's [settings].
func (t *transcript) formatFor(given map[string]string) string {
	model := strings.ToLower(t.path + " " + given["model"])
	// Plain JSON has a length at OpenAI, whose Whisper is whisper-1, but not at Groq or Azure.
	otherWhisper := strings.Contains(strings.TrimSuffix(model, " whisper-1"), "whisper") && !strings.EqualFold(given["stream"], "true")
	switch format := given[formatField]; {
	case format == "srt", format == "vtt", (format == "json" || format == "text") && (t.translates() || otherWhisper):
		return "verbose_json"
	case format == "text":
		return "json"
	default:
		return format
	}
}

// rewrite reads a form with the same parts, but for its format. That goes last, as it depends on other fields.
func (t *transcript) rewrite(form io.Reader, boundary, fresh string) io.Reader {
	in, given, ended := multipart.NewReader(form, boundary), map[string]string{}, false
	return bodyfield.WriteForm(fresh, func() (textproto.MIMEHeader, io.Reader, error) {
		for !ended {
			part, err := in.NextRawPart()
			if ended = err == io.EOF; ended { //nolint:errorlint // wrapped, it means a form that is cut short
				return t.formatPart(given)
			} else if err != nil {
				return nil, nil, errBadForm
			}
			name := part.FormName()
			if !slices.Contains(settings, name) {
				return part.Header, part, nil
			}
			start, err := io.ReadAll(io.LimitReader(part, 1<<10)) // no setting is longer
			given[name] = string(start)                           // of a repeated field, the last counts
			if name != formatField || err != nil {
				return part.Header, io.MultiReader(bytes.NewReader(start), part), err
			}
		}
		return nil, nil, io.EOF
	})
}

func (t *transcript) formatPart(given map[string]string) (textproto.MIMEHeader, io.Reader, error) {
	wanted := cmp.Or(given[formatField], "json")
	given[formatField] = wanted
	asked := t.formatFor(given)
	if asked != wanted {
		t.wanted.Store(&wanted)
	}
	return textproto.MIMEHeader{"Content-Disposition": {`form-data; name="` + formatField + `"`}}, strings.NewReader(asked), nil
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
		_, _ = w.Writer.Write(w.inFormat(w.format, w.held)) // it fails only if the caller has left
	}
	w.Writer.SetTrailer(h)
}

// A cue is a part of a transcript, with its times in seconds.
type cue struct {
	Start, End float64
	Text       string
}

// inFormat returns an answer that is no transcript as it is, so that nothing is lost.
func (t *transcript) inFormat(format string, answer []byte) []byte {
	var said struct {
		Text     *string
		Duration json.Number
		Segments []cue
	}
	if json.Unmarshal(answer, &said) != nil || said.Text == nil {
		return answer
	}
	length, _ := said.Duration.Float64()
	var out []byte
	switch format {
	case "json":
		return t.plainJSON(answer, length)
	case "text":
		return []byte(*said.Text + "\n")
	case "vtt":
		out = []byte("WEBVTT\n\n")
	}
	if len(said.Segments) == 0 && *said.Text != "" {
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

// plainJSON takes verbose JSON. A transcription gets the usage that some servers give only in plain JSON.
func (t *transcript) plainJSON(answer []byte, seconds float64) []byte {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(answer, &members) // it has been read once
	maps.DeleteFunc(members, func(name string, _ json.RawMessage) bool { return slices.Contains(verboseMembers, name) })
	if members["usage"] == nil && seconds > 0 && !t.translates() {
		members["usage"], _ = json.Marshal(map[string]any{"type": "duration", "seconds": math.Ceil(seconds)})
	}
	out, _ := json.Marshal(members)
	return out
}

func cueTime(seconds float64, point string) string {
	ms := time.Duration(seconds * float64(time.Second)).Round(time.Millisecond).Milliseconds()
	return fmt.Sprintf("%02d:%02d:%02d%s%03d", ms/3_600_000, ms/60_000%60, ms/1000%60, point, ms%1000)
}
