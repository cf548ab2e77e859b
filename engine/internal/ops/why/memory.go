package why

import (
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/shard/history"
)

// Memory is what the nodes remember of a client id and of a topic, apart from any session.
type Memory struct {
	history.Fate
	// Lacks says why that of some node is missing, or is empty.
	Lacks string
}

// Recall returns this node's. The topic may be empty.
func (b *Broker) Recall(clientID, topic string) (Memory, error) {
	fate, err := b.Operator.Fate(clientID, topic)
	return Memory{Fate: fate}, err
}

// Add takes from another node's memory whatever is more recent.
func (m *Memory) Add(other *Memory) {
	if other.EndedAt != nil && (m.EndedAt == nil || other.EndedAt.After(*m.EndedAt)) {
		m.EndedAt, m.EndedFor, m.LastDisconnect = other.EndedAt, other.EndedFor, other.LastDisconnect
	}
	m.Refused = later(m.Refused, other.Refused, func(c *api.Closing) time.Time { return c.At })
	m.Wiped = later(m.Wiped, other.Wiped, func(w *history.Wiped) time.Time { return w.At })
	itself := func(t *time.Time) time.Time { return *t }
	m.LostWipe, m.LostRefusal = later(m.LostWipe, other.LostWipe, itself), later(m.LostRefusal, other.LostRefusal, itself)
	own, theirs := m.RefusedPublishes, other.RefusedPublishes
	m.RefusedPublishes = later(own, theirs, func(r *history.RefusedPublishes) time.Time { return r.At })
	if own != nil && theirs != nil {
		m.RefusedPublishes.Count = own.Count + theirs.Count
	}
}

// later returns nil if both are.
func later[T any](a, b *T, at func(*T) time.Time) *T {
	if a == nil || b != nil && at(b).After(at(a)) {
		return b
	}
	return a
}
