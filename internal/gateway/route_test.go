package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/policy"
)

const markedSecret = "MARKED/secret+7391"

// routedRig has a policy with an upstream that gets a secret, under /paid, and one that gets
// none, under /open. Callers say who they are in Who. The default upstream answers "rest".
func routedRig(t *testing.T, p pair, paid http.HandlerFunc) *rig {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "key"), []byte("\uFEFF"+markedSecret+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	say := func(name string) string {
		return p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, name, " ", r.Host, r.Header["Authorization"])
		})
	}
	rules, err := policy.Parse(filepath.Join(dir, "stint.yaml"), fmt.Appendf(nil, `
identity: {headers: {from: 127.0.0.1, user: Who, org: Whose}}
cors: {origins: "https://app.example"}
rules: [{name: all, by: global, rate: 100/day}]
upstreams:
  - {name: open, match: {path: /open/*}, url: %q}
  - name: paid
    match: {path: /paid/*}
    url: %q
    rewrite_host: true
    headers: {authorization: {file: key, scheme: Bearer}, X-Org: {org}, X-User: "user={user}"}
`, say("open"), p.serve(t, paid)), stint.New(stint.Config{}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rules.Close() })
	return newRig(t, p, options{gate: rules}, say("rest"))
}

func TestRoutesAndRefusals(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		r := routedRig(t, p, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "paid ", strings.HasPrefix(r.Host, "127.0.0.1:"), r.Header["Authorization"] != nil)
		})
		admitted := 0
		for _, c := range []struct {
			first, header string
			status        int
			body          string
		}{
			{"GET /open/a", "", 200, "open api.example[]"},
			{"GET /other", "Authorization: mine\n", 200, "rest api.example[mine]"},
			{"GET /paid/a", "Who: ann\n", 200, "paid true true"},
			{"GET /paid/a", "Authorization: Bearer x\n", 401, "UNAUTHENTICATED"},
			{"OPTIONS /paid/a", "", 401, "UNAUTHENTICATED"},
			{"OPTIONS /paid/a", "Origin: https://app.example\nAccess-Control-Request-Method: POST\n", 200, "paid true false"},
			{"GET /open/../paid/a", "Who: ann\n", 400, "UNCLEAR_ROUTE"},
			{"GET /paid/%2e%2e/admin", "Who: ann\n", 400, "UNCLEAR_ROUTE"},
			{"TRACE /paid/a", "Who: ann\n", 403, "TRACE"},
			{"track /paid/a", "Who: ann\n", 403, "TRACE"},
			{"GET /paid/a", "Who: ann\nX-HTTP-Method-Override: trace\n", 403, "TRACE"},
			{"TRACE /open/a", "", 200, "open"},
		} {
			got := r.send(c.first, c.header, "")
			if got.status != c.status || !strings.Contains(got.body, c.body) {
				t.Errorf("%s %q: %d %s", c.first, c.header, got.status, got.body)
			}
			if got.status == http.StatusOK {
				admitted++
			}
		}
		if left := r.send("GET /", "", "").header.Get("X-RateLimit-Remaining"); left != fmt.Sprint(99-admitted) {
			t.Errorf("%s left after %d admitted, so refusals have spent", left, admitted+1)
		}
		h := r.send("GET /paid/a", "Origin: https://app.example\n", "").header
		if h.Get("Www-Authenticate") == "" || h.Get("Access-Control-Allow-Origin") == "" || h.Get("Retry-After") != "" {
			t.Errorf("a 401 has %v", h)
		}
	})
}

func TestACallersCopiesOfARoutesHeadersAreDropped(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		r := routedRig(t, p, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, r.Header["X-User"], r.Header["X-Org"], strings.ToUpper(fmt.Sprint(r.Header["Authorization"])), r.Trailer,
				strings.Contains(fmt.Sprint(r.Header), "forged"))
		})
		const forged = "Who: ann\nAuthorization: forged\nX-Org: forged\nx_org: forged\nX.ORG: forged\nX-User: forged\nX-User: forged\n"
		secret := strings.ToUpper("[Bearer " + markedSecret + "]") // as it is, it would be masked
		if got := r.send("GET /paid/", forged+"Whose: acme\nConnection: X-Org, Authorization, X-User\n", ""); got.body != "[user=ann] [acme]"+secret+"map[] false" {
			t.Errorf("with an org: %d %s", got.status, got.body)
		}
		got := r.send("POST /paid/", forged+"Transfer-Encoding: chunked\nTrailer: X-Org, X_user, X-Sum\n", "1\r\na\r\n0\r\nX-Org: forged\r\nX_user: forged\r\nX-Sum: 1\r\n\r\n")
		if got.body != "[user=ann] []"+secret+"map[X-Sum:[1]] false" {
			t.Errorf("with no org, and a trailer: %d %s", got.status, got.body)
		}
	})
}

func TestAnAnswerDoesNotRepeatASecret(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		r := routedRig(t, p, func(w http.ResponseWriter, r *http.Request) {
			secret := r.Header.Get("Authorization")
			switch r.URL.Path {
			case "/paid/leak":
				http.Redirect(w, r, "/login?token="+url.QueryEscape(secret), http.StatusFound)
			case "/paid/moved":
				http.Redirect(w, r, "/paid/leak", http.StatusFound)
			default:
				w.Header().Set("Trailer", "X-Late, X-Sum")
				w.Header().Set("X-Echo", secret)
				w.Header().Set("X-Kept", "1")
				w.WriteHeader(http.StatusEarlyHints)
				fmt.Fprint(w, "ok")
				w.Header().Set("X-Late", secret)
				w.Header().Set("X-Sum", "2")
			}
		})
		r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		for path, status := range map[string]int{"/paid/leak": 502, "/paid/moved": 302, "/paid/echo": 200} {
			got := r.send("GET "+path, "Who: ann\n", "")
			if got.status != status || strings.Contains(fmt.Sprint(got), "MARKED") {
				t.Errorf("%s: %v", path, got)
			}
		}
		if p.front.HTTP2 {
			return
		}
		raw, _ := io.ReadAll(r.dial("GET /paid/echo", "Who: ann\nConnection: close\n", ""))
		if text := string(raw); strings.Contains(text, "MARKED") || strings.Count(text, "X-Kept: 1") != 2 || !strings.Contains(text, "X-Sum: 2") {
			t.Errorf("the early hints, header and trailer are:\n%s", raw)
		}
	})
}

func TestAnIdentityThatAHeaderCannotCarryIsRefused(t *testing.T) {
	address := plain.serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["X-User"]) })
	rules, err := policy.New(policy.Spec{Upstreams: []policy.Upstream{
		{Name: "a", URL: address, Headers: map[string]policy.HeaderValue{"X-User": {Text: "{user}"}}},
	}}, stint.New(stint.Config{}))
	if err != nil {
		t.Fatal(err)
	}
	defer rules.Close()
	signIn := stint.GateFunc(func(ctx context.Context, r *stint.Request) (stint.Ticket, error) {
		r.Identity.User, _ = url.QueryUnescape(r.Query)
		return rules.Admit(ctx, r)
	})
	r := newRig(t, plain, options{gate: signIn}, address)
	for user, want := range map[string]string{"zoë b": "[zoë b]", "a\r\nX-Admin: 1": "UNAUTHENTICATED", "admin ": "UNAUTHENTICATED"} {
		if got := r.send("GET /?"+url.QueryEscape(user), "", ""); !strings.Contains(got.body, want) {
			t.Errorf("%q: %d %s", user, got.status, got.body)
		}
	}
}

func TestACallersCredentialsStayAwayFromAnUpstreamWithASecret(t *testing.T) {
	t.Setenv("LENT", markedSecret)
	names := []string{"Authorization", "Cookie", "X-Api-Key", "X_api_key", "X-Token", "X-Other"}
	address := plain.serve(t, func(w http.ResponseWriter, r *http.Request) {
		for _, name := range names {
			if r.Header.Get(name) == "mine" {
				fmt.Fprint(w, name, " ")
			}
		}
	})
	rules, err := policy.Parse("stint.yaml", fmt.Appendf(nil, `
identity: {headers: {from: 127.0.0.1, user: Who}, api_keys: {header: X-API-Key}, jwt: {header: X-Token, secret: %[2]s}}
upstreams:
  - {name: lent, match: {path: /lent}, url: %[1]q, headers: {X-Secret: {env: LENT}}}
  - {name: ours, match: {path: /ours}, url: %[1]q, headers: {X-Secret: {env: LENT}}, pass_credentials: true}
  - {name: theirs, match: {path: /theirs}, url: %[1]q, pass_credentials: false}
  - {name: plain, url: %[1]q}
`, address, strings.Repeat("s", 32)), stint.New(stint.Config{}))
	if err != nil {
		t.Fatal(err)
	}
	defer rules.Close()
	r := newRig(t, plain, options{gate: rules}, address)
	all := strings.Join(names, " ") + " "
	for path, want := range map[string]string{"/lent": "X-Other ", "/ours": all, "/theirs": "Authorization Cookie X-Other ", "/plain": all} {
		if got := r.send("GET "+path, "Who: ann\n"+strings.Join(names, ": mine\n")+": mine\n", ""); got.body != want {
			t.Errorf("%s was sent %q, want %q", path, got.body, want)
		}
	}
}
