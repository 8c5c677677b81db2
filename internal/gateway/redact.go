package gateway

import (
	"encoding/binary"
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
	res.Body = &redactedBody{ResponseBody: res.Body, from: body, masker: x.route.Masker(), frames: framesOf(res.Header.Get("Content-Type"))}
	return nil
}

type redactedBody struct {
	wire.ResponseBody
	from   io.Reader
	masker upstream.Masker
	frames frames
	ready  []byte // masked, and not yet returned
	err    error
}

func (b *redactedBody) Read(dst []byte) (n int, err error) {
	for len(b.ready) == 0 && b.err == nil && len(dst) > 0 {
		n, b.err = b.from.Read(dst)
		b.ready = b.masker.Mask(dst[:n], b.frames.endWith(dst[:n]) || errors.Is(b.err, io.EOF))
	}
	n = copy(dst, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	return n, b.err
}

// frames follows a stream of messages that start with their lengths. Such a message may end in a
// letter, which must not wait for the next one.
type frames struct {
	size int // of a message's head, which ends with the length. It is 0 for other streams, and -1 if each piece is a message
	// counted is how much of the head is included in that length.
	counted int64

	head [5]byte
	read int   // of head
	left int64 // of the message
}

func framesOf(contentType string) frames {
	switch {
	case strings.HasPrefix(contentType, "application/vnd.amazon.eventstream"):
		return frames{size: 4, counted: 4}
	case strings.HasPrefix(contentType, "application/grpc-web-text"): // in base64, which has no secret as it is written
		return frames{size: -1}
	case strings.HasPrefix(contentType, "application/grpc"), strings.HasPrefix(contentType, "application/connect+"):
		return frames{size: 5}
	}
	return frames{}
}

// endWith takes the next piece, and reports whether a message ends with it.
func (f *frames) endWith(piece []byte) bool {
	if f.size <= 0 {
		return f.size < 0
	}
	for len(piece) > 0 {
		if f.left > 0 {
			n := min(f.left, int64(len(piece)))
			f.left, piece = f.left-n, piece[n:]
			continue
		}
		n := copy(f.head[f.read:f.size], piece)
		if f.read, piece = f.read+n, piece[n:]; f.read == f.size {
			f.read, f.left = 0, int64(binary.BigEndian.Uint32(f.head[f.size-4:]))-f.counted
		}
	}
	return f.read == 0 && f.left <= 0
}
