package match

import (
	"math"
	"slices"
	"strings"

	"github.com/stint/stint/internal/core/clues"
	"github.com/stint/stint/internal/request/pathmatch"
)

// Up to this many matches, with this many values in all, are quicker to try than to look up: see BenchmarkAdmit.
const fewMatches, fewValues = 4, 16

// An Index finds the items that match a request without trying them all. Each
// match is filed under the one of its conditions that the fewest others share:
// a path, an address range, an exact value, or a literal piece of a wildcard. One with
// none, such as a lone star, is tried on every request. A list of attributes is always the one.
type Index struct {
	Items []List // an item with no matches holds for every request
	mode  Mode

	proven []bool // by item: see Proven

	// entries has each match, in the items' order. The fields below hold positions in it.
	entries   []entry
	few       []int // all of them, if they are few
	always    []int
	paths     *pathmatch.Tree
	lists     *listTree
	addresses prefixMap[[]int]
	values    []valueIndex
	positions map[Field]int // in values
}

type entry struct {
	item int
	test *Match // nil if it holds whenever it is found
}

type valueIndex struct {
	field      Field
	ids        map[string][]int // by value, or by the digest of one
	hasDigests bool
	globs      clues.Set
	all        []int
}

// An indexKey is one value that a condition can be filed under.
type indexKey struct {
	field Field
	value string
}

// NewIndex indexes items, which it keeps. Each is found by its position.
func NewIndex(items []List, mode Mode) Index {
	x := Index{Items: items, mode: mode, proven: make([]bool, len(items)), positions: map[Field]int{}}
	matches, uses := slices.Concat(items...), map[indexKey]int{}
	values := 0
	for _, m := range matches {
		for i := range m.Conditions {
			c := &m.Conditions[i]
			values += len(c.paths) + len(c.globs)
			for _, key := range c.indexKeys(nil) {
				uses[key]++
			}
		}
	}
	few := len(matches) <= fewMatches && values <= fewValues
	for id, item := range items {
		if len(item) == 0 {
			x.always, x.entries = append(x.always, len(x.entries)), append(x.entries, entry{item: id})
		}
		for _, m := range item {
			x.file(len(x.entries), m.rarest(uses), uses)
			if !few && len(item) == 1 && m.isAnchoredList() {
				x.proven[id], m = true, nil
			}
			x.entries = append(x.entries, entry{id, m})
		}
	}
	for i := 0; few && i < len(x.entries); i++ {
		x.few = append(x.few, i)
	}
	return x
}

func (m *Match) isAnchoredList() bool {
	return len(m.Conditions) == 1 && len(m.Not) == 0 && m.OnlyFrom == nil && m.list() != nil && m.list().isAnchored()
}

// Proven reports whether the look-up alone shows that an item holds, in either
// mode. Among thousands of items, to test it again would cost more in cache misses
// than the rest of the decision: see BenchmarkDescriptors.
func (x *Index) Proven(id int) bool { return x.proven[id] }

// IndexEach makes an item of each match.
func IndexEach(matches List, mode Mode) Index {
	return NewIndex(slices.Collect(slices.Chunk(matches, 1)), mode)
}

// indexKeys lists what the condition would be filed under. Without uses, which
// choose one clue for each pattern, it lists every clue.
func (c *Condition) indexKeys(uses map[indexKey]int) (indexKeys []indexKey) {
	fitsAll := slices.ContainsFunc(c.globs, func(g Glob) bool { return slices.Max(g) == "" })
	if fitsAll || len(c.lists) > 0 || c.Field.Kind == Method { // a request may have overrides of its method
		return nil
	}
	addClues := func(all []string) {
		if uses != nil {
			all = []string{c.rarestClue(all, uses)}
		}
		for _, clue := range all {
			indexKeys = append(indexKeys, indexKey{c.Field, clue})
		}
	}
	for _, pattern := range c.paths {
		indexKeys = append(indexKeys, indexKey{c.Field, pattern.String()})
		if uses == nil {
			addClues(pattern.Clues())
		}
	}
	for _, glob := range c.globs {
		addClues(glob)
	}
	for prefix := range c.addresses.values {
		indexKeys = append(indexKeys, indexKey{c.Field, prefix.String()})
	}
	for digest := range c.digests {
		indexKeys = append(indexKeys, indexKey{c.Field, digest})
	}
	for value := range c.exact {
		indexKeys = append(indexKeys, indexKey{c.Field, value})
	}
	return indexKeys
}

// rarestClue picks the clue that the fewest other patterns share, and of those the longest. It is "" if there is none.
func (c *Condition) rarestClue(all []string, uses map[indexKey]int) (rarest string) {
	least := math.MaxInt
	for _, clue := range all {
		if n := uses[indexKey{c.Field, clue}]; clue != "" && (n < least || n == least && len(clue) > len(rarest)) {
			rarest, least = clue, n
		}
	}
	return rarest
}

func (m *Match) rarest(uses map[indexKey]int) (rarest *Condition) {
	least := math.MaxInt
	for i := range m.Conditions {
		c, most := &m.Conditions[i], 0
		if c.Field.Kind == AttrList {
			return c
		}
		for _, key := range c.indexKeys(uses) {
			most = max(most, uses[key])
		}
		if most > 0 && c.Field.InBody() && len(m.Conditions) > 1 {
			continue // filing under it would read the body of every request
		}
		if most > 0 && (most < least || most == least && c.Field.Kind == Path) {
			rarest, least = c, most
		}
	}
	return rarest
}

func (x *Index) file(id int, c *Condition, uses map[indexKey]int) {
	switch {
	case c == nil:
		x.always = append(x.always, id)
	case c.Field.Kind == Path:
		if x.paths == nil {
			x.paths = new(pathmatch.Tree)
		}
		for _, pattern := range c.paths {
			x.paths.Add(pattern, c.rarestClue(pattern.Clues(), uses), id)
		}
	case c.Field.Kind == AttrList:
		if x.lists == nil {
			x.lists = new(listTree)
		}
		x.lists.add(&c.list, id)
	case c.Field.Kind == IP:
		for prefix := range c.addresses.values {
			x.addresses.put(prefix, append(x.addresses.values[prefix], id))
		}
	default:
		i, known := x.positions[c.Field]
		if !known {
			i = len(x.values)
			x.positions[c.Field] = i
			x.values = append(x.values, valueIndex{field: c.Field, ids: map[string][]int{}})
		}
		in := &x.values[i]
		in.all = append(in.all, id)
		for value := range c.exact {
			in.ids[value] = append(in.ids[value], id)
		}
		for digest := range c.digests {
			in.ids[digest], in.hasDigests = append(in.ids[digest], id), true
		}
		for _, glob := range c.globs {
			in.globs.Add(c.rarestClue(glob, uses), id)
		}
	}
}

// Find returns the items that match, in order. The slice is valid until the
// next Find with the same view.
func (x *Index) Find(v *View) []int {
	if len(x.Items) == 0 { // apart from the rest, so that it is inlined
		return nil
	}
	return x.find(v)
}

func (x *Index) find(v *View) []int {
	found, last := v.ids[:0], -1
	candidates := x.few
	if candidates == nil {
		candidates = x.candidates(v)
		found = candidates[:0]
	}
	for _, id := range candidates {
		if e := &x.entries[id]; e.item != last && (e.test == nil || e.test.Holds(v, x.mode)) {
			found, last = append(found, e.item), e.item
		}
	}
	if cap(found) > cap(v.ids) {
		v.ids = found
	}
	return found
}

// candidates lists the entries that may hold, in order.
func (x *Index) candidates(v *View) []int {
	ids := v.ids[:0]
	ids = append(ids, x.always...)
	if x.paths != nil {
		ids = x.paths.Find(ids, v.ReadPath())
	}
	if x.lists != nil && v.attrList() != nil {
		ids = x.lists.find(ids, v.attrList())
	}
	x.addresses.find(v.Client, func(more []int) { ids = append(ids, more...) })
	for i := range x.values {
		in := &x.values[i]
		values, sure := v.Values(in.field)
		if !sure {
			ids = append(ids, in.all...)
			continue
		}
		for _, value := range values {
			if in.hasDigests {
				ids = append(ids, in.ids[Mask(value)]...)
			}
			value = in.field.fold(value)
			ids = in.globs.Find(append(ids, in.ids[value]...), value)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Around lists the items that may hold wherever m does, in order.
func (x *Index) Around(m *Match) []int {
	ids := slices.Clone(x.always)
	for _, c := range m.Conditions {
		if len(c.paths) > 0 && x.paths != nil {
			ids = x.paths.Around(ids, c.paths[0])
		}
		for prefix := range c.addresses.values {
			ids = append(ids, x.addresses.values[prefix]...)
		}
		if i, known := x.positions[c.Field]; known {
			for value := range c.exact {
				ids = append(ids, x.values[i].ids[value]...)
			}
			for digest := range c.digests {
				ids = append(ids, x.values[i].ids[digest]...)
			}
			for _, glob := range c.globs {
				ids = x.values[i].globs.Find(ids, strings.Join(glob, "*"))
			}
		}
	}
	for i, id := range ids {
		ids[i] = x.entries[id].item
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
