package pathmatch

import (
	"strings"

	"github.com/stint/stint/internal/core/clues"
)

// A Tree finds the patterns that a path reaches, in time that follows the
// path's length and not their number. The zero Tree is empty.
//
// It does not test expressions: it takes a segment that has one for any segment,
// and a regular expression for any path, as long as the path contains the pattern's clue.
type Tree struct {
	literals  map[string]*Tree
	longest   int // of the literals
	parameter *Tree
	here      clues.Set // patterns that end at this node
	below     clues.Set // patterns that end in /* at this node
}

// Add stores an id under a pattern, and one of its [Pattern.Clues] or else "".
func (t *Tree) Add(p *Pattern, clue string, id int) {
	for _, s := range p.segments {
		t = t.child(s)
	}
	if p.subtree || p.regexp != nil {
		t.below.Add(clue, id)
	} else {
		t.here.Add(clue, id)
	}
}

// Find appends the id of each pattern that may reach the path, in no order and
// perhaps more than once.
func (t *Tree) Find(ids []int, path *Path) []int {
	for _, reading := range path.readings {
		ids = t.find(ids, path, reading, reading)
	}
	return ids
}

// Around is Find for the patterns that may cover p.
func (t *Tree) Around(ids []int, p *Pattern) []int {
	var path Path
	path.Set(p.text)
	for _, reading := range path.readings {
		ids = t.find(ids, &path, strings.Join(p.clues, "/"), reading)
	}
	return ids
}

// find follows path, which is what is left of one reading, and looks for clues in text.
func (t *Tree) find(ids []int, whole *Path, text, path string) []int {
	for t != nil {
		ids = t.below.Find(ids, text)
		if path == "" {
			return t.here.Find(ids, text)
		}
		var part string
		part, path = next(path)
		if t.parameter != nil {
			ids = t.parameter.find(ids, whole, text, path)
		}
		for dot := 1; path == "" && dot < min(len(part), t.longest+1); dot++ {
			if part[dot] == '.' && whole.hasSuffix(part, part[:dot]) {
				ids = t.literals[part[:dot]].find(ids, whole, text, "")
			}
		}
		t = t.literals[part]
	}
	return ids
}

func (t *Tree) child(s segment) *Tree {
	if s.any || s.expression != nil {
		if t.parameter == nil {
			t.parameter = new(Tree)
		}
		return t.parameter
	}
	if t.literals == nil {
		t.literals = map[string]*Tree{}
	}
	t.longest = max(t.longest, len(s.folded))
	if t.literals[s.folded] == nil {
		t.literals[s.folded] = new(Tree)
	}
	return t.literals[s.folded]
}
