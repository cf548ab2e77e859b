// Package effects keeps, for a short time, what the changes that other nodes have made to users, roles and bans
// have meant for this node's clients. The node that has made a change collects those counts for its answer.
//
// A Book is safe for concurrent use, and owns its entries.
package effects

import (
	"maps"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/api"
)

// An entry that nobody collects is kept for at least this long.
const lifetime = time.Minute

// Book has effects by the name of what was changed. The zero Book is empty.
type Book struct {
	mu      sync.Mutex
	entries map[string]entry
	sweptAt time.Time
}

type entry struct {
	api.Effect
	at time.Time
}

// Note replaces the effect under a name.
func (b *Book) Note(name string, effect api.Effect) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if effect == (api.Effect{}) {
		delete(b.entries, name)
		return
	}
	now := time.Now()
	if b.entries == nil {
		b.entries = make(map[string]entry)
	}
	if now.Sub(b.sweptAt) > lifetime {
		b.sweptAt = now
		maps.DeleteFunc(b.entries, func(_ string, e entry) bool { return now.Sub(e.at) > lifetime })
	}
	b.entries[name] = entry{effect, now}
}

// Collect adds the effects under some names to a sum, and forgets them.
func (b *Book) Collect(names []string, sum *api.Effect) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range names {
		e := b.entries[name]
		sum.Sessions, sum.Disconnected = sum.Sessions+e.Sessions, sum.Disconnected+e.Disconnected
		delete(b.entries, name)
	}
}
