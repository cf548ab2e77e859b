package clustersim

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/weirmq/weir/engine/internal/shard/presence"
	"github.com/weirmq/weir/index"
)

const (
	// never is later than any moment.
	never = math.MaxInt
	// willsWithin is how long a will may take, after its delay.
	willsWithin = 15 * time.Second
)

// A history is what the clients have done and seen.
type history struct {
	moments     int
	messages    []*publication
	connections []*connection
	// retaining has each topic's value that may be on its way. There is one at most, so that values are stored in
	// the order of their serials. ackedValue has the serial of the last that was acknowledged.
	retaining  map[string]*publication
	ackedValue map[string]int
	// pooled has the QoS at which some member has had each message of a group with several.
	pooled   map[*publication]byte
	archived []archived
	// disturbedAt is when the last fault began.
	disturbedAt time.Time
}

func (h *history) init() {
	h.retaining, h.ackedValue, h.pooled = make(map[string]*publication), make(map[string]int), make(map[*publication]byte)
}

func (h *history) moment() int {
	h.moments++
	return h.moments
}

// A publication has its serial as its payload.
type publication struct {
	serial int
	topic  string
	qos    byte
	// on is the connection that it was first sent on, and previous the message before it there.
	on                          *connection
	previous                    *publication
	sentAt, lastSentAt, ackedAt int
	resent                      bool
}

func (m *publication) String() string {
	return fmt.Sprintf("message %d (%s, QoS %d, from %s)", m.serial, m.topic, m.qos, m.on.id)
}

func (m *publication) retains() bool  { return slices.Contains(retainedTopics, m.topic) }
func (m *publication) isPooled() bool { return m.topic == "group/open" || m.topic == "group/kept" }

func (h *history) accepted(m *publication) {
	if m.ackedAt = h.moment(); m.retains() {
		h.ackedValue[m.topic] = m.serial
	}
	for topic, value := range h.retaining {
		if value == m || value.qos == 0 && value.on == m.on && value.serial < m.serial {
			delete(h.retaining, topic)
		}
	}
}

type session struct {
	periods  []*period
	outgoing []*exchange
	// open has the ids of the QoS 2 messages that await PUBREL.
	open map[uint16]bool
	// got has all that has come, and routed the QoS of what has not come as a retained value.
	got    map[*publication]bool
	routed map[*publication]byte
	// newest has when the last message was sent that has come from each publisher.
	newest map[*client]int
	// leastValue has the serial below which a topic's value would be stale.
	leastValue map[string]int
}

func newSession() *session {
	return &session{
		open: make(map[uint16]bool), got: make(map[*publication]bool), routed: make(map[*publication]byte),
		newest: make(map[*client]int), leastValue: make(map[string]int),
	}
}

type exchange struct {
	id       uint16
	message  *publication
	released bool
}

func (s *session) exchange(id uint16) int {
	return slices.IndexFunc(s.outgoing, func(e *exchange) bool { return e.id == id })
}

// A period is one SUBSCRIBE's time. It surely holds from ackedAt to changedAt, and surely not from goneAt.
type period struct {
	request, filter            string
	qos                        byte
	on                         *connection
	ackedAt, changedAt, goneAt int
}

func (p *period) matches(topic string) bool { return index.Match(p.filter, []byte(topic)) }
func (p *period) covers(m *publication) bool {
	return p.ackedAt < m.sentAt && p.matches(m.topic)
}

// checkHistories checks, in a quiet cluster, that the clients that are online have all that they are owed.
func (w *world) checkHistories() {
	stored := w.witness.values()
	for topic, least := range w.ackedValue {
		if stored[topic] == nil || stored[topic].serial < least {
			w.fail(stale, "the value of %s is %v, and message %d has been acknowledged", topic, stored[topic], least)
		}
	}
	for _, c := range w.clients {
		if c.isOnline() && !c.conn.withholds {
			c.checkOwed(stored)
		}
	}
	for _, m := range w.messages {
		if _, taken := w.pooled[m]; m.isPooled() && m.ackedAt != never && !taken {
			w.fail(lost, "no member of its group has had %v", m)
		}
	}
}

func (c *client) checkOwed(stored map[string]*publication) {
	w, s := c.world, c.session
	if len(s.outgoing)+len(s.open)+len(c.conn.awaited) > 0 {
		w.fail(stuck, "%v awaits %d acknowledgements, PUBREL for %v and %d answers", c.conn, len(s.outgoing), s.open, len(c.conn.awaited))
	}
	if c.conn.will != nil && c.conn.will.out {
		w.fail(broken, "the will of %v is out, and it is connected", c.conn)
	}
	for _, p := range s.periods {
		for _, m := range w.messages {
			if _, came := s.routed[m]; p.qos > 0 && m.ackedAt < p.changedAt && !came && !m.isPooled() && p.covers(m) {
				w.fail(lost, "%v has not had %v", c.conn, m)
			}
		}
		for topic, m := range stored {
			owed := p.ackedAt != never && p.changedAt == never && p.matches(topic) && (p.on == c.conn || min(p.qos, m.qos) > 0)
			if owed && s.leastValue[topic] != m.serial || owed && !s.got[m] {
				w.fail(stale, "%v does not end on the stored value, %v", c.conn, m)
			}
		}
	}
}

// A will has its connection's serial as its payload.
type will struct {
	delay uint32
	// It may have been cancelled by a resumed session, and has surely been withdrawn by a DISCONNECT.
	cancelled, withdrawn bool
	// out says that the witness has seen it.
	out bool
}

// opened notes that a shard is about to take the CONNECT.
func (c *connection) opened() {
	for _, other := range c.world.connections {
		if other != c && other.id == c.id && other.link.receiver != nil && other.will != nil && other.will.delay > 0 && !c.clean {
			other.will.cancelled = true
		}
	}
}

func (c *connection) owesWill() bool {
	return c.will != nil && !c.will.out && c.greetedAt != 0 && !c.goodbye && !c.will.cancelled
}

func (w *world) checkWillsAreOnTime() {
	if !slices.ContainsFunc(w.machines, func(m *machine) bool { return !m.isUnwell() }) {
		w.disturbedAt = time.Now()
	}
	for _, c := range w.connections {
		if c.owesWill() && !c.endedAt.IsZero() && min(time.Since(c.endedAt), time.Since(w.disturbedAt)) > willsWithin+time.Duration(c.will.delay)*time.Second {
			w.fail(late, "the will of %v is not out", c)
		}
	}
}

func (w *world) connectionOf(will []byte) *connection {
	serial, err := strconv.Atoi(string(will))
	w.must(err)
	return w.connections[serial-1]
}

type archived struct {
	topic   string
	payload []byte
}

// checkArchive checks the wills and the events. They have come with no fault under way, so none has been sent again.
func (w *world) checkArchive() {
	wills, announced, open := make(map[*connection]int), make(map[*connection]bool), make(map[string]*connection)
	for _, m := range w.archived {
		if m.topic == willTopic {
			wills[w.connectionOf(m.payload)]++
			continue
		}
		var e presence.Event
		w.must(json.Unmarshal(m.payload, &e))
		remote, err := netip.ParseAddrPort(e.Remote)
		w.must(err)
		switch c := w.connections[remote.Port()-1]; {
		case c.client == w.archive:
		case e.Reason == "" && open[c.id] == nil && !announced[c]:
			open[c.id], announced[c] = c, true
		case e.Reason != "" && open[c.id] == c:
			delete(open, c.id)
		default:
			w.fail(broken, "the event %s comes when the connection is %v", m.payload, open[c.id])
		}
	}
	if len(open) > 0 {
		w.fail(lost, "there is no disconnect for %v", open)
	}
	for _, c := range w.connections {
		switch {
		case w.config.Events && c.greetedAt != 0 && !announced[c] && c.client != w.archive:
			w.fail(lost, "there is no connect for %v", c)
		case c.will == nil:
		case wills[c] > 1, wills[c] > 0 && c.will.withdrawn:
			w.fail(repeated, "the will %+v of %v has come %d times", c.will, c, wills[c])
		case wills[c] == 0 && c.will.out:
			w.fail(lost, "the will of %v has not come", c)
		}
	}
}
