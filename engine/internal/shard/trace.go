package shard

import (
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/shard/tracing"
)

// SetTraces replaces the traces that the shard hands its events to.
func (s *Shard) SetTraces(traces tracing.List) {
	s.Traces, s.Env.Watch = traces, s.traceDrop
	if len(traces) == 0 {
		s.Traces, s.Env.Watch = nil, nil
	}
}

// TraceNote traces an event of a client that has no topic.
func (s *Shard) TraceNote(clientID, kind, detail string) {
	s.Trace(clientID, nil, func() api.Event { return api.Event{Kind: kind, Detail: detail} })
}

func (s *Shard) traceDrop(clientID string, topic []byte, reason drop.Reason) {
	s.Trace(clientID, topic, func() api.Event { return api.Event{Kind: "dropped", Detail: reason.String()} })
}

// Trace hands an event to the traces that want it. It is made only if one has room.
func (s *Shard) Trace(clientID string, topic []byte, event func() api.Event) {
	s.Traces.Send(clientID, topic, func() api.Event {
		e := event()
		e.At = *s.APITime(s.Env.Now)
		return e
	})
}
