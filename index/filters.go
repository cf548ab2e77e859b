package index

import (
	"strings"
	"unsafe"
)

// Filters maps topic filters to values and finds those that match a topic.
// It must not be copied after first use.
type Filters[V any] struct {
	exact     table[V]  // filters without wildcards: one look-up finds the match
	wild      branch[V] // the root of the tree of all others
	wildCount int
}

func isExact(filter string) bool { return !strings.ContainsAny(filter, "+#") }

// Len returns the number of filters.
func (f *Filters[V]) Len() int { return len(f.exact.entries) + f.wildCount }

// Get returns the value of filter itself; it does no matching.
func (f *Filters[V]) Get(filter string) (V, bool) {
	if isExact(filter) {
		v, ok := f.exact.entries[filter]
		return v, ok
	}
	return f.wild.get(filter)
}

// Set adds filter or replaces its value.
func (f *Filters[V]) Set(filter string, v V) {
	if isExact(filter) {
		f.exact.set(strings.Clone(filter), v)
		return
	}
	n := f.wild.insert(filter)
	if !n.hasValue {
		f.wildCount++
	}
	n.value, n.hasValue = v, true
}

// Delete removes filter and reports whether it was there.
func (f *Filters[V]) Delete(filter string) bool {
	if isExact(filter) {
		return f.exact.delete(filter)
	}
	found := f.wild.delete(filter)
	if found {
		f.wildCount--
	}
	return found
}

// AppendMatches appends to dst the value of each filter that matches topic.
// The order depends only on which filters match. It allocates only to grow dst.
func (f *Filters[V]) AppendMatches(dst []V, topic []byte) []V {
	name := unsafe.String(unsafe.SliceData(topic), len(topic)) // not kept past the call
	if v, ok := f.exact.entries[name]; ok {
		dst = append(dst, v)
	}
	if isReserved(name) {
		return f.wild.literal(firstLevel(name)).appendMatches(dst, name, 0)
	}
	return f.wild.appendMatches(dst, name, 0)
}
