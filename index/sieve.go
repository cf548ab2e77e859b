package index

// Byte order helps a scan only with the levels before a filter's first wildcard: for "+/+/x" it would
// look at every topic. An ordered index for each level would cost several times the tree itself. Instead
// the tree has summaries, by which a scan passes over what cannot match and keeps its order:
//
//   - A leaf has a signature of each topic, which is tested in a nanosecond.
//   - Every other node but the root has a sieve: a Bloom filter of all the terms under it.
//
// A summary may admit a filter that nothing matches, and never rejects one that something does. A sieve
// cannot be split or forget a term, so it is replaced when its node splits or joins another, when it is
// crowded, and when many of its topics have gone. A node may have millions under it, so each write to the
// tree fills the new sieves only a little. Until it is whole, a sieve admits everything.

import "math/bits"

const (
	// A sieve is made with at most roomyLoad terms to a word, and replaced at crowdedLoad.
	roomyLoad   = 3
	crowdedLoad = 7
	// It is also replaced when one in staleShare of its topics has gone.
	staleShare = 4
	// fillStep is about how many topics one write adds to the new sieves.
	fillStep = 64
	// siftStep is how many nodes a scan looks at before it tries byte order again.
	siftStep = 3 * splitKeys
)

type sieve struct {
	// words has a power of two as its length. A term sets four bits in one of them.
	words []uint64
	// salt keeps two sieves with the same terms from making the same mistakes.
	salt   uint64
	depths uint32
	whole  bool
	// distinct is about the number of terms. topics counts those added, and gone those deleted since.
	distinct, topics, gone int
}

func (s *sieve) place(term uint64) (word *uint64, mask uint64) {
	h := mix(term + s.salt)
	return &s.words[h&uint64(len(s.words)-1)], 1<<(h>>58) | 1<<(h>>52&63) | 1<<(h>>46&63) | 1<<(h>>40&63)
}

func (s *sieve) add(topic *terms) {
	s.topics++
	s.depths |= topic.depths
	for _, term := range topic.all() {
		if word, mask := s.place(term); *word&mask != mask {
			*word |= mask
			s.distinct++
		}
	}
}

func (s *sieve) admits(filter *terms) bool {
	if !s.whole {
		return true
	}
	for _, term := range filter.all() {
		if word, mask := s.place(term); *word&mask != mask {
			return false
		}
	}
	return s.depths&filter.depths != 0
}

func (s *sieve) isWorn() bool {
	return s.distinct > crowdedLoad*len(s.words) || s.whole && s.gone > s.topics/staleShare
}

func wordsFor(distinct int) int { return 1 << bits.Len(uint(distinct/roomyLoad)) }

// upkeep is what a tree needs to keep its sieves.
type upkeep[V any] struct {
	// unfilled has the sieves that are not whole. The last is filled first, so small ones do not wait for large ones.
	unfilled []filling[V]
	made     uint64
	// words sums those of all sieves.
	words int
	// added has the terms of the topic that is being added.
	added terms
}

// A filling is a sieve that has its node's topics up to one. It is void once the node has another.
type filling[V any] struct {
	node    *topicNode[V]
	sieve   *sieve
	through string
}

// discard takes away a node's sieve, if it has one.
func (u *upkeep[V]) discard(n *topicNode[V]) {
	if n.sieve != nil {
		u.words -= len(n.sieve.words)
		n.sieve = nil
	}
}

// renew gives a node, unless it is a leaf, an empty sieve with room for the terms of all its children.
func (u *upkeep[V]) renew(n *topicNode[V]) {
	if n.isLeaf() {
		return
	}
	most := 0
	for _, child := range n.children {
		for _, s := range child.signatures {
			most += s.depth()
		}
		if s := child.sieve; s != nil && s.whole {
			most += s.distinct
		} else if s != nil {
			most += roomyLoad * len(s.words)
		}
	}
	u.discard(n)
	u.made++
	n.sieve = &sieve{words: make([]uint64, wordsFor(most)), salt: mix(u.made)}
	u.words += len(n.sieve.words)
	u.unfilled = append(u.unfilled, filling[V]{node: n, sieve: n.sieve})
}

// fill follows each write that has added or deleted a topic.
func (u *upkeep[V]) fill() {
	for left := fillStep; left > 0 && len(u.unfilled) > 0; {
		last := len(u.unfilled) - 1
		if f := &u.unfilled[last]; f.node.sieve == f.sieve {
			if c := f.node.seekAfter(f.through); c.valid() {
				for _, topic := range c.leaf.keys[c.i:] {
					u.added.setTopic(topic)
					f.sieve.add(&u.added)
				}
				f.through, left = c.leaf.lastKey(), left-len(c.leaf.keys)
				continue
			}
			u.finish(f.sieve)
		}
		u.unfilled[last], u.unfilled = filling[V]{}, u.unfilled[:last]
	}
}

// finish folds a sieve to the size that its terms have turned out to need.
func (u *upkeep[V]) finish(s *sieve) {
	s.whole = true
	if size := wordsFor(s.distinct); size < len(s.words) {
		folded := make([]uint64, size)
		for i, word := range s.words {
			folded[i&(size-1)] |= word
		}
		s.words, u.words = folded, u.words+size-len(s.words)
	}
}

// A sifter searches for the topics whose summaries admit a filter.
type sifter struct {
	terms
	wanted signature
	// left is how many more nodes it may look at.
	left int
}

// sift finds a topic under n that is not less than from, such that none between the two matches the filter.
// That is the first which may match, or where the sifter has had to stop.
func (n *topicNode[V]) sift(s *sifter, from string) cursor[V] {
	first := 0
	if from != "" {
		first = search(n.keys, from)
	}
	if n.isLeaf() {
		for i := first; i < len(n.signatures); i++ {
			if has := n.signatures[i]; has&s.wanted == s.wanted && s.depths>>has.depth()&1 != 0 {
				return cursor[V]{n, i}
			}
		}
		return cursor[V]{}
	}
	for _, child := range n.children[first:] {
		if s.left == 0 {
			return child.seek(from)
		}
		s.left--
		if child.sieve == nil || child.sieve.admits(&s.terms) {
			if c := child.sift(s, from); c.valid() {
				return c
			}
		}
		from = ""
	}
	return cursor[V]{}
}
