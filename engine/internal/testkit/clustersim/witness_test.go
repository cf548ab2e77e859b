package clustersim

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/testkit/memcheckpoint"
	"github.com/weirmq/weir/engine/internal/testkit/memcluster"
	"github.com/weirmq/weir/engine/internal/testkit/memdisk"
)

type race int

const (
	yielded race = iota
	seized
	lostAdoption
	passedOver
	passedOverAtQoS2
	twoCreations
	handedOver
	cutBatch
	fenced
	gaveUp
	sawOwnFence
	orderlyStop
	orderTrimmed
	comparedWithQueues
	races
)

var raceNames = [races]string{
	yielded:            "a session is yielded",
	seized:             "a session is seized",
	lostAdoption:       "an adoption comes second",
	passedOver:         "a record is passed over, since its session has gone to another node",
	passedOverAtQoS2:   "that record has a message at QoS 2",
	twoCreations:       "two nodes create a session for one client id",
	handedOver:         "a group's message is handed over",
	cutBatch:           "a node starts on a batch that was cut short",
	fenced:             "a node is fenced by another",
	gaveUp:             "a node gives up",
	sawOwnFence:        "a node reads its own fence",
	orderlyStop:        "a node stops in good order",
	orderTrimmed:       "the order is trimmed",
	comparedWithQueues: "the nodes are compared while a session has a queue and a window",
}

func (w *world) count(r race, reached bool) {
	if reached {
		w.reached[r]++
	}
}

// A witness is a store that begins empty and applies the whole order. It has no run, no shard and no checkpoint.
type witness struct {
	world    *world
	member   *memcluster.Member
	store    *store.Store
	disk     *memdisk.Disk
	position atomic.Uint64

	// before is the state that the first of the disk's items give, by which the next is told for a race.
	before  *state.State
	taken   int
	decoder record.Decoder
	// recordAt is when the last record came.
	recordAt time.Time
}

func newWitness(w *world) *witness {
	x := &witness{world: w, member: w.order.Add(), disk: memdisk.New(0), before: state.New(retained.New(w.config.Retained, clock(0).Now()), false)}
	w.must(x.member.Remove(context.Background(), x.member.Name())) // so that nobody waits for it
	x.member.Cut(true, false)
	r, err := x.disk.Recover(memcheckpoint.New(), store.Options{Log: log.Options{Shards: 1}, Retained: w.config.Retained, Clock: clock(0), Logger: w.config.Logger})
	w.must(err)
	x.store, err = r.Finish(x.disk, x.disk.End())
	w.must(err)
	x.store.Replicate(store.Replica{
		Order: x.member, Cluster: x.member.ID(), Pacer: x, Replaces: func(uint64) bool { return true },
		Local: state.Local{Node: 2, Overhears: func(body *record.Body) bool { return string(body.Topic) == willTopic }},
		Tell:  func(news *state.News) { w.after(0, func() { x.hear(news.Heard) }) },
	})
	x.store.Log().Start(nil) // no session has a seat here
	return x
}

func (x *witness) Passed(position, _ uint64, _ []byte, _ int) { x.position.Store(position) }
func (*witness) BeforeProposal(context.Context)               {}

func (x *witness) hear(wills []state.Heard) {
	w := x.world
	for _, heard := range wills {
		w.connectionOf(heard.Message.Payload()).will.out = true
	}
	for _, item := range x.disk.Items()[x.taken:] {
		decoded, err := x.decoder.Decode(item.Head)
		w.must(err)
		if *verbose {
			w.tracef("    %s", describe(decoded, item.Cargo))
		}
		x.classify(decoded)
		w.must(x.before.Replay(item.Head))
		x.taken++
	}
}

func describe(r record.Record, cargo []byte) string {
	if p, ok := r.(*record.Publish); ok {
		return fmt.Sprintf("Publish %d %s %.120s QoS %d from %d, will of %d, moved %+v", p.Body.Number, p.Body.Topic, cargo, p.Body.QoS, p.Spread.From, p.WillOf, p.Moved)
	}
	return fmt.Sprintf("%T %+v", r, r)
}

func (x *witness) classify(decoded record.Record) {
	w, st := x.world, x.before
	proposer := st.Entry(x.member.ID()).Node
	holder := func(session uint64) (h state.Holder, elsewhere bool) {
		h = st.Holder(st.ClientID(session))
		return h, h.Session != 0 && h.Owner.Node != proposer
	}
	switch r := decoded.(type) {
	case *record.Commit:
		return
	case *record.Move:
		h, elsewhere := holder(r.Session)
		w.count(yielded, r.Step == record.Yield && h.Owner.Node == proposer)
		w.count(seized, r.Step == record.Seize && h.Owner.Node != 0 && h.Epoch == r.Epoch)
		w.count(lostAdoption, r.Step == record.Adopt && elsewhere && h.Epoch != r.Epoch)
	case *record.Publish:
		_, elsewhere := holder(r.Spread.From)
		w.count(passedOver, elsewhere)
		w.count(passedOverAtQoS2, elsewhere && r.Received.Session != 0)
		w.count(handedOver, r.Moved.Session != 0)
	case *record.Session:
		w.count(twoCreations, r.Creates && st.Holder(r.ClientID).Session != 0)
	case *record.Fence:
		w.count(fenced, slices.ContainsFunc(st.Runs(x.member.ID()), func(run state.Run) bool { return run.Number == r.Run && run.Node != proposer }))
	}
	x.recordAt = time.Now()
}

// values returns the retained ones.
func (x *witness) values() map[string]*publication {
	stored := make(map[string]*publication)
	for _, topic := range retainedTopics {
		if number := x.store.Values().Number(topic); number != 0 {
			serial, err := strconv.Atoi(string(x.world.body(x.store, number).Payload()))
			x.world.must(err)
			stored[topic] = x.world.messages[serial]
		}
	}
	return stored
}

func (w *world) body(st *store.Store, number uint64) *message.Message {
	read, err := st.Read([]uint64{number})
	if len(read) != 1 {
		w.fail(lost, "message %d is needed, and cannot be read: %v", number, err)
	}
	return read[0]
}
