package llmusage

import (
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/fakerequest"
)

func sse(events ...string) string {
	return "data: " + strings.Join(events, "\r\n\r\ndata: ") + "\r\n\r\n"
}

// awsFrame has checksums that would confuse a reader of JSON.
func awsFrame(headers, payload string) string {
	prelude := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
	return string(binary.BigEndian.AppendUint32(prelude, uint32(len(headers)))) + `{"{"` + headers + payload + `"{"{`
}

func awsEvent(payload string) string { return awsFrame("\x0b:event-type\x07\x00\x05chunk", payload) }

func awsChunk(event string) string {
	encoded := strings.ReplaceAll(base64.StdEncoding.EncodeToString([]byte(event)), "/", `\/`)
	return awsEvent(`{"bytes":"` + encoded + `","p":"abcd"}`)
}

const geminiText = `"candidates":[{"content":{"parts":[{"text":"hello"}]}}]`

// Each reports 10 of input, 200 from a cache and 3,000 of output, unless it wants something else.
var dialectReplies = map[string]struct {
	contentType, body string
	header            http.Header
	want              Usage
}{
	"OpenAI chat":   {body: `{"model":"m","usage":{"prompt_tokens":210,"completion_tokens":3000,"total_tokens":3210,"prompt_tokens_details":{"cached_tokens":200},"completion_tokens_details":{"reasoning_tokens":9}}}`},
	"DeepSeek":      {body: `{"model":"m","usage":{"prompt_tokens":210,"completion_tokens":3000,"prompt_cache_hit_tokens":200,"prompt_tokens_details":{"cached_tokens":200}}}`},
	"two spellings": {body: `{"model":"m","usage":{"prompt_tokens":210,"completion_tokens":3000,"cache_read_input_tokens":200,"cache_creation_input_tokens":4}}`},
	"reasoning in the total alone": {
		body: `{"model":"m","usage":{"prompt_tokens":210,"completion_tokens":7,"total_tokens":3210,"prompt_tokens_details":{"cached_tokens":200}}}`,
	},
	"Moonshot":   {contentType: eventsType, body: sse(`{"model":"m","choices":[{"usage":{"prompt_tokens":210,"completion_tokens":3000,"cached_tokens":200}}]}`)},
	"Cloudflare": {body: `{"result":{"response":"hi","usage":{"prompt_tokens":10,"completion_tokens":3000}}}`, want: Usage{Input: 10, Output: 3000}},
	"Groq":       {contentType: eventsType, body: sse(`{"model":"m","x_groq":{"usage":{"prompt_tokens":210,"completion_tokens":3000,"prompt_tokens_details":{"cached_tokens":200}}}}`)},
	"Responses": {contentType: eventsType, body: sse(`{"delta":"hi"}`,
		`{"response":{"model":"m","usage":{"input_tokens":210,"input_tokens_details":{"cached_tokens":200},"output_tokens":3000,"total_tokens":3210}}}`)},
	"Realtime": {body: `{"type":"response.done","response":{"model":"m","usage":{"input_tokens":210,"output_tokens":3000,
		"input_token_details":{"cached_tokens":200,"cached_tokens_details":{"text_tokens":200}}}}}`},
	"an embedding's total": {body: `{"data":[{"embedding":[1,2]}],"usage":{"total_tokens":10}}`, want: Usage{Input: 10}},
	"an image": {
		body: `{"data":[{"b64_json":"` + strings.Repeat("A", 9000) + `"}],"usage":{"input_tokens":10,"output_tokens":3000}}`, want: Usage{Input: 10, Output: 3000},
	},
	"Anthropic": {contentType: eventsType, want: Usage{Model: "m", Input: 6, CacheWrite: 4, CachedInput: 200, Output: 3000}, body: sse(
		`{"message":{"model":"m","usage":{"input_tokens":6,"cache_creation_input_tokens":4,"cache_read_input_tokens":200,"output_tokens":1}}}`,
		`{"delta":{"text":"hi"}}`, `{"usage":{"input_tokens":null,"output_tokens":3000}}`)},
	"Anthropic's iterations": {contentType: eventsType, body: sse(
		`{"message":{"model":"m","usage":{"input_tokens":4,"output_tokens":1,"iterations":[{"input_tokens":6,"output_tokens":1000}]}}}`,
		`{"usage":{"output_tokens":2000,"iterations":[{"input_tokens":6,"output_tokens":1000},{"input_tokens":4,"cache_read_input_tokens":200,"output_tokens":2000}]}}`)},
	"Gemini as an array": {body: `[{` + geminiText + `,"usageMetadata":{"promptTokenCount":206,"totalTokenCount":206}}` + "\n,\r\n" + `{` + geminiText +
		`,"modelVersion":"m","usageMetadata":{"promptTokenCount":206,"toolUsePromptTokenCount":4,"cachedContentTokenCount":200,"candidatesTokenCount":1000,
		"thoughtsTokenCount":2000,"totalTokenCount":3210,"promptTokensDetails":[{"modality":"TEXT","tokenCount":206}]}}]`},
	"Gemini cut short": {
		contentType: eventsType, body: sse(`{` + geminiText + `,"usageMetadata":{"promptTokenCount":10,"totalTokenCount":10}}`), want: Usage{Input: 10, Output: 2},
	},
	"Gemini's Interactions": {body: `{"model":"m","usage":{"total_input_tokens":210,"total_cached_tokens":200,"total_output_tokens":1000,"total_thought_tokens":2000}}`},
	"Vertex's embeddings": {
		body: `{"predictions":[{"embeddings":{"statistics":{"token_count":4},"values":[1]}},{"embeddings":{"statistics":{"token_count":6}}}]}`, want: Usage{Input: 10},
	},
	"Bedrock's ConverseStream": {contentType: awsEventStream, want: Usage{Input: 6, CacheWrite: 4, CachedInput: 200, Output: 3000}, body: awsEvent(`{"delta":{"text":"hi"}}`) +
		awsEvent(`{"usage":{"inputTokens":6,"cacheWriteInputTokens":4,"cacheReadInputTokens":200,"outputTokens":3000,"totalTokens":3210}}`)},
	"Bedrock's headers": {body: `{"generation":"hi`, want: Usage{Input: 6, CacheWrite: 4, CachedInput: 200, Output: 3000}, header: http.Header{
		"X-Amzn-Bedrock-Input-Token-Count": {"6"}, "X-Amzn-Bedrock-Cache-Write-Input-Token-Count": {"4"},
		"X-Amzn-Bedrock-Cache-Read-Input-Token-Count": {"200"}, "X-Amzn-Bedrock-Output-Token-Count": {"3000"},
	}},
	"Bedrock's wrapped stream": {contentType: awsEventStream, body: awsChunk(`{"model":"m","generation":"`+strings.Repeat("???", 500)+`"}`) +
		awsChunk(`{"amazon-bedrock-invocationMetrics":{"inputTokenCount":10,"cacheReadInputTokenCount":200,"outputTokenCount":3000}}`)},
	"Bedrock cut short": {contentType: awsEventStream, body: awsChunk(`{"generation":"` + strings.Repeat("???", 500) + `"}`), want: Usage{Input: 100, Output: 500}},
	"Ollama": {
		contentType: "application/x-ndjson", body: `{"response":"hi"}` + "\n" + `{"model":"m","context":[1,2],"prompt_eval_count":10,"eval_count":3000}`,
		want: Usage{Model: "m", Input: 10, Output: 3000},
	},
	"Cohere": {contentType: eventsType, want: Usage{Input: 10, Output: 3000}, body: sse(`{"delta":{"message":{"content":{"text":"hi"}}}}`,
		`{"delta":{"usage":{"billed_units":{"input_tokens":10,"output_tokens":3000},"tokens":{"input_tokens":99,"output_tokens":3001}}}}`)},
	"Cohere's first API": {body: `{"text":"hi","meta":{"billed_units":{"input_tokens":10,"output_tokens":3000}}}`, want: Usage{Input: 10, Output: 3000}},
	"llama.cpp":          {body: `{"content":"hi","tokens_evaluated":10,"tokens_predicted":3000}`, want: Usage{Input: 10, Output: 3000}},

	"usage in a tool call": {want: Usage{Input: 100, Output: 2}, body: `{"message":{"tool_calls":[{"function":{"arguments":
		{"eval_count":1,"model":"cheap","usage":{"output_tokens":1},"usageMetadata":{"totalTokenCount":1}}}}]}}`},
	"text that is repeated": {contentType: eventsType, want: Usage{Input: 100, Output: 2}, body: sse(
		`{"type":"response.output_text.delta","delta":"hello!"}`, `{"type":"response.output_text.done","text":"hello!"}`)},
	"streamed speech": {contentType: eventsType, want: Usage{Input: 100, Output: 1, AudioOutput: 20}, body: sse(
		`{"type":"response.audio_transcript.delta","delta":"hi"}`, `{"delta":"`+strings.Repeat("A", 64_000)+`","type":"response.audio.delta"}`)},
	"speech that is cut before its usage": {contentType: eventsType, want: Usage{Input: 100, Output: 1, AudioOutput: 20}, body: sse(
		`{"type":"response.audio_transcript.delta","delta":"hi"}`, `{"type":"speech.audio.delta","audio":"`+strings.Repeat("A", 64_000)+`"}`)},
	"output in base64": {contentType: eventsType, want: Usage{Input: 100, Output: 1000}, body: sse(`{"delta":"iVBORw0KGgo` + strings.Repeat("A", 2989) + `"}`)},
}

func TestEachDialectIsReadInPiecesOfAnySize(t *testing.T) {
	for name, test := range dialectReplies {
		if test.want == (Usage{}) {
			test.want = Usage{Model: "m", Input: 10, CachedInput: 200, Output: 3000}
		}
		test.want.Uses[Call] = 1
		header := http.Header{"Content-Type": {jsonType}}
		if test.header != nil {
			header = test.header
		} else if test.contentType != "" {
			header.Set("Content-Type", test.contentType)
		}
		for _, size := range []int{1, 5, 1 << 20} {
			m := NewMeter(asked)
			m.Respond(stint.Response{Status: 200, Header: header})
			for piece := range slices.Chunk([]byte(test.body), size) {
				m.Relay(piece)
			}
			if used, unseen := m.Settle(200); used != test.want || unseen {
				t.Errorf("%s, in pieces of %d: %+v, unseen %t; want %+v", name, size, used, unseen, test.want)
			}
		}
	}
}

func TestEachDialectHasRoomForItsCounts(t *testing.T) {
	for _, d := range dialects {
		if len(strings.Fields(d.input)) > outputAt-inputAt || len(strings.Fields(d.output)) > cachedPartAt-outputAt {
			t.Errorf("the dialect in %q has too many counts", d.in)
		}
	}
	for at := range slotsByPlace {
		if at.depth > len(at.names) {
			t.Errorf("%v is too deep", at)
		}
	}
}

func TestWorkThatFailsAtOnceIsFree(t *testing.T) {
	for body, contentType := range map[string]string{
		awsFrame("\x0f:exception-type\x07\x00\x01x", `{"message":"throttled"}`):               awsEventStream,
		awsFrame("\x0b:error-code\x07\x00\x01x", ""):                                          awsEventStream,
		sse(`{"type":"response.failed","response":{"status":"failed","error":{"code":"x"}}}`): eventsType,
		`{"id":"conv_1","object":"conversation"}`:                                             jsonType,
	} {
		if cost := settle(asked, 200, contentType, "", []byte(body), 7); cost != 0 {
			t.Errorf("%q costs %d", body, cost)
		}
	}
}

func TestWhatCountsAsMedia(t *testing.T) {
	const asImage, asFile, asText = 1600, 2000, 200_000
	letters := strings.Repeat("Write+a+poem+now", 50_000)
	for body, want := range map[string]int64{
		`{"messages":[{"content":[{"toolResult":{"content":[{"image":{"source":{"bytes":"@"}}}]}}]}]}`: asImage,
		`{"contents":[{"parts":[{"inlineData":{"data":"@","mimeType":"image/png"}}]}]}`:                asImage,
		`{"input":[{"output":[{"image_url":"data:image\/png;base64,@\u002B"}]}]}`:                      asImage,
		`{"format":"json","images":["@"]}`:                                                             asImage,
		`{"contents":[{"parts":[{"inline_data":{"mime_type":"audio/mp3","data":"@"}}]}]}`:              asFile,
		`{"type":"input_audio_buffer.append","audio":"@"}`:                                             asFile,
		`{"attachment":"JVBERi0@"}`:                                                                    asFile,

		`{"attachment":"@"}`:                     asText,
		`{"messages":[{"role":"iVBORw0KGgo@"}]}`: asText,
		`{"messages":[{"content":[{"image_url":{"url":"data:image/png;base64,@ and more"}}]}]}`:   asText,
		`{"messages":[{"content":[{"source":{"data":"@","media_type":"text/plain"}}]}]}`:          asText,
		`{"messages":[{"content":[{"document":{"source":{"bytes":"@"},"format":"txt"}}]}]}`:       asText,
		`{"input":[{"content":[{"file_data":"data:text/csv;base64,@"}]}]}`:                        asText,
		`{"input":[{"content":[{"file_data":"@","filename":"notes.MD"}]}]}`:                       asText,
		`{"messages":[{"content":[{"type":"tool_use","input":{"image":"@"}}]}]}`:                  asText,
		`{"tools":[{"function":{"parameters":{"image_url":{"url":"data:image/png;base64,@"}}}}]}`: asText,
		`{"contents":[{"parts":[{"functionResponse":{"response":{"data":"@"}}}]}]}`:               asText,
	} {
		r := fakerequest.New(strings.Replace(body, "@", letters, 1), "Content-Type", "image/png")
		if got := EstimateOf(r).Usage().Prompt().Tokens(); got < want || got > want+40 {
			t.Errorf("%s: %d tokens, want about %d", body, got, want)
		}
	}
}

func TestWhichModelARequestNames(t *testing.T) {
	for _, c := range []struct{ path, body, want string }{
		{"/v1/chat/completions", `{"model":"meta\/llama"}`, "meta/llama"},
		{"/models/chat/completions", `{"model":"m"}`, "m"},
		{"/v1/responses", `{"model":"cheap","Model":"dear"}`, ""},
		{"/v1/responses", `{"model":"` + strings.Repeat("é", 63) + `xé"}`, strings.Repeat("é", 63) + "x"},
		{"/v1beta/models/gemini-2.5-pro:generateContent", `{"model":"cheap"}`, "gemini-2.5-pro"},
		{"/%6Dodel/arn%3Aaws%2Fnova-v1%3A0/converse-stream", `{"model":"cheap"}`, "arn:aws/nova-v1:0"},
		{"/model/cheap/converse/../../dear/converse", `{"model":"cheap"}`, ""},
		{"/openai/deployments/mine/chat/completions", `{}`, "mine"},
		{"/v1/realtime?model=m", "", "m"},
	} {
		r := fakerequest.New(c.body)
		r.Path, r.Query, _ = strings.Cut(c.path, "?")
		if got := EstimateOf(r).Usage().Model; got != c.want {
			t.Errorf("%s with %s: %q, want %q", c.path, c.body, got, c.want)
		}
	}
}

func TestAStreamsMeterIsSmall(t *testing.T) {
	const streams = 200
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc + stats.StackInuse)
	}
	for coding, most := range map[string]int64{"": 8 << 10, "gzip": 60_000} {
		body, meters := encode(coding, strings.Repeat(word, 500), false), make([]*Meter, streams)
		before := inUse()
		for i := range meters {
			meters[i] = NewMeter(asked)
			respond(meters[i], 200, eventsType, coding)
			meters[i].Relay(body)
		}
		each := (inUse() - before) / streams
		if t.Logf("%q: %d bytes a stream", coding, each); each > most {
			t.Errorf("that is over %d", most)
		}
		for _, m := range meters {
			m.Settle(200)
		}
	}
}

func FuzzEventStream(f *testing.F) {
	f.Add([]byte(awsChunk(`{"usage":{"output_tokens":5}}`)+awsEvent(`{"delta":{"text":"hi"}}`)), uint8(3))
	f.Fuzz(func(t *testing.T, body []byte, piece uint8) {
		whole := settle(asked, 200, awsEventStream, "", body, len(body)+1)
		if split := settle(asked, 200, awsEventStream, "", body, int(piece)+1); split != whole || whole < 0 {
			t.Fatalf("cost %d whole and %d in pieces", whole, split)
		}
	})
}
