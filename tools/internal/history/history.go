// Package history holds what the clients of a cluster have sent and seen, and checks that against the
// broker's promises. It does no I/O and reads no clock. A History belongs to whoever fills it.
package history

import (
	"fmt"
	"time"
)

// An Instant is the time since a history began. 0 stands for never.
type Instant = time.Duration

// History is all that has happened to one cluster's clients.
type History struct {
	// Streams has each publisher's messages, in the order sent.
	Streams [][]Publish
	// Wills has one for each CONNECT that carried one. Its CONNACK acknowledges it. None is withdrawn,
	// and all those connections have ended when the history is checked.
	Wills []Publish
	// Inboxes have each subscribed to all of those before any was sent.
	Inboxes []Inbox
	// Accesses are to retained values.
	Accesses   []Access
	Minorities []Minority
	// Noticed has the violations that a client could tell by itself.
	Noticed []Violation
}

// WillStream is the Stream of a Message that is a will.
const WillStream = -1

// A Message names an element of Streams or Wills.
type Message struct{ Stream, Index int }

func (m Message) String() string {
	if m.Stream == WillStream {
		return fmt.Sprint("will ", m.Index)
	}
	return fmt.Sprintf("message %d of stream %d", m.Index, m.Stream)
}

// An Exchange is a request that was first sent at one instant, and that a node has answered with success at another.
type Exchange struct {
	Sent, Answered Instant
	Node           int
}

// Publish is a message's way to the broker.
type Publish struct {
	Exchange
	QoS byte
}

// An Inbox is what has been handed to the application behind a subscription, or behind all members of a shared group.
type Inbox struct {
	Name       string
	QoS        byte
	Shared     bool
	Deliveries []Delivery
}

// A Delivery is a message's arrival from a node.
type Delivery struct {
	Message
	At   Instant
	Node int
}

// An Access writes or reads the retained value of a topic. No value is written twice, and 0 stands for none.
type Access struct {
	Exchange
	Topic  string
	Writes bool
	Value  int
}

// A Minority is a time throughout which a node could not exchange messages with a majority.
type Minority struct {
	Node        int
	From, Until Instant
}

// Kind is a promise that can be broken.
type Kind string

// The kinds, in the words of a report.
const (
	Lost          Kind = "lost"
	Repeated      Kind = "repeated at QoS 2"
	OutOfOrder    Kind = "out of order"
	Corrupt       Kind = "corrupt"
	LostSession   Kind = "lost sessions"
	WillTwice     Kind = "wills sent twice"
	WillNever     Kind = "wills never sent"
	FromMinority  Kind = "acknowledged by a minority"
	StaleRetained Kind = "topics with stale values"
	BadPacket     Kind = "unexpected packets"
)

// Kinds has them all.
var Kinds = []Kind{Lost, Repeated, OutOfOrder, Corrupt, LostSession, WillTwice, WillNever, FromMinority, StaleRetained, BadPacket}

// A Violation is one broken promise.
type Violation struct {
	Kind   Kind
	Detail string
}

func (v Violation) String() string { return string(v.Kind) + ": " + v.Detail }

func violation(kind Kind, format string, args ...any) Violation {
	return Violation{kind, fmt.Sprintf(format, args...)}
}
