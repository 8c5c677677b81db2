package http1

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/stint/stint/internal/httpx/wire"
)

const (
	maxResponseHead = 1 << 20
	// maxInformational bounds the 1xx responses to one request.
	maxInformational = 100
)

// errNoAnswer says that the connection ended before the first byte of a response.
var errNoAnswer = errors.New("the connection closed with no answer")

// An upstreamConn is one connection of a [Client]. During an exchange, it is the response's body.
type upstreamConn struct {
	client    *Client
	socket    *socket
	stream    net.Conn // the socket, or TLS over it
	in        *reader
	send      func() error // sendHead, made once
	idleSince time.Duration

	request  *wire.Request // until its head is sent
	tie      tie
	upload   *upload // nil unless the request's body is sent as it arrives
	response wire.Response
	body
	reusable bool
}

func newUpstreamConn(c *Client, s *socket, stream net.Conn) *upstreamConn {
	u := &upstreamConn{client: c, socket: s, stream: stream, in: newReader(stream)}
	u.send = u.sendHead
	return u
}

// close never waits, as the alert that ends TLS could.
func (u *upstreamConn) close() { _ = u.socket.Close() } // it may be closed already

// exchange sends a request and reads the head of its response. After an error, the
// connection is closed.
func (u *upstreamConn) exchange(r *wire.Request, w wire.Informer, wasIdle bool) (*wire.Response, error) {
	exchanges.Add(1)
	batch()
	u.request, u.upload, u.tie = r, nil, tieTo(r.Context, u.socket)
	u.socket.setTimeout(u.client.Timeout)
	u.socket.armIfSooner()
	err := u.socket.driver.ask(wasIdle, u.send)
	if err == nil {
		err = u.readResponse(r.Method, w)
	}
	if err != nil {
		u.Close(false)
		return nil, err
	}
	u.socket.setTimeout(0)
	return &u.response, nil
}

func (u *upstreamConn) sendHead() error {
	r := u.request
	u.request = nil
	buf := takeBuffer()
	defer giveBuffer(buf)
	out := append(append(append(append(*buf, r.Method...), ' '), r.Target...), " HTTP/1.1\r\n"...)
	out = appendFields(appendField(out, "Host", r.Host), r.Header)
	if r.Length != 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		out = appendFraming(out, r.Length)
	}
	*buf = append(append(out, "\r\n"...), r.Content...)
	if _, err := u.stream.Write(*buf); err != nil {
		return noAnswer(err)
	}
	if r.Body != nil {
		u.upload = startUpload(u, r)
	}
	return nil
}

func noAnswer(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return fmt.Errorf("%w: %w", errNoAnswer, err)
}

func (u *upstreamConn) readResponse(method string, w wire.Informer) error {
	res := &u.response
	for seen := range maxInformational {
		head, err := u.awaitHead()
		if err != nil && seen == 0 && u.in.Buffered() == 0 {
			return noAnswer(err)
		}
		if err == nil {
			u.reusable, err = parseResponse(u.in, head, res)
		}
		switch {
		case err != nil:
			return err
		case res.Status == http.StatusContinue:
			u.upload.proceed(true)
		case res.Status < http.StatusOK && res.Status != http.StatusSwitchingProtocols:
			w.Inform(res.Status, res.Header)
		default:
			u.upload.proceed(res.Status < http.StatusMultipleChoices)
			u.beginBody(method)
			return nil
		}
	}
	return errors.New("too many 1xx responses")
}

// awaitHead counts the client's Timeout from the end of any upload.
func (u *upstreamConn) awaitHead() (block, error) {
	for {
		head, err := u.in.block(maxResponseHead)
		if err == nil || u.upload == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return head, err
		}
		left := u.client.Timeout - u.upload.endedFor()
		if left <= 0 {
			return head, err
		}
		u.socket.setTimeout(left)
	}
}

func (u *upstreamConn) beginBody(method string) {
	res := &u.response
	framing := res.Length
	res.Body, res.Tunnel, res.Length = u, nil, max(res.Length, -1)
	switch {
	case res.Status == http.StatusSwitchingProtocols:
		framing, u.reusable = 0, false
		res.Tunnel = tunnel{u.in, u.stream, u.socket}
	case method == http.MethodHead:
		framing = 0
	case res.Status == http.StatusNoContent, res.Status == http.StatusNotModified:
		u.reusable = u.reusable && (framing == 0 || framing == untilClose) // or a body may follow all the same
		framing = 0
	case framing == untilClose:
		u.reusable = false
	}
	u.reset(u.in, framing)
}

// Read adds to what came with the head whatever more has arrived. A response that is a little over
// the buffer's size then goes to its caller in one write. See the medium row of bench/gateway.
func (u *upstreamConn) Read(dst []byte) (int, error) {
	buffered := u.in.Buffered() > 0
	n, err := u.body.Read(dst)
	if err != nil || !buffered || u.left <= 0 || n == len(dst) {
		return n, err
	}
	u.socket.impatient = true
	more, err := u.body.Read(dst[n:])
	u.socket.impatient = false
	if errors.Is(err, errWouldBlock) {
		u.err, err = nil, nil
	}
	return n + more, err
}

func (u *upstreamConn) Ready() bool { return u.err != nil || u.in.Buffered() > 0 }

func (u *upstreamConn) Close(reuse bool) {
	exchanges.Add(-1)
	open := u.tie.undo()
	if reuse && open && u.reusable && u.ended() && u.upload.succeeded() && u.nothingBuffered() {
		u.request, u.upload, u.tie = nil, nil, tie{}
		u.client.put(u)
		return
	}
	u.upload.proceed(false)
	u.close()
}

// nothingBuffered reports that no bytes came after the response, even inside TLS.
func (u *upstreamConn) nothingBuffered() bool {
	u.socket.buffersOnly = true
	_, err := u.in.Peek(1)
	u.socket.buffersOnly = false
	return err == errWouldBlock //nolint:errorlint // it is returned bare
}
