package spec

import (
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/mistake"
)

// CheckMatches validates matches that stand outside a policy, as a temporary rule's do.
func CheckMatches(matches []Match, mode match.Mode) (match.List, error) {
	c := new(checker)
	list := c.matches(matches, unplaced, "the match", mode)
	if len(list) == 0 {
		c.fail(unplaced, `the match names nothing; name something, as in {"ip": "203.0.113.7"}`)
	}
	return list, firstMistake(&c.mistakes)
}

// unplaced is the cursor for something so short that a mistake in it needs no path.
var unplaced = cursor{place: mistake.Place{Line: 1, Column: 1}}

func (c *checker) matches(matches []Match, at cursor, noun string, mode match.Mode) (list match.List) {
	for i := range matches {
		list = append(list, c.match(&matches[i], at.item(i), noun, mode))
	}
	return list
}

func (c *checker) match(given *Match, at cursor, noun string, mode match.Mode) *match.Match {
	m, before := &match.Match{At: at.place}, c.mistakes.Added
	add := func(f match.Field, values []string, at cursor) {
		condition := match.Condition{Field: f}
		c.each(values, at, f.Kind.String(), func(text string) error {
			if ranges, isFile := c.addresses[text]; isFile && f.Kind == match.IP {
				condition.AddList(text, ranges)
				return nil
			}
			return condition.Add(text, mode)
		})
		m.Conditions = append(m.Conditions, condition)
	}
	plain := func(kind match.Kind, values []string) {
		if values != nil {
			add(match.Field{Kind: kind}, values, at.field(kind.String()))
		}
	}
	named := func(kind match.Kind, values map[string][]string) {
		at := at.field(kind.String())
		c.namesSomething(values != nil && len(values) == 0, at, kind.String())
		for _, e := range entries(values, at) {
			f, err := match.Named(kind, e.name)
			if err != nil {
				c.fail(e.nameAt, "%s: %v", kind, err) // the value, perhaps a secret, may have run into the name
			}
			add(f, append([]string{}, e.value...), e.at)
		}
	}
	plain(match.Method, given.Method)
	plain(match.Path, given.Path)
	if given.PathRegex != nil {
		condition := match.Condition{Field: match.Field{Kind: match.Path}, Regexp: true}
		c.each(given.PathRegex, at.field("path_regex"), "path_regex", func(text string) error { return condition.Add(text, mode) })
		m.Conditions = append(m.Conditions, condition)
	}
	plain(match.Host, given.Host)
	plain(match.IP, given.IP)
	plain(match.User, given.User)
	plain(match.Org, given.Org)
	plain(match.APIKey, given.APIKey)
	plain(match.Plan, given.Plan)
	if given.Anonymous != nil {
		m.Conditions = append(m.Conditions, match.Condition{Field: match.Field{Kind: match.Anonymous}, Anonymous: *given.Anonymous})
	}
	named(match.Header, given.Header)
	named(match.Cookie, given.Cookie)
	named(match.Query, given.Query)
	named(match.Attr, given.Attr)
	plain(match.AttrList, given.AttrList)
	named(match.JSON, given.JSON) // the body comes last, so that it is read only for requests that match in all else
	named(match.Form, given.Form)
	for i := range m.Conditions {
		m.Conditions[i].Index()
	}
	c.namesSomething(given.Not != nil && len(given.Not) == 0, at.field("not"), "not")
	m.Not = c.matches(given.Not, at.field("not"), "not", !mode)

	if len(m.Conditions)+len(m.Not) == 0 && c.mistakes.Added == before && !c.faulty[at.node] {
		c.fail(at, "%s names nothing, so it would hold for every request; name something, as in {path: /*}, or remove it", noun)
	}
	return m
}

func (c *checker) namesSomething(empty bool, at cursor, name string) {
	if empty && !c.faulty[at.node] {
		c.fail(at, "%s names nothing; give it a value, or remove it", name)
	}
}
