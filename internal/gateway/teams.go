package gateway

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/teams"
	"github.com/stint/stint/internal/rules/upstream"
)

// Package teams says how teams are kept apart at a provider. The meter reads an answer before
// its IDs are sealed, so jobs are known by the provider's own.

// A teamCheck is the verdict on a request to an upstream that keeps teams apart.
type teamCheck struct {
	at      *upstream.Upstream
	call    *teams.Call
	refusal *stint.Ticket
}

// Trespasses implements [engine.JobRelay]. A refusal stands even if a reload changes the upstream.
func (x *exchange) Trespasses(to *upstream.Upstream) bool {
	if c := &x.team; c.refusal == nil && c.at != to {
		*c = teamCheck{at: to}
		if to.Teams != nil && !to.Withholds(&x.seen) {
			var err error
			if c.call, err = to.Teams.Check(x.r.Context, &x.seen, x.r.Length); err != nil {
				c.refusal = new(teams.Refusal(err))
			}
		}
	}
	return x.team.refusal != nil
}

var errNoSocket = errors.New("it answered a WebSocket's handshake as a plain request, which may show other teams' things")

func (x *exchange) mayShowOtherTeams(res *wire.Response) bool {
	return x.team.call != nil && x.team.call.OnlySocket() && res.Status/100 == 2
}

// removeSeals changes the upstream's request, and has its answer sealed.
func (x *exchange) removeSeals(c *teams.Call) {
	out := &x.out
	if c.Path != x.seen.Path || c.Query != x.seen.Query {
		out.Target = strings.TrimSuffix(c.Path+"?"+c.Query, "?")
	}
	if body := c.Body; body != nil {
		if opened := body.Open(out.Reader()); out.Body == nil {
			out.Content, _ = io.ReadAll(opened) // it is in memory, and has been checked
			out.Length = int64(len(out.Content))
		} else {
			out.Body, out.Length = changedBody{out.Body, opened, &x.upload.failed, asRefusal}, body.Length
		}
		dropBodyDescriptions(&out.Header)
		out.Header.Set("Content-Type", body.ContentType)
	}
	if x.r.Method != http.MethodHead {
		x.w = &sealing{Writer: x.w, call: c, scheme: out.Header.Get("X-Forwarded-Proto"), host: out.Header.Get("X-Forwarded-Host")}
	}
}

// dropBodyDescriptions is for a body that is sent unpacked and changed.
func dropBodyDescriptions(h *wire.Header) {
	for _, name := range [...]string{"Content-Encoding", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest", "Trailer"} {
		h.Delete(name)
	}
}

func asRefusal(err error) error { return bodybuffer.Refusal(teams.Refusal(err)) }

// A changedBody is changed as it is read. If that fails, the fault is the caller's, and explain says what it is told.
type changedBody struct {
	wire.Body
	from    io.Reader
	failed  *atomic.Pointer[error]
	explain func(error) error
}

func (b changedBody) Read(dst []byte) (int, error) {
	n, err := b.from.Read(dst)
	if err != nil && !errors.Is(err, io.EOF) {
		b.failed.CompareAndSwap(nil, new(b.explain(err)))
	}
	return n, err
}

// Trailer is empty, since a form may end before its body does.
func (changedBody) Trailer() wire.Header { return nil }

// sealing puts the team's seal on the IDs in an answer.
type sealing struct {
	wire.Writer
	call         *teams.Call
	scheme, host string // of the gateway, as the caller knows it
	sealer       *teams.Sealer
}

func (w *sealing) Begin(status int, h wire.Header, length int64) {
	if status == http.StatusOK || status == http.StatusCreated || status == http.StatusAccepted {
		for i, f := range h {
			h[i].Value = w.call.Header(f.Name, f.Value, w.scheme, w.host)
		}
		if w.sealer = w.call.Sealer(); w.sealer != nil {
			length = -1
			dropBodyDescriptions(&h)
		}
	}
	w.Writer.Begin(status, h, length)
}

func (w *sealing) Write(data []byte) (int, error) {
	if w.sealer == nil {
		return w.Writer.Write(data)
	}
	return len(data), w.send(w.sealer.Seal(data, false))
}

// SetTrailer is called as the body ends.
func (w *sealing) SetTrailer(h wire.Header) {
	if w.sealer != nil {
		_ = w.send(w.sealer.Seal(nil, true)) // it fails only if the caller has left
	}
	w.Writer.SetTrailer(h)
}

func (w *sealing) send(sealed []byte) (err error) {
	if len(sealed) > 0 {
		_, err = w.Writer.Write(sealed)
	}
	return err
}
