package gateway

import (
	"bufio"
	"net/http"
	"regexp"

	"github.com/stint/stint/internal/httpx/wire"
)

// Some servers refuse what the gateway adds in order to get usage, and some do so only for certain models or
// calls. The gateway then sends the call again as it came. It learns nothing from a refusal, or one caller
// could turn off the asking for all.

var addedFields = regexp.MustCompile(`stream_options|include_usage|response_format|verbose_json`)

// send is for a request that may use the connections that all callers share. The caller's own writer is w.
func (x *exchange) send(w wire.Writer) (*wire.Response, error) {
	res, err := x.upstream.do(&x.out, (*informer)(x))
	if x.usage == nil && x.transcript == nil {
		return res, err
	}
	if err != nil || !refusesAddedField(res) || x.upload != nil && !x.spare.Kept() {
		x.spare.Release()
		return res, err
	}
	res.Body.Close(mayReuse(res, false))
	ctx := x.out.Context
	x.w, x.usage, x.transcript, x.out = w, nil, nil, wire.Request{}
	x.rewrite()
	if x.out.Context = ctx; x.upload != nil {
		x.out.Body = changedBody{x.upload, x.spare, &x.upload.failed, func(err error) error { return err }}
	}
	x.applyRoute()
	return x.upstream.do(&x.out, (*informer)(x))
}

// refusesAddedField looks at the start of an error, and leaves all of it to be read.
func refusesAddedField(res *wire.Response) bool {
	if res.Status != http.StatusBadRequest && res.Status != http.StatusUnprocessableEntity {
		return false
	}
	body := bufio.NewReader(res.Body)
	start, err := body.Peek(body.Size())
	res.Body = &peekedBody{res.Body, body, err}
	return addedFields.Match(start)
}

type peekedBody struct {
	wire.ResponseBody
	from *bufio.Reader
	end  error // that came while peeking
}

func (b *peekedBody) Read(dst []byte) (int, error) {
	if b.from.Buffered() == 0 && b.end != nil {
		return 0, b.end
	}
	return b.from.Read(dst)
}
