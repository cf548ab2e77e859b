package index

import (
	"iter"
	"math"
	"strings"
	"unsafe"
)

// siftEvery is how many topics in a row must fail to match for a scan to use the
// summaries. Where byte order helps, it finds a match in fewer.
const siftEvery = 3

// Scan yields the topics that match filter and sort after the topic after, in
// byte order. An empty after starts at the beginning; otherwise it need not be
// in the index, and finding the place takes O(log n). An empty filter matches
// every topic, those that start with $ included.
//
// Ranges of topics that cannot match are jumped over, not visited, wherever
// the filter has its wildcards. The time goes with the number of matches, or at
// worst with that of the topics which have the filter's rarest level. The loop
// body may call Set and Delete: the scan goes on after the topic last yielded.
func (t *Topics[V]) Scan(filter, after string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		budget := math.MaxInt
		t.ScanWithin(filter, after, &budget, yield)
	}
}

// ScanWithin is Scan for a caller that cannot wait. Each topic looked at
// takes one from budget, and so does each range of them that is passed over. If
// that runs out, which may leave it a little below 0, ScanWithin returns the last
// topic, after which to go on; otherwise it returns "".
func (t *Topics[V]) ScanWithin(filter, after string, budget *int, yield func(string, V) bool) (resume string) {
	var scratch [128]byte
	var sifter sifter
	target, misses := scratch[:0], 0
	for c := t.root.seekAfter(after); c.valid(); {
		topic := c.topic()
		*budget--
		if filter != "" && !Match(filter, topic) {
			var ok bool
			if target, ok = skipTarget(target, filter, topic); !ok {
				return ""
			}
			if *budget <= 0 {
				return topic
			}
			misses++
			if from := unsafe.String(unsafe.SliceData(target), len(target)); misses%siftEvery != 0 {
				c = t.skip(c, from)
			} else {
				c = t.sift(&sifter, filter, from, budget)
			}
			continue
		}
		misses = 0
		changes := t.changes
		if !yield(topic, c.value()) {
			return ""
		}
		if *budget <= 0 {
			return topic
		}
		if c.i++; changes != t.changes || c.i == len(c.leaf.keys) {
			c = t.root.seekAfter(topic)
		}
	}
	return ""
}

// skip moves c forward to the first topic that is not less than target. Most
// skips are short, so it tries the next topic and the same leaf first.
func (t *Topics[V]) skip(c cursor[V], target string) cursor[V] {
	if c.leaf.lastKey() < target {
		return t.root.seek(target)
	}
	if c.i++; c.topic() < target {
		c.i += search(c.leaf.keys[c.i:], target)
	}
	return c
}

// sift is skip by the summaries, which may go much further.
func (t *Topics[V]) sift(s *sifter, filter, target string, budget *int) cursor[V] {
	if s.depths == 0 {
		s.setFilter(filter)
		s.wanted = s.bits()
	}
	s.left = siftStep
	c := t.root.sift(s, target)
	*budget -= siftStep - s.left
	return c
}

// skipTarget takes a topic that filter does not match, and builds in buf a
// greater string such that nothing between the two matches either. It reports
// false if no greater topic can match at all.
func skipTarget(buf []byte, filter, topic string) ([]byte, bool) {
	dst := buf[:0]
	if isReserved(topic) && startsWithWildcard(filter) {
		return append(dst, '$'+1), true
	}
	// topic[:at] is the levels that have matched, each with its slash. Until a
	// wildcard is among them, nothing outside that prefix can match.
	at, wild := 0, false
	for {
		want, rest, more := strings.Cut(filter, "/")
		got, _, deeper := strings.Cut(topic[at:], "/")
		switch {
		case more && deeper && (want == got || want == "+"):
			filter, at, wild = rest, at+len(got)+1, wild || want == "+"
			continue
		case want == "+" && deeper: // the topic has too many levels
			return appendPastPrefix(dst, topic[:at+len(got)+1]), true
		case want == "+": // too few, but the very next string could match
			return append(append(dst, topic...), 0), true
		}

		// Under the prefix, a match ends with want or goes on with a slash.
		dst = append(append(dst, topic[:at]...), want...)
		if (!more || rest == "#") && topic < string(dst) {
			return dst, true
		}
		if dst = append(dst, '/'); more && topic < string(dst) {
			return dst, true
		}
		if !wild {
			return dst, false
		}
		return appendPastPrefix(dst[:0], topic[:at]), true
	}
}

// appendPastPrefix appends the least string that is greater than all that
// start with prefix, which ends in a slash.
func appendPastPrefix(dst []byte, prefix string) []byte {
	return append(append(dst, prefix[:len(prefix)-1]...), '/'+1)
}
