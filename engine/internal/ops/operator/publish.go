package operator

import (
	"cmp"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
)

// Publish publishes a message in the broker's own name, which no ACL restricts, and
// waits until it is durable. A refusal is a *codec.Error. If the value is delivered
// and not stored, m.Retain is cleared.
func (o *Operator) Publish(m *message.Message) (matched bool, err error) {
	return o.publish(m, false)
}

// publish is Publish where, with anyDepth, a topic may exceed limits.max_topic_levels.
func (o *Operator) publish(m *message.Message, anyDepth bool) (matched bool, err error) {
	s := o.Shards[0]
	var result dispatch.Outcome
	err = o.Call(s, func() { result = s.PublishOwn(m, anyDepth) })
	if err == nil && result.Rejection != nil {
		return false, &codec.Error{Reason: result.Rejection.Code, Cause: result.Rejection.Detail}
	}
	if err := cmp.Or(err, o.Quiesce()); err != nil {
		return false, err
	}
	return result.Code != codec.NoMatchingSubscribers && !m.Unheard, nil
}
