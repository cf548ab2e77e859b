package index

import (
	"maps"
	"slices"
)

// maxFew is the most literal children that are searched one by one.
const maxFew = 8

// branch holds the children of a filterNode, each under its first level.
type branch[V any] struct {
	plus, hash *filterNode[V]
	// The other children are all in few or, if many is not nil, all in many.
	// A key of many is a view into its child's levels, so it pins nothing else.
	few  []*filterNode[V]
	many *table[*filterNode[V]]
}

func (b *branch[V]) child(level string) *filterNode[V] {
	switch level {
	case "+":
		return b.plus
	case "#":
		return b.hash
	}
	return b.literal(level)
}

func (b *branch[V]) literal(level string) *filterNode[V] {
	if b.many != nil {
		return b.many.entries[level]
	}
	if i := b.indexInFew(level); i >= 0 {
		return b.few[i]
	}
	return nil
}

func (b *branch[V]) indexInFew(level string) int {
	for i, n := range b.few {
		if hasFirstLevel(n.levels, level) {
			return i
		}
	}
	return -1
}

// put adds n, in place of any child with the same first level.
func (b *branch[V]) put(n *filterNode[V]) {
	level := firstLevel(n.levels)
	switch i := b.indexInFew(level); {
	case level == "+":
		b.plus = n
	case level == "#":
		b.hash = n
	case b.many != nil:
		b.many.set(level, n)
	case i >= 0:
		b.few[i] = n
	case len(b.few) < maxFew:
		b.few = append(b.few, n)
	default:
		b.many = new(table[*filterNode[V]])
		b.many.set(level, n)
		for _, sibling := range b.few {
			b.many.set(firstLevel(sibling.levels), sibling)
		}
		b.few = nil
	}
}

// remove takes out the child under level, which must exist.
func (b *branch[V]) remove(level string) {
	switch {
	case level == "+":
		b.plus = nil
	case level == "#":
		b.hash = nil
	case b.many != nil:
		b.many.delete(level)
		if len(b.many.entries) <= maxFew/2 {
			b.few, b.many = slices.Collect(maps.Values(b.many.entries)), nil
		}
	default:
		i := b.indexInFew(level)
		b.few = slices.Delete(b.few, i, i+1)
	}
}

// len returns the number of children; b may be nil.
func (b *branch[V]) len() int {
	if b == nil {
		return 0
	}
	n := len(b.few)
	if b.many != nil {
		n += len(b.many.entries)
	}
	if b.plus != nil {
		n++
	}
	if b.hash != nil {
		n++
	}
	return n
}

// only returns the child of a branch that has exactly one.
func (b *branch[V]) only() *filterNode[V] {
	switch {
	case b.plus != nil:
		return b.plus
	case b.hash != nil:
		return b.hash
	}
	return b.few[0]
}
