package pathmatch

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
)

// An expression is a regular expression, in a form for each way of matching.
type expression struct {
	exact *regexp.Regexp
	// lenient matches in any letter case, and a dot matches a line break too.
	lenient *regexp.Regexp
	// negates says that ignoring case can make it match less, as with [^A-Z].
	negates bool
}

var anchoredWord = regexp.MustCompile(`^\^\w`)

// ParseRegexp reads a pattern in RE2's syntax. It matches anywhere in a decoded
// path unless it is anchored, and a group such as (?P<id>\d+) is a {name}.
func ParseRegexp(text string) (*Pattern, error) {
	e, err := compile(text)
	switch syntaxErr, _ := errors.AsType[*syntax.Error](err); {
	case syntaxErr != nil && (syntaxErr.Code == syntax.ErrInvalidPerlOp || syntaxErr.Code == syntax.ErrInvalidEscape):
		return nil, fmt.Errorf("RE2 has no %.20s; in place of a look-ahead, put what to leave out under not", syntaxErr.Expr)
	case syntaxErr != nil:
		return nil, fmt.Errorf("it is not a regular expression: %s", syntaxErr.Code)
	case err != nil:
		return nil, err
	case strings.HasPrefix(text, "~ ") || strings.HasPrefix(text, "~* "):
		return nil, errors.New("leave out nginx's ~ or ~*; a limit matches in any letter case by itself")
	case anchoredWord.MatchString(text):
		return nil, errors.New("a path starts with a slash, so this would never match; write it as in ^/api")
	}
	return &Pattern{text: text, regexp: e, names: e.exact.SubexpNames(), clues: e.clues()}, nil
}

func compile(source string) (e *expression, err error) {
	e = &expression{negates: strings.Contains(source, "[^") || strings.Contains(source, `\P`) || strings.Contains(source, "[:^")}
	if e.exact, err = regexp.Compile(source); err == nil {
		e.lenient, err = regexp.Compile("(?is)" + source)
	}
	return e, err
}

// clues lists literals that all that it matches must contain, in lower case.
func (e *expression) clues() []string {
	parsed, _ := syntax.Parse(e.exact.String(), syntax.Perl) // it has compiled
	return appendClues(nil, parsed)
}

// appendClues keeps to ASCII, whose letters fold in the same way in a path and in a regular
// expression. It leaves out slashes, since a reading has no last one.
func appendClues(clues []string, re *syntax.Regexp) []string {
	switch re.Op {
	case syntax.OpLiteral:
		for _, clue := range strings.FieldsFunc(string(re.Rune), func(r rune) bool { return r == '/' || r > unicode.MaxASCII }) {
			clues = append(clues, strings.ToLower(clue))
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, part := range re.Sub {
			clues = appendClues(clues, part)
		}
	default: // it may match without any one literal
	}
	return clues
}

// groupName spells a {name} as a group's may be.
func groupName(name string) string { return strings.ReplaceAll(name, "-", "__") }

// reaches tests one reading of a path: as it is, with a last slash, and without a suffix.
func (e *expression) reaches(path *Path, reading, name string) (value string, ok bool) {
	if reading != "" {
		value, ok = e.find(reading, name)
	}
	if !ok {
		value, ok = e.find(reading+"/", name)
	}
	if !ok {
		value, ok = e.findStem(path, reading, name)
	}
	return value, ok || path.exact != "" && e.exact.MatchString(path.exact)
}

// find also returns the group with a name, if one is given.
func (e *expression) find(text, name string) (value string, ok bool) {
	re := e.lenient
	if !re.MatchString(text) {
		re = e.exact
		if !e.negates || !re.MatchString(text) {
			return "", false
		}
	}
	if group := re.SubexpIndex(groupName(name)); group > 0 {
		value = re.FindStringSubmatch(text)[group]
	}
	return value, true
}

// findStem is find for text without the last suffix of its last segment, and without them all.
func (e *expression) findStem(path *Path, text, name string) (value string, ok bool) {
	start := strings.LastIndexByte(text, '/') + 1
	segment := text[start:]
	for _, dot := range [...]int{strings.LastIndexByte(segment, '.'), strings.IndexByte(segment, '.')} {
		if !ok && dot > 0 && path.hasSuffix(segment, segment[:dot]) {
			value, ok = e.find(text[:start+dot], name)
		}
	}
	return value, ok
}
