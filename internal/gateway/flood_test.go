package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/internal/testing/wiretest"
)

func TestAFloodCostsOnlyTheFlooder(t *testing.T) {
	eachFront(t, func(t *testing.T, p pair) {
		const flooder = "192.0.2.1"
		// The true wait is just over 30 s, so it is 30 s only if the time held is taken off.
		r := newRig(t, p, options{gate: refusing(30*time.Second + time.Microsecond), trusted: clientaddr.Private}, testkit.FreeAddr(t))
		ask := func(client string) (held bool) {
			request := r.request(t.Context(), http.MethodGet, nil)
			request.Header.Set("X-Forwarded-For", client)
			return r.do(request).header.Get("Retry-After") == "30"
		}
		testkit.Eventually(t, "a refusal of the flooder to be held", func() bool {
			r.noteFlood(flooder, 110)
			return ask(flooder)
		})
		if ask("192.0.2.2") {
			t.Error("another client's refusal was held")
		}
	})
}

func TestAPipelinedFloodIsPaced(t *testing.T) {
	const requests = 200
	r := newRig(t, plain, options{gate: refusing(time.Second)}, testkit.FreeAddr(t))
	start, conn := time.Now(), plain.front.Dial(t, r.addr)
	fmt.Fprint(conn, strings.Repeat(requestText("GET /", "", ""), requests))
	for in, i := bufio.NewReader(conn), 0; i < requests; i++ {
		r.final(in)
	}
	if took := time.Since(start); took < 490*time.Millisecond {
		t.Errorf("100 refusals past the burst took %v, want 5 ms each", took)
	}
}

// noteFlood counts refusals against a client. A slow machine could not send them fast enough to be a flood.
func (r *rig) noteFlood(client string, refusals int) {
	ended, cancel := context.WithCancel(r.t.Context())
	cancel()
	for range refusals {
		r.gateway.floods.Hold(ended, netip.MustParseAddr(client), true, func() {})
	}
}

// newSharedRig has one HTTP/2 connection, which all of its client's requests share. It refuses
// those whose method is PUT, and reports each of them on refused.
func newSharedRig(t *testing.T, trusted []netip.Prefix) (r *rig, refused chan struct{}) {
	t.Helper()
	refused = make(chan struct{}, 1000)
	gate := stint.GateFunc(func(_ context.Context, r *stint.Request) (stint.Ticket, error) {
		if r.Method != http.MethodPut {
			return admitted, nil
		}
		refused <- struct{}{}
		return stint.Ticket{Decision: stint.Decision{RetryAfter: time.Minute}}, nil
	})
	p := pair{front: wiretest.Codec{HTTP2: true}}
	r = newRig(t, p, options{gate: gate, trusted: trusted}, p.serve(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	r.do(r.request(t.Context(), http.MethodGet, nil))
	return r, refused
}

// A balancer that is not trusted, or a service that calls for many users, has one address for them all.
func TestAHeldRefusalDoesNotPauseItsHTTP2Connection(t *testing.T) {
	r, _ := newSharedRig(t, nil)
	r.noteFlood("127.0.0.1", 20_000)
	if got := r.do(r.request(t.Context(), http.MethodPut, nil)); got.status != http.StatusTooManyRequests {
		t.Fatalf("got %+v", got)
	}
	start := time.Now()
	for range 3 { // the first may come in through a read that began before any pause
		r.do(r.request(t.Context(), http.MethodGet, nil))
	}
	if took := time.Since(start); took > 5*time.Second {
		t.Errorf("admitted requests waited %v", took)
	}
}

// The streams of a connection share a flow-control window, which bodies that nobody reads would fill.
func TestAHeldRefusalsBodyDoesNotStallOtherUploads(t *testing.T) {
	const flooder = "192.0.2.1"
	r, refused := newSharedRig(t, clientaddr.Private)
	body := strings.Repeat("x", 2<<20)
	testkit.Eventually(t, "an upload to pass while a refusal is held", func() bool {
		r.noteFlood(flooder, 200)
		flood := r.request(t.Context(), http.MethodPut, strings.NewReader(body))
		flood.Header.Set("X-Forwarded-For", flooder)
		var flooding sync.WaitGroup
		flooding.Go(func() {
			if res, err := r.client.Do(flood); err != nil || res.Body.Close() != nil || res.StatusCode != http.StatusTooManyRequests {
				t.Errorf("the flooder got %+v, %v", res, err)
			}
		})
		defer flooding.Wait()
		<-refused
		time.Sleep(50 * time.Millisecond) // for its body to arrive
		start := time.Now()
		got := r.do(r.request(t.Context(), http.MethodPost, strings.NewReader("hello")))
		return got.status == http.StatusOK && time.Since(start) < 100*time.Millisecond
	})
}

// A balancer may keep one HTTP/2 connection, and queue the requests for which that has no stream.
func TestAFloodLeavesStreamsForAProxysOtherClients(t *testing.T) {
	const flooder, requests = "192.0.2.1", 1000
	r, refused := newSharedRig(t, clientaddr.Private)
	streams := make(chan struct{}, 250)
	// If each stream held a refusal, the flood would take four holds of 0.5 s on any machine. A busy one may need another try.
	testkit.Eventually(t, "a request to pass soon behind a flood", func() bool {
		var flooding sync.WaitGroup
		defer flooding.Wait()
		start := time.Now()
		r.noteFlood(flooder, 200)
		for range requests {
			streams <- struct{}{}
			flooding.Go(func() {
				defer func() { <-streams }()
				flood := r.request(t.Context(), http.MethodPut, nil)
				flood.Header.Set("X-Forwarded-For", flooder)
				if res, err := r.client.Do(flood); err != nil || res.Body.Close() != nil || res.StatusCode != http.StatusTooManyRequests {
					t.Errorf("the flooder got %+v, %v", res, err)
					return
				}
				<-refused
			})
		}
		streams <- struct{}{}
		defer func() { <-streams }()
		got := r.do(r.request(t.Context(), http.MethodGet, nil))
		return got.status == http.StatusOK && time.Since(start) < 1500*time.Millisecond
	})
}
