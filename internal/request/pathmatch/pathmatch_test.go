package pathmatch

import (
	"math/rand/v2"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Pattern {
	t.Helper()
	parse := Parse
	text, isRegexp := strings.CutPrefix(text, "~")
	if isRegexp {
		parse = ParseRegexp
	}
	p, err := parse(text)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return p
}

func TestReachesAndNames(t *testing.T) {
	for _, c := range []struct {
		pattern                string
		named, reached, missed string // paths, separated by spaces
	}{
		{"/login", "/login",
			`//login /login/ /a/../login /%6Cogin /Login /./login /login;x=1 /a/..;/login /a%2f..%2flogin /a\..\login /%2e/login login /login#x /log%C4%B1n /../login`,
			"/ /logins /login/x /a/login /%256Cogin /login%"},
		{"/", "/", "// /a/.. /.", "/a"},
		{"/*", "/ /a /a/b/", "// /a/../b *", ""},
		{"/files/*", "/files /files/ /files/A/b /files/a%20b /files/.hidden /files/a..b",
			"/files/../healthz /files/%2e%2e/x /FILES/a /files%2fa /files//a //files/../x /x/../files/%2e%2e /files/%252e /files/a%00",
			"/filesystem /a/files"},
		{"/users/{id}/posts", "/users/7/posts", "/users/a%2Fb/posts /users//7/posts /users/7/posts/", "/users/posts /users/7/8/posts"},
		{"/users/{id}", "/users/7", "/users/7/", "/users /users/"},
		{"/login", "", "/login.json /login.JSON/ /login.a.b /login%2ejson /login.css /login.", "/login.json/x /loginx.json"},
		{"/login/*", "", "/login.json", "/login.json/x"},
		{"/api*", "/api /api-v2", "/API2 /api2/ //api2", "/ap /api/users /v1/api"},
		{"/api*/*", "/api /api2/a/b", "/x/../api2/a", "/v1/api"},
		{"/*.php", "/a.php /.php", "/A.PHP /a.php/ /a%2ephp /a.php.json /a%0a.php", "/a.phps /a/b.php"},
		{"/*/b", "/a/b", "/a//b", "/b /a/a/b"},
		{"/v1/models/{model}:generate", "/v1/models/m-1.5:generate", "/v1/models/m:GENERATE", "/v1/models/:generate /v1/models/m:embed"},
		{`~^/wiki/.*/(history|diff)$`, "/wiki/a/b/diff", "/Wiki/a/History /wiki/a/diff/ //wiki/a/diff /wiki/a/%64iff /wiki/a/diff.json /wiki/%0a/diff /wiki/x/../a/diff", "/wiki/diff /wiki/a/diffs"},
		{`~^/docs/$`, "/docs/", "/docs /DOCS", "/docs/a"},
		{`~^/$`, "/", "//", "/a"},
		{`~^/[^A-Z]+$`, "/abc", "/ABC", "/"},
		{`~\.php(/|$)`, "/a/b.php /b.php/c", "/a.PHP", "/a.phps"},
		{"/docs/", "/docs/", "/docs", "/docs/a"},
		{"/café", "/caf%C3%A9 /café", "/CAF%C3%89", "/cafe"},
	} {
		pattern := mustParse(t, c.pattern)
		for kind, paths := range []string{c.named, c.reached, c.missed} {
			for sent := range strings.FieldsSeq(paths) {
				var p Path
				p.Set(sent)
				var tree Tree
				tree.Add(pattern, "", 1)
				if kind < 2 && len(tree.Find(nil, &p)) == 0 {
					t.Errorf("%s against %s: a tree does not find it", sent, c.pattern)
				}
				if names, reaches := pattern.Names(&p), pattern.Reaches(&p); names != (kind == 0) || reaches != (kind < 2) {
					t.Errorf("%s against %s: names %v, reaches %v", sent, c.pattern, names, reaches)
				}
			}
		}
	}
}

func TestSpellingsOfASegmentHaveOneValue(t *testing.T) {
	pattern := mustParse(t, "/users/{id}")
	for _, sent := range []string{"/users/ab", "/users/AB/", "/users/%61b", "/users/ab;v=2", "/users/x/../ab"} {
		var p Path
		p.Set(sent)
		if value, _ := pattern.Value(&p, "id"); value != "ab" || p.Normal() != "/users/ab" {
			t.Errorf("%s: value %q, normal %q", sent, value, p.Normal())
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"api": "slash", "/**": "final /*", "/{a:[0-9]}": "regular expression", "/{a": "around a name", "/a/.*": "path_regex", "/u/:id": "braces",
		"/a?b=1": "query", "/a//b": "clean", "/{a}/{a}": "twice", "/u/<id>": "braces", "/u/[id]": "regular expression", "/(a|b)": "regular expression",
		`/u/\d+`: "regular expression", "/a/.+": "regular expression", "/login$": "regular expression", "/a, /b": "list", "/a /b": "list", "/a,/b": "list",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q): %v; want %q in it", text, err, want)
		}
	}
}

func TestTreeAgreesWithPatternsAndWithTheStandardLibrary(t *testing.T) {
	var tree Tree
	var patterns []*Pattern
	for id, text := range strings.Fields("/ /* /a /a/* /a/b /a/{x} /{x}/b /{x}/{y}/* /b/a/b") {
		patterns = append(patterns, mustParse(t, text))
		tree.Add(patterns[id], "", id)
	}
	pieces := strings.Fields("/ / / / a b A .. . .x %2f %2e %61 ;")
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		sent := "/"
		for range random.IntN(8) {
			sent += pieces[random.IntN(len(pieces))]
		}
		decoded, _ := url.PathUnescape(sent)
		var p, cleaned Path
		p.Set(sent)
		cleaned.Set(path.Clean(decoded))
		found := tree.Find(nil, &p)
		for id, pattern := range patterns {
			reaches := pattern.Reaches(&p)
			if slices.Contains(found, id) != reaches || !reaches && pattern.Names(&cleaned) || pattern.Names(&p) && !pattern.Names(&cleaned) && sent != "/" {
				t.Fatalf("%s against %s: reaches %v, found %v", sent, pattern, reaches, found)
			}
		}
	}
}

func TestAPlainPathAllocatesNothing(t *testing.T) {
	var p Path
	if n := testing.AllocsPerRun(100, func() { p.Set("/api/v1/items/42") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestOnlyAFetchedStaticFileEscapesItsStemsRule(t *testing.T) {
	for _, text := range []string{"/login", "/log*n", "~^/login$"} {
		for sent, want := range map[string]bool{"/login.css": false, "/login.min.JS": false, "/login.json": true, "/login.css.json": true, "/login.html": true} {
			var p Path
			p.Set(sent)
			p.Fetch()
			if got := mustParse(t, text).Reaches(&p); got != want {
				t.Errorf("a GET of %s reaches %s: %v", sent, text, got)
			}
		}
	}
}

func TestValuesFromWithinASegment(t *testing.T) {
	for _, text := range []string{"/models/{model-id}:generate", `~^/models/(?P<model_id>[^/]+):generate$`} {
		pattern, name := mustParse(t, text), "model-id"
		if text[0] == '~' {
			name = "model_id"
		}
		var p Path
		p.Set("/models/%47em-1.5:generate")
		if value, _ := pattern.Value(&p, name); value != "gem-1.5" || !pattern.Has(name) {
			t.Errorf("%s: got %q", text, value)
		}
	}
}

func TestParseRegexpRefuses(t *testing.T) {
	for text, want := range map[string]string{`^/(?!api)`: "RE2", `^/a(`: "missing closing", `^api`: "starts with a slash", `~* \.php$`: "nginx"} {
		if _, err := ParseRegexp(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseRegexp(%q): %v; want %q in it", text, err, want)
		}
	}
}
