package teams

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"github.com/stint/stint/internal/request/bodyfield"
)

// A form is written out afresh as it is read, with a new boundary, so that the provider finds
// no part that Stint did not.
//
// A file that is uploaded may be the calls of a batch, and the field that says so may come after it. So
// its lines are checked until one fails. If none does, its ID gets markInput, which a batch requires.
type form struct {
	call *Call
	ctx  context.Context
	in   *multipart.Reader

	purpose string
	files   int
	// notCalls is why a file cannot be the input of a batch.
	notCalls error
}

// formOpener returns the type of the new form, and what reads it.
func (c *Call) formOpener(ctx context.Context, boundary string) (contentType string, open func(io.Reader) io.Reader) {
	fresh := rand.Text()
	return "multipart/form-data; boundary=" + fresh, func(from io.Reader) io.Reader {
		f := &form{call: c, ctx: ctx, in: multipart.NewReader(from, boundary)}
		return bodyfield.WriteForm(fresh, f.nextPart)
	}
}

var quoting = strings.NewReplacer(`"`, "%22", `\`, "%5C", "\r", "%0D", "\n", "%0A")

func (f *form) nextPart() (header textproto.MIMEHeader, content io.Reader, err error) {
	part, err := f.in.NextRawPart()
	if err == io.EOF { //nolint:errorlint // wrapped, it means a form that is cut short
		return nil, nil, f.end()
	} else if err != nil {
		return nil, nil, unreadable("the form is cut short or not valid")
	}
	_, params, err := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	if err != nil || !slices.Contains([]string{"", "7bit", "8bit", "binary"}, strings.ToLower(part.Header.Get("Content-Transfer-Encoding"))) {
		return nil, nil, unreadable("a part of the form has no plain name, or has a Content-Transfer-Encoding")
	}
	header, disposition := textproto.MIMEHeader{}, `form-data; name="`+quoting.Replace(params["name"])+`"`
	filename, isFile := params["filename"]
	if isFile {
		disposition += `; filename="` + quoting.Replace(filename) + `"`
		header["Content-Type"] = part.Header["Content-Type"]
	}
	header.Set("Content-Disposition", disposition)

	w := f.call.checker(f.ctx, loose) // a field's value may be JSON
	switch r := w.enterField(params["name"]); {
	case r == ownData, r == aLink && isFile:
		content = part
	case r != noRole || params["name"] == "purpose":
		content, err = f.field(w, r, part)
	case f.call.use == uploads && (isFile || params["name"] == "file"):
		f.files++
		content = f.file(part)
	case isFile, slices.Contains(freeText, params["name"]):
		content = part
	default:
		content = &walked{from: part, walker: w}
	}
	return header, content, err
}

// field checks a part that is an ID, or the file's purpose.
func (f *form) field(w *walker, r role, part io.Reader) (io.Reader, error) {
	start, err := io.ReadAll(io.LimitReader(part, maxWord))
	if err != nil {
		return nil, err
	}
	if r == noRole {
		f.purpose = string(start)
	}
	bare, err := w.visitor.text(w, r, string(start))
	return io.MultiReader(strings.NewReader(bare), part), err
}

func (f *form) forBatch() bool { return strings.HasPrefix(f.purpose, "batch") }

func (f *form) file(part io.Reader) io.Reader {
	if f.purpose != "" && !f.forBatch() {
		f.notCalls = errSyntax
		return part
	}
	return &walked{from: part, walker: f.call.checker(f.ctx, lines), failed: &f.notCalls}
}

// end refuses by leaving the form without its last boundary, which no server takes for a whole one.
func (f *form) end() error {
	switch {
	case f.notCalls == nil:
		f.call.holdsCalls.Store(f.files == 1 && f.forBatch())
	case !f.forBatch():
	case errors.Is(f.notCalls, errSyntax):
		return unreadable("a batch's file needs one whole JSON object on each line, in UTF-8")
	default:
		return explained(f.notCalls)
	}
	return io.EOF
}
