package upstream

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestASecretIsMaskedHoweverTheTextIsCut(t *testing.T) {
	const secret = "sk-sk-s/cret"
	u := &Upstream{Headers: make([]Header, 1)}
	if err := u.Headers[0].SetSecret("Bearer", secret); err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(3, 4))
	words := []string{secret, `sk-sk-s\/cret`, "sk-", "sk-sk-s", "s", " the "}
	for range 2000 {
		var text, got string
		for range 6 {
			text += words[random.IntN(len(words))]
		}
		m := u.Masker()
		for rest := text; rest != ""; {
			n := 1 + random.IntN(len(rest))
			got += string(m.Mask([]byte(rest[:n]), n == len(rest)))
			rest = rest[n:]
		}
		want := strings.NewReplacer(secret, "(secret)****", words[1], "(secret)*****").Replace(text)
		if got != want {
			t.Fatalf("%q became %q", text, got)
		}
	}
}

// A caller who has its own text echoed sees where the pieces end, and could guess the secret byte by byte.
func TestWhatIsHeldBackSaysNothingOfTheSecret(t *testing.T) {
	u := &Upstream{Headers: make([]Header, 1)}
	if err := u.Headers[0].SetSecret("Bearer", "sk-proj-abcdef"); err != nil {
		t.Fatal(err)
	}
	sent := func(piece string) int {
		m := u.Masker()
		return len(m.Mask([]byte(piece), false))
	}
	if right, wrong := sent("say sk-proj-a"), sent("say sk-proj-Z"); right != wrong {
		t.Errorf("%d bytes are sent of a right guess, and %d of a wrong one", right, wrong)
	}
	if event := "data: sk-proj\n\n"; sent(event) != len(event) {
		t.Error("a whole event is held back")
	}
}

func BenchmarkMaskAPiece(b *testing.B) {
	u := &Upstream{Headers: make([]Header, 1)}
	if err := u.Headers[0].SetSecret("Bearer", "sk-proj-"+strings.Repeat("aB3-xY9_", 20)); err != nil {
		b.Fatal(err)
	}
	m, piece := u.Masker(), []byte(`data: {"id":"chatcmpl-C0ffeeC0ffeeC0ffeeC0ffeeC0ffe","object":"chat.completion.chunk","created":1767225600,`+
		`"model":"gpt-4o-mini-2024-07-18","service_tier":"default","system_fingerprint":"fp_0123456789","choices":[{"index":0,`+
		`"delta":{"content":" word"},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"sY3"}`+"\n\n")
	for b.Loop() {
		m.Mask(piece, false)
	}
}
