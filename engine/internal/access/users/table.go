package users

import "github.com/tidwall/btree"

// A table is a sorted map whose copies share what neither has changed. It is an interface because
// Go compiles a generic type's methods again in each package that can reach it, and most can reach a
// Snapshot.
type table[V any] interface {
	Len() int
	Get(name string) (V, bool)
	GetAt(index int) (string, V, bool)
	Scan(yield func(string, V) bool)
	Ascend(from string, yield func(string, V) bool)
	Set(name string, value V) (old V, replaced bool)
	Delete(name string) (old V, deleted bool)
}

func newTable[V any]() table[V] { return new(btree.Map[string, V]) }

func copyOf[V any](t table[V]) table[V] { return t.(*btree.Map[string, V]).Copy() }
