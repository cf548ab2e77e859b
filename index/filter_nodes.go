package index

// A million filters as objects are millions of pointers for the collector to follow, and several
// cache misses for each match. So the nodes of the filters' tree are runs of bytes in a few pages,
// and refer to each other by position. A node is:
//
//	value (4)  label's length (4)  children (2)  wildcards (1)  keys  label  padding  places (4 each)
//
// Each child has a key, which is the first byte of its label, and a place. A node that changes its
// size is written anew, and the room that it leaves serves the next node of that size.

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	nodeHeader = 11
	word       = 4
	// A place has a page's number above offsetBits, and an offset in words below.
	offsetBits       = 16
	minPage, maxPage = 64, word << offsetBits
	// maxReused is the size in words of the largest node whose room is used again.
	maxReused = 32
)

// The bits of a node's wildcards say which of them are among its keys.
const (
	hasPlus = 1 << iota
	hasHash
)

// A place is where a node is. No node is at 0.
type place uint32

// A node is a view of a page, from the node's first byte on.
type node []byte

// value is 0 if no filter ends here, and else one more than the index of its value.
func (n node) value() uint32     { return binary.LittleEndian.Uint32(n) }
func (n node) setValue(v uint32) { binary.LittleEndian.PutUint32(n, v) }
func (n node) labelLength() int  { return int(binary.LittleEndian.Uint32(n[4:])) }
func (n node) children() int     { return int(binary.LittleEndian.Uint16(n[8:])) }
func (n node) wildcards() byte   { return n[10] }
func (n node) keys() []byte      { return n[nodeHeader : nodeHeader+n.children()] }
func (n node) label() []byte     { return n[nodeHeader+n.children():][:n.labelLength()] }
func (n node) size() int         { return nodeSize(n.labelLength(), n.children()) }

// parts returns the keys, the label and the places at once, for a match.
func (n node) parts() (keys, label, links []byte) {
	labelAt := nodeHeader + n.children()
	end := labelAt + n.labelLength()
	return n[nodeHeader:labelAt], n[labelAt:end], n[(end+word-1)&^(word-1):]
}

// link returns the bytes that hold the place of the ith child.
func (n node) link(i int) []byte {
	return n[(nodeHeader+n.children()+n.labelLength()+word-1)&^(word-1)+word*i:]
}

func (n node) child(i int) place       { return place(binary.LittleEndian.Uint32(n.link(i))) }
func (n node) setChild(i int, p place) { binary.LittleEndian.PutUint32(n.link(i), uint32(p)) }

// find returns the index of the child with a key, or -1.
func (n node) find(key byte) int { return bytes.IndexByte(n.keys(), key) }

func nodeSize(label, children int) int {
	return (nodeHeader+children+label+word-1)&^(word-1) + word*children
}

// appendChildren appends the places of the node's children.
func (n node) appendChildren(dst []place) []place {
	for i := range n.children() {
		dst = append(dst, n.child(i))
	}
	return dst
}

// nodes holds a tree's nodes. A page never moves, so a node stays good while others are added.
type nodes struct {
	pages [][]byte
	// live is the bytes of the nodes in use, and held those of the pages.
	live, held int
	// free has, by size in words, the first of a chain of unused nodes, which their values link.
	free [maxReused + 1]place
}

func (all *nodes) at(p place) node {
	return all.pages[p>>offsetBits][word*(p&(1<<offsetBits-1)):]
}

// add writes a node. Its label is the concatenation of head and tail.
func (all *nodes) add(value uint32, head, tail []byte, children ...place) place {
	p := all.reserve(nodeSize(len(head)+len(tail), len(children)))
	n := all.at(p)
	n.setValue(value)
	binary.LittleEndian.PutUint32(n[4:], uint32(len(head)+len(tail)))
	binary.LittleEndian.PutUint16(n[8:], uint16(len(children)))
	n[10] = 0
	copy(n.label(), head)
	copy(n.label()[len(head):], tail)
	for i, child := range children {
		key := all.at(child).label()[0]
		n.keys()[i] = key
		n.setChild(i, child)
		switch key {
		case '+':
			n[10] |= hasPlus
		case '#':
			n[10] |= hasHash
		}
	}
	return p
}

func (all *nodes) reserve(size int) place {
	all.live += size
	if words := size / word; words <= maxReused && all.free[words] != 0 {
		p := all.free[words]
		all.free[words] = place(all.at(p).value())
		return p
	}
	last := len(all.pages) - 1
	if last < 0 || len(all.pages[last])+size > cap(all.pages[last]) || len(all.pages[last]) >= maxPage {
		all.addPage(max(size, min(max(all.held/4, minPage), maxPage-word)))
		last++
	}
	start := len(all.pages[last])
	all.pages[last] = all.pages[last][:start+size]
	return place(last<<offsetBits | start/word)
}

// addPage adds one with room for so many bytes. Its first word is left out, so that no place is 0.
func (all *nodes) addPage(room int) {
	if len(all.pages) == 1<<(32-offsetBits) {
		panic("index: the filters take more than 16 GiB")
	}
	page := slices.Grow([]byte(nil), word+room)
	all.pages, all.held = append(all.pages, page[:word]), all.held+cap(page)
}

// release gives up a node, which must not be read afterwards.
func (all *nodes) release(p place) {
	n := all.at(p)
	size := n.size()
	all.live -= size
	if words := size / word; words <= maxReused {
		n.setValue(uint32(all.free[words]))
		all.free[words] = p
	}
}

// isSparse reports whether so much is unused that the tree is worth copying. Half of the last
// page is let off, or a copy that has just begun one could be sparse itself.
func (all *nodes) isSparse() bool {
	return all.held-cap(all.pages[len(all.pages)-1])/2 > 2*all.live+16*minPage
}
