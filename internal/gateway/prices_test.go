package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stint/stint/internal/gateway/guard"
	"github.com/stint/stint/internal/rules/engine"
)

const tieredBudget = `prices: {default: {input: 2, output: 10, above: {10k: 3}, tiers: {batch: 0.5}, fees: {call: 0.001, file_search: 0.002}}}
rules: {name: budget, by: org, rate: $1/month, cost: llm}`

func TestABatchAtOpenAIIsPricedByItsFile(t *testing.T) {
	line := func(fields string) string {
		return `{"url":"/v1/responses","body":{"max_output_tokens":1,` + fields + `}}` + "\n"
	}
	short := strings.Repeat(line(`"input":"hi"`), 9)
	for name, c := range map[string]struct {
		file   string
		status int
		want   int64
	}{
		"short prompts that add up to a long one": {short + line(`"input":"hi"`), 200, 10_000 + 25_000},
		"a long prompt":        {short + line(`"input":"`+strings.Repeat("the ", 11_000)+`"`), 200, 10_000 + 75_000},
		"a tool with no price": {short + line(`"tools":[{"type":"web_search"}]`), 403, 0},
		"a tool with no cap":   {short + line(`"tools":[{"type":"file_search"}]`), 403, 0},
		"a tool with a cap":    {short + line(`"tools":[{"type":"file_search"}],"max_tool_calls":3`), 200, 10_000 + 25_000 + 6000},
	} {
		t.Run(name, func(t *testing.T) {
			r := newProviderRig(t, plain, tieredBudget, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, map[string]string{
					"/v1/files/f/content": c.file,
					"/v1/batches":         `{"id":"b1","status":"validating"}`,
					"/v1/batches/b1":      `{"id":"b1","status":"completed","usage":{"input_tokens":20000,"output_tokens":1000}}`,
				}[r.URL.Path])
			})
			engine.Of(r.policy).AskThrough(r.gateway.Provider(guard.Of(r.policy)))
			if got := r.post("/v1/batches", signedIn, `{"input_file_id":"f"}`); got.status != c.status {
				t.Fatalf("got %d %s", got.status, got.body)
			}
			if <-r.settled; c.status == 200 {
				r.send("GET /v1/batches/b1", signedIn, "")
				<-r.settled
			}
			r.expectUsed("budget", 1_000_000, c.want)
		})
	}
}

func TestATierCannotHideAtTheEndOfALargeRequest(t *testing.T) {
	var whole atomic.Bool
	r := newProviderRig(t, plain, tieredBudget, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		whole.Store(err == nil)
	})
	got := r.post("/v1/responses", signedIn, `{"images":["`+strings.Repeat("A", 9<<20)+`"],"service_tier":"priority"}`)
	if <-r.settled; got.status != http.StatusForbidden || !strings.Contains(got.body, "priority") || whole.Load() {
		t.Errorf("got %d %s; the provider had the whole request: %t", got.status, got.body, whole.Load())
	}
	r.expectUsed("budget", 1_000_000, 0)
}

func TestABlockSaysThatTheBodyWasTooLargeToCheck(t *testing.T) {
	r := newProviderRig(t, plain, "body_limit: 1KiB\nblock: {json: {model: large}}", func(http.ResponseWriter, *http.Request) {})
	for body, says := range map[string]bool{`{"model":"large"}`: false, `{"model":"small","input":"` + strings.Repeat("a", 2000) + `"}`: true} {
		if got := r.post("/v1/responses", signedIn, body); got.status != http.StatusForbidden || strings.Contains(got.body, "limit of 1024 bytes") != says {
			t.Errorf("%.20s: got %d %s", body, got.status, got.body)
		}
	}
}
