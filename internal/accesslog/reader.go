package accesslog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stint/stint/internal/termtext"
)

const (
	// MaxLine is the longest line that is read, in bytes. A longer one is
	// skipped, without being held in memory.
	MaxLine = 1 << 20
	// maxPreamble is how many bytes may come before a file's first request.
	maxPreamble = 16 << 20
	// shownWidth is how much of a line a message quotes.
	shownWidth = 200
)

// A reader yields the requests of one file, in the order of its lines.
type reader struct {
	name    string
	lines   *bufio.Scanner
	parser  parser
	summary Summary

	line      int
	tooLong   bool // the line being scanned is over MaxLine
	preamble  int
	firstLine string
}

// newReader unpacks gzip, whatever the file is called.
func newReader(name string, raw io.Reader, custom *template) (*reader, error) {
	buffered := bufio.NewReaderSize(raw, 64<<10)
	var text io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // a failed read fails again below
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("%s: the gzip data is damaged: %w", name, err)
		}
		text = unpacked
	}
	r := &reader{name: name, parser: parser{custom: custom}}
	r.lines = bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	r.lines.Buffer(make([]byte, 64<<10), MaxLine+2)
	r.lines.Split(r.split)
	return r, nil
}

// split is [bufio.ScanLines], but drops a line that is too long as it goes by.
func (r *reader) split(data []byte, atEOF bool) (int, []byte, error) {
	advance, line, _ := bufio.ScanLines(data, atEOF) // it never fails
	if advance == 0 && len(data) > MaxLine+1 {
		advance, line = len(data)-1, nil // the byte that stays makes sure that the line ends
		r.tooLong = true
		r.noteFirstLine(data)
	}
	if r.summary.Requests == 0 {
		if r.preamble += advance; r.preamble > maxPreamble {
			return 0, nil, errNoRequest
		}
	}
	return advance, line, nil
}

var errNoRequest = errors.New("no request")

// next returns nil at the end of the file.
func (r *reader) next() (*Entry, error) {
	e := new(Entry)
	for r.lines.Scan() {
		r.line++
		line := bytes.TrimSpace(r.lines.Bytes())
		if r.tooLong || len(line) > MaxLine {
			r.tooLong = false
			r.skip(errTooLong, line)
			continue
		}
		// Truncating a log in place leaves zeros, and joining files leaves their marks.
		if len(line) > 0 && (line[0] == 0 || line[0] == 0xef) {
			line = bytes.TrimLeft(line, "\x00\ufeff")
		}
		if len(line) == 0 {
			continue
		}
		format, err := r.parser.parse(string(line), e)
		if err != nil {
			r.skip(err, line)
			continue
		}
		e.line, e.size = r.line, len(line)
		r.summary.count(format)
		return e, nil
	}
	return nil, r.end()
}

func (r *reader) skip(reason error, line []byte) {
	r.noteFirstLine(line)
	r.summary.skip(Skip{Reason: reason.Error(), Lines: 1, File: r.name, Line: r.line})
}

func (r *reader) noteFirstLine(line []byte) {
	if r.firstLine == "" {
		r.firstLine = termtext.Clip(string(line), shownWidth)
	}
}

// end says what was wrong with the file as a whole. An empty one is fine:
// rotation leaves those.
func (r *reader) end() error {
	err := r.lines.Err()
	switch {
	case errors.Is(err, errNoRequest):
		return r.noRequest(" in its first 16 MiB")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: the gzip data stops short, after line %d; copy the file again", r.name, r.line)
	case err != nil:
		return fmt.Errorf("%s: after line %d: %w", r.name, r.line, err)
	case r.summary.Requests == 0 && r.firstLine != "":
		return r.noRequest("")
	}
	return nil
}

func (r *reader) noRequest(where string) error {
	reason := errTooLong.Error()
	if len(r.summary.Skipped) > 0 {
		reason = r.summary.Skipped[0].Reason
	}
	hint := "Stint reads the common and combined formats, JSON from Caddy, Traefik, Envoy and nginx, and AWS ALB logs, " +
		"plain or gzipped. For another layout, give its nginx log_format with --log-format."
	if r.parser.custom != nil {
		reason = strings.Replace(reason, "a known format", "the given format", 1)
		hint = "Check --log-format against it, or leave that out to have the format found."
	}
	return fmt.Errorf("%s: found no request%s. The first line %s:\n  %s\n%s", r.name, where, reason, r.firstLine, hint)
}
