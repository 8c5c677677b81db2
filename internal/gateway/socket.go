package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/answer"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/bodyfield"
	"github.com/stint/stint/internal/request/teams"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/upstream"
)

// A WebSocket to a model is read on its way, so no extension such as compression is agreed for it.
// A caller's message is held whole, like a request's body, until the policy has admitted it. The
// server's frames pass as they arrive, whatever their size.

const (
	extensionsHeader = "Sec-Websocket-Extensions"
	// lastAnswers is how long a refused socket stays open for the answers that were admitted.
	lastAnswers = 5 * time.Minute
	// closeGrace is how long a peer has to read a close frame and hang up.
	closeGrace = 5 * time.Second

	socketPiece = 4 << 10
	// statusTryLater is the close code for a refusal that a short wait will lift.
	statusTryLater ws.StatusCode = 1013
)

var _ engine.SocketRelay = (*exchange)(nil)

func (x *exchange) Meter(s *engine.Socket) { x.socket = s }

// readsMessages is also true where they may have a secret, or another team's ID.
func (x *exchange) readsMessages() bool { return x.socket != nil || x.lendsSecret() }

// socketCalls is an [engine.Socket], or unmetered.
type socketCalls interface {
	Ask(ctx context.Context, body *bodybuffer.Body, data []byte) (send bool)
	Hear(ctx context.Context, piece []byte, last bool)
	Refusal() (t *stint.Ticket, idle bool)
}

type unmetered struct{}

func (unmetered) Ask(context.Context, *bodybuffer.Body, []byte) bool { return true }
func (unmetered) Hear(context.Context, []byte, bool)                 {}
func (unmetered) Refusal() (*stint.Ticket, bool)                     { return nil, false }

// A meteredSocket relays the messages of one WebSocket.
type meteredSocket struct {
	calls            socketCalls
	team             *teams.Call // nil unless teams are kept apart
	sealer           *teams.Sealer
	masker           upstream.Masker
	caller, upstream *socketEnd
	cut              func()
	holder           string // whose share of the budget for bodies the caller's messages take
	draining         sync.Once
	drained          *time.Timer
}

// A socketEnd is the connection to one peer. Its mutex is held from the first frame of a message to the last.
type socketEnd struct {
	wire.Tunnel
	mu     sync.Mutex
	out    *bufio.Writer // discards, once a close frame has been sent
	masked bool          // the peer is the server
}

func newSocketEnd(t wire.Tunnel, masked bool) *socketEnd {
	return &socketEnd{Tunnel: t, out: bufio.NewWriterSize(t, socketPiece), masked: masked}
}

// relayMetered returns when both peers have finished, or have been cut off.
func (x *exchange) relayMetered(caller, upstream wire.Tunnel, cut func()) {
	ctx, cancel := context.WithCancel(x.r.Context)
	defer cancel()
	s := &meteredSocket{calls: unmetered{}, team: x.team.call, caller: newSocketEnd(caller, false), upstream: newSocketEnd(upstream, true), holder: bodybuffer.Caller(&x.seen)}
	if x.socket != nil {
		header := x.r.Header.CopyTo(nil)
		header["Host"] = []string{x.r.Host}
		x.socket.Open(x.r.Context, &x.seen, header)
		defer x.socket.Close()
		s.calls = x.socket
	}
	if x.route != nil {
		s.masker = x.route.Masker()
	}
	if s.team != nil {
		s.sealer = s.team.Sealer()
	}
	s.cut = func() { cancel(); cut() }
	pump := func(relay func(context.Context) error, to wire.Tunnel) {
		if err := relay(ctx); isProtocolError(err) {
			s.close(nil, ws.StatusProtocolError, err.Error())
		}
		_ = to.CloseWrite() // it may be closed already
		time.AfterFunc(closeGrace, s.cut)
	}
	var both sync.WaitGroup
	both.Go(func() { pump(s.fromUpstream, caller) })
	pump(s.fromCaller, upstream)
	_, _ = io.Copy(io.Discard, caller) // to close with bytes unread would reset the connection, and lose the close frame
	both.Wait()
	if s.drained != nil {
		s.drained.Stop()
	}
}

func isProtocolError(err error) bool {
	_, is := errors.AsType[ws.ProtocolError](err)
	return is
}

func (s *meteredSocket) fromCaller(ctx context.Context) error {
	in := &wsutil.Reader{Source: s.caller, State: ws.StateServerSide, MaxMessageSize: bodyfield.MaxLimit}
	in.OnIntermediate = func(h ws.Header, payload io.Reader) error {
		data, err := io.ReadAll(payload) // at most 125 bytes
		if err != nil {
			return err
		}
		return s.upstream.sendFrame(h.OpCode, data)
	}
	for {
		h, err := in.NextFrame()
		if err == nil && h.OpCode.IsControl() {
			err = in.OnIntermediate(h, in)
		} else if err == nil {
			err = s.passMessage(ctx, h.OpCode, in)
		}
		if dropped, ok := errors.AsType[*bodybuffer.Failure](err); ok {
			s.refuse(new(dropped.Ticket()))
		} else if errors.Is(err, wsutil.ErrMessageTooLarge) {
			s.close(nil, ws.StatusMessageTooBig, "A message may have at most 16 MiB.")
		}
		if err != nil {
			return err
		}
	}
}

// passMessage sends on one of the caller's messages, if the policy lets it.
func (s *meteredSocket) passMessage(ctx context.Context, op ws.OpCode, message io.Reader) error {
	body := bodybuffer.New(bodybuffer.Source{Reader: message, Length: -1, Caller: s.holder, Interrupt: s.cut})
	defer body.Release()
	data, whole := body.Peek(bodyfield.MaxLimit)
	if !whole {
		_, err := io.Copy(io.Discard, body) // it ends with the reason
		return err
	}
	length, payload := len(data), io.Reader(body)
	if s.team != nil {
		var err error
		if failure := body.Use(func() { payload, err = s.team.Message(ctx, data, body) }); failure != nil {
			return failure
		} else if err != nil {
			return err
		}
	}
	if send := s.calls.Ask(ctx, body, data); !send {
		s.closeIfRefused()
		return nil
	}
	return s.upstream.send(op, length, payload)
}

func (s *meteredSocket) fromUpstream(ctx context.Context) error {
	piece := make([]byte, socketPiece)
	for {
		s.closeIfRefused()
		if err := s.passFrames(ctx, piece); err != nil {
			return err
		}
	}
}

// passFrames relays one of the server's control frames, or one message with any that come between its fragments.
func (s *meteredSocket) passFrames(ctx context.Context, piece []byte) error {
	h, err := ws.ReadHeader(s.upstream)
	s.caller.mu.Lock()
	defer s.caller.mu.Unlock()
	for state := ws.StateClientSide; err == nil; h, err = ws.ReadHeader(s.upstream) {
		if err := ws.CheckHeader(h, state); err != nil {
			return err
		}
		if err := s.passFrameLocked(ctx, h, piece); err != nil {
			s.caller.out.Reset(io.Discard) // nothing can follow half a frame
			return err
		}
		if h.Fin && (h.OpCode.IsData() || !state.Fragmented()) {
			return nil
		}
		state = state.Set(ws.StateFragmented)
	}
	return err
}

// passFrameLocked sends each piece of a data frame as a fragment of its own, since a seal changes its length.
func (s *meteredSocket) passFrameLocked(ctx context.Context, h ws.Header, piece []byte) error {
	for left, op := h.Length, h.OpCode; ; op = ws.OpContinuation {
		n, err := io.ReadFull(s.upstream, piece[:min(left, socketPiece)])
		left -= int64(n)
		data, last := piece[:n], h.Fin && left == 0
		if h.OpCode.IsData() {
			s.calls.Hear(ctx, data, last)
			if data = s.masker.Mask(data, last); s.sealer != nil {
				data = s.sealer.Seal(data, last)
			}
		} else {
			whole := s.masker.Fresh()
			data = whole.Mask(data, true)
		}
		if err != nil {
			return err
		}
		_ = ws.WriteHeader(s.caller.out, ws.Header{Fin: last, OpCode: op, Length: int64(len(data))}) // out keeps its error
		if _, err = s.caller.out.Write(data); err != nil {
			return err
		}
		if left == 0 {
			return s.caller.flushLocked(h.OpCode)
		}
	}
}

// closeIfRefused closes a socket that the policy has refused, once the answers that it had admitted have come.
func (s *meteredSocket) closeIfRefused() {
	switch t, idle := s.calls.Refusal(); {
	case t == nil:
	case idle:
		s.refuse(t)
	default:
		s.draining.Do(func() { s.drained = time.AfterFunc(lastAnswers, func() { s.refuse(t) }) })
	}
}

// refuse tells the caller with an error event, as a provider would, and closes.
func (s *meteredSocket) refuse(t *stint.Ticket) {
	event := append([]byte(`{"type":"error","status":`+strconv.Itoa(answer.Status(t))+","), answer.AppendBody(nil, t)[1:]...)
	status := ws.StatusPolicyViolation
	if wait, waits := answer.RetryAfter(t); waits && wait <= answer.LongestRetry {
		status = statusTryLater
	}
	s.close(event, status, string(answer.Code(t)))
}

// close sends both peers a close frame, and the caller an event first, if there is one.
func (s *meteredSocket) close(event []byte, status ws.StatusCode, reason string) {
	time.AfterFunc(closeGrace, s.cut) // which also ends these writes, and is all that follows their failure
	if event != nil {
		_ = s.caller.sendFrame(ws.OpText, event)
	}
	_ = s.caller.sendFrame(ws.OpClose, ws.NewCloseFrameBody(status, reason))
	_ = s.upstream.sendFrame(ws.OpClose, ws.NewCloseFrameBody(ws.StatusGoingAway, ""))
}

func (e *socketEnd) sendFrame(op ws.OpCode, payload []byte) error {
	return e.send(op, len(payload), bytes.NewReader(payload))
}

// send writes a message, or a control frame, as one frame.
func (e *socketEnd) send(op ws.OpCode, length int, payload io.Reader) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	h := ws.Header{Fin: true, OpCode: op, Length: int64(length), Masked: e.masked}
	if e.masked {
		h.Mask = ws.NewMask()
		payload = wsutil.NewCipherReader(payload, h.Mask)
	}
	_ = ws.WriteHeader(e.out, h) // out keeps its error
	if _, err := e.out.ReadFrom(payload); err != nil {
		e.out.Reset(io.Discard) // nothing can follow half a frame
		return err
	}
	return e.flushLocked(op)
}

func (e *socketEnd) flushLocked(sent ws.OpCode) error {
	err := e.out.Flush()
	if sent == ws.OpClose {
		e.out.Reset(io.Discard)
	}
	return err
}
