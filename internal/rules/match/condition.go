package match

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/clues"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/request/pathmatch"
)

// HiddenPattern is shown in place of a pattern that holds part of a secret.
const HiddenPattern = "(a hidden pattern)"

// A Condition holds if its field has any one of its values. Give it those with [Condition.Add].
type Condition struct {
	Field Field
	// Anonymous is the value of a condition on the field of that kind.
	Anonymous bool
	// Regexp says that the values of a condition on the path are regular expressions.
	Regexp bool
	// Written has the values as they were given, and Shown the same with secrets masked.
	Written, Shown []string

	paths     []*pathmatch.Pattern
	addresses prefixMap[struct{}]
	lists     []*clientaddr.Set // from files, and too long to index
	exact     map[string]bool
	globs     []Glob
	digests   map[string]bool // of secrets, as Mask writes them
	list      listPattern

	// These are nil unless there are too many paths or globs to try each.
	pathTree  *pathmatch.Tree
	globClues *clues.Set
}

// Add gives the condition one more value to accept, or an attribute list its next item.
func (c *Condition) Add(text string, mode Mode) error {
	f := c.Field
	if f.Kind == AttrList {
		shown, err := c.list.add(text, mode)
		c.Written, c.Shown = append(c.Written, text), append(c.Shown, shown)
		return err
	}
	c.Written, c.Shown = append(c.Written, text), append(c.Shown, f.conceal(text, mode))
	switch {
	case f.Kind == IP:
		ranges, err := clientaddr.ParseRanges(text)
		for _, prefix := range ranges {
			c.addresses.put(prefix, struct{}{})
		}
		if err != nil { // its own message would repeat the value
			return errors.New("it is not an address or a range; write it as 192.0.2.1, 10.0.0.0/8 or private")
		}
		return nil
	case f.Kind == Path:
		parse := pathmatch.Parse
		if c.Regexp {
			parse = pathmatch.ParseRegexp
		}
		pattern, err := parse(text)
		if err == nil {
			c.paths = append(c.paths, pattern)
		}
		return err
	case f.Kind == Method && (!tokenShape.MatchString(text) || strings.Contains(text, "|")):
		return errors.New("write one method, or a list as in [GET, POST]")
	case f.Kind == Host && strings.ContainsAny(text, "/, "):
		return errors.New(`write a bare name, or a list as in [example.com, "*.example.com"]`)
	case f.Kind == Plan && strings.Contains(text, ", "):
		return errors.New("write one plan, or a list as in [pro, vip]")
	case f.Secrecy != Public && IsMask(text):
		if c.digests == nil {
			c.digests = map[string]bool{}
		}
		c.digests[text] = true
		return nil
	}
	glob := ParseGlob(f.fold(f.Normal(text)))
	if len(glob) > 1 {
		c.globs = append(c.globs, glob)
		return nil
	}
	if c.exact == nil {
		c.exact = map[string]bool{}
	}
	c.exact[glob[0]] = true
	if f.Kind == Method && glob[0] == "GET" {
		c.exact["HEAD"] = true
	}
	return nil
}

// AddList gives a condition on the address many ranges to accept, which are shown as one label.
func (c *Condition) AddList(label string, ranges clientaddr.Ranges) {
	c.Written, c.Shown = append(c.Written, label), append(c.Shown, label)
	c.lists = append(c.lists, clientaddr.NewSet(ranges))
}

// conceal returns a value in a form that may be stored and shown. A value that
// wins a favour is as good as a password, whatever its field's name.
func (f Field) conceal(text string, mode Mode) string {
	if f.Secrecy == Public || f.Secrecy == Unsure && mode == Restricting || text == "*" || IsMask(text) {
		return text
	}
	switch glob := ParseGlob(f.Normal(text)); {
	case len(glob) == 1:
		return Mask(glob[0])
	case f.Secrecy == Secret:
		return HiddenPattern
	}
	return text
}

func (c *Condition) holds(v *View, mode Mode) bool {
	switch c.Field.Kind {
	case Path:
		return c.holdsForPath(v.ReadPath(), mode)
	case IP:
		found := false
		c.addresses.find(v.Client, func(struct{}) { found = true })
		return found || slices.ContainsFunc(c.lists, func(list *clientaddr.Set) bool { return list.Contains(v.Client) })
	case Anonymous:
		return c.Anonymous == (v.Identity == stint.Identity{})
	case Method:
		return c.holdsForMethod(v, mode)
	case JSON, Form:
		if v.Withheld {
			v.Wanted = true
			return mode == Favouring
		}
	case AttrList:
		return c.list.fits(v.attrList())
	default:
	}
	values, sure := v.Values(c.Field)
	if c.Field.Kind == Attr && mode == Favouring { // a later value may be a client's text
		return len(values) > 0 && values[0] != "" && c.accepts(values[0])
	}
	if mode == Restricting { // if Stint cannot read the field, a limit or a block applies anyway
		return !sure || slices.ContainsFunc(values, c.accepts)
	}
	if !sure || len(values) == 0 || slices.ContainsFunc(values, func(value string) bool { return !c.accepts(value) }) {
		return false
	}
	if c.Field.InBody() { // every application must read the field as it was matched
		sent := v.bodyValue(c.Field)
		return sent.Is(values[0]) || slices.ContainsFunc(c.Written, sent.Is)
	}
	return true
}

// AcceptsAny reports whether one of a header's lines fits.
func (c *Condition) AcceptsAny(lines []string) bool {
	return slices.ContainsFunc(lines, func(line string) bool { return c.accepts(c.Field.Normal(line)) })
}

func (c *Condition) accepts(value string) bool {
	if len(c.digests) > 0 && c.digests[Mask(value)] {
		return true
	}
	value = c.Field.fold(value)
	return c.exact[value] || c.fitsGlob(value)
}

func (c Condition) covers(other Condition) bool {
	switch {
	case c.Field != other.Field || c.Anonymous != other.Anonymous:
		return false
	case c.Field.Kind == AttrList:
		return slices.Equal(c.Written, other.Written)
	case c.Field.Kind == Path:
		return !slices.ContainsFunc(other.paths, func(narrow *pathmatch.Pattern) bool {
			return !slices.ContainsFunc(c.paths, func(wide *pathmatch.Pattern) bool { return wide.Covers(narrow) })
		})
	}
	return !slices.ContainsFunc(other.Written, func(value string) bool { return !slices.Contains(c.Written, value) })
}

// name spells what the condition tests, as a policy does.
func (c Condition) name() string {
	if c.Regexp {
		return "path_regex"
	}
	return c.Field.String()
}

func (c Condition) String() string {
	switch {
	case c.Field.Kind == AttrList:
		return "the attributes [" + strings.Join(c.Shown, ", ") + "]"
	case c.Field.Kind != Anonymous:
		return c.name() + " " + words.List(c.Shown, "or")
	case c.Anonymous:
		return "anonymous callers"
	}
	return "identified callers"
}

// A Glob is the literal pieces between the stars of a pattern.
type Glob []string

// ParseGlob splits at each * that has no backslash before it.
func ParseGlob(text string) Glob {
	pieces := strings.Split(strings.ReplaceAll(text, `\*`, "\x00"), "*")
	for i := range pieces {
		pieces[i] = strings.ReplaceAll(pieces[i], "\x00", "*")
	}
	return pieces
}

// Fits reports whether the pattern matches all of text.
func (g Glob) Fits(text string) bool {
	if len(g) == 1 {
		return text == g[0]
	}
	text, ok := strings.CutPrefix(text, g[0])
	for i := 1; ok && i < len(g)-1; i++ {
		_, text, ok = strings.Cut(text, g[i])
	}
	return ok && strings.HasSuffix(text, g[len(g)-1])
}

// A prefixMap finds the ranges that hold an address, with one look-up for each
// prefix length in use.
type prefixMap[T any] struct {
	values  map[netip.Prefix]T
	lengths []int
}

func (m *prefixMap[T]) put(prefix netip.Prefix, value T) {
	if m.values == nil {
		m.values = map[netip.Prefix]T{}
	}
	m.values[prefix.Masked()] = value
	if !slices.Contains(m.lengths, prefix.Bits()) {
		m.lengths = append(m.lengths, prefix.Bits())
	}
}

func (m *prefixMap[T]) find(addr netip.Addr, found func(T)) {
	for _, bits := range m.lengths {
		if bits > addr.BitLen() {
			continue
		}
		prefix, _ := addr.Prefix(bits) // the length is in range
		if value, ok := m.values[prefix]; ok {
			found(value)
		}
	}
}
