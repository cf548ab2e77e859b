// Package intern shares equal values for as long as they are in use. A Pool owns no value, and is safe
// for concurrent use.
package intern

import (
	"runtime"
	"sync"
	"weak"
)

// A Pool has one value for each key, until nothing else refers to the value.
type Pool[K comparable, T any] struct {
	mu     sync.Mutex
	values map[K]weak.Pointer[T]
}

// Get returns the value of a key, which create makes if there is none.
func (p *Pool[K, T]) Get(key K, create func() *T) *T {
	p.mu.Lock()
	defer p.mu.Unlock()
	if value := p.values[key].Value(); value != nil {
		return value
	}
	if p.values == nil {
		p.values = make(map[K]weak.Pointer[T])
	}
	value := create()
	p.values[key] = weak.Make(value)
	// The pool may be part of something that refers to the value, so the cleanup must not hold it.
	pool := weak.Make(p)
	runtime.AddCleanup(value, func(key K) {
		if p := pool.Value(); p != nil {
			p.forget(key)
		}
	}, key)
	return value
}

func (p *Pool[K, T]) forget(key K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values[key].Value() == nil { // or it has been made again since
		delete(p.values, key)
	}
}
