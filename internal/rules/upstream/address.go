package upstream

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// ParseURL reads the address of an upstream. With no scheme it is http,
// and a bare port is on loopback.
func ParseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	full := text
	if port := strings.TrimPrefix(text, ":"); port != "" && strings.Trim(port, "0123456789") == "" {
		full = "localhost:" + port
	}
	if !strings.Contains(text, ":/") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	switch {
	case strings.Contains(text, "@"): // first, so that no message repeats a password
		return nil, errors.New("it has a user name or password; leave them out, as callers' own Authorization is passed on, or the one in a policy's upstreams")
	case strings.Contains(text, "?") && (err != nil || u.Hostname() == ""): // a query may have a key in it
		return nil, errors.New("it is not a URL with a host; write it as http://127.0.0.1:3000")
	case err != nil || u.Hostname() == "":
		return nil, fmt.Errorf("%q is not a URL with a host; write it as http://127.0.0.1:3000", text)
	case u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c":
		return nil, fmt.Errorf("unknown scheme %q; use http, https, or h2c for HTTP/2 without TLS", u.Scheme)
	case Port(u) == 0:
		return nil, fmt.Errorf("port %s is out of range; use 1 to 65535", u.Port())
	case u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		// Under a prefix, /../prefix/login would reach /login unseen by its rule.
		return nil, fmt.Errorf("it has a path or query, but the upstream gets each path as it was sent; use %s://%s", u.Scheme, u.Host)
	}
	return u, nil
}

// LoopsTo reports whether an upstream on this machine is the gateway's own
// listening address, so that each request would come round again for ever.
func LoopsTo(upstream *url.URL, listening *net.TCPAddr) bool {
	own := listening.AddrPort().Addr().Unmap()
	addr, err := netip.ParseAddr(upstream.Hostname())
	if strings.EqualFold(upstream.Hostname(), "localhost") || addr.IsUnspecified() {
		addr, err = netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
		if own == netip.IPv6Loopback() && upstream.Hostname() != "0.0.0.0" {
			addr = own
		}
	}
	return err == nil && Port(upstream) == listening.Port && (addr == own || addr.IsLoopback() && own.IsUnspecified())
}

// Port is the one to connect to, or 0 if it is out of range.
func Port(u *url.URL) int {
	switch port, err := strconv.ParseUint(u.Port(), 10, 16); {
	case err == nil:
		return int(port)
	case u.Port() != "":
		return 0
	case u.Scheme == "https":
		return 443
	}
	return 80
}
