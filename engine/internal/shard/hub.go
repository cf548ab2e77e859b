package shard

import (
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/shard/absent"
	"github.com/weirmq/weir/engine/internal/shard/clientlog"
	"github.com/weirmq/weir/engine/internal/shard/departures"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
	"github.com/weirmq/weir/engine/internal/shard/history"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
	"github.com/weirmq/weir/engine/internal/shard/memory"
	"github.com/weirmq/weir/engine/internal/shard/reads"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/room"
	"github.com/weirmq/weir/engine/internal/shard/system"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// bodyCacheBytes is how much of the log's recent bodies all shards keep in memory.
const bodyCacheBytes = 16 << 20

// Loop runs a shard's turns.
type Loop interface {
	// Wake asks for a turn, from any goroutine.
	Wake()
	// Hurry asks, on the loop, for a further turn before another socket is read.
	Hurry()
	// WakeAfter asks for a turn later, in place of any earlier such call.
	WakeAfter(delay time.Duration)
}

// Hub ties the shards together. Its methods are safe for concurrent use.
type Hub struct {
	dispatch.Shared
	// Settings is the newest Config. Each shard has its own pointer, which a reload moves.
	Settings atomic.Pointer[tuning.Config]
	Shards   []*Shard
	// commitAsked is shared by the shards' commits.Schedule.
	commitAsked      atomic.Int64
	offline          absent.Sessions[*Session]
	waves            departures.Waves
	History          history.Book
	StoredDisallowed refusal.Stored
	system           system.Values

	Reader reads.Reader
	Done   chan struct{}
}

// NewHub returns a hub with a shard for each loop. Until Restore has returned,
// no shard may take a turn.
func NewHub(config *tuning.Config, st *store.Store, loops []Loop) *Hub {
	h := &Hub{Done: make(chan struct{})}
	h.Log, h.Store, h.Values, h.Logger = st.Log(), st, st.Values(), clientlog.New(config.Logger, config.Clock)
	h.Settings.Store(config)
	h.system.Retained, h.Router.Crowd = h.Values, config.Crowd
	h.Reader.Store, h.Reader.Done = st, h.Done
	var cache int64
	if h.Log.OnDisk() {
		cache = min(bodyCacheBytes, config.MaxQueueMemory/4)
	}
	h.Queues.Limit, h.Queues.Shards = config.MaxQueueMemory-cache, make([]memory.Share, len(loops))
	h.Room, h.Ledger = room.New(), ledger.New(config.MaxSessionMemory, h.Values.TopicMemory)
	if h.Log.OnDisk() {
		cache = max(1, cache/int64(len(loops)))
	}
	for i, loop := range loops {
		h.Shards = append(h.Shards, newShard(h, i, loop, len(loops), cache))
	}
	return h
}

// MaxPacket returns the largest packet that a new connection may send.
func (h *Hub) MaxPacket() int { return h.Settings.Load().MaxPacket }

// Now is the time by which messages expire.
func (h *Hub) Now() int64 { return h.Settings.Load().Clock.Now() }

// Home returns the index of the shard that a client id's session lives on.
func (h *Hub) Home(clientID string) int {
	return int(xxhash.Sum64String(clientID) % uint64(len(h.Shards)))
}

// Stop says that no shard will take another turn, and waits for their reads.
func (h *Hub) Stop() {
	close(h.Done)
	h.Reader.Wait()
}

// Call runs f in a turn of s, after all that is now in its mailbox, and waits.
// No loop calls it.
func (h *Hub) Call(s *Shard, f func()) error {
	done := make(chan struct{})
	s.Post(func() {
		f()
		close(done)
	})
	select {
	case <-done:
		return nil
	case <-h.Done:
		return log.ErrStopped
	}
}

// EachShard calls f on one shard after another.
func (h *Hub) EachShard(f func(*Shard)) error {
	for _, s := range h.Shards {
		if err := h.Call(s, func() { f(s) }); err != nil {
			return err
		}
	}
	return nil
}

// Quiesce waits until what the shards have begun is durable and applied.
func (h *Hub) Quiesce() error {
	if err := h.EachShard((*Shard).logEverything); err != nil {
		return err
	}
	if err := h.Log.Flush(); err != nil {
		return err
	}
	return h.EachShard(func(*Shard) {})
}
