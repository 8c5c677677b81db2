package pathmatch

import (
	"net/url"
	"path"
	"regexp"
	"testing"
	"unicode/utf8"
)

// A limit applies to every path whose clean form its expression matches.
func FuzzRegexp(f *testing.F) {
	f.Add(`^/wiki/.*/(history|diff)$`, "/wiki/a/b/../%68istory")
	f.Add(`^/users/(?P<id>[^A-Z]+)$`, "//users/kim")
	f.Fuzz(func(t *testing.T, text, sent string) {
		pattern, err := ParseRegexp(text)
		if err != nil {
			return
		}
		var p Path
		p.Set(sent)
		reaches := pattern.Reaches(&p)
		if pattern.Names(&p) && !reaches {
			t.Fatal("an exemption would apply where a limit would not")
		}
		decoded, err := url.PathUnescape(sent)
		if clean := path.Clean("/" + decoded); err == nil && utf8.ValidString(clean) && regexp.MustCompile(text).MatchString(clean) && !reaches {
			t.Fatalf("it does not reach %q", clean)
		}
	})
}
