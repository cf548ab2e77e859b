package record

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/field"
)

// The flags of a Session.
const (
	sessionDurable = 1 << iota
	sessionAssigned
	sessionHasWill
	sessionKeepsWill
	sessionHasRights
	sessionCreates
	sessionFlags = 1<<iota - 1
)

// The flags of a Body and of a Will, above the two bits of the QoS.
const (
	bodyRetain = 4 << iota
	bodyExpires
	bodyDisallowed
	bodyPublisher
	bodyOrigin
	bodyFlags = 4<<iota - 1
	willFlags = bodyDisallowed - 1
)

// The flags of a Publish: which of its parts follow.
const (
	publishBody = 1 << iota
	publishRetains
	publishSet
	publishList
	publishReceived
	publishWill
	publishMoved
	publishStreamed
)

// viaFollows takes the place of message.Stored, which goes without saying in a record.
const viaFollows = message.Stored

// How a Subscribe gives its sources.
const (
	sourcesListed = iota
	sourceIsFilter
)

// AppendDelivery writes how a session receives a message.
func AppendDelivery(dst []byte, options message.Options, via *message.Via) []byte {
	if via == nil {
		return field.AppendNumber(dst, options&^viaFollows)
	}
	dst = field.AppendText(field.AppendNumber(dst, options|viaFollows), via.Share)
	dst = field.AppendNumber(dst, len(via.MoreIDs))
	for _, id := range via.MoreIDs {
		dst = field.AppendNumber(dst, id)
	}
	return dst
}

// AppendTally writes a tally.
func AppendTally(dst []byte, t message.Tally) []byte {
	return field.AppendNumber(field.AppendNumber(dst, t.Messages), t.Bytes)
}

// AppendRecipient adds a recipient to a list.
func AppendRecipient(list RecipientList, r Recipient) RecipientList {
	return AppendDelivery(field.AppendNumber(list, r.Session), r.Grant, r.Via)
}

// Append implements Record.
func (r *Mark) Append(dst []byte) []byte {
	dst = field.AppendNumber(append(dst, byte(KindMark)), r.Format)
	return field.AppendNumber(field.AppendNumber(dst, r.LastSession), r.LastMessage)
}

// Append implements Record.
func (r *Commit) Append(dst []byte) []byte {
	if r.Entry.Cluster != 0 {
		return r.Entry.appendFields(field.AppendNumber(field.AppendNumber(append(dst, byte(KindEntry)), r.ID), r.Time))
	}
	return field.AppendNumber(field.AppendNumber(append(dst, byte(KindCommit)), r.ID), r.Time)
}

// Append implements Record.
func (r *Session) Append(dst []byte) []byte {
	dst = field.AppendNumber(append(dst, byte(KindSession)), r.Number)
	dst = append(dst, field.BitIf(r.Durable, sessionDurable)|field.BitIf(r.Assigned, sessionAssigned)|
		field.BitIf(r.Will != nil, sessionHasWill)|field.BitIf(r.KeepsWill, sessionKeepsWill)|field.BitIf(r.Rights != nil, sessionHasRights)|
		field.BitIf(r.Creates, sessionCreates))
	dst = field.AppendText(field.AppendText(field.AppendText(dst, r.ClientID), r.User), r.Listener)
	dst = field.AppendNumber(field.AppendNumber(field.AppendNumber(dst, r.Expiry), r.Window), r.OfflineSince)
	if r.Rights != nil {
		dst = field.AppendNumber(field.AppendTexts(dst, r.Rights.Roles), len(r.Rights.Rules))
		for _, rule := range r.Rights.Rules {
			dst = field.AppendText(field.AppendText(dst, rule.Access), rule.Filter)
		}
	}
	if w := r.Will; w != nil {
		dst = append(dst, w.QoS|field.BitIf(w.Retain, bodyRetain)|field.BitIf(w.HasExpiry, bodyExpires))
		dst = field.AppendNumber(field.AppendNumber(dst, w.Delay), w.Expiry)
		dst = field.AppendText(field.AppendText(field.AppendText(dst, w.Topic), w.Properties), w.Payload)
	}
	return dst
}

// Append implements Record.
func (r *End) Append(dst []byte) []byte {
	return field.AppendNumber(append(dst, byte(KindEnd)), r.Session)
}

// Append implements Record.
func (r *Subscribe) Append(dst []byte) []byte {
	dst = field.AppendText(field.AppendNumber(append(dst, byte(KindSubscribe)), r.Session), r.Filter)
	dst = append(field.AppendNumber(dst, r.Grant), field.BitIf(r.NoLocal, 1))
	if len(r.Sources) == 1 && r.Sources[0].Filter == r.Filter && len(r.Sources[0].Denied) == 0 {
		return append(dst, sourceIsFilter)
	}
	dst = field.AppendNumber(append(dst, sourcesListed), len(r.Sources))
	for _, source := range r.Sources {
		dst = field.AppendTexts(field.AppendText(dst, source.Filter), source.Denied)
	}
	return dst
}

// Append implements Record.
func (r *Unsubscribe) Append(dst []byte) []byte {
	return field.AppendText(field.AppendNumber(append(dst, byte(KindUnsubscribe)), r.Session), r.Filter)
}

// Append implements Record.
func (r *Recipients) Append(dst []byte) []byte {
	return field.AppendText(field.AppendNumber(append(dst, byte(KindRecipients)), r.Set), r.List)
}

// Empty reports that the publish has no durable effect.
func (r *Publish) Empty() bool { return r.flags() == 0 }

func (b *Body) appendFields(dst []byte) []byte {
	dst = append(field.AppendNumber(dst, b.Number), b.QoS|field.BitIf(b.Retain, bodyRetain)|field.BitIf(b.Expires != 0, bodyExpires)|
		field.BitIf(b.Disallowed, bodyDisallowed)|field.BitIf(b.Publisher != 0, bodyPublisher)|field.BitIf(len(b.Origin) > 0, bodyOrigin))
	if b.Expires != 0 {
		dst = field.AppendNumber(dst, b.Expires)
	}
	if b.Publisher != 0 {
		dst = field.AppendNumber(dst, b.Publisher)
	}
	if len(b.Origin) > 0 {
		dst = field.AppendText(dst, b.Origin)
	}
	return field.AppendNumber(field.AppendNumber(field.AppendText(dst, b.Topic), b.PropertiesSize), b.PayloadSize)
}

// Append implements Record.
func (r *Copy) Append(dst []byte) []byte { return r.Body.appendFields(append(dst, byte(KindCopy))) }

func (r *Publish) flags() byte {
	return field.BitIf(r.Body.Number != 0, publishBody) | field.BitIf(r.Retains, publishRetains) |
		field.BitIf(r.Set != 0, publishSet) | field.BitIf(len(r.List) > 0, publishList) |
		field.BitIf(r.Received.Session != 0, publishReceived) | field.BitIf(r.WillOf != 0, publishWill) |
		field.BitIf(r.Moved.Session != 0, publishMoved) | field.BitIf(r.Streamed, publishStreamed)
}

// Append implements Record.
func (r *Publish) Append(dst []byte) []byte {
	if !r.Spread.InCluster {
		return r.appendFields(append(dst, byte(KindPublish)))
	}
	if r.Spread.Fleeting {
		defer func(number uint64) { r.Body.Number = number }(r.Body.Number)
		r.Body.Number = Unnumbered
	}
	return r.Spread.appendFields(r.appendFields(append(dst, byte(KindSpread), r.Spread.flags())))
}

func (r *Publish) appendFields(dst []byte) []byte {
	flags := r.flags()
	dst = append(dst, flags)
	if flags&publishBody != 0 {
		dst = r.Body.appendFields(dst)
	}
	if flags&publishSet != 0 {
		dst = field.AppendNumber(field.AppendNumber(dst, r.Set), r.Except)
	}
	if flags&publishList != 0 {
		dst = field.AppendText(dst, r.List)
	}
	if flags&publishReceived != 0 {
		dst = field.AppendNumber(field.AppendNumber(dst, r.Received.Session), r.Received.ID)
	}
	if flags&publishWill != 0 {
		dst = field.AppendNumber(dst, r.WillOf)
	}
	if flags&publishMoved != 0 {
		dst = r.Moved.Removal.appendFields(field.AppendNumber(field.AppendNumber(dst, r.Moved.Session), r.Moved.ID))
	}
	return dst
}

// Append implements Record.
func (r *Release) Append(dst []byte) []byte {
	return field.AppendNumber(field.AppendNumber(append(dst, byte(KindRelease)), r.Session), r.ID)
}

func (r *Run) appendAfter(dst []byte, previous uint64) []byte {
	return AppendDelivery(field.AppendNumber(field.AppendDelta(dst, r.First, previous), r.Count), r.Options, r.Via)
}

func (r *Removal) appendFields(dst []byte) []byte {
	return AppendTally(field.AppendNumber(field.AppendNumber(field.AppendText(dst, r.Share), r.After), r.Through), r.Tally)
}

func appendFlights(dst []byte, flights []Flights) []byte {
	dst = field.AppendNumber(dst, len(flights))
	var previous uint64
	for i := range flights {
		f := &flights[i]
		dst, previous = append(field.AppendNumber(f.appendAfter(dst, previous), f.ID), byte(f.Stage)), f.First
	}
	return dst
}

func appendIDs(dst []byte, list []IDs) []byte {
	dst = field.AppendNumber(dst, len(list))
	for _, ids := range list {
		dst = field.AppendNumber(field.AppendNumber(dst, ids.First), ids.Count)
	}
	return dst
}

func appendReplays(dst []byte, replays []Replay) []byte {
	dst = field.AppendNumber(dst, len(replays))
	for _, r := range replays {
		dst = field.AppendNumber(field.AppendText(field.AppendNumber(dst, r.ID), r.Filter), r.Grant)
		dst = field.AppendText(field.AppendNumber(dst, r.Through), r.After)
	}
	return dst
}

// Append implements Record.
func (r *Progress) Append(dst []byte) []byte {
	dst = field.AppendNumber(field.AppendNumber(append(dst, byte(KindProgress)), r.Session), len(r.Removed))
	for i := range r.Removed {
		dst = r.Removed[i].appendFields(dst)
	}
	dst = appendIDs(appendIDs(dst, r.Released), r.Done)
	dst = appendReplays(field.AppendNumber(appendFlights(dst, r.Added), r.LastID), r.Replays)
	dst = field.AppendNumber(dst, len(r.Drops))
	for _, total := range r.Drops {
		dst = field.AppendNumber(field.AppendNumber(field.AppendText(dst, total.Reason.String()), total.Count), total.At)
	}
	return dst
}
