// Mosquitto's state does not map one to one onto Weir's, and makePlan settles the
// differences before anything is written:
//
//  1. Sessions and queued messages that have expired are left out (addSession).
//  2. Retained values are chosen (retain).
//  3. Incoming QoS 2 messages, which Mosquitto has yet to route, are routed (releaseIncoming).
//  4. The bodies in use get numbers that ascend along every queue (number, and see place).
//
// write.go then produces the records.

package mosquitto

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/index"
)

// A place orders a body in the log: a round in the high half, and the message's
// index in the low one.
//
// Message numbers must ascend along a queue, and Mosquitto's ids need not: it
// queues a QoS 2 message at its release, an old retained value at a subscription,
// and a message twice for two filters. Where a queue steps back it goes on in the
// next round, with a copy of the body. Queues that are alike share their copies.
type place = uint64

const round place = 1 << 32

func messageAt(p place) int { return int(p % round) }

// plan is the state that the log will hold.
type plan struct {
	*database
	Options
	Report
	sessions []*session
	values   map[string]place
	// origins has the packed ones of the retained values.
	origins map[place][]byte
	// places ascend, and a message's number is its place's index plus one.
	places []place
	// referred marks the messages that anything in the file refers to.
	referred []bool
}

type session struct {
	*client
	header record.Session
	// rules is nil where there are none.
	rules    *auth.Rules
	received []uint16
	// vias has the rare parts of deliveries, by their index in outgoing.
	vias map[int]*message.Via
	// next is the lowest place that the next message may have.
	next place
}

func makePlan(d *database, options Options) (*plan, error) {
	p := &plan{database: d, Options: options, values: make(map[string]place), referred: make([]bool, len(d.messages))}
	p.Running = !d.stopped
	for _, c := range d.clients {
		p.addSession(c)
	}
	for _, id := range d.retained {
		if i, ok := p.refer(id); ok {
			if err := p.retain(i); err != nil {
				return nil, err
			}
		}
	}
	if err := p.releaseIncoming(); err != nil {
		return nil, err
	}
	p.number()
	return p, p.countDisallowed()
}

// countDisallowed reports the messages that have been left out for a character.
func (p *plan) countDisallowed() error {
	for i := range p.messages {
		if !p.messages[i].disallowed || !p.referred[i] {
			continue
		}
		p.Disallowed++
		if p.Disallowed == 1 {
			m, err := p.load(i)
			if err != nil {
				return err
			}
			p.DisallowedTopic = string(m.Topic)
		}
	}
	return nil
}

func (p *plan) refer(id uint64) (int, bool) {
	i, ok := p.find(id)
	if ok {
		p.referred[i] = true
	} else {
		p.Missing++
	}
	return i, ok
}

func (p *plan) expired(i int) bool {
	expires := p.messages[i].expires
	return expires != 0 && expires <= p.Now
}

// lifetime returns a session's expiry and the time from which that counts.
func (p *plan) lifetime(c *client) (seconds uint32, since int64, alive bool) {
	seconds = min(c.interval, cmp.Or(p.MaxExpiry, math.MaxUint32))
	if c.expires == 0 || seconds == math.MaxUint32 {
		return seconds, p.Now, seconds != 0
	}
	return seconds, max(1, min(c.expires-int64(seconds)*1000, p.Now)), seconds != 0 && c.expires > p.Now
}

func (p *plan) addSession(c *client) {
	s := &session{client: c, header: record.Session{ClientID: c.id, User: c.user, Durable: true}}
	var alive bool
	s.header.Expiry, s.header.OfflineSince, alive = p.lifetime(c)
	switch id, bridge := p.Bridges[c.id]; {
	case bridge:
		s.header.ClientID, s.header.User, s.header.Expiry, s.header.OfflineSince, alive = id, auth.LocalUser, math.MaxUint32, p.Now, true
	case slices.Contains(slices.Collect(maps.Values(p.Bridges)), c.id):
		alive = false // or two sessions would have one id
	case c.user == auth.LocalUser:
		s.header.User = ""
	default:
		s.rules = p.rulesFor(c)
		s.header.Listener = s.rules.ListenerAddress()
	}
	if alive && s.rules != nil && s.rules.ACL.LosesGrants(c.user, c.id) {
		p.Slashed, p.SlashedID = p.Slashed+1, cmp.Or(p.SlashedID, c.id)
	}
	if alive {
		p.sessions = append(p.sessions, s)
		s.header.Number = uint64(len(p.sessions))
	} else {
		p.ExpiredSessions++
	}
	for _, e := range c.incoming {
		if i, ok := p.find(e.message); ok {
			p.referred[i] = true
		}
	}
	entries, inFlight := c.outgoing, make(map[uint16]bool)
	c.outgoing = c.outgoing[:0]
	for _, e := range entries {
		i, ok := p.refer(e.message)
		if e.stage != waiting && inFlight[e.packetID] { // Mosquitto's ids wrap without a look
			e.stage = waiting
		}
		switch {
		case !ok || !alive:
		case e.stage != released && p.messages[i].disallowed:
			if e.stage == sent && e.options.QoS() == 2 { // the client may hold its id
				e.stage, inFlight[e.packetID] = released, true
				s.push(e, i)
			}
		case e.stage == waiting && p.expired(i):
			p.ExpiredMessages++
		default:
			if e.stage != waiting {
				inFlight[e.packetID] = true
			}
			s.push(e, i)
		}
	}
}

func (s *session) push(e entry, index int) {
	e.message = s.next - s.next%round + place(index)
	if e.message < s.next {
		e.message += round
	}
	if e.stage != released {
		s.next = e.message + 1
	}
	s.outgoing = append(s.outgoing, e)
}

// retain makes a message its topic's retained value, or deletes that.
func (p *plan) retain(i int) error {
	m, err := p.load(i)
	switch {
	case err != nil:
		return err
	case len(m.Payload) == 0:
		delete(p.values, string(m.Topic))
	case p.messages[i].disallowed:
		delete(p.values, string(m.Topic))
	case p.expired(i):
		delete(p.values, string(m.Topic))
		p.ExpiredMessages++
	default:
		p.values[string(m.Topic)] = place(i)
		p.keepOrigin(place(i), &m)
	}
	return nil
}

// releaseIncoming publishes the QoS 2 messages that await their PUBREL. Mosquitto
// holds those back until it comes; Weir has routed them by then, and keeps only
// their packet ids.
func (p *plan) releaseIncoming() error {
	for _, from := range p.sessions {
		for _, e := range from.incoming {
			from.received = append(from.received, e.packetID)
			i, ok := p.refer(e.message)
			if !ok {
				continue
			}
			m, err := p.load(i)
			if err != nil {
				return err
			}
			if !p.expired(i) && !p.messages[i].disallowed {
				p.route(from, i, &m)
			}
			if m.Retain {
				if err := p.retain(i); err != nil {
					return err
				}
			}
		}
		slices.Sort(from.received)
		from.received = slices.Compact(from.received)
	}
	return nil
}

// route queues a message once for each session with matching filters, and for the
// first member of each matching group.
func (p *plan) route(from *session, i int, m *messageChunk) {
	served := make(map[string]bool)
	for _, to := range p.sessions {
		var grants []message.Options
		for _, sub := range to.subscriptions {
			filter := sub.Filter
			shared := strings.HasPrefix(filter, "$share/")
			if shared {
				_, rest := codec.SplitShared([]byte(filter))
				filter = string(rest)
			}
			switch {
			case !index.Match(filter, m.Topic), sub.NoLocal && to == from, served[sub.Filter]:
			case !shared:
				grants = append(grants, sub.Grant)
			case sub.Grant.QoS() > 0 && to.rules.PolicyFor(to.user, to.id).CanRead(m.Topic):
				served[sub.Filter] = true
				to.deliver(i, m, []message.Options{sub.Grant}, sub.Filter)
			}
		}
		to.deliver(i, m, grants, "")
	}
}

// deliver queues a message with the most that any of the grants gives.
func (s *session) deliver(i int, m *messageChunk, grants []message.Options, share string) {
	var (
		qos    byte
		retain bool
		ids    []uint32
	)
	for _, grant := range grants {
		qos, retain = max(qos, grant.QoS()), retain || grant.Retain()
		if grant.ID() != 0 {
			ids = append(ids, grant.ID())
		}
	}
	if min(qos, m.QoS) == 0 { // which is not kept for an absent client
		return
	}
	var first uint32
	if len(ids) > 0 {
		first, ids = ids[0], ids[1:]
	}
	if len(ids) > 0 || share != "" {
		if s.vias == nil {
			s.vias = make(map[int]*message.Via)
		}
		s.vias[len(s.outgoing)] = &message.Via{MoreIDs: ids, Share: share}
	}
	s.push(entry{options: message.NewOptions(qos, retain, first).For(m.QoS, m.Retain)}, i)
}

// number lists the places that are in use, and measures what they hold.
func (p *plan) number() {
	first, later := make([]bool, len(p.messages)), make(map[place]bool)
	for _, at := range p.values {
		first[at] = true
		p.RetainedBytes += int64(p.messages[at].size)
	}
	for _, s := range p.sessions {
		var count int
		var size int64
		for _, e := range s.outgoing {
			if e.stage == waiting {
				count, size = count+1, size+p.sizeAt(e.message)
			}
			switch {
			case e.stage == released:
			case e.message < round:
				first[e.message] = true
			default:
				later[e.message] = true
			}
		}
		p.Subscriptions += len(s.subscriptions)
		p.Queued += count
		p.InFlight += len(s.outgoing) - count
		p.Incoming += len(s.received)
		p.LongestQueue, p.LargestQueue = max(p.LongestQueue, count), max(p.LargestQueue, size)
		p.MostSubscriptions = max(p.MostSubscriptions, len(s.subscriptions))
		if len(s.subscriptions) == 0 && len(s.outgoing) > 0 {
			p.Unsubscribed++
		}
	}
	for i, used := range first {
		if used {
			p.places = append(p.places, place(i))
		}
		if !p.referred[i] {
			p.Unreferred++
		}
	}
	p.places = append(p.places, slices.Sorted(maps.Keys(later))...)
	p.Sessions, p.Retained, p.Bodies = len(p.sessions), len(p.values), len(p.places)
	for _, at := range p.places {
		p.BodyBytes += p.sizeAt(at)
	}
}

func (p *plan) numberOf(at place) uint64 {
	i, _ := slices.BinarySearch(p.places, at)
	return uint64(i) + 1
}
