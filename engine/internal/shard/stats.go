package shard

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/shard/stats"
)

// AddStats adds the shard's totals to a sum.
func (s *Shard) AddStats(sum *stats.Totals) {
	own := s.Counts.Totals
	own.Offline, own.Delivered, own.Dropped = int64(s.names.Len())-own.Online, s.Output.Published, s.Env.Dropped
	own.Queued, own.QueuedBytes = s.Env.Waiting-s.reported.Messages, s.Env.WaitingBytes-s.reported.Bytes
	own.Inflight, own.QueueMemory = s.Env.Inflight, s.queueMemory()
	sum.Add(&own)
}

// TakeSample returns the shard's figures.
func (s *Shard) TakeSample() stats.Sample {
	sample := stats.Sample{Traffic: s.Counts.Traffic, Listeners: slices.Clone(s.Counts.Listeners)}
	s.AddStats(&sample.Totals)
	return sample
}
