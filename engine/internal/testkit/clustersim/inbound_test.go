package clustersim

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/codec"
)

// read takes bytes from the socket, and then perhaps its end.
func (c *connection) read(data []byte, closed bool) {
	c.input = append(c.input, data...)
	for len(c.input) > 0 {
		header, err := codec.DecodeHeader(c.input, codec.V5)
		c.world.must(err) // a link does not split packets
		c.sentAway = c.sentAway || header.Type == codec.DISCONNECT
		if c.conn == c {
			if err := c.handle(header, c.input[header.Size:][:header.Length]); err != nil {
				c.world.fail(broken, "%v gets a bad %v: %v", c, header.Type, err)
			}
		}
		c.input = c.input[header.Size+header.Length:]
	}
	if !closed {
		return
	}
	if c.conn == c {
		c.forget("is closed").hangUp()
	}
	// A client that sees the close knows that its will is gone, unless a CONNECT has come first.
	isLast := !slices.ContainsFunc(c.world.connections[c.serial:], func(later *connection) bool { return later.id == c.id })
	if c.will != nil && c.goodbye && c.link.halfClosed && !c.sentAway && isLast && c.twin == nil && time.Since(c.doubtedAt) > 30*time.Second {
		c.will.withdrawn = true
	}
}

func (c *connection) handle(header codec.Header, body []byte) error {
	if (c.greetedAt != 0) == (header.Type == codec.CONNACK) {
		return errors.New("a CONNACK comes first, and once")
	}
	switch header.Type {
	case codec.CONNACK:
		var p codec.Connack
		if err := p.Decode(header, body, codec.V5); err != nil || p.Reason.Failed() {
			return err
		}
		c.connack(p.SessionPresent)
	case codec.PUBLISH:
		var p codec.Publish
		if err := p.Decode(header, body, codec.V5); err != nil {
			return err
		}
		c.incoming(&p)
	case codec.SUBACK, codec.UNSUBACK:
		var p codec.Suback
		if err := p.Decode(header, body, codec.V5); err != nil {
			return err
		}
		if c.awaited[p.ID] == nil || codec.Reason(p.Reasons[0]).Failed() {
			return errors.New("it refuses, or answers nothing")
		}
		c.world.tracef("%v gets %v %d", c, header.Type, p.ID)
		c.awaited[p.ID]()
		delete(c.awaited, p.ID)
	case codec.DISCONNECT:
	default:
		var p codec.Ack
		if err := p.Decode(header, body, codec.V5); err != nil {
			return err
		}
		return c.acknowledged(&p)
	}
	return nil
}

func (c *connection) connack(present bool) {
	w := c.world
	w.tracef("%v is greeted: present %t", c, present)
	switch {
	case c.session != nil && !present:
		w.fail(lost, "%v has no session", c)
	case c.clean && present:
		w.fail(broken, "%v has a session after a clean start", c)
	case c.session == nil:
		c.session = newSession()
	}
	c.greetedAt = w.moment()
	// What its earlier connections have sent is now in the order, or never will be.
	for topic, m := range w.retaining {
		if m.on.client == c.client && !slices.ContainsFunc(c.session.outgoing, func(e *exchange) bool { return e.message == m }) {
			delete(w.retaining, topic)
		}
	}
	for _, e := range c.session.outgoing {
		if e.released {
			c.ack(codec.PUBREL, e.id)
		} else {
			e.message.resent = true
			c.write(e.message, e.id)
		}
	}
}

func (c *connection) ack(t codec.Type, id uint16) {
	if !c.withholds {
		c.link.send((&codec.Ack{Type: t, ID: id}).Append(nil, codec.V5))
	}
}

func (c *connection) acknowledged(p *codec.Ack) error {
	w, s := c.world, c.session
	w.tracef("%v gets %v %d", c, p.Type, p.ID)
	if p.Type == codec.PUBREL {
		delete(s.open, p.ID)
		c.ack(codec.PUBCOMP, p.ID)
		return nil
	}
	i := s.exchange(p.ID)
	if i < 0 || p.Reason.Failed() && p.Type != codec.PUBCOMP {
		return errors.New("it refuses, or answers nothing")
	}
	e := s.outgoing[i]
	if p.Type != codec.PUBCOMP {
		w.accepted(e.message)
	}
	switch {
	case p.Type == codec.PUBREC:
		e.released = true
		c.ack(codec.PUBREL, p.ID)
	case p.Type == codec.PUBCOMP && w.plant.echo && !e.message.retains() && w.oneIn(4):
		e.released = false
		c.write(e.message, e.id)
	default:
		s.outgoing = slices.Delete(s.outgoing, i, i+1)
	}
	return nil
}

func (c *connection) incoming(p *codec.Publish) {
	w, s, topic := c.world, c.session, string(p.Topic)
	w.tracef("%v receives %s %s at QoS %d, id %d, dup %t, retain %t", c, topic, p.Payload, p.QoS, p.ID, p.Dup, p.Retain)
	switch p.QoS {
	case 1:
		c.ack(codec.PUBACK, p.ID)
	case 2:
		c.ack(codec.PUBREC, p.ID)
		if s.open[p.ID] {
			return
		}
		s.open[p.ID] = true
	}
	if topic == willTopic || strings.HasPrefix(topic, "$SYS/") {
		w.archived = append(w.archived, archived{topic, p.Payload})
		return
	}
	serial, err := strconv.Atoi(string(p.Payload))
	w.must(err)
	m := w.messages[serial]
	if !slices.ContainsFunc(s.periods, func(p *period) bool { return p.matches(topic) && m.sentAt < p.goneAt }) {
		w.fail(broken, "%v gets %v, and has no subscription for it", c, m)
	}
	if m.retains() {
		c.checkValue(m, p.QoS)
	}
	if !p.Retain {
		c.checkRouted(m, p.QoS)
	}
	s.got[m] = true
}

func (c *connection) checkValue(m *publication, qos byte) {
	s := c.session
	if least := s.leastValue[m.topic]; m.serial >= least {
		s.leastValue[m.topic] = m.serial
	} else if qos != 1 || !s.got[m] {
		c.world.fail(stale, "%v gets %v, which is older than message %d", c, m, least)
	}
}

func (c *connection) checkRouted(m *publication, qos byte) {
	w, s, routed := c.world, c.session, c.session.routed
	if m.isPooled() {
		routed = w.pooled
	}
	first, again := routed[m]
	if again && (qos != 1 || first != 1) && (m.qos != 1 || !m.resent) {
		w.fail(repeated, "%v gets %v at QoS %d, which has come before at QoS %d", c, m, qos, first)
	}
	if routed[m] = qos; again || m.isPooled() {
		return
	}
	if m.lastSentAt < s.newest[m.on.client] {
		w.fail(reordered, "%v gets %v after a later message of its publisher", c, m)
	}
	s.newest[m.on.client] = max(s.newest[m.on.client], m.sentAt)
	// What was sent before it has been taken too, and at any QoS must have come.
	for before := m.previous; !m.resent && before != nil && before.sentAt > c.greetedAt; before = before.previous {
		if _, came := routed[before]; came {
			break
		}
		if !before.isPooled() && slices.ContainsFunc(s.periods, func(p *period) bool { return p.covers(before) && p.changedAt == never }) {
			w.fail(lost, "%v gets %v, and has not had %v", c, m, before)
		}
	}
}
