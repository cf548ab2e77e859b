package record

import (
	"bytes"
	"errors"
	"fmt"
	"iter"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/field"
)

// ErrNewerFormat reports records that only a later version can read.
var ErrNewerFormat = errors.New("the data was written by a newer version of Weir; run that version or a later one")

var errMalformed = errors.New("malformed record")

// maxVias bounds the distinct ones that a Decoder remembers.
const maxVias = 4096

// Decoder reads records. The zero Decoder is ready for use.
type Decoder struct {
	field.Reader
	vias     map[string]*message.Via // so that equal ones are one, and runs join
	publish  Publish
	progress Progress
}

// Decode reads one record. A *Publish, *Progress or *Recipients, and the slices
// in it, are good until b changes or Decode is called again.
func (d *Decoder) Decode(b []byte) (Record, error) {
	if len(b) == 0 || b[0] == 0 { // no format has a kind 0
		return nil, errMalformed
	}
	d.Rest, d.Failed = b, false
	var r Record
	switch kind := Kind(d.Byte()); kind {
	case KindMark:
		format := d.Number()
		if format > Format {
			return nil, fmt.Errorf("record format %d: %w", format, ErrNewerFormat)
		}
		r = &Mark{format, d.Number(), d.Number()}
	case KindSession:
		r = d.session()
	case KindEnd:
		r = &End{d.Number()}
	case KindSubscribe:
		r = d.subscribe()
	case KindUnsubscribe:
		r = &Unsubscribe{d.Number(), d.Text()}
	case KindRecipients:
		r = &Recipients{d.Number(), d.list()}
	case KindPublish:
		r = d.readPublish()
	case KindRelease:
		r = &Release{d.Number(), d.Uint16()}
	case KindProgress:
		r = d.readProgress()
	case KindCommit:
		r = &Commit{ID: d.Number(), Time: d.Int64()}
	case KindEntry:
		r = &Commit{d.Number(), d.Int64(), d.entry()}
	case KindSpread:
		r = d.readSpread()
	case KindJoin:
		r = &Join{d.Text(), d.Number(), d.Number()}
	case KindFence:
		r = &Fence{d.Number()}
	case KindMove:
		r = &Move{Step(d.ByteUpTo(byte(Adopt))), d.Number(), d.Number()}
	case KindLock:
		r = &Lock{d.ByteUpTo(1) != 0}
	case KindCopy:
		r = &Copy{d.body()}
	case KindObjects:
		r = d.objects()
	default:
		return nil, fmt.Errorf("record kind %d: %w", kind, ErrNewerFormat)
	}
	if !d.Done() {
		return nil, errMalformed
	}
	return r, nil
}

// DecodeBody returns the body in a Publish or a Copy, and reads no further.
func DecodeBody(b []byte) (body Body, ok bool) {
	d := Decoder{Reader: field.Reader{Rest: b}}
	kind := Kind(d.Byte())
	if kind == KindSpread && d.Byte()&spreadFleeting == 0 {
		kind = KindPublish
	}
	if kind != KindCopy && (kind != KindPublish || d.Byte()&publishBody == 0) {
		return body, false
	}
	body = d.body()
	return body, !d.Failed
}

// Tally reads what AppendTally wrote.
func (d *Decoder) Tally() message.Tally { return message.Tally{Messages: d.Int64(), Bytes: d.Int64()} }

// All yields the recipients of a list that the decoder has read.
func (d *Decoder) All(list RecipientList) iter.Seq[Recipient] {
	return func(yield func(Recipient) bool) {
		for d.Rest = list; len(d.Rest) > 0; {
			r := Recipient{Session: d.Number()}
			r.Grant, r.Via = d.Delivery()
			if !yield(r) {
				return
			}
		}
	}
}

func (d *Decoder) qos(bits byte) byte {
	if bits&3 == 3 {
		d.Fail()
	}
	return bits & 3
}

func (d *Decoder) options() message.Options {
	options := message.Options(d.Uint32())
	d.qos(options.QoS())
	return options
}

// list reads a RecipientList and checks it, so that All need not.
func (d *Decoder) list() RecipientList {
	list := d.Bytes()
	rest := d.Rest
	for d.Rest = list; len(d.Rest) > 0; {
		d.Number()
		d.Delivery()
	}
	d.Rest = rest
	return list
}

// Delivery reads what AppendDelivery wrote.
func (d *Decoder) Delivery() (message.Options, *message.Via) {
	options := d.options()
	if options&viaFollows == 0 {
		return options, nil
	}
	start := d.Rest
	share := d.Bytes()
	var ids []uint32
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		ids = append(ids, d.Uint32())
	}
	if d.Failed {
		return 0, nil
	}
	key := start[:len(start)-len(d.Rest)]
	via := d.vias[string(key)]
	if via == nil {
		if d.vias == nil || len(d.vias) == maxVias {
			d.vias = make(map[string]*message.Via)
		}
		via = &message.Via{MoreIDs: ids, Share: string(share)}
		d.vias[string(key)] = via
	}
	return options &^ viaFollows, via
}

func (d *Decoder) session() *Session {
	s := &Session{Number: d.Number()}
	flags := d.ByteUpTo(sessionFlags)
	s.Durable, s.Assigned, s.KeepsWill = flags&sessionDurable != 0, flags&sessionAssigned != 0, flags&sessionKeepsWill != 0
	s.Creates = flags&sessionCreates != 0
	s.ClientID, s.User, s.Listener = d.Text(), d.Text(), d.Text()
	s.Expiry, s.Window, s.OfflineSince = d.Uint32(), d.Uint16(), d.Int64()
	if flags&sessionHasRights != 0 {
		s.Rights = d.rights()
	}
	if flags&sessionHasWill != 0 {
		flags = d.ByteUpTo(willFlags)
		s.Will = &Will{
			QoS: d.qos(flags), Retain: flags&bodyRetain != 0, HasExpiry: flags&bodyExpires != 0,
			Delay: d.Uint32(), Expiry: d.Uint32(),
			Topic: bytes.Clone(d.Bytes()), Properties: bytes.Clone(d.Bytes()), Payload: bytes.Clone(d.Bytes()),
		}
	}
	return s
}

func (d *Decoder) rights() *Rights {
	r := &Rights{Roles: d.Texts()}
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		rule := acl.Rule{Access: d.Text(), Filter: d.Text()}
		if rule.Check() != nil {
			d.Fail()
		}
		r.Rules = append(r.Rules, rule)
	}
	return r
}

func (d *Decoder) subscribe() *Subscribe {
	r := &Subscribe{Session: d.Number(), Subscription: Subscription{d.Text(), d.options(), d.ByteUpTo(1) != 0}}
	if d.ByteUpTo(sourceIsFilter) == sourceIsFilter {
		r.Sources = []acl.Source{{Filter: r.Filter}}
		return r
	}
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		r.Sources = append(r.Sources, acl.Source{Filter: d.Text(), Denied: d.Texts()})
	}
	return r
}

func (d *Decoder) removal() Removal { return Removal{d.Text(), d.Number(), d.Number(), d.Tally()} }

func (d *Decoder) body() Body {
	b := Body{Number: d.Number()}
	flags := d.ByteUpTo(bodyFlags)
	b.QoS, b.Retain, b.Disallowed = d.qos(flags), flags&bodyRetain != 0, flags&bodyDisallowed != 0
	if flags&bodyExpires != 0 {
		b.Expires = d.Int64()
	}
	if flags&bodyPublisher != 0 {
		b.Publisher = d.Number()
	}
	if flags&bodyOrigin != 0 {
		b.Origin = d.Bytes()
		if len(b.Origin) == 0 {
			d.Fail()
		}
	}
	b.Topic, b.PropertiesSize, b.PayloadSize = d.Bytes(), d.Uint32(), d.Uint32()
	return b
}

func (d *Decoder) readPublish() *Publish {
	flags := d.Byte()
	p := &d.publish
	*p = Publish{Retains: flags&publishRetains != 0, Streamed: flags&publishStreamed != 0}
	if flags&publishBody != 0 {
		p.Body = d.body()
	}
	if flags&publishSet != 0 {
		p.Set, p.Except = d.Number(), d.Number()
	}
	if flags&publishList != 0 {
		p.List = d.list()
	}
	if flags&publishReceived != 0 {
		p.Received = Release{d.Number(), d.Uint16()}
	}
	if flags&publishWill != 0 {
		p.WillOf = d.Number()
	}
	if flags&publishMoved != 0 {
		p.Moved = Moved{d.Number(), d.Uint16(), d.removal()}
	}
	return p
}

func (d *Decoder) run(previous uint64) Run {
	r := Run{First: previous + uint64(d.Delta()), Count: d.Uint32()}
	r.Options, r.Via = d.Delivery()
	return r
}

func (d *Decoder) flights(dst []Flights) []Flights {
	var f Flights
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		f = Flights{d.run(f.First), d.Uint16(), Stage(d.ByteUpTo(byte(Released)))}
		dst = append(dst, f)
	}
	return dst
}

func (d *Decoder) ids(dst []IDs) []IDs {
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		dst = append(dst, IDs{d.Uint16(), d.Uint16()})
	}
	return dst
}

func (d *Decoder) replays(dst []Replay) []Replay {
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		dst = append(dst, Replay{d.Number(), d.Text(), d.options(), d.Number(), d.Text()})
	}
	return dst
}

func (d *Decoder) readProgress() *Progress {
	p := &d.progress
	p.Session, p.Removed, p.Drops = d.Number(), p.Removed[:0], p.Drops[:0]
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		p.Removed = append(p.Removed, d.removal())
	}
	p.Released, p.Done, p.Added = d.ids(p.Released[:0]), d.ids(p.Done[:0]), d.flights(p.Added[:0])
	p.LastID, p.Replays = d.Uint16(), d.replays(p.Replays[:0])
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		p.Drops = append(p.Drops, drop.Total{Reason: drop.Named(d.Text()), Count: d.Number(), At: d.Int64()})
	}
	return p
}
