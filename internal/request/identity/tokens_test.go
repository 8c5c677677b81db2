package identity

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/fakerequest"
)

const secret = "a secret of thirty-two characters"

type claims = jwt.MapClaims

var (
	rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })
	ecKey  = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	edKey  = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func resolver(t testing.TB, config Config) *Resolver {
	t.Helper()
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	r, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func sign(algorithm string, key any, keyID string, c claims) string {
	token := jwt.NewWithClaims(jwt.GetSigningMethod(algorithm), c)
	if keyID != "" {
		token.Header["kid"] = keyID
	}
	return must(token.SignedString(key))
}

func hmac(c claims) string { return sign("HS256", []byte(secret), "", c) }

func publicPEM(key any) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key))}))
}

func bearer(t *testing.T, r *Resolver, token string) stint.Identity {
	return only(r.Resolve(t.Context(), fakerequest.New("", "Authorization", "Bearer "+token)))
}

func TestEveryKindOfKey(t *testing.T) {
	t.Setenv("OLD_SECRET", "from the environment")
	config := Config{JWT: &JWTConfig{
		Secret: []string{secret}, SecretEnv: []string{"OLD_SECRET"}, SecretFile: []string{write(t, "\uFEFFfrom a file\r\n")},
		PublicKey:     []string{publicPEM(edKey.Public())},
		PublicKeyFile: []string{write(t, strings.ReplaceAll(publicPEM(rsaKey().Public())+publicPEM(ecKey.Public()), "\n", "\r\n"))},
	}}
	r := resolver(t, config)
	for algorithm, key := range map[string]any{
		"HS256": []byte(secret), "HS384": []byte("from the environment"), "HS512": []byte("from a file"),
		"RS256": rsaKey(), "PS384": rsaKey(), "ES256": ecKey, "EdDSA": edKey,
	} {
		if id := bearer(t, r, sign(algorithm, key, "any", claims{"sub": "kim"})); id.User != "kim" {
			t.Errorf("%s: %+v", algorithm, id)
		}
	}
	if len(config.Files()) != 2 {
		t.Errorf("files to watch: %q", config.Files())
	}
}

func TestBadTokensAreAnonymous(t *testing.T) {
	public := publicPEM(ecKey.Public())
	var log strings.Builder
	now := time.Now()
	r := resolver(t, Config{
		JWT:   &JWTConfig{PublicKey: []string{public}, Issuer: "us", Audience: []string{"api", "web"}},
		Log:   slog.New(slog.NewTextHandler(&log, nil)),
		Clock: func() time.Time { return now },
	})
	with := func(name string, value any) claims {
		c := claims{"sub": "kim", "iss": "us", "aud": "web"}
		c[name] = value
		return c
	}
	good := sign("ES256", ecKey, "", with("sub", "kim"))
	other := sign("ES256", ecKey, "", with("sub", "admin"))
	if bearer(t, r, good).User != "kim" {
		t.Fatal("the good token is anonymous")
	}
	for name, token := range map[string]string{
		"unsigned":             sign("none", jwt.UnsafeAllowNoneSignatureType, "", with("sub", "kim")),
		"public key as secret": sign("HS256", []byte(public), "", with("sub", "kim")),
		"another's signature":  other[:strings.LastIndex(other, ".")] + good[strings.LastIndex(good, "."):],
		"expired":              sign("ES256", ecKey, "", with("exp", now.Unix()-10)),
		"not yet valid":        sign("ES256", ecKey, "", with("nbf", now.Unix()+10)),
		"other issuer":         sign("ES256", ecKey, "", with("iss", "them")),
		"other audience":       sign("ES256", ecKey, "", with("aud", "shop")),
		"no user":              sign("ES256", ecKey, "", with("sub", "")),
		"long user":            sign("ES256", ecKey, "", with("sub", strings.Repeat("u", maxName+1))),
		"too large":            sign("ES256", ecKey, "", with("pad", strings.Repeat("p", maxTokenSize))),
		"junk":                 "a.b.c",
	} {
		if id := bearer(t, r, token); id != (stint.Identity{}) {
			t.Errorf("%s: %+v", name, id)
		}
	}
	if strings.Count(log.String(), "\n") != 1 || strings.Contains(log.String(), "eyJ") {
		t.Errorf("want one line with no token in it:\n%s", &log)
	}
}

func TestClaims(t *testing.T) {
	r := resolver(t, Config{JWT: &JWTConfig{Secret: []string{secret}, User: "uid", Org: "https://x.io/app.org", Plan: "realm.plans"}})
	got := bearer(t, r, hmac(claims{
		"uid": int64(9007199254740993), "https://x.io/app": claims{"org": "acme"}, "realm": claims{"plans": []string{"vip", "free"}},
	}))
	if want := (stint.Identity{User: "9007199254740993", Org: "acme", Plan: "vip"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOneTokenHoweverItIsSent(t *testing.T) {
	r := resolver(t, Config{JWT: &JWTConfig{Secret: []string{secret}, Cookie: "session"}})
	kim, lee := hmac(claims{"sub": "kim"}), hmac(claims{"sub": "lee"})
	const auth = "Authorization"
	for want, requests := range map[string][][]string{
		"kim": {
			{auth, "bearer " + kim}, {auth, " BEARER  \t " + kim + " "}, {auth, kim},
			{auth, "Bearer junk", auth, "Bearer " + kim}, {"Cookie", "a=b; session=" + kim},
			{auth, "Bearer " + kim + " junk"}, {auth, "a b c d e f, Bearer " + kim}, {auth, "Bearer " + kim + "="},
			{auth, kim, auth, lee}, {"Cookie", "session=" + kim + "; session=" + lee},
		},
		"": {{}, {auth, "Bearer"}, {"Cookie", "other=" + kim}},
	} {
		for i, headers := range requests {
			if id := only(r.Resolve(t.Context(), fakerequest.New("", headers...))); id.User != want {
				t.Errorf("request %d: user %q, want %q", i, id.User, want)
			}
		}
	}
}

func countChecks(r *Resolver) *atomic.Int64 {
	var checks atomic.Int64
	r.tokens.check = func(method jwt.SigningMethod, signed string, signature []byte, key any) error {
		checks.Add(1)
		return method.Verify(signed, signature, key)
	}
	return &checks
}

func TestACachedTokenIsCheckedOnceAndStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := resolver(t, Config{JWT: &JWTConfig{Secret: []string{secret}}})
		checks := countChecks(r)
		token := hmac(claims{"sub": "kim", "exp": time.Now().Unix() + 100})
		for second := range 110 {
			if got, want := bearer(t, r, token).User == "kim", second < 105; got != want {
				t.Fatalf("at %d s: accepted = %v", second, got)
			}
			time.Sleep(time.Second)
		}
		if checks.Load() != 1 {
			t.Errorf("%d signature checks", checks.Load())
		}
	})
}

func TestTheCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	var c tokenCache
	good := verdict{identity: stint.Identity{User: "kim"}}
	idle, busy := digest{31: 1}, digest{31: 2}
	c.put(idle, good)
	c.put(busy, good)
	fill := func(v verdict) {
		for n := range 3 * cacheGeneration {
			c.put(digest{byte(n), byte(n >> 8), byte(n >> 16)}, v)
			c.get(busy)
		}
	}
	fill(verdict{})
	if _, ok := c.get(idle); !ok {
		t.Error("bad tokens evicted a good one")
	}
	fill(good)
	_, keptIdle := c.get(idle)
	_, keptBusy := c.get(busy)
	if size := len(c.good.young) + len(c.good.old); keptIdle || !keptBusy || size > 2*cacheGeneration {
		t.Errorf("idle kept %v, busy kept %v, %d entries", keptIdle, keptBusy, size)
	}
}

func TestACachedTokenAllocatesNothing(t *testing.T) {
	r := resolver(t, Config{JWT: &JWTConfig{Secret: []string{secret}}})
	request, ctx := fakerequest.New("", "Authorization", "Bearer "+hmac(claims{"sub": "kim"})), t.Context()
	if allocs := testing.AllocsPerRun(100, func() { r.Resolve(ctx, request) }); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzToken(f *testing.F) {
	f.Add("Bearer " + hmac(claims{"sub": "kim", "a": claims{"b": []int{1}}}))
	f.Add(sign("none", jwt.UnsafeAllowNoneSignatureType, "k", claims{"sub": "kim", "exp": "x"}))
	var ticks atomic.Int64 // a second a call, so that the flood guard hides nothing
	r := resolver(f, Config{
		JWT:   &JWTConfig{Secret: []string{"another"}, PublicKey: []string{publicPEM(ecKey.Public())}, Org: "a.b", Cookie: "s"},
		Clock: func() time.Time { return time.Unix(ticks.Add(1), 0) },
	})
	f.Fuzz(func(t *testing.T, line string) {
		if id := only(r.Resolve(t.Context(), fakerequest.New("", "Authorization", line, "Cookie", "s="+line))); id != (stint.Identity{}) {
			t.Fatalf("forged %+v", id)
		}
	})
}

// only drops the doubt from what Resolve returns.
func only(id stint.Identity, _ Doubt) stint.Identity { return id }

func TestATokenCountsForLongerThanItSignsIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, now := resolver(t, Config{JWT: &JWTConfig{Secret: []string{secret}}}), time.Now().Unix()
		checks := countChecks(r)
		request := fakerequest.New("", "Authorization", hmac(claims{"sub": "kim", "nbf": now + 700, "exp": now + 800}))
		for second := range 1500 {
			id, doubt := r.Resolve(t.Context(), request)
			signedIn := second >= 695 && second < 805
			if (id.User == "kim") != signedIn || (doubt.Holder.User == "kim") != (!signedIn && second >= 100 && second < 1400) {
				t.Fatalf("at %d s: %+v, %+v", second, id, doubt)
			}
			time.Sleep(time.Second)
		}
		if checks.Load() != 1 {
			t.Errorf("%d signature checks", checks.Load())
		}
	})
}

func BenchmarkCachedToken(b *testing.B) {
	for _, pad := range []int{0, 500, 1200} {
		r := resolver(b, Config{JWT: &JWTConfig{Secret: []string{secret}}})
		token := hmac(claims{"sub": "kim", "pad": strings.Repeat("p", pad)})
		request := fakerequest.New("", "Authorization", "Bearer "+token)
		b.Run(strconv.Itoa(len(token)), func(b *testing.B) {
			for b.Loop() {
				r.Resolve(b.Context(), request)
			}
		})
	}
}

func TestSigningKeysAsPeopleSaveThem(t *testing.T) {
	utf16 := func(text string) string {
		return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
	}
	token, keys := sign("EdDSA", edKey, "k", claims{"sub": "kim"}), publicPEM(ecKey.Public())+publicPEM(edKey.Public())
	for _, text := range []string{utf16(keys), strings.ReplaceAll(keys, "\n", "\r"), strings.ReplaceAll(keys, "\n", " \n    ")} {
		if r := resolver(t, Config{JWT: &JWTConfig{PublicKeyFile: []string{write(t, text)}}}); bearer(t, r, token).User != "kim" {
			t.Errorf("the last key is not read from %q", text)
		}
	}
	if _, err := New(Config{JWT: &JWTConfig{PublicKey: []string{keys[:len(keys)-40]}}}); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("a key that is cut short gives %v", err)
	}
	for text, signedWith := range map[string]string{
		utf16(secret + "\r\n"): secret, secret + " \n\n": secret, secret + " \n": secret + " ", secret + "\n": secret + "\n", "\x80\xff": "\x80\xff",
	} {
		r := resolver(t, Config{JWT: &JWTConfig{SecretFile: []string{write(t, text)}}})
		if bearer(t, r, sign("HS256", []byte(signedWith), "", claims{"sub": "kim"})).User != "kim" {
			t.Errorf("the file %q does not verify the secret %q", text, signedWith)
		}
	}
	var p provider
	p.reply.Store("\uFEFF" + edJWKS("k"))
	if bearer(t, p.resolver(t, nil), edToken("k")).User == "" {
		t.Error("a key set with a byte-order mark is not read")
	}
}
