package gateway

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/httpgate"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/internal/request/bodybuffer"
)

const (
	// On HTTP/1, a hang-up waits in line behind whatever of the body does not fit in the
	// socket's buffer. So a body that may be over fitsSocket is read ahead, once its
	// request has waited for watchAfter.
	fitsSocket = 32 << 10
	watchAfter = 5 * time.Millisecond
)

// An upload is a body that is read as it arrives. A gate may read the start of it ahead.
// It outlives its exchange if an upstream's goroutine is still reading.
type upload struct {
	wire.Body
	source bodybuffer.Source
	failed atomic.Pointer[error]

	mu       sync.Mutex
	ahead    *bodybuffer.Body // nil until something reads ahead
	answered bool             // the gate has, so nothing more may
}

var _ bodybuffer.Holder = (*exchange)(nil)

// admitUpload asks the gate about a request that has an upload. If the body is dropped
// meanwhile, the request leaves any queue and is refused, whatever the gate made of it.
func (x *exchange) admitUpload() (err error) {
	r, u := x.r, x.upload
	ctx, cancel := context.WithCancel(r.Context)
	u.source = bodybuffer.Source{Reader: u.Body, Length: r.Length, Caller: bodybuffer.Caller(&x.seen), Interrupt: u.Interrupt, Failed: cancel}
	if r.Version != "2" && (r.Length < 0 || r.Length > fitsSocket) && !r.Header.Has("Expect") {
		defer time.AfterFunc(watchAfter, u.watch).Stop()
	}
	x.ticket, err = x.gateway.config.Gate.Admit(ctx, &x.seen)

	u.mu.Lock()
	u.answered = true
	u.mu.Unlock()
	if u.ahead == nil {
		return err
	}
	if failure := u.ahead.HandOn(); failure != nil && (err != nil || x.ticket.Allowed) {
		x.ticket.End(stint.Outcome{Withdrawn: true, Unreached: true})
		x.ticket, err = failure.Ticket(), nil
	}
	return err
}

// hold starts the reading ahead, unless it is too late. The caller is "" to count the body by address.
func (u *upload) hold(caller string) *bodybuffer.Body {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ahead == nil && !u.answered {
		if caller != "" {
			u.source.Caller = caller
		}
		u.ahead = bodybuffer.New(u.source)
	}
	return u.ahead
}

func (u *upload) watch() {
	if ahead := u.hold(""); ahead != nil {
		ahead.Watch()
	}
}

func (x *exchange) HasBody() bool { return x.r.Length != 0 }

func (x *exchange) Held() *bodybuffer.Body {
	u := x.upload
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.ahead
}

func (x *exchange) Body(limit int) (data []byte, whole bool) {
	if x.upload == nil {
		content := x.r.Content
		return slices.Clone(content[:min(len(content), limit)]), len(content) <= limit // a gate may keep it
	}
	if ahead := x.upload.hold(bodybuffer.Caller(&x.seen)); ahead != nil {
		return ahead.Peek(limit)
	}
	return nil, false
}

func (u *upload) Read(dst []byte) (n int, err error) {
	if u.ahead != nil {
		n, err = u.ahead.Read(dst)
	} else {
		n, err = u.Body.Read(dst)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		u.failed.CompareAndSwap(nil, new(err))
	}
	return n, err
}

// Trailer leaves out what a caller may not say in a header either, since some
// upstreams merge the two.
func (u *upload) Trailer() wire.Header {
	return slices.DeleteFunc(u.Body.Trailer(), func(f wire.Field) bool {
		return !httpguts.ValidHeaderFieldName(f.Name) || !httpguts.ValidTrailerHeader(f.Name) ||
			isHopByHop(f.Name) || isForwarding(f.Name) || httpgate.IsOwnHeader(f.Name)
	})
}

// err is why the body could not be read, or nil. A nil upload has no error.
func (u *upload) err() error {
	if u != nil {
		if err := u.failed.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// discard drops an HTTP/2 body: what has arrived, and whatever follows. Left unread, it would fill
// the connection's flow-control window, and stall the bodies of the other streams. It does not
// wait for the caller. The upload may be nil.
func (u *upload) discard() {
	if u != nil {
		u.Interrupt()
		_, _ = io.Copy(io.Discard, u.Body) // ends with the interruption's error
	}
}

// release gives back the memory of what was read ahead. The upload may be nil.
func (u *upload) release() {
	if u == nil || u.source.Failed == nil {
		return
	}
	if ahead := u.hold(""); ahead != nil {
		ahead.Release()
	}
	u.source.Failed()
}
