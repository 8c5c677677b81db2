package adminapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/stint/stint/internal/core/termtext"
	"github.com/stint/stint/internal/rules/mistake"
)

// DefaultAddress is where a server listens for the admin API unless it is told otherwise.
const DefaultAddress = "127.0.0.1:9090"

// Address makes a bare port one on loopback.
func Address(text string) string {
	if _, err := strconv.ParseUint(text, 10, 16); err == nil {
		return net.JoinHostPort("127.0.0.1", text)
	}
	return text
}

// A Client calls one server's admin API.
type Client struct {
	// Confirm asks the person who typed the command whether to go on. It is nil if there is nobody to ask.
	Confirm func(doubt string) bool

	base  string
	token string
	http  http.Client
}

// NewClient takes the server's address as "stint serve --admin" does, or the
// URL at which the handler is mounted.
func NewClient(address, token string) (*Client, error) {
	base := Address(strings.TrimSpace(address))
	if strings.HasPrefix(base, ":") {
		base = "127.0.0.1" + base
	}
	if _, _, err := net.SplitHostPort(base); err == nil && !strings.Contains(base, "://") { // a bare word, such as off, is no host
		base = "http://" + base
	}
	u, err := url.Parse(base)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("--admin: %q is not an address; write it as %s, or as a URL", address, DefaultAddress)
	}
	u.RawQuery, u.Fragment = "", ""
	return &Client{base: strings.TrimSuffix(u.String(), "/"), token: token, http: http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// callTimeout bounds a call that is not a stream.
const callTimeout = 30 * time.Second

// Get reads a path under /api/ into reply.
func (c *Client) Get(ctx context.Context, path string, reply any) error {
	return c.Send(ctx, http.MethodGet, path, nil, reply)
}

// Post sends request to a path under /api/, and reads the answer into reply.
func (c *Client) Post(ctx context.Context, path string, request, reply any) error {
	return c.Send(ctx, http.MethodPost, path, request, reply)
}

// Send is Post for any method. A nil request means no body.
func (c *Client) Send(ctx context.Context, method, path string, request, reply any) error {
	err := c.send(ctx, method, path, request, reply)
	doubt, doubted := errors.AsType[doubtError](err)
	if !doubted || c.Confirm == nil {
		return err
	}
	if !c.Confirm(doubt.Error()) {
		return errors.New(`nothing has changed; "stint usage" takes the secret, and shows the keys to block or reset`)
	}
	c.Confirm = nil // once is enough for one command
	return c.send(ctx, method, path, request, reply)
}

// A doubtError says that a name is probably a secret.
type doubtError struct{ error }

func (c *Client) send(ctx context.Context, method, path string, request, reply any) error {
	var body io.Reader
	if request != nil {
		data, err := json.Marshal(request)
		if err != nil {
			return err
		}
		body = bytes.NewReader(data)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.Stream(ctx, method, path, body, func(answer io.Reader) error {
		if json.NewDecoder(answer).Decode(reply) != nil {
			return c.notStint(http.StatusOK)
		}
		return nil
	})
}

// Stream makes a call that may take any time, and gives read the body of a good
// answer. The error for a 404 is a [policy.ErrNotFound].
func (c *Client) Stream(ctx context.Context, method, path string, body io.Reader, read func(io.Reader) error) error {
	if err := c.screen(ctx, path); err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+"/api/"+path, body)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Content-Type", "application/json")
	if c.Confirm != nil {
		req.Header.Set(TypedHeader, "true")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return fmt.Errorf("no answer from %s (%w); start \"stint serve\", or give its address with --admin", c.base, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode < 300 {
		return read(resp.Body)
	}

	var failure Failure
	err = json.NewDecoder(resp.Body).Decode(&failure)
	switch {
	case err != nil, failure.Error.Message == "":
		return c.notStint(resp.StatusCode)
	case resp.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s does not accept the admin token; set %s to the server's, or give its --state-dir", c.base, TokenVariable)
	case failure.Error.Code == CodeMaybeCredential:
		return doubtError{errors.New(termtext.Safe(failure.Error.Message))}
	case failure.Error.Code == CodeCredential:
		return mistake.Invalid("%s", termtext.Safe(failure.Error.Message))
	case strings.HasPrefix(failure.Error.Message, firstReleaseNoPath):
		return mistake.NotFound("%s runs an older release of Stint, which this command does not work with; upgrade it, or use its own stint program", c.base)
	case resp.StatusCode == http.StatusNotFound:
		return mistake.NotFound("%s", termtext.Safe(failure.Error.Message))
	}
	return errors.New(termtext.Safe(failure.Error.Message))
}

// firstReleaseNoPath is how the first release answers a call that was added later.
const firstReleaseNoPath = "there is no such path; use status, policy, top,"

// CheckRelease fails if the server is of the first release. Call it before a call that
// such a server would carry out, and then answer without the fields that are read now.
func (c *Client) CheckRelease(ctx context.Context) error {
	return c.Post(ctx, "screen", Screen{}, new(struct{}))
}

// screen keeps a credential that was typed for a name out of the URL, which a proxy on the way
// would log. Only the server knows all its keys, so it is shown the URL in a body first.
func (c *Client) screen(ctx context.Context, path string) error {
	if !strings.ContainsAny(path, "/?") {
		return nil
	}
	err := c.send(ctx, http.MethodPost, "screen", Screen{URL: path}, new(struct{}))
	if errors.Is(err, mistake.ErrNotFound) { // a server of an earlier release
		return nil
	}
	return err
}

func (c *Client) notStint(status int) error {
	return fmt.Errorf("%s answered %d, and not as Stint's admin API does; give that address with --admin", c.base, status)
}
