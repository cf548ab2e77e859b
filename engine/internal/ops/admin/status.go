package admin

import (
	"log/slog"
	"net/http"
	"runtime/metrics"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
)

func (a *service) status(r *request) error {
	stats, err := a.Operator.Stats()
	if err != nil {
		return err
	}
	refusing, err := a.Operator.Refusing()
	if err != nil {
		return err
	}
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	syncs, syncTime := a.metrics.Syncs()
	s := api.Status{
		Version: a.About.Version, StartedAt: a.About.StartedAt, Listeners: a.About.Listeners, Shards: a.About.Shards, Sync: a.About.Sync,
		Now:         time.Now().UTC(),
		Connections: stats.Connections, OnlineSessions: stats.Online, OfflineSessions: stats.Offline, Subscriptions: stats.Subscriptions,
		QueuedMessages: stats.Queued, QueuedBytes: stats.QueuedBytes, InflightMessages: stats.Inflight,
		RetainedMessages: stats.Retained, RetainedBytes: stats.RetainedBytes, QueueMemoryBytes: stats.QueueMemory,
		MemoryBytes: memory[0].Value.Uint64() - memory[1].Value.Uint64(), LogBytes: a.Store.Size(),
		Received: stats.Received, Delivered: stats.Delivered,
		Syncs: syncs, SyncSeconds: syncTime.Seconds(),
		Dropped: make(map[string]uint64), Closed: make(map[string]uint64), Bridges: a.Bridges.Status(true),
		Webhooks: a.Webhooks.Status(true),
	}
	s.Compactions, _ = a.Store.Compactions()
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
	return answer(r, s)
}

func (a *service) reload(r *request) error {
	needRestart, err := a.Reload()
	if err != nil {
		return statusError{http.StatusBadRequest, err}
	}
	return logAndAnswer(a, r, "reload", api.Reloaded{NeedRestart: append([]string{}, needRestart...)})
}

func (a *service) compact(r *request) error {
	before := a.Store.Size()
	if err := a.Store.Compact(r.Context()); err != nil {
		return err
	}
	result := api.Compacted{BytesBefore: before, BytesAfter: a.Store.Size()}
	return logAndAnswer(a, r, "compact", result, slog.Int64("bytes_before", result.BytesBefore), slog.Int64("bytes_after", result.BytesAfter))
}
