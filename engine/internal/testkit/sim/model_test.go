package sim

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/index"
)

type violationKind string

const (
	lost        violationKind = "lost"
	duplicated  violationKind = "duplicated"
	badResend   violationKind = "resent wrongly"
	reordered   violationKind = "out of order"
	overLimit   violationKind = "over a limit"
	resurrected violationKind = "resurrected"
	diverged    violationKind = "unlike the log"
	leaked      violationKind = "leaked"
	stuck       violationKind = "stuck"
	broken      violationKind = "broken"
)

type violation struct {
	kind   violationKind
	detail string
}

// model is what the clients have seen. They cannot know when the broker acted on
// a packet, only that it was between sending and the reply, so each fact has a
// span in which it may hold and a shorter one in which it must.
type model struct {
	messages []*publication // by serial
	sessions []*modelSession
	// quietAt is the last moment at which the broker had nothing to do, so that all
	// it had received was durable. At checkedAt, it also had nothing queued.
	quietAt, checkedAt moment
	restartedAt        moment
	// excused counts the messages that never came, for a reason that is allowed.
	excused uint64
}

// A publication is a message or a will. Publishers resend only at QoS 2, so the
// broker takes each at most once.
type publication struct {
	serial int
	from   *modelSession
	topic  string
	qos    byte
	retain bool
	empty  bool
	// expiry is in seconds, and 0 is none.
	expiry uint32
	// mayLast says that it was resent in MQTT 3.1.1, which has no expiry.
	mayLast bool
	// keptUnknowingly says that it is on the disk, though the broker had got an error for it.
	keptUnknowingly bool
	padding         int
	will            *will

	sentAt, ackedAt moment
	// first and last bound its place in its publisher's order.
	first, last int
	refused     bool
	// rank orders retained values as the log does. It is 0 until then.
	rank int
	// taken counts, for each group, the sessions that have got the message.
	taken [2]int
	// finishedAt is when a subscriber last acknowledged it.
	finishedAt moment
}

func (m *publication) String() string {
	return fmt.Sprintf("m%d(%s on %s, QoS %d, retain %t, will %t)", m.serial, m.from.client.id, m.topic, m.qos, m.retain, m.will != nil)
}

func (m *publication) payload() []byte {
	if m.empty {
		return nil
	}
	return append(fmt.Appendf(nil, "%d ", m.serial), make([]byte, m.padding)...)
}

// size is what caps count.
func (m *publication) size() int {
	if m.empty {
		return len(m.topic)
	}
	return len(m.topic) + len(strconv.Itoa(m.serial)) + 1 + m.padding
}

// messageOf returns the publication that a payload names, or nil.
func (o *model) messageOf(payload []byte) *publication {
	serial := 0
	for i, b := range payload {
		if b == ' ' && serial < len(o.messages) && len(payload) == i+1+o.messages[serial].padding {
			return o.messages[serial]
		}
		if b < '0' || b > '9' {
			break
		}
		serial = serial*10 + int(b-'0')
	}
	return nil
}

// A modelSession is a session as its client knows it.
type modelSession struct {
	client  *client
	version codec.Version
	expiry  uint32
	// endedAt is when the client gave it up or learnt of its end.
	endedAt moment
	// confirmed says that the client knows which session the broker would resume.
	confirmed bool
	// onlineUntil is a time until which it surely had a connection, and offlineAt a
	// moment since which it surely has had none.
	onlineUntil int64
	offlineAt   moment

	subscriptions []*subscription
	// outgoing is the QoS 2 publishes that await PUBREC or PUBCOMP, and incoming the
	// deliveries that await PUBREL.
	outgoing []*exchange
	incoming map[uint16]copyOf

	got map[copyOf]*receipt
	// newest is the furthest place reached in each publisher's order.
	newest map[*client]int
	// values is the last retained value seen of each topic.
	values  map[string]*publication
	replays map[*publication]int
}

type exchange struct {
	id       uint16
	message  *publication
	released bool
}

// copyOf is a message as it reaches a session in one way.
type copyOf struct {
	message *publication
	// group is an index into groups, or ordinary, or replayed.
	group int
}

const (
	ordinary = -1
	replayed = -2
)

type receipt struct {
	id uint16
	at moment
	on *connection
	// ordinal is how many QoS 1 and 2 messages had come before it on its connection.
	ordinal int
}

// A subscription is one SUBSCRIBE's effect, until the next request for its filter.
type subscription struct {
	request, filter string
	group           int
	qos             byte
	noLocal, replay bool
	on              *connection

	sentAt, ackedAt moment
	// changedAt is when the next request was sent, and goneAt when one was answered.
	changedAt, goneAt moment
}

func (s *subscription) matches(topic string) bool {
	return index.Match(s.filter, topic)
}

// mayGet reports whether a subscription can have brought the session this copy.
func (s *modelSession) mayGet(c copyOf, qos byte) bool {
	m := c.message
	lowered := m.will != nil && qos == 0 && s.client.world.profile.allowed[drop.MaxQueueMemory]
	return slices.ContainsFunc(s.subscriptions, func(sub *subscription) bool {
		switch {
		case !sub.matches(m.topic) || min(sub.qos, m.qos) != qos && !lowered:
			return false
		case c.group == replayed:
			return sub.group == ordinary
		case sub.group != c.group || sub.goneAt.before(m.sentAt) || sub.noLocal && m.from == s:
			return false
		}
		return c.group != ordinary || !m.ackedAt.before(sub.sentAt)
	})
}

// mustGet reports whether the session surely had a subscription at QoS 1 or 2 from
// when m was sent until a moment.
func (s *modelSession) mustGet(c copyOf, until moment) bool {
	m := c.message
	return !s.endedAt.before(until) && slices.ContainsFunc(s.subscriptions, func(sub *subscription) bool {
		return sub.group == c.group && sub.qos > 0 && sub.ackedAt.before(m.sentAt) && !sub.changedAt.before(until) &&
			sub.matches(m.topic) && (!sub.noLocal || m.from.client != s.client)
	})
}

// quiet notes that the broker has nothing left to do.
func (w *world) quiet() {
	if w.profile.space.MaxBytes != 0 || w.broker.stopping() { // it may have stalled some input
		return
	}
	for i := range w.broker.loops {
		if w.profile.mayStall && w.broker.conns.Stalled(i) > 0 { // for a checkpoint, and now for a timer
			return
		}
	}
	w.quietAt = w.moment()
	for _, c := range w.clients {
		last := c.last
		if last == nil || c.conn != nil || !last.link.hungUpAt.set() || c.session.offlineAt.set() {
			continue
		}
		if w.profile.mayClose && w.isOnline(c) { // its last input is stalled, and waits for a timer
			continue
		}
		c.session.offlineAt = w.quietAt
		if last.will != nil && last.saidGoodbye {
			last.will.will.cancelled = true
		}
	}
}

// isOnline reports whether the broker takes a client for connected.
func (w *world) isOnline(c *client) bool {
	hub := w.broker.hub
	sess := hub.Shards[hub.Home(c.id)].ByID(c.id)
	return sess != nil && sess.Online
}

// restarted notes that a broker is about to recover.
func (w *world) restarted() {
	w.restartedAt = w.moment()
	for _, c := range w.clients {
		if c.last != nil && !c.session.offlineAt.set() {
			c.last.link.hungUpAt, c.last.saidGoodbye = w.restartedAt, false
		}
	}
}
