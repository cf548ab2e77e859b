package index

// The filters are a radix tree of their bytes, wildcards included. Every node but the root has a
// value or at least two children, so a filter adds at most two however long it is. Filters that
// differ only at the end of a number, as a fleet's do, share all else and lie close together.

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// maxChildren is one for each value of a byte.
const maxChildren = 256

// find returns the node at which a filter ends, or nil.
func (f *Filters[V]) find(filter []byte) node {
	for p := f.root; p != 0; {
		n := f.nodes.at(p)
		shared := sharedBytes(n.label(), filter)
		if shared < n.labelLength() {
			break
		}
		if filter = filter[shared:]; len(filter) == 0 {
			return n
		}
		i := n.find(filter[0])
		if i < 0 {
			break
		}
		p = n.child(i)
	}
	return nil
}

func sharedBytes(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// insert adds the rest of a filter that has no value to the tree at p, and returns that tree's new place.
func (all *nodes) insert(p place, rest []byte, value uint32) place {
	n := all.at(p)
	shared := sharedBytes(n.label(), rest)
	rest = rest[shared:]
	switch {
	case shared < n.labelLength():
		return all.split(p, shared, rest, value)
	case len(rest) == 0:
		n.setValue(value)
		return p
	}
	if i := n.find(rest[0]); i >= 0 {
		n.setChild(i, all.insert(n.child(i), rest, value))
		return p
	}
	return all.rewrite(p, nil, 0, -1, all.add(value, rest, nil))
}

// split is insert for a filter that ends, or turns off, within a node's label.
func (all *nodes) split(p place, shared int, rest []byte, value uint32) place {
	upper := slices.Clone(all.at(p).label()[:shared])
	lower := all.rewrite(p, nil, shared, -1, 0)
	if len(rest) == 0 {
		return all.add(value, upper, nil, lower)
	}
	return all.add(0, upper, nil, lower, all.add(value, rest, nil))
}

// rewrite replaces a node with one that has head in place of the first cut bytes of its label. It lacks
// the child at the index without, unless that is -1, and has the child with, unless that is 0.
func (all *nodes) rewrite(p place, head []byte, cut, without int, with place) place {
	n := all.at(p)
	children := n.appendChildren(make([]place, 0, maxChildren))
	if without >= 0 {
		children = slices.Delete(children, without, without+1)
	}
	if with != 0 {
		children = append(children, with)
	}
	next := all.add(n.value(), head, n.label()[cut:], children...)
	all.release(p)
	return next
}

// prune follows the removal of a value from the tree at p. rest is its filter, from that node's label
// on. It returns the tree's new place, or 0 if nothing is left of it.
func (all *nodes) prune(p place, rest []byte, isRoot bool) place {
	n := all.at(p)
	if rest = rest[n.labelLength():]; len(rest) > 0 {
		i := n.find(rest[0])
		if child := all.prune(n.child(i), rest, false); child != 0 {
			n.setChild(i, child)
			return p
		}
		p = all.rewrite(p, nil, 0, i, 0)
		n = all.at(p)
	}
	if isRoot || n.value() != 0 || n.children() > 1 {
		return p
	}
	var joined place
	if n.children() == 1 {
		joined = all.rewrite(n.child(0), n.label(), 0, -1, 0)
	}
	all.release(p)
	return joined
}

// copyFrom adds the tree at p in another index, with its values, and returns its place here.
func (f *Filters[V]) copyFrom(old *Filters[V], p place) place {
	from := old.nodes.at(p)
	next := f.nodes.reserve(from.size())
	n := f.nodes.at(next)
	copy(n, from[:from.size()])
	if v := from.value(); v != 0 {
		n.setValue(f.keep(old.values[v-1]))
	}
	for i := range from.children() {
		n.setChild(i, f.copyFrom(old, from.child(i)))
	}
	return next
}

// appendMatches appends the values of the tree at p whose filters match a topic from offset at. An offset
// past the topic's end means that the filter has had one slash more, so that only a # may follow.
func (f *Filters[V]) appendMatches(dst []V, p place, topic []byte, at int) []V {
	for {
		n := f.nodes.at(p)
		keys, label, links := n.parts()
		for _, c := range label {
			switch {
			case at < len(topic) && topic[at] == c && c != '+':
				at++
			case c == '#':
				at = len(topic)
			case c == '+' && at <= len(topic):
				for at < len(topic) && topic[at] != '/' {
					at++
				}
			case at == len(topic) && c == '/':
				at++
			default:
				return dst
			}
		}
		if v := n.value(); v != 0 && at == len(topic) {
			dst = append(dst, f.values[v-1])
		}
		if wild := n.wildcards(); wild != 0 && (p != f.root || !isReserved(topic)) {
			if wild&hasHash != 0 {
				dst = f.appendMatches(dst, n.child(n.find('#')), topic, at)
			}
			if wild&hasPlus != 0 {
				dst = f.appendMatches(dst, n.child(n.find('+')), topic, at)
			}
		}
		key := byte('/')
		if at < len(topic) {
			key = topic[at]
		}
		i := bytes.IndexByte(keys, key)
		if i < 0 || key == '+' || key == '#' {
			return dst
		}
		p = place(binary.LittleEndian.Uint32(links[word*i:]))
	}
}
