package webhook

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/conn"
)

// A lane holds two batches, so that the next is ready when an answer comes. It holds at least leastLane,
// and fewestLane messages however large, so that there is something to try behind a run of suspects.
var leastLane = message.Tally{Messages: 1024, Bytes: 4 << 20}

const fewestLane = 8

// A lane is one attachment to a session. It implements conn.Consumer.
type lane struct {
	hook     *hook
	clientID string
	// again says that the session is that of the messages which have been set aside.
	again bool
	// conn is used only on the session's loop.
	conn   *conn.Conn
	closed atomic.Bool

	mu      sync.Mutex
	arrived []message.Handed
	// held counts what has been handed and not finished, and qos0 those of them that are in no window.
	held message.Tally
	qos0 int
	// left is how many more it takes in all.
	left int64

	// The rest is the hook's goroutine's.

	// pending is in order, and its first items are the suspects.
	pending  []item
	suspects int
	// overtaken says that the endpoint has accepted a message since it refused the suspects.
	overtaken bool
	scout     scout
	// delivered is the id of a message that the endpoint accepted before it reached the lane.
	delivered string
	// size is how many messages the next batch may have.
	size int
	// pause follows refusals. With untilArrival, a further message ends it.
	pause        pause
	untilArrival bool
	// salts keeps the ids of messages that are not in the log, and were sent before they reached the lane.
	salts map[weak.Pointer[message.Message]][2]uint64
}

func newLane(h *hook, clientID string) *lane {
	return &lane{hook: h, clientID: clientID, left: math.MaxInt64, size: mostBatch, salts: make(map[weak.Pointer[message.Message]][2]uint64)}
}

// Room implements conn.Consumer.
func (l *lane) Room() message.Tally {
	s := l.hook.endpoint.Load()
	most := message.Tally{Messages: max(leastLane.Messages, 2*int64(s.MaxBatch)), Bytes: max(leastLane.Bytes, 2*s.MaxBatchBytes)}
	l.mu.Lock()
	defer l.mu.Unlock()
	room := most.Minus(l.held)
	room.Messages = min(room.Messages, l.left)
	if l.held.Messages < fewestLane {
		room.Bytes = max(1, room.Bytes)
	}
	return room
}

// Take implements conn.Consumer.
func (l *lane) Take(handed []message.Handed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arrived, l.left = append(l.arrived, handed...), l.left-int64(len(handed))
	for i := range handed {
		l.count(&handed[i], 1)
	}
	l.hook.wake()
}

// Closed implements conn.Consumer.
func (l *lane) Closed() {
	l.closed.Store(true)
	if !l.again {
		l.hook.queueClosed()
	}
	l.hook.wake()
}

// count is called under mu.
func (l *lane) count(h *message.Handed, sign int) {
	l.held = l.held.Plus(message.One(int64(h.Message.Size())).Times(sign))
	if h.ID == 0 {
		l.qos0 += sign
	}
}

// collect adds to pending what has arrived.
func (l *lane) collect() {
	first := len(l.pending)
	l.mu.Lock()
	for _, h := range l.arrived {
		l.pending = append(l.pending, item{Handed: h})
	}
	clear(l.arrived)
	l.arrived = l.arrived[:0]
	l.mu.Unlock()
	for i := first; i < len(l.pending); i++ {
		it := &l.pending[i]
		l.salt(it, false)
		switch {
		case l.delivered != "" && l.delivered == it.id():
			l.delivered = ""
			l.hook.finish(l, l.remove(i, 1), drop.None, nil)
			i--
		case i == l.suspects && (i == 0 || l.overtaken) && l.scout.accuses(it):
			l.suspects, l.overtaken = i+1, true
		}
	}
}

// salt gives an item that is not in the log the salt that its message has had, or a new one. With keep,
// the next item of that message gets the same.
func (l *lane) salt(it *item, keep bool) {
	if it.Number != 0 {
		return
	}
	it.salt = newSalt()
	if !keep && len(l.salts) == 0 {
		return
	}
	key := weak.Make(it.Message)
	if salt, known := l.salts[key]; known {
		it.salt = salt
	}
	if keep {
		l.salts[key] = it.salt
	} else {
		delete(l.salts, key)
	}
}

// isFullOfSuspects reports whether it holds nothing else, and takes nothing more.
func (l *lane) isFullOfSuspects() bool {
	room := l.Room()
	l.collect() // whatever has used up the room
	return (room.Messages <= 0 || room.Bytes <= 0) && l.suspects == len(l.pending) && l.suspects > 0
}

// remove takes n items out of pending, and returns their packet ids, with 0 for those at QoS 0.
func (l *lane) remove(from, n int) (ids []uint16) {
	ids = make([]uint16, n)
	l.mu.Lock()
	for i := range ids {
		ids[i] = l.pending[from+i].ID
		l.count(&l.pending[from+i].Handed, -1)
	}
	l.mu.Unlock()
	l.pending = slices.Delete(l.pending, from, from+n)
	l.suspects -= max(0, min(n, l.suspects-from))
	return ids
}

// outside returns how many messages it holds that its session does not count, and how many it has yet
// to finish, if it takes only so many.
func (l *lane) outside() (qos0 int, left int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.qos0, min(l.left, math.MaxInt32) + l.held.Messages
}

// takeNoMore makes what it holds the last.
func (l *lane) takeNoMore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left = 0
}

// oldest returns when the first message was published, or nil.
func (l *lane) oldest() *time.Time {
	if len(l.pending) == 0 {
		return nil
	}
	m := l.pending[0].Message
	o, _ := m.Origin()
	return new(publishedAt(m, &o))
}
