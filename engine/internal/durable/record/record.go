// Package record defines what the broker writes to its log, and its bytes.
// docs/contributing/storage-format.md gives the layout of each kind.
//
// # Invariants
//
//   - The bytes of a released format never change, since data directories hold them.
//   - A record is atomic, and names messages and sessions by numbers that are never reused. It
//     holds no file position.
//   - A message's properties and payload are not in its record. They are stored beside it, as the
//     cargo of a wal.Item, so that applying a record never needs them.
//   - Times are Unix milliseconds on the wall clock.
//   - Decoding trusts nothing: bad bytes give an error, and reserve no memory for what is not there.
//
// # Ownership
//
// Append keeps nothing. A Decoder is for one goroutine, and some of what it returns is a view of
// the record's bytes: see Decode.
package record

import (
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// Format is the version of the records that this package writes.
const Format = 2

// Kind is a record's first byte.
type Kind byte

// The kinds of record.
const (
	KindMark Kind = iota + 1
	KindSession
	KindEnd
	KindSubscribe
	KindUnsubscribe
	KindRecipients
	KindPublish
	KindRelease
	KindProgress
	KindCommit
	KindCopy
	KindObjects
	// KindEntry is a Commit with an Entry, and KindSpread a Publish with a Spread.
	KindEntry
	KindSpread
	KindJoin
	KindFence
	KindMove
	KindLock
)

// Record is any kind of record.
type Record interface {
	// Append adds the record's bytes, Kind first, to dst.
	Append(dst []byte) []byte
}

// Mark opens each run of the broker. It raises the counters.
type Mark struct {
	Format      uint64
	LastSession uint64
	LastMessage uint64
}

// Commit opens each batch.
type Commit struct {
	ID uint64
	// Time holds for the records up to the next Commit.
	Time  int64
	Entry Entry
}

// Session creates a session, or replaces these facts about it. A session that
// is not Durable is logged for the sake of its will, or of a backlog too large for memory.
type Session struct {
	Number   uint64
	ClientID string
	User     string
	// Listener is the address of the session's listener, if its rights depend on that.
	Listener string
	// Rights is nil unless they came with the credentials of the last connection.
	Rights *Rights
	// Expiry is the Session Expiry Interval in seconds.
	Expiry uint32
	// Window is how many messages the last connection took at once.
	Window uint16
	// Durable says that the queue and subscriptions are logged.
	Durable bool
	// Assigned says that the broker chose the client id.
	Assigned bool
	// OfflineSince is 0 while the session has a connection.
	OfflineSince int64
	// Will replaces the session's will. If it is nil the session has none, unless KeepsWill.
	Will      *Will
	KeepsWill bool
	// Creates marks, in a cluster, the session's first record. No other can make one there.
	Creates bool
}

// Rights is what a token or a service has allowed a client. It does not change.
type Rights struct {
	Roles []string
	Rules []acl.Rule
}

// Size returns about the bytes that the rights take in a record. r may be nil.
func (r *Rights) Size() (bytes int) {
	if r == nil {
		return 0
	}
	for _, role := range r.Roles {
		bytes += len(role)
	}
	for _, rule := range r.Rules {
		bytes += len(rule.Access) + len(rule.Filter)
	}
	return bytes
}

// Will is the message to publish when a connection is lost.
type Will struct {
	Topic      []byte
	Properties []byte
	Payload    []byte
	// Delay and Expiry are in seconds.
	Delay     uint32
	Expiry    uint32
	HasExpiry bool
	QoS       byte
	Retain    bool
}

// Size returns the bytes of the will's message. w may be nil.
func (w *Will) Size() int {
	if w == nil {
		return 0
	}
	return len(w.Topic) + len(w.Properties) + len(w.Payload)
}

// End ends a session. Its messages of shared groups, but for those sent at
// QoS 2, stay until a Publish moves them or a Progress removes them.
type End struct {
	Session uint64
}

// Subscription is one of a session's filters.
type Subscription struct {
	Filter string
	// Grant holds the maximum QoS, Retain As Published and the identifier.
	Grant   message.Options
	NoLocal bool
}

// Subscribe adds or replaces a subscription.
type Subscribe struct {
	Session uint64
	Subscription
	// Sources is the streams that feed it: its filter, cut to what the session may read. It
	// is empty where each Publish lists the session instead, as for a shared group.
	Sources []acl.Source
}

// Unsubscribe removes a subscription.
type Unsubscribe struct {
	Session uint64
	Filter  string
}

// Recipient is a durable session that queues a message, and what its
// subscriptions grant.
type Recipient struct {
	Session uint64
	Grant   message.Options
	Via     *message.Via
}

// RecipientList is encoded Recipients, made by AppendRecipient.
type RecipientList []byte

// MaxSets is how many Recipients records back a Publish may refer.
const MaxSets = 256

// Recipients gives a long list a number that is never reused, by which the
// Publish records after it in the same commit refer to it.
type Recipients struct {
	Set  uint64
	List RecipientList
}

// Body describes a message.
type Body struct {
	Number  uint64
	Expires int64
	// Publisher is the session that published it, if No Local may keep it from there, or 0.
	Publisher uint64
	// Topic and Origin are views, after decoding. Origin is a packed message.Origin, or empty.
	Topic, Origin []byte
	// The sizes of the two parts of its content.
	PropertiesSize, PayloadSize uint32
	QoS                         byte
	Retain                      bool
	// Disallowed says that it has a character which the broker refuses.
	Disallowed bool
}

// BodyOf describes m, which expires at a time on the wall clock. Its cargo is m.Content.
func BodyOf(m *message.Message, expires int64) Body {
	return Body{
		Number: m.Number, Expires: expires, Topic: m.Topic(), Origin: m.PackedOrigin(), QoS: m.QoS, Retain: m.Retain,
		PropertiesSize: uint32(len(m.Properties())), PayloadSize: uint32(len(m.Payload())),
	}
}

// Size is what caps count.
func (b *Body) Size() int { return len(b.Topic) + len(b.Origin) + b.ContentSize() }

// ContentSize is the size of its cargo.
func (b *Body) ContentSize() int { return int(b.PropertiesSize) + int(b.PayloadSize) }

// Message copies the message, without its expiry. It returns nil if content is not this one's.
func (b *Body) Message(content []byte) *message.Message {
	if len(content) != b.ContentSize() {
		return nil
	}
	m := message.NewFrom(b.Topic, content[:b.PropertiesSize], content[b.PropertiesSize:], b.Origin)
	m.Number, m.QoS, m.Retain = b.Number, b.QoS, b.Retain
	return m
}

// Copy is a body that has been moved out of a segment. It changes no state.
type Copy struct{ Body Body }

// Publish is everything durable that one publish does, in one atomic record.
type Publish struct {
	// Body is absent if its Number is 0.
	Body Body
	// Retains makes the Body its topic's retained value, or with an empty
	// payload deletes that value.
	Retains bool
	// Streamed posts the Body to the streams that its topic matches.
	Streamed bool
	// Set names a Recipients record, or is 0.
	Set uint64
	// Except is a session of that set which does not get the message, or 0.
	Except uint64
	// List holds recipients beside those of the set.
	List RecipientList
	// Received is the publisher's QoS 2 packet id, if its Session is not 0.
	Received Release
	// WillOf is the session whose will this is, and which no longer has one.
	WillOf uint64
	// Moved is the message that this one replaces, if its Session is not 0.
	Moved  Moved
	Spread Spread
}

// Moved names a shared group's message that a member gives up.
type Moved struct {
	Session uint64
	// ID is its packet id in the window of a session that has ended. If that is 0, Removal
	// takes it out of the queue.
	ID      uint16
	Removal Removal
}

// Removal takes out of a queue the messages that are numbered above After and up to Through:
// those of one shared group, or with an empty Share the others.
type Removal struct {
	Share          string
	After, Through uint64
	// Tally counts those of them that no earlier Removal has.
	message.Tally
}

// Release frees the packet id of an incoming QoS 2 message.
type Release struct {
	Session uint64
	ID      uint16
}

// Run is Count messages with consecutive numbers, delivered in the same way.
type Run struct {
	First   uint64
	Count   uint32
	Options message.Options
	Via     *message.Via
}

// Stage is how far a message in a window has come.
type Stage byte

// The stages.
const (
	// Sent awaits PUBACK or PUBREC.
	Sent Stage = iota
	// Presumed may have been sent just before a crash.
	Presumed
	// Released awaits PUBCOMP, and needs no body.
	Released
)

// Flights is a Run in a window, under consecutive packet ids from ID.
type Flights struct {
	Run
	ID    uint16
	Stage Stage
}

// IDs is Count consecutive packet ids.
type IDs struct {
	First uint16
	Count uint16
}

// Replay is a cursor over the retained values that a subscription is owed.
type Replay struct {
	// ID tells a session's cursors apart, and orders them.
	ID uint64
	// Filter is empty once the cursor has finished.
	Filter string
	Grant  message.Options
	// Through is the newest message that the cursor may send: later ones were
	// routed to the subscription.
	Through uint64
	// After is the last topic taken.
	After string
}

// Progress is what a session's queue and window did since its last Progress. It
// is applied in the order of its fields.
type Progress struct {
	Session uint64
	// Removed is what has left the queue, for the window or for good.
	Removed []Removal
	// Released are the flights that PUBREC took to the Released stage.
	Released []IDs
	// Done are the flights that left the window.
	Done []IDs
	// Added are the flights that entered the window and are still in it.
	Added []Flights
	// LastID is the packet id given out last.
	LastID  uint16
	Replays []Replay
	// Drops, unless it is empty, replaces the counts of all that the session has dropped.
	Drops []drop.Total
}

// Snapshot is all that the records say of a session, but for its queue's messages. It is not
// itself a record.
type Snapshot struct {
	// Header has no ClientID if the session has ended. KeepsWill says that only the checkpoint
	// has its will.
	Header        Session
	Subscriptions []Subscribe
	Received      []uint16
	Window        []Flights
	LastID        uint16
	Replays       []Replay
	Drops         []drop.Total
	// Waiting counts the queue, and Shared the part of it that is for shared groups.
	Waiting, Shared message.Tally
	// MayExpire says that one of its messages may have an expiry.
	MayExpire bool
}
