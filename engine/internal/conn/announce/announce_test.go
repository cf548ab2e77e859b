package announce

import (
	"log/slog"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/ops/reclaim"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/presence"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

type (
	stillLoop  struct{}
	stillClock struct{}
)

func (stillLoop) Wake()                   {}
func (stillLoop) Hurry()                  {}
func (stillLoop) WakeAfter(time.Duration) {}
func (stillClock) Now() int64             { return 1 }
func (stillClock) Skew() int64            { return 0 }

func TestADisconnectWaitsForTheLastOfTheDiskAndIsNotOvertaken(t *testing.T) {
	var free atomic.Int64
	var marks string
	config := &tuning.Config{Caps: quota.Uncapped, Clock: stillClock{}, Logger: slog.New(slog.DiscardHandler), MaxQueueMemory: math.MaxInt32}
	st, err := store.Open(t.TempDir(), store.Options{
		Clock: config.Clock, Logger: config.Logger,
		Space: store.Space{MinFree: 1 << 20, Free: func() (int64, error) { return free.Load(), nil }},
		Log: log.Options{Shards: 1, Proposed: func(r record.Record) {
			if o, ok := r.(record.Objects); ok {
				marks += map[bool]string{true: "+", false: "-"}[len(o[0].Value) > 0]
			}
		}},
	})
	if err != nil {
		t.Fatal(err)
	}
	h := shard.NewHub(config, st, []shard.Loop{stillLoop{}})
	st.Start(reclaim.Owner{Visitor: visits.Visitor{Hub: h}})
	h.Log.Start(h)
	defer func() { h.Stop(); st.StopKeeping(); _ = st.Close() }()
	s, up := h.Shards[0], presence.Event{ClientID: "dev"}
	a := New(s)
	leave := func(bytes int64) { // a commit measures the disk
		free.Store(bytes)
		s.Append(&record.End{Session: 99})
		if err := h.Log.Flush(); err != nil {
			t.Fatal(err)
		}
	}
	connect := func(want presence.State, wantMarks string) {
		t.Helper()
		if got, _ := a.Connect(new(shard.Session), &up); got != want || marks != wantMarks {
			t.Fatalf("the connect is in state %d after the marks %q, want %d after %q", got, marks, want, wantMarks)
		}
	}
	retry := func() { s.Timers.Stop(&a.timer); a.timer.Owner.Timeout() }
	leave(1 << 30)
	connect(presence.Marked, "+")
	leave(1)
	a.Disconnect(presence.Owed{Event: presence.Event{ClientID: "dev", Reason: "disconnect"}, State: presence.Marked})
	retry()
	leave(1 << 30)
	connect(presence.Untold, "+")
	if s.Counts.EventsDropped != 1 || !a.timer.Pending() {
		t.Fatalf("%d events were dropped, want 1; a retry is due: %t", s.Counts.EventsDropped, a.timer.Pending())
	}
	retry()
	connect(presence.Marked, "+-+")
}
