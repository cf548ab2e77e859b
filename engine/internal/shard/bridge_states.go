package shard

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// announceBridge keeps a bridge's state with the broker's own values, and not in the log.
func (s *Shard) announceBridge(from *dispatch.Sender, m *message.Message, will bool) {
	if will {
		s.logSession(s.sessions[from.Index], false)
	}
	m.QoS, m.Expires = 0, 0
	if !s.Hub.system.SetBridgeState(m, s.announceValue) {
		s.Env.Dropped[drop.RetainedMaxMessages]++
	}
}

// PublishState publishes the state of one of this broker's bridges, which may lie under $SYS.
func (s *Shard) PublishState(from *Session, m *message.Message) {
	refused := s.Config.CheckTopic(m.Topic())
	switch refused {
	case refusal.ReservedTopic:
		refused = nil
		s.announceBridge(&from.Sender, m, false)
	case nil:
		refused = s.Send(&from.Sender, m, 0, false).Rejection
	}
	if refused != nil {
		s.Env.Dropped[refused.Reason]++
	}
	s.PostOutboxes()
}
