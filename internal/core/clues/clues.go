// Package clues narrows down which of many patterns may fit a text. A clue is a
// literal that a text must contain to fit a pattern: "bot" is one for *bot*, and
// "/wiki" for ^/wiki/.*. Only the patterns whose clue is found need to be tried.
package clues

import "strings"

// A Set holds ids under their clues. The zero Set is empty.
type Set struct {
	root node // its own ids have the empty clue, which every text contains
	all  []int
}

// A node stands for the bytes on the way to it from the root.
type node struct {
	ids   []int
	edges string // the byte that leads to each of next
	next  []*node
}

// Add stores an id under a clue.
func (s *Set) Add(clue string, id int) {
	n := &s.root
	for i := range len(clue) {
		at := strings.IndexByte(n.edges, clue[i])
		if at < 0 {
			at = len(n.next)
			n.edges, n.next = n.edges+clue[i:i+1], append(n.next, new(node))
		}
		n = n.next[at]
	}
	n.ids, s.all = append(n.ids, id), append(s.all, id)
}

// Find appends the id of each clue that text contains, in no order and perhaps more than once.
// If text repeats its clues so often that the list would be longer, it appends every id instead.
func (s *Set) Find(ids []int, text string) []int {
	if s.root.next == nil { // apart from the search, so that it is inlined
		return append(ids, s.root.ids...)
	}
	return s.search(ids, text)
}

func (s *Set) search(ids []int, text string) []int {
	before := len(ids)
	ids = append(ids, s.root.ids...)
	for start := range len(text) {
		for n, i := &s.root, start; i < len(text); i++ {
			at := strings.IndexByte(n.edges, text[i])
			if at < 0 {
				break
			}
			n = n.next[at]
			ids = append(ids, n.ids...)
		}
		if len(ids)-before > len(s.all) {
			return append(ids[:before], s.all...)
		}
	}
	return ids
}
