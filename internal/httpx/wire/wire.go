// Package wire is an HTTP exchange in no particular version. The gateway and
// /check are written against it, and packages http1 and http2 are its codecs.
//
// Framing belongs to the codecs. They take a message's length from its Length,
// and ignore Content-Length and Transfer-Encoding in a header that they are given.
package wire

import (
	"bytes"
	"context"
	"io"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"
)

// MaxFields is the most header lines that a request may have. A [Header] is searched
// from end to end, so this bounds the work that one request can ask for.
const MaxFields = 1000

// A Handler answers requests. It must not use w or r after it returns, except that
// it may keep r's strings, and leave a read of r.Body under way.
type Handler interface {
	Serve(w Writer, r *Request)
}

// HandlerFunc makes a function a [Handler].
type HandlerFunc func(Writer, *Request)

// Serve calls f.
func (f HandlerFunc) Serve(w Writer, r *Request) { f(w, r) }

// A Request comes from a caller, or goes to an upstream.
type Request struct {
	// Context ends when the caller leaves, or the server cuts the request off.
	Context context.Context

	Method string
	// Target is the path and query as they were sent. Of a whole URL, it is only those.
	Target string
	Host   string
	// Header has no Host line.
	Header Header

	// Length is that of the body, or -1 if it is not known.
	Length int64
	// Content is the whole body, if it came with the head. Otherwise a request
	// that has a body has it in Body.
	Content []byte
	Body    Body

	// The rest describes a caller's connection. Version is "1.0", "1.1" or "2".
	Version string
	TLS     bool
	Peer    netip.Addr
	Conn    *Conn
}

// Split returns the path, and the query without its question mark.
func (r *Request) Split() (path, query string) {
	path, query, _ = strings.Cut(r.Target, "?")
	return path, query
}

// Reader returns the body, wherever it is. It stays safe to read after the handler returns.
func (r *Request) Reader() io.Reader {
	if r.Body != nil {
		return r.Body
	}
	return bytes.NewReader(bytes.Clone(r.Content))
}

// A Body is the body of a request, as it arrives. A read that makes no progress in
// time fails with [os.ErrDeadlineExceeded].
type Body interface {
	io.Reader
	// Trailer may be called once Read has returned [io.EOF].
	Trailer() Header
	// Interrupt makes a blocked Read fail. Any goroutine may call it while the handler runs.
	Interrupt()
}

// A Writer takes the response to a caller. What it has buffered is sent after the
// handler returns, so a caller that has its whole answer finds its ticket ended.
type Writer interface {
	Informer
	// Begin starts the response. The length is -1 if it is not known.
	Begin(status int, h Header, length int64)
	io.Writer
	Flush() error
	// SetTrailer gives the fields that follow a body of unknown length.
	SetTrailer(Header)
	// Abort ends the response in a way that the caller cannot take for its true end.
	Abort()
	// Upgrade answers 101, and gives the connection to the handler until it returns.
	Upgrade(Header) (Tunnel, error)
}

// An Informer takes the 1xx responses other than 100 and 101. A codec sends 100 by
// itself, when the body of a request that expects it is first read.
type Informer interface {
	Inform(status int, h Header)
}

// A Tunnel is a connection after an upgrade.
type Tunnel interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// A Response is an upstream's. It is valid until its body is closed.
type Response struct {
	Status int
	Header Header
	// Length is what the upstream declared, even in answer to HEAD, or -1.
	Length int64
	Body   ResponseBody
	// Tunnel is set if the status is 101.
	Tunnel Tunnel
}

// A ResponseBody must be closed, even if it is empty.
type ResponseBody interface {
	io.Reader
	// Ready reports whether the next Read is expected to return at once.
	Ready() bool
	// Trailer may be called once Read has returned [io.EOF].
	Trailer() Header
	// Close frees the connection. It carries another request only if reuse is set,
	// and the codec has no doubt about it.
	Close(reuse bool)
}

// A Conn is what the requests on one caller's connection share.
type Conn struct {
	// Kept is for the handler's own use.
	Kept atomic.Value
	// Held is for the handler to count the requests whose answers it is holding back.
	Held atomic.Int32
	// Reserve is set if the requests run side by side, as on HTTP/2. It is that of a connstate.Marker.
	Reserve func(cut func()) (release func(), ok bool)
	resume  atomic.Pointer[time.Time]
}

// Pause keeps the server from reading the connection for d. A later call replaces it.
func (c *Conn) Pause(d time.Duration) { c.resume.Store(new(time.Now().Add(d))) }

// AwaitResume returns when the connection's pause is over, or ctx has ended.
func (c *Conn) AwaitResume(ctx context.Context) {
	if c.resume.Load() == nil {
		return
	}
	select {
	case <-time.After(time.Until(*c.resume.Swap(nil))):
	case <-ctx.Done():
	}
}
