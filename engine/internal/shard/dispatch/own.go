package dispatch

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/presence"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/replies"
)

// PublishOwn publishes in the broker's own name, which no ACL restricts. It runs in a task. With
// anyDepth, a topic may exceed limits.max_topic_levels.
func (d *Dispatcher) PublishOwn(m *message.Message, anyDepth bool) (result Outcome) {
	switch refused := d.config.CheckTopic(m.Topic()); {
	case replies.IsPrivate(m.Topic()):
		result = d.SendPrivately(&d.self, m, 0)
	case refused == nil, anyDepth && refused == refusal.TooManyLevels:
		result = d.publishChecked(&d.self, m, origin{})
	default:
		result.Rejection = refused
	}
	if result.Rejection != nil {
		d.home.Env.Dropped[result.Rejection.Reason]++
		d.all.LogRefusal("", m.Topic(), result.Rejection)
	}
	d.PostOutboxes()
	return result
}

// SendEvent publishes in the broker's name, under the client's id for the sake of sticky groups.
// The fence that all events share keeps them in order. about is the number of the client's session, or 0.
func (d *Dispatcher) SendEvent(e *presence.Event, about uint64, m *message.Message, r *route.Route, mark record.Objects) Outcome {
	how := origin{event: true, owed: mark != nil && e.Reason != "", about: about}
	d.self.ID, d.mark = e.ClientID, mark
	defer func() { d.self.ID, d.mark = "", nil }()
	if d.inCluster {
		return d.spread(&d.self, m, how)
	}
	m.Follows, m.At = d.all.Log.Posted(), uint32(d.home.Env.Now/1000)
	if r.WantsOrigin {
		d.addTimedOrigin(&d.self, m)
	}
	return d.routeInFull(&d.self, m, how, r)
}

// DeleteOwn deletes a retained value as a client's empty message would, whatever its topic, or returns the refusal.
// PostOutboxes must follow.
func (d *Dispatcher) DeleteOwn(topic string) *refusal.Rejection {
	m := message.New([]byte(topic), nil, nil)
	m.QoS, m.Retain = 1, true
	r := d.publishChecked(&d.self, m, origin{}).Rejection
	if r != nil {
		d.home.Env.Dropped[r.Reason]++
		d.all.LogRefusal("", m.Topic(), r)
	}
	return r
}
