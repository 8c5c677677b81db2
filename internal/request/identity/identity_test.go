package identity

import (
	"crypto/x509"
	"encoding/pem"
	"net/netip"
	"strings"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/fakerequest"
)

var proxyRange = []netip.Prefix{netip.MustParsePrefix("10.0.3.0/24")}

func TestHeadersHoldOnlyFromTheirProxy(t *testing.T) {
	r := resolver(t, Config{Headers: &HeadersConfig{From: proxyRange, User: "x-user-id", Plan: "X-Plan"}})
	sent := []string{"X-User-Id", "kim", "X-Plan", "internal"}
	for name, test := range map[string]struct {
		peer, client string
		headers      []string
		want         stint.Identity
	}{
		"the proxy":             {"10.0.3.7", "192.0.2.1", sent, stint.Identity{User: "kim", Plan: "internal"}},
		"a load balancer":       {"10.0.9.9", "192.0.2.1", sent, stint.Identity{}},
		"a client posing as it": {"10.0.9.9", "10.0.3.7", sent, stint.Identity{}},
		"a proxy that appends":  {"10.0.3.7", "192.0.2.1", append([]string{"X-Plan", "free"}, sent...), stint.Identity{}},
		"a long name":           {"10.0.3.7", "192.0.2.1", []string{"X-User-Id", strings.Repeat("u", maxName+1)}, stint.Identity{}},
	} {
		request := fakerequest.New("", test.headers...)
		request.Peer, request.Client, request.Proxied = netip.MustParseAddr(test.peer), netip.MustParseAddr(test.client), true
		if got := only(r.Resolve(t.Context(), request)); got != test.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestSourcesAreTriedInOrderAndNotMixed(t *testing.T) {
	r := resolver(t, Config{
		Headers: &HeadersConfig{From: proxyRange, User: "X-User"},
		JWT:     &JWTConfig{Secret: []string{secret}},
		APIKeys: &APIKeysConfig{File: write(t, "- {hash: "+testHash+", name: ci, user: holder, plan: vip}")},
	})
	request := fakerequest.New("", "X-Api-Key", testKey)
	ctx := t.Context()
	expect := func(user, plan string) {
		t.Helper()
		if got := only(r.Resolve(ctx, request)); got != (stint.Identity{User: user, Plan: plan, APIKey: "ci"}) {
			t.Errorf("want %s, got %+v", user, got)
		}
	}
	expect("holder", "vip")
	request = fakerequest.New("", "X-Api-Key", testKey, "Authorization", hmac(claims{"sub": "token"}), "X-User", "header")
	expect("token", "")
	request.Peer = proxyRange[0].Addr()
	expect("header", "")
	request.Identity.User = "adapter"
	expect("adapter", "")
	ctx = stint.WithIdentity(ctx, stint.Identity{User: "application"})
	expect("application", "")
}

func TestMistakesNameTheirCauseAndNoSecret(t *testing.T) {
	one := func(text string) []string { return []string{text} }
	private := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(edKey))}))
	for want, config := range map[string]Config{
		"from is required":        {Headers: &HeadersConfig{User: "X-User"}},
		"lets every caller":       {Headers: &HeadersConfig{From: []netip.Prefix{netip.MustParsePrefix("::/0")}, User: "X-User"}},
		"no header is named":      {Headers: &HeadersConfig{From: proxyRange}},
		"not a header's name":     {Headers: &HeadersConfig{From: proxyRange, User: "X-User: hunter2"}},
		"there is no key":         {JWT: &JWTConfig{}},
		"the secret is empty":     {JWT: &JWTConfig{Secret: one("")}},
		"not expanded":            {JWT: &JWTConfig{Secret: one("${JWT_SECRET}")}},
		"write secret_env":        {JWT: &JWTConfig{Secret: one("$JWT_SECRET")}},
		"secret_env: NAME":        {JWT: &JWTConfig{Secret: one("{{ .Values.secret }}")}},
		"no such file":            {JWT: &JWTConfig{SecretFile: one("hunter2")}},
		"anyone could sign":       {JWT: &JWTConfig{Secret: one(publicPEM(edKey.Public()))}},
		"STINT_UNSET is empty":    {JWT: &JWTConfig{SecretEnv: one("STINT_UNSET")}},
		"no environment variable": {JWT: &JWTConfig{SecretEnv: one("hunter2")}},
		"no PEM key":              {JWT: &JWTConfig{PublicKey: one("hunter2")}},
		"is not a public key":     {JWT: &JWTConfig{PublicKey: one(private)}},
		"missing.pem":             {JWT: &JWTConfig{PublicKeyFile: one("missing.pem")}},
		"needs audience":          {JWT: &JWTConfig{JWKSURL: "https://auth.example.com/jwks"}},
		"starts with https":       {JWT: &JWTConfig{JWKSURL: "http://a:hunter2@auth.example.com", Audience: one("api")}},
		"make it with":            {APIKeys: &APIKeysConfig{File: "missing.yaml"}},
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
