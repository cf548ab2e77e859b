// Package reclaim answers for the shards when the store wants room back: which bodies they still
// hold, and which offline queues give way under store.overflow.
//
// It owns no data. It runs on the goroutine of the store's keeper, touches a shard only within that
// shard's turns, and spreads a walk over many of them.
package reclaim

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/memory"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// Owner is the shards as a store.Owner.
type Owner struct{ visits.Visitor }

// Pinned implements store.Owner.
func (o Owner) Pinned(visit func(number uint64)) (err error) {
	for _, s := range o.Shards {
		for part, more := 0, true; more && err == nil; {
			err = o.Call(s, func() {
				for work := 0; part < s.Table.Parts() && work < visits.StepWork; part++ {
					for number := range s.Table.Logged(part) {
						visit(number)
						work++
					}
				}
				more = part < s.Table.Parts()
				s.LogAllProgress()
			})
		}
	}
	return err
}

// Shed implements store.Owner.
func (o Owner) Shed(bytes int64) (bool, error) {
	offlineBytes := func(sess *shard.Session) (queued, inflight int64) {
		if sess.Online || !sess.State.Durable() {
			return 0, 0
		}
		return sess.State.Weight(), sess.State.WindowBytes()
	}
	var sizes []int64
	err := o.EachSession(func(sess *shard.Session) int {
		if queued, inflight := offlineBytes(sess); queued+inflight > 0 {
			sizes = append(sizes, queued+inflight)
		}
		return 0
	}, visits.NoPause)
	if err != nil || len(sizes) == 0 {
		return false, err
	}
	level := memory.WaterLevel(sizes, bytes)
	var cutting []*shard.Session
	err = o.EachSession(func(sess *shard.Session) int {
		before := sess.State.Backlog()
		queued, inflight := offlineBytes(sess)
		if inflight > level {
			sess.State.ShedWindow(drop.StoreMaxBytes)
			sess.Home.Changed(sess)
			inflight = 0
		}
		if queued+inflight > level {
			sess.State.Shed(level-inflight, drop.StoreMaxBytes)
			sess.Touch()
			cutting = append(cutting, sess)
		}
		return before - sess.State.Backlog()
	}, visits.NoPause)
	if err == nil {
		err = o.AwaitCuts(cutting...)
	}
	return true, err
}
