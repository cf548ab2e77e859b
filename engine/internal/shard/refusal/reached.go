package refusal

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
)

// reachedTopics bounds the topics that a Reached remembers.
const reachedTopics = 1024

// Reached knows, in a cluster, which topics lead to backlogs that may not grow. It belongs to one shard.
type Reached struct {
	of      *store.Overgrown
	byTopic map[string]*Rejection
}

// Refusal returns that of a message with a topic, or nil. Sessions that are nil stand for all.
func (r *Reached) Refusal(overgrown *store.Overgrown, topic []byte, in *store.Store) *Rejection {
	if overgrown.Sessions == nil {
		return OverQuota[overgrown.Bound]
	}
	if r.of != overgrown || len(r.byTopic) == reachedTopics {
		r.of, r.byTopic = overgrown, make(map[string]*Rejection)
	}
	refused, known := r.byTopic[string(topic)]
	if known {
		return refused
	}
	in.WithState(func(st *state.State) {
		if number := st.Reaches(topic, overgrown.Sessions); number != 0 && overgrown.Bound == drop.MaxQueueMemory {
			refused = OverQuota[overgrown.Bound]
		} else if number != 0 {
			refused = ForBacklog(st.ClientID(number), overgrown.Bound)
		}
	})
	r.byTopic[string(topic)] = refused
	return refused
}
