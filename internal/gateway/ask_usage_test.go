package gateway

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/httpx/wire"
	"github.com/stint/stint/policy"
)

const (
	textEvent  = `data: {"choices":[{"delta":{"content":"\"usage\":{\"total_tokens\":1}"}}],"usage":null}` + "\n\n"
	usageEvent = `data: {"choices":[],"usage":{"prompt_tokens":3000,"completion_tokens":10}}` + "\n\n"
	doneEvent  = "data: [DONE]\n\n"
)

// left is what remains of acme's limit.
func (r providerRig) left(rule string) int64 {
	r.t.Helper()
	usage, err := r.policy.Usage(r.t.Context(), rule, "acme", "")
	if err != nil || len(usage) != 1 {
		r.t.Fatal(usage, err)
	}
	return usage[0].Remaining
}

func TestAskingForUsage(t *testing.T) {
	for body, want := range map[string]string{
		` { "stream" : true } `:                                                         ` { "stream" : true ,"stream_options":{"include_usage":true}} `,
		` {"stream_options" : null ,"stream":true}`:                                     ` {"stream_options" : {"include_usage":true} ,"stream":true}`,
		`{"stream":true,"stream_options":{"a":[1, 2]}}`:                                 `{"stream":true,"stream_options":{"a":[1, 2],"include_usage":true}}`,
		`{"stream":true,"stream_options":{"include_usage":true,"include_usage":false}}`: `{"stream":true,"stream_options":{"include_usage":true}}`,
		`{"stream":false,"str\u0065am":true}`:                                           `{"stream":false,"str\u0065am":true,"stream_options":{"include_usage":true}}`,
		`{"stream":true,"stream_options":{"include_usage":true}}`:                       "",
		`{"messages":[{"stream":true}],"stream":false}`:                                 "",
		`["stream",true]`: "",
		`"stream"`:        "",
	} {
		got := ""
		if s := askingForUsage(body); s != nil {
			if got = body[:s.from] + s.text + body[s.to:]; len(got) != s.length {
				t.Errorf("%s: the length is %d", got, s.length)
			}
		}
		if got != want {
			t.Errorf("%s became %s", body, got)
		}
	}
}

func TestAStreamIsBilledExactlyAndLooksAsItWasAskedFor(t *testing.T) {
	prompt := `"messages":[{"content":"` + strings.Repeat("word ", 20_000) + `"}]}`
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, `{"stream":true,"stream_options":{},`+prompt)
	_ = packer.Close() // to memory
	eachPair(t, func(t *testing.T, p pair) {
		r := newProviderRig(t, p, "rules: [{name: tokens, by: org, rate: 1M/day, cost: llm}]", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			var asked struct {
				Options map[string]bool `json:"stream_options"`
			}
			if err := json.Unmarshal(body, &asked); err != nil || !asked.Options["include_usage"] || r.Header.Get("Content-Encoding") != "" {
				t.Errorf("the provider was sent %.100s: %v", body, err)
			}
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			fmt.Fprint(w, textEvent, usageEvent, doneEvent)
		})
		for i, c := range []struct{ header, body, want string }{
			{"", `{"stream":true}`, textEvent + doneEvent},
			{"Accept-Encoding: gzip\n", `{"stream":true,` + prompt, textEvent + doneEvent},
			{"Content-Encoding: gzip\n", packed.String(), textEvent + doneEvent},
			{"", `{"stream":true,"stream_options":{"include_usage":true}}`, textEvent + usageEvent + doneEvent},
		} {
			if got := r.post("/v1/chat/completions", signedIn+c.header, c.body); got.body != c.want {
				t.Errorf("call %d: %v", i, got)
			}
			if used := 1_000_000 - r.left("tokens"); used != int64(i+1)*3010 {
				t.Errorf("after call %d, %d are used", i, used)
			}
		}
	})
}

type recorder struct {
	wire.Writer
	strings.Builder
}

func (r *recorder) Write(data []byte) (int, error) { return r.Builder.Write(data) }
func (*recorder) SetTrailer(wire.Header)           {}

func TestUsageIsHiddenHoweverTheStreamIsCut(t *testing.T) {
	long := `data: {"choices":[{"text":"` + strings.Repeat("x", 3*maxHeldEvent) + `"}]}` + "\n\n"
	withText := `data: {"choices":[{"finish_reason":"stop"}],"usage":{"total_tokens":5}}` + "\n\n"
	kept := ": ping\n\n" + textEvent + long + withText
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		lines := strings.NewReplacer("\n", []string{"\n", "\r\n"}[i%2])
		var got recorder
		w := &usageHider{Writer: &got, active: true}
		for rest := lines.Replace(kept + usageEvent + "data: [DONE]"); rest != ""; {
			n := min(1+random.IntN(1+i*i/4), len(rest))
			_, _ = w.Write([]byte(rest[:n])) // to memory
			if rest = rest[n:]; len(w.held) > maxHeldEvent {
				t.Fatalf("%d bytes are held", len(w.held))
			}
		}
		if w.SetTrailer(nil); got.String() != lines.Replace(kept+"data: [DONE]") {
			t.Fatalf("run %d ends in %q", i, got.String()[got.Len()-200:])
		}
	}
}

func TestAServerThatRefusesToBeAskedGetsTheCallAsItCame(t *testing.T) {
	const reported = `data: {"choices":[{"delta":{"content":"hi"}}],"usage":{"prompt_tokens":30,"completion_tokens":1}}` + "\n\n" + doneEvent
	long := `{"stream":true,"messages":[{"content":"` + strings.Repeat("word ", 20_000) + `"}]}`
	eachPair(t, func(t *testing.T, p pair) {
		sent := make(chan string, 10)
		r := newSharingRig(t, p, "[]", monthlyTokens, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			sent <- r.Header.Get("X-Secret") + string(body)
			switch {
			case bytes.Contains(body, []byte("wrong")):
				http.Error(w, "no such model", http.StatusBadRequest)
			case bytes.Contains(body, []byte("stream_options")):
				http.Error(w, "stream_options: Extra inputs are not permitted", http.StatusUnprocessableEntity)
			default:
				w.Header().Set("Content-Type", "text/event-stream")
				fmt.Fprint(w, reported)
			}
		})
		for _, c := range []struct {
			body, want string
			sends      int
		}{
			{`{"stream":true}`, reported, 2},
			{long, reported, 2},
			{`{"stream":true,"model":"wrong"}`, "no such model\n", 1},
			{`{"stream":true,"stream_options":{}}`, "stream_options: Extra inputs are not permitted\n", 2},
		} {
			got := r.post("/v1/chat/completions", signedIn, c.body)
			<-r.settled
			if got.body != c.want || len(sent) != c.sends {
				t.Fatalf("%.40s was sent %d times: %v", c.body, len(sent), got)
			}
			if <-sent; c.sends == 2 && <-sent != markedSecret+c.body {
				t.Errorf("%.40s was changed when it was sent again", c.body)
			}
		}
		r.expectUsed("tokens", 1_000_000, 2*31)
	})
}

func TestTheDefaultUpstreamIsAskedUnderARuleForModels(t *testing.T) {
	address := plain.serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		asked := bytes.Contains(body, []byte("include_usage"))
		w.Header().Set("X-Asked", fmt.Sprint(asked))
		w.Header().Set("Content-Type", "text/event-stream")
		if fmt.Fprint(w, textEvent); asked {
			fmt.Fprint(w, usageEvent)
		}
	})
	gate, err := policy.Parse("stint.yaml", []byte("rules: {name: tokens, by: header:X-Team, match: {path: /v1/*}, rate: 1M/month, cost: llm}"), stint.New(stint.Config{}))
	if err != nil {
		t.Fatal(err)
	}
	defer gate.Close()
	r := providerRig{rig: newRig(t, plain, options{gate: gate}, address), policy: gate}
	for path, asked := range map[string]string{"/v1/chat/completions": "true", "/search/completions": "false"} {
		if got := r.post(path, "X-Team: acme\n", `{"stream":true}`); got.body != textEvent || got.header.Get("X-Asked") != asked {
			t.Errorf("%s: %v", path, got)
		}
	}
	r.expectUsed("tokens", 1_000_000, 3010)
}
