package shard

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/shard/stats"
)

// Stats sums the shards' figures. It includes the effects of every packet that
// has been answered.
func (h *Hub) Stats() (stats.Totals, error) {
	var sum stats.Totals
	if err := h.EachShard(func(s *Shard) { s.addStats(&sum) }); err != nil {
		return stats.Totals{}, err
	}
	h.addStats(&sum)
	return sum, nil
}

// addStats adds the figures that belong to no shard.
func (h *Hub) addStats(sum *stats.Totals) {
	messages, bytes, expired := h.Values.Totals()
	sum.Retained, sum.RetainedBytes = int64(messages), bytes
	sum.Dropped[drop.MessageExpired] += expired
	dormant := h.Store.ArrivedDormant()
	sum.Queued, sum.QueuedBytes = sum.Queued+dormant.Messages, sum.QueuedBytes+dormant.Bytes
	sum.SessionMemory, _ = h.SessionMemory()
	sum.Subscriptions = int64(h.Router.Len())
	h.refusedMu.Lock()
	defer h.refusedMu.Unlock()
	stats.AddCounts(sum.Closed[:], h.refused[:])
}

func (s *Shard) addStats(sum *stats.Totals) {
	own := s.Counts.Totals
	own.Offline, own.Delivered, own.Dropped = int64(s.names.Len())-own.Online, s.Output.Published, s.Env.Dropped
	own.Queued, own.QueuedBytes = s.Env.Waiting-s.reported.Messages, s.Env.WaitingBytes-s.reported.Bytes
	own.Inflight, own.QueueMemory = s.Env.Inflight, s.queueMemory()
	sum.Add(&own)
}

// TakeSample returns the shard's figures.
func (s *Shard) TakeSample() stats.Sample {
	sample := stats.Sample{Traffic: s.Counts.Traffic, Listeners: slices.Clone(s.Counts.Listeners)}
	s.addStats(&sample.Totals)
	return sample
}

// SharedSample returns the figures that belong to no shard.
func (h *Hub) SharedSample() (sample stats.Sample) {
	h.addStats(&sample.Totals)
	for _, n := range sample.Closed {
		sample.Sockets += n
	}
	return sample
}
