package gateway

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/gobwas/ws"

	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/testing/policytest"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/stinthttp"
)

const (
	create  = `{"type":"response.create","model":"small","max_output_tokens":100}`
	created = `{"type":"response.created","response":{"model":"small","usage":null}}`
	delta   = `{"type":"response.output_text.delta","delta":"hello!"}`
)

func completed(input, output int) string {
	return fmt.Sprintf(`{"response":{"model":"small","usage":{"input_tokens":%d,"output_tokens":%d}},"type":"response.completed"}`, input, output)
}

// A peer is either end of a WebSocket.
type peer struct {
	*websocket.Conn
	ctx context.Context //nolint:containedctx // it only bounds a test that hangs
}

// say sends each message in two fragments, and then an empty one. A failure shows at the other end.
func (p peer) say(messages ...string) {
	for _, m := range messages {
		if w, err := p.Writer(p.ctx, websocket.MessageText); err == nil {
			_, _ = w.Write([]byte(m[:len(m)/2]))
			_, _ = w.Write([]byte(m[len(m)/2:]))
			_ = w.Close()
		}
	}
}

// hear reads up to n messages, and the close code if that comes first.
func (p peer) hear(n int) (messages []string, status websocket.StatusCode) {
	for range n {
		_, data, err := p.Read(p.ctx)
		if err != nil {
			return messages, websocket.CloseStatus(err)
		}
		messages = append(messages, string(data))
	}
	return messages, 0
}

// answering is a provider that calls answer for each message, and would compress if it could.
func answering(answer func(p peer, message string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1})
		if err != nil {
			return
		}
		defer conn.CloseNow() //nolint:errcheck // it may be closed already
		conn.SetReadLimit(-1)
		for p := (peer{conn, r.Context()}); ; {
			got, _ := p.hear(1)
			if got == nil {
				return
			}
			answer(p, got[0])
		}
	}
}

func (r providerRig) connect(path string) (peer, int) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	r.t.Cleanup(cancel)
	conn, res, err := websocket.Dial(ctx, r.url+path, &websocket.DialOptions{ //nolint:bodyclose // by Dial
		HTTPClient: r.client, HTTPHeader: http.Header{"X-Api-Key": {teamKey}}, CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1,
	})
	if res == nil {
		r.t.Fatal(err)
	}
	if conn != nil {
		conn.SetReadLimit(-1)
		r.t.Cleanup(func() { _ = conn.CloseNow() })
	}
	return peer{conn, ctx}, res.StatusCode
}

func (r providerRig) expectUsed(rule string, of, want int64) {
	r.t.Helper()
	if used := of - r.left(rule); used != want {
		r.t.Errorf("%d of %s are used, want %d", used, rule, want)
	}
}

func TestASocketIsBilledForEachResponseUntilItsBudgetIsSpent(t *testing.T) {
	eachRawPair(t, func(t *testing.T, p pair) {
		if p.back.HTTP2 { // which has no upgrades
			return
		}
		var asked atomic.Int32
		r := newProviderRig(t, p, `prices: {small: {input: 2, output: 10}, default: {input: 100, output: 100}}
rules:
  - {name: requests, by: org, rate: 1000/day}
  - {name: handshakes, match: {header: {Upgrade: websocket}}, by: org, rate: 5/day}
  - {name: streams, by: org, concurrency: 1}
  - {name: tokens, by: org, rate: 10M/day, cost: llm}
  - {name: budget, match: {method: POST}, by: org, rate: $500/month, cost: llm, meter: true}`, answering(func(p peer, _ string) {
			asked.Add(1)
			p.say(created, delta, completed(90_000, 10_000))
		}))
		caller, _ := r.connect("/v1/responses")
		for range 100 {
			caller.say(create)
			if got, _ := caller.hear(3); len(got) != 3 || got[1] != delta {
				t.Fatalf("got %q", got)
			}
		}
		got, status := caller.hear(2)
		if len(got) != 1 || !strings.HasPrefix(got[0], `{"type":"error","status":429,"error":{"code":"RATE_LIMIT_EXCEEDED"`) || status != websocket.StatusPolicyViolation {
			t.Errorf("a spent budget gave %q and %v", got, status)
		}
		r.expectUsed("tokens", 10_000_000, 10_000_000)
		r.expectUsed("requests", 1000, 101)
		r.expectUsed("handshakes", 5, 1)
		page, err := r.policy.Metered(t.Context(), policy.MeteredQuery{Rule: "budget"})
		if err != nil || len(page.Rows) != 1 || fmt.Sprint(page.Rows[0].Used) != "28" || asked.Load() != 100 {
			t.Errorf("%d calls are metered as %+v: %v", asked.Load(), page.Rows, err)
		}
		if _, status := r.connect("/v1/responses"); status != http.StatusTooManyRequests {
			t.Errorf("the next handshake got %d", status)
		}
	})
}

const dailyTokens = "rules: [{name: tokens, match: {method: GET}, by: org, rate: 1M/day, cost: llm}]"

func TestWhatASocketsMessagesCost(t *testing.T) {
	const (
		session    = `{"type":"session.created","session":{"audio":{"input":{"format":"pcm"}}}}`
		speech     = `{"type":"input_audio_buffer.append","audio":"AAAA"}`
		transcript = `{"type":"conversation.item.input_audio_transcription.completed","transcript":"hi","usage":{"input_tokens":5,"output_tokens":2}}`
		failure    = `{"type":"error","error":{"message":"no"}}`
	)
	long := `{"response":{"output":[{"result":"` + strings.Repeat("A", 1<<20) + `"}],"usage":{"input_tokens":7,"output_tokens":4000}},"type":"response.completed"}`
	for name, c := range map[string]struct {
		asks    string
		answers []string
		want    int64
	}{
		"talk of the session":  {speech, []string{session}, 0},
		"an answer to speech":  {speech, []string{session, created, delta, transcript, completed(300, 20)}, 327},
		"answers that overlap": {create, []string{created, created, delta, completed(100, 1), delta, completed(200, 2)}, 303},
		"a refused call":       {create, []string{failure}, 0},
		"an error beside":      {create, []string{created, failure, delta, completed(10, 1)}, 11},
		"a long answer":        {create, []string{created, long}, 4007},
		"a large request":      {`{"input":"` + strings.Repeat("a ", 100_000) + `","type":"response.create"}`, []string{completed(50_000, 1)}, 50_001},
		"a hang-up":            {create, []string{created, delta, delta}, int64(len(create)+2)/3 + 4},
		"a hang-up at once":    {create, []string{session}, int64(len(create)+3)/4 + 100},
		"Gemini": {`{"setup":{"model":"m"}}`, []string{
			`{"setupComplete":{}}`, `{"serverContent":{"modelTurn":{"parts":[{"text":"hi"}]}}}`, `{"usageMetadata":{"promptTokenCount":40,"responseTokenCount":2}}`,
			`{"usageMetadata":{"promptTokenCount":50,"responseTokenCount":3}}`, `{"sessionResumptionUpdate":{"newHandle":"h"}}`,
		}, 95},
		"no usage": {"hello", []string{strings.Repeat("abc", 100)}, 107},
	} {
		t.Run(name, func(t *testing.T) {
			r := newProviderRig(t, plain, dailyTokens, answering(func(p peer, message string) {
				if message == c.asks {
					p.say(c.answers...)
				}
			}))
			caller, _ := r.connect("/anywhere")
			caller.say(c.asks)
			if got, _ := caller.hear(len(c.answers)); strings.Join(got, "\n") != strings.Join(c.answers, "\n") {
				t.Errorf("got %.200q", got)
			}
			if err := caller.Close(websocket.StatusNormalClosure, ""); err != nil {
				t.Error(err)
			}
			<-r.settled
			r.expectUsed("tokens", 1_000_000, c.want)
		})
	}
}

func TestWhatClosesASocket(t *testing.T) {
	answer := func(p peer, message string) {
		if message == "ramble" {
			p.say(strings.Repeat("abc", 100_000))
		} else {
			p.say(created, completed(400_000, 1))
		}
	}
	for name, c := range map[string]struct {
		rules    string
		asks     []string
		messages int // before the close frame
		code     string
		status   websocket.StatusCode
	}{
		"a blocked model": {"block: {json: {model: large}}\n" + dailyTokens, []string{create, `{"t\u0079pe":"response.create","model":"large"}`}, 3, "BLOCKED", 1008},
		"a short wait":    {strings.Replace(dailyTokens, "[", "[{name: r, by: org, rate: 3/min}, ", 1), []string{create, create, create, create}, 5, "RATE_LIMIT", 1013},
		"unasked answers": {dailyTokens, []string{"a", "b", "c", "d"}, 7, "RATE_LIMIT", 1008},
		"no usage ever":   {strings.Replace(dailyTokens, "1M", "150k", 1), []string{"ramble", "ramble", "ramble"}, 3, "RATE_LIMIT", 1008},
		"a huge message":  {dailyTokens, []string{strings.Repeat("a", 16<<20+2)}, 0, "", 1009},
	} {
		t.Run(name, func(t *testing.T) {
			caller, _ := newProviderRig(t, plain, c.rules, answering(answer)).connect("/")
			go caller.say(c.asks...)
			got, status := caller.hear(100)
			if len(got) != c.messages || status != c.status || c.code != "" && !strings.Contains(got[len(got)-1], c.code) {
				t.Errorf("got %.200q and %v", got, status)
			}
		})
	}
}

func TestACallerCannotPileUpCallsOnASocket(t *testing.T) {
	var asked atomic.Int32
	r := newProviderRig(t, plain, dailyTokens, answering(func(p peer, _ string) {
		if asked.Add(1) == 128 {
			<-p.CloseRead(p.ctx).Done()
		}
	}))
	caller, _ := r.connect("/")
	for range 200 {
		caller.say(create)
	}
	caller.CloseRead(caller.ctx)
	if err := caller.Ping(caller.ctx); err != nil { // it follows the messages, and a further one would close the provider
		t.Fatal(err)
	}
	r.expectUsed("tokens", 1_000_000, 128*(int64(len(create)+3)/4+100))
}

func TestARevokedKeyLosesItsSocket(t *testing.T) {
	r := newProviderRig(t, plain, dailyTokens, answering(func(p peer, _ string) { p.say(completed(1, 1)) }))
	caller, _ := r.connect("/")
	caller.say(create)
	caller.hear(1)
	if err := errors.Join(os.WriteFile(filepath.Join(r.dir, "keys.yaml"), []byte("[]"), 0o600), engine.Of(r.policy).ReloadKeys()); err != nil {
		t.Fatal(err)
	}
	caller.say(create)
	if got, status := caller.hear(2); len(got) != 1 || !strings.Contains(got[0], `"status":401`) || status != websocket.StatusPolicyViolation {
		t.Errorf("got %q and %v", got, status)
	}
}

func TestASocketThatCannotBeMeteredIsRefused(t *testing.T) {
	r := newProviderRig(t, plain, dailyTokens, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(extensionsHeader, "permessage-deflate")
		answering(nil)(w, r)
	})
	if _, status := r.connect("/"); status != http.StatusBadGateway {
		t.Errorf("an upstream that compresses anyway gave %d", status)
	}

	middleware := httptest.NewServer(stinthttp.Middleware(policytest.Load(t, `rules:
  - {name: posts, match: {method: POST}, by: ip, rate: 1M/day, cost: llm}
  - {name: own, match: {path: /own}, by: ip, rate: 1M/day, cost: llm}
  - {name: trial, match: {path: /trial}, by: ip, rate: 1M/day, cost: llm, over: shadow}`), stinthttp.Config{})(answering(nil)))
	defer middleware.Close()
	r.url = middleware.URL
	for path, want := range map[string]int{"/v1/realtime": 403, "/v1/r%65sponses": 403, "/own": 403, "/chat-room": 101, "/trial": 101} {
		if _, status := r.connect(path); status != want {
			t.Errorf("in the middleware, %s got %d", path, status)
		}
	}
}

func TestFramesThatCouldHideACallCloseTheSocket(t *testing.T) {
	masked := func(op ws.OpCode, fin bool, text string) ws.Frame {
		return ws.MaskFrame(ws.NewFrame(op, fin, []byte(text)))
	}
	compressed := masked(ws.OpText, true, create)
	compressed.Header.Rsv = ws.Rsv(true, false, false)
	for name, c := range map[string]struct {
		frames []ws.Frame
		want   ws.OpCode
		used   int64
	}{
		"a ping between fragments": {[]ws.Frame{masked(ws.OpBinary, false, create[:15]), masked(ws.OpPing, true, ""), masked(ws.OpContinuation, true, create[15:])}, ws.OpPong, 7},
		"compression":              {[]ws.Frame{compressed}, ws.OpClose, 0},
		"no mask":                  {[]ws.Frame{ws.NewTextFrame([]byte(create))}, ws.OpClose, 0},
		"a message in a message":   {[]ws.Frame{masked(ws.OpText, false, "{"), masked(ws.OpText, true, create)}, ws.OpClose, 0},
	} {
		r := newProviderRig(t, plain, dailyTokens, answering(func(p peer, message string) {
			if message == create {
				p.say(completed(6, 1))
			}
		}))
		conn := r.dial("GET /", signedIn+"Connection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Version: 13\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\n", "")
		for _, f := range c.frames {
			ws.MustWriteFrame(conn, f)
		}
		in := bufio.NewReader(conn)
		r.read(http.ReadResponse(in, nil)) //nolint:bodyclose // by read
		next := func() (f ws.Frame) {
			h, err := ws.ReadHeader(in)
			f = ws.Frame{Header: h, Payload: make([]byte, h.Length)}
			if _, short := io.ReadFull(in, f.Payload); err != nil || short != nil {
				t.Fatal(name, err, short)
			}
			return f
		}
		f := next()
		if status, _ := ws.ParseCloseFrameData(f.Payload); f.Header.OpCode != c.want || c.want == ws.OpClose && status != ws.StatusProtocolError {
			t.Errorf("%s: got %+v", name, f)
		}
		for f.Header.OpCode == ws.OpPong || !f.Header.Fin {
			f = next()
		}
		r.expectUsed("tokens", 1_000_000, c.used)
	}
}

// The Realtime and Live APIs name the model once, for the session, and not in an answer.
func TestASocketsAnswersArePricedByItsSessionsModel(t *testing.T) {
	const (
		session = `{"type":"session.created","session":{"model":"small"}}`
		begun   = `{"type":"response.created","response":{}}`
		done    = `{"type":"response.done","response":{"usage":{"input_tokens":1000,"output_tokens":100}}}`
		live    = `{"usageMetadata":{"promptTokenCount":1000,"responseTokenCount":100}}`
	)
	for name, c := range map[string]struct {
		asks, answers []string
		want          string
	}{
		"speech":           {[]string{"speech"}, []string{session, begun, done}, "small 0.003"},
		"a call":           {[]string{`{"type":"response.create"}`}, []string{session, begun, done}, "small 0.003"},
		"a false model":    {[]string{`{"type":"response.create","model":"free"}`}, []string{session, begun, done}, "small 0.003"},
		"a false setup":    {[]string{`{"setup":{"model":"free"}}`}, []string{session, begun, done}, "small 0.003"},
		"another answers":  {[]string{"speech"}, []string{session, strings.Replace(done, `"usage"`, `"model":"large","usage"`, 1)}, "large 0.11"},
		"Gemini":           {[]string{`{"setup":{"model":"models/small"}}`}, []string{`{"setupComplete":{}}`, live}, "small 0.003"},
		"a second setup":   {[]string{`{"setup":{"model":"small"}}`, `{"setup":{"model":"free"}}`}, []string{`{"setupComplete":{}}`, live}, "small 0.003"},
		"a setup, unheard": {[]string{`{"setup":{"model":"free"}}`}, []string{live}, "(none) 0.11"},
		"sound":            {[]string{"speech"}, []string{session, begun, strings.Replace(done, "100}", `100,"output_token_details":{"audio_tokens":100}}`, 1)}, "small 0.008"},
		"a transcription": {[]string{"speech"}, []string{
			session, `{"type":"session.updated","session":{"audio":{"input":{"transcription":{"model":"scribe"}}}}}`,
			`{"type":"conversation.item.input_audio_transcription.completed","transcript":"hi","usage":{"seconds":60}}`,
		}, "scribe 0.006"},
		"a setup of two": {[]string{`{"setup":{"model":"free","model":"small"}}`}, []string{`{"setupComplete":{}}`, live}, "(none) 0.11"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newProviderRig(t, plain, `prices:
  small: {input: 2, output: 10, audio_input: 30, audio_output: 60}
  free: {input: 0, output: 0, audio_input: 0, audio_output: 0}
  scribe: {input: 0, output: 0, audio_input: 10}
  default: {input: 100, output: 100}
rules: [{name: budget, by: org, rate: $500/month, cost: llm, meter: true}]`, answering(func(p peer, message string) {
				if message == c.asks[len(c.asks)-1] {
					p.say(c.answers...)
				}
			}))
			caller, _ := r.connect("/v1/realtime")
			caller.say(c.asks...)
			caller.hear(len(c.answers))
			page, err := r.policy.Metered(t.Context(), policy.MeteredQuery{Rule: "budget", ByModel: true})
			if err != nil || len(page.Rows) != 1 || fmt.Sprint(page.Rows[0].Model, " ", page.Rows[0].Used) != c.want {
				t.Errorf("got %+v and %v, want %q", page.Rows, err, c.want)
			}
		})
	}
}

func TestASessionThatHasNoPriceIsClosed(t *testing.T) {
	for want, c := range map[string]struct{ asks, answer string }{
		"audio_input and audio_output": {`{"type":"input_audio_buffer.append","audio":"AAAA"}`, `{"type":"session.created","session":{"model":"mute"}}`},
		"fees: {web_search":            {`{"setup":{"model":"small","tools":[{"googleSearch":{}}]}}`, `{"setupComplete":{}}`},
		"add audio_input to":           {"speech", `{"type":"session.updated","session":{"model":"small","input_audio_transcription":{"model":"scribe"}}}`},
	} {
		r := newProviderRig(t, plain, `prices: {small: {input: 2, output: 10, audio_input: 30, audio_output: 60}, default: {input: 100, output: 100}}
rules: [{name: budget, by: org, rate: $500/month, cost: llm}]`, answering(func(p peer, _ string) { p.say(c.answer) }))
		caller, _ := r.connect("/v1/realtime")
		caller.say(c.asks)
		if got, status := caller.hear(3); len(got) != 2 || !strings.Contains(got[1], want) || status != websocket.StatusPolicyViolation {
			t.Errorf("got %q and %v, want %q", got, status, want)
		}
		if _, status := r.connect("/BidiGenerateContent?model=mute"); status != http.StatusForbidden {
			t.Errorf("a handshake that names the model got %d", status)
		}
	}
}

func TestARealtimeSessionNeedsPricesOnlyForTheSoundThatItUses(t *testing.T) {
	const (
		toText  = `{"type":"session.update","session":{"output_modalities":["text"]}}`
		toAudio = `{"type":"session.update","session":{"modalities":["audio","text"]}}`
		invalid = `{"type":"session.update","session":{"output_modalities":["text"],"voice":7}}`
		ask     = `{"type":"response.create"}`
		askText = `{"type":"response.create","response":{"output_modalities":["text"]}}`
		sly     = `{"type":"response.create","response":{"output_modalities":["text"],"instructions":"speak"}}`
		speech  = `{"type":"input_audio_buffer.append","audio":"AAAA"}`
		done    = `{"type":"response.done","response":{"usage":{"input_tokens":1000,"output_tokens":100}}}`
	)
	for name, c := range map[string]struct {
		// The provider answers each of asks once. The last must not reach it if a price is missing.
		asks    []string
		missing string
	}{
		"a session in text":     {asks: []string{toText, ask, ask}},
		"answers in text":       {asks: []string{askText, askText}},
		"a spoken answer":       {[]string{askText, ask}, "add audio_output to"},
		"one that is asked for": {[]string{toText, strings.Replace(askText, "text", "audio", 1)}, "add audio_output to"},
		"a change back":         {[]string{toText, ask, toAudio, ask}, "add audio_output to"},
		"a change that failed":  {[]string{invalid, ask}, "add audio_output to"},
		"speech":                {[]string{speech}, "add audio_input and audio_output to"},
		"speech, then text":     {[]string{toText, speech}, "add audio_input to"},
		"a recording":           {[]string{toText, `{"type":"conversation.item.create","item":{"content":[{"audio":"AAAA"}]}}`}, "add audio_input to"},
		"sound all the same":    {[]string{sly, askText}, "add audio_output to"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newProviderRig(t, plain, `prices: {default: {input: 2, output: 10}}
rules: [{name: budget, by: org, rate: $1/month, cost: llm}]`, answering(func(p peer, message string) {
				switch message {
				case invalid:
					p.say(`{"type":"error","error":{"message":"no"}}`)
				case toText, toAudio:
					p.say(strings.Replace(message, "session.update", "session.updated", 1))
				case sly:
					p.say(strings.Replace(done, "100}", `100,"output_token_details":{"audio_tokens":100}}`, 1))
				default:
					p.say(done)
				}
			}))
			caller, status := r.connect("/v1/realtime?model=m")
			if status != http.StatusSwitchingProtocols {
				t.Fatalf("the handshake got %d", status)
			}
			for i, message := range c.asks {
				caller.say(message)
				got, _ := caller.hear(1)
				if refused := c.missing != "" && i == len(c.asks)-1; len(got) != 1 || strings.Contains(got[0], "BLOCKED") != refused || refused && !strings.Contains(got[0], c.missing) {
					t.Fatalf("message %d got %q", i, got)
				}
			}
			if c.missing == "" {
				r.expectUsed("budget", 1_000_000, 6000)
			}
		})
	}
}

func TestASpentBudgetStopsAnswersThatNobodyAsksFor(t *testing.T) {
	const session = `{"type":"session.created","session":{"model":"small"}}`
	for name, match := range map[string]string{"any call": "{path: /*}", "a POST": "{method: POST}", "one model": "{json: {model: small}}"} {
		t.Run(name, func(t *testing.T) {
			provider := func(w http.ResponseWriter, r *http.Request) {
				conn, err := websocket.Accept(w, r, nil)
				if err != nil {
					return
				}
				defer conn.CloseNow() //nolint:errcheck // it may be closed already
				p := peer{conn, r.Context()}
				p.say(session)
				if heard, _ := p.hear(1); heard != nil {
					p.say(created)
					for range 20 { // each answer starts before the last has ended
						p.say(created, completed(1000, 0))
					}
					p.hear(1)
				}
			}
			r := newProviderRig(t, plain, "rules: [{name: tokens, match: "+match+", by: org, rate: 500/day, cost: llm}]", provider)
			// The first socket has the answer that spends the budget, and the one that was then under way.
			for _, want := range []int{2, 0} {
				var got []string
				if caller, status := r.connect("/v1/realtime"); status != http.StatusTooManyRequests {
					if got, _ = caller.hear(1); len(got) == 1 && got[0] == session {
						caller.say("speech")
					}
					more, _ := caller.hear(41)
					got = append(got, more...)
				}
				if answers := strings.Count(strings.Join(got, ""), "response.completed"); answers != want {
					t.Fatalf("%d answers came, want %d", answers, want)
				}
			}
		})
	}
}

func TestAListOfAllowedModelsHoldsOnASocket(t *testing.T) {
	r := newProviderRig(t, plain, "block: {method: POST, not: {json: {model: small}}}\n"+dailyTokens, answering(func(p peer, message string) {
		if message == create {
			p.say(completed(1, 1))
		} else {
			p.say(`{"setupComplete":{}}`)
		}
	}))
	caller, _ := r.connect("/")
	for range 2 {
		caller.say(create)
		if got, status := caller.hear(1); len(got) != 1 || got[0] != completed(1, 1) {
			t.Fatalf("an allowed model gave %q and %v", got, status)
		}
	}
	caller, _ = r.connect("/")
	caller.say(`{"setup":{"model":"models/large"}}`)
	if got, status := caller.hear(3); len(got) != 2 || !strings.Contains(got[1], "BLOCKED") || status != websocket.StatusPolicyViolation {
		t.Errorf("a session with another model gave %q and %v", got, status)
	}
}
