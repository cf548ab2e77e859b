package session

// A session with a backlog asks for pages of it, one at a time. Most go to the end of the head: for
// a client that is catching up, or for a cap that must drop the oldest messages.
//
// A session that is offline also makes passes over its backlog, to drop what has expired and to hand
// shared groups' messages to other members. For those the head is given up, and holds one slice of the
// queue after another.

import (
	"cmp"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
)

const (
	// mostPage is the most messages that a page is asked for.
	mostPage = 2048
	// expiryLook is how many messages that stay end a pass for expiry. Those behind them are dropped
	// when they come nearer to the front, and their bodies leave the disk meanwhile. Under a cap
	// on its size the whole queue is looked at, since they would take the room of others.
	expiryLook = 1024
)

// Purpose is what a page is for.
type Purpose uint8

const (
	noPage Purpose = iota
	// ForHead goes on from the end of the head.
	ForHead
	// ForExpiry is the next of a pass for expired messages.
	ForExpiry
	// ForGroups is the next of a pass for HandOver. It needs only the messages that another member could take.
	ForGroups
)

// passes is how far an offline session has come in its passes.
type passes struct {
	// sliced says that the head has only a part of the queue, that numbered above before.
	sliced bool
	before uint64

	// expireAgain says that something has expired since the pass began, perhaps behind it.
	expiring, expireAgain bool
	expiredThrough        uint64
	unexpired             int
	// whole says that this pass for expiry goes to the end of the queue, and wholeNext that the next will.
	whole, wholeNext bool

	// handing says that HandOver waits for a page. It has offered all up to handedThrough, and the
	// slice in the head, if that is its own, reaches handingThrough.
	handing                       bool
	handedThrough, handingThrough uint64
}

func (p *passes) beginExpiry() {
	p.expiring, p.expireAgain, p.expiredThrough, p.unexpired = true, false, 0, 0
	p.whole, p.wholeNext = p.wholeNext, false
}

// ExpireWhole has the next Expire look at all of a backlog.
func (s *Session) ExpireWhole() {
	if s.backlog != nil {
		s.backlog.wholeNext = true
	}
}

// PageRequest asks for the first messages that the log has queued in a range of numbers.
type PageRequest struct {
	After, Through uint64
	Most           int
	Purpose        Purpose
	// Topics says that the messages must come with their bodies and their TopicKey.
	Topics bool
	// Unsure says that the page must be read only after the session's Progress has been applied,
	// and must be given to Fill only after the deliveries of all that had been applied by then.
	Unsure bool

	backlog *backlog
	epoch   uint32
}

// WantsPage reports whether NextPage would return one.
func (s *Session) WantsPage() bool { return s.backlog != nil && s.purpose() != noPage }

func (s *Session) pageLength() int32 {
	return min(mostPage, cmp.Or(s.env.Drain, mostPage), max(1, s.headLength()))
}

func (s *Session) purpose() Purpose {
	switch b := s.backlog; {
	case b.start.holdsCaps(), s.HoldsAll(), s.Cutting():
		return ForHead
	case s.online && s.queue.stored <= s.pageLength()/2:
		return ForHead
	case s.online:
	case b.expiring:
		return ForExpiry
	case b.handing:
		return ForGroups
	}
	return noPage
}

// NextPage returns the page to read, if any. A request of which Fill does not hear does no harm.
func (s *Session) NextPage() (request PageRequest, ok bool) {
	if !s.WantsPage() {
		return request, false
	}
	purpose := s.purpose()
	if purpose != ForHead || s.backlog.sliced {
		s.unload()
	}
	b := s.backlog
	if b == nil {
		return request, false
	}
	if s.HoldsAll() && b.wholeThrough == 0 {
		b.wholeThrough = b.through
	}
	request = PageRequest{
		After: b.after, Through: b.through, Most: int(min(mostPage, s.env.Head)), Purpose: purpose,
		Topics: s.HoldsAll(), Unsure: b.unsure, backlog: b, epoch: b.epoch,
	}
	switch {
	case purpose == ForExpiry:
		request.After = b.expiredThrough
	case purpose == ForGroups:
		request.After = b.handedThrough
	case b.owed == 0 && b.start == nil:
		request.Most = int(s.pageLength())
	}
	b.unsure = false
	return request, true
}

// Awaits reports whether the session can still use the answer to a request.
func (s *Session) Awaits(request *PageRequest) bool {
	return s.backlog == request.backlog && s.backlog.epoch == request.epoch && (request.Purpose == ForHead || !s.online) &&
		(request.Topics || !s.HoldsAll())
}

// Fill takes the answer to a request that the session Awaits: its messages up to a number. It takes
// over one reference to each, and returns when the first of those that stay expires, or 0.
func (s *Session) Fill(request *PageRequest, refs []message.Ref, through uint64) (expires int64) {
	b, q, table := s.backlog, &s.queue, s.env.Table
	if request.Purpose != ForHead {
		b.sliced, b.before, b.handingThrough = true, request.After, 0
	}
	for _, ref := range refs {
		e := table.At(ref.Slot)
		if !b.sliced {
			s.bringForward(e.Number - 1)
		}
		s.countStored(message.One(e.Size()).Times(-1), !e.Plain() && table.Via(ref.Slot).Group() != "")
		switch at := table.Expires(ref.Slot); {
		case b.start != nil && s.presumeSent(ref):
		case at != 0 && at < s.env.Now:
			if b.owed > 0 { // which those before it pay first
				s.cutFront()
				b.pay(e)
			}
			s.refuse(ref, drop.MessageExpired)
		default:
			if at != 0 && (expires == 0 || at < expires) {
				expires = at
			}
			s.pushRead(ref)
		}
	}
	if b.start != nil {
		s.endSifting()
	}
	switch finished := through >= b.through; {
	case request.Purpose == ForExpiry:
		b.expiredThrough, b.unexpired = through, b.unexpired+int(q.stored)
		b.expiring = through < request.Through && (b.unexpired < expiryLook || b.whole || s.caps.BindSize())
		if !b.expiring && b.expireAgain {
			b.beginExpiry()
		}
		s.unload()
	case request.Purpose == ForGroups:
		b.handing, b.handingThrough = false, through
	case finished:
		s.endBacklog()
	default:
		b.after = through
		s.bringForward(through)
		s.cutFront()
		if s.HoldsAll() && b.wasWhole() && !b.overCaps {
			s.cutHead()
		}
	}
	if s.policy != nil { // they may have been queued under another
		q.unchecked, s.access.checksQueue = q.refs.Tail(), true
	}
	s.tidy()
	if request.Purpose == ForHead { // others may have begun to drain, and left it a smaller share
		q.refs.Shrink(max(q.refs.Len(), request.Most))
		s.window.flights.Shrink(int(s.window.limit))
	}
	if s.backlog == nil || s.backlog.start == nil && !s.WantsPage() {
		s.spill()
	}
	if s.backlog != nil { // which may be a new one
		s.backlog.overCaps = b.overCaps
	}
	return expires
}

// pushRead adds to the head a message that has been in the backlog. Under HoldsAll, or while a start
// is sifting, it repeats the drops whose records a crash may have lost, or that other caps call for. Under
// drop-newest or a list of topics it cannot tell which those were, and keeps all.
func (s *Session) pushRead(ref message.Ref) {
	b, c, e := s.backlog, s.caps, s.env.Table.At(ref.Slot)
	if !s.HoldsAll() && (b.start == nil || !b.start.sifting) {
		s.pushSettled(ref, false)
		return
	}
	if !c.DropNewest && e.Size() > c.MaxBytes {
		s.refuse(ref, drop.SessionMaxBytes)
		return
	}
	latest := e.Message != nil && c.KeepsLatest(e.Message.Topic())
	if latest {
		s.supersede(s.env.Table.Topic(ref.Slot))
	}
	s.pushSettled(ref, latest)
	if !b.overCaps && !s.HoldsAll() { // or a later message may yet make room
		s.cutHead()
	}
}
