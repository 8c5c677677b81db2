package examples_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/testkit"
)

const chunk = `data: {"choices":[{"delta":{"content":" hello"}}],"usage":null}` + "\n\n"

// replies are the ways that the model answers, given the tokens in and out.
var replies = map[string]string{
	"openai":           `{"choices":[{"message":{"content":"hi"}}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`,
	"anthropic":        `{"content":[{"text":"hi"}],"usage":{"input_tokens":%d,"output_tokens":%d}}`,
	"openai-stream":    chunk + chunk + `data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}` + "\n\ndata: [DONE]\n\n",
	"anthropic-stream": `data: {"message":{"usage":{"input_tokens":%d,"output_tokens":1}}}` + "\n\n" + `data: {"delta":{"text":"hi"}}` + "\n\n" + `data: {"usage":{"output_tokens":%d}}` + "\n\n",
}

var styles = []string{"openai", "anthropic", "openai-stream", "anthropic-stream"}

// model stands in for a provider. The query says how to answer.
func model(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	query := r.URL.Query()
	style := query.Get("style")
	in, _ := strconv.Atoi(query.Get("in"))
	out, _ := strconv.Atoi(query.Get("out"))
	w.Header().Set("Content-Type", "text/event-stream")
	switch accepts := r.Header.Get("Accept-Encoding"); {
	case style == "down":
		w.WriteHeader(http.StatusServiceUnavailable)
	case style == "silent" || style == "endless":
		_, _ = io.WriteString(w, strings.Repeat(chunk, out))
		if style == "endless" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	case strings.Contains(accepts, "br"):
		w.Header().Set("Content-Encoding", "br")
		_, _ = io.WriteString(w, "unreadable")
	default:
		if !strings.HasSuffix(style, "stream") {
			w.Header().Set("Content-Type", "application/json")
		}
		var body io.Writer = w
		if accepts == "gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			packer, _ := gzip.NewWriterLevel(w, gzip.HuffmanOnly)
			defer packer.Close()
			body = packer
		}
		reply := replies[style]
		if query.Has("answers") {
			reply = strings.Replace(reply, "{", `{"model":"`+query.Get("answers")+`",`, 1)
		}
		_, _ = fmt.Fprintf(body, reply, in, out)
	}
}

func chat(key, style string, in, out int, accepts string) call {
	return call{
		method: "POST", path: fmt.Sprintf("/v1/chat/completions?style=%s&in=%d&out=%d", style, in, out), token: key,
		body:   fmt.Sprintf(`{"max_tokens":1000,"messages":[{"content":%q}]}`, strings.Repeat("the ", in)),
		header: http.Header{"Accept-Encoding": {accepts}},
	}
}

func (s *stage) apikey(org, plan string) string {
	out, err := exec.Command(testkit.Binary(s.t), "apikey", "--file", filepath.Join(s.dir, "keys", "llm.yaml"), "--org", org, "--plan", plan).Output()
	check(s.t, err)
	return strings.TrimSpace(string(out))
}

// mockProviders puts the stage's upstream in place of both providers.
func (s *stage) mockProviders() {
	s.edit("https://api.anthropic.com", s.upstream)
	s.edit("https://api.openai.com", s.upstream)
	s.env = append(s.env, "ANTHROPIC_API_KEY=anthropic-secret", "OPENAI_API_KEY=openai-secret")
}

// priceByTheToken makes each token cost a millionth.
func (s *stage) priceByTheToken() {
	s.edit("input: 15\n    cache_write: 18.75\n    cache_write_1h: 30\n    output: 75", "input: 1\n    output: 1")
}

// bill returns a check that the budget of a key on the batch plan has fallen by
// so many millionths since the last. It reads the budget with a call that fails, and so is refunded.
func bill(g *gateway, key string) func(what string, want int) {
	probe := chat(key, "down", 0, 0, "identity")
	left := func() int {
		money, err := strconv.ParseFloat(g.send(probe).header.Get("X-RateLimit-Remaining"), 64)
		check(g.t, err)
		return int(math.Round(money * 1e6))
	}
	before := left()
	return func(what string, want int) {
		g.t.Helper()
		for start := time.Now(); ; time.Sleep(10 * time.Millisecond) { // settling follows the response
			if got := before - left(); got == want {
				break
			} else if time.Since(start) > 10*time.Second {
				g.t.Fatalf("%s: charged %d, want %d\n%s", what, got, want, g.Output())
			}
		}
		before -= want
	}
}

func TestLLM(t *testing.T) {
	onBothStores(t, "llm.yaml", model, func(t *testing.T, s *stage) {
		small, large := s.apikey("small", ""), s.apikey("large", "")
		s.mockProviders()
		s.priceByTheToken()
		g := s.serve()
		if a := g.send(chat("stint_guess", "openai", 1, 1, "")); a.status != http.StatusUnauthorized {
			t.Errorf("a caller with no key got %d", a.status)
		}

		// Requests and tokens are limited together.
		g.admits(60, 60, "requests", same(chat(small, "openai", 10, 10, "")))
		g.admits(4, 4.5, "tokens", same(chat(large, "openai", 19_000, 1000, "")))

		// A new key works with no restart.
		key := s.apikey("lab", "batch")
		testkit.Eventually(t, "the new key", func() bool { return g.send(chat(key, "down", 0, 0, "")).status != http.StatusUnauthorized })
		charged := bill(g, key)
		for _, style := range styles {
			for _, accepts := range []string{"identity", "gzip", "br, gzip", "br"} {
				g.send(chat(key, style, 200, 3000, accepts))
				charged(style+" as "+accepts, 3200)
			}
		}

		// To ask for no usage, or to hang up, costs more than the 200 + 300 tokens used.
		silent := chat(key, "silent", 200, 300, "identity")
		estimate := (len(silent.body)+2)/3 + 300*len(" hello")/3
		g.send(silent)
		charged("no usage", estimate)

		response, err := g.open(t.Context(), chat(key, "endless", 200, 300, "identity"))
		check(t, err)
		_, err = io.ReadFull(response.Body, make([]byte, 300*len(chunk))) // the stream is not held back
		check(t, err)
		check(t, response.Body.Close())
		charged("hanging up", estimate)

		s.stopAndFind(g, key)
	})
}
