package operator

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tracing"
)

// StartTrace begins a trace, which StopTrace must end.
func (o *Operator) StartTrace(clientID, filter string) (*tracing.Trace, error) {
	t := tracing.New(clientID, filter)
	return t, o.EachShard(func(s *shard.Shard) { s.SetTraces(append(s.Traces, t)) })
}

// StopTrace ends a trace.
func (o *Operator) StopTrace(t *tracing.Trace) {
	for _, s := range o.Shards {
		s.Post(func() {
			s.SetTraces(slices.DeleteFunc(s.Traces, func(other *tracing.Trace) bool { return other == t }))
		})
	}
}
