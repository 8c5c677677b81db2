package spec_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"go.yaml.in/yaml/v4"

	"github.com/stint/stint/internal/rules/describe"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/internal/testing/testkit"
)

// everyField has each section of a policy, and each field at least once.
const everyField = `
trusted_proxies: [private]
client_ip_header: X-Real-IP
identity:
  application: true
  api_keys: {header: X-Key, file: keys.yaml}
  headers: {from: 10.0.0.0/8, user: X-User, org: X-Org, plan: X-Plan}
  jwt: {secret: s, secret_env: S, secret_file: s.txt, public_key: k, public_key_file: k.pem, jwks_url: "https://a.example/k",
    issuer: us, audience: api, header: X-Token, cookie: token, user: sub, org: org, plan: plan}
exempt: {method: GET, path: /a, host: a.example, ip: 192.0.2.1, user: u, org: o, api_key: k, plan: p, anonymous: false, not: {path: /b},
  header: {A: b}, cookie: {a: b}, query: {a: b}, json: {a: b}, form: {a: b}, attr: {a: b}}
block: [{ip: "2001:db8::/32"}]
rules:
  - {name: a, match: {path: /a}, by: [ip], rate: 10/s, burst: 20, algorithm: gcra, over: wait, max_wait: 2s, queue: 5, cost: 2, lease: true,
    plans: {vip: {rate: 50/s, burst: 60}}, overrides: {192.0.2.1: unlimited}, ban: {after: 9/min, for: 1m, max: 1h}, on_store_failure: allow,
    status: 403, message: Wait, hide_remaining: true, ipv4_prefix: 24, ipv6_prefix: 48}
  - {name: b, by: user, rate: 5/h, algorithm: sliding-window, segments: 4, count: {status: [401, 5xx]}}
  - {name: c, by: org, rate: 5/day, timezone: UTC, meter: true, notify: [80%, 1], cost: {reserve: 2, header: X-Cost}}
  - {name: d, by: api_key, concurrency: 4, plans: {vip: 8}, group: g, label: slots}
  - {name: e, match: {attr_list: [a=b, c, ...]}, unlimited: true, replaces: slots}
  - {name: f, by: org, rate: $5/min, burst: $7.50, cost: {reserve: $0.01}, plans: {vip: {rate: $9/min, burst: $20}}}
prices: {default: {input: 5, cached_input: 0.5, cache_write: 6.25, cache_write_1h: 10, output: 15,
  audio_input: 1, cached_audio_input: 1, audio_output: 1, image_input: 1, cached_image_input: 1, image_output: 1},
  m: {input: 1, output: 2, above: {200k: 2}, tiers: {batch: 0.5, fast: {input: 2, output: 4, above: {200k: {input: 3, output: 5}}}}, regions: {us: 1.1}, fees: {web_search: 0.01}}}
upstreams:
  - {name: u, match: {path: /a}, url: "https://a.example", rewrite_host: true, pass_credentials: true, anonymous: allow, overload: {limit: 5}, breaker: true,
    headers: {A: {env: A, scheme: Bearer}, B: {file: b.txt}, C: "{org}"}}
overload: {limit: vegas, queue: 10, max_wait: 1s, priorities: {critical: {path: /a}, high: {path: /b}, normal: {path: /c}, low: {path: /d}}}
breaker: {failure_share: 0.5, min_calls: 5, window: 10s, slow_after: 1s, cooldown: 5s, probes: 2}
cors: {origins: "https://a.example", credentials: true, preflights: 10/s}
ietf_headers: true
body_limit: 64KiB
`

// judges are the parser and the schema.
type judges struct {
	t      *testing.T
	schema *jsonschema.Schema
}

func newJudges(t *testing.T) judges {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(spec.Schema()))
	compiler := jsonschema.NewCompiler()
	if err == nil {
		err = compiler.AddResource("stint.schema.json", document)
	}
	if err != nil {
		t.Fatal(err)
	}
	return judges{t, compiler.MustCompile("stint.schema.json")}
}

func (j judges) decode(text string) (value any) {
	j.t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		j.t.Fatal(err)
	}
	return value
}

func (j judges) parse(text string) error {
	_, mistakes := spec.Parse("p.yaml", []byte(text)).Check()
	return mistakes.Err()
}

func (j judges) judge(document any) (byParser, bySchema error) {
	text, _ := json.Marshal(document) // it holds only plain values
	return j.parse(string(text)), j.schema.Validate(document)
}

// eachValue visits every value under root, with a way to try another in its place.
func eachValue(root any, path string, visit func(path string, value any, set func(any))) {
	step := func(path string, value any, set func(any)) {
		visit(path, value, set)
		set(value)
		eachValue(value, path, visit)
	}
	switch root := root.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(root)) {
			step(path+"/"+name, root[name], func(v any) { root[name] = v })
		}
	case []any:
		for i := range root {
			step(fmt.Sprint(path, "/", i), root[i], func(v any) { root[i] = v })
		}
	}
}

// offered is the fields or values that the parser suggests in place of the nonsense "zzzzzz".
func offered(err error) []string {
	list := regexp.MustCompile(`(?:"zzzzzz"|of this name)[;:] use (\S+(?:(?:,| or) \S+)*)$`).FindStringSubmatch(fmt.Sprint(err))
	if list == nil {
		return nil
	}
	return regexp.MustCompile(`, | or `).Split(list[1], -1)
}

// unknown reports whether the schema's complaint includes a field that it does not know.
func unknown(err error, name string) bool {
	failure, _ := err.(*jsonschema.ValidationError) //nolint:errorlint // Validate wraps nothing
	if failure == nil {
		return false
	}
	extra, _ := failure.ErrorKind.(*kind.AdditionalProperties)
	return extra != nil && slices.Contains(extra.Properties, name) ||
		slices.ContainsFunc(failure.Causes, func(cause *jsonschema.ValidationError) bool { return unknown(cause, name) })
}

func TestSchemaAndReferenceHaveTheParsersFields(t *testing.T) {
	j := newJudges(t)
	document := j.decode(everyField)
	if byParser, bySchema := j.judge(document); byParser != nil || bySchema != nil {
		t.Fatalf("parser: %v\nschema: %v", byParser, bySchema)
	}
	var reference []byte
	for _, page := range []string{"policy.md", "identity.md", "llm.md"} {
		text, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", page))
		if err != nil {
			t.Fatal(err)
		}
		reference = append(reference, text...)
	}

	parsed := map[string]bool{}
	eachValue([]any{document}, "", func(path string, value any, _ func(any)) {
		section, ok := value.(map[string]any)
		if !ok {
			return
		}
		section["zzzzzz"] = 1
		byParser, bySchema := j.judge(document)
		delete(section, "zzzzzz")
		fields := offered(byParser)
		if (fields != nil) != unknown(bySchema, "zzzzzz") {
			t.Errorf("%s with an unknown field:\nparser: %v\nschema: %v", path, byParser, bySchema)
		}
		for _, name := range fields {
			if parsed[name] = true; section[name] == nil {
				section[name] = 1
				if unknown(j.schema.Validate(document), name) {
					t.Errorf("the schema lacks %s/%s", path, name)
				}
				delete(section, name)
			}
			if !strings.Contains(string(reference), "`"+name+"`") {
				t.Errorf("the reference lacks %s/%s", path, name)
			}
		}
	})
	eachValue([]any{j.decode(spec.Schema())}, "", func(path string, value any, _ func(any)) {
		if properties, ok := value.(map[string]any); ok && strings.HasSuffix(path, "/properties") {
			for name := range properties {
				if !parsed[name] {
					t.Errorf("the parser lacks %s/%s", path, name)
				}
			}
		}
	})
}

// Each value of a whole policy is swapped for each of these in turn.
const substitutes = `[zzzzzz, "", 0, 1, -1, 1.5, 65, 129, 600, 1000001, 1000000000001, "3", "1,000", 10k, true, "no", 50%, 3s, 2 days, 7/min, 7 per hour, $7/min, $7,
  /x/*, 10.0.0.0/8, unlimited, llm, adaptive, 4xx, "header:X", 1MiB, [], [1], [[1]], [/x], {}, {path: /x}, [{path: /x}], {rate: 7/s}]`

func TestSchemaAgreesWithTheParserOnValues(t *testing.T) {
	j := newJudges(t)
	sections, _ := j.decode(everyField).(map[string]any)
	for name, section := range sections {
		parts := []any{section}
		if name == "rules" {
			parts, _ = section.([]any)
		}
		for _, part := range parts { // small documents keep the test quick
			document := map[string]any{"identity": map[string]any{"application": true}, "rules": []any{}}
			document[name] = part
			j.compareValues(document, "/"+name)
		}
	}
}

func (j judges) compareValues(document any, under string) {
	t := j.t
	others, _ := j.decode(substitutes).([]any)
	eachValue(document, "", func(path string, _ any, set func(any)) {
		if !strings.HasPrefix(path, under) {
			return
		}
		for _, other := range others {
			set(other)
			bySchema := j.schema.Validate(document)
			if bySchema == nil && other != "zzzzzz" && other != "" && fmt.Sprint(other) != "[[1]]" {
				continue // the parser may know better: it sees how fields fit together
			}
			byParser, _ := j.judge(document)
			switch {
			case byParser == nil && strings.HasPrefix(path, "/identity"): // checked as sources are opened, which Check does not do
			case bySchema == nil && strings.HasSuffix(path, "/timezone"): // the schema has no list of zones
			case strings.Contains(fmt.Sprint(byParser), "no rule has that label"): // the schema sees one rule at a time
			case (byParser == nil) != (bySchema == nil):
				t.Errorf("%s: %#v\nparser: %v\nschema: %v", path, other, byParser, bySchema)
			}
			if other != "zzzzzz" {
				continue
			}
			for _, option := range offered(byParser) {
				set(option)
				if err := j.schema.Validate(document); err != nil {
					t.Errorf("%s: the schema refuses %s: %v", path, option, err)
				}
			}
		}
	})
}

func TestStarterAndExamplesPassBoth(t *testing.T) {
	j := newJudges(t)
	policies := map[string]string{
		"the starter":              spec.Starter(),
		"the starter, uncommented": regexp.MustCompile(`(?m)^( *)# `).ReplaceAllString(spec.Starter(), "$1"),
	}
	for _, name := range []string{"saas", "login", "llm", "crawler"} {
		text, err := os.ReadFile(filepath.Join(testkit.Root(t), "examples", name+".yaml"))
		if err != nil {
			t.Fatal(err)
		}
		policies[name] = string(text)
	}
	for name, text := range policies {
		p, mistakes := spec.Parse(name, []byte(text)).Check()
		if err := mistakes.Err(); err != nil {
			t.Fatal(err)
		}
		if err := j.schema.Validate(j.decode(text)); err != nil || len(describe.Warnings(p)) > 0 {
			t.Errorf("%s: schema: %v; warnings: %v", name, err, describe.Warnings(p))
		}
	}
}
