package spec

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/stint/stint/internal/core/yamlfile"
)

// An Upstream is a service that the gateway sends the matching requests to. It needs a Name and a URL.
type Upstream struct {
	Name  string  `yaml:"name"`
	Match []Match `yaml:"match"`
	URL   string  `yaml:"url"`
	// RewriteHost is off by default, except for an https upstream that is given a secret.
	RewriteHost *bool                  `yaml:"rewrite_host"`
	Headers     map[string]HeaderValue `yaml:"headers"`
	// PassCredentials sends on what a caller signs in to Stint with. It is on by default, except for an upstream that is given a secret.
	PassCredentials *bool `yaml:"pass_credentials"`
	// Anonymous is "allow" or "refuse". The default is to refuse only if a header has a secret.
	Anonymous string `yaml:"anonymous"`
	// AskUsage asks for the usage of each chat stream and transcription. By default it is on where a rule has cost: llm.
	AskUsage *bool `yaml:"ask_usage"`
	// Shared lists the IDs and paths at a model provider that every team may use, or is "all".
	Shared []string `yaml:"shared"`
	// Overload and Breaker take the place of the policy's. NoOverload and NoBreaker turn those off.
	Overload              *Overload `yaml:"overload"`
	Breaker               *Breaker  `yaml:"breaker"`
	NoOverload, NoBreaker bool
}

// A HeaderValue is Text, or a secret from the variable Env or from File.
type HeaderValue struct {
	// Text may have {user}, {org}, {plan} and {api_key}.
	Text string
	Env  string `yaml:"env"`
	File string `yaml:"file"`
	// Scheme, such as Bearer, goes before a secret.
	Scheme string `yaml:"scheme"`
}

const (
	exampleUpstream = `{name: auth, match: {path: /auth/*}, url: "http://127.0.0.1:3001"}`
	exampleHeaders  = `headers: {Authorization: {env: API_AUTH}, X-Org: "{org}"}`
)

// upstream takes "overload: false" and "breaker: false" too.
func (d *decoder) upstream(n *node, u *Upstream) {
	switches := map[string]*bool{"overload": &u.NoOverload, "breaker": &u.NoBreaker}
	rest := *n
	rest.Fields = slices.DeleteFunc(slices.Clone(n.Fields), func(f yamlfile.Field) bool {
		on, err := parseBool(f.Value.Text)
		off := switches[f.Key.Text]
		if off != nil {
			*off = err == nil && !on
		}
		return off != nil && *off
	})
	d.fields(&rest, reflect.ValueOf(u).Elem(), "upstreams")
	d.misspelt[n] = d.misspelt[&rest]
}

func (d *decoder) headerValue(n *node, h *HeaderValue) {
	switch {
	case n.Kind != yamlfile.Map:
		h.Text, _ = d.text(n, "a header")
	case len(n.Fields) == 1 && n.Fields[0].Value.Kind == yamlfile.Null && slices.Contains([]string{"user", "org", "plan", "api_key"}, n.Fields[0].Key.Text):
		h.Text = "{" + n.Fields[0].Key.Text + "}" // it was written without quotes
	default:
		d.fields(n, reflect.ValueOf(h).Elem(), "a header")
	}
}

func encodeUpstream(u Upstream) *yaml.Node {
	fields := encodeFields(reflect.ValueOf(u))
	if u.NoOverload {
		fields.Content = append(fields.Content, plain("overload"), plain("false"))
	}
	if u.NoBreaker {
		fields.Content = append(fields.Content, plain("breaker"), plain("false"))
	}
	return fields
}

// SecretFiles are the files that the upstreams' headers name.
func (s *Spec) SecretFiles() (paths []string) {
	for _, u := range s.Upstreams {
		for _, h := range u.Headers {
			if h.File != "" {
				paths = append(paths, beside(s.File, h.File))
			}
		}
	}
	return paths
}

func beside(policy, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(policy), name)
}

var variableShape = regexp.MustCompile(`^[A-Z]+(_[A-Z0-9]+)*$`)

// read gets a secret. An error does not repeat a name that may be the secret itself.
func (h HeaderValue) read(policy string) (string, error) {
	if h.File != "" {
		path := beside(policy, h.File)
		text, err := readText(path)
		if err == nil {
			return text, nil
		}
		cause := "it is not a plain, short file"
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			cause = failed.Err.Error()
		}
		return "", errors.New("file: " + cause + "; name a file that holds the secret, relative to the policy")
	}
	switch value := os.Getenv(h.Env); {
	case strings.TrimSpace(value) != "":
		return value, nil
	case variableShape.MatchString(h.Env):
		return "", errors.New("the environment variable " + h.Env + " is not set, or is empty")
	}
	return "", errors.New("env: no environment variable has this name; give the name alone, as in API_AUTH")
}
