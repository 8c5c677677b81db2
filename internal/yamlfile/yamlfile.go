// Package yamlfile reads a YAML file into plain nodes that know where they are,
// so that whoever interprets them can point at a mistake. Anchors and merges
// are resolved, and a scalar stays the text that was typed, quoted or not.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxSize is the largest file, in bytes.
	MaxSize = 1 << 20
	// maxWeight bounds the values in a file once its aliases are written out.
	maxWeight = 500_000
	maxDepth  = 32
)

// Kind is the shape of a [Node].
type Kind uint8

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// A Node is one value. An alias shares the children of its anchor.
type Node struct {
	Kind         Kind
	Line, Column int
	Text         string  // of a scalar
	Items        []*Node // of a list
	Fields       []Field // of a map, in order and with no key twice

	weight int
}

// A Field is one entry of a map. Its key is a scalar.
type Field struct{ Key, Value *Node }

// An Error is a reason why a file is not YAML that can be read.
type Error struct {
	Line, Column int
	Message      string
}

func (e *Error) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message) }

// ReadFile reads as much of a file as [Parse] needs to accept or refuse it.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// Parse reads one document. An empty one is a [Null] node. Any error is an [*Error].
func Parse(data []byte) (*Node, error) {
	if len(data) > MaxSize {
		return nil, &Error{1, 1, "the file is over 1 MiB; make it smaller"}
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // bad bytes become U+FFFD
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	tokens := lexer.Tokenize(text)
	if err := vet(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, syntaxError(err, data)
	}
	root := &Node{Line: 1, Column: 1}
	for _, doc := range file.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); doc.Body == nil || directive {
			continue
		}
		if root.Kind != Null {
			return nil, errorAt(doc.Body.GetToken(), "a second document starts here; remove the --- and join the two")
		}
		if root, err = (anchors{}).convert(doc.Body, 0); err != nil {
			return nil, err
		}
	}
	return root, nil
}

// vet refuses what the parser would be slow on, or would read as something else.
func vet(tokens token.Tokens) error {
	flow, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow--
		case token.CommentType:
			continue
		}
		if dashes++; t.Type != token.SequenceEntryType || t.Prev == nil || t.Prev.Position.Line != t.Position.Line {
			dashes = 0
		}
		switch {
		case flow+dashes > maxDepth:
			return tooDeep(t)
		case strings.ContainsRune(t.Value, utf8.RuneError) || strings.ContainsRune(t.Value, 0):
			return errorAt(t, "this is not UTF-8 text; save the file as UTF-8")
		}
	}
	return nil
}

func syntaxError(err error, data []byte) error {
	var known yaml.Error
	if !errors.As(err, &known) || known.GetToken() == nil {
		return &Error{1, 1, "this is not YAML: " + err.Error()}
	}
	at := known.GetToken()
	advice := "check the indentation, and quote text that has any of : { } [ ] , # * in it"
	if lines := bytes.Split(data, []byte("\n")); at.Position.Line >= 1 && at.Position.Line <= len(lines) {
		switch line := lines[at.Position.Line-1]; {
		case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
			advice = "indent with spaces, not tabs"
		case bytes.ContainsRune(line, '\u00a0'):
			advice = "replace the no-break spaces on this line with plain ones"
		}
	}
	return errorAt(at, fmt.Sprintf("this is not YAML (%.100s); %s", known.GetMessage(), advice))
}

func errorAt(t *token.Token, message string) error {
	return &Error{t.Position.Line, t.Position.Column, message}
}

func tooDeep(t *token.Token) error {
	return errorAt(t, fmt.Sprintf("values are nested more than %d deep; flatten them", maxDepth))
}
