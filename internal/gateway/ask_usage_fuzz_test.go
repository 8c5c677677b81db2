package gateway

import (
	"encoding/json"
	"reflect"
	"testing"
)

// Every request for a stream ends up asking for usage, and nothing else in it changes.
func FuzzAskingForUsage(f *testing.F) {
	f.Add(`{"stream": true, "messages": [{"content": "}"}]} `)
	f.Add(` {"stream_options": {"a": [1], "include_usage": false}, "str\u0065am": true}`)
	f.Add(`{"stream": true, "stream_options": {"include_usage": true}, "stream_options": null}`)
	f.Fuzz(func(t *testing.T, body string) {
		var before, after map[string]any
		if json.Unmarshal([]byte(body), &before) != nil || before["stream"] != true {
			return
		}
		if s := askingForUsage(body); s != nil {
			if body = body[:s.from] + s.text + body[s.to:]; len(body) != s.length {
				t.Fatalf("the length of %q is given as %d", body, s.length)
			}
		}
		if err := json.Unmarshal([]byte(body), &after); err != nil {
			t.Fatalf("%v in %q", err, body)
		}
		if options, _ := after["stream_options"].(map[string]any); options["include_usage"] != true {
			t.Fatalf("%q does not ask for usage", body)
		}
		delete(before, "stream_options")
		delete(after, "stream_options")
		if !reflect.DeepEqual(before, after) {
			t.Fatalf("%q has another change", body)
		}
	})
}
