package llmusage

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/fakerequest"
)

const (
	jsonType   = "application/json"
	eventsType = "text/event-stream; charset=utf-8"
	reserved   = 500

	word         = `data: {"id":"c1","choices":[{"index":0,"delta":{"content":" hello"}}],"usage":null}` + "\n\n"
	messageStart = "event: message_start\r\n" + `data: {"type":"message_start","message":{"content":[],"usage":{"input_tokens":30,"cache_read_input_tokens":10,"output_tokens":1}}}` + "\r\n\r\n"
	textDelta    = "event: content_block_delta\r\n" + `data: {"type":"content_block_delta","delta":{"type":"text_delta","text":" hello"}}` + "\r\n\r\n"
)

// asked is a prompt of 75 tokens, or 100 at the cautious price.
var asked = Estimate{promptBytes: 300, output: 425}

func respond(m *Meter, status int, contentType, coding string) {
	m.Respond(stint.Response{Status: status, Header: map[string][]string{"Content-Type": {contentType}, "Content-Encoding": {coding}}})
}

func settle(estimate Estimate, status int, contentType, coding string, body []byte, piece int) int64 {
	m := NewMeter(estimate)
	respond(m, status, contentType, coding)
	for chunk := range slices.Chunk(body, piece) {
		m.Relay(chunk)
	}
	return owed(m, status)
}

func owed(m *Meter, status int) int64 {
	used, unseen := m.Settle(status)
	if unseen {
		return max(used.Tokens(), reserved)
	}
	return used.Tokens()
}

// encode flushes and does not close, as a stream that is cut would leave it.
func encode(coding, body string, closed bool) []byte {
	var out bytes.Buffer
	var w interface {
		io.WriteCloser
		Flush() error
	}
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "deflate":
		w = zlib.NewWriter(&out)
	default:
		return []byte(body)
	}
	_, _ = io.WriteString(w, body)
	_ = w.Flush()
	if closed {
		_ = w.Close()
	}
	return out.Bytes()
}

var replies = map[string]struct {
	status            int
	contentType, body string
	want              int64
}{
	"OpenAI":              {200, jsonType, `{"choices":[{"message":{"content":"hi"}}],"usage":{"prompt_tokens":600,"completion_tokens":100,"total_tokens":700,"prompt_tokens_details":{"cached_tokens":9}}}`, 700},
	"usage before text":   {200, jsonType, "{\n\n" + ` "usage" : { "input_tokens" : 60 , "output_tokens" : 40 }, "content":[{"text":"hi"}]}`, 100},
	"embedding":           {200, jsonType, `{"data":[{"embedding":[0.1,-2e-3]}],"usage":{"prompt_tokens":8,"total_tokens":8}}`, 8},
	"Anthropic, cached":   {200, jsonType, `{"usage":{"input_tokens":1,"cache_creation_input_tokens":20,"cache_read_input_tokens":300,"output_tokens":4000}}`, 4321},
	"OpenAI stream":       {200, eventsType, word + word + `data: {"choices":[],"usage":{"prompt_tokens":20,"completion_tokens":2,"total_tokens":22}}` + "\n\ndata: [DONE]\n\n", 22},
	"Responses stream":    {200, eventsType, `data: {"delta":"hi"}` + "\n\n" + `data: {"response":{"output":[{"content":[{"text":"hi"}]}],"usage":{"input_tokens":5,"output_tokens":6}}}` + "\n\n", 11},
	"Anthropic stream":    {200, eventsType, messageStart + textDelta + `data: {"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":15}}` + "\r\n\r\n", 55},
	"one-token stream":    {200, eventsType, messageStart + textDelta + `data: {"usage":{"output_tokens":1}}` + "\r\n\r\n", 41},
	"running totals":      {200, eventsType, `data: {"usage":{"total_tokens":10}}` + "\n\n" + `data: {"usage":{"total_tokens":20}}` + "\n\n" + `data: {"usage":{"total_tokens":30}}` + "\n\n", 30},
	"broken events":       {200, eventsType, ": {\n\ndata: {\"a\n\n" + "data: {\"usage\":\ndata: {\"total_tokens\":9}}\n\n", 9},
	"usage in the text":   {200, jsonType, `{"content":"\\\"},\"usage\":{\"total_tokens\":9999}","usage":{"total_tokens":700}}`, 700},
	"usage in a tool":     {200, jsonType, `{"content":[{"input":{"usage":{"total_tokens":1}},"text":"abc"}]}`, 100 + 1},
	"no usage":            {200, eventsType, strings.Repeat(word, 50) + "data: [DONE]\n\n", 100 + 100},
	"no usage, long":      {200, eventsType, strings.Repeat(word, 1000), 100 + 2000},
	"no usage, dense":     {200, eventsType, strings.Repeat(`data: {"choices":[{"text":"7"}]}`+"\n\n", 90), 100 + 90},
	"usage of zero":       {200, eventsType, word + `data: {"usage":{"total_tokens":0,"prompt_tokens":-5}}` + "\n\n", 100 + 2},
	"cut in a number":     {200, eventsType, word + `data: {"usage":{"total_tokens":7`, 100 + 2},
	"cut after a start":   {200, eventsType, messageStart + strings.Repeat(textDelta, 50), 41 + 100},
	"cut before text":     {200, eventsType, messageStart, reserved},
	"cut document":        {200, jsonType, `{"choices":[{"message":{"content":"hel`, reserved},
	"cut inside usage":    {200, jsonType, `{"usage":{"prompt_tokens":3,`, reserved},
	"empty":               {200, jsonType, "", reserved},
	"unknown format":      {200, "application/octet-stream", strings.Repeat("x", 3000), 100 + 1000},
	"speech":              {200, "audio/mpeg", strings.Repeat("x", 3000), 100},
	"usage in plain text": {200, "text/plain", `{"usage":{"total_tokens":1}}`, reserved},
	"error in plain text": {200, "text/markdown", `{"error":"none"}`, reserved},
	"usage with no type":  {200, "", `{"usage":{"total_tokens":1}}`, reserved},
	"lines of JSON":       {200, "application/x-ndjson", `{"response":"hi"}` + "\n" + `{"usage":{"total_tokens":9}}`, 9},
	"a vendor's JSON":     {200, "Application/vnd.acme+JSON; charset=utf-8", `{"usage":{"total_tokens":9}}`, 9},
	"upstream failure":    {503, jsonType, `{"error":{"message":"overloaded"}}`, 0},
	"upstream refusal":    {400, "text/html", "<h1>no</h1>", 0},
	"failure in stream":   {200, eventsType, `data: {"error":{"type":"overloaded_error"}}` + "\n\n", 0},
	"failure with usage":  {500, jsonType, `{"usage":{"total_tokens":12}}`, 12},
	"absurd usage":        {200, jsonType, `{"usage":{"input_tokens":1e999,"output_tokens":1e999}}`, maxTokens},
}

func TestSettle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // fails if a decompressor is left behind
		for name, test := range replies {
			for _, coding := range []string{"", "gzip", "deflate"} {
				for _, piece := range []int{1, 7, 1 << 20} {
					body := encode(coding, test.body, piece != 7)
					if got := settle(asked, test.status, test.contentType, coding, body, piece); got != test.want {
						t.Errorf("%s, %q, in pieces of %d: cost %d, want %d", name, coding, piece, got, test.want)
					}
				}
			}
		}
	})
}

// The caller can fetch a job as soon as it has this answer, which may be before the call is settled.
func TestAJobInACompressedAnswerIsKnownAtOnce(t *testing.T) {
	const start, end = `{"id":"resp_1",`, `"status":"queued"}`
	member := func(text string) []byte { // with no flush, so that its text ends with its last block
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, _ = io.WriteString(w, text)
		_ = w.Close()
		return out.Bytes()
	}
	for name, test := range map[string]struct {
		coding string
		body   []byte
	}{
		"gzip":                {"gzip", member(start + end)},
		"gzip in two members": {"gzip", append(member(start), member(end)...)},
		"deflate":             {"deflate", encode("deflate", start+end, true)},
	} {
		m := NewMeter(asked)
		respond(m, 200, jsonType, test.coding)
		m.Relay(test.body)
		if job, started := m.Started(); !started || job.ID != "resp_1" {
			t.Errorf("%s: the job is %+v", name, job)
		}
		if m.Settle(200); m.unreadable {
			t.Errorf("%s: the answer counts as unreadable", name)
		}
	}
}

func TestNoResponse(t *testing.T) {
	for status, want := range map[int]int64{0: reserved, 504: 0} {
		if got := owed(NewMeter(asked), status); got != want {
			t.Errorf("status %d: cost %d, want %d", status, got, want)
		}
	}
}

func TestHangingUpIsNoFailure(t *testing.T) {
	m := NewMeter(asked)
	respond(m, 200, eventsType, "")
	m.Relay([]byte(word))
	for range 2 { // a relay that breaks off panics, which is a 500
		if got := owed(m, 500); got != 102 {
			t.Errorf("cost %d, want 102", got)
		}
	}
}

func TestUnseenWorkCostsTheReservation(t *testing.T) {
	reasoning := EstimateOf(fakerequest.New(`{"reasoning_effort":"high"}`))
	if got := settle(reasoning, 200, eventsType, "", []byte(word), 64); got != reserved {
		t.Errorf("reasoning with no usage: cost %d", got)
	}
	for _, coding := range []string{"br", "gzip"} {
		for size, want := range map[int]int64{20: reserved, 2000: 100 + 2000} {
			if got := settle(asked, 200, jsonType, coding, make([]byte, size), 64); got != want {
				t.Errorf("%d unreadable bytes of %s: cost %d, want %d", size, coding, got, want)
			}
		}
	}
}

func TestRelayKeepsNothing(t *testing.T) {
	for _, piece := range []string{word, `{"a":`, strings.Repeat("x", 1000)} {
		m, data := NewMeter(asked), []byte(piece)
		respond(m, 200, eventsType, "")
		m.Relay([]byte(`{"content":"` + strings.Repeat("x", maxWord)))
		if allocs := testing.AllocsPerRun(20, func() { // many runs, as the count includes the runtime's own
			for range 1000 {
				m.Relay(data)
			}
		}); allocs > 0 {
			t.Errorf("relaying %.20q allocates %v times", piece, allocs)
		}
	}
}

func TestEstimate(t *testing.T) {
	for body, output := range map[string]int64{
		``:                                        defaultOutput,
		`not JSON`:                                defaultOutput,
		`{"max_tokens":-1}`:                       defaultOutput,
		`{"tools":[{"max_tokens":1}]}`:            defaultOutput,
		`{"max_tokens":300}`:                      300,
		`{"max_output_tokens":"300"}`:             300,
		`{"max_completion_tokens":1e2,"n":3}`:     300,
		`{"MAX\u005ftokens":300,"max_tokens":1}`:  300,
		`{"input":"\"n\":9","max_tokens":300.0} `: 300,
	} {
		want := (int64(len(body))+3)/4 + output
		if got := EstimateOf(fakerequest.New(body)).Usage().Tokens(); got != want {
			t.Errorf("%s: %d tokens, want %d", body, got, want)
		}
		if got := EstimateOf(fakerequest.New(string(encode("gzip", body, true)), "Content-Encoding", "gzip")).Usage().Tokens(); got != want {
			t.Errorf("%s as gzip: %d tokens, want %d", body, got, want)
		}
	}
}

func TestEstimateOfLargeRequests(t *testing.T) {
	image := `"data:image/png;base64,` + strings.Repeat("A", 400_000) + `"`
	if got := EstimateOf(fakerequest.New(`{"max_tokens":1,"messages":[{"content":[{"image_url":{"url":` + image + `}}]}]}`)).Usage().Tokens(); got < 1600 || got > 1650 {
		t.Errorf("an image costs %d tokens", got)
	}
	if got := EstimateOf(fakerequest.New(`{"messages":[{"content":` + image + `}]}`)).Usage().Tokens(); got < 100_000 {
		t.Errorf("text that poses as an image costs %d tokens", got)
	}
	r := fakerequest.New(strings.Repeat(" ", bodyLimit+1), "Content-Length", "40000000")
	if got := EstimateOf(r).Usage().Tokens(); got != 10_000_000+defaultOutput {
		t.Errorf("a body past the limit costs %d tokens", got)
	}
}

func FuzzMeter(f *testing.F) {
	for _, test := range replies {
		f.Add(test.body[:min(len(test.body), 400)], test.contentType == eventsType, uint8(3))
	}
	f.Fuzz(func(t *testing.T, body string, events bool, piece uint8) {
		contentType := map[bool]string{true: eventsType, false: jsonType}[events]
		whole := settle(asked, 200, contentType, "", []byte(body), len(body)+1)
		if split := settle(asked, 200, contentType, "", []byte(body), int(piece)+1); split != whole || whole < 0 || whole > maxTokens {
			t.Fatalf("cost %d whole and %d in pieces", whole, split)
		}
		if cost := settle(asked, 200, contentType, "gzip", []byte(body), int(piece)+1); cost < 0 {
			t.Fatalf("cost %d as gzip", cost)
		}
		if tokens := EstimateOf(fakerequest.New(body)).Usage().Tokens(); tokens < 1 || tokens > maxTokens {
			t.Fatalf("estimate of %d", tokens)
		}
		quoted, _ := json.Marshal(body)
		reply := fmt.Appendf(nil, `{"content":%s,"usage":{"total_tokens":77},"text":%[1]s}`, quoted)
		if cost := settle(asked, 200, contentType, "", reply, int(piece)+1); cost != 77 {
			t.Fatalf("the model's text changed the cost to %d", cost)
		}
	})
}
