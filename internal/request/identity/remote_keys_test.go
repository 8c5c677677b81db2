package identity

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint/internal/testing/fakerequest"
)

var b64 = base64.RawURLEncoding.EncodeToString

func edJWKS(keyID string) string {
	return fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`, keyID, b64(edKey[32:]))
}

func edToken(keyID string) string { return sign("EdDSA", edKey, keyID, claims{"sub": "kim"}) }

func fullJWKS() string {
	point := must(ecKey.PublicKey.Bytes())
	return fmt.Sprintf(`{"keys":[
		{"kty":"oct","kid":"secret","k":%q}, {"kty":"EC","crv":"P-256","x":"AA"},
		{"kty":"RSA","kid":"enc","use":"enc","e":"AQAB","n":%q},
		{"kty":"RSA","kid":"rsa","alg":"RS256","use":"sig","e":"AQAB","n":%[2]q},
		{"kty":"EC","kid":"ec","crv":"P-256","x":%q,"y":%q}]}`,
		b64([]byte(secret)), b64(rsaKey().N.Bytes()), b64(point[1:33]), b64(point[33:]))
}

func TestKeysFromAServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, fullJWKS()) }))
	defer server.Close()
	r := resolver(t, Config{JWT: &JWTConfig{JWKSURL: server.URL, Audience: []string{"*"}}})
	kim := claims{"sub": "kim"}
	fullJWKS() // makes the RSA key, which may take longer than a request waits
	for _, test := range []struct {
		algorithm, keyID string
		key              any
		want             string
	}{
		{"RS256", "rsa", rsaKey(), "kim"}, {"RS256", "", rsaKey(), "kim"}, {"ES256", "ec", ecKey, "kim"},
		{"PS256", "rsa", rsaKey(), ""}, {"RS256", "enc", rsaKey(), ""}, {"HS256", "secret", []byte(secret), ""},
	} {
		if done, _ := r.tokens.remote.start(); done != nil {
			<-done
		}
		if id := bearer(t, r, sign(test.algorithm, test.key, test.keyID, kim)); id.User != test.want {
			t.Errorf("%s with key %q: user %q", test.algorithm, test.keyID, id.User)
		}
	}
}

// A provider serves a key set with no socket, so that time can be simulated.
type provider struct {
	reply   atomic.Value // the body, or "hang"
	fetches atomic.Int64
	log     strings.Builder
}

func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	p.fetches.Add(1)
	body, _ := p.reply.Load().(string)
	if body == "hang" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	time.Sleep(50 * time.Millisecond)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (p *provider) resolver(t *testing.T, previous *Resolver) *Resolver {
	r := resolver(t, Config{
		JWT:      &JWTConfig{JWKSURL: "https://auth.example.com/jwks?token=hunter2", Audience: []string{"*"}},
		Log:      slog.New(slog.NewTextHandler(&p.log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Previous: previous,
	})
	r.tokens.remote.client.Transport = p
	return r
}

func TestRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p provider
		r := p.resolver(t, nil)
		for i, step := range []struct {
			after        time.Duration
			serves, sent string
			accepted     bool
			fetches      int64
		}{
			{0, "old", "old", true, 1},
			{time.Minute, "old", "old", true, 1},
			{0, "new", "new", true, 2}, // an unknown key is fetched at once
			{0, "new", "old", false, 2},
			{refreshEvery, "next", "new", true, 3}, // the refresh runs behind this request
			{time.Second, "next", "new", false, 3},
			{0, "next", "next", true, 3},
		} {
			time.Sleep(step.after)
			p.reply.Store(edJWKS(step.serves))
			accepted := bearer(t, r, edToken(step.sent)).User == "kim"
			synctest.Wait()
			if accepted != step.accepted || p.fetches.Load() != step.fetches {
				t.Fatalf("step %d: accepted %v after %d fetches", i, accepted, p.fetches.Load())
			}
		}
	})
}

func TestMadeUpKeyIDsCauseFewFetches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p provider
		p.reply.Store(edJWKS("real"))
		r := p.resolver(t, nil)
		for n, start := 0, time.Now(); time.Since(start) < 12*time.Second; n++ {
			bearer(t, r, edToken(strconv.Itoa(n)))
			time.Sleep(50 * time.Millisecond)
		}
		if p.fetches.Load() != 3 {
			t.Errorf("%d fetches in 12 s", p.fetches.Load())
		}
	})
}

func TestKeysOutliveAnOutageAndAReload(t *testing.T) {
	for _, outage := range []string{"hang", "<html>", `{"keys":[]}`} {
		synctest.Test(t, func(t *testing.T) {
			var p provider
			p.reply.Store(edJWKS("k"))
			r := p.resolver(t, nil)
			bearer(t, r, edToken("k"))
			p.reply.Store(outage)
			r = p.resolver(t, r)
			for range 20 {
				time.Sleep(refreshEvery)
				start := time.Now()
				if bearer(t, r, edToken("k")).User != "kim" || time.Since(start) > 0 {
					t.Fatalf("%s: a known key failed, or waited %v", outage, time.Since(start))
				}
				if bearer(t, r, edToken("x")).User != "" || bearer(t, r, edToken("y")).User != "" || time.Since(start) > maxFetchWait {
					t.Fatalf("%s: unknown keys passed, or waited %v", outage, time.Since(start))
				}
			}
			r.Close()
			if log := p.log.String(); strings.Count(log, "cannot fetch") != 1 || strings.Contains(log, "hunter2") {
				t.Errorf("%s: want one warning, with no query in it:\n%s", outage, log)
			}
		})
	}
}

func FuzzJWKS(f *testing.F) {
	f.Add(fullJWKS())
	f.Add(edJWKS("k"))
	f.Fuzz(func(t *testing.T, document string) {
		keys, err := parseJWKS([]byte(document))
		if (keys == nil) == (err == nil) || len(keys.fitting(jwt.SigningMethodHS256, "")) > 0 {
			t.Fatalf("keys %+v, error %v", keys, err)
		}
		for _, method := range []jwt.SigningMethod{jwt.SigningMethodRS256, jwt.SigningMethodES256} {
			for _, key := range keys.fitting(method, "") {
				if method.Verify("text", make([]byte, 64), key) == nil {
					t.Fatal("a blank signature passed")
				}
			}
		}
	})
}

func TestAFailedFetchIsSoonRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p provider
		p.reply.Store("<html>")
		r := p.resolver(t, nil)
		if r.Ready() {
			t.Fatal("ready with no keys")
		}
		synctest.Wait()
		p.reply.Store(edJWKS("k"))
		start := time.Now()
		if bearer(t, r, edToken("k")).User != "kim" || time.Since(start) > time.Second/4 || !r.Ready() {
			t.Errorf("after %v and %d fetches, the token is anonymous or late", time.Since(start), p.fetches.Load())
		}
	})
}

func TestAHangingProviderExcusesTokensUntilItAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p provider
		p.reply.Store("hang")
		r, start := p.resolver(t, nil), time.Now()
		excused := func(token string) bool {
			request := fakerequest.New("", "Authorization", token)
			request.Identity = only(r.Resolve(t.Context(), request))
			return r.Excuses(request)
		}
		if !excused(edToken("k")) || excused("") || time.Since(start) != maxFirstWait {
			t.Errorf("want only the token excused, after one wait; waited %v", time.Since(start))
		}
		p.reply.Store(edJWKS("k"))
		time.Sleep(fetchTimeout) // with no requests to drive it
		if p.fetches.Load() != 2 || !r.Ready() || excused(edToken("made up")) {
			t.Errorf("%d fetches, ready %v", p.fetches.Load(), r.Ready())
		}
	})
}

func TestASavedKeySetIsForItsURLAndVersionOnly(t *testing.T) {
	const url = "https://auth.example.com/jwks?token=hunter2"
	open := func(dir, url, reply string) *Resolver {
		var p provider
		p.reply.Store(reply)
		r := resolver(t, Config{JWT: &JWTConfig{JWKSURL: url, Audience: []string{"*"}}, StateDir: dir})
		r.tokens.remote.client.Transport = &p
		return r
	}
	dir := filepath.Join(t.TempDir(), "state")
	bearer(t, open(dir, url, edJWKS("k")), edToken("k"))
	if r := open(dir, url, "hang"); !r.Ready() || bearer(t, r, edToken("k")).User != "kim" {
		t.Error("the keys did not survive a restart")
	}
	saved := string(must(os.ReadFile(newSavedKeys(dir, url).path)))
	if strings.Contains(saved, "hunter2") {
		t.Error("the file holds the URL's secret")
	}
	version1 := fmt.Sprintf(`{"version":1,"url_sha256":"%x","set":%s}`, sha256.Sum256([]byte(url)), edJWKS("k"))
	for name, c := range map[string]struct {
		url, file string
		ready     bool
	}{
		"version 1":       {url, version1, true},
		"a later version": {url, strings.Replace(saved, `"version":1`, `"version":2`, 1), false},
		"another URL":     {url + "0", saved, false},
		"damaged":         {url, saved[:len(saved)/2], false},
	} {
		if err := os.WriteFile(newSavedKeys(dir, c.url).path, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		if open(dir, c.url, "hang").Ready() != c.ready {
			t.Errorf("%s: want ready to be %v", name, c.ready)
		}
	}
}

func TestAReloadExcusesTheRequestsWhoseFetchItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p provider
		p.reply.Store("hang")
		old := p.resolver(t, nil)
		old.Ready()
		if !p.resolver(t, old).Excuses(fakerequest.New("", "Authorization", edToken("k"))) {
			t.Error("the token is not excused")
		}
	})
}
