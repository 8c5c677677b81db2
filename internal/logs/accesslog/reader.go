package accesslog

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stint/stint/internal/core/termtext"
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
	packing string
	lines   *bufio.Scanner
	unread  string // lines that are scanned and not yet parsed
	parser  parser
	entries slab[Entry]
	summary Summary

	line      int
	searched  int  // bytes of the next line that hold no line end, so that a long one is searched once
	tooLong   bool // the line being scanned is over MaxLine
	preamble  int
	firstLine string
}

// packings are recognised by how a file starts, whatever it is called.
var packings = []struct {
	name, magic string
	unpack      func(io.Reader) (io.Reader, error)
}{
	{"gzip", "\x1f\x8b", func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{"zstd", "\x28\xb5\x2f\xfd", func(r io.Reader) (io.Reader, error) { return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) }}, // so it starts no goroutine
	{"bzip2", "BZh", func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
	{"xz", "\xfd7zXZ\x00", func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) }},
}

func newReader(name string, raw io.Reader, how layout) (r *reader, err error) {
	r = &reader{name: name, parser: parser{custom: how.custom, zone: how.zone}}
	buffered := bufio.NewReaderSize(raw, 64<<10)
	var text io.Reader = buffered
	for _, p := range packings {
		if magic, _ := buffered.Peek(len(p.magic)); string(magic) == p.magic { // a failed read fails again below
			r.packing = p.name
			if text, err = p.unpack(buffered); err != nil {
				return nil, fmt.Errorf("%s: the %s data is damaged: %w", name, p.name, err)
			}
			break
		}
	}
	r.lines = bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	r.lines.Buffer(make([]byte, 64<<10), MaxLine+2)
	r.lines.Split(r.split)
	return r, nil
}

// split yields all the whole lines that are at hand, so that they share one
// allocation. It drops a line that is too long as it goes by.
func (r *reader) split(data []byte, atEOF bool) (advance int, lines []byte, err error) {
	fresh := data[r.searched:]
	end := bytes.LastIndexByte(fresh, '\n') + 1
	if end == 0 && len(fresh) > 0 {
		end = bytes.LastIndexByte(fresh[:len(fresh)-1], '\r') + 1 // a last one may be half of a CRLF
	}
	switch {
	case end > 0:
		advance, lines = r.searched+end, data[:r.searched+end]
	case atEOF && len(data) > 0:
		advance, lines = len(data), data
	case len(data) > MaxLine+1:
		advance, r.tooLong = len(data)-1, true // the byte that stays makes sure that the line ends
		r.noteFirstLine(string(data[:4*shownWidth]))
	}
	r.searched = max(len(data)-advance-1, 0)
	if r.summary.Requests == 0 {
		r.preamble += advance
		if r.preamble > maxPreamble {
			return 0, nil, errNoRequest
		}
	}
	return advance, lines, nil
}

var errNoRequest = errors.New("no request")

// next returns nil at the end of the file.
func (r *reader) next() (*Entry, error) {
	e := &r.entries.take(1)[0]
	for r.unread != "" || r.lines.Scan() {
		if r.unread == "" {
			r.unread = strings.ReplaceAll(strings.ReplaceAll(r.lines.Text(), "\r\n", "\n"), "\r", "\n")
		}
		var line string
		line, r.unread, _ = strings.Cut(r.unread, "\n")
		line = strings.TrimLeft(line, " \t") // a space at the end may be inside a line that was split
		r.line++
		if r.tooLong || len(line) > MaxLine {
			r.tooLong = false
			r.skip(errTooLong, line)
			continue
		}
		// Truncating a log in place leaves zeros, and joining files leaves their byte order marks.
		if line != "" && (line[0] == 0 || line[0] == 0xef) {
			line = strings.TrimLeft(line, "\x00\ufeff")
		}
		if line == "" {
			continue
		}
		format, err := r.parser.parse(line, e)
		if err != nil {
			r.skip(err, line)
			continue
		}
		if r.parser.draft.noUnit {
			r.summary.NoUnit++
		}
		e.line, e.size = r.line, len(line)
		r.summary.Requests++
		r.summary.noteFormat(format)
		return e, nil
	}
	return nil, r.end()
}

func (r *reader) skip(reason error, line string) {
	if errors.Is(reason, errAbsorbed) {
		return
	}
	r.noteFirstLine(line)
	r.summary.skip(Skip{Reason: reason.Error(), Lines: 1, File: r.name, Line: r.line})
}

func (r *reader) noteFirstLine(line string) {
	if r.firstLine == "" {
		r.firstLine = termtext.Clip(line, shownWidth)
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
		return fmt.Errorf("%s: the %s data stops short, after line %d; copy the file again", r.name, r.packing, r.line)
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
	hint := "Stint reads " + Formats + " For another layout, give its nginx log_format with --log-format."
	switch {
	case r.parser.custom != nil:
		reason = strings.Replace(reason, "a known format", "the given format", 1)
		hint = "Check --log-format against it, or leave that out to have the format found."
	case reason == errTime.Error():
		hint = "Write the year first, as in 2025-03-31 12:00:00, since 03/04/2025 could be in March or in April."
	case reason == errColumns.Error():
		hint = "Rename its columns to those, or add the one that is missing."
	case r.firstLine == "[" || r.firstLine == "{" || strings.HasPrefix(r.firstLine, "[{"):
		hint = "A JSON log has one whole object on each line. To get that, pipe it through: jq -c '[.] | flatten[]'"
	}
	return noRequestError{fmt.Errorf("%s: found no request%s. The first line %s:\n  %s\n%s", r.name, where, reason, r.firstLine, hint), r.summary}
}

// A noRequestError is for a file that has lines, and no request among them.
type noRequestError struct {
	error
	summary Summary
}

// onlyNoise reports whether the file is an access log in which no client sent a request.
func (e noRequestError) onlyNoise() bool {
	return !slices.ContainsFunc(e.summary.Skipped, func(s Skip) bool { return s.Reason != errRequest.Error() && s.Reason != errMessage.Error() })
}
