package record

import "github.com/weirmq/weir/engine/internal/durable/field"

// The records, and the parts of records, that only a cluster writes.

// RunShift puts a run's number above the count of its sessions, in a session's number.
const RunShift = 40

// Entry says where in a cluster's order a batch comes from. It is zero outside a cluster.
type Entry struct {
	Cluster, Position uint64
	// Node is the random id of the broker that proposed the batch, and Sequence counts its batches. A Node of 0
	// is a batch that only moves the Position.
	Node, Sequence uint64
	// Records is how many follow. Where a crash has cut a batch short, another has the rest.
	Records uint64
}

// Join begins a run: one broker's time in a cluster, from its start until it is fenced. It fences any
// earlier run of the same node.
type Join struct {
	Name string
	// After is the last run so far. If another has begun since, or this broker has one, the record does nothing.
	After uint64
	// Base stands for the data that the cluster begins with. It counts only in its first Join.
	Base uint64
}

// Fence ends a run. Its sessions have no owner from then on, and its later batches are passed over.
type Fence struct{ Run uint64 }

// Lock puts the proposer's run in line for the lock on users, roles, bans and tokens, or takes it out. The first
// in line holds the lock.
type Lock struct{ Wanted bool }

// Step is one of those by which a session comes to another run.
type Step byte

// The steps.
const (
	// Ask changes nothing. It has the owner close the session's connection, and yield.
	Ask Step = iota
	// Yield, from its owner, leaves the session without one.
	Yield
	// Seize does that without the owner.
	Seize
	// Adopt makes the proposer the owner of a session that has none.
	Adopt
)

// Move is a Step for a session. But for Yield, it counts only if the session has had Epoch adoptions.
type Move struct {
	Step           Step
	Session, Epoch uint64
}

// Strategy is how a shared group spreads messages over its online members.
type Strategy byte

const (
	// RoundRobin takes members in turn, passing over those with a full window.
	RoundRobin Strategy = iota
	// Sticky keeps each publisher with one member while that one is online.
	Sticky
	// LeastInflight takes the member with the fewest messages outstanding.
	LeastInflight
)

// Spread is what a Publish says in a cluster, where Apply finds all the recipients.
type Spread struct {
	// InCluster says that the rest counts.
	InCluster bool
	// Fleeting says that the Body has no number, and that its content is not stored.
	Fleeting bool
	// Instant is message.Message.Instant.
	Instant bool
	// Quiet says that it is no drop if nobody gets the message.
	Quiet bool
	// From is 0, or the session for which the proposer acts. If that is not the proposer's, nothing is published.
	From uint64
	// Group, unless empty, is the one shared group that the message is for. Otherwise, if it is Streamed, it is
	// for all that match. Key stands for the publisher under Sticky.
	Group    string
	Strategy Strategy
	Key      uint64
	// Mark has no object, or one that changes with the message.
	Mark Objects
	// Request, unless empty, tells all nodes that a request of the API begins or ceases to wait for its reply.
	Request string
}

// The flags of a Spread, above the two bits of the Strategy.
const (
	spreadFleeting = 4 << iota
	spreadInstant
	spreadQuiet
	spreadGroup
	spreadMark
	spreadRequest
)

// spreadNumberAt is where a KindSpread has its body's number, behind its kind and two bytes of flags.
const spreadNumberAt = 3

// Unnumbered is the Number with which a node proposes a body. The order gives it another.
const Unnumbered = 1

// WantsNumber reports whether a proposed record has a body that is to be stored.
func WantsNumber(head []byte) bool {
	return len(head) > spreadNumberAt && Kind(head[0]) == KindSpread && head[1]&spreadFleeting == 0
}

// AppendNumbered appends such a record, with a number in place of Unnumbered.
func AppendNumbered(dst, head []byte, number uint64) []byte {
	return append(field.AppendNumber(append(dst, head[:spreadNumberAt]...), number), head[spreadNumberAt+1:]...)
}

func (s *Spread) flags() byte {
	return byte(s.Strategy) | field.BitIf(s.Fleeting, spreadFleeting) | field.BitIf(s.Instant, spreadInstant) |
		field.BitIf(s.Quiet, spreadQuiet) | field.BitIf(s.Group != "", spreadGroup) | field.BitIf(len(s.Mark) > 0, spreadMark) |
		field.BitIf(s.Request != "", spreadRequest)
}

func (s *Spread) appendFields(dst []byte) []byte {
	dst = field.AppendNumber(dst, s.From)
	if s.Strategy == Sticky {
		dst = field.AppendNumber(dst, s.Key)
	}
	if s.Group != "" {
		dst = field.AppendText(dst, s.Group)
	}
	if len(s.Mark) > 0 {
		dst = AppendObject(dst, s.Mark[0])
	}
	if s.Request != "" {
		dst = field.AppendText(dst, s.Request)
	}
	return dst
}

func (d *Decoder) readSpread() *Publish {
	flags := d.Byte()
	p := d.readPublish()
	s := &p.Spread
	*s = Spread{
		InCluster: true, Fleeting: flags&spreadFleeting != 0, Instant: flags&spreadInstant != 0, Quiet: flags&spreadQuiet != 0,
		From: d.Number(), Strategy: Strategy(flags & 3),
	}
	if s.Strategy > LeastInflight || p.Body.Number == 0 {
		d.Fail()
	}
	if s.Fleeting {
		p.Body.Number = 0
	}
	if s.Strategy == Sticky {
		s.Key = d.Number()
	}
	if flags&spreadGroup != 0 {
		s.Group = d.Text()
	}
	if flags&spreadMark != 0 {
		s.Mark = Objects{d.Object()}
	}
	if flags&spreadRequest != 0 {
		s.Request = d.Text()
	}
	return p
}

func (e *Entry) appendFields(dst []byte) []byte {
	for _, n := range [...]uint64{e.Cluster, e.Position, e.Node, e.Sequence, e.Records} {
		dst = field.AppendNumber(dst, n)
	}
	return dst
}

func (d *Decoder) entry() Entry {
	e := Entry{d.Number(), d.Number(), d.Number(), d.Number(), d.Number()}
	if e.Cluster == 0 {
		d.Fail()
	}
	return e
}

// Append implements Record.
func (r *Join) Append(dst []byte) []byte {
	return field.AppendNumber(field.AppendNumber(field.AppendText(append(dst, byte(KindJoin)), r.Name), r.After), r.Base)
}

// Append implements Record.
func (r *Fence) Append(dst []byte) []byte {
	return field.AppendNumber(append(dst, byte(KindFence)), r.Run)
}

// Append implements Record.
func (r *Move) Append(dst []byte) []byte {
	return field.AppendNumber(field.AppendNumber(append(dst, byte(KindMove), byte(r.Step)), r.Session), r.Epoch)
}

// Append implements Record.
func (r *Lock) Append(dst []byte) []byte {
	return append(dst, byte(KindLock), field.BitIf(r.Wanted, 1))
}
