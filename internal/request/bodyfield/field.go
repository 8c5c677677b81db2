// Package bodyfield reads the json: and form: fields that rules count by and
// match on.
//
// The caller writes the body, and Stint cannot know how the application will
// parse it. So a field is looked for wherever a common framework would find it:
// in JSON whatever the content type, in a form, in a multipart body and in the
// query, under any spelling of its name. Where those disagree, or some of the
// body cannot be read, the value is unclear, and no guess is made.
package bodyfield

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A Field names one value in a request's body.
type Field struct {
	spec   string
	json   bool
	name   string   // as written
	path   []string // name, split at its dots
	folded []string // path, through foldName
	flat   string   // name, through foldFormName
}

// Parse reads "json:NAME" or "form:NAME". Dots lead into JSON objects.
func Parse(spec string) (Field, error) {
	kind, name, _ := strings.Cut(spec, ":")
	if kind != "json" && kind != "form" {
		return Field{}, fmt.Errorf("body field %q: write json:NAME or form:NAME", spec)
	}
	name = strings.TrimSpace(name)
	f := Field{spec: kind + ":" + name, json: kind == "json", name: name, flat: foldFormName(name)}
	f.path = strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimSuffix(name, "[]")), ".")
	for _, part := range f.path {
		f.folded = append(f.folded, foldName(part))
	}
	if slices.Contains(f.folded, "") {
		return Field{}, fmt.Errorf("body field %q: a name is missing; write it as in %s:email or %[2]s:user.email", spec, kind)
	}
	if f.json && (f.path[0] == "$" || strings.Contains(name, "[")) {
		return Field{}, fmt.Errorf("body field %q: write only names and dots, as in json:user.email; arrays are looked through", spec)
	}
	return f, nil
}

// String spells the field as a policy file does.
func (f Field) String() string { return f.spec }

// foldRune goes through upper case so that ſ, ı and the Kelvin sign meet s, i and k.
func foldRune(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// maxNormalized is the longest value, in bytes, that Fold normalizes. It fits any spelling of the
// longest email address. Normalizing can make a text 11 times as long, so a large one is left alone.
const maxNormalized = 1024

// Fold drops what applications commonly ignore in a value: letter case, blanks or invisible
// characters around it, and Unicode's other spellings of a letter. Django, for one, signs
// "ａlice" in as "alice".
func Fold(value string) string {
	value = strings.TrimFunc(value, isBlank)
	if len(value) > maxNormalized {
		return strings.Map(foldRune, value)
	}
	value = strings.TrimFunc(norm.NFKC.String(value), isBlank)
	return norm.NFKC.String(strings.Map(foldRune, value)) // some letters compose only in lower case
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Cf) }

// foldName makes user_name, userName and "User-Name" one name, as some decoders
// do. A leading underscore stays, because id and _id often appear together.
func foldName(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	name = strings.TrimSpace(name)
	folded := strings.Map(func(r rune) rune {
		if strings.ContainsRune("_- .[]", r) {
			return -1
		}
		return foldRune(r)
	}, name)
	if strings.HasPrefix(name, "_") {
		return "_" + folded
	}
	return folded
}

// foldFormName is foldName without array indexes, so that email[0] is email.
func foldFormName(name string) string {
	if !strings.Contains(name, "[") {
		return foldName(name)
	}
	parts := slices.DeleteFunc(strings.Split(name, "["), func(part string) bool {
		return strings.TrimLeft(part, "0123456789") == "]"
	})
	return foldName(strings.Join(parts, "["))
}
