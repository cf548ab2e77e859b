package route

// Any change of subscriptions has a Cache walk the tree again, and the walk needs each guard's
// answer for the topic. Asking them all again would cost topics times subscribers for each
// SUBSCRIBE. So a shard remembers a bit for each topic and guard slot, and asks only the guards
// that have taken their slots since. A guard never changes its answer: new rules make new guards.

import "slices"

const (
	// maxAnswerBytes bounds what one shard remembers. Beyond it, topics are forgotten at random.
	maxAnswerBytes = 8 << 20
	// topicOverhead and filterOverhead are about what those take beside their bytes.
	topicOverhead  = 112
	filterOverhead = 40
	// fewGuards is how many guards without a hook are asked in less time than it takes to remember them.
	fewGuards = 8
)

// answers is one shard's memory of what guards have said.
type answers struct {
	topics map[string]*topicAnswers
	bytes  int
	// spare is scratch space.
	spare []filterAnswers
}

type topicAnswers struct {
	// generation is the router's when the guards were last asked.
	generation uint64
	filters    []filterAnswers
}

type filterAnswers struct {
	id uint64
	// denied has a bit for each guard slot.
	denied []byte
}

func (t *topicAnswers) cost(topicLength int) int {
	cost := topicOverhead + topicLength + filterOverhead*cap(t.filters)
	for _, f := range t.filters {
		cost += cap(f.denied)
	}
	return cost
}

// of returns what is remembered of a filter, which is likely to be at the index that it had.
func (t *topicAnswers) of(id uint64, likely int) []byte {
	for n := range t.filters {
		if f := &t.filters[(likely+n)%len(t.filters)]; f.id == id {
			return f.denied
		}
	}
	return nil
}

// append appends, for each of the filters, a bit for each guard slot, set if the guard denies
// the topic. The caller holds the router's lock, under which it has read generation.
func (a *answers) append(dst []byte, filters []*filter, topic []byte, generation uint64) []byte {
	guards, hooked := 0, false
	for _, f := range filters {
		if f.guards != nil {
			guards, hooked = guards+len(f.guards.slots), hooked || f.guards.hooked > 0
		}
	}
	if guards == 0 {
		return dst
	}
	if guards <= fewGuards && !hooked {
		for _, f := range filters {
			dst = f.guards.appendAnswers(dst, topic, nil, 0)
		}
		return dst
	}
	t := a.take(topic)
	for _, f := range filters {
		if f.guards != nil {
			start, known := len(dst), t.of(f.id, len(a.spare))
			dst = f.guards.appendAnswers(dst, topic, known, t.generation)
			if len(known) != len(dst)-start {
				known = make([]byte, len(dst)-start)
			}
			copy(known, dst[start:])
			a.spare = append(a.spare, filterAnswers{f.id, known})
		}
	}
	clear(t.filters)
	t.generation, t.filters = generation, append(t.filters[:0], a.spare...)
	clear(a.spare)
	a.spare = a.spare[:0]
	a.bytes += t.cost(len(topic))
	a.trim()
	return dst
}

// take returns a topic's entry, which may be new, and takes its cost off the sum.
func (a *answers) take(topic []byte) *topicAnswers {
	if t := a.topics[string(topic)]; t != nil {
		a.bytes -= t.cost(len(topic))
		return t
	}
	if a.topics == nil {
		a.topics = make(map[string]*topicAnswers)
	}
	t := new(topicAnswers)
	a.topics[string(topic)] = t
	return t
}

func (a *answers) trim() {
	if a.bytes <= maxAnswerBytes {
		return
	}
	for topic, t := range a.topics {
		delete(a.topics, topic)
		a.bytes -= t.cost(len(topic))
		if a.bytes <= maxAnswerBytes-maxAnswerBytes/16 {
			return
		}
	}
}

// appendAnswers appends the set's bits for a topic. known, unless it is nil, has them as they
// were in an earlier generation. g may be nil.
func (g *guardSet) appendAnswers(dst, topic, known []byte, generation uint64) []byte {
	if known != nil && g.changed <= generation {
		return append(dst, known...)
	}
	for i, slot := range g.all() {
		if i%8 == 0 {
			dst = append(dst, 0)
		}
		switch bit := byte(1) << (i % 8); {
		case slot.guard == nil:
		case known != nil && slot.since <= generation:
			dst[len(dst)-1] |= known[i/8] & bit
		case !slot.guard.CanRead(topic):
			dst[len(dst)-1] |= bit
		}
	}
	return dst
}

// anySet reports whether any of some bits is.
func anySet(bits []byte) bool { return slices.ContainsFunc(bits, func(b byte) bool { return b != 0 }) }

// denialsOf reads the bits that answers.append has given for some filters.
func denialsOf(filters []*filter, bits []byte) denials {
	denied := make(denials)
	for _, f := range filters {
		slots := f.guards.all()
		for i, slot := range slots {
			if bits[i/8]&(1<<(i%8)) != 0 {
				denied[slot.guard] = true
			}
		}
		bits = bits[(len(slots)+7)/8:]
	}
	return denied
}
