package llmusage

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stint/stint"
)

// A piece of a chat stream costs the gateway about 10 µs in system calls, and metering may add 15% to that.
func BenchmarkAPieceOfAStream(b *testing.B) {
	piece := []byte(`data: {"id":"chatcmpl-C0ffeeC0ffeeC0ffeeC0ffeeC0ffe","object":"chat.completion.chunk","created":1767225600,` +
		`"model":"gpt-4o-mini-2024-07-18","service_tier":"default","system_fingerprint":"fp_0123456789",` +
		`"choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"1234567890"}` + "\n\n")
	m := NewMeter(Estimate{})
	m.Respond(stint.Response{Status: 200, Header: map[string][]string{"Content-Type": {"text/event-stream"}}})
	for b.Loop() {
		m.Relay(piece)
	}
}

func TestSkippingHeadsChangesNoUsage(t *testing.T) {
	const head = `data: {"id":"a","created":1,"model":"small",`
	events := []string{
		head + `"choices":[{"delta":{"content":"some words"}}]}` + "\n\n",
		head + `"choices":[{"delta":{"content":"data: {\"id\":\"a\","}}]}` + "\r\n\r\n",
		head + `"usage":{"prompt_tokens":70,"completion_tokens":9}}` + "\n\n",
		head + `"choices":[{"delta":{"content":"cut` + "\n\n",
		`data: {"id":"a","model":"small","text":"other words"}` + "\n\n",
		": ping\n\n",
		head + `"choices":[{"index":0,"delta":{"content":" wörd"},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"a1"}` + "\n\n",
		head + `"choices":[{"index":0,"delta":{"content":""},"finish_reason":null}]}` + "\n\n",
		head + `"choices":[{"index":0,"delta":{"content":"a\"},\"finish_reason\":null}]}"},"finish_reason":null}]}` + "\n\n",
		head + `"choices":[{"index":0,"delta":{"content":"a"},"finish_reason":null}],"usage":{"completion_tokens":4}}` + "\n\n",
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		var stream []byte
		for range 1 + random.IntN(8) {
			stream = append(stream, events[random.IntN(len(events))]...)
		}
		var got, want reply
		skipping, plain, h := scanner{listener: &got, events: true}, scanner{listener: &want, events: true}, eventHead{}
		plain.feed(stream)
		for rest := stream; len(rest) > 0; {
			n := min(1+random.IntN(300), len(rest))
			h.feed(&skipping, &got, rest[:n])
			rest = rest[n:]
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%q\ngave %+v\nwant %+v", stream, got, want)
		}
	}
}
