package teams

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"
)

const (
	maxDepth = 256
	// maxWord is how much of a name or an ID is kept, as it is written.
	maxWord = 4 << 10
	maxName = 40
)

var (
	errSyntax = errors.New("is not valid JSON")
	errDepth  = errors.New("nests more than 256 levels deep")
)

// A syntax is what a walker expects to read.
type syntax uint8

const (
	// document is strict, since some providers take names in single quotes, or in none.
	document syntax = iota
	// lines has a whole value on each line.
	lines
	// loose has objects among other text, as an event stream does. After a mistake, it goes on at the next line.
	loose
)

// A visitor says what a walker does with values.
type visitor interface {
	roleAt(w *walker) role
	// text returns a string's replacement. It gets only the start of one over maxWord, which cannot be replaced.
	text(w *walker, r role, value string) (string, error)
	// other gets the first byte of a value that is no string.
	other(r role, first byte) error
}

// A walker copies JSON that arrives in pieces, and replaces the strings that have a role. It holds back
// only such a string. A shorter replacement is followed by spaces, so a request keeps its length.
type walker struct {
	visitor visitor
	syntax  syntax
	// dry says that nothing is copied. Changed says that a string has been replaced.
	dry, changed bool

	state state
	// path is $, and then a dot and the folded name of each member that is open.
	path  []byte
	stack []level
	// skipping is the depth of the ownData that is open, or 0.
	skipping int
	// beyond counts the levels past maxDepth that are open in loose text. Nothing in them has a role.
	beyond int

	word            []byte
	held            int // how much of word has not been copied
	role            role
	isName, escaped bool

	// A stream has the same replacement in each event.
	lastQuoted string
	quoted     []byte
}

type level struct {
	array   bool
	path    int // the length of the path to it
	members int
	// ifBare is the error for an object that ends with no more than an ID and a type.
	ifBare error
}

type state uint8

const (
	beforeValue state = iota
	beforeName
	beforeColon
	afterValue
	inString
	inLiteral
	inBrokenLine
)

func newWalker(v visitor, s syntax) *walker {
	return &walker{visitor: v, syntax: s, path: append(make([]byte, 0, 96), '$'), stack: make([]level, 0, 6)}
}

// feed appends the next piece to out. From an error on, it appends it unchanged.
func (w *walker) feed(out, data []byte) (_ []byte, err error) {
	copied := 0
	for i := 0; i < len(data) && err == nil; {
		if w.state != inString {
			if err = w.step(data[i]); err != nil && w.syntax == loose && errors.Is(err, errSyntax) {
				err = w.giveUpLine(data[i])
			}
			i++
			continue
		}
		n, closed := w.stringEnd(data[i:])
		if w.isName || w.role != noRole {
			w.word = append(w.word, data[i:i+min(n, maxWord+1-len(w.word))]...)
		}
		if w.role != noRole {
			out = w.emit(out, data[copied:i])
			out, copied, err = w.hold(out, n, closed)
			copied += i
		}
		if i += n; closed {
			i++
			if bad := w.endString(); bad != nil {
				err = bad
			}
		}
	}
	return w.emit(out, data[copied:]), err
}

func (w *walker) emit(out, data []byte) []byte {
	if w.dry {
		return out
	}
	return append(out, data...)
}

// hold deals with the next n bytes of a string that has a role, which are now in word. It returns how many
// bytes of the piece need no copying.
func (w *walker) hold(out []byte, n int, closed bool) (_ []byte, used int, err error) {
	earlier := w.held
	if len(w.word) > maxWord {
		var start string
		if start, err = w.unquoteStart(); err == nil {
			_, err = w.visitor.text(w, w.role, start+"…")
		}
		w.role, w.held = noRole, 0
		return w.emit(out, w.word[:earlier]), 0, err
	}
	if w.held = len(w.word); !closed {
		return out, n, nil
	}
	w.held = 0
	value, err := w.unquote(w.word)
	if err != nil {
		return w.emit(out, w.word), n, err
	}
	replaced, err := w.visitor.text(w, w.role, value)
	if err != nil || replaced == value {
		return w.emit(out, w.word), n, err
	}
	w.changed = true
	text := w.quote(replaced)
	return w.emit(w.emit(out, text), bytes.Repeat([]byte(" "), max(len(w.word)+1-len(text), 0))), n + 1, nil
}

// quote leaves out the opening quote, which has been copied.
func (w *walker) quote(text string) []byte {
	if w.quoted == nil || text != w.lastQuoted {
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(text) // a string always encodes
		w.lastQuoted, w.quoted = text, quoted.Bytes()[1:quoted.Len()-len("\n")]
	}
	return w.quoted
}

// stringEnd finds the quote that closes the current string, or else the end of data.
func (w *walker) stringEnd(data []byte) (n int, closed bool) {
	if w.escaped {
		n, w.escaped = 1, false
	}
	for {
		from, quote := n, bytes.IndexByte(data[n:], '"')
		if n += quote; quote < 0 {
			n = len(data)
		}
		backslashes := 0
		for n-backslashes > from && data[n-backslashes-1] == '\\' {
			backslashes++
		}
		if quote < 0 {
			w.escaped = backslashes%2 == 1
			return n, false
		}
		if backslashes%2 == 0 {
			return n, true
		}
		n++
	}
}

func (w *walker) endString() (err error) {
	if w.state = afterValue; w.isName {
		top := w.top()
		top.members++
		w.state, w.path = beforeColon, w.path[:top.path]
		if bytes.IndexByte(w.word, '\\') >= 0 && len(w.word) <= maxWord { // a longer name has no role
			var name string
			name, err = w.unquote(w.word)
			w.word = []byte(name)
		}
		w.enter(w.word)
	}
	w.role, w.isName = noRole, false
	return err
}

// unquote refuses an escape that JSON lacks, since a lenient provider reads \C as C.
func (w *walker) unquote(written []byte) (string, error) {
	if bytes.IndexByte(written, '\\') < 0 {
		return string(written), nil
	}
	var text string
	switch {
	case json.Unmarshal([]byte(`"`+string(written)+`"`), &text) == nil:
		return text, nil
	case w.syntax == loose:
		return string(written), nil
	}
	return "", errSyntax
}

// unquoteStart is for a string that is cut off, perhaps in the middle of an escape.
func (w *walker) unquoteStart() (text string, err error) {
	for cut := range len(`\u0000`) {
		if text, err = w.unquote(w.word[:len(w.word)-cut]); err == nil {
			break
		}
	}
	return text, err
}

// enter adds a name to the path. It folds it, since Google takes file_uri for fileUri, and Go's servers ignore case.
func (w *walker) enter(name []byte) {
	w.path = append(w.path, '.')
	start := len(w.path)
	for _, c := range string(name) {
		switch {
		case len(w.path)-start >= maxName:
			return
		case c == '_':
		case c == '.' || c == '$':
			w.path = append(w.path, '?')
		case c < utf8.RuneSelf:
			if 'A' <= c && c <= 'Z' {
				c += 'a' - 'A'
			}
			w.path = append(w.path, byte(c))
		default:
			w.path = append(w.path, strings.ToLower(strings.ToUpper(string(c)))...)
		}
	}
}

// enterField makes the path that of a field in a form or a query, such as video[id], and returns its role.
func (w *walker) enterField(name string) role {
	for part := range strings.FieldsFuncSeq(name, func(c rune) bool { return c == '[' || c == ']' || c == '.' }) {
		if strings.Trim(part, "0123456789") == "" {
			continue
		}
		if w.enter([]byte(strings.TrimSpace(part))); w.visitor.roleAt(w) == ownData {
			return ownData
		}
	}
	if len(w.path) == 1 {
		w.enter(nil)
	}
	return w.visitor.roleAt(w)
}

func (w *walker) top() *level { return &w.stack[len(w.stack)-1] }

// step takes a byte that is outside any string.
func (w *walker) step(c byte) error {
	if w.beyond > 0 {
		w.stepBeyond(c)
		return nil
	}
	literal := 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '+' || c == '.'
	switch w.state {
	case inBrokenLine:
		if c == '\n' {
			w.state = beforeValue
		}
		return nil
	case inLiteral:
		if literal {
			return nil
		}
		w.state = afterValue
	default:
	}
	switch {
	case c == ' ' || c == '\t':
	case c == '\n' || c == '\r':
		if w.syntax == lines && len(w.stack) > 0 {
			return errSyntax
		}
	case len(w.stack) == 0:
		if c == '{' || c == '[' && w.syntax != loose {
			return w.beginValue(c)
		}
		if w.syntax != loose && c != 0xEF && c != 0xBB && c != 0xBF { // a byte order mark
			return errSyntax
		}
	case c == '}' && !w.top().array && (w.state == afterValue || w.state == beforeName),
		c == ']' && w.top().array:
		return w.endLevel()
	case c == ',' && w.state == afterValue:
		if w.state = beforeName; w.top().array {
			w.state = beforeValue
		}
	case c == ':' && w.state == beforeColon:
		w.state = beforeValue
	case c == '"' && w.state == beforeName:
		w.state, w.isName, w.word = inString, true, w.word[:0]
	case w.state == beforeValue && (literal || c == '"' || c == '{' || c == '['):
		return w.beginValue(c)
	default:
		return errSyntax
	}
	return nil
}

// stepBeyond only looks for the end of a value that nests too deeply. To go on at the next
// line would take what is inside it, which a caller may have written, for a new answer.
func (w *walker) stepBeyond(c byte) {
	switch w.state = afterValue; c {
	case '"':
		w.state = inString
	case '{', '[':
		w.beyond++
	case '}', ']':
		w.beyond--
	}
}

func (w *walker) beginValue(c byte) error {
	r := noRole
	if w.skipping == 0 {
		r = w.visitor.roleAt(w)
	}
	switch c {
	case '"':
		if w.state, w.word = inString, w.word[:0]; r != ownData {
			w.role = r
		}
		return nil
	case '{', '[':
		if len(w.stack) == maxDepth && w.syntax == loose {
			w.beyond = 1
			return nil
		} else if len(w.stack) == maxDepth {
			return errDepth
		}
		w.stack = append(w.stack, level{array: c == '[', path: len(w.path)})
		if w.state = beforeName; c == '[' {
			w.state = beforeValue
		}
		if r == ownData {
			w.skipping = len(w.stack)
		}
	default:
		w.state = inLiteral
	}
	return w.visitor.other(r, c)
}

func (w *walker) endLevel() error {
	ended := *w.top()
	if w.skipping == len(w.stack) {
		w.skipping = 0
	}
	w.stack, w.path, w.state = w.stack[:len(w.stack)-1], w.path[:ended.path], afterValue
	if ended.members <= 2 {
		return ended.ifBare
	}
	return nil
}

func (w *walker) giveUpLine(c byte) error {
	w.path, w.stack, w.skipping, w.state = w.path[:w.stack[0].path], w.stack[:0], 0, inBrokenLine
	return w.step(c)
}

// end appends what is held back of text that stops in the middle of a value.
func (w *walker) end(out []byte) ([]byte, error) {
	out = w.emit(out, w.word[:w.held])
	if len(w.stack) > 0 && w.syntax != loose {
		return out, errSyntax
	}
	w.path, w.stack, w.skipping, w.state = w.path[:1], w.stack[:0], 0, beforeValue
	w.role, w.held, w.beyond, w.isName, w.escaped = noRole, 0, 0, false, false
	return out, nil
}
