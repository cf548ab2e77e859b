package webhook

// What a message looks like in a request, and in the session that keeps it once it is set aside.

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// An item is a message in a lane.
type item struct {
	message.Handed
	// salt gives an id to a message that is not in the log.
	salt [2]uint64
	// refusedAt is 1 more than the requests that had been accepted when it was first in a refused one, or 0.
	refusedAt uint64
}

func (it *item) isExpired(now int64) bool { return it.Expires != 0 && now > it.Expires+expiryGrace }

func newSalt() [2]uint64 { return [2]uint64{rand.Uint64(), rand.Uint64()} }

// id is a hash and the message's number. The number alone would come again in another broker, or after
// a backup is restored; the hash covers the time and the publisher.
func (it *item) id() string {
	halves := it.salt
	if m := it.Message; it.Number != 0 {
		var hash xxhash.Digest
		hash.Reset()
		for _, part := range [][]byte{m.PackedOrigin(), m.Topic(), m.Content()} {
			_, _ = hash.Write(part) // it cannot fail
		}
		halves = [2]uint64{hash.Sum64(), it.Number}
	}
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], halves[0])
	binary.BigEndian.PutUint64(raw[8:], halves[1])
	return hex.EncodeToString(raw[:])
}

// publishedAt is in whole seconds for a message with no origin.
func publishedAt(m *message.Message, o *message.Origin) time.Time {
	if o.Time == 0 {
		return time.Unix(int64(m.At), 0).UTC()
	}
	return time.UnixMilli(o.Time).UTC()
}

func textOrBytes(data []byte) (*string, []byte) {
	if utf8.Valid(data) {
		return new(string(data)), nil
	}
	return nil, data
}

// show returns a message but for its id and its expiry. It shares the message's bytes.
func show(m *message.Message, properties codec.Properties) api.WebhookMessage {
	o, _ := m.Origin()
	shown := api.WebhookMessage{Topic: string(m.Topic()), QoS: m.QoS, Retain: m.Retain, Time: publishedAt(m, &o), ClientID: o.ClientID, User: o.User}
	shown.Text, shown.Base64 = textOrBytes(m.Payload())
	for p := range properties.All() {
		switch p.ID {
		case codec.PayloadFormatIndicator:
			shown.PayloadFormat = byte(p.Uint)
		case codec.ContentType:
			shown.ContentType = string(p.Bytes)
		case codec.ResponseTopic:
			shown.ResponseTopic = string(p.Bytes)
		case codec.CorrelationData:
			shown.Correlation, shown.CorrelationBase64 = textOrBytes(p.Bytes)
		case codec.UserProperty:
			shown.UserProperties = append(shown.UserProperties, api.UserProperty{Name: string(p.Key), Value: string(p.Bytes)})
		}
	}
	return shown
}

// encodeBatch returns a request's id and body, and how many of the items that has: as many as fit in
// maxBytes, and at least one. The same messages always give the same id.
func encodeBatch(items []item, maxBytes int64, describe func(*item) api.WebhookMessage) (id string, body []byte, n int) {
	const opening, closing, usual = `{"messages":[`, `]}`, 192
	size := int64(0)
	for i := range items {
		size += int64(items[i].Message.Size()) + usual
	}
	out, ids := bytes.NewBuffer(append(make([]byte, 0, min(size+size/4, maxBytes+usual)), opening...)), sha256.New()
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	var shown api.WebhookMessage
	for ; n < len(items); n++ {
		before := out.Len()
		if n > 0 {
			out.WriteByte(',')
		}
		shown = describe(&items[n])
		_ = encoder.Encode(&shown)  // only a year past 9999 fails
		out.Truncate(out.Len() - 1) // its line break
		if n > 0 && int64(out.Len()+len(closing)) > maxBytes {
			out.Truncate(before)
			break
		}
		ids.Write([]byte(shown.ID))
	}
	out.WriteString(closing)
	return "msg_" + hex.EncodeToString(ids.Sum(nil)[:16]), out.Bytes(), n
}

// noteName names the first user property of a message that has been set aside. Its value is a note.
const noteName = "weir-refusal"

// A note has what a copy would lose of its original, and why it was set aside.
type note struct {
	ID        string     `json:"id"`
	QoS       byte       `json:"qos"`
	Time      time.Time  `json:"time"`
	ExpiresAt *time.Time `json:"expires_at,omitempty"`
	RefusedAt time.Time  `json:"refused_at"`
	Status    int        `json:"status,omitempty"`
	Cause     string     `json:"cause"`
}

// splitNote returns the note of a message that has been set aside, and the properties of its original.
func splitNote(m *message.Message) (n note, properties codec.Properties) {
	for p := range codec.Properties(m.Properties()).All() {
		if p.ID == codec.UserProperty && string(p.Key) == noteName && json.Unmarshal(p.Bytes, &n) == nil {
			return n, m.Properties()[len(p.Raw):]
		}
		break
	}
	return note{}, m.Properties()
}

// withNote returns the copy of a message that is set aside. It never expires.
func withNote(m *message.Message, properties codec.Properties, n note) *message.Message {
	text, _ := json.Marshal(n) // only a year past 9999 fails
	properties = slices.Concat(codec.Properties(nil).AppendUser([]byte(noteName), text), properties)
	kept := message.NewFrom(m.Topic(), properties, m.Payload(), m.PackedOrigin())
	kept.QoS, kept.Retain = 1, m.Retain
	return kept
}

// ShowRefused describes a message from the session that keeps those which have been set aside. It shares
// the message's bytes.
func ShowRefused(m *message.Message) api.RefusedMessage {
	n, properties := splitNote(m)
	shown := show(m, properties)
	shown.ID, shown.QoS, shown.Time, shown.ExpiresAt = n.ID, n.QoS, n.Time, n.ExpiresAt
	return api.RefusedMessage{Message: shown, RefusedAt: n.RefusedAt, Status: n.Status, Cause: n.Cause}
}
