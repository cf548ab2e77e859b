package shard

import (
	"time"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/replies"
)

// nowhere is the route of a message that no subscription gets.
var nowhere route.Route

// offerReply reports whether a message answers a request of the API.
func (s *Shard) offerReply(from *Session, m *message.Message) bool {
	var mount string
	if from != &s.self {
		mount = from.Rules().MountPoint()
	}
	return s.Hub.Replies.Offer(replies.Reply{Message: m, ClientID: from.ID, User: from.User}, mount)
}

// offerHeard is offerReply for a message that a cluster has applied.
func (h *Hub) offerHeard(heard *state.Heard) {
	rules := h.Settings.Load().Auth
	var mount string
	if heard.From.ClientID != "" {
		mount = rules.On(rules.ListenerAt(heard.From.Listener)).MountPoint()
	}
	if h.Replies.Offer(replies.Reply{Message: heard.Message, ClientID: heard.From.ClientID, User: heard.From.User}, mount) {
		heard.Message.Unheard = false
	}
	if heard.Request != "" {
		h.Replies.Hear(heard.Request)
	}
}

// Ask is PublishOwn for a request, which then waits for at most some time. Hub.StopWaiting must follow.
func (s *Shard) Ask(m *message.Message, w *replies.Wait, timeout time.Duration) Outcome {
	if s.InCluster {
		s.request = s.Hub.Replies.Announce(w, timeout)
		defer func() { s.request = "" }()
	} else {
		s.Hub.Replies.Add(w)
	}
	return s.PublishOwn(m, false)
}

// StopWaiting ends a wait on all nodes, unless it has ended. It does not wait.
func (h *Hub) StopWaiting(w *replies.Wait) {
	if request, s := h.Replies.Remove(w), h.Shards[0]; request != "" {
		s.Post(func() {
			s.request = request
			s.PublishOwn(message.New([]byte(replies.Prefix+"none"), nil, nil), false)
			s.request = ""
		})
	}
}

// publishPrivately takes a message to a private response topic, which only its request sees.
func (s *Shard) publishPrivately(from *Session, m *message.Message, id uint16) Outcome {
	m.Retain = false
	if s.InCluster { // whose request may wait on any node
		return s.spread(from, m, origin{id: id, private: true})
	}
	return s.routeInFull(from, m, origin{id: id, answers: s.offerReply(from, m)}, &nowhere)
}

// Reply is Publish for a topic that is replies.IsPrivate, to which no access rule applies.
func (s *Shard) Reply(from *Session, m *message.Message, id uint16) Outcome {
	result := s.publishPrivately(from, m, id)
	if result.Rejection != nil || m.QoS == 2 {
		s.conclude(from, m, id, result.Rejection)
	}
	return result
}
