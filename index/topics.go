package index

// Topics maps topic names to values, in byte order, and finds those that match
// a filter. Get, Set and Delete take O(log n) whatever the shape of the names.
// It must not be copied after first use.
type Topics[V any] struct {
	root    topicNode[V]
	count   int
	changes uint64 // counts additions and removals, which invalidate a cursor
	upkeep  upkeep[V]
}

// Len returns the number of topics.
func (t *Topics[V]) Len() int { return t.count }

// SummaryBytes returns about how much memory the summaries take by which a scan
// passes over topics. That is 8 bytes for each topic, and more the more of their
// levels differ.
func (t *Topics[V]) SummaryBytes() int { return 8 * (t.count + t.upkeep.words) }

// Get returns the value of topic.
func (t *Topics[V]) Get(topic string) (v V, ok bool) {
	if c := t.root.seek(topic); c.valid() && c.topic() == topic {
		return c.value(), true
	}
	return v, false
}

// Set adds topic or replaces its value.
func (t *Topics[V]) Set(topic string, v V) {
	if !t.root.set(topic, v, &t.upkeep) {
		return
	}
	t.count++
	t.changes++
	if len(t.root.keys) >= splitKeys {
		full := t.root
		t.root = topicNode[V]{keys: []string{full.lastKey()}, children: []*topicNode[V]{&full}}
		t.root.splitChild(0, &t.upkeep)
	}
	t.upkeep.fill()
}

// Delete removes topic and reports whether it was there.
func (t *Topics[V]) Delete(topic string) bool {
	if !t.root.delete(topic, &t.upkeep) {
		return false
	}
	t.count--
	t.changes++
	if len(t.root.children) == 1 {
		t.upkeep.discard(t.root.children[0])
		t.root = *t.root.children[0]
	}
	t.upkeep.fill()
	return true
}
