package accesslog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A template is a text format: a prefix, then values that each end in a literal.
type template struct {
	name   string
	prefix string
	steps  []step
	// required is how many steps a line must have. It may stop at any later
	// one, and whatever follows the last is ignored.
	required int
	// suffix, if not empty, is how a line must end. It is a quick way to tell
	// formats that start alike.
	suffix string
	// sparse says that a header without a value may have been left out on purpose.
	sparse bool
}

type step struct {
	key
	// until ends the value. If it is empty, the value is the rest of the line.
	until string
	// oneWord says that the value has no space in it. That tells formats apart
	// which would otherwise fit each other's lines.
	oneWord bool
}

var variable = regexp.MustCompile(`\$(\w+|\{\w+\})`)

// compile reads an nginx log_format.
func compile(name, format string, builtin bool) *template {
	t := &template{name: name}
	literals := variable.Split(format, -1)
	t.prefix = literals[0]
	for i, match := range variable.FindAllString(format, -1) {
		name := strings.Trim(match, "${}")
		s := step{key: keyFor(name), until: literals[i+1]}
		if f, ok := ownVariables[name]; ok && builtin {
			s.key = key{field: f}
		}
		if s.field == requestTime { // the format is nginx's, and so is the unit
			s.field = seconds
		}
		s.oneWord = builtin && strings.HasPrefix(s.until, " ") && s.field != user && s.field != header && name != "rest"
		t.steps = append(t.steps, s)
	}
	t.required = len(t.steps)
	return t
}

// builtin compiles a format whose lines may end once they have the last field, unless that is ignored.
func builtin(name string, last field, format string) *template {
	t := compile(name, format, true)
	if last != ignored {
		t.required = 1 + slices.IndexFunc(t.steps, func(s step) bool { return s.field == last })
	}
	return t
}

func (t *template) mayFit(line string) bool {
	return strings.HasPrefix(line, t.prefix) && strings.HasSuffix(line, t.suffix)
}

// cut finds the values of a line that may fit, and reports whether it has the
// template's shape.
func (t *template) cut(line string, d *draft) bool {
	rest := line[len(t.prefix):]
	escaped := strings.IndexByte(line, '\\') >= 0
	for i := range t.steps {
		s := &t.steps[i]
		end := s.find(rest, escaped)
		if end < 0 {
			return i >= t.required
		}
		value, more := rest[:end], strings.HasPrefix(rest[end:], s.until)
		if s.field == user && strings.HasPrefix(value, "[") && strings.Contains(value, "] - ") {
			return false // it is a further field, and then the user
		}
		if escaped && s.field != ignored {
			value = unescape(value)
		}
		if value != "-" || !t.sparse {
			d.set(&s.key, value)
		}
		if !more {
			return i+1 >= t.required
		}
		rest = rest[end+len(s.until):]
	}
	return true
}

// find is where the value at the start of text ends, or -1. A quoted value ends
// at the first quote that is not escaped. One that is not quoted ends at its
// literal or, where the line stops short, at a space or the end.
func (s *step) find(text string, escaped bool) int {
	switch {
	case s.until == "":
		return len(text)
	case s.until[0] == '"' && escaped:
		for i := 0; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case '"':
				return i
			}
		}
		return -1
	case s.until[0] == '"':
		return strings.IndexByte(text, '"')
	}
	if s.header == forwardedFor && s.until == " " { // the list has a space after each comma
		for end := range len(text) {
			if text[end] == ' ' && (end == 0 || text[end-1] != ',') {
				return end
			}
		}
	}
	if !s.oneWord {
		if end := strings.Index(text, s.until); end >= 0 {
			return end
		}
	}
	if end := strings.IndexByte(text, ' '); end >= 0 {
		return end
	}
	return len(text)
}

// unescape undoes the escapes that nginx and Apache write: \x22, \" and \u001b.
func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	out := make([]byte, 0, len(text))
	for text != "" {
		if text[0] == '\\' {
			if r, multibyte, rest, err := strconv.UnquoteChar(text, '"'); err == nil {
				if multibyte {
					out = append(out, string(r)...)
				} else {
					out = append(out, byte(r))
				}
				text = rest
				continue
			}
		}
		out, text = append(out, text[0]), text[1:]
	}
	return string(out)
}

var (
	directive  = regexp.MustCompile(`^(log_format\s+\S+\s+)?(escape=\w+\s+)?`)
	quoted     = regexp.MustCompile(`'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"`)
	confEscape = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\t`, "\t", `\\`, `\`)
)

// parseFormat reads a log_format string, bare or as it stands in nginx.conf.
func parseFormat(format string) (*template, error) {
	format = strings.TrimSpace(format)
	if head := directive.FindString(format); head != "" || strings.HasPrefix(format, "'") {
		var joined strings.Builder
		for _, piece := range quoted.FindAllStringSubmatch(format[len(head):], -1) {
			joined.WriteString(piece[1] + piece[2])
		}
		format = joined.String()
	}
	// The two are written side by side to give what $request_uri holds.
	format = strings.ReplaceAll(confEscape.Replace(format), "$uri$is_args$args", "$request_uri")
	t := compile("log_format", format, false)
	if err := t.check(); err != nil {
		return nil, fmt.Errorf("log format %q: %w", format, err)
	}
	return t, nil
}

func (t *template) check() error {
	var d draft
	for i, s := range t.steps {
		if s.until == "" && i < len(t.steps)-1 {
			if s.field != ignored || t.steps[i+1].field != ignored {
				return errors.New("two variables have nothing between them, so a line cannot be cut there")
			}
			t.steps = slices.Delete(t.steps, i, i+1)
			t.required--
			return t.check()
		}
		d.set(&s.key, "")
	}
	if len(t.steps) == 0 {
		return errors.New("it has no variables; give nginx's log_format in single quotes, so that the shell leaves each $ alone. " +
			"For a usual format, such as combined, leave --log-format out")
	}
	return d.lacks()
}

// lacks says what a format with the draft's fields would need in order to describe a request.
func (d *draft) lacks() error {
	switch {
	case !d.has(peer) && !slices.Contains(d.blank, forwardedFor):
		return errors.New("it has no client; add $remote_addr")
	case !d.has(endTime) && !d.has(startTime) && !d.has(date):
		return errors.New("it has no time; add $time_local, $time_iso8601 or $msec")
	case !d.has(requestLine) && (!d.has(method) || !d.has(target) && !d.has(barePath) && !d.has(fullURL)):
		return errors.New("it has no request; add $request, or $request_method and $request_uri")
	}
	return nil
}
