package match

import (
	"slices"

	"github.com/stint/stint/internal/core/clues"
	"github.com/stint/stint/internal/request/pathmatch"
)

// Index makes a condition with many patterns as quick as one with few. Call it after the last Add.
func (c *Condition) Index() {
	if len(c.paths) > fewValues {
		c.pathTree = TreeOf(c.paths)
	}
	if len(c.globs) > fewValues {
		c.globClues = new(clues.Set)
		uses := c.ownUses()
		for i, glob := range c.globs {
			c.globClues.Add(c.rarestClue(glob, uses), i)
		}
	}
}

// TreeOf files each pattern under its position.
func TreeOf(patterns []*pathmatch.Pattern) *pathmatch.Tree {
	tree, c := new(pathmatch.Tree), Condition{paths: patterns}
	uses := c.ownUses()
	for i, pattern := range patterns {
		tree.Add(pattern, c.rarestClue(pattern.Clues(), uses), i)
	}
	return tree
}

func (c *Condition) ownUses() map[indexKey]int {
	uses := map[indexKey]int{}
	for _, key := range c.indexKeys(nil) {
		uses[key]++
	}
	return uses
}

func (c *Condition) holdsForPath(path *pathmatch.Path, mode Mode) bool {
	fits := func(p *pathmatch.Pattern) bool {
		return mode == Restricting && p.Reaches(path) || mode == Favouring && p.Names(path)
	}
	if c.pathTree == nil {
		return slices.ContainsFunc(c.paths, fits)
	}
	var room [16]int
	return slices.ContainsFunc(c.pathTree.Find(room[:0], path), func(i int) bool { return fits(c.paths[i]) })
}

func (c *Condition) fitsGlob(value string) bool {
	if c.globClues == nil {
		return slices.ContainsFunc(c.globs, func(g Glob) bool { return g.Fits(value) })
	}
	var room [16]int
	return slices.ContainsFunc(c.globClues.Find(room[:0], value), func(i int) bool { return c.globs[i].Fits(value) })
}
