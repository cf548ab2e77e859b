package index

import "unsafe"

// Filters maps topic filters to values and finds those that match a topic.
// It must not be copied after first use.
type Filters[V any] struct {
	nodes nodes
	// root has an empty label. It is 0 while there is no filter.
	root   place
	values []V
	// unused has the values of nodes that are free to be given again.
	unused []uint32
}

// bytesOf returns a view of a filter, which is only read, and not kept.
func bytesOf(filter string) []byte { return unsafe.Slice(unsafe.StringData(filter), len(filter)) }

// Len returns the number of filters.
func (f *Filters[V]) Len() int { return len(f.values) - len(f.unused) }

// Get returns the value of filter itself; it does no matching.
func (f *Filters[V]) Get(filter string) (V, bool) {
	if n := f.find(bytesOf(filter)); n != nil && n.value() != 0 {
		return f.values[n.value()-1], true
	}
	var none V
	return none, false
}

// Set adds filter or replaces its value.
func (f *Filters[V]) Set(filter string, v V) {
	if n := f.find(bytesOf(filter)); n != nil && n.value() != 0 {
		f.values[n.value()-1] = v
		return
	}
	if f.root == 0 {
		f.root = f.nodes.add(0, nil, nil)
	}
	f.root = f.nodes.insert(f.root, bytesOf(filter), f.keep(v))
	f.fit()
}

// keep stores a value, and returns what a node has for it.
func (f *Filters[V]) keep(v V) uint32 {
	if last := len(f.unused) - 1; last >= 0 {
		number := f.unused[last]
		f.values[number-1], f.unused = v, f.unused[:last]
		return number
	}
	f.values = append(f.values, v)
	return uint32(len(f.values))
}

// Delete removes filter and reports whether it was there.
func (f *Filters[V]) Delete(filter string) bool {
	n := f.find(bytesOf(filter))
	if n == nil || n.value() == 0 {
		return false
	}
	var none V
	f.values[n.value()-1], f.unused = none, append(f.unused, n.value())
	n.setValue(0)
	f.root = f.nodes.prune(f.root, bytesOf(filter), true)
	f.fit()
	return true
}

// fit gives memory back, by copying the tree once half of its pages' room is unused.
func (f *Filters[V]) fit() {
	if f.nodes.isSparse() {
		old := *f
		*f = Filters[V]{values: make([]V, 0, old.Len())}
		f.nodes.addPage(min(old.nodes.live, maxPage-word))
		f.root = f.copyFrom(&old, old.root)
	}
}

// AppendMatches appends to dst the value of each filter that matches topic.
// The order depends only on which filters match. It allocates only to grow dst.
func (f *Filters[V]) AppendMatches(dst []V, topic []byte) []V {
	if f.root == 0 {
		return dst
	}
	return f.appendMatches(dst, f.root, topic, 0)
}
