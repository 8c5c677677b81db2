package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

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

// The gateway asks about a job before it lets a caller delete that, which spares these tests the wait for its next poll.
func TestAMixedBatchPaysForEachCallAtItsOwnPrice(t *testing.T) {
	const (
		sums    = `,"usage":{"input_tokens":20000,"output_tokens":1000}`
		search  = `{"type":"file_search_call","status":"completed"},`
		fees    = 10 * 1000
		exact   = fees + 2000 + (9000*2+900*10)/2 + 3*(11_000*2+100*10)/2
		dearest = fees + 3*2000 + 3*(20_000*2+1000*10)/2
	)
	result := func(input int, steps string) string {
		return fmt.Sprintf(`{"id":"r","response":{"status_code":200,"body":{"status":"completed","model":"m","service_tier":"default",`+
			`"output":[%s{"type":"message","content":[{"text":"hi"}]}],"usage":{"input_tokens":%d,"output_tokens":100}}},"error":null}`+"\n", steps, input)
	}
	calls := strings.Repeat(`{"body":{"max_output_tokens":1,"input":"hi"}}`+"\n", 9) +
		`{"body":{"max_output_tokens":1,"tools":[{"type":"file_search"}],"max_tool_calls":3,"input":"` + strings.Repeat("the ", 11_000) + `"}}` + "\n"
	short := strings.Repeat(result(1000, ""), 9)
	for name, c := range map[string]struct {
		usage, results string
		failures       []int // of the first fetches of the results
		want           int64
	}{
		"with its results":          {sums, short + result(11_000, search), nil, exact},
		"that reports no sums":      {"", short + result(11_000, search), nil, exact},
		"after the provider failed": {sums, short + result(11_000, search), []int{503}, exact},
		"whose results are deleted": {sums, "", []int{404}, dearest},
		"whose results lack a call": {sums, short, nil, dearest},
	} {
		t.Run(name, func(t *testing.T) {
			var fetches atomic.Int64
			r := newProviderRig(t, plain, tieredBudget, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				if r.URL.Path == "/v1/files/out/content" {
					w.Header().Set("Content-Type", "application/octet-stream")
					if n := int(fetches.Add(1)); n <= len(c.failures) {
						w.WriteHeader(c.failures[n-1])
					}
				}
				fmt.Fprint(w, map[string]string{
					"/v1/files/in/content":  calls,
					"/v1/files/out/content": c.results,
					"/v1/batches":           `{"id":"b1","status":"validating"}`,
					"/v1/batches/b1":        `{"id":"b1","status":"completed","output_file_id":"out"` + c.usage + `}`,
				}[r.URL.Path])
			})
			engine.Of(r.policy).AskThrough(r.gateway.Provider(guard.Of(r.policy)))
			r.post("/v1/batches", signedIn, `{"input_file_id":"in"}`)
			<-r.settled
			for _, line := range []string{"GET /v1/batches/b1", "DELETE /v1/batches/b1", "DELETE /v1/batches/b1"} {
				r.send(line, signedIn, "")
				<-r.settled
			}
			r.expectUsed("budget", 1_000_000, c.want)
		})
	}
}

func TestABatchOfOrdinaryCallsIsSettledFromItsSums(t *testing.T) {
	r := newProviderRig(t, plain, tieredBudget, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, map[string]string{
			"/v1/files/in/content": strings.Repeat(`{"body":{"input":"hi"}}`+"\n", 10),
			"/v1/batches":          `{"id":"b1","status":"validating"}`,
			"/v1/batches/b1":       `{"id":"b1","status":"completed","output_file_id":"out","usage":{"input_tokens":20000,"output_tokens":1000}}`,
		}[r.URL.Path])
	})
	engine.Of(r.policy).AskThrough(r.gateway.Provider(guard.Of(r.policy)))
	r.post("/v1/batches", signedIn, `{"input_file_id":"in"}`)
	<-r.settled
	r.send("GET /v1/batches/b1", signedIn, "")
	<-r.settled
	r.expectUsed("budget", 1_000_000, 10_000+25_000)
}

// A tidy script deletes a batch's results as soon as it has them, which is before the gateway's next poll.
func TestABatchIsItemizedBeforeItsResultsAreDeleted(t *testing.T) {
	var deleted atomic.Bool
	var failures atomic.Int64
	r := newSharingRig(t, plain, "[file-in]", monthlyTokens, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch results := r.URL.Path == "/v1/files/file-out/content"; {
		case r.Method == http.MethodDelete:
			deleted.Store(true)
		case results && deleted.Load():
			w.WriteHeader(http.StatusNotFound)
		case results && failures.Add(1) == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, map[string]string{
			"/v1/files/file-in/content":  `{"body":{"input":"hi"}}` + "\n",
			"/v1/files/file-out/content": `{"response":{"body":{"usage":{"input_tokens":10,"output_tokens":40000}}}}` + "\n",
			"/v1/batches":                `{"id":"batch_1","status":"validating"}`,
			"/v1/batches/batch_1":        `{"id":"batch_1","status":"completed","output_file_id":"file-out"}`,
		}[r.URL.Path])
	})
	engine.Of(r.policy).AskThrough(r.gateway.Provider(guard.Of(r.policy)))
	started := r.post("/v1/batches", signedIn, `{"input_file_id":"file-in"}`)
	<-r.settled
	ended := r.send("GET /v1/batches/"+gjson.Get(started.body, "id").Str, signedIn, "")
	<-r.settled
	for _, want := range []int{http.StatusConflict, http.StatusOK} {
		if got := r.send("DELETE /v1/files/"+gjson.Get(ended.body, "output_file_id").Str, signedIn, ""); got.status != want {
			t.Errorf("want %d, got %v", want, got)
		}
		<-r.settled
	}
	r.expectUsed("tokens", 1_000_000, 40_010)
}
