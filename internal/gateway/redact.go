package gateway

import (
	"errors"
	"io"
	"strings"

	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/teams"
	"github.com/stint/stint/internal/rules/upstream"
)

var errUnsearchable = errors.New("it compressed its answer in a way that was not asked for, so that cannot be searched for its secret")

func (x *exchange) lendsSecret() bool { return x.route != nil && x.route.HasSecret() }

// redactBody masks the route's secrets in an answer. The upstream was asked not to compress that.
func (x *exchange) redactBody(res *wire.Response) error {
	if !x.lendsSecret() {
		return nil
	}
	var body io.Reader = res.Body
	switch strings.ToLower(strings.Join(res.Header.Values(nil, "Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip", "x-gzip":
		body, res.Length = teams.Unpacked(body), -1
		res.Header.Delete("Content-Encoding")
	default:
		return errUnsearchable
	}
	res.Body = &redactedBody{ResponseBody: res.Body, from: body, masker: x.route.Masker()}
	return nil
}

type redactedBody struct {
	wire.ResponseBody
	from   io.Reader
	masker upstream.Masker
	ready  []byte // masked, and not yet returned
	err    error
}

func (b *redactedBody) Read(dst []byte) (n int, err error) {
	for len(b.ready) == 0 && b.err == nil && len(dst) > 0 {
		n, b.err = b.from.Read(dst)
		b.ready = b.masker.Mask(dst[:n], errors.Is(b.err, io.EOF))
	}
	n = copy(dst, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	return n, b.err
}
