package clustered

import (
	"cmp"
	"context"
	"runtime/metrics"
	"slices"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
)

type statusPart struct {
	Status  api.Status
	Steward bool
	// ExpiredValues is the share of the drops that every node counts: retained values that have expired.
	ExpiredValues uint64
}

func (b *Broker) ownStatus(context.Context, struct{}) (p statusPart, err error) {
	o := b.own.Operator
	p.Steward = b.own.Node == nil || b.own.Node.View().Stewarding
	_, _, p.ExpiredValues = o.Values.Totals() // first, so that the drops have them
	stats, err := o.Stats()
	if err != nil {
		return p, err
	}
	refusing, err := o.Refusing()
	if err != nil {
		return p, err
	}
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	syncs, syncTime := b.own.Syncs()
	p.Status = api.Status{
		Connections: stats.Connections, OnlineSessions: stats.Online, OfflineSessions: stats.Offline, Subscriptions: stats.Subscriptions,
		QueuedMessages: stats.Queued, QueuedBytes: stats.QueuedBytes, InflightMessages: stats.Inflight,
		RetainedMessages: stats.Retained, RetainedBytes: stats.RetainedBytes, QueueMemoryBytes: stats.QueueMemory,
		MemoryBytes: memory[0].Value.Uint64() - memory[1].Value.Uint64(), LogBytes: o.Store.Size(),
		Received: stats.Received, Delivered: stats.Delivered,
		Syncs: syncs, SyncSeconds: syncTime.Seconds(),
		Dropped: make(map[string]uint64), Closed: make(map[string]uint64), Bridges: b.own.Bridges.Status(true),
		Webhooks: b.own.Webhooks.Status(true),
	}
	s := &p.Status
	s.Compactions, _ = o.Store.Compactions()
	if refusing != drop.None {
		s.Refusing = refusing.String()
	}
	for reason, n := range stats.Dropped {
		if n > 0 {
			s.Dropped[drop.Reason(reason).String()] = n
		}
	}
	for cause, n := range stats.Closed {
		if n > 0 {
			s.Closed[hangup.Cause(cause).String()] = n
		}
	}
	return p, nil
}

// Status returns the broker's figures, and leaves what describes the process to the caller. A node that has no
// majority answers with its own.
func (b *Broker) Status(ctx context.Context) (api.Status, error) {
	parts, lacks, err := b.status.gather(ctx, struct{}{})
	if IsUnavailable(err) {
		lacks, parts = gaps{err.Error()}, []part[statusPart]{{node: b.name}}
		parts[0].answer, err = b.ownStatus(ctx, struct{}{})
	}
	if err != nil {
		return api.Status{}, err
	}
	s := parts[0].answer.Status
	if b.own.Node == nil {
		return s, nil
	}
	s.Node, s.Nodes = b.name, []string{b.name}
	for _, p := range parts[1:] {
		addStatus(&s, &p.answer)
		s.Nodes = append(s.Nodes, p.node)
	}
	slices.Sort(s.Nodes)
	if len(lacks) == 0 && !slices.ContainsFunc(parts, func(p part[statusPart]) bool { return p.answer.Steward }) {
		lacks = gaps{noSteward}
	}
	s.Incomplete = lacks.String()
	return s, nil
}

// addStatus leaves out what every node has a copy of: the retained values and the log.
func addStatus(sum *api.Status, p *statusPart) {
	s := &p.Status
	sum.Connections += s.Connections
	sum.OnlineSessions += s.OnlineSessions
	sum.OfflineSessions += s.OfflineSessions
	sum.Subscriptions += s.Subscriptions
	sum.QueuedMessages += s.QueuedMessages
	sum.QueuedBytes += s.QueuedBytes
	sum.InflightMessages += s.InflightMessages
	sum.QueueMemoryBytes += s.QueueMemoryBytes
	sum.MemoryBytes += s.MemoryBytes
	sum.Received += s.Received
	sum.Delivered += s.Delivered
	sum.Syncs += s.Syncs
	sum.SyncSeconds += s.SyncSeconds
	sum.Refusing = cmp.Or(sum.Refusing, s.Refusing)
	for reason, n := range s.Dropped {
		if reason == drop.MessageExpired.String() {
			n -= min(n, p.ExpiredValues)
		}
		if n > 0 {
			sum.Dropped[reason] += n
		}
	}
	for cause, n := range s.Closed {
		sum.Closed[cause] += n
	}
	sum.Bridges, sum.Webhooks = append(sum.Bridges, s.Bridges...), append(sum.Webhooks, s.Webhooks...)
}

func (b *Broker) ownCompaction(ctx context.Context, _ struct{}) (api.Compacted, error) {
	store := b.own.Operator.Store
	before := store.Size()
	err := store.Compact(ctx)
	return api.Compacted{BytesBefore: before, BytesAfter: store.Size()}, err
}

// Compact compacts each node's log, and returns the sizes of this one's. It needs no majority.
func (b *Broker) Compact(ctx context.Context) (api.Compacted, error) {
	behind := b.CatchUp(ctx)
	if behind != nil && !IsUnavailable(behind) {
		return api.Compacted{}, behind
	}
	parts, lacks, err := b.compact.askAll(ctx, struct{}{})
	if behind != nil {
		lacks = append(gaps{behind.Error()}, lacks...)
	}
	done := parts[0].answer
	done.Node, done.Incomplete = b.name, lacks.String()
	return done, err
}
