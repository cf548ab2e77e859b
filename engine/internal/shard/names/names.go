// Package names finds a shard's sessions by their client ids, in a third of the memory of a map that has
// the ids as its keys. A Table belongs to one shard, and knows sessions by their indexes there.
package names

import "hash/maphash"

// seed keeps clients from choosing ids whose hashes collide.
var seed = maphash.MakeSeed()

func hash(id string) uint32 { return uint32(maphash.String(seed, id)) }

// Table is ready when it is zero. Each session is in one of its maps.
type Table struct {
	byHash map[uint32]uint32
	// collided has the few whose hash was another's when they came.
	collided map[string]uint32
}

// Find returns the only session that may have an id. The caller must see whether it does.
func (t *Table) Find(id string) (index uint32, ok bool) {
	if index, ok = t.collided[id]; !ok {
		index, ok = t.byHash[hash(id)]
	}
	return index, ok
}

// Add enters a session under an id that no other has.
func (t *Table) Add(id string, index uint32) {
	if t.byHash == nil {
		t.byHash, t.collided = make(map[uint32]uint32), make(map[string]uint32)
	}
	key := hash(id)
	if _, taken := t.byHash[key]; taken {
		t.collided[id] = index
	} else {
		t.byHash[key] = index
	}
}

// Remove takes a session out, if it is there.
func (t *Table) Remove(id string, index uint32) {
	if found, ok := t.Find(id); !ok || found != index {
		return
	}
	if _, ok := t.collided[id]; ok {
		delete(t.collided, id)
	} else {
		delete(t.byHash, hash(id))
	}
}

// Len returns the number of sessions.
func (t *Table) Len() int { return len(t.byHash) + len(t.collided) }

// All yields the sessions, in no order.
func (t *Table) All(yield func(index uint32) bool) {
	for _, index := range t.byHash {
		if !yield(index) {
			return
		}
	}
	for _, index := range t.collided {
		if !yield(index) {
			return
		}
	}
}
