package index

import "strings"

// filterNode is a node in the tree of wildcard filters. A run of levels with
// no fork in it is one node, so a filter adds at most two however deep it is:
// every node has a value or at least two children.
type filterNode[V any] struct {
	levels   string     // one or more, in memory that no other node shares
	below    *branch[V] // nil without children
	value    V
	hasValue bool
}

// cutLevels removes a run of whole levels from the front of filter. If more is
// false the run was all of it, which differs from leaving one empty level.
func cutLevels(filter, levels string) (rest string, more, ok bool) {
	if !hasFirstLevel(filter, levels) {
		return "", false, false
	}
	if len(filter) == len(levels) {
		return "", false, true
	}
	return filter[len(levels)+1:], true, true
}

// sharedLevels returns the length of the longest run of whole levels that
// starts both a and b, which have the same first level.
func sharedLevels(a, b string) int {
	i := 0
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	if (i == len(a) || a[i] == '/') && (i == len(b) || b[i] == '/') {
		return i
	}
	return strings.LastIndexByte(a[:i], '/')
}

func (b *branch[V]) get(filter string) (v V, ok bool) {
	for b != nil {
		n := b.child(firstLevel(filter))
		if n == nil {
			break
		}
		rest, more, ok := cutLevels(filter, n.levels)
		if !ok {
			break
		}
		if !more {
			return n.value, n.hasValue
		}
		b, filter = n.below, rest
	}
	return v, false
}

// insert returns the node for filter. If it is new, the caller gives it a value.
func (b *branch[V]) insert(filter string) *filterNode[V] {
	for {
		n := b.child(firstLevel(filter))
		if n == nil {
			n = &filterNode[V]{levels: strings.Clone(filter)}
			b.put(n)
			return n
		}
		shared := sharedLevels(filter, n.levels)
		if shared < len(n.levels) {
			n = b.split(n, shared)
		}
		if shared == len(filter) {
			return n
		}
		if n.below == nil {
			n.below = new(branch[V])
		}
		b, filter = n.below, filter[shared+1:]
	}
}

// split gives the levels of child n before the slash at offset at to a new
// node above it, and returns that.
func (b *branch[V]) split(n *filterNode[V], at int) *filterNode[V] {
	upper := &filterNode[V]{levels: strings.Clone(n.levels[:at]), below: new(branch[V])}
	b.put(upper)
	n.levels = strings.Clone(n.levels[at+1:])
	upper.below.put(n)
	return upper
}

func (b *branch[V]) delete(filter string) bool {
	n := b.child(firstLevel(filter))
	if n == nil {
		return false
	}
	rest, more, ok := cutLevels(filter, n.levels)
	switch {
	case ok && !more && n.hasValue:
		var zero V
		n.value, n.hasValue = zero, false
	case !more || n.below == nil || !n.below.delete(rest):
		return false
	}
	b.prune(n)
	return true
}

// prune removes child n, or joins it to its only child, if it is left with no
// value and no fork.
func (b *branch[V]) prune(n *filterNode[V]) {
	switch children := n.below.len(); {
	case children == 0 && n.hasValue:
		n.below = nil
	case children == 0:
		b.remove(firstLevel(n.levels))
	case children == 1 && !n.hasValue:
		only := n.below.only()
		only.levels = n.levels + "/" + only.levels
		b.put(only)
	}
}

// appendMatches appends the values under b that match topic from offset at,
// which is as in matchLevels.
func (b *branch[V]) appendMatches(dst []V, topic string, at int) []V {
	if b.hash != nil && b.hash.hasValue {
		dst = append(dst, b.hash.value)
	}
	if at > len(topic) {
		return dst
	}
	if b.plus != nil {
		dst = b.plus.appendMatches(dst, topic, at)
	}
	return b.literal(firstLevel(topic[at:])).appendMatches(dst, topic, at)
}

// appendMatches does the same for n, which may be nil, and all under it.
func (n *filterNode[V]) appendMatches(dst []V, topic string, at int) []V {
	if n == nil {
		return dst
	}
	at, ok := matchLevels(n.levels, topic, at)
	if !ok {
		return dst
	}
	if n.hasValue && at > len(topic) {
		dst = append(dst, n.value)
	}
	if n.below != nil {
		dst = n.below.appendMatches(dst, topic, at)
	}
	return dst
}
