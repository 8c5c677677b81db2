package bodyfield

import (
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"net/textproto"
)

// WriteForm returns a multipart form that is written as it is read, in fixed memory. It calls next for each part,
// until that returns a bare [io.EOF]. After any other error the form lacks its last boundary, so no server takes
// it for a whole one. The boundary must be valid.
func WriteForm(boundary string, next func() (textproto.MIMEHeader, io.Reader, error)) io.Reader {
	f := &writtenForm{next: next}
	f.out = multipart.NewWriter(&f.ready)
	_ = f.out.SetBoundary(boundary)
	return f
}

type writtenForm struct {
	next  func() (textproto.MIMEHeader, io.Reader, error)
	out   *multipart.Writer // to ready, so its writes cannot fail
	ready bytes.Buffer
	part  io.Reader // nil between parts
	to    io.Writer
	err   error
}

func (f *writtenForm) Read(dst []byte) (int, error) {
	for f.ready.Len() == 0 && f.err == nil && len(dst) > 0 {
		if f.part == nil {
			f.startPart()
			continue
		}
		n, err := f.part.Read(dst)
		_, _ = f.to.Write(dst[:n])
		if errors.Is(err, io.EOF) {
			f.part = nil
		} else {
			f.err = err
		}
	}
	if f.ready.Len() > 0 {
		return f.ready.Read(dst)
	}
	return 0, f.err
}

func (f *writtenForm) startPart() {
	var header textproto.MIMEHeader
	header, f.part, f.err = f.next()
	switch f.err {
	case nil:
		f.to, f.err = f.out.CreatePart(header)
	case io.EOF: //nolint:errorlint // wrapped, it means a form that is cut short
		_ = f.out.Close()
	}
}
