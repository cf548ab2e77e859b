package sim

// An audit asks the store for all that it has, while every goroutine of the broker stands still, and
// compares that with the shadow. There is one after each start, which shows that the checkpoint and
// the log's tail give what all the records do, and others wherever the keeper has got to.

import (
	"bytes"
	"maps"
	"math"
	"slices"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/engine/internal/testkit/memdisk"
)

func (w *world) audit() {
	if w.nested || w.shadowIgnores != 0 {
		return
	}
	w.followStore()
	w.compareState()
	w.broker.gates.open.Store(true)
	defer w.broker.gates.open.Store(false)
	needed := map[uint64]bool{} // true where not even its expiry may take the body
	for _, number := range slices.Sorted(maps.Keys(w.shadow.bySession)) {
		queue := w.shadow.bySession[number].queue
		w.comparePages(number, queue)
		for _, q := range queue {
			needed[q.number] = false
		}
	}
	for _, topic := range retainedTopics {
		if number := w.shadow.values.Number(topic); number != 0 {
			needed[number] = false
		}
	}
	for number := range w.shadow.bySession {
		for _, f := range w.shadow.view(number).Window {
			if f.Stage != record.Released {
				needed[f.First] = needed[f.First] || f.Stage == record.Sent
			}
		}
	}
	w.compareBodies(needed)
}

// compareState compares the sessions of the store with the shadow's, and their depths with the lists.
func (w *world) compareState() {
	if w.shadowIgnores != 0 {
		return
	}
	s := w.shadow
	w.broker.store.WithState(func(live *state.State) {
		if got, want := live.Counters(), s.state.Counters(); got != want {
			w.fail(diverged, "the store has the counters %+v, and the records give %+v", got, want)
		}
		numbers := slices.AppendSeq(live.Sessions(), maps.Keys(s.bySession))
		slices.Sort(numbers)
		for _, number := range slices.Compact(numbers) {
			got, want := canonical(number, live.Session(number)), canonical(number, s.state.Session(number))
			if got.Header.KeepsWill && want.Header.Will != nil { // the shard's is compared after the next start
				got.Header.Will, got.Header.KeepsWill = want.Header.Will, false
			}
			queue := s.queueOf(number)
			want.Waiting, want.Shared = tally(queue, math.MaxUint64)
			want.MayExpire = got.MayExpire || slices.ContainsFunc(queue, func(q queued) bool { return s.bodies[q.number].Expires != 0 })
			if !bytes.Equal(encode(nil, got), encode(nil, want)) || got.Waiting != want.Waiting || got.Shared != want.Shared || got.MayExpire != want.MayExpire {
				w.fail(diverged, "session %d in the store (-) and from the records (+):\n%s", number, gocmp.Diff(got, want, cmpopts.EquateEmpty()))
			}
		}
	})
}

// comparePages reads a whole queue.
func (w *world) comparePages(session uint64, queue []queued) {
	var read []queued
	request := store.Request{Session: session, Range: stream.Range{Through: stream.Open}, Most: pick(w.rand, 1, 3, 1000, 1000)}
	for last := w.shadow.state.Counters().LastMessage; request.After < last; {
		pages, err := w.broker.store.ReadPages([]store.Request{request})
		if err != nil || pages[0].Through <= request.After {
			w.fail(broken, "the request %+v gives %+v, and the error %v", request, pages, err)
		}
		for _, m := range pages[0].Messages {
			read = append(read, newQueued(m.Number, int64(m.Size), m.Options, m.Via))
		}
		request.After = pages[0].Through
	}
	if !slices.EqualFunc(read, queue, queued.is) {
		w.fail(diverged, "the pages of session %d have %+v, and its list %+v", session, read, queue)
	}
}

func (w *world) compareBodies(needed map[uint64]bool) {
	numbers := slices.Sorted(maps.Keys(needed))
	read, err := w.broker.store.Read(slices.Clone(numbers))
	if err != nil {
		w.fail(broken, "reading bodies: %v", err)
	}
	for _, number := range numbers {
		var m *message.Message
		if len(read) > 0 && read[0].Number == number {
			m, read = read[0], read[1:]
		}
		switch logged := w.shadow.bodies[number]; {
		case m == nil && !needed[number] && w.shadow.hasExpired(number):
			w.count(expiredBodyReclaimed, true)
		case m == nil:
			w.fail(lost, "message %d is still needed, and its body cannot be read", number)
		case !bytes.Equal(m.Topic(), logged.Topic) || !bytes.Equal(m.Content(), logged.cargo) || m.QoS != logged.QoS:
			w.fail(broken, "message %d is read with another body", number)
		}
	}
}

// checkStoreShrinks checks the store of a broker in which every session and value has ended. By
// itself it keeps a little dead data, and none once it is told to compact.
func (w *world) checkStoreShrinks() {
	const slackSegments = 5
	d := w.disk
	keeps := func(allowed ...checkpoint.Table) (tables []checkpoint.Table) {
		for _, e := range d.saved.Dump() {
			if !slices.Contains(allowed, e.Table) {
				tables = append(tables, e.Table)
			}
		}
		return tables
	}
	for waits := 0; d.Size() > slackSegments*memdisk.SegmentSize || keeps(checkpoint.Meta, checkpoint.Catalog, checkpoint.Segments) != nil; waits++ {
		if waits == 500 {
			w.fail(leaked, "everything has ended, but the log has %d bytes, and the checkpoint values in %v", d.Size(), keeps(checkpoint.Meta))
		}
		w.sleep(1000)
		w.finishWork()
	}
	w.finishWork()
	w.beginCompaction()
	w.finishCommand()
	if left := keeps(checkpoint.Meta); left != nil || len(d.Segments()) > 1 {
		w.fail(leaked, "everything has ended and is compacted, but the log has the segments %v, and the checkpoint values in %v", d.Segments(), left)
	}
}
