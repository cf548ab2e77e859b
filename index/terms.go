package index

import (
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	// A signature has the topic's depth in its lowest depthBits, and signatureBits of the others set for each term.
	depthBits     = 5
	signatureBits = 5
	// deepest is the most levels that count. A deeper name is taken for its first so many.
	deepest = 1<<depthBits - 1
)

// A signature is one topic's terms in a word.
type signature uint64

func (s signature) depth() int { return int(s & deepest) }

// terms is what a topic has, or what a filter asks of one. A term is the hash of a level and its position.
type terms struct {
	hashes [deepest]uint64
	count  int
	// depths has a bit for the topic's number of levels, or for each that the filter allows.
	depths uint32
}

func (t *terms) all() []uint64 { return t.hashes[:t.count] }

// mix spreads every bit of a number over all of them.
func mix(n uint64) uint64 {
	n = (n ^ n>>32) * 0x9e3779b97f4a7c15
	return n ^ n>>29
}

func (t *terms) add(position int, level string) {
	t.hashes[t.count] = mix(xxhash.Sum64String(level) + uint64(position))
	t.count++
}

func (t *terms) setTopic(topic string) {
	t.count = 0
	for more := true; more && t.count < deepest; {
		var level string
		level, topic, more = strings.Cut(topic, "/")
		t.add(t.count, level)
	}
	t.depths = 1 << t.count
}

func (t *terms) setFilter(filter string) {
	t.count = 0
	depth := 0
	for more := true; more && depth < deepest; depth++ {
		if filter == "#" {
			t.depths = ^uint32(0) << depth
			return
		}
		var level string
		if level, filter, more = strings.Cut(filter, "/"); level != "+" {
			t.add(depth, level)
		}
	}
	t.depths = 1 << depth
}

// bits returns the part of a signature that the terms set.
func (t *terms) bits() (s signature) {
	const part, places = 12, 64 - depthBits
	for _, hash := range t.all() {
		for range signatureBits {
			s |= 1 << (depthBits + hash%(1<<part)*places>>part)
			hash >>= part
		}
	}
	return s
}

// signature returns that of a topic's terms.
func (t *terms) signature() signature { return t.bits() | signature(t.count) }
