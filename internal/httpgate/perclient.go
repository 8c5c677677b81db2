package httpgate

import (
	"net/http"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/answer"
	"github.com/stint/stint/internal/clientaddr"
)

// PerClient is a [Handler] for one rate limit by client address. Such a limit
// holds nothing and marks nothing, so this skips the ticket and the copy of the
// request, which are most of a Handler's cost: see bench/middleware.
type PerClient struct {
	Limiter *stint.Limiter
	Limit   stint.Limit
	Next    http.Handler
	Trusted clientaddr.Ranges

	Reporter
}

func (p *PerClient) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d, err := p.Limiter.Allow(r.Context(), p.Limit.For(p.key(r)))
	switch {
	case err != nil:
		p.Fail(nil, w, r, err)
	case !d.Allowed:
		t := stint.TicketFor(d)
		answer.Refuse(w, &t)
	default:
		inner := &writer{w: w}
		inner.figures.Set(&d)
		p.Next.ServeHTTP(inner, r)
		inner.begin(http.StatusOK)
	}
}

func (p *PerClient) key(r *http.Request) string {
	lines := r.Header[clientaddr.Header]
	if len(lines) == 0 {
		return clientaddr.PeerKey(r.RemoteAddr)
	}
	client, proxied := p.Trusted.Resolve(clientaddr.Peer(r.RemoteAddr), lines)
	if !proxied {
		p.Hint.Check(nil, client, lines, "the arguments of stinthttp.PerClient")
	}
	return clientaddr.Key(client)
}
