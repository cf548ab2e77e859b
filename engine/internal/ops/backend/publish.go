// Package backend publishes for the API's callers: one message, a batch, or a request that waits for
// its reply. It knows nothing of HTTP.
//
// # Invariants
//
//   - Whatever is wrong with a message is found by Compose, before anything is published.
//   - A batch keeps its order, and stops at the first message that has no room. All before that one
//     are as durable as acknowledged messages when Publish returns.
//   - A request waits for its reply from before it is published, and leaves nothing behind.
//
// It owns no data. Its functions block, so no loop calls them.
package backend

import (
	"cmp"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
)

// storePoll is how often a batch looks at a store that is behind.
const storePoll = time.Millisecond

// Publish publishes messages in order, and returns those that were accepted. The error is a
// *codec.Error if the next one was refused. After any other, nothing is known to be durable.
func Publish(hub *shard.Hub, messages ...*message.Message) ([]api.Published, error) {
	return publish(hub, messages, func(s *shard.Shard, m *message.Message) dispatch.Outcome { return s.PublishOwn(m, false) })
}

// publish calls send on the loop, with each message.
func publish(hub *shard.Hub, messages []*message.Message, send func(*shard.Shard, *message.Message) dispatch.Outcome) ([]api.Published, error) {
	s, accepted := hub.Shards[0], make([]api.Published, 0, len(messages))
	var refusal error
	// The messages share one turn and one commit, unless that would take the store past its bounds.
	step := func() {
		for _, m := range messages[len(accepted):] {
			result := send(s, m)
			if r := result.Rejection; r != nil {
				refusal = &codec.Error{Reason: r.Code, Cause: r.Detail}
				return
			}
			accepted = append(accepted, api.Published{
				Topic: string(m.Topic()), Bytes: len(m.Payload()), Matched: result.Code != codec.NoMatchingSubscribers, Retained: m.Retain,
			})
			if result.SlowMailbox != nil || result.Ticket != 0 && hub.Store.IsBehind() {
				return
			}
		}
	}
	for refusal == nil && len(accepted) < len(messages) {
		for len(messages) > 1 && hub.Store.IsBehind() && hub.Log.Err() == nil {
			time.Sleep(storePoll)
		}
		if err := cmp.Or(hub.Call(s, step), hub.Quiesce()); err != nil {
			return nil, err
		}
	}
	for i := range accepted {
		accepted[i].Matched = accepted[i].Matched && !messages[i].Unheard
	}
	return accepted, refusal
}
