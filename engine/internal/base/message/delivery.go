package message

import (
	"cmp"
	"slices"
)

// Options says how one session receives a message: the QoS, the RETAIN flag and
// one subscription identifier. In a Target they are what the subscription
// grants: a maximum QoS, and Retain As Published.
type Options uint32

const (
	qosMask    Options = 3
	retainFlag Options = 4
	idShift            = 4

	// Stored marks a delivery that the log has queued for the session, which must then say
	// when it leaves. In a grant it holds for the messages that are delivered at QoS 1 or 2.
	Stored Options = 8
	// Expiring delivers nothing, as the whole options of a Target. It tells a dormant
	// session that the log has queued a message for it which will expire.
	Expiring = Stored
	// Passed likewise tells a session that one of its streams has a message which No Local
	// keeps from it.
	Passed = Stored | retainFlag
)

// The notices that Apply gives in a cluster. They too are the whole options of a Target.
const (
	// Lost says that the session may have gone to another node.
	Lost = Stored | (iota+1)<<idShift
	// Asked says that another node wants the session.
	Asked
	// Subscribed has the id of a cursor as its message's Number, and the last message before its subscription as Follows.
	Subscribed
	// Recalled says that another member of one of the session's groups is online.
	Recalled
	// Voided says that a record of the session's has been passed over, since it is another node's.
	Voided
	// Unsent is Voided for the session's message at QoS 0.
	Unsent
	// Unmatched says that no subscription matched the session's message.
	Unmatched
	// Denied is Unmatched for a message that some subscription would have had, but for an access rule.
	Denied
	// Unclaimed says that a message which the session has handed over has no member left to take it.
	Unclaimed
)

// IsNotice reports whether the options deliver nothing.
func (o Options) IsNotice() bool { return o&(Stored|qosMask) == Stored }

// NewOptions packs options. An id of 0 is none.
func NewOptions(qos byte, retain bool, id uint32) Options {
	o := Options(qos) | Options(id)<<idShift
	if retain {
		o |= retainFlag
	}
	return o
}

// QoS returns the quality of service.
func (o Options) QoS() byte { return byte(o & qosMask) }

// Retain returns the RETAIN flag.
func (o Options) Retain() bool { return o&retainFlag != 0 }

// ID returns the subscription identifier, or 0.
func (o Options) ID() uint32 { return uint32(o >> idShift) }

// IsStored reports whether Stored is set.
func (o Options) IsStored() bool { return o&Stored != 0 }

// For turns what a subscription grants into what a message published with the
// given flags is delivered with.
func (o Options) For(qos byte, retain bool) Options {
	qos = min(qos, o.QoS())
	delivered := NewOptions(qos, retain && o.Retain(), o.ID())
	if qos > 0 {
		delivered |= o & Stored
	}
	return delivered
}

// Grants is what several subscriptions of one session grant together: one copy at the
// highest QoS, with every identifier [MQTT-3.3.4-2] [MQTT-3.3.4-4].
type Grants struct {
	Options Options
	MoreIDs []uint32
}

// Add takes in one more subscription.
func (g *Grants) Add(grant Options) {
	id := cmp.Or(g.Options.ID(), grant.ID())
	if next := grant.ID(); next != 0 && next != id && !slices.Contains(g.MoreIDs, next) {
		g.MoreIDs = append(g.MoreIDs, next)
	}
	g.Options = NewOptions(max(g.Options.QoS(), grant.QoS()), g.Options.Retain() || grant.Retain(), id) | (g.Options|grant)&Stored
}

// Via returns what does not fit in the options, or nil.
func (g *Grants) Via() *Via {
	if g.MoreIDs == nil {
		return nil
	}
	return &Via{MoreIDs: g.MoreIDs}
}

// Via holds the rare parts of a delivery, which do not fit in Options. It does
// not change once made.
type Via struct {
	// MoreIDs are the identifiers of further subscriptions that matched.
	MoreIDs []uint32
	// Share is the whole $share filter of the group that chose the session.
	Share string
}

// Group returns the shared filter, or "" for an ordinary delivery. v may be nil.
func (v *Via) Group() string {
	if v == nil {
		return ""
	}
	return v.Share
}

// Target is one session that a message is routed to.
type Target struct {
	// Session is the session's number, which is never reused.
	Session uint64
	// Index finds the session in its shard without a map. Indexes are reused,
	// so the number must be compared.
	Index   uint32
	Options Options
	Via     *Via
}

// ShardTargets is the targets of a message on one shard.
type ShardTargets struct {
	Shard   int
	Targets []Target
}

// Delivery hands a message to some sessions of one shard.
type Delivery struct {
	Message *Message
	// Targets is shared and read-only.
	Targets []Target
	// Except is a session among the targets to leave out, or 0.
	Except uint64
}

// Cost estimates the bytes that the delivery takes up once it is applied.
func (d *Delivery) Cost() int64 { return int64(d.Message.Size() + overhead + 8*len(d.Targets)) }

// keptDeliveries is the longest list that Recycle keeps the room for.
const keptDeliveries = 1 << 16

// Recycle empties a list for reuse, so that it pins no message.
func Recycle(deliveries []Delivery) []Delivery {
	if cap(deliveries) > keptDeliveries {
		return nil
	}
	clear(deliveries)
	return deliveries[:0]
}
