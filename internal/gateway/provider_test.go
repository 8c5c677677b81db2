package gateway

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/policytest"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/stinthttp"
)

const (
	teamKey  = "stint_0123456789abcdefghij"
	signedIn = "Authorization: Bearer " + teamKey + "\n"
	rivalKey = "stint_rival_0123456789abcd"
	asRival  = "Authorization: Bearer " + rivalKey + "\n"
)

// A providerRig has a provider behind it that is lent a secret. Its clock stands still.
type providerRig struct {
	*rig
	policy  *policy.Policy
	dir     string
	settled outcomes // hears of each request after the policy has
}

// newProviderRig takes any path and ID, so that tests of other things can make them up.
func newProviderRig(t *testing.T, p pair, rules string, provider http.HandlerFunc) providerRig {
	t.Helper()
	return newSharingRig(t, p, "all", rules, provider)
}

func newSharingRig(t *testing.T, p pair, shared, rules string, provider http.HandlerFunc) providerRig {
	t.Helper()
	dir := t.TempDir()
	keys := fmt.Sprintf("- {name: ci, org: acme, hash: \"sha256:%x\"}\n", sha256.Sum256([]byte(teamKey)))
	keys += fmt.Sprintf("- {name: rival, org: rival, hash: \"sha256:%x\"}\n", sha256.Sum256([]byte(rivalKey)))
	for name, text := range map[string]string{"secret": markedSecret, "keys.yaml": keys} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	address := p.serve(t, provider)
	store := stint.NewMemoryStore(stint.MemoryConfig{Clock: func() time.Time { return time.Date(2030, 1, 20, 12, 0, 0, 0, time.UTC) }})
	gate, err := policy.Parse(filepath.Join(dir, "stint.yaml"), fmt.Appendf(nil, `
identity: {api_keys: {header: Authorization, file: keys.yaml}}
upstreams: [{name: provider, url: %q, shared: %s, headers: {X-Secret: {file: secret}}}]
%s`, address, shared, rules), stint.New(stint.Config{Store: store}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = gate.Close() })
	ended := make(outcomes, 100)
	first := stint.GateFunc(func(context.Context, *stint.Request) (stint.Ticket, error) {
		return stint.Ticket{Decision: stint.Decision{Allowed: true}, Hold: ended}, nil
	})
	return providerRig{newRig(t, p, options{gate: stint.Chain(first, gate)}, address), gate, dir, ended}
}

func (r providerRig) post(path, header, body string) reply {
	r.t.Helper()
	return r.send("POST "+path, fmt.Sprintf("%sContent-Type: application/json\nContent-Length: %d\n", header, len(body)), body)
}

// uses answers with this many tokens, and with figures of its own.
func uses(tokens int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for _, name := range []string{
			"x-ratelimit-remaining-tokens", "x-ratelimit-limit-requests", "x-ratelimit-remaining-project-tokens", "x-ratelimit-remaining",
			"anthropic-ratelimit-tokens-remaining", "anthropic-ratelimit-input-tokens-limit", "anthropic-priority-input-tokens-limit",
		} {
			w.Header().Set(name, "-777")
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"usage":{"prompt_tokens":%d,"completion_tokens":1}}`, tokens-1)
	}
}

func TestACallerGetsItsOwnFiguresInTheProvidersHeaders(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		r := newProviderRig(t, p, `rules:
  - {name: requests, by: org, rate: 60/min}
  - {name: at-once, by: org, concurrency: 5}
  - {name: tokens, by: org, rate: 6000/min, cost: llm}
  - {name: budget, by: org, rate: 1M/month, cost: llm}
  - {name: trial, by: org, rate: 10/min, cost: llm, over: shadow}`, uses(1000))
		const body = `{"max_tokens":95  }` // with its 19 bytes, it reserves 100
		for _, c := range []struct {
			header string
			want   map[string]string
		}{
			{signedIn, map[string]string{
				"x-ratelimit-limit-requests": "60", "x-ratelimit-remaining-requests": "59", "x-ratelimit-reset-requests": "1s",
				"x-ratelimit-limit-tokens": "6000", "x-ratelimit-remaining-tokens": "5900", "x-ratelimit-reset-tokens": "1s",
			}},
			{"X-Api-Key: " + teamKey + "\nAnthropic-Version: 2023-06-01\n", map[string]string{
				"anthropic-ratelimit-requests-limit": "60", "anthropic-ratelimit-requests-remaining": "58", "x-ratelimit-remaining-tokens": "",
				"anthropic-ratelimit-tokens-remaining": "4900", "anthropic-ratelimit-tokens-reset": "2030-01-20T12:00:11Z",
			}},
		} {
			got := r.post("/v1/chat/completions", c.header, body)
			for name, want := range c.want {
				if value := strings.Join(got.header.Values(name), ","); value != want {
					t.Errorf("%s is %q, want %q", name, value, want)
				}
			}
			if strings.Contains(fmt.Sprint(got.header), "-777") {
				t.Errorf("the provider's figures are in %v", got.header)
			}
		}
	})
}

func TestARefusalSaysWhetherToRetry(t *testing.T) {
	for _, c := range []struct{ rules, shouldRetry, message string }{
		{"{name: budget, by: org, rate: 1000/day, cost: llm}", "false", `The limit \"budget\" has too little left for this call. Try again at 2030-01-21 00:00:00 UTC.`},
		{"{name: tokens, by: org, rate: 1000/min, cost: llm}", "", "Try again in 60 s."},
		{"{name: requests, by: org, rate: 1/60s}", "", "Try again in 60 seconds."},
		{"{name: requests, by: org, rate: 1/61s}", "false", "Try again in 61 seconds."},
		{"{name: requests, by: org, rate: 0/min}", "false", "Too many requests."},
	} {
		r := newProviderRig(t, plain, "rules: ["+c.rules+"]", uses(1000))
		r.post("/v1/chat/completions", signedIn, `{"max_tokens":1000}`)
		got := r.post("/v1/chat/completions", signedIn, `{"max_tokens":1000}`)
		if got.status != http.StatusTooManyRequests || got.header.Get("X-Should-Retry") != c.shouldRetry || !strings.Contains(got.body, c.message) {
			t.Errorf("%s: %v", c.rules, got)
		}
	}
}

func TestATeamsKeyIsTakenWhereEachSDKSendsIt(t *testing.T) {
	r := newProviderRig(t, plain, "rules: [{name: tokens, by: org, rate: 1M/min, cost: llm}]", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, strings.Contains(fmt.Sprint(r.Header), teamKey), r.Header["Sec-Websocket-Protocol"])
	})
	for header, want := range map[string]string{
		"Authorization: Bearer %s\n": "false []", "x-api-key: %s\n": "false []", "api-key: %s\n": "false []", "x-goog-api-key: %s\n": "false []",
		"Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.%s, beta\n": "false [realtime, beta]",
	} {
		if got := r.post("/", fmt.Sprintf(header, teamKey), "{}"); got.body != want {
			t.Errorf("%q: %v", header, got)
		}
		if got := r.post("/", fmt.Sprintf(header, "stint_wrong_0123456789"), "{}"); got.status != http.StatusUnauthorized || got.header.Get("X-Should-Retry") != "false" {
			t.Errorf("%q with a bad key: %v", header, got)
		}
	}
	if got := r.post("/", "", "{}"); got.status != http.StatusUnauthorized {
		t.Errorf("with no key: %v", got)
	}
}

func TestATeamsKeyInTheQueryStaysWithStint(t *testing.T) {
	r := newProviderRig(t, plain, dailyTokens, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	for _, c := range []struct{ query, header, want string }{
		{"?key=" + teamKey, "", "/live"},
		{"?alt=sse&key=" + teamKey + "&a=%20", "X-Goog-Api-Key: " + teamKey + "\n", "/live?alt=sse&a=%20"},
		{"?key=of-another-shape", signedIn + "X-Goog-Api-Key: of-another-shape\n", "/live"},
		{"?key=colour&key=", signedIn, "/live?key=colour&key="},
	} {
		if got := r.post("/live"+c.query, c.header, "{}"); got.body != c.want {
			t.Errorf("%s: %v, want %s", c.query, got, c.want)
		}
	}
}

// With a provider's short-lived key, a caller would reach the model without Stint.
func TestACallerIsNotGivenAWayAroundTheGateway(t *testing.T) {
	r := newProviderRig(t, plain, "rules: [{name: tokens, by: org, rate: 1M/day, cost: llm}]", uses(2))
	for path, want := range map[string]int{
		"/v1/realtime/translations/client_secrets": 403, "/openai/realtimeapi/sessions": 403, "/v1/Realtime//x/../client%5Fsecrets": 403,
		"/v1/realtime/calls/rtc_1/hangup": 200, "/app/sessions": 200,
	} {
		if got := r.post(path, signedIn, "{}"); got.status != want {
			t.Errorf("%s got %d", path, got.status)
		}
	}
}

func TestAMatchOnTheModelReadsAPromptWithAnImage(t *testing.T) {
	image := strings.Repeat("A", 1500<<10)
	for _, rules := range []string{"", "rules: [{name: tokens, by: org, rate: 1M/min, cost: llm}]"} {
		r := newProviderRig(t, plain, "block: {json: {model: gpt-4o}}\n"+rules, uses(10))
		for model, want := range map[string]int{"gpt-4o-mini": 200, "gpt-4o": 403} {
			body := `{"messages":[{"content":[{"image_url":{"url":"data:image/png;base64,` + image + `"}}]}],"model":"` + model + `"}`
			if got := r.post("/v1/chat/completions", signedIn, body); got.status != want {
				t.Errorf("%s under %q: %v", model, rules, got)
			}
		}
	}
}

func TestAnAnswerDoesNotQuoteTheProvidersKey(t *testing.T) {
	long := strings.Repeat("x", 100<<10)
	eachPair(t, func(t *testing.T, p pair) {
		r := newProviderRig(t, p, "", func(w http.ResponseWriter, r *http.Request) {
			var body io.Writer = w
			switch r.URL.Path {
			case "/packed":
				w.Header().Set("Content-Encoding", "gzip")
				packer := gzip.NewWriter(w)
				defer packer.Close()
				body = packer
			case "/brotli":
				w.Header().Set("Content-Encoding", "br")
			case "/long":
				fmt.Fprint(body, long)
			default:
				w.WriteHeader(http.StatusUnauthorized)
			}
			secret := r.Header.Get("X-Secret")
			fmt.Fprint(body, r.Header.Get("Accept-Encoding"), " ", secret[:6])
			_ = http.NewResponseController(w).Flush()
			fmt.Fprint(body, secret[6:], " ", secret[:6])
		})
		redacted := "identity (secret)" + strings.Repeat("*", len(markedSecret)-8) + " " + markedSecret[:6]
		for path, want := range map[string]string{"/error": redacted, "/packed": redacted, "/long": long + redacted} {
			if got := r.post(path, signedIn+"Accept-Encoding: br\n", ""); got.body != want {
				t.Errorf("%s: %d %.100q", path, got.status, got.body)
			}
		}
		if got := r.post("/brotli", signedIn, ""); got.status != http.StatusBadGateway {
			t.Errorf("an answer that cannot be searched: %v", got)
		}
	})
}

func TestACallerWithNoKeyIsRefusedBeforeItsBodyIsRead(t *testing.T) {
	r := newProviderRig(t, plain, "rules: [{name: tokens, by: org, rate: 0/min, cost: llm, plans: {paid: 1M/min}}]", uses(1))
	if got := r.send("POST /v1/chat/completions", "Content-Length: 1000000\n", "{"); got.status != http.StatusUnauthorized {
		t.Errorf("got %v", got)
	}
}

func TestTheMiddlewareGivesTheCallersFiguresToo(t *testing.T) {
	gate := policytest.Load(t, "rules: [{name: tokens, by: ip, rate: 6000/day, cost: llm}]")
	w := httptest.NewRecorder()
	stinthttp.Middleware(gate, stinthttp.Config{})(uses(1)).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"max_tokens":95  }`)))
	if h := w.Header(); h.Get("X-Ratelimit-Remaining-Tokens") != "5900" || h.Get("Anthropic-Ratelimit-Tokens-Remaining") != "" {
		t.Errorf("got %v", h)
	}
}
