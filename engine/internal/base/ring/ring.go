// Package ring is a growable first-in, first-out buffer.
package ring

import (
	"math/bits"
	"unsafe"
)

const (
	smallest = 4
	// kept is the largest buffer that a ring keeps for its next burst.
	kept = 1024
)

// Position names an item for as long as it is in its ring. Positions count up
// and wrap, so only their differences mean anything.
type Position uint32

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool { return int32(p-q) < 0 }

// Ring is a queue of T. The zero Ring is empty.
type Ring[T any] struct {
	// first and size are the buffer. A slice would make a ring 40 bytes and not 24, and
	// every session has two.
	first      *T
	size       Position
	head, tail Position
	// origin is the position of the buffer's first place: origin <= head < origin+size.
	origin Position
}

// place returns one of the buffer's.
func (r *Ring[T]) place(i Position) *T {
	if i >= r.size {
		panic("ring: a position is out of range")
	}
	return (*T)(unsafe.Add(unsafe.Pointer(r.first), uintptr(i)*unsafe.Sizeof(*r.first)))
}

// Len returns the number of items.
func (r *Ring[T]) Len() int { return int(r.tail - r.head) }

// Full reports that the next Push will allocate.
func (r *Ring[T]) Full() bool { return r.tail-r.head == r.size }

// Head returns the position of the first item.
func (r *Ring[T]) Head() Position { return r.head }

// Tail returns the position that the next item will have.
func (r *Ring[T]) Tail() Position { return r.tail }

func (r *Ring[T]) index(p Position) Position {
	i := p - r.origin
	if i >= r.size {
		i -= r.size
	}
	return i
}

// At returns the item at p, which must be in the ring. The pointer is good until the
// ring changes size.
func (r *Ring[T]) At(p Position) *T { return r.place(r.index(p)) }

// Front returns the first item.
func (r *Ring[T]) Front() *T { return r.place(r.head - r.origin) }

// Push adds an item at the tail.
func (r *Ring[T]) Push(item T) {
	if r.Full() {
		r.resize(r.Len() + 1)
	}
	*r.At(r.tail) = item
	r.tail++
}

// Extend adds n items for the caller to set, and returns the first's position.
// An empty ring starts over at the front of its buffer, so a burst is one Span.
func (r *Ring[T]) Extend(n int) Position {
	if r.Len() == 0 {
		r.origin = r.tail
	}
	r.Grow(n)
	r.tail += Position(n)
	return r.tail - Position(n)
}

// Grow makes room for n more items.
func (r *Ring[T]) Grow(n int) {
	if r.Len()+n > int(r.size) {
		r.resize(r.Len() + n)
	}
}

// Span returns the items from p on, as far as they are contiguous in memory.
func (r *Ring[T]) Span(p Position) []T {
	if p == r.tail {
		return nil
	}
	start := r.index(p)
	return unsafe.Slice(r.place(start), min(r.size-start, r.tail-p))
}

// Skip removes the first n items. It does not clear them.
func (r *Ring[T]) Skip(n int) {
	r.head += Position(n)
	if r.head-r.origin >= r.size {
		r.origin += r.size
	}
}

// Pop removes the first item. It does not clear it.
func (r *Ring[T]) Pop() { r.Skip(1) }

// Truncate removes the items from p on.
func (r *Ring[T]) Truncate(p Position) { r.tail = p }

// Trim gives back a large buffer that is mostly unused.
func (r *Ring[T]) Trim() {
	if r.size > kept && r.Len() < int(r.size)/4 {
		r.Fit()
	}
}

// Fit gives back all the room that the items do not need.
func (r *Ring[T]) Fit() {
	if r.Len() == 0 {
		r.first, r.size = nil, 0
	} else if r.Len() <= int(r.size)/2 {
		r.resize(r.Len())
	}
}

// Shrink gives back a buffer that has room for twice n, if there are no more than n items.
func (r *Ring[T]) Shrink(n int) {
	if n > 0 && r.Len() <= n && int(r.size) >= 2*max(n, smallest) {
		r.resize(n)
	}
}

// resize rounds a small buffer up to a power of two, and a large one by an eighth at
// most: long queues are most of a broker's memory, and grow in step under a broadcast.
func (r *Ring[T]) resize(need int) {
	step := max(smallest, 1<<bits.Len(uint(need-1)))
	if need > kept {
		step /= 16
	}
	items := make([]T, (need+step-1)/step*step)
	n := copy(items, r.Span(r.head))
	copy(items[n:], r.Span(r.head+Position(n)))
	r.first, r.size, r.origin = &items[0], Position(len(items)), r.head
}
