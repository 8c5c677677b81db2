package spec_test

import (
	"testing"

	"github.com/stint/stint/internal/rules/spec"
)

func TestUsageIsAskedForWhereModelsAreBilled(t *testing.T) {
	for _, c := range []struct {
		upstream, cost string
		want           bool
	}{
		{"url: https://api.openai.com", "llm", true},
		{"url: https://api.openai.com", "1", false},
		{"url: https://api.openai.com, ask_usage: false", "llm", false},
		{"url: https://api.openai.com, ask_usage: true", "1", true},
	} {
		text := "upstreams: [{name: u, " + c.upstream + "}]\nrules: {name: r, by: ip, rate: 1M/day, cost: " + c.cost + "}"
		p, found := spec.Parse("p.yaml", []byte(text)).Check()
		if p == nil || p.Upstreams[0].AskUsage != c.want {
			t.Errorf("with %s and cost %s, ask_usage is not %t: %v", c.upstream, c.cost, c.want, found)
		}
	}
}
