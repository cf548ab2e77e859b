package index

import "maps"

// table is a map that gives memory back, which Go's own never does: once it
// has lost three quarters of its entries, the rest move to a new one.
type table[V any] struct {
	entries map[string]V
	peak    int // the most entries that this map has held
}

// set keeps key itself, even in place of an equal one.
func (t *table[V]) set(key string, v V) {
	if t.entries == nil {
		t.entries = make(map[string]V)
	}
	t.entries[key] = v
	t.peak = max(t.peak, len(t.entries))
}

func (t *table[V]) delete(key string) bool {
	before := len(t.entries)
	delete(t.entries, key)
	after := len(t.entries)
	const smallestMap = 8
	if t.peak > smallestMap && after <= t.peak/4 {
		smaller := make(map[string]V, after)
		maps.Copy(smaller, t.entries)
		t.entries, t.peak = smaller, after
	}
	return after < before
}
