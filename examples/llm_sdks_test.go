package examples_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/stint/stint/internal/testing/testkit"
)

// runNode runs a script in the sdks folder, with the packages that it pins.
func runNode(t *testing.T, args ...string) (output string) {
	t.Helper()
	if _, err := os.Stat("sdks/node_modules"); err != nil && os.Getenv("STINT_TEST_ALL") == "" {
		t.Skip(`needs "npm ci" in examples/sdks, which "make test" runs`)
	}
	for _, script := range []string{"sdks/story.js", "sdks/teams.js"} {
		_, err := os.ReadFile(script) // so that Go's test cache sees it change
		check(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second) // an SDK that waits for a budget would never end
	defer cancel()
	cmd := exec.CommandContext(ctx, testkit.Program(t, "node"), args...)
	cmd.Dir = "sdks"
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s%s", err, out, &complaints)
	}
	return string(out)
}

func TestTheSDKStoryIsTyped(t *testing.T) {
	t.Parallel()
	runNode(t, "node_modules/typescript/bin/tsc")
}

// An sdkCall is what the mock provider reads of a request. Its prompt is the number of output tokens to use.
type sdkCall struct {
	Model, Input string
	Messages     []struct{ Content string }
	Stream       bool
	Options      map[string]bool `json:"stream_options"`
}

// strictProvider answers as OpenAI and Anthropic do, and wants its own key and no team's.
func strictProvider(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key, want := r.Header.Get("Authorization")+r.Header.Get("X-Api-Key"), "Bearer openai-secret"
		if r.URL.Path == "/v1/messages" {
			want = "anthropic-secret"
		}
		if key != want || strings.Contains(fmt.Sprint(r.URL, r.Header), "stint_") {
			t.Errorf("the provider was sent %s %v", r.URL, r.Header)
		}
		w.Header().Set("X-Ratelimit-Remaining-Tokens", "shared-figure")
		w.Header().Set("Anthropic-Ratelimit-Output-Tokens-Remaining", "shared-figure")
		w.Header().Set("X-Debug-Key", key)
		var c sdkCall
		switch {
		case r.URL.Path == "/v1/responses":
			answerSocket(w, r)
		case json.NewDecoder(r.Body).Decode(&c) != nil || c.Messages[0].Content == "quote the key":
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":{"message":"Incorrect API key: %s"}}`, key)
		default:
			answerSDK(w, r.URL.Path == "/v1/messages", &c)
		}
	}
}

func answerSDK(w http.ResponseWriter, anthropic bool, c *sdkCall) {
	fill := strings.NewReplacer("MODEL", c.Model, "OUTPUT", c.Messages[0].Content)
	event := func(kind, members string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, members)
	}
	const usage = `"usage":{"prompt_tokens":0,"completion_tokens":OUTPUT}`
	contentType, body := "text/event-stream", `data: {"model":"MODEL","choices":[{"index":0,"delta":{"content":"hello"}}]}`+"\n\n"
	switch {
	case !c.Stream && anthropic:
		contentType, body = "application/json", `{"model":"MODEL","content":[{"type":"text","text":"hello"}],"usage":{"input_tokens":0,"output_tokens":OUTPUT}}`
	case !c.Stream:
		contentType, body = "application/json", `{"model":"MODEL","choices":[{"message":{"content":"hello"}}],`+usage+"}"
	case anthropic:
		body = event("message_start", `,"message":{"model":"MODEL","role":"assistant","content":[],"usage":{"input_tokens":0,"output_tokens":1}}`) +
			event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`) +
			event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"hello"}`) +
			event("content_block_stop", `,"index":0`) +
			event("message_delta", `,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":OUTPUT}`) + event("message_stop", "")
	case c.Options["include_usage"]:
		body += `data: {"model":"MODEL","choices":[],` + usage + "}\n\n"
		fallthrough
	default:
		body += "data: [DONE]\n\n"
	}
	w.Header().Set("Content-Type", contentType)
	fmt.Fprint(w, fill.Replace(body))
}

func answerSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // it may be closed already
	for c := new(sdkCall); err == nil && wsjson.Read(r.Context(), conn, c) == nil; {
		err = conn.Write(r.Context(), websocket.MessageText,
			fmt.Appendf(nil, `{"type":"response.completed","response":{"model":%q,"usage":{"input_tokens":0,"output_tokens":%s}}}`, c.Model, c.Input))
	}
}

func TestLLMWithTheOfficialSDKs(t *testing.T) {
	t.Parallel()
	testkit.Binary(t) // built before the stage looks at the clock
	onBothStores(t, "llm.yaml", strictProvider(t), playSDKs)
}

func playSDKs(t *testing.T, s *stage) {
	s.mockProviders()
	small, chat, socket := s.apikey("small", ""), s.apikey("chat", "batch"), s.apikey("socket", "batch")
	g := s.serveNode("state", "--admin", testkit.FreeAddr(t))
	runNode(t, "story.js", g.url, small, chat, socket, "-secret")

	// Two million tokens at $0.60 and 701 million at $15, and four times 40 million at $75.
	testkit.Eventually(t, "the teams' bills", func() bool {
		out, err := exec.Command(testkit.Binary(t), "usage", "--state-dir", filepath.Join(s.dir, "state"), "--csv", "--period", "current").Output()
		check(t, err)
		return regexp.MustCompile(`(?ms)^chat,[^\n]*,10516\.2,.*^socket,[^\n]*,12000,`).Match(out)
	})
	s.stopAndFind(g, "openai-secret")
}
