package index

import (
	"slices"
	"strings"
)

// A node splits on reaching splitKeys, and joins a neighbour below minKeys.
const (
	splitKeys = 64
	minKeys   = splitKeys / 4
)

// topicNode is a node of a B+ tree of whole topic names. Keeping names whole,
// rather than a node for each level, lets a scan yield them without building
// them, and makes depth and fan-out cost nothing.
//
// In a leaf, keys[i] is the topic of values[i]. In an inner node it is the
// last topic under children[i], so no deleted name lingers as a separator and
// a search never has to back up.
type topicNode[V any] struct {
	keys     []string
	values   []V
	children []*topicNode[V]
	// A leaf has the signature of each topic, and any other node but the root a sieve: see sieve.go.
	signatures []signature
	sieve      *sieve
}

func (n *topicNode[V]) isLeaf() bool { return n.children == nil }

func (n *topicNode[V]) lastKey() string { return n.keys[len(n.keys)-1] }

// search returns the index of the first key that is not less than topic.
func search(keys []string, topic string) int {
	low, high := 0, len(keys)
	for low < high {
		if mid := (low + high) / 2; keys[mid] < topic {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// cursor is a position in a leaf, good until a topic is added or removed.
type cursor[V any] struct {
	leaf *topicNode[V] // nil past the last topic
	i    int
}

func (c cursor[V]) valid() bool   { return c.leaf != nil }
func (c cursor[V]) topic() string { return c.leaf.keys[c.i] }
func (c cursor[V]) value() V      { return c.leaf.values[c.i] }

// seek finds the first topic under n that is not less than from.
func (n *topicNode[V]) seek(from string) cursor[V] {
	for {
		i := search(n.keys, from)
		switch {
		case i == len(n.keys):
			return cursor[V]{}
		case n.isLeaf():
			return cursor[V]{n, i}
		}
		n = n.children[i]
	}
}

// seekAfter finds the first topic under n that is greater than after.
func (n *topicNode[V]) seekAfter(after string) cursor[V] {
	for {
		i := search(n.keys, after)
		if i < len(n.keys) && n.keys[i] == after {
			i++
		}
		switch {
		case i == len(n.keys):
			return cursor[V]{}
		case n.isLeaf():
			return cursor[V]{n, i}
		}
		n = n.children[i]
	}
}

// set reports whether topic is new. The caller splits n if that fills it.
func (n *topicNode[V]) set(topic string, v V, u *upkeep[V]) bool {
	i := search(n.keys, topic)
	if n.isLeaf() {
		if i < len(n.keys) && n.keys[i] == topic {
			n.values[i] = v
			return false
		}
		n.keys = slices.Insert(n.keys, i, strings.Clone(topic))
		n.values = slices.Insert(n.values, i, v)
		u.added.setTopic(topic)
		n.signatures = slices.Insert(n.signatures, i, u.added.signature())
		return true
	}
	i = min(i, len(n.keys)-1)
	if !n.children[i].set(topic, v, u) {
		return false
	}
	if s := n.children[i].sieve; s != nil {
		s.add(&u.added)
	}
	n.rebalance(i, u)
	return true
}

// delete reports whether topic was there. The caller joins n to a neighbour if
// that leaves it too small.
func (n *topicNode[V]) delete(topic string, u *upkeep[V]) bool {
	i := search(n.keys, topic)
	switch {
	case i == len(n.keys):
		return false
	case n.isLeaf():
		if n.keys[i] != topic {
			return false
		}
		n.keys = slices.Delete(n.keys, i, i+1)
		n.values = slices.Delete(n.values, i, i+1)
		n.signatures = slices.Delete(n.signatures, i, i+1)
		return true
	case !n.children[i].delete(topic, u):
		return false
	}
	if s := n.children[i].sieve; s != nil {
		s.gone++
	}
	n.rebalance(i, u)
	return true
}

// rebalance restores the key, the size and the sieve of child i after a change under it.
func (n *topicNode[V]) rebalance(i int, u *upkeep[V]) {
	n.keys[i] = n.children[i].lastKey()
	if len(n.children[i].keys) < minKeys {
		i = min(i, len(n.children)-2)
		n.joinChildren(i, u)
	}
	if child := n.children[i]; len(child.keys) >= splitKeys {
		n.splitChild(i, u)
	} else if !child.isLeaf() && (child.sieve == nil || child.sieve.isWorn()) {
		u.renew(child)
	}
}

// joinChildren moves the contents of child i+1 into child i, which is left without a sieve.
func (n *topicNode[V]) joinChildren(i int, u *upkeep[V]) {
	left, right := n.children[i], n.children[i+1]
	u.discard(left)
	u.discard(right)
	left.signatures = append(left.signatures, right.signatures...)
	left.keys = append(left.keys, right.keys...)
	left.values = append(left.values, right.values...)
	left.children = append(left.children, right.children...)
	n.keys = slices.Delete(n.keys, i, i+1)
	n.children = slices.Delete(n.children, i+1, i+2)
}

// splitChild replaces child i with its two halves.
func (n *topicNode[V]) splitChild(i int, u *upkeep[V]) {
	left, right := n.children[i], new(topicNode[V])
	left.keys, right.keys = halves(left.keys)
	left.values, right.values = halves(left.values)
	left.children, right.children = halves(left.children)
	left.signatures, right.signatures = halves(left.signatures)
	u.renew(right)
	u.renew(left)
	n.keys = slices.Insert(n.keys, i, left.lastKey())
	n.children = slices.Insert(n.children, i+1, right)
}

// halves copies both halves, so that names added in order, which never touch
// the left one again, leave no unused room behind. The halves of nil are nil.
func halves[E any](s []E) (left, right []E) {
	return slices.Clone(s[:len(s)/2]), slices.Clone(s[len(s)/2:])
}
