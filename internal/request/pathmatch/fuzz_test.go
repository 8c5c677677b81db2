package pathmatch

import (
	"cmp"
	"net/url"
	"path"
	"strings"
	"testing"
)

// No spelling of a path escapes a pattern that its clean form meets, and no
// spelling gains the favour of one that its clean form does not.
func FuzzPath(f *testing.F) {
	f.Add("/login", "/a/..%2f%6Cogin/")
	f.Add("/users/{id}/*", `/users;a/1\..\2#x`)
	f.Add("/caf%C3%A9/", "/café/")
	f.Add("/a*/{m}:x", "/ab/c:x.json")
	f.Fuzz(func(t *testing.T, text, sent string) {
		pattern, err := Parse(text)
		if err != nil {
			return
		}
		var tree Tree
		var p, cleaned Path
		tree.Add(pattern, cmp.Or(pattern.Clues()...), 1)
		p.Set(sent)
		reaches := pattern.Reaches(&p)
		if found := len(tree.Find(nil, &p)) > 0; reaches && !found || found && !reaches && !strings.ContainsAny(text, "*{") || pattern.Names(&p) && !reaches {
			t.Fatalf("reaches %t, names %t, found in a tree %t", reaches, pattern.Names(&p), found)
		}
		decoded, err := url.PathUnescape(sent)
		if err != nil {
			return
		}
		cleaned.Set((&url.URL{Path: path.Clean("/" + decoded)}).EscapedPath())
		if pattern.Names(&cleaned) && !reaches || pattern.Names(&p) && !pattern.Reaches(&cleaned) {
			t.Errorf("reaches %t and names %t, unlike %s", reaches, pattern.Names(&p), cleaned.Normal())
		}
	})
}
