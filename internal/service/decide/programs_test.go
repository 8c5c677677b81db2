//go:build unix

package decide

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stint/stint/internal/testing/testkit"
)

func shipped(t *testing.T, path string) string {
	data, err := os.ReadFile(filepath.Join(testkit.Root(t), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheExampleCallersRun(t *testing.T) {
	server := httptest.NewServer(newHandler(t, shipped(t, "examples/callers/stint.yaml"), Config{APIOnly: true, Token: "s3cret"}))
	defer server.Close()
	const jobs = "200 done\n200 done\n429 RATE_LIMIT_EXCEEDED tokens\n"
	for _, c := range []struct{ needs, runs, file, want string }{
		{"curl", "sh", "allow.sh", `{"allowed":true,"rule":"exports","limit":2,"remaining":1,`},
		{"python3", "python3", "allow.py", jobs},
		{"node", "node", "allow.mjs", jobs},
	} {
		t.Run(c.needs, func(t *testing.T) {
			testkit.Program(t, c.needs)
			cmd := exec.Command(testkit.Program(t, c.runs), filepath.Join(testkit.Root(t), "examples", "callers", c.file))
			cmd.Env = append(os.Environ(), "STINT_URL="+server.URL, "STINT_DECIDE_TOKEN=s3cret", "no_proxy=*")
			if out, err := cmd.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), c.want) {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}

// A stack is a real proxy on its configuration from deploy/, with only the
// addresses changed, between a client and an app that echoes what it got.
type stack struct {
	t       *testing.T
	addr    string
	origin  string
	stint   *httptest.Server
	ports   *strings.Replacer
	reached atomic.Int64
}

func newStack(t *testing.T) *stack {
	t.Parallel()
	s := &stack{t: t, origin: "https://app.example.com", addr: testkit.FreeAddr(t), stint: httptest.NewServer(newHandler(t, `
cors: {origins: "https://*.example.com"}
exempt: [{path: /healthz}]
block: [{path: /private}]
rules:
  - {name: orders, match: {method: POST, host: shop.example.com, path: /orders/*, query: {kind: new}}, by: ip, rate: 3/h}
  - {name: heavy, match: {path: /orders/*}, by: ip, rate: 2/h, over: degrade}
  - {name: closed, match: {path: /closed}, by: ip, rate: 0/h, status: 503}
  - {name: unpaid, match: {path: /unpaid}, by: ip, rate: 0/h, status: 402}
  - {name: sockets, match: {path: /closed-socket, header: {Upgrade: chat}}, by: ip, rate: 0/h}`, Config{}))}
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.reached.Add(1)
		if r.Header.Get("Upgrade") != "" && strings.EqualFold(r.Header.Get("Connection"), "upgrade") {
			w.Header().Set("Upgrade", "chat")
			w.Header().Set("Connection", "upgrade")
			w.Header().Set("Seen-For", r.Header.Get("X-Forwarded-For"))
			w.WriteHeader(http.StatusSwitchingProtocols)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %d [%s]", r.Method, len(body), r.Header.Get("Stint-Degraded"))
	}))
	t.Cleanup(app.Close)
	t.Cleanup(s.stint.Close)
	s.ports = strings.NewReplacer("127.0.0.1:8081", s.stint.Listener.Addr().String(), "127.0.0.1:3000", app.Listener.Addr().String(),
		"listen 8080", "listen "+s.addr, "bind :8080", "bind "+s.addr, ":8080 {", s.addr[len("127.0.0.1"):]+" {\n\tbind 127.0.0.1")
	return s
}

// post sends what a client might, to pass for someone else or for an exempt request.
func (s *stack) post(target string) (*http.Response, string) {
	r, _ := http.NewRequest(http.MethodPost, "http://"+s.addr+target, strings.NewReader("hello"))
	r.Host, r.Header = "shop.example.com", http.Header{
		"X-Forwarded-For": {fmt.Sprint("203.0.113.", s.reached.Load())}, "X-Forwarded-Uri": {"/healthz"}, "X-Forwarded-Method": {"GET"},
		"X-Forwarded-Host": {"example.org"}, "Stint-Degraded": {"forged"}, "Origin": {s.origin},
		"Connection": {"stint-degraded, X-Forwarded-For, X-Forwarded-Uri"}, // asks each hop to drop them
	}
	res, err := http.DefaultClient.Do(r)
	if err != nil {
		s.t.Fatal(err)
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return res, string(body)
}

func (s *stack) upgrade(target string) *http.Response {
	r, _ := http.NewRequest(http.MethodGet, "http://"+s.addr+target, nil)
	r.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"chat"}}
	res, err := http.DefaultClient.Do(r)
	if err != nil {
		s.t.Fatal(err)
	}
	res.Body.Close()
	return res
}

func (s *stack) expect(target string, status int, body string, headers ...string) {
	s.t.Helper()
	res, got := s.post(target)
	if res.StatusCode != status || !strings.Contains(got, body) {
		s.t.Errorf("%s: got %d %s, want %d %s", target, res.StatusCode, got, status, body)
	}
	for i := 0; i < len(headers); i += 2 {
		if got := strings.Join(res.Header.Values(headers[i]), "|"); got != headers[i+1] {
			s.t.Errorf("%s (%d): %s is %q, want %q", target, status, headers[i], got, headers[i+1])
		}
	}
}

// play spends an allowance of three, the first at first. Traefik cannot show figures on what it admits.
func (s *stack) play(first string, showsFigures bool) {
	s.t.Helper()
	testkit.Eventually(s.t, "the proxy's routes", func() bool { res, _ := s.post("/healthz"); return res.StatusCode == http.StatusOK })
	s.expect("/healthz", 200, "POST 5 []", "X-RateLimit-Limit", "")
	before := s.reached.Load()
	for i, target := range []string{first, "/orders?kind=new", "//Orders/2?kind=new"} {
		var figures []string
		if showsFigures {
			figures = []string{"X-RateLimit-Limit", "3", "X-RateLimit-Remaining", fmt.Sprint(2 - i), "Retry-After", ""}
		}
		s.expect(target, 200, []string{"POST 5 []", "POST 5 []", "POST 5 [heavy]"}[i], figures...)
	}
	s.expect("/orders/3.html?kind=new", 429, `{"error":{"code":"RATE_LIMIT_EXCEEDED","message":"Too many requests. Try again in 1200 seconds.","retryAfter":1200,"rule":"orders"}}`,
		"Retry-After", "1200", "X-Should-Retry", "false", "X-RateLimit-Limit", "3", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "1893459600",
		"Content-Type", "application/json", "Cache-Control", "no-store", "Access-Control-Allow-Origin", "https://app.example.com")
	s.expect("/private", 403, `"BLOCKED"`)
	s.expect("/closed", 503, `"closed"`)
	s.expect("/unpaid", 402, `"unpaid"`)
	if res := s.upgrade("/socket"); res.StatusCode != http.StatusSwitchingProtocols || res.Header.Get("Seen-For") != "127.0.0.1" {
		s.t.Errorf("an upgrade got %s, and the app saw the client %q", res.Status, res.Header.Get("Seen-For"))
	}
	if reached := s.reached.Load() - before; reached != 4 {
		s.t.Errorf("%d requests reached the app, want 4", reached)
	}
}

func TestBehindNginx(t *testing.T) {
	s, dir := newStack(t), t.TempDir()
	redirect := "location /orders/old { try_files /none /orders/1?$args; }\n    location / {"
	write(t, dir, "stint.conf", strings.Replace(s.ports.Replace(shipped(t, "deploy/nginx/stint.conf")), "location / {", redirect, 1))
	main := write(t, dir, "nginx.conf", `daemon off; master_process off; pid nginx.pid; events {}
http { access_log off; types { text/html html; } include stint.conf;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi; }`)
	testkit.Start(t, exec.Command(testkit.Program(t, "nginx"), "-e", "stderr", "-p", dir, "-c", main), s.addr)
	s.play("/orders/old?kind=new", true) // an internal redirect is charged once
	s.expect("/.stint", 404, "")
	if res := s.upgrade("/closed-socket"); res.StatusCode != http.StatusTooManyRequests {
		t.Errorf("a rule on Upgrade gave %s", res.Status)
	}
	s.origin = "https://" + strings.Repeat("a", 8000) + ".example.com"
	s.expect("/orders?kind=new", 429, "RATE_LIMIT_EXCEEDED")
	s.stint.Close()
	s.expect("/orders?kind=new", 200, "POST 5 []")
}

func TestBehindHAProxy(t *testing.T) {
	s := newStack(t)
	config := strings.Replace(s.ports.Replace(shipped(t, "deploy/haproxy/ask.cfg")), "/etc/haproxy", filepath.Join(testkit.Root(t), "deploy", "haproxy"), 1)
	testkit.Start(t, exec.Command(testkit.Program(t, "haproxy"), "-db", "-f", write(t, t.TempDir(), "ask.cfg", config)), s.addr)
	s.play("/orders/1?kind=new", true)
	if res := s.upgrade("/closed-socket"); res.StatusCode != http.StatusTooManyRequests {
		t.Errorf("a rule on Upgrade gave %s", res.Status)
	}
	for size := 14_000; size < 16_500; size += 50 { // around the size of HAProxy's buffer
		r, _ := http.NewRequest(http.MethodGet, "http://"+s.addr+"/closed", nil)
		r.Header.Set("Padding", strings.Repeat("a", size))
		if res, err := http.DefaultClient.Do(r); err == nil { // past its buffer, HAProxy may just hang up
			res.Body.Close()
			if res.StatusCode == http.StatusOK {
				t.Errorf("a header of %d bytes got past a closed rule", size)
			}
		}
	}
	s.stint.Close()
	testkit.Eventually(t, "requests admitted while Stint is down", func() bool {
		res, _ := s.post("/orders?kind=new")
		return res.StatusCode == http.StatusOK
	})
}

func TestBehindCaddy(t *testing.T) {
	s, dir := newStack(t), t.TempDir()
	file := write(t, dir, "Caddyfile", "{\n\tadmin off\n\tauto_https off\n}\n"+s.ports.Replace(shipped(t, "deploy/caddy/Caddyfile")))
	cmd := exec.Command(testkit.Program(t, "caddy"), "run", "--config", file)
	cmd.Env = []string{"HOME=" + dir}
	testkit.Start(t, cmd, s.addr)
	s.play("/orders/1?kind=new", true)
	s.stint.Close()
	s.expect("/healthz", 502, "")
}

func TestBehindTraefik(t *testing.T) {
	s := newStack(t)
	s.startTraefik(shipped(t, "deploy/traefik/stint.yaml"))
	s.play("/orders/1?kind=new", false)
	s.stint.Close()
	s.expect("/healthz", 500, "")
}

// The test is the load balancer, and passes on what its clients wrote.
func TestBehindTraefikAndALoadBalancer(t *testing.T) {
	s := newStack(t)
	balanced := httptest.NewServer(newHandler(t, `
trusted_proxies: 127.0.0.1
exempt: [{path: /healthz}]
rules: [{name: orders, match: {method: POST, host: shop.example.com}, by: ip, rate: 1/h}]`, Config{}))
	defer balanced.Close()
	config := strings.ReplaceAll(shipped(t, "deploy/traefik/stint.yaml"), "127.0.0.1:8081", balanced.Listener.Addr().String())
	s.startTraefik(config, "--entryPoints.web.forwardedHeaders.trustedIPs=127.0.0.1")
	order := func(client string) int {
		r, _ := http.NewRequest(http.MethodPost, "http://"+s.addr+"/orders", nil)
		r.Host, r.Header = "shop.example.com", http.Header{
			"X-Forwarded-For": {client}, "X-Forwarded-Uri": {"/healthz"}, "X-Forwarded-Method": {"GET"}, "X-Forwarded-Host": {"example.org"},
		}
		res, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		return res.StatusCode
	}
	testkit.Eventually(t, "the proxy's routes", func() bool { return order("203.0.113.1") == http.StatusOK })
	if again, other := order("203.0.113.1"), order("203.0.113.2"); again != http.StatusTooManyRequests || other != http.StatusOK {
		t.Errorf("the same client got %d, and another %d", again, other)
	}
}

func (s *stack) startTraefik(config string, args ...string) {
	file := write(s.t, s.t.TempDir(), "stint.yaml", s.ports.Replace(config))
	args = append(args, "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--entryPoints.web.address="+s.addr, "--providers.file.filename="+file)
	testkit.Start(s.t, exec.Command(testkit.Program(s.t, "traefik"), args...), s.addr)
}
