package gateway

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stint/stint/internal/rules/upstream"
)

func TestAWholeMessageIsMaskedAndNeverWaitsForTheNext(t *testing.T) {
	u := &upstream.Upstream{Headers: make([]upstream.Header, 1)}
	if err := u.Headers[0].SetSecret("", "sk-0123456"); err != nil {
		t.Fatal(err)
	}
	for contentType, message := range map[string]string{
		"application/grpc+proto":             "\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x0fsk-0123456 word",
		"application/vnd.amazon.eventstream": "\x00\x00\x00\x13sk-0123456 word",
		"text/event-stream":                  "data: sk-0123456 word\n\n",
	} {
		stalled := io.MultiReader(strings.NewReader(message+message), iotest.ErrReader(io.ErrNoProgress))
		got, _ := io.ReadAll(&redactedBody{from: iotest.OneByteReader(stalled), masker: u.Masker(), frames: framesOf(contentType)})
		if want := strings.ReplaceAll(message+message, "sk-0123456", "(secret)**"); string(got) != want {
			t.Errorf("%s: got %q, want %q", contentType, got, want)
		}
	}
}
