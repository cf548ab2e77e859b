package operator

import (
	"testing"
	"time"

	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/stats"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

func TestProbesDoNotPileUpBehindAStuckLoop(t *testing.T) {
	var mailbox []func()
	h := &Operator{Server: &conn.Server{Visitor: visits.Visitor{Hub: &shard.Hub{Shards: []*shard.Shard{{}}}}}, probes: []*probe{{
		run:  func(task func()) { mailbox = append(mailbox, task) },
		take: func() stats.Sample { return stats.Sample{Stalled: 7} },
	}}}
	lags := 0
	for range 5 {
		h.Probe(func(time.Duration) { lags++ })
		if sample, err := h.Sample(0); err != nil || sample.Stuck != 1 || len(mailbox) != 2 {
			t.Fatalf("%d loops are stuck and %d tasks wait, want 1 and 2", sample.Stuck, len(mailbox))
		}
	}
	for _, task := range mailbox {
		task()
	}
	if sample, err := h.Sample(0); err != nil || lags != 1 || sample.Stalled != 7 {
		t.Errorf("got %d lags and %d stalled, want 1 and the last answer, 7", lags, sample.Stalled)
	}
}
