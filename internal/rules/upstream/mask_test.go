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
		if len(got) != len(want) {
			t.Fatalf("%q became %q", text, got)
		}
		for i := range len(want) {
			if got[i] != want[i] && (got[i] != text[i] || !strings.Contains(want[max(i-holdFrom+2, 0):i+1], "(")) {
				t.Fatalf("%q became %q", text, got)
			}
		}
	}
}
