package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/answer"
	"github.com/stint/stint/internal/httpx/grpcanswer"
	"github.com/stint/stint/internal/httpx/httpgate"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/bodybuffer"
)

// A stream holds a small piece for as long as it lasts. A long body of known length
// takes a large one, for fewer system calls.
const (
	smallPiece = 32 << 10
	largePiece = 128 << 10
)

var (
	smallPieces = sync.Pool{New: func() any { return new(make([]byte, smallPiece)) }}
	largePieces = sync.Pool{New: func() any { return new(make([]byte, largePiece)) }}
)

// forward sends an admitted request to its upstream, and the answer to the caller.
func (x *exchange) forward() {
	callers := x.w
	x.rewrite()
	x.applyRoute()
	if x.jobUnknown != nil {
		defer x.outlastCaller()()
	}
	upgrades := x.upgrades()
	if upgrades {
		x.out.Header.Add("Connection", "Upgrade")
		x.out.Header.Add("Upgrade", "websocket")
	}
	if x.readsMessages() {
		x.out.Header.Delete(extensionsHeader)
	}
	signingIn := signsIn(x.out.Header)

	var res *wire.Response
	var err error
	switch informer := (*informer)(x); {
	case signingIn && x.upstream.onlyHTTP2():
		x.sendError(http.StatusBadRequest, "BAD_REQUEST", "NTLM and Negotiate sign in a whole connection, and this upstream's are shared.")
		return
	case signingIn:
		res, err = x.handshakeConns().Do(&x.out, informer)
	case upgrades:
		res, err = x.upstream.upgrades.Do(&x.out, informer)
	default:
		res, err = x.send(callers)
	}
	if err != nil {
		x.fail(err)
		return
	}
	defer res.Body.Close(mayReuse(res, signingIn))
	x.dropSharedFigures(&res.Header)
	switch {
	case x.redirectsWithSecret(res):
		x.fail(errRedirectsWithSecret)
	case x.mayShowOtherTeams(res):
		x.fail(errNoSocket)
	case res.Status != http.StatusSwitchingProtocols:
		x.relay(res)
	case x.readsMessages() && res.Header.Has(extensionsHeader):
		x.fail(errors.New("it chose a WebSocket extension that was not offered"))
	case upgrades && res.Tunnel != nil && strings.EqualFold(res.Header.Get("Upgrade"), "websocket"):
		x.tunnel(res)
	default:
		x.fail(errors.New("it switched to a protocol that was not asked for"))
	}
}

// An informer passes on an upstream's 1xx responses.
type informer exchange

func (x *informer) Inform(status int, h wire.Header) {
	dropHopByHop(&h)
	x.w.Inform(status, h)
}

func (x *exchange) relay(res *wire.Response) {
	if err := x.redactBody(res); err != nil {
		x.fail(err)
		return
	}
	dropHopByHop(&res.Header)
	contentType := res.Header.Get("Content-Type")
	if res.Status == http.StatusOK && grpcanswer.Is(contentType) {
		x.relayGRPC(res)
		return
	}
	x.respond(res.Status, res.Header, x.watcher != nil && httpgate.IsStream(res.Status, contentType))
	if whole := x.copyResponse(res, x.watcher); whole {
		x.showTrailer(res.Body.Trailer())
	}
}

func (x *exchange) showTrailer(trailer wire.Header) {
	if w, ok := x.watcher.(stint.TrailerWatcher); ok && len(trailer) > 0 {
		w.Trailer(trailer.CopyTo(nil))
	}
}

// copyResponse sends each piece of the body as soon as it arrives, and shows it to the
// watcher, which may be nil. It reports whether the body was whole.
func (x *exchange) copyResponse(res *wire.Response, watcher interface{ Relay([]byte) }) (whole bool) {
	answer.Mark(&res.Header, &x.ticket)
	x.w.Begin(res.Status, res.Header, res.Length)
	pieces := &smallPieces
	if res.Length > largePiece {
		pieces = &largePieces
	}
	piece := pieces.Get().(*[]byte)
	defer pieces.Put(piece)

	for left, flush := res.Length, !res.Body.Ready(); !flush || x.w.Flush() == nil; flush = left != 0 {
		n, readErr := res.Body.Read(*piece)
		if data := (*piece)[:n]; n > 0 {
			left -= int64(n)
			if watcher != nil {
				watcher.Relay(data)
			}
			if _, err := x.w.Write(data); err != nil {
				break
			}
		}
		if readErr == io.EOF { //nolint:errorlint // a reader returns it bare
			x.w.SetTrailer(res.Body.Trailer())
			return true
		}
		if readErr != nil {
			if x.upload.err() == nil && !x.callerLeft() {
				x.logFailure(readErr)
			}
			break
		}
	}
	x.readUntilJobIsKnown(res.Body, watcher, *piece)
	x.w.Abort()
	return false
}

// tunnel relays a WebSocket, until both sides have finished or one fails.
func (x *exchange) tunnel(res *wire.Response) {
	x.respond(res.Status, res.Header, true)
	answer.Mark(&res.Header, &x.ticket)
	caller, err := x.w.Upgrade(res.Header)
	if err != nil {
		x.w.Abort()
		return
	}
	upstream := res.Tunnel
	cut := func() { _, _ = caller.Close(), upstream.Close() } // either may be closed already
	defer context.AfterFunc(x.r.Context, cut)()
	if x.readsMessages() {
		x.relayMetered(caller, upstream, cut)
		return
	}
	pump := func(to, from wire.Tunnel) {
		if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
			cut()
		}
	}
	var both sync.WaitGroup
	both.Go(func() { pump(upstream, caller) })
	pump(caller, upstream)
	both.Wait()
}

// fail answers a request that the upstream did not. A caller's own fault must
// not look like the upstream's, which is refunded and trips the breaker.
func (x *exchange) fail(err error) {
	bodyErr := x.upload.err()
	dropped, wasDropped := errors.AsType[*bodybuffer.Failure](bodyErr)
	switch {
	case wasDropped:
		t := dropped.Ticket()
		x.respond(0, nil, false) // with no status, it earns no refund
		answer.Send(x.w, x.r.Header, &t)
	case errors.Is(bodyErr, os.ErrDeadlineExceeded):
		x.sendError(http.StatusRequestTimeout, "REQUEST_TIMEOUT", "The request's body stopped arriving.")
	case bodyErr != nil:
		x.sendError(http.StatusBadRequest, "BAD_REQUEST", "The request's body is cut short or not valid.")
	case x.callerLeft():
		x.respond(httpgate.StatusCallerLeft, nil, false)
		x.w.Abort()
	default:
		x.upstreamFailed(err)
	}
}

func (x *exchange) upstreamFailed(err error) {
	x.logFailure(err)
	network, isNetwork := errors.AsType[*net.OpError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	message := "The upstream did not give a valid answer."
	if isNetwork && network.Op == "dial" || badCertificate {
		x.outcome.Unreached = true
		message = "The upstream could not be reached."
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		x.sendError(http.StatusGatewayTimeout, "UPSTREAM_TIMEOUT", "The upstream did not answer in time.")
		return
	}
	x.sendError(http.StatusBadGateway, "UPSTREAM_FAILED", message)
}

func (x *exchange) logFailure(err error) {
	if skipped, ok := x.upstream.failures.Next(); ok {
		name, cause := x.describeFailure(err)
		x.gateway.config.Log.Error("the upstream failed", "upstream", name, "error", cause, "skipped", skipped)
	}
}

// sendError is the gateway's own answer to an admitted request.
func (x *exchange) sendError(status int, code, message string) {
	x.respond(status, nil, false)
	answer.SendError(marking{x.w, x}, x.r.Header, status, code, message)
}

// marking adds a ticket's headers to a response.
type marking struct {
	wire.Writer
	x *exchange
}

func (w marking) Begin(status int, h wire.Header, length int64) {
	answer.Mark(&h, &w.x.ticket)
	w.Writer.Begin(status, h, length)
}
