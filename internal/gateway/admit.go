package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/answer"
	"github.com/stint/stint/internal/httpx/grpcanswer"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/clientaddr"
)

const trustSetting = "--trusted-proxies, or trusted_proxies in the policy file"

func (x *exchange) serve() {
	g := x.gateway
	switch err := x.admit(); {
	case err != nil:
		fail := func(w http.ResponseWriter, r *http.Request) { g.reporter.Fail(g.config.Log, w, r, err) }
		wire.Adapt(http.HandlerFunc(fail)).Serve(x.w, x.r)
	case !x.ticket.Allowed:
		x.refuse()
	case x.r.Conn.Reserve != nil && !x.upstream.speaksHTTP2.Load():
		x.forwardStream()
	default:
		x.watcher = x.ticket.Watcher()
		x.forward()
	}
}

// forwardStream is for a request that shares its caller's connection, and takes a whole one to the
// upstream. It counts as one more of that caller's connections, or else a few HTTP/2 connections
// could use up every descriptor. If the listener cuts it, it ends as if its caller had hung up.
func (x *exchange) forwardStream() {
	r, callers := x.r, x.r.Context
	ctx, cut := context.WithCancel(callers)
	defer cut()
	release, ok := r.Conn.Reserve(cut)
	if !ok {
		x.ticket.End(stint.Outcome{Withdrawn: true, Unreached: true})
		x.ticket = stint.Ticket{Decision: stint.Decision{RetryAfter: time.Second}, Code: stint.CodeOverloaded}
		x.refuse()
		return
	}
	defer release()
	r.Context, x.watcher = ctx, x.ticket.Watcher()
	defer func() { r.Context = callers }()
	x.forward()
}

// admit asks the gate. What it gave to a request that can no longer be served goes back.
func (x *exchange) admit() (err error) {
	g, r, seen := x.gateway, x.r, &x.seen
	seen.Peer, seen.Method, seen.Host, seen.Fields = r.Peer, r.Method, r.Host, x
	seen.Path, seen.Query = r.Split()
	forwardedFor := x.Header(clientaddr.Header)
	seen.Client, seen.Proxied = clientaddr.Ranges(g.config.TrustedProxies).Resolve(r.Peer, forwardedFor)

	if x.upload == nil {
		x.ticket, err = g.config.Gate.Admit(r.Context, seen)
	} else {
		err = x.admitUpload()
	}
	if !seen.Proxied {
		g.reporter.Hint.Check(g.config.Log, r.Peer, forwardedFor, trustSetting)
	}
	if x.ticket.Allowed && x.callerLeft() {
		x.ticket.End(stint.Outcome{Withdrawn: true, Unreached: true, CallerLeft: true})
		return r.Context.Err()
	}
	return err
}

// refuse ends the ticket first, so that a refusal that is held back holds nothing.
func (x *exchange) refuse() {
	t, r := &x.ticket, x.r
	x.setStatus(answer.Status(t))
	x.outcome.Unreached = true
	t.End(x.outcome)
	x.upload.release()

	if held := x.holdRefusal(); held > 0 && t.RetryAfter > 0 && t.RetryAfter != stint.Never {
		t.RetryAfter = max(t.RetryAfter-held, time.Nanosecond)
	}
	if grpcanswer.Is(r.Header.Get("Content-Type")) {
		grpcanswer.Send(x.w, t)
	} else {
		answer.Send(x.w, r.Header, t)
	}
}

// maxHeldForAProxy is how many streams of a proxy's HTTP/2 connection may hold a refusal. Its other
// clients need the rest. The connection has 250 streams, but some proxies use only 100.
const maxHeldForAProxy = 64

// holdRefusal paces a client that floods, and returns how long its refusal waited.
func (x *exchange) holdRefusal() time.Duration {
	conn, proxied := x.r.Conn, x.seen.Proxied
	multiplexed := conn.Reserve != nil
	if multiplexed && proxied {
		defer conn.Held.Add(-1)
		if conn.Held.Add(1) > maxHeldForAProxy {
			return 0
		}
	}
	held, pause := x.gateway.floods.Hold(x.r.Context, x.seen.Client, multiplexed, func() {
		if multiplexed {
			x.upload.discard()
		}
	})
	if pause > 0 && !proxied { // a proxy's connection carries other clients too
		conn.Pause(pause)
	}
	return held
}
