package clustersim

import (
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/transport"
)

const (
	willTopic   = "last/will"
	eventFilter = "$SYS/broker/events/#"
	// Each group has a topic of its own. One client anchors them all, so that none is ever empty. That is the only
	// member of soloGroup, whose messages must then keep their order. Any client joins openGroup, at QoS 1. Only those
	// whose sessions never end join keptGroup, at QoS 2, since an end loses what is in flight [MQTT-4.8.2-5].
	soloGroup = "$share/solo/group/solo"
	openGroup = "$share/open/group/open"
	keptGroup = "$share/kept/group/kept"
)

var (
	plainTopics    = []string{"data/a", "data/a", "data/b", "data/b", "group/solo", "group/open", "group/kept"}
	retainedTopics = []string{"value/a", "value/b"}
	filters        = []string{"data/#", "data/a", "value/#", "+/a"}
)

// A kind is how a client treats its session.
type kind string

const (
	keeper   kind = "keeper"   // which never ends
	restless kind = "restless" // which it sometimes starts clean
	brief    kind = "brief"    // which soon expires, and which it never resumes
	fleeting kind = "fleeting" // which ends with its connection
)

var expiries = map[kind]uint32{keeper: math.MaxUint32, restless: math.MaxUint32, brief: 3}

// A client is a device that keeps its session's state across connections.
type client struct {
	world *world
	id    string
	kind  kind
	// twin is nil, or has the same id.
	twin    *client
	anchors bool
	// window is its Receive Maximum.
	window uint32
	// session is nil unless the cluster must have it.
	session *session
	// conn is nil while it has none.
	conn      *connection
	awayUntil time.Time
	// doubtedAt is when a CONNECT of its own was last without an answer. That may yet take its session away.
	doubtedAt time.Time
}

type connection struct {
	*client
	link   *link
	serial int
	clean  bool
	// will is nil if there is none.
	will *will
	// greetedAt is the moment of the CONNACK, or 0.
	greetedAt         int
	begunAt, endedAt  time.Time
	goodbye, sentAway bool
	// The client reads nothing before deafUntil, and while it withholds acknowledges nothing.
	deafUntil time.Time
	withholds bool
	input     []byte
	// awaited has what to do on the SUBACK or UNSUBACK of each packet id.
	awaited map[uint16]func()
	// last is the last message that was first sent on it.
	last *publication
}

func (c *connection) String() string {
	return fmt.Sprintf("%s#%d on %v", c.id, c.serial, c.link.broker.machine)
}

// end notes that the broker could know that the connection is over.
func (c *connection) end() {
	if c.endedAt.IsZero() {
		c.endedAt = time.Now()
	}
}

func (w *world) add(id string, kind kind) *client {
	c := &client{world: w, id: id, kind: kind, window: pick[uint32](w, 1, 4, 100)}
	w.clients = append(w.clients, c)
	return c
}

func (c *client) isOnline() bool { return c.conn != nil && c.conn.greetedAt != 0 }

// live has the client act now and then, while the world is busy.
func (c *client) live() {
	c.world.after(c.world.upTo(600*ms), func() {
		if c.world.busy.Load() {
			c.act()
		}
		c.live()
	})
}

func (c *client) act() {
	w := c.world
	switch n := w.below(100); {
	case c.conn == nil && time.Now().Before(c.awayUntil):
	case c.conn == nil:
		c.connect(pick(w, w.machines...))
		if c.twin != nil && c.twin.conn == nil {
			c.twin.connect(pick(w, w.machines...))
		}
	case !c.isOnline():
		// Where a CONNECT that comes late would end the session, the client waits until a loop has taken it.
		if time.Since(c.conn.begunAt) > 1500*ms && (c.conn.link.receiver != nil || c.kind == keeper) {
			c.hangUp()
		}
	case n < 8, n < 25 && len(c.session.outgoing) > 2:
		c.publishSome()
		c.leave()
		c.awayUntil = time.Now().Add(pick(w, 0, 0, 0, 0, time.Second, 4*time.Second, 14*time.Second))
		c.act()
	case n < 12:
		c.conn.deafUntil = time.Now().Add(w.upTo(1500 * ms))
	case n < 24, len(c.session.periods) < 2:
		c.changeSubscription()
	default:
		c.publishSome()
	}
}

func (c *client) connect(m *machine) {
	w, b := c.world, m.broker
	if b == nil || b.stopping.Load() {
		return
	}
	conn := &connection{client: c, serial: len(w.connections) + 1, begunAt: time.Now(), awaited: make(map[uint16]func())}
	if conn.clean = c.kind != keeper && (c.kind != restless || c.session == nil || w.busy.Load() && w.oneIn(3)); conn.clean {
		c.session = nil
	}
	connect := &codec.Connect{Version: codec.V5, CleanStart: conn.clean, ClientID: []byte(c.id)}
	connect.Properties = connect.Properties.AppendUint(codec.SessionExpiryInterval, expiries[c.kind]).AppendUint(codec.ReceiveMaximum, c.window)
	if w.busy.Load() && !w.oneIn(3) {
		conn.will = &will{delay: pick[uint32](w, 0, 0, 2)}
		connect.HasWill, connect.Will = true, codec.Will{Topic: []byte(willTopic), Payload: fmt.Append(nil, conn.serial), QoS: 2}
		connect.Will.Properties = connect.Will.Properties.AppendUint(codec.WillDelayInterval, conn.will.delay)
	}
	l := &link{broker: b, conn: conn}
	c.conn, conn.link, b.links, w.connections = conn, l, append(b.links, l), append(w.connections, conn)
	w.tracef("%v connects: clean %t, will %+v", conn, conn.clean, conn.will)
	peer := &transport.Peer{Remote: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: conn.serial}, Gone: l.clientClosed.Load}
	w.running.Go(func() {
		b.dawdle()
		_, open, err := b.Admit(b.ctx, connect, peer)
		b.onLoop(w.delay(), func() {
			if err != nil || b.stopping.Load() {
				w.tracef("%v is refused: %v", conn, err)
				l.Close()
				return
			}
			conn.opened()
			l.receiver = open(l)
			l.rise()
		})
	})
}

// visit returns once the client is online: on a machine, unless it is already.
func (c *client) visit(m *machine) *client {
	c.world.await(c.id+" is online", func() bool {
		if c.conn == nil {
			c.connect(m)
		}
		return c.isOnline()
	})
	return c
}

// wipe ends the client's session.
func (c *client) wipe() {
	c.leave()
	c.kind = fleeting
	c.visit(pick(c.world, c.world.machines...)).disconnect()
}

func (c *client) leave() {
	switch n := c.world.below(3); {
	case c.conn == nil:
	case n == 0 && c.isOnline():
		c.disconnect()
	case n == 1:
		c.vanish()
	default:
		c.hangUp()
	}
}

// forget stops using the connection.
func (c *client) forget(how string) *link {
	conn := c.conn
	c.world.tracef("%v %s", conn, how)
	if c.conn = nil; conn.greetedAt == 0 {
		c.doubtedAt = time.Now()
	}
	return conn.link
}

// hangUp may lose what is under way.
func (c *client) hangUp() {
	l := c.forget("hangs up")
	if c.world.oneIn(2) {
		l.up = nil
	}
	l.hangUp()
}

// vanish is noticed only after a while, as by a keep-alive.
func (c *client) vanish() { c.world.after(3*time.Second, c.forget("vanishes").hangUp) }

func (c *client) disconnect() {
	c.conn.goodbye = true
	l := c.forget("sends DISCONNECT")
	l.send(new(codec.Disconnect).Append(nil, codec.V5))
	l.hangUp()
}

// nextID returns the lowest free packet id, so each is used again at once.
func (c *client) nextID() uint16 {
	id := uint16(1)
	for c.conn.awaited[id] != nil || c.session.exchange(id) >= 0 {
		id++
	}
	return id
}

func (c *client) publishSome() {
	w := c.world
	for n := pick(w, 1, 1, 2, 5); n > 0 && len(c.session.outgoing) < 16; n-- {
		topic := pick(w, retainedTopics...)
		if !w.oneIn(4) || w.retaining[topic] != nil {
			topic = pick(w, plainTopics...)
		}
		c.publish(topic, byte(w.below(3)))
	}
}

func (c *client) publish(topic string, qos byte) *publication {
	w := c.world
	m := &publication{serial: len(w.messages), on: c.conn, previous: c.conn.last, topic: topic, qos: qos, sentAt: w.moment(), ackedAt: never}
	w.messages, c.conn.last = append(w.messages, m), m
	if m.retains() {
		w.retaining[topic] = m
	}
	var id uint16
	if qos > 0 {
		id = c.nextID()
		c.session.outgoing = append(c.session.outgoing, &exchange{id: id, message: m})
	}
	c.write(m, id)
	return m
}

func (c *client) write(m *publication, id uint16) {
	c.world.tracef("%v publishes %v, id %d", c.conn, m, id)
	m.lastSentAt = c.world.moment()
	p := codec.Publish{Topic: []byte(m.topic), Payload: fmt.Append(nil, m.serial), ID: id, QoS: m.qos, Retain: m.retains(), Dup: m.resent}
	c.conn.link.send(p.Append(nil, codec.V5))
}

func (c *client) changeSubscription() {
	w := c.world
	request := pick(w, filters...)
	switch {
	case c.anchors || !w.oneIn(3):
	case c.kind == keeper && w.oneIn(2):
		request = keptGroup
	default:
		request = openGroup
	}
	if w.oneIn(4) {
		c.unsubscribe(request)
	} else {
		c.subscribe(request, pick[byte](w, 0, 1, 2, 2))
	}
}

// join returns once the client has some subscriptions.
func (c *client) join(requests ...string) *client {
	for _, request := range requests {
		c.subscribe(request, 2)
	}
	c.world.await(c.id+" is subscribed", func() bool { return len(c.conn.awaited) == 0 })
	return c
}

func (c *client) subscribe(request string, qos byte) {
	w, s := c.world, c.session
	p := &period{request: request, filter: request, qos: qos, on: c.conn, ackedAt: never, changedAt: never, goneAt: never}
	if rest, shared := strings.CutPrefix(request, "$share/"); shared {
		_, p.filter, _ = strings.Cut(rest, "/")
		if p.qos = 1; request == keptGroup {
			p.qos = 2
		}
	}
	for _, topic := range retainedTopics {
		if _, known := s.leastValue[topic]; !known && p.matches(topic) {
			s.leastValue[topic] = w.ackedValue[topic]
		}
	}
	packet := codec.Subscribe{ID: c.nextID(), Subscriptions: codec.Subscriptions(nil).Append(codec.Subscription{Filter: []byte(request), QoS: p.qos})}
	w.tracef("%v subscribes to %s at QoS %d, id %d", c.conn, request, p.qos, packet.ID)
	answered := c.supersede(request)
	s.periods, c.conn.awaited[packet.ID] = append(s.periods, p), func() {
		answered()
		p.ackedAt = w.moment()
	}
	c.conn.link.send(packet.Append(nil, codec.V5))
}

func (c *client) unsubscribe(request string) {
	packet := codec.Unsubscribe{ID: c.nextID(), Filters: codec.Filters(nil).Append([]byte(request))}
	c.world.tracef("%v unsubscribes from %s, id %d", c.conn, request, packet.ID)
	c.conn.awaited[packet.ID] = c.supersede(request)
	c.conn.link.send(packet.Append(nil, codec.V5))
}

// supersede notes a request for a filter, and returns what notes its answer.
func (c *client) supersede(request string) func() {
	earlier := slices.DeleteFunc(slices.Clone(c.session.periods), func(p *period) bool { return p.request != request })
	for _, p := range earlier {
		p.changedAt = min(p.changedAt, c.world.moment())
	}
	return func() {
		for _, p := range earlier {
			p.goneAt = min(p.goneAt, c.world.moment())
		}
	}
}
