package llmusage

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stint/stint/internal/testing/fakerequest"
)

// However a caller spells its JSON, the estimate reserves the output that encoding/json reads from it.
func FuzzEstimate(f *testing.F) {
	f.Add(`{"model": "m", "max_tokens": 5000, "n": 2, "messages": [{"content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]}]}`, "application/json")
	f.Add(`{"a": ["\"", {"max_tokens": 1}], "max\u005ftokens": 2e4}`, "")
	f.Add("--b\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\nabc\r\n--b--\r\n", "multipart/form-data; boundary=b")
	f.Fuzz(func(t *testing.T, body, contentType string) {
		r := fakerequest.New(body, "Content-Type", contentType)
		r.Path = "/v1/chat/completions"
		e := EstimateOf(r)
		usage := e.Usage()
		if usage.Input < 0 || usage.Output <= 0 {
			t.Fatalf("it reserves %+v", usage)
		}
		var members map[string]any
		if json.Unmarshal([]byte(body), &members) == nil {
			if most, _ := members["max_tokens"].(float64); most >= 1 && most < 1e6 && usage.Output < int64(most) {
				t.Fatalf("it reserves %d for an output of %v", usage.Output, most)
			}
		}
		if batch, _, err := e.WithFile(strings.NewReader(body)); err != nil || batch.promptBytes < 0 || batch.output < 0 {
			t.Fatalf("as a batch's file: %+v, %v", batch, err)
		}
	})
}
