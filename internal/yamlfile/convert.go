package yamlfile

import (
	"fmt"

	"github.com/goccy/go-yaml/ast"
)

// anchors are the values named so far.
type anchors map[string]*Node

func (a anchors) convert(from ast.Node, depth int) (*Node, error) {
	at := from.GetToken()
	if depth > maxDepth {
		return nil, tooDeep(at)
	}
	n := &Node{Line: at.Position.Line, Column: at.Position.Column, weight: 1}
	var err error
	switch from := from.(type) {
	case *ast.NullNode:
	case *ast.TagNode:
		if tag := from.Start.Value; len(tag) < 2 || tag[1] != '!' {
			return nil, errorAt(at, "a value that starts with ! is a YAML tag, which means nothing here; put it in quotes")
		}
		return a.convert(from.Value, depth+1)
	case *ast.MappingKeyNode:
		return a.convert(from.Value, depth+1)
	case *ast.AnchorNode:
		n, err = a.convert(from.Value, depth+1)
		a[from.Name.GetToken().Value] = n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if n = a[name]; n == nil {
			return nil, errorAt(at, fmt.Sprintf("no anchor &%.40s comes before this alias; add one, or quote text that starts with *", name))
		}
	case *ast.SequenceNode:
		err = a.fillList(n, from.Values, depth)
	case *ast.MappingNode:
		err = a.fillMap(n, from.Values, depth)
		if !from.IsFlowStyle && len(from.Values) > 0 {
			first := from.Values[0].Key.GetToken().Position
			n.Line, n.Column = first.Line, first.Column
		}
	case *ast.MappingValueNode:
		err = a.fillMap(n, []*ast.MappingValueNode{from}, depth)
	case *ast.LiteralNode:
		n.setText(from.Value.Value)
	default:
		n.setText(at.Value)
	}
	if err != nil {
		return nil, err
	}
	if n.weight > maxWeight {
		return nil, errorAt(at, "aliases make this value too large; use fewer")
	}
	return n, nil
}

func (a anchors) fillList(n *Node, items []ast.Node, depth int) error {
	n.Kind = List
	for _, from := range items {
		item, err := a.convert(from, depth+1)
		if err != nil {
			return err
		}
		n.Items = append(n.Items, item)
		n.weight += item.weight
	}
	return nil
}

func (a anchors) fillMap(n *Node, entries []*ast.MappingValueNode, depth int) error {
	n.Kind = Map
	seen := map[string]int{}
	var merged []*Node
	for _, entry := range entries {
		value, err := a.convert(entry.Value, depth+1)
		if err != nil {
			return err
		}
		if n.weight += value.weight; n.weight > maxWeight {
			return nil // convert reports it
		}
		if entry.Key.IsMergeKey() {
			merged = append(merged, value.List()...)
			continue
		}
		key, err := a.convert(entry.Key, depth+1)
		switch {
		case err != nil:
			return err
		case key.Kind != Scalar:
			return errorAt(entry.Key.GetToken(), "a field's name must be text; put it in quotes")
		case seen[key.Text] != 0:
			return errorAt(entry.Key.GetToken(), fmt.Sprintf("%.40q is already set on line %d; keep one of the two", key.Text, seen[key.Text]))
		}
		seen[key.Text] = key.Line
		n.Fields = append(n.Fields, Field{key, value})
	}
	for _, from := range merged {
		if from.Kind != Map {
			return &Error{n.Line, n.Column, "<< merges fields, and this has none; give it the alias of a map"}
		}
		for _, field := range from.Fields {
			if seen[field.Key.Text] == 0 {
				seen[field.Key.Text] = field.Key.Line
				n.Fields = append(n.Fields, field)
			}
		}
	}
	return nil
}

// List returns a list's items, or the one value that stands where a list may.
// A node that is nil or [Null] has none.
func (n *Node) List() []*Node {
	switch {
	case n == nil || n.Kind == Null:
		return nil
	case n.Kind == List:
		return n.Items
	}
	return []*Node{n}
}

func (n *Node) setText(text string) {
	n.Kind, n.Text = Scalar, text
	n.weight += len(text) / 16
}
