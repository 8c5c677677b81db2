package main

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/testing/testkit"
)

// A proxy admits everything, except that /closed allows a request a minute to each peer, and
// /crowd to each X-Forwarded-For. An address is empty if the proxy does not do that work.
type proxy struct {
	name                                        string
	plain, tls, saas, crowd, check, closed, h2c string
	floodsOnly                                  bool
	processes                                   []*testkit.Process
}

// cpu is that of all the proxy's processes, of which one works at a time.
func (p *proxy) cpu() (total time.Duration) {
	for _, process := range p.processes {
		total += load.CPU(process)
	}
	return total
}

// A rig is an upstream, and the proxies in front of it. Stint is the first, and nginx the second.
type rig struct {
	t        *compare.T
	upstream string
	pem      string // a certificate and its key
	tokens   string // a script for wrk
	proxies  []*proxy
}

func newRig(t *compare.T, rivals []string) *rig {
	r := &rig{t: t, upstream: testkit.FreeAddr(t)}
	large := load.File(t, "large", "%s", strings.Repeat("x", 1<<20))
	medium := load.File(t, "medium", "%s", strings.Repeat("x", 30_000))
	load.Nginx(t, load.Helping, fmt.Sprintf(`server { listen %s backlog=4096; location / { return 200 "%s"; }
		location /medium { alias %s; } location /large { sendfile on; alias %s; } }`,
		r.upstream, strings.Repeat("x", 600), medium, large), r.upstream)
	r.pem = load.File(t, "tls.pem", "%s", selfSigned())

	r.proxies = []*proxy{r.startStint(), r.startNginx()}
	if slices.Contains(rivals, "haproxy") {
		r.proxies = append(r.proxies, r.startHAProxy("deny"), r.startHAProxy("tarpit"))
	}
	if slices.Contains(rivals, "traefik") {
		r.proxies = append(r.proxies, r.startTraefik("Traefik"), r.startTraefik("Traefik fastProxy", "--experimental.fastProxy=true"))
	}
	for _, p := range r.proxies {
		r.expect("http://"+p.plain+"/", http.StatusOK)
	}
	return r
}

// selfSigned makes a certificate and its key. With RSA, handshakes would fill much of a short run.
func selfSigned() []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	compare.Must(err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	compare.Must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	compare.Must(err)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
}

func (r *rig) expect(url string, status int) {
	testkit.Eventually(r.t, fmt.Sprint(url, " to answer ", status), func() bool {
		res, err := http.Get(url)
		return err == nil && res.Body.Close() == nil && res.StatusCode == status
	})
}

func (r *rig) expectRefusal(p *proxy) {
	r.expect("http://"+p.closed+"/closed", http.StatusTooManyRequests)
}

func (r *rig) startStint() *proxy {
	t, p := r.t, &proxy{name: "stint serve"}
	start := func(flag string, args ...string) string {
		addr := testkit.FreeAddr(t)
		if flag == "--listen" {
			args = append(args, "--upstream", r.upstream)
		}
		p.processes = append(p.processes, load.Stint(t, addr, append(args, flag, addr, "--admin", testkit.FreeAddr(t))...))
		return addr
	}
	p.plain = start("--listen", "--config", load.File(t, "stint.yaml", `rules:
  - {name: open, by: ip, rate: 1000000/s}
  - {name: closed, match: {path: /closed}, by: ip, rate: 1/min}`))
	p.closed, p.h2c = p.plain, p.plain
	p.tls = start("--listen", "--limit", "1000000/s", "--tls-cert", r.pem, "--tls-key", r.pem)
	p.crowd = start("--listen", "--limit", "1/min", "--trusted-proxies", "127.0.0.1")
	p.check = start("--decide", "--limit", "1000000/min")
	p.saas = start("--listen", "--config", r.saasPolicy())
	return p
}

// saasPolicy is examples/saas.yaml with room in every limit, and makes r.tokens for 1,000 of its users.
func (r *rig) saasPolicy() string {
	public, private, err := ed25519.GenerateKey(nil)
	compare.Must(err)
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": %q}]}`, base64.RawURLEncoding.EncodeToString(public))
	}))
	r.t.Cleanup(keys.Close)
	var tokens strings.Builder
	for user := range 1000 {
		claims := jwt.MapClaims{"sub": fmt.Sprint("user", user), "org": fmt.Sprint("org", user/10), "plan": "vip", "aud": "api", "exp": time.Now().Add(time.Hour).Unix()}
		token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(private)
		compare.Must(err)
		fmt.Fprintf(&tokens, "%q,", token)
	}
	r.tokens = load.File(r.t, "tokens.lua", `local requests, i = {%s}, 0
function init() for n = 1, 1000 do wrk.headers.Authorization = "Bearer " .. requests[n]; requests[n] = wrk.format() end end
function request() i = i %% 1000 + 1; return requests[i] end`, tokens.String())

	example, err := os.ReadFile(filepath.Join(testkit.Root(r.t), "examples", "saas.yaml"))
	compare.Must(err)
	// Only a plan gets more room by user, so a token that is not verified shows as refusals.
	text := regexp.MustCompile(`(\d+)/(s|month)\b`).ReplaceAllString(string(example), "${1}0000/$2")
	text = strings.NewReplacer("vip: 1000/min", "vip: 10000000/min", "https://auth.example.com/jwks", keys.URL).Replace(text)
	return load.File(r.t, "saas.yaml", "%s", text)
}

func (r *rig) startNginx() *proxy {
	p := &proxy{name: "nginx", plain: testkit.FreeAddr(r.t), tls: testkit.FreeAddr(r.t), h2c: testkit.FreeAddr(r.t)}
	p.saas, p.crowd, p.closed = p.plain, p.plain, p.plain
	p.processes = append(p.processes, load.Nginx(r.t, load.Measured, fmt.Sprintf(`
	limit_req_zone $binary_remote_addr zone=open:1m rate=1000000r/s;
	limit_req_zone $binary_remote_addr zone=closed:1m rate=1r/m;
	limit_req_zone $http_x_forwarded_for zone=crowd:32m rate=1r/m;
	limit_req_status 429;
	upstream app { server %s; keepalive 1024; keepalive_requests 1000000000; }
	proxy_http_version 1.1; proxy_set_header Connection ""; proxy_max_temp_file_size 0; proxy_buffers 8 32k;
	server {
		listen %s backlog=4096; listen %s ssl; listen %s http2;
		ssl_certificate %[5]s; ssl_certificate_key %[5]s; ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
		location / { limit_req zone=open burst=1000000 nodelay; proxy_pass http://app; }
		location /closed { limit_req zone=closed; proxy_pass http://app; }
		location /crowd { limit_req zone=crowd; proxy_pass http://app; }
	}`, r.upstream, p.plain, p.tls, p.h2c, r.pem), p.plain, p.tls, p.h2c))
	return p
}

// startHAProxy takes the action for a flooder: deny or tarpit.
func (r *rig) startHAProxy(action string) *proxy {
	p := &proxy{name: "HAProxy " + action, plain: testkit.FreeAddr(r.t), tls: testkit.FreeAddr(r.t), floodsOnly: action == "tarpit"}
	p.crowd, p.closed, p.h2c = p.plain, p.plain, p.plain
	config := load.File(r.t, "haproxy.cfg", `global
	nbthread 1
	maxconn 4000
	# By default, it closes idle upstream connections once they have a fifth of its descriptors.
	tune.pool-low-fd-ratio 50
	tune.pool-high-fd-ratio 60
	ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
defaults
	mode http
	timeout connect 30s
	timeout client 1m
	timeout server 1m
	timeout tarpit 500ms
backend crowd
	stick-table type ip size 200k expire 10m store http_req_cnt
listen app
	bind %s
	bind %s ssl crt %s
	stick-table type ip size 1k expire 1m store http_req_rate(1s)
	http-request track-sc0 src if !{ path /crowd }
	http-request track-sc1 req.hdr_ip(x-forwarded-for) table crowd if { path /crowd }
	http-request deny deny_status 429 if { sc_http_req_cnt(1) gt 1 } || { sc_http_req_rate(0) gt 1000000 }
	http-request %s deny_status 429 if { path /closed }
	http-reuse always
	server app %s
`, p.plain, p.tls, r.pem, action, r.upstream)
	p.processes = append(p.processes, testkit.Start(r.t, load.Command(r.t, load.Measured, testkit.Program(r.t, "haproxy"), "-db", "-f", config), p.plain, p.tls))
	return p
}

func (r *rig) startTraefik(name string, args ...string) *proxy {
	p := &proxy{name: name, plain: testkit.FreeAddr(r.t), tls: testkit.FreeAddr(r.t)}
	routes := load.File(r.t, "routes.yaml", `
tls: {stores: {default: {defaultCertificate: {certFile: %[2]q, keyFile: %[2]q}}}}
http:
  routers:
    plain: {entryPoints: [plain], rule: 'PathPrefix("/")', middlewares: [open], service: app}
    tls: {entryPoints: [tls], rule: 'PathPrefix("/")', middlewares: [open], service: app, tls: {}}
  middlewares:
    open: {rateLimit: {average: 1000000, burst: 1000000}}
  services:
    app: {loadBalancer: {servers: [{url: "http://%[1]s"}]}}
`, r.upstream, r.pem)
	args = append(args, "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--providers.file.filename="+routes,
		"--entryPoints.plain.address="+p.plain, "--entryPoints.tls.address="+p.tls)
	p.processes = append(p.processes, testkit.Start(r.t, load.Command(r.t, load.Measured, testkit.Program(r.t, "traefik"), args...), p.plain, p.tls))
	return p
}
