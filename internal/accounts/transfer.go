package accounts

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/request/identity"
)

// An export is JSON lines: ExportStart, a line for each top-up, account and key,
// and ExportEnd. A file that has the first must have the last, so that one that
// was cut short is not taken for whole. A file from another program needs neither.
const (
	ExportStart = `{"kind":"export","version":1}` + "\n"
	ExportEnd   = `{"kind":"end"}` + "\n"

	maxLine = 64 << 10
)

// A keyLine is a key in an export.
type keyLine struct {
	Kind string `json:"kind"`
	Hash string `json:"hash"`
	Key
}

// An accountLine is an account in an export.
type accountLine struct {
	Account
	Ends []BillingDate `json:"period_ends,omitempty"`
}

// A markLine starts or ends an export.
type markLine struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
}

// Export writes every top-up, account and key. One that changes meanwhile is written as it was
// before or after. Top-ups come first, so that each is already counted in its account's line.
func (b *Book) Export(ctx context.Context, w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	_, _ = out.WriteString(ExportStart) // Flush reports an error
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	for _, table := range []string{paymentsTable, accountsTable, keysTable} {
		for row, err := range ledger.All(ctx, b.ledger, table, "") {
			if isDeleted(row.Value) {
				continue
			}
			var line any
			if err == nil {
				line, err = exported(table, row)
			}
			if err == nil {
				err = lines.Encode(line)
			}
			if err != nil {
				return err
			}
		}
	}
	_, _ = out.WriteString(ExportEnd)
	return out.Flush()
}

func exported(table string, row ledger.Entry) (line any, err error) {
	if table == accountsTable {
		return decodeAccountLine(row.Key, row.Value)
	}
	if table == paymentsTable {
		return decodeTopUp(row.Key, row.Value)
	}
	key, err := decodeKey(row.Key, row.Value)
	if err != nil {
		return nil, err
	}
	return keyLine{"key", "sha256:" + hex.EncodeToString(key.Hash[:]), key.Key}, nil
}

// A LineError is what is wrong with a line of an import.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// readLines calls found with each accountLine, *HashedKey and *topUpLine of a file, and returns
// found's first error as it is. Any other error is a [*LineError].
func (b *Book) readLines(ctx context.Context, r io.Reader, found func(line int, item any) error) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, maxLine), maxLine)
	number, open := 0, false
	cutShort := errors.New("the export stops here without its last line, so it was cut short; export again")
	for lines.Scan() {
		number++
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF"))) // joined files have several marks
		if len(text) == 0 {
			continue
		}
		if b.Screen != nil {
			if err := b.Screen(ctx, text); err != nil {
				return &LineError{number, err}
			}
		}
		item, err := parseLine(text)
		if err != nil {
			return &LineError{number, err}
		}
		if mark, ok := item.(*markLine); !ok {
			err = found(number, item)
		} else if open && mark.Kind == "export" {
			err = &LineError{number - 1, cutShort}
		} else {
			open = mark.Kind == "export"
		}
		if err != nil {
			return err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return &LineError{number + 1, errors.New("it is over 64 KiB; put each account or key on a line of its own")}
	case err != nil:
		return &LineError{number + 1, fmt.Errorf("it could not be read: %w", err)}
	case number == 0:
		return &LineError{1, errors.New("the file is empty")}
	case open:
		return &LineError{number, cutShort}
	}
	return nil
}

func parseLine(text []byte) (item any, err error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8; save the file as UTF-8")
	}
	var head struct{ Kind string }
	if err := json.Unmarshal(text, &head); err != nil {
		return nil, notAnObject(text, err)
	}
	switch head.Kind {
	case "export", "end":
		mark := new(markLine)
		if json.Unmarshal(text, mark) != nil || head.Kind == "export" && mark.Version != 1 {
			return nil, errors.New("the export is not of version 1; import it with the Stint that wrote it")
		}
		return mark, nil
	case "top_up":
		line := new(topUpLine)
		if err := decodeStrictly(text, line); err != nil {
			return nil, err
		}
		return line, line.check()
	case "key":
		var line struct {
			keyLine
			Expires string `json:"expires"` // as in a key file, so a date will do
		}
		if err := decodeStrictly(text, &line); err != nil {
			return nil, err
		}
		key := &HashedKey{Key: line.Key}
		if key.Hash, err = identity.ParseHash(line.Hash); err != nil {
			return nil, errors.New("hash: write sha256: and the 64 hex digits of the key's SHA-256")
		}
		if key.Expires, err = identity.ParseExpiry(line.Expires); err != nil {
			return nil, fmt.Errorf("expires %.40q: %w", line.Expires, err)
		}
		return key, key.Complete()
	case string(APIKey), string(User), string(Org):
		var a accountLine
		if err := decodeStrictly(text, &a); err != nil {
			return nil, err
		}
		return a, cmp.Or(a.Check(), checkEnds(a.Ends))
	}
	return nil, fmt.Errorf("kind is %.40q; use user, org or api_key for an account, or key", head.Kind)
}

// notAnObject names the likely cause, and quotes at most one character of the line.
func notAnObject(line []byte, err error) error {
	const problem = `it is not one JSON object with a kind, such as {"kind":"org","name":"acme","plan":"pro"}`
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case line[0] == '[' || len(line) == 1 && line[0] == '{':
		return errors.New(problem + "; to put each object on a line of its own, pipe the file through: jq -c '[.] | flatten[]'")
	case bytes.ContainsRune(line, '\r'):
		return errors.New(problem + "; its lines end in CR alone, so save it with LF or CRLF")
	case isSyntax && line[0] == '{':
		return fmt.Errorf("%s; at byte %d: %w", problem, syntax.Offset, err)
	}
	return errors.New(problem)
}

func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		wayOut := map[reflect.Kind]string{
			reflect.String: "; put it in quotes", reflect.Int: "; write a whole number with no quotes", reflect.Int64: "; write a whole number with no quotes",
		}[wrong.Type.Kind()]
		return fmt.Errorf("%s cannot be a JSON %.40s%s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value, wayOut)
	}
	if err != nil {
		return fmt.Errorf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}
