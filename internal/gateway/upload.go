package gateway

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// An upload is the writer of a request that has a body, and follows that body.
type upload struct {
	http.ResponseWriter
	body  uploadBody
	http1 bool
}

type uploadBody struct {
	io.ReadCloser
	// ended is set, on the transport's goroutine, to io.EOF or what went wrong.
	ended atomic.Pointer[error]
}

func watchUpload(w http.ResponseWriter, r *http.Request) *upload {
	u := &upload{ResponseWriter: w, body: uploadBody{ReadCloser: r.Body}, http1: r.ProtoMajor == 1}
	r.Body = &u.body
	return u
}

// uploadError is why the body of w's request could not be read, or nil.
func uploadError(w http.ResponseWriter) error {
	if u, ok := w.(*upload); ok {
		if err := u.body.ended.Load(); err != nil && !errors.Is(*err, io.EOF) {
			return *err
		}
	}
	return nil
}

func (b *uploadBody) Read(dst []byte) (int, error) {
	n, err := b.ReadCloser.Read(dst)
	if err != nil {
		ended := err // only this one escapes
		b.ended.CompareAndSwap(nil, &ended)
	}
	return n, err
}

func (u *upload) Unwrap() http.ResponseWriter { return u.ResponseWriter }

// WriteHeader lets an answer that begins before the upload has ended stream
// beside it. On HTTP/1, net/http discards the rest of the body unless the
// connection is to close. EnableFullDuplex would keep it open, but is unsafe
// where the upstream never reads to the end.
func (u *upload) WriteHeader(status int) {
	if u.http1 && status >= http.StatusOK && u.body.ended.Load() == nil {
		u.Header().Set("Connection", "close")
	}
	u.ResponseWriter.WriteHeader(status)
}
