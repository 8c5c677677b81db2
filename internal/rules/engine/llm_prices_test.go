package engine_test

import (
	"bytes"
	"cmp"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stint/stint/policy"
	"github.com/stint/stint/stinthttp"
)

func TestEachTokenHasThePriceOfItsKindAndItsModel(t *testing.T) {
	const (
		writes = `"input_tokens":1000,"cache_creation_input_tokens":5000,"cache_creation":{"ephemeral_1h_input_tokens":2000,"ephemeral_5m_input_tokens":3000}`
		turn   = `{"input_tokens":1000,"model":null,"output_tokens":1000,"type":"message"}`
		advice = `{"cache_creation":{"ephemeral_1h_input_tokens":0},"input_tokens":1000,"model":"large","output_tokens":2000,"type":"advisor_message"}`
		counts = `"usage":{"input_tokens":2000,"output_tokens":2000,"iterations":[` + turn + `,` + advice + `,` + turn + `]}`
	)
	result := func(model string) string {
		return `{"result":{"message":{"model":"` + model + `","usage":{"input_tokens":1000,"output_tokens":1000}}}}` + "\n"
	}
	for name, c := range map[string]struct {
		reply   modelReply
		results string
		want    float64
	}{
		"Anthropic's cache writes": {reply: modelReply{body: `{"model":"small","usage":{` + writes + `,"output_tokens":1000}}`}, want: 0.001 + 0.00375 + 0.004 + 0.005},
		"streamed": {want: 0.01375, reply: sse(`{"message":{"model":"small","usage":{`+writes+`,"output_tokens":1}}}`,
			`{"usage":{"cache_creation_input_tokens":5000,"output_tokens":1000}}`)},
		"with no price of their own": {reply: modelReply{body: `{"model":"large","usage":{` + writes + `,"output_tokens":1000}}`}, want: 0.1375},
		"OpenAI's": {want: 0.011, reply: modelReply{
			body: `{"model":"small","usage":{"input_tokens":5000,"input_tokens_details":{"cache_write_tokens":4000},"output_tokens":1000}}`,
		}},
		"Bedrock's":           {reply: modelReply{body: `{"usage":{"inputTokens":1000,"cacheWriteInputTokens":4000,"outputTokens":1000,"totalTokens":6000}}`}, want: 0.011},
		"an advisor":          {reply: modelReply{body: `{"model":"small",` + counts + `}`}, want: 0.122},
		"an advisor, twice":   {reply: sse(`{"message":{"model":"small",`+counts+`}}`, `{`+counts+`}`), want: 0.122},
		"two models, batched": {reply: modelReply{body: `{"id":"b1","processing_status":"in_progress"}`}, results: result("small") + result("large") + result("small"), want: 0.072},
	} {
		t.Run(name, func(t *testing.T) {
			b := load(t, app+`prices:
  small: {input: 1, cache_write: 1.25, cache_write_1h: 2, output: 5}
  large: {input: 10, output: 50}
  default: {input: 100, output: 100}
rules: {name: tokens, by: user, rate: $100/month, cost: llm, meter: true}`)
			if c.results == "" {
				b.ask(annPosts("/v1/messages", `{"model":"small"}`), c.reply)
			} else {
				b.ask(annPosts("/v1/messages/batches", `{"requests":[{"params":{"max_tokens":5}}]}`), c.reply)
				b.ask(annGets("/v1/messages/batches/b1/results"), modelReply{body: c.results})
			}
			page, err := b.Metered(t.Context(), policy.MeteredQuery{})
			must(t, err)
			if len(page.Rows) != 1 || float64(page.Rows[0].Used) != c.want {
				t.Errorf("the bill is %+v, want %v", page.Rows, c.want)
			}
		})
	}
}

// The prices are whole numbers, so that 1,000 tokens cost as many thousandths.
const fullPrices = app + `prices:
  m:
    input: 1
    cached_input: 0.5
    output: 2
    above: {200k: {input: 3, cached_input: 1, output: 4}, 400k: 10}
    tiers: {flex: 0.25, fast: 6, optimized: 3, priority: {input: 7, cached_input: 2, output: 9, above: {200k: 2}}}
    regions: {us: 1.1}
  media: {input: 1, cached_input: 0.5, cache_write_1h: 3, output: 2, audio_input: 10, cached_audio_input: 4, audio_output: 20, image_input: 5, image_output: 40}
  searcher: {input: 1, output: 2, fees: {call: 0.1, web_search: 0, grounded_call: 0.035}}
  painter: {input: 0, output: 0, fees: {image: 0.04}}
  reader: {input: 0, output: 0, fees: {character: 0.000015}}
  default:
    input: 100
    output: 100
    tiers: {batch: 0.5}
    fees: {web_search: 0.01, file_search: 0.0025, code_interpreter: 0.03, image_generation: 0.2, maps: 0.025}
rules: {name: tokens, by: user, rate: $100/month, cost: llm, meter: true}`

const (
	chatCounts   = `"usage":{"prompt_tokens":1000,"completion_tokens":1000}`
	thousandEach = `"input_tokens":1000,"output_tokens":1000`
	geminiCounts = `"promptTokenCount":1000,"candidatesTokenCount":1000`
	aSearch      = `{"id":"ws","action":{"type":"search","query":"x"},"status":"completed","type":"web_search_call"}`
)

func (b *bench) dollars() float64 {
	page, err := b.Metered(b.t.Context(), policy.MeteredQuery{})
	must(b.t, err)
	if len(page.Rows) == 0 {
		return 0
	}
	return float64(page.Rows[0].Used)
}

func TestWhatTiersMediaAndToolsCost(t *testing.T) {
	whole := func(body string, headers ...string) modelReply { return modelReply{body: body, headers: headers} }
	const (
		chunk = `{"id":"c","model":"m","service_tier":"priority","choices":[`
		steps = `"output":[` + aSearch + `,{"type":"web_search_call","action":{"type":"open_page"}},{"status":"failed","type":"web_search_call"},` + aSearch +
			`,{"type":"file_search_call"},{"type":"code_interpreter_call"},{"type":"code_interpreter_call"},{"type":"image_generation_call"},
			{"type":"function_call","name":"web_search_call"},{"type":"message","content":[{"text":"hi"}]}]`
		added    = `{"type":"response.output_item.added","item":{"type":"web_search_call","status":"in_progress"}}`
		grounded = `"candidates":[{"groundingMetadata":{"webSearchQueries":["a","b","c"]}}],"usageMetadata":{` + geminiCounts + `}}`
	)
	recording, form := fileForm("--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nmedia\r\n", []byte("sound"))
	b := load(t, fullPrices)
	for name, c := range map[string]struct {
		path, request string
		headers       []string
		reply         modelReply
		want          float64
	}{
		"a plain call":        {reply: whole(`{"service_tier":"default",` + chatCounts + `}`), want: 0.003},
		"flex":                {reply: whole(`{"service_tier":"flex",` + chatCounts + `}`), want: 0.00075},
		"priority, streamed":  {reply: sse(chunk+`{"delta":{"content":"a"}}]}`, chunk+`{"delta":{"content":"b"}}]}`, chunk+`],`+chatCounts+`}`), want: 0.016},
		"priority, not given": {request: `{"model":"m","service_tier":"priority"}`, reply: whole(`{"service_tier":"default",` + chatCounts + `}`), want: 0.003},
		"priority, not said":  {request: `{"model":"m","service_tier":"priority"}`, reply: whole(`{` + chatCounts + `}`), want: 0.016},
		"the last word on the tier": {
			reply: sse(`{"response":{"service_tier":"priority"}}`, `{"response":{"service_tier":"flex","usage":{`+thousandEach+`}}}`), want: 0.00075,
		},
		"fast, in one region": {want: 0.0198, reply: sse(
			`{"message":{"usage":{"input_tokens":1000,"output_tokens":1,"service_tier":"standard","speed":"fast","inference_geo":"us"}}}`, `{"usage":{"output_tokens":1000}}`)},
		"Vertex AI's tier":  {reply: whole(`{"usageMetadata":{` + geminiCounts + `,"trafficType":"ON_DEMAND_PRIORITY"}}`), want: 0.016},
		"Gemini's tier":     {reply: whole(`{"usageMetadata":{`+geminiCounts+`}}`, "X-Gemini-Service-Tier", "flex"), want: 0.00075},
		"Bedrock's latency": {reply: awsFrames(`{"usage":{"inputTokens":1000,"outputTokens":1000},"performanceConfig":{"latency":"optimized"}}`), want: 0.009},
		"Bedrock's tier":    {reply: whole(`{"usage":{"inputTokens":1000,"outputTokens":1000},"serviceTier":{"type":"flex"}}`), want: 0.00075},
		"a tier in a tool's arguments": {
			reply: whole(`{"content":[{"input":{"service_tier":"flex","usage":{"service_tier":"flex"}}}],"usage":{` + thousandEach + `}}`), want: 0.003,
		},

		"a prompt of just 200k":    {reply: whole(`{"usage":{"input_tokens":200000,"output_tokens":1000}}`), want: 0.202},
		"a token more, from cache": {reply: whole(`{"usage":{"input_tokens":200000,"cache_read_input_tokens":1,"output_tokens":1000}}`), want: 0.604001},
		"a longer one":             {reply: whole(`{"usage":{"input_tokens":500000,"output_tokens":1000}}`), want: 5.02},
		"long, and flex":           {reply: whole(`{"service_tier":"flex","usage":{"input_tokens":300000,"output_tokens":1000}}`), want: 0.226},
		"long, and priority":       {reply: whole(`{"service_tier":"priority","usage":{"input_tokens":300000,"output_tokens":1000}}`), want: 4.218},
		"iterations, of which one is long": {want: 0.15 + 0.15 + 0.75, reply: whole(
			`{"usage":{"iterations":[{"input_tokens":150000},{"input_tokens":250000},{"input_tokens":150000}]}}`)},

		"sound in a chat": {want: 0.0004 + 0.006 + 0.0006 + 0.014, reply: whole(`{"model":"media","usage":{"prompt_tokens":1000,"completion_tokens":1000,
			"prompt_tokens_details":{"audio_tokens":600},"completion_tokens_details":{"audio_tokens":700}}}`)},
		"Realtime": {want: 0.001 + 0.0005 + 0.02 + 0.004 + 0.005 + 0.02, reply: sse(`{"type":"response.done","response":{"model":"media","usage":{"input_tokens":6000,"output_tokens":1000,` +
			`"input_token_details":{"text_tokens":2000,"audio_tokens":3000,"image_tokens":1000,"cached_tokens":2000,"cached_tokens_details":{"text_tokens":1000,"audio_tokens":1000}},` +
			`"output_token_details":{"audio_tokens":1000}}}}`)},
		"Gemini's modalities": {want: 0.001 + 0.01 + 0.004 + 0.002 + 0.04, reply: whole(`{"modelVersion":"media","usageMetadata":{"promptTokenCount":3000,"cachedContentTokenCount":1000,
			"candidatesTokenCount":2000,"promptTokensDetails":[{"modality":"TEXT","tokenCount":1000},{"tokenCount":2000,"modality":"AUDIO"}],
			"cacheTokensDetails":[{"modality":"AUDIO","tokenCount":1000}],"candidatesTokensDetails":[{"modality":"IMAGE","tokenCount":1000}]}}`)},
		"Gemini's Interactions": {want: 0.01 + 0.002 + 0.02 + 0.025, reply: whole(`{"model":"media","usage":{"total_input_tokens":1000,"total_output_tokens":1000,
			"input_tokens_by_modality":[{"modality":"audio","tokens":1000}],"grounding_tool_count":[{"type":"google_search","count":2},{"count":1,"type":"google_maps"}]}}`)},
		"Bedrock's cache for an hour": {request: `{"model":"media"}`, want: 0.00125 + 0.003, reply: whole(
			`{"usage":{"cacheWriteInputTokens":2000,"cacheDetails":[{"ttl":"1h","inputTokens":1000},{"ttl":"5m","inputTokens":1000}]}}`)},
		"an edited image": {path: "/v1/images/edits", request: `{"model":"media"}`, want: 0.0001 + 0.0045 + 0.04, reply: whole(
			`{"usage":{` + thousandEach + `,"input_tokens_details":{"image_tokens":900,"text_tokens":100}}}`)},
		"images by the piece":        {path: "/v1/images/generations", request: `{"model":"painter","n":3}`, reply: whole(`{"data":[{"url":"u"}]}`), want: 0.12},
		"images that report nothing": {path: "/v1/images/generations", request: `{"model":"media","n":2}`, reply: whole(`{"data":[{"b64_json":"` + strings.Repeat("A", 200) + `"}]}`), want: 0.128008},
		"Imagen":                     {path: "/v1/models/painter:predict", request: `{"parameters":{"sampleCount":2}}`, reply: whole(`{"predictions":[]}`), want: 0.08},
		"a chat that searches":       {request: `{"model":"m","web_search_options":{}}`, reply: whole(`{` + chatCounts + `}`), want: 0.013},
		"a model that searches":      {path: "/v1/chat/completions", request: `{"model":"m-search-preview"}`, reply: whole(`{"model":"m",` + chatCounts + `}`), want: 0.013},
		"speech by the character": {
			path: "/v1/audio/speech", request: `{"model":"reader","speed":1.5,"input":"héllo 世界\u00e9!"}`, reply: modelReply{contentType: "audio/mpeg", body: "x"}, want: 0.00015,
		},
		"speech with its usage": {
			path: "/v1/audio/speech", request: `{"model":"media","stream_format":"sse"}`, reply: sse(`{"type":"speech.audio.done","usage":{` + thousandEach + `}}`), want: 0.021,
		},
		"a transcription": {path: "/v1/audio/transcriptions", request: recording, headers: form, reply: whole(`{"text":"hi","usage":{"type":"tokens",` + thousandEach + `}}`), want: 0.012},

		"OpenAI's tools": {reply: whole(`{` + steps + `,"usage":{` + thousandEach + `}}`), want: 0.2555},
		"streamed, each once": {want: 0.023, reply: sse(added, `{"type":"response.output_item.done","item":`+aSearch+`}`, added, added,
			`{"type":"response.completed","response":{"output":[`+aSearch+`,`+aSearch+`],"usage":{`+thousandEach+`}}}`)},
		"cut after two searches": {reply: sse(added, added, `{"delta":"abc"}`), want: 0.020007},
		"Anthropic's searches, at no discount": {want: 0.03075, reply: sse(`{"message":{"usage":{"input_tokens":1000,"service_tier":"flex"}}}`,
			`{"type":"content_block_start","content_block":{"type":"web_search_tool_result"}}`,
			`{"delta":{"container":{"id":"c"}},"usage":{"output_tokens":1000,"server_tool_use":{"web_search_requests":3}}}`)},
		"Anthropic's container": {reply: whole(`{"container":{"id":"c"},"usage":{` + thousandEach + `}}`), want: 0.033},
		"one that a web tool brings": {
			request: `{"model":"m","tools":[{"type":"web_fetch_20260209"}]}`, reply: whole(`{"container":{"id":"c"},"usage":{` + thousandEach + `}}`), want: 0.003,
		},
		"Gemini's searches":           {reply: sse(`{`+grounded, `{`+grounded), want: 0.033},
		"a fee for the call that did": {reply: whole(`{"modelVersion":"searcher",` + grounded), want: 0.138},
		"a call that fails":           {request: `{"model":"searcher"}`, reply: modelReply{status: 500, body: `{"error":{"message":"x"}}`}},
	} {
		before := b.dollars()
		status, _ := b.ask(annPosts(cmp.Or(c.path, "/v1/responses"), cmp.Or(c.request, `{"model":"m"}`), c.headers...), c.reply)
		if got := b.dollars() - before; status == http.StatusForbidden || math.Abs(got-c.want) > 1e-9 {
			t.Errorf("%s: status %d, and the bill is %.6f; want %v", name, status, got, c.want)
		}
	}
}

func TestEachResultOfABatchHasItsOwnPrice(t *testing.T) {
	result := func(model, usage string) string {
		return `{"result":{"message":{"model":"` + model + `","usage":{"service_tier":"batch",` + usage + `}}}}` + "\n"
	}
	b := load(t, fullPrices)
	b.ask(annPosts("/v1/messages/batches", `{"requests":[{"params":{"max_tokens":5}}]}`), modelReply{body: `{"id":"b1","processing_status":"in_progress"}`})
	b.ask(annGets("/v1/messages/batches/b1/results"), modelReply{body: strings.Repeat(result("m", `"input_tokens":150000`), 4) + // 0.3
		result("m", `"input_tokens":300000`) + // 0.45
		result("m", `"input_tokens":100000,"inference_geo":"us","server_tool_use":{"web_search_requests":2}`) + // 0.075
		strings.Repeat(result("searcher", `"input_tokens":1000`), 2), // 0.201
	})
	equal(t, b.dollars(), 1.026)
}

func TestAJobKeepsTheTierThatItAskedFor(t *testing.T) {
	for stated, want := range map[string]float64{``: 0.026, `"service_tier":"default",`: 0.013} {
		b := load(t, fullPrices)
		b.ask(annPosts("/v1/responses", `{"model":"m","background":true,"max_output_tokens":9,"service_tier":"priority"}`), modelReply{body: queued})
		b.ask(annGets("/v1/responses/resp_1"), modelReply{body: `{"status":"completed",` + stated + `"output":[` + aSearch + `],"usage":{` + thousandEach + `}}`})
		equal(t, b.dollars(), want)
	}
}

func TestAReservationHasTheTierAndTheTools(t *testing.T) {
	const request = `{"model":"m","speed":"fast","max_tokens":1000,"tools":[{"type":"web_search_20250305"}]}`
	b := load(t, fullPrices)
	_, meanwhile := b.ask(annPosts("/v1/messages", request), modelReply{status: 500})
	equal(t, meanwhile, 6*(int64(len(request)+3)/4+2000)+10_000)
}

func TestACallThatAsksForWhatHasNoPriceIsRefused(t *testing.T) {
	const plain = app + `prices: {"m*": {input: 1, output: 2}, default: {input: 1, output: 2}}
rules: {name: tokens, by: user, rate: $100/month, cost: llm}`
	b := load(t, plain)
	answer := func(path, fields string, headers ...string) string {
		w := httptest.NewRecorder()
		provider := func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
			}
		}
		stinthttp.Middleware(b.Policy, stinthttp.Config{})(http.HandlerFunc(provider)).ServeHTTP(w, annPosts(path, `{`+fields+`,"model":"m1"}`, headers...).http())
		if w.Code == http.StatusOK {
			return ""
		}
		equal(t, w.Code, http.StatusForbidden)
		return w.Body.String()
	}
	padding := `"input":"` + strings.Repeat("x", 8<<20) + `",`
	for fields, want := range map[string]string{
		`"service_tier":"priority"`:                                                     `add tiers: {priority: FACTOR} to the price of \"m*\"`,
		`"service_tier":"priority","service_tier":"flex"`:                               "tiers: {priority:",
		`"service_tier":"<b>\n"`:                                                        "tiers: {_b__:",
		`"speed":"fast","inference_geo":"US"`:                                           "tiers: {fast: FACTOR} and regions: {us: FACTOR}",
		`"serviceTier":{"type":"priority"}`:                                             "tiers: {priority:",
		`"tools":[{"type":"web_search_preview"}]`:                                       "fees: {web_search: PRICE}",
		`"web_search_options":{}`:                                                       "web_search",
		`"tools":[{"googleSearch":{}}]`:                                                 "web_search",
		`"tools":[{"type":"code_execution_20250825"}]`:                                  "code_interpreter",
		`"tools":[{"type":"image_generation"}]`:                                         "image_generation",
		`"modalities":["text","audio"]`:                                                 "audio_output",
		`"generationConfig":{"responseModalities":["IMAGE"]}`:                           "image_output",
		`"messages":[{"content":[{"input_audio":{"data":"UklGRg==","format":"wav"}}]}]`: "audio_input",
		`"contents":[{"parts":[{"fileData":{"mimeType":"audio/mp3","fileUri":"u"}}]}]`:  "audio_input",
		padding + `"speed":"fast"`:                                                      `tiers: {fast: FACTOR} to the price of `,

		padding + `"n":1`: "",
		`"service_tier":"auto","speed":null,"inference_geo":"global","modalities":["text"]`: "",
		`"service_tier":"flex"`: "",
		`"metadata":{"video":"dQw4w9WgXcQ","mime_type":"audio/mpeg"},"prompt":{"variables":{"audio":"none"}}`:                 "",
		`"tools":[{"type":"function","name":"web_search","parameters":{"format":"audio/mp3"}},{"type":"web_fetch_20250910"}]`: "",
		`"messages":[{"content":[{"image_url":{"url":"data:image/png;base64,AAAA"}},{"text":"audio/mp3"}]}]`:                  "",
	} {
		if got := answer("/v1/responses", fields); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%.80s: answered %q, want %q", fields, got, want)
		}
	}
	for path, want := range map[string]string{"/v1/images/generations": "image_output", "/v1/audio/speech": "character", "/v1/audio/transcriptions": "audio_input"} {
		contains(t, answer(path, `"n":1`), want)
	}
	contains(t, answer("/model/m1/invoke", `"n":1`, "X-Amzn-Bedrock-Service-Tier", "priority"), "priority")
	status, _ := b.ask(annPosts("/v1/responses", "packed", "Content-Encoding", "zstd"), modelReply{})
	equal(t, status, http.StatusUnsupportedMediaType)
	equal(t, answer("/v1/messages/count_tokens", `"speed":"fast"`), "")

	for _, rule := range []string{"rate: 100M/month", "rate: $100/month, over: shadow"} {
		b.load(strings.Replace(plain, "rate: $100/month", rule, 1))
		equal(t, answer("/v1/messages", `"speed":"fast"`), "")
	}
}

func TestAMissingPriceThatOnlyTheResponseShowsIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	b := newBench(t)
	logged := quiet
	logged.Logger = slog.New(slog.NewTextHandler(&log, nil))
	b.use(logged.Parse("stint.yaml", []byte(fullPrices), b.lim))
	for _, model := range []string{"media", "Media", "an alias"} {
		b.ask(annPosts("/v1/responses", `{"model":"`+model+`"}`), modelReply{body: `{"model":"media","service_tier":"priority",` + chatCounts + `}`})
	}
	equal(t, b.dollars(), 0.006)
	equal(t, strings.Count(log.String(), `add tiers: {priority: FACTOR} to the price of \"media\"`), 1)
}

func TestAMissingPriceThatOnlyTheResponseShowsStopsFurtherSuchCalls(t *testing.T) {
	const (
		plain = app + `prices: {default: {input: 1, output: 2}}
rules: {name: tokens, by: global, rate: $100/month, cost: llm}`
		chat       = `{"model":"m"}`
		prompt     = `{"model":"m","prompt":{"id":"pmpt_1"}}`
		recording  = `{"model":"m","contents":[{"parts":[{"fileData":{"fileUri":"u"}}]}]}`
		background = `{"model":"m","background":true,"max_output_tokens":9}`
		searched   = `{"status":"completed","output":[` + aSearch + `],"usage":{` + thousandEach + `}}`
	)
	for name, c := range map[string]struct {
		request, reply, price string
		refused, admitted     []string
	}{
		"a default tier": {
			chat, `{"model":"m-2027","service_tier":"priority",` + chatCounts + `}`, "tiers: {priority: 2}", []string{chat, prompt, background}, []string{`{"model":"other"}`},
		},
		"a stored prompt's tool": {prompt, searched, "fees: {web_search: 0.01}", []string{prompt}, []string{chat}},
		"a stored recording": {
			recording, `{"usageMetadata":{` + geminiCounts + `,"promptTokensDetails":[{"modality":"AUDIO","tokenCount":9}]}}`, "audio_input: 9", []string{recording}, []string{chat},
		},
		"a job": {background, searched, "fees: {web_search: 0.01}", []string{background}, []string{chat}},
	} {
		t.Run(name, func(t *testing.T) {
			b := load(t, plain)
			expect := func(want int, user, request string) {
				t.Helper()
				w, posted := httptest.NewRecorder(), call{method: "POST", path: "/v1/responses", body: request, user: user}
				stinthttp.Middleware(b.Policy, stinthttp.Config{})(http.NotFoundHandler()).ServeHTTP(w, posted.http())
				missing, _, _ := strings.Cut(c.price, ":")
				if w.Code != want || want == http.StatusForbidden && !strings.Contains(w.Body.String(), "add "+missing) {
					t.Errorf("%s sent %s, and got %d %s", user, request, w.Code, w.Body)
				}
			}
			provider := func(body string) http.Handler {
				return stinthttp.Middleware(b.Policy, stinthttp.Config{})(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Type", "application/json")
					_, _ = io.WriteString(w, body)
				}))
			}
			if first := annPosts("/v1/responses", c.request); c.request == background {
				provider(queued).ServeHTTP(httptest.NewRecorder(), first.http())
				provider(c.reply).ServeHTTP(httptest.NewRecorder(), annGets("/v1/responses/resp_1").http())
			} else {
				provider(c.reply).ServeHTTP(httptest.NewRecorder(), first.http())
			}
			for _, request := range c.refused {
				expect(http.StatusForbidden, "ann", request)
				expect(http.StatusNotFound, "bob", request)
			}
			for _, request := range c.admitted {
				expect(http.StatusNotFound, "ann", request)
			}
			b.load(strings.Replace(plain, "output: 2", "output: 2, "+c.price, 1))
			expect(http.StatusNotFound, "ann", c.request)
		})
	}
}
