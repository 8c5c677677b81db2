package llmusage

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxDepth = 12   // names kept of the path to a value
	maxWord  = 128  // bytes kept of a string or number
	maxID    = 1024 // bytes kept of a response's ID, in which a proxy may wrap much else
)

// A listener is told of the values that a scanner finds. The path has the name
// of each enclosing member, in lower case, and is "" where a name is not among
// knownNames. Arrays add nothing to it, and the last of maxDepth names is "".
type listener interface {
	text(path []string, value *stringValue)
	// literal is a number, true, false or null, under a known name.
	literal(path []string, value []byte)
	// endObject follows each object, even one that is cut short. The outermost has depth 1.
	endObject(depth int)
}

// A stringValue is what a scanner keeps of a string.
type stringValue struct {
	start []byte // with its escapes undone
	// size is about how many bytes it decodes to, and raw how many it was written in.
	size, raw int64
	// foreign is the size up to the last character that base64 does not use.
	foreign    int64
	characters int64 // if the scanner counts them
}

// A scanner reads JSON objects from bytes that arrive in pieces, in fixed
// memory, which encoding/json cannot do. It passes over whatever lies between
// objects, so one scanner serves a document, an array, lines of JSON and an event stream.
type scanner struct {
	listener listener
	// events says that a blank line ends an object, even a broken one.
	events bool
	// objects says that the start of each inner object is a literal, "{". And characters has those of each string counted.
	objects, characters bool
	// unwrap, if set, takes the value of an outermost "bytes" member in place of the listener.
	unwrap func([]byte)

	depth      int
	state      scanState
	word       stringValue
	isID       bool // the word is one
	afterColon bool
	unwrapping bool
	lineEmpty  bool
	code       rune // of a \u escape, so far
	digits     int
	scratch    [utf8.UTFMax]byte
	path       [maxDepth]string
}

type scanState uint8

const (
	betweenValues scanState = iota
	inString
	inEscape
	inCode
	afterString // it is a name if a colon follows, and else a value
	inLiteral
)

// The classes of a byte in a string.
const (
	ofText = iota
	ofBase64
	endsRun
)

var classOf = func() (class [256]uint8) {
	for c := range class {
		if '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' || strings.IndexByte("+/-_=", byte(c)) >= 0 {
			class[c] = ofBase64
		}
	}
	class['"'], class['\\'], class['\n'] = endsRun, endsRun, endsRun
	return class
}()

func (s *scanner) feed(data []byte) {
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case s.state == inString:
			i += s.readString(data[i:])
		case s.state == inEscape || s.state == inCode:
			s.readEscape(c)
		case s.state == inLiteral && (classOf[c] == ofBase64 || c == '.'):
			s.keep(data[i : i+1])
		default:
			s.punctuation(c)
		}
	}
}

// readString reads up to the string's end or its next escape, and returns that byte's index.
func (s *scanner) readString(data []byte) int {
	n, foreign := 0, 0
	for ; n < len(data); n++ {
		class := classOf[data[n]]
		if class == endsRun {
			break
		}
		if class == ofText {
			foreign = n + 1
		}
	}
	s.word.raw += int64(n)
	s.add(data[:n], foreign)
	switch {
	case n == len(data):
	case data[n] == '"':
		s.state = afterString
	case data[n] == '\\':
		s.state = inEscape
		s.word.raw++
	default:
		s.abandon()
	}
	return n
}

func (s *scanner) readEscape(c byte) {
	s.word.raw++
	switch {
	case s.state == inCode:
		s.code, s.digits = s.code<<4|rune(c&0xf+9*(c>>6))&0xf, s.digits+1 // the value of a hex digit
		if s.digits < 4 {
			return
		}
	case c == 'u':
		s.state, s.code, s.digits = inCode, 0, 0
		return
	default:
		s.code = rune(c)
		if i := strings.IndexByte("bfnrt", c); i >= 0 {
			s.code = rune("\b\f\n\r\t"[i])
		}
	}
	s.state = inString
	decoded := utf8.AppendRune(s.scratch[:0], s.code)
	if classOf[decoded[0]] == ofBase64 || s.code == '\n' || s.code == '\r' { // base64 may be cut into lines
		s.add(decoded, 0)
	} else {
		s.add(decoded, len(decoded))
	}
}

// add takes more of a string, which is base64 from the index foreign on.
func (s *scanner) add(text []byte, foreign int) {
	if s.unwrapping {
		s.unwrap(text)
		return
	}
	if foreign > 0 {
		s.word.foreign = s.word.size + int64(foreign)
	}
	s.word.size += int64(len(text))
	for i := 0; s.characters && i < len(text); i++ { // a piece may end within one
		if utf8.RuneStart(text[i]) {
			s.word.characters++
		}
	}
	s.keep(text)
}

func (s *scanner) keep(text []byte) {
	most := maxWord
	if s.isID {
		most = maxID
	}
	s.word.start = append(s.word.start, text[:min(len(text), most-len(s.word.start))]...)
}

func (s *scanner) punctuation(c byte) {
	if c == ' ' || c == '\t' || c == '\r' || c == '\n' {
		if s.state == inLiteral {
			s.endValue()
		}
		if c == '\n' && s.events && s.lineEmpty {
			s.abandon()
		}
		s.lineEmpty = s.lineEmpty || c == '\n'
		return
	}
	s.lineEmpty = false
	if s.state == afterString && c == ':' {
		s.state, s.afterColon = betweenValues, true
		if s.depth < maxDepth {
			s.path[s.depth-1] = knownName(s.word.start)
		}
		return
	}
	s.endValue()
	switch {
	case c == '{':
		if s.objects && s.depth > 0 && s.depth < maxDepth && s.path[s.depth-1] != "" {
			s.listener.literal(s.path[:s.depth], append(s.scratch[:0], c))
		}
		s.depth++
		if s.depth < maxDepth {
			s.path[s.depth-1] = ""
		}
	case s.depth == 0:
	case c == '}':
		s.endObject()
	case c == '"':
		s.state, s.word = inString, stringValue{start: s.word.start[:0]}
		s.isID = s.afterColon && s.depth <= 2 && s.path[s.depth-1] == "id"
		s.unwrapping = s.unwrap != nil && s.afterColon && s.depth == 1 && s.path[0] == "bytes"
	case classOf[c] == ofBase64:
		s.state, s.word.start = inLiteral, append(s.word.start[:0], c)
	}
	s.afterColon = false
}

func (s *scanner) endValue() {
	state, path := s.state, s.path[:min(s.depth, maxDepth)]
	s.state = betweenValues
	switch {
	case state == betweenValues:
	case state != inLiteral:
		s.listener.text(path, &s.word)
	case last(path) != "":
		s.listener.literal(path, s.word.start)
	}
}

func (s *scanner) endObject() {
	if s.depth <= maxDepth {
		s.listener.endObject(s.depth)
	}
	s.depth--
}

// abandon gives up on an object that was cut short. Its text still counts, but
// not a number, which may have lost digits.
func (s *scanner) abandon() {
	if s.state != inLiteral {
		s.endValue()
	}
	s.state = betweenValues
	for s.depth > 0 {
		s.endObject()
	}
}

// parseCount reads a number of tokens. Anything negative, or not a number, is 0.
func parseCount(text []byte) int64 { return int64(parseNumber(text)) }

// parseSeconds rounds up, as providers do.
func parseSeconds(text []byte) int64 { return int64(math.Ceil(parseNumber(text))) }

func parseNumber(text []byte) float64 {
	if len(text) == 0 || text[0] < '0' || text[0] > '9' { // as null is, in each event of some streams
		return 0
	}
	n, _ := strconv.ParseFloat(string(text), 64) // too large is +Inf
	return min(n, maxTokens)
}
