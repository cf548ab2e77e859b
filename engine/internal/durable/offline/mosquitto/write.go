package mosquitto

// Mosquitto's queues are lists, and its subscriptions do not say which messages they have brought. So
// each message lists its recipients, and the subscriptions come last, when they can add nothing.

import (
	"strings"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// builder is what a plan needs of a store.Builder.
type builder interface {
	Add(record.Record) error
	Publish(*message.Message, record.Publish) error
}

// write loads each body only as its turn comes.
func (p *plan) write(b builder) error {
	lists := make([]record.RecipientList, len(p.places))
	// A queue delivers a message at no more than its own QoS. Under upgrade_outgoing_qos Mosquitto does.
	least := make([]byte, len(p.places))
	for _, s := range p.sessions {
		if err := b.Add(&s.header); err != nil {
			return err
		}
		for i, e := range s.outgoing {
			if e.stage == waiting {
				n := p.numberOf(e.message) - 1
				lists[n] = record.AppendRecipient(lists[n], record.Recipient{Session: s.header.Number, Grant: e.options, Via: s.vias[i]})
				least[n] = max(least[n], e.options.QoS())
			}
		}
	}
	for i, at := range p.places {
		chunk, err := p.load(messageAt(at))
		if err != nil {
			return err
		}
		m := message.NewFrom(chunk.Topic, chunk.Properties, chunk.Payload, p.origins[at])
		m.Number, m.Expires, m.QoS, m.Retain = uint64(i)+1, chunk.Expires, max(chunk.QoS, least[i]), chunk.Retain
		value, hasValue := p.values[string(chunk.Topic)]
		if err := b.Publish(m, record.Publish{List: lists[i], Retains: hasValue && value == at}); err != nil {
			return err
		}
		lists[i] = nil
	}
	for _, s := range p.sessions {
		for _, r := range p.rest(s) {
			if err := b.Add(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// rest returns the records of a session's window, incoming ids and subscriptions.
func (p *plan) rest(s *session) []record.Record {
	number, policy := s.header.Number, s.rules.PolicyFor(s.user, s.id)
	progress := &record.Progress{Session: number, LastID: s.lastID}
	for i, e := range s.outgoing {
		if e.stage == waiting {
			continue
		}
		flight := record.Flights{Run: record.Run{First: p.numberOf(e.message), Count: 1, Options: e.options, Via: s.vias[i]}, ID: e.packetID}
		if e.stage == released {
			flight.Stage = record.Released
		}
		progress.Added = record.AppendFlights(progress.Added, flight)
	}
	records := []record.Record{progress}
	for _, id := range s.received {
		records = append(records, &record.Publish{Received: record.Release{Session: number, ID: id}})
	}
	for _, sub := range s.subscriptions {
		r := &record.Subscribe{Session: number, Subscription: sub}
		if !strings.HasPrefix(sub.Filter, "$share/") { // a start corrects these where the rules differ
			r.Sources = policy.Sources(sub.Filter)
		}
		records = append(records, r)
	}
	return records
}
