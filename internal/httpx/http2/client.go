package http2

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/stint/stint/internal/httpx/wire"
)

// A Client sends requests to one upstream, over one of net/http's transports.
type Client struct {
	Transport *http.Transport
	// Scheme and Address say where the upstream is.
	Scheme, Address string
}

// CloseIdle drops the connections that are not in use.
func (c *Client) CloseIdle() { c.Transport.CloseIdleConnections() }

// Do returns the head of the final response, and gives any 1xx to w.Inform. It may
// go on reading r.Body after it returns, but keeps nothing else of r.
func (c *Client) Do(r *wire.Request, w wire.Informer) (*wire.Response, error) {
	request, err := c.convert(r)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex // 1xx responses come on the transport's goroutine, perhaps too late
	trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, from textproto.MIMEHeader) error {
		mu.Lock()
		defer mu.Unlock()
		if w != nil && status > http.StatusSwitchingProtocols {
			var h wire.Header
			h.AddMap(from)
			w.Inform(status, h)
		}
		return nil
	}}
	res, err := c.Transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(r.Context, trace))) //nolint:bodyclose // by responseBody.Close
	mu.Lock()
	w = nil
	mu.Unlock()
	if err != nil {
		return nil, err
	}

	b := &responseBody{res: res}
	b.response = wire.Response{Status: res.StatusCode, Header: make(wire.Header, 0, len(res.Header)+8), Length: res.ContentLength, Body: b}
	b.response.Header.AddMap(res.Header)
	for name := range res.Trailer {
		b.response.Header.Add("Trailer", name)
		b.response.Length = -1 // or HTTP/1.1 would have no place for it
	}
	return &b.response, nil
}

func (c *Client) convert(r *wire.Request) (*http.Request, error) {
	path, query := r.Split()
	target := &url.URL{Opaque: path, RawQuery: query, ForceQuery: len(path) < len(r.Target)}
	if strings.HasPrefix(path, "//") { // as Opaque, which is not escaped again, this would be read as a host
		var err error
		target, err = url.ParseRequestURI(r.Target)
		if err != nil {
			return nil, err
		}
	}
	target.Scheme, target.Host = c.Scheme, c.Address
	request := &http.Request{Method: r.Method, URL: target, Host: r.Host, Header: r.Header.CopyTo(nil), ContentLength: r.Length}
	if request.Header["User-Agent"] == nil {
		request.Header["User-Agent"] = []string{""} // or net/http sends its own
	}
	delete(request.Header, "Trailer")

	if r.Body != nil {
		if r.Length < 0 {
			request.Trailer = http.Header{}
			for name := range r.Header.Items("Trailer") {
				if name = http.CanonicalHeaderKey(name); httpguts.ValidHeaderFieldName(name) && httpguts.ValidTrailerHeader(name) {
					request.Trailer[name] = nil
				}
			}
		}
		request.Body = requestBody{r.Body, request.Trailer}
	} else if r.Length > 0 {
		content := bytes.Clone(r.Content)
		request.Body = io.NopCloser(bytes.NewReader(content))
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	}
	return request, nil
}

// A requestBody fills in the trailer as it ends, which is when net/http looks.
type requestBody struct {
	body    wire.Body
	trailer http.Header
}

func (b requestBody) Read(dst []byte) (int, error) {
	n, err := b.body.Read(dst)
	if b.trailer != nil && errors.Is(err, io.EOF) {
		clear(b.trailer)
		b.body.Trailer().CopyTo(b.trailer)
	}
	return n, err
}

func (requestBody) Close() error { return nil }

type responseBody struct {
	res      *http.Response
	response wire.Response
}

func (b *responseBody) Read(dst []byte) (int, error) { return b.res.Body.Read(dst) }

// Ready guesses, as net/http does not say: a body whose length is known is not a stream.
func (b *responseBody) Ready() bool { return b.res.ContentLength >= 0 }

func (b *responseBody) Trailer() (trailer wire.Header) {
	trailer.AddMap(b.res.Trailer)
	return trailer
}

func (b *responseBody) Close(bool) { _ = b.res.Body.Close() } // only resets the stream
