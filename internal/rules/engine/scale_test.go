package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stint/stint"
)

// BenchmarkManyRules decides a request that meets one of many patterns: each in a rule
// of its own, each in a match of one rule, or all in one match.
func BenchmarkManyRules(b *testing.B) {
	browser := "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 "
	for _, kind := range []struct {
		name, match, value string
		call               call
	}{
		{"path", "{path: %s}", `"/api/r%d/{id}"`, call{path: "/api/r7/42"}},
		{"glob", "{path: %s}", `"/files/*.e%d"`, call{path: "/files/report.e7"}},
		{"regex", "{path_regex: %s}", `'^/api/r%d/\d+$'`, call{path: "/api/r7/42"}},
		{"host", "{host: %s}", `"*.t%d.example.com"`, call{host: "www.t7.example.com"}},
		{"agent", "{header: {User-Agent: %s}}", `"*bot%d/*"`, call{headers: []string{"User-Agent", browser + "Bot7/1.0"}}},
		{"digest", "{header: {X-Token: %s}}", `"#%024d"`, call{headers: []string{"X-Token", "abc"}}},
		{"user", "{user: %s}", `u%d`, call{user: "u7"}},
	} {
		for _, layout := range []string{"rules", "matches", "values"} {
			for _, n := range []int{10, 10_000} {
				b.Run(fmt.Sprint(kind.name, "/", layout, "/", n), func(b *testing.B) {
					var values, matches, rules []string
					for i := n - 1; i >= 0; i-- {
						value := fmt.Sprintf(kind.value, i)
						values, matches = append(values, value), append(matches, fmt.Sprintf(kind.match, value))
					}
					switch layout {
					case "matches":
						matches = []string{"[" + strings.Join(matches, ",") + "]"}
					case "values":
						matches = []string{fmt.Sprintf(kind.match, "["+strings.Join(values, ",")+"]")}
					}
					for i, m := range matches {
						rules = append(rules, fmt.Sprintf("- {name: r%d, match: %s, by: [ip, route], rate: 1b/s}\n", i, m))
					}
					lim := stint.New(stint.Config{})
					defer lim.Close()
					p, err := quiet.Parse("stint.yaml", []byte(app+"rules:\n"+strings.Join(rules, "")), lim)
					if err != nil {
						b.Fatal(err)
					}
					defer p.Close()
					ctx, r := kind.call.request()
					for b.Loop() {
						ticket, _ := p.Admit(ctx, r)
						if met := ticket.Rule != ""; met == (kind.name == "digest") {
							b.Fatalf("it met the rule %q", ticket.Rule)
						}
						ticket.End(stint.Outcome{})
					}
				})
			}
		}
	}
}
