package upstream

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"localhost:3000":            "http://localhost:3000",
		"HTTPS://api.example/":      "https://api.example/",
		"3000":                      "http://localhost:3000",
		":3000":                     "http://localhost:3000",
		"localhost:99999":           "out of range",
		"http:/localhost:3000":      "not a URL",
		"ftp://api.example":         "unknown scheme",
		"http://":                   "not a URL",
		"http://api.example:port":   "not a URL",
		"http://api.example/v1":     "use http://api.example",
		"http://u:hunter2@api.ex:x": "user name or password",
	} {
		u, err := ParseURL(text)
		got := fmt.Sprint(u, err)
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestLoopsTo(t *testing.T) {
	for _, c := range []struct {
		upstream, listening string
		want                bool
	}{
		{"8080", "[::]:8080", true},
		{"http://127.0.0.1", "0.0.0.0:80", true},
		{"[::1]:8080", "[::]:8080", true},
		{"0.0.0.0:8080", "127.0.0.1:8080", true},
		{"10.0.0.1:8080", "10.0.0.1:8080", true},
		{"localhost:8080", "[::1]:8080", true},
		{"127.0.0.1:8080", "[::1]:8080", false},
		{"localhost:8080", "10.0.0.1:8080", false},
		{"10.0.0.2:8080", "[::]:8080", false},
		{"app:8080", "[::]:8080", false},
		{"localhost:3000", "[::]:8080", false},
	} {
		u, err := ParseURL(c.upstream)
		if err != nil || LoopsTo(u, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.listening))) != c.want {
			t.Errorf("%+v: got the opposite, or %v", c, err)
		}
	}
}
