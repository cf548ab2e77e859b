package operator

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/preview"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/engine/internal/session/inspect"
	"github.com/weirmq/weir/engine/internal/shard"
)

// A Cursor is where a page of a queue has ended. The zero Cursor is the start.
type Cursor struct {
	Session uint64
	Place   inspect.Place
}

// ParseCursor reads a page's NextAfter.
func ParseCursor(text string) (c Cursor, err error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != binary.Size(c) {
		return c, errors.New("it is not the next_after of a page")
	}
	_, err = binary.Decode(raw, binary.BigEndian, &c)
	return c, err
}

func (c Cursor) String() string {
	raw, _ := binary.Append(nil, binary.BigEndian, c) // every field has a fixed size
	return base64.RawURLEncoding.EncodeToString(raw)
}

// pass moves the cursor behind a message.
func (c *Cursor) pass(m *inspect.Held) {
	switch {
	case m.ID != 0:
		c.Place.ID = m.ID
	case m.Options.IsStored():
		c.Place.Number = m.Number
	default:
		c.Place.Mark = m.Mark
	}
}

// Peek returns about most messages of a session's window and queue, from a cursor on. It changes neither.
func (o *Operator) Peek(clientID string, from Cursor, most int) (page api.QueuePage, err error) {
	held, err := o.turnPage(clientID, from, most, &page)
	if err == nil {
		page.Messages, err = o.showMessages(held)
	}
	return page, err
}

// PeekBodies is Peek for whole messages, which it visits in order. It leaves out those that are damaged.
func (o *Operator) PeekBodies(clientID string, from Cursor, most int, visit func(*message.Message)) (total int, nextAfter string, err error) {
	var page api.QueuePage
	held, err := o.turnPage(clientID, from, most, &page)
	if err != nil {
		return 0, "", err
	}
	var onDisk []inspect.Stored
	for _, h := range held {
		if h.Message == nil && h.Number != 0 {
			onDisk = append(onDisk, inspect.Stored{Number: h.Number, Size: h.Size})
		}
	}
	read := make(map[uint64]*message.Message, len(onDisk))
	err = o.readInBatches(onDisk, func(m *message.Message) { read[m.Number] = m })
	for _, h := range held {
		if m := cmp.Or(h.Message, read[h.Number]); m != nil {
			visit(m)
		}
	}
	return page.Total, page.NextAfter, err
}

// turnPage returns the messages of a page, and fills in the rest of it.
func (o *Operator) turnPage(clientID string, from Cursor, most int, page *api.QueuePage) ([]inspect.Held, error) {
	var number uint64
	note := func(sess *shard.Session) { number, page.Total = sess.Session, sess.State.Backlog() }
	l, err := o.list(clientID, from.Place, most+1, note)
	if err == nil && from.Session != 0 && from.Session != number { // the client id has a new session
		from = Cursor{}
		l, err = o.list(clientID, from.Place, most+1, note)
	}
	if err != nil {
		return nil, err
	}
	all, next := slices.Concat(l.flights, l.waiting), Cursor{number, from.Place}
	var shown int
	for bytes := int64(0); shown < len(all); shown++ {
		m := &all[shown]
		// A cursor cannot part two stored messages that have one number.
		twin := m.ID == 0 && m.Options.IsStored() && m.Number == next.Place.Number
		if !twin && (shown >= most || bytes >= searchedBytes) {
			break
		}
		bytes += m.Size
		next.pass(m)
	}
	if shown < len(all) {
		page.NextAfter = next.String()
	} else if l.through != stream.Open {
		next.Place.Number = l.through
		page.NextAfter = next.String()
	}
	return all[:shown], nil
}

// showMessages adds what only the log has.
func (o *Operator) showMessages(all []inspect.Held) ([]api.QueuedMessage, error) {
	shown, numbers := make([]api.QueuedMessage, len(all)), make([]uint64, len(all))
	for i := range all {
		numbers[i] = all[i].Number
	}
	published, err := o.publicationTimes(numbers)
	if err != nil {
		return nil, err
	}
	setBody := func(m *api.QueuedMessage, body *message.Message) {
		m.Topic, m.Payload = string(body.Topic()), new(preview.Payload(body.Payload(), preview.Bytes))
	}
	var onDisk []inspect.Stored
	places, skew := make(map[uint64][]*api.QueuedMessage), o.Settings.Load().Clock.Skew()
	for i := range all {
		h, m := &all[i], &shown[i]
		m.Message, m.PacketID, m.PublishedAt = messageView(h, skew), h.ID, published(h.Number, 0)
		if h.ID != 0 {
			m.Awaits = awaited(h)
		}
		if h.Message != nil {
			m.PublishedAt = published(h.Number, h.Message.At)
			setBody(m, h.Message)
		} else if h.Number != 0 {
			onDisk, places[h.Number] = append(onDisk, inspect.Stored{Number: h.Number, Size: h.Size}), append(places[h.Number], m)
		}
	}
	return shown, o.readInBatches(onDisk, func(body *message.Message) {
		for _, m := range places[body.Number] {
			setBody(m, body)
		}
	})
}
