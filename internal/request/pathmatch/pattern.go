package pathmatch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Pattern is a path in which {name} stands for a segment or a part of one, a *
// for any text within a segment, and a final /* for the subtree with its root.
// Or it is a regular expression: see [ParseRegexp].
type Pattern struct {
	text      string
	names     []string
	segments  []segment
	subtree   bool
	lastSlash bool
	clues     []string

	regexp *expression // in place of the segments
}

// A segment is a literal, or has an expression, or else is any one segment.
type segment struct {
	exact, folded string
	expression    *expression
	any           bool
	name          string // of one that is any
}

var (
	parameter = regexp.MustCompile(`\{([\w-]+)\}|\*`)
	// Other programs' ways to write patterns would pass for literals, and never match.
	severalPaths = regexp.MustCompile(`[, ]/`)
	regexpSigns  = regexp.MustCompile(`[\[\]|^\\]|\.[*+]|\$$`)
)

// Parse reads a pattern. Its errors give the way out.
func Parse(text string) (*Pattern, error) {
	switch {
	case !strings.HasPrefix(text, "/"):
		return nil, errors.New("start it with a slash, as in /api/*")
	case strings.ContainsAny(text, "?#"):
		return nil, errors.New("a path ends before ? or #; match the rest with query")
	case severalPaths.MatchString(text):
		return nil, errors.New("write several paths as a list, as in [/a, /b]")
	case regexpSigns.MatchString(text):
		return nil, errors.New("a path is not a regular expression; use path_regex for one, {name} or * within a segment, a final /* for all below, or an escape such as %5B for a sign itself")
	}
	rest, subtree := strings.CutSuffix(text, "/*")
	rest, lastSlash := strings.CutSuffix(rest, "/")
	p := &Pattern{text: text, subtree: subtree, lastSlash: lastSlash}
	for rest != "" {
		var part string
		part, rest = next(rest)
		s, err := p.parseSegment(part)
		if err != nil {
			return nil, err
		}
		p.segments = append(p.segments, s)
		if s.expression != nil {
			p.clues = append(p.clues, s.expression.clues()...)
		}
	}
	return p, nil
}

func (p *Pattern) parseSegment(part string) (s segment, err error) {
	variables, literals := parameter.FindAllStringSubmatch(part, -1), parameter.Split(part, -1)
	switch {
	case strings.HasPrefix(part, ":"), strings.HasPrefix(part, "<"):
		return s, errors.New("write a variable segment in braces, as in /users/{id}")
	case strings.ContainsAny(strings.Join(literals, ""), "{}"):
		return s, errors.New("braces go around a name, as in /users/{id}; for anything more, use path_regex")
	case strings.Contains(part, "**"):
		return s, errors.New("a * stays within one segment; write a final /* for all below, or use path_regex")
	case part == "" || part == "." || part == "..":
		return s, errors.New("write it clean, with no empty or dot segment; unclean spellings match by themselves")
	}
	s.exact = decode(part, innerSlash)
	s.folded = fold(s.exact)
	source := "^"
	for i, variable := range variables {
		s.name = variable[1]
		source += regexp.QuoteMeta(decode(literals[i], innerSlash))
		switch {
		case s.name == "":
			source += ".*"
		case p.Has(s.name):
			return s, fmt.Errorf("%s is used twice; give each its own name", variable[0])
		default:
			source, p.names = source+"(?P<"+groupName(s.name)+">.+)", append(p.names, s.name)
		}
	}
	s.any = len(variables) == 1 && variables[0][0] == part
	if len(variables) > 0 && !s.any {
		s.expression, err = compile(source + regexp.QuoteMeta(decode(literals[len(variables)], innerSlash)) + "$")
	}
	return s, err
}

// String is the pattern as it was written.
func (p *Pattern) String() string { return p.text }

// Clues are literals in the pattern's expressions. A path that reaches it has a reading that contains them all.
func (p *Pattern) Clues() []string { return p.clues }

// Has reports whether the pattern has a {name}.
func (p *Pattern) Has(name string) bool { return slices.Contains(p.names, name) }

// Reaches reports whether any reading of the path matches.
func (p *Pattern) Reaches(path *Path) bool {
	_, ok := p.Value(path, "")
	return ok
}

// Value is [Pattern.Reaches] that also returns the segment {name}, decoded and
// in lower case, from the most normalised reading that matches.
func (p *Pattern) Value(path *Path, name string) (value string, ok bool) {
	for _, reading := range path.readings {
		if p.regexp != nil {
			value, ok = p.regexp.reaches(path, reading, name)
		} else {
			value, ok = p.reaches(path, reading, name)
		}
		if ok {
			return value, true
		}
	}
	return "", false
}

func (p *Pattern) reaches(path *Path, rest, name string) (value string, ok bool) {
	for i := range p.segments {
		if rest == "" {
			return "", false
		}
		var part string
		part, rest = next(rest)
		s, last := &p.segments[i], rest == ""
		switch {
		case s.any:
			if s.name == name && name != "" {
				value = part
			}
		case s.expression != nil:
			found, ok := s.expression.find(part, name)
			if !ok && last {
				found, ok = s.expression.findStem(path, part, name)
			}
			if !ok {
				return "", false
			}
			value = cmp.Or(found, value)
		case part != s.folded && (!last || !path.hasSuffix(part, s.folded)):
			return "", false
		}
	}
	return value, rest == "" || p.subtree
}

// Names reports whether the path was sent clean and matches exactly, in letter case too.
func (p *Pattern) Names(path *Path) bool {
	rest := path.exact
	if rest == "" || p.regexp != nil {
		return rest != "" && p.regexp.exact.MatchString(rest)
	}
	for i := range p.segments {
		if rest == "" {
			return false
		}
		var part string
		part, rest = next(rest)
		switch s := &p.segments[i]; {
		case part == "":
			return false
		case s.any:
		case s.expression != nil && !s.expression.exact.MatchString(part), s.expression == nil && part != s.exact:
			return false
		}
	}
	return p.subtree || p.lastSlash && rest == "/" || !p.lastSlash && rest == ""
}

// Covers reports whether p certainly reaches every path that other does.
func (p *Pattern) Covers(other *Pattern) bool {
	if p.regexp != nil || other.regexp != nil {
		return p.text == other.text || p.subtree && len(p.segments) == 0
	}
	if len(p.segments) > len(other.segments) || !p.subtree && (other.subtree || len(p.segments) < len(other.segments)) {
		return false
	}
	for i, s := range p.segments {
		if !s.any && s.folded != other.segments[i].folded {
			return false
		}
	}
	return true
}
