package store

// The model keeps each queue as a list, and writes the records that a broker would. The store must
// agree with it whenever it is asked, whatever checkpoints, cleanings and starts have come between.

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/index"
)

var (
	topics  = []string{"a/x", "a/y", "b/x", "b/y", "c"}
	filters = []string{"#", "a/#", "+/x", "a/x", "b/y", "c"}
	shares  = []string{"", "$share/g/#", "$share/h/#"}
)

type queued struct {
	number uint64
	share  string
	qos    byte
}

type flight struct {
	queued
	id       uint16
	released bool
}

// An effect is a message that a session is sent.
type effect struct {
	number, session uint64
	qos             byte
}

type modelSession struct {
	number        uint64
	subscriptions map[string]record.Subscription
	queue         []queued
	window        []flight
	lastID        uint16
	// skipped has its own messages, which No Local keeps from it and its streams may have until it passes them.
	skipped              []uint64
	ended, seated, awake bool
	unreported           message.Tally
}

type model struct {
	*rig
	random   *rand.Rand
	sessions []*modelSession
	messages map[uint64]*message.Message
	values   map[string]uint64
	last     uint64
	effects  []effect
}

func pick[T string | *modelSession](m *model, from []T) T { return from[m.random.IntN(len(from))] }

func (m *model) oneIn(n int) bool { return m.random.IntN(n) == 0 }

func (m *model) size(number uint64) message.Tally {
	return message.One(int64(m.messages[number].Size()))
}

func via(share string) *message.Via {
	if share == "" {
		return nil
	}
	return &message.Via{Share: share}
}

func (m *model) addSession() {
	s := &modelSession{number: m.log.NewSession(), subscriptions: make(map[string]record.Subscription)}
	m.sessions = append(m.sessions, s)
	m.add(&record.Session{Number: s.number, ClientID: fmt.Sprint("c", s.number), Durable: true})
	m.subscribe(s)
}

func (m *model) subscribe(s *modelSession) {
	r := subscription(s.number, pick(m, filters), byte(m.random.IntN(3)))
	r.NoLocal = m.oneIn(4)
	s.subscriptions[r.Filter] = r.Subscription
	m.add(r)
}

func (m *model) end(s *modelSession) {
	m.add(&record.End{Session: s.number})
	s.ended, s.subscriptions, s.unreported, s.skipped = true, nil, message.Tally{}, nil
	s.queue = slices.DeleteFunc(s.queue, func(q queued) bool { return q.share == "" })
	s.window = slices.DeleteFunc(s.window, func(f flight) bool { return f.share == "" || f.qos != 1 })
}

func (m *model) publish() {
	m.last++
	topic, size := pick(m, topics), 1+m.random.IntN(1<<m.random.IntN(14))
	msg, p := message.New([]byte(topic), nil, payload(m.last, size)), record.Publish{Streamed: true, Retains: m.oneIn(10)}
	msg.QoS, m.messages[m.last], p.Body.Publisher = byte(1+m.random.IntN(2)), msg, pick(m, m.sessions).number
	if p.Retains {
		m.values[topic] = m.last
	} else if m.oneIn(8) {
		msg.Expires = m.Now() + 1000
	}
	for _, s := range m.sessions {
		streamed := m.stream(s, msg, p.Body.Publisher)
		for _, share := range shares {
			if m.oneIn(12) && (share != "" || !streamed && !s.ended) {
				qos := byte(1 + m.random.IntN(2))
				p.List = record.AppendRecipient(p.List, record.Recipient{Session: s.number, Grant: message.NewOptions(qos, false, 0), Via: via(share)})
				s.queue = append(s.queue, queued{m.last, share, min(qos, msg.QoS)})
			}
		}
	}
	m.send(msg, p)
}

// stream gives a session what its subscriptions do, and reports whether any matches.
func (m *model) stream(s *modelSession, msg *message.Message, publisher uint64) (matches bool) {
	var granted []byte
	for filter, sub := range s.subscriptions {
		switch {
		case !index.Match(filter, msg.Topic()):
			continue
		case sub.NoLocal && publisher == s.number:
			s.skipped = append(s.skipped, m.last)
		default:
			granted = append(granted, sub.Grant.QoS())
		}
		matches = true
	}
	if len(granted) == 0 {
		return matches
	}
	qos := slices.Max(granted)
	if qos > 0 {
		s.queue = append(s.queue, queued{m.last, "", min(qos, msg.QoS)})
	}
	if s.seated && (s.awake || qos == 0) {
		m.effects = append(m.effects, effect{m.last, s.number, qos})
	} else if qos > 0 {
		if s.seated { // the snapshot that a shard restores it from has the rest
			s.unreported = s.unreported.Plus(m.size(m.last))
		}
	}
	return true
}

// take removes a range of numbers from one lane, and puts some of its messages in the window.
func (m *model) take(s *modelSession, r record.Removal, sends bool) {
	p, inRange := &record.Progress{Session: s.number}, func(number uint64) bool { return r.After < number && number <= r.Through }
	s.queue = slices.DeleteFunc(s.queue, func(q queued) bool {
		if q.share != r.Share || !inRange(q.number) {
			return false
		}
		r.Tally = r.Plus(m.size(q.number))
		if sends && m.oneIn(4) {
			s.lastID++
			s.window = append(s.window, flight{queued: q, id: s.lastID})
			run := record.Run{First: q.number, Count: 1, Options: message.NewOptions(q.qos, false, 0), Via: via(q.share)}
			p.Added = record.AppendFlights(p.Added, record.Flights{Run: run, ID: s.lastID})
		}
		return true
	})
	if r.Share == "" {
		s.skipped = slices.DeleteFunc(s.skipped, inRange)
	}
	p.Removed, p.LastID = []record.Removal{r}, s.lastID
	m.add(p)
}

func (m *model) acknowledge(s *modelSession, all bool) {
	p := &record.Progress{Session: s.number, LastID: s.lastID}
	var left []flight
	for _, f := range s.window {
		switch {
		case all || m.oneIn(2):
			p.Done = record.AppendIDs(p.Done, record.IDs{First: f.id, Count: 1})
			continue
		case f.qos == 2 && !f.released:
			p.Released, f.released = record.AppendIDs(p.Released, record.IDs{First: f.id, Count: 1}), true
		}
		left = append(left, f)
	}
	s.window = left
	m.add(p)
}

func (m *model) seat(s *modelSession) {
	m.flush()
	s.seated, s.awake = true, m.oneIn(2)
	if got := m.Seat(s.number, state.Seat{}, s.awake).Tally; got != s.unreported {
		m.t.Fatalf("session %d is told of %v, want %v", s.number, got, s.unreported)
	}
	s.unreported = message.Tally{}
}

// act has one session do something, or a message published.
func (m *model) act() {
	s := pick(m, m.sessions)
	switch choice := m.random.IntN(100); {
	case choice < 60:
		m.publish()
	case choice < 62: // as a cap on topics would, which leaves many gaps
		for _, q := range slices.Clone(s.queue) {
			if m.oneIn(2) {
				m.take(s, record.Removal{Share: q.share, After: q.number - 1, Through: q.number}, false)
			}
		}
	case choice < 72 && m.last > 0:
		r := record.Removal{Share: shares[m.random.IntN(5)%4%3], Through: m.last - m.random.Uint64N(min(m.last, 30))}
		if m.oneIn(3) {
			r.After = m.random.Uint64N(r.Through)
		}
		m.take(s, r, !s.ended)
	case choice < 78:
		m.acknowledge(s, false)
	case choice < 80 && len(m.sessions) < 12:
		m.addSession()
	case s.ended:
	case choice < 86:
		m.subscribe(s)
	case choice < 90:
		filter := pick(m, filters)
		delete(s.subscriptions, filter)
		m.add(&record.Unsubscribe{Session: s.number, Filter: filter})
	case choice < 99:
		m.seat(s)
	default:
		m.end(s)
	}
}

// keep has the store do something that must change nothing.
func (m *model) keep() {
	m.checkEffects()
	switch m.random.IntN(8) {
	case 0, 1, 2:
		m.save()
	case 3:
		m.must(m.keeper.clean(false))
	case 4, 5:
		m.now.Add(600)
		m.pinned = nil
		for _, number := range m.live() {
			if m.oneIn(20) {
				m.pinned = append(m.pinned, number)
			}
		}
		m.compact()
		m.checkCatalog()
	default:
		m.reopen()
	}
}

func (m *model) reopen() {
	if m.oneIn(2) {
		m.kill()
	}
	m.close()
	m.open()
	for _, s := range m.sessions {
		s.seated, s.awake = false, false
		if !s.ended {
			m.Seat(s.number, state.Seat{}, false)
			s.seated, s.unreported = true, message.Tally{}
		}
	}
}

func (m *model) checkEffects() {
	m.flush()
	var got []effect
	for _, d := range m.deliveries {
		for _, to := range d.Targets {
			if to.Session != d.Except && to.Options != message.Passed && to.Options != message.Expiring {
				got = append(got, effect{d.Message.Number, to.Session, to.Options.QoS()})
			}
		}
	}
	slices.SortStableFunc(got, func(a, b effect) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.session, b.session))
	})
	if !slices.Equal(got, m.effects) {
		m.t.Fatalf("the effects are\n%v, want\n%v", got, m.effects)
	}
	m.deliveries, m.effects = nil, nil
}

// needed returns the messages that something refers to, and for each whether it needs its body.
func (m *model) needed() map[uint64]bool {
	needed := make(map[uint64]bool)
	for _, s := range m.sessions {
		for _, q := range s.queue {
			needed[q.number] = !m.hasExpired(q.number)
		}
		for _, f := range s.window {
			if !f.released {
				needed[f.number] = !m.hasExpired(f.number)
			}
		}
	}
	for _, number := range slices.AppendSeq(slices.Clone(m.pinned), maps.Values(m.values)) {
		needed[number] = true
	}
	return needed
}

func (m *model) hasExpired(number uint64) bool {
	return m.messages[number].Expires != 0 && m.messages[number].Expires < m.Now()
}

func (m *model) live() []uint64 {
	needed := m.needed()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(needed)), func(number uint64) bool { return !needed[number] })
}

func (m *model) checkSession(s *modelSession) {
	var got []queued
	for _, q := range m.queue(s.number, 1+m.random.IntN(100)) {
		got = append(got, queued{q.Number, q.Via.Group(), q.Options.QoS()})
	}
	if !slices.Equal(got, s.queue) {
		m.t.Fatalf("the queue of session %d is\n%v, want\n%v", s.number, got, s.queue)
	}
	want, found := record.Snapshot{}, cmp.Or(m.state.Session(s.number), new(record.Snapshot))
	for _, q := range s.queue {
		want.Waiting = want.Waiting.Plus(m.size(q.number))
		if q.share != "" {
			want.Shared = want.Shared.Plus(m.size(q.number))
		}
	}
	var window []flight
	for _, f := range found.Window {
		for i := range f.Count {
			window = append(window, flight{queued{f.First + uint64(i), f.Via.Group(), f.Options.QoS()}, f.ID + uint16(i), f.Stage == record.Released})
		}
	}
	subscriptions := make(map[string]record.Subscription)
	for _, sub := range found.Subscriptions {
		subscriptions[sub.Filter] = sub.Subscription
	}
	if found.Waiting != want.Waiting || found.Shared != want.Shared || !slices.Equal(window, s.window) || !maps.Equal(subscriptions, s.subscriptions) {
		m.t.Fatalf("session %d is\n%+v, want %v, %v and\n%+v", s.number, found, want.Waiting, want.Shared, s)
	}
}

func (m *model) check() {
	m.checkEffects()
	var unreported message.Tally
	for _, s := range m.sessions {
		m.checkSession(s)
		unreported = unreported.Plus(s.unreported)
	}
	if got := m.state.Unreported(); got != unreported {
		m.t.Fatalf("%v is unreported, want %v", got, unreported)
	}
	for _, topic := range topics {
		if got := m.Values().Number(topic); got != m.values[topic] {
			m.t.Fatalf("the value of %s is message %d, want %d", topic, got, m.values[topic])
		}
	}
	live := m.live()
	read, err := m.Read(live)
	m.must(err)
	if !slices.EqualFunc(read, live, func(got *message.Message, number uint64) bool {
		return bytes.Equal(got.Topic(), m.messages[number].Topic()) && bytes.Equal(got.Payload(), m.messages[number].Payload())
	}) || m.Damaged() != 0 {
		m.t.Fatalf("%d of %d live bodies can be read, and %d are damaged", len(read), len(live), m.Damaged())
	}
}

// checkCatalog follows a thorough cleaning, which leaves nothing dead.
func (m *model) checkCatalog() {
	needed, inSegments := m.needed(), make(map[uint64]int64)
	for _, s := range m.sessions {
		for _, number := range s.skipped {
			needed[number] = true
		}
		for _, f := range s.window { // it keeps its body even if that expires
			needed[f.number] = needed[f.number] || !f.released
		}
	}
	m.must(m.look(func(tx checkpoint.Reader) {
		bodies.EachAfter(tx, bodies.Recent{}, 0, func(e *bodies.Entry) bool {
			if withBody, ok := needed[e.Number]; !ok || e.HasBody() && !withBody {
				m.t.Errorf("message %d is dead, and the catalog has %+v", e.Number, *e)
			}
			if e.HasBody() {
				inSegments[e.Place.Segment] += int64(e.Place.Length)
			}
			return true
		})
	}))
	counted := make(map[uint64]int64)
	for use := range m.keeper.catalog.Uses() {
		counted[use.Segment] = use.Live
	}
	if !maps.Equal(counted, inSegments) {
		m.t.Fatalf("the segments are said to have %v live bytes, and have %v", counted, inSegments)
	}
}

// drain ends all that keeps a message, after which the store must be empty.
func (m *model) drain() {
	for _, s := range m.sessions {
		for _, share := range shares {
			m.take(s, record.Removal{Share: share, Through: m.last}, false)
		}
		m.acknowledge(s, true)
		m.end(s)
	}
	for _, topic := range topics {
		m.send(message.New([]byte(topic), nil, nil), record.Publish{Retains: true})
	}
	m.pinned, m.values = nil, nil
	m.compact()
	m.must(m.look(func(tx checkpoint.Reader) {
		for table := checkpoint.Sessions; table <= checkpoint.LastTable; table++ {
			tx.Scan(table, checkpoint.Key{}, func(key checkpoint.Key, _ []byte, _ bool) bool {
				m.t.Errorf("the table %v still has %v", table, key)
				return false
			})
		}
	}))
	if segments := m.disk.Segments(); len(segments) != 1 || m.state.Len() != 0 {
		m.t.Errorf("%d segments and %d sessions are left", len(segments), m.state.Len())
	}
}

func TestTheStoreAgreesWithLists(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := &model{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 3)), messages: make(map[uint64]*message.Message), values: make(map[string]uint64)}
			m.addSession()
			for range 30 {
				for range m.random.IntN(2 << m.random.IntN(9)) {
					m.act()
				}
				if m.oneIn(3) {
					m.check()
				}
				m.keep()
				m.check()
			}
			m.drain()
		})
	}
}
