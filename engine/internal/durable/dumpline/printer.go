package dumpline

import (
	"bufio"
	"io"
	"slices"
	"strings"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/findings"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

// Stages has the word for each stage of a message in flight.
var Stages = [...]string{record.Sent: "sent", record.Presumed: "presumed", record.Released: "released"}

// Printer writes lines, and adds to them the parts of records that every format has.
type Printer struct {
	Line
	// Damaged says that a line has told of damage other than a torn tail.
	Damaged bool
	// Failure is the error of the output.
	Failure error

	out        *bufio.Writer
	recipients record.Decoder
	torn       bool
}

// NewPrinter returns one that writes to w.
func NewPrinter(w io.Writer, asJSON bool) *Printer {
	return &Printer{Line: Line{JSON: asJSON}, out: bufio.NewWriter(w)}
}

// Flush writes the last lines.
func (p *Printer) Flush() error { return p.out.Flush() }

// Print writes a line with some fields.
func (p *Printer) Print(fields func()) {
	p.Bytes = p.Bytes[:0]
	if p.JSON {
		p.Braced(fields)
	} else {
		fields()
	}
	p.Bytes = append(p.Bytes, '\n')
	_, p.Failure = p.out.Write(p.Bytes)
}

// PrintAt writes a line about a place in the log.
func (p *Printer) PrintAt(segment uint64, offset int64, fields func()) {
	p.Print(func() {
		p.Number("segment", segment)
		p.Number("offset", uint64(offset))
		fields()
	})
}

// PrintDamage writes the line for what cannot be read.
func (p *Printer) PrintDamage(damage *wal.DamageError) {
	kind := "torn"
	p.torn = p.torn || damage.Tail
	if !p.torn {
		kind, p.Damaged = "damage", true
	}
	p.PrintAt(findings.SegmentOf(damage), damage.Offset, func() {
		p.Word("kind", kind)
		p.Number("bytes", uint64(damage.Length))
		p.Text("cause", damage.Cause)
	})
}

// Record adds a record with its kind, if that is the same in every format.
func (p *Printer) Record(r record.Record) {
	switch r := r.(type) {
	case *record.Mark:
		p.Word("kind", "mark")
		p.Number("format", r.Format)
		p.Number("last_session", r.LastSession)
		p.Number("last_message", r.LastMessage)
	case *record.Session:
		p.Word("kind", "session")
		p.Session(r)
	case *record.End:
		p.Word("kind", "end")
		p.Number("session", r.Session)
	case *record.Subscribe:
		p.Word("kind", "subscribe")
		p.Number("session", r.Session)
		p.Subscription(r.Subscription)
	case *record.Unsubscribe:
		p.Word("kind", "unsubscribe")
		p.Number("session", r.Session)
		p.Text("filter", r.Filter)
	case *record.Recipients:
		p.Word("kind", "recipients")
		p.Number("set", r.Set)
		p.list(r.List)
	case *record.Release:
		p.Word("kind", "release")
		p.release(*r)
	}
}

// Session adds the facts about one, and its will.
func (p *Printer) Session(s *record.Session) {
	p.Number("session", s.Number)
	p.Text("client_id", s.ClientID)
	p.Text("user", s.User)
	p.Text("listener", s.Listener)
	p.Flag("durable", s.Durable)
	p.Flag("assigned", s.Assigned)
	p.Number("expiry", uint64(s.Expiry))
	p.Number("max_inflight", uint64(s.Window))
	p.Optional("offline_since", uint64(s.OfflineSince))
	p.Flag("keeps_will", s.KeepsWill)
	if r := s.Rights; r != nil {
		p.Object("rights", func() {
			Objects(&p.Line, "roles", r.Roles, func(role string) { p.Text("name", role) })
			Objects(&p.Line, "rules", r.Rules, func(rule acl.Rule) {
				p.Word("access", rule.Access)
				p.Text("filter", rule.Filter)
			})
		})
	}
	if w := s.Will; w != nil {
		p.Object("will", func() {
			p.Number("delay", uint64(w.Delay))
			if w.HasExpiry {
				p.Number("expiry", uint64(w.Expiry))
			}
			p.content(&record.Body{QoS: w.QoS, Retain: w.Retain, Topic: w.Topic}, w.Properties, w.Payload)
		})
	}
}

// Message adds one.
func (p *Printer) Message(b *record.Body, properties, payload []byte) {
	p.Number("message", b.Number)
	p.Optional("expires", uint64(b.Expires))
	p.Optional("publisher", b.Publisher)
	p.Origin(string(b.Origin))
	p.content(b, properties, payload)
}

// Origin adds a packed one, unless that is empty.
func (p *Printer) Origin(packed string) {
	if o, ok := message.UnpackOrigin(packed); ok {
		p.Object("origin", func() {
			p.Text("client_id", o.ClientID)
			p.Text("user", o.User)
			p.Text("listener", o.Listener)
			p.Flag("own_rights", o.OwnRights)
			p.Text("roles", strings.ReplaceAll(o.Roles, message.RoleSeparator, " "))
		})
	}
}

func (p *Printer) content(b *record.Body, properties, payload []byte) {
	p.Number("qos", uint64(b.QoS))
	p.Flag("retain", b.Retain)
	p.Text("topic", string(b.Topic))
	p.Text("properties", string(properties))
	p.Text("payload", string(payload))
}

// Effects adds what a publish does, but for the message that it moves.
func (p *Printer) Effects(r *record.Publish) {
	p.Flag("retains", r.Retains)
	p.Flag("streamed", r.Streamed)
	p.Optional("set", r.Set)
	p.Optional("except", r.Except)
	p.list(r.List)
	if r.Received.Session != 0 {
		p.Object("received", func() { p.release(r.Received) })
	}
	p.Optional("will_of", r.WillOf)
}

// Delivery adds how a session gets a message.
func (p *Printer) Delivery(options message.Options, via *message.Via) {
	p.Number("qos", uint64(options.QoS()))
	p.Flag("retain", options.Retain())
	p.Optional("subscription_id", uint64(options.ID()))
	if via != nil {
		Integers(&p.Line, "more_ids", via.MoreIDs)
		p.Text("share", via.Share)
	}
}

// Subscription adds one, without its sources.
func (p *Printer) Subscription(s record.Subscription) {
	p.Text("filter", s.Filter)
	p.Delivery(s.Grant, nil)
	p.Flag("no_local", s.NoLocal)
}

func (p *Printer) list(list record.RecipientList) {
	Objects(&p.Line, "to", slices.Collect(p.recipients.All(list)), func(to record.Recipient) {
		p.Number("session", to.Session)
		p.Delivery(to.Grant, to.Via)
	})
}

func (p *Printer) release(r record.Release) {
	p.Number("session", r.Session)
	p.Number("id", uint64(r.ID))
}

// Run adds messages with consecutive numbers.
func (p *Printer) Run(r record.Run) {
	p.Number("first", r.First)
	p.Number("count", uint64(r.Count))
	p.Delivery(r.Options, r.Via)
}

// IDs adds packet ids under a name.
func (p *Printer) IDs(name string, all []record.IDs) {
	Objects(&p.Line, name, all, func(ids record.IDs) {
		p.Number("id", uint64(ids.First))
		p.Number("count", uint64(ids.Count))
	})
}

// Sending adds messages in flight under a name, the last packet id, and the cursors over retained values.
func (p *Printer) Sending(name string, flights []record.Flights, lastID uint16, cursors []record.Replay) {
	Objects(&p.Line, name, flights, func(f record.Flights) {
		p.Run(f.Run)
		p.Number("id", uint64(f.ID))
		p.Word("stage", Stages[f.Stage])
	})
	p.Number("last_id", uint64(lastID))
	Objects(&p.Line, "cursors", cursors, func(r record.Replay) {
		p.Number("cursor", r.ID)
		p.Text("filter", r.Filter)
		p.Delivery(r.Grant, nil)
		p.Number("through", r.Through)
		p.Text("after", r.After)
	})
}
