package session

// A message must come back after a crash under the packet id that it was sent under, and
// logging each id would cost more than sending. So ids follow the logged queue one by one, and
// recovery derives them. Where it could not (at QoS 2, for a retained value, behind a drop that
// is not logged yet) the message is staged: it enters the window with its id, and leaves only
// once the Progress that names the id is durable.
//
// Send first writes the window's messages that this connection has not had, then takes from
// the queue until something stops it, and says what did.

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
)

const (
	// maxStaged bounds the messages that wait in the window for one sync, and
	// maxStagedBytes those among them at QoS 0, whose bodies are not on disk.
	maxStaged      = 4096
	maxStagedBytes = 64 << 10
	// stagedGrace is how long, in milliseconds, a staged message outlives its expiry:
	// it could have left in time, but for the sync.
	stagedGrace = 1000
)

// Stop is why Send has stopped.
type Stop uint8

const (
	// Drained means that nothing waits.
	Drained Stop = iota
	// WindowFull means that the client must acknowledge something first.
	WindowFull
	// OutputFull means that the output must be written before Send goes on.
	OutputFull
	// NeedsBodies means that the slots which Wanted names must be loaded.
	NeedsBodies
	// NeedsPage means that the rest of the queue is in its backlog: see NextPage.
	NeedsPage
	// NeedsLog means that messages are staged: they have packet ids that recovery
	// could not derive. The session's Progress must be durable before Send is
	// called again.
	NeedsLog
	// TurnOver means that Send must be called again in the next turn.
	TurnOver
)

// Send adds to o what the connection can take: resends first, then the queue,
// with each subscription's retained values at their place in it.
func (s *Session) Send(o *message.Output) Stop {
	if s.window.unsent > 0 {
		if stop := s.resend(o); stop != Drained {
			return stop
		}
	}
	s.env.stagedBytes = 0
	stop := s.sendQueue(o)
	if s.window.unsent > 0 {
		// With only QoS 0 staged there may be no progress, but there must be a commit.
		s.journal.Diverged, s.journal.Changed = false, true
		return NeedsLog
	}
	if s.window.open == 0 {
		s.window.flights.Trim()
		s.access.checksWindow = false
	}
	return stop
}

// resend writes the flights that are not on this connection's wire.
func (s *Session) resend(o *message.Output) Stop {
	w, table := &s.window, s.env.Table
	defer w.trim()
	// No message passes a drop that is not logged: see mustStage.
	unloggedDrop := false
	for p := w.flights.Head(); w.unsent > 0; p++ {
		if p == w.flights.Tail() { // what is left has been withdrawn
			return NeedsLog
		}
		f := w.flights.At(p)
		if !f.is(flightLive) || f.is(flightOnWire) {
			continue
		}
		e := table.At(f.ref.Slot)
		switch {
		case f.is(flightReleased) && unloggedDrop:
		case f.is(flightReleased):
			w.putOnWire(f)
			o.Pubrel(f.id)
		case f.is(flightPresumed) && table.Expired(f.ref.Slot, s.env.Now),
			!f.is(flightSent) && (e.Lost() || table.Expired(f.ref.Slot, s.env.Now-stagedGrace)):
			s.lose(f.ref, s.lostFor(f.ref.Slot))
			s.finish(f)
			unloggedDrop = unloggedDrop || s.durable && f.id != 0
		case e.Lost():
			s.withdraw(f, drop.StoreDamaged, o)
			unloggedDrop = s.durable
		case e.Message != nil && s.access.checksWindow && !s.policy.CanRead(e.Message.Topic()):
			s.withdraw(f, drop.ACL, o)
			unloggedDrop = unloggedDrop || s.durable && f.id != 0
		case unloggedDrop:
			return NeedsLog
		case f.id != 0 && w.onWire >= w.limit: // [MQTT-3.3.4-9]
			return WindowFull
		case o.Full():
			return OutputFull
		case e.Message == nil:
			return NeedsBodies
		case !o.Publish(e, f.ref, f.id, f.is(flightSent)): // [MQTT-3.1.2-25]
			s.lose(f.ref, drop.ClientMaxPacketSize)
			s.finish(f)
		case f.id == 0:
			s.finish(f)
		default:
			w.putOnWire(f)
		}
	}
	s.journal.Diverged = s.journal.Diverged || unloggedDrop
	return Drained
}

func (s *Session) sendQueue(o *message.Output) Stop {
	q := &s.queue
	if s.backlog != nil {
		s.cutFront()
		if s.Cutting() {
			return NeedsPage
		}
	}
	for {
		if len(s.replays()) > 0 && s.replayDue() {
			if stop := s.sendReplay(o); stop != Drained {
				return stop
			}
			continue
		}
		if q.refs.Len() == 0 {
			if s.backlog != nil {
				return NeedsPage
			}
			return Drained
		}
		ref := *q.refs.Front()
		e := s.env.Table.At(ref.Slot)
		switch {
		case e.Lost():
			s.remove(q, q.refs.Head(), s.lostFor(ref.Slot))
			continue
		case !s.mustCheckHead():
			if e.Popular() && s.sendStretch(ref, o) {
				continue
			}
		case e.Message == nil:
			return NeedsBodies
		case !s.policy.CanRead(e.Message.Topic()):
			s.remove(q, q.refs.Head(), drop.ACL)
			continue
		}
		if !e.Plain() && s.env.Table.Expired(ref.Slot, s.env.Now) {
			s.remove(q, q.refs.Head(), drop.MessageExpired)
			continue
		}
		stage := s.mustStage(ref)
		if stop := s.obstacle(ref, e, stage, o); stop != Drained {
			return stop
		}
		s.noteFirstLeft(ref, e)
		s.unlink(q, q.refs.Head(), ref, e)
		s.launch(ref, e, stage, o)
	}
}

// sendStretch does for many messages at once what sendQueue does for one, where
// they need nothing but a shared encoding. It reports whether it sent any.
func (s *Session) sendStretch(head message.Ref, o *message.Output) bool {
	q, w := &s.queue, &s.window
	if len(s.replays()) > 0 || q.topics != nil || s.mustStage(head) {
		return false
	}
	refs, acknowledged := q.refs.Span(q.refs.Head()), head.Options.QoS() > 0
	if acknowledged {
		refs = refs[:max(0, min(len(refs), int(w.limit-w.open), int(w.freeIDs)))]
	}
	n, size, last := o.Stretch(refs, w.lastID+1)
	if n == 0 {
		return false
	}
	refs = refs[:n]
	if acknowledged {
		s.addSent(refs)
	} else {
		s.env.Table.ReleaseAll(refs)
	}
	if head.Options.IsStored() {
		s.journal.Left(last, message.Tally{Messages: int64(n), Bytes: size})
		q.stored, q.storedBytes = q.stored-int32(n), q.storedBytes-size
	} else if !acknowledged {
		s.countQoS0(q, -n, -size)
	}
	q.refs.Skip(n)
	q.trim()
	q.waiting -= int32(n)
	q.bytes -= size
	s.env.Waiting -= int64(n)
	s.env.WaitingBytes -= size
	return true
}

// mustStage reports whether the message may leave only after a sync. A QoS 2
// message must never come back under another id. A QoS 1 message needs no
// record as long as ids follow the logged queue, one by one. No message, even at
// QoS 0, passes a drop that is not logged: a crash would bring the dropped one
// back, behind it.
func (s *Session) mustStage(ref message.Ref) bool {
	return s.durable && (s.window.unsent > 0 || ref.Options.QoS() == 2 || s.journal.Diverged)
}

// obstacle returns what keeps a message from leaving, or Drained.
func (s *Session) obstacle(ref message.Ref, e *message.Entry, stage bool, o *message.Output) Stop {
	w := &s.window
	switch {
	case ref.Options.QoS() > 0 && w.open >= w.limit:
		return WindowFull
	case stage:
		if ref.Options.QoS() == 0 {
			s.env.stagedBytes += e.Size()
		}
		if w.unsent >= maxStaged || w.unsent > 0 && s.env.stagedBytes > maxStagedBytes {
			return NeedsLog
		}
	case o.Full():
		return OutputFull
	case e.Message == nil:
		return NeedsBodies
	}
	return Drained
}

// launch writes or stages a message that has left the queue.
func (s *Session) launch(ref message.Ref, e *message.Entry, stage bool, o *message.Output) {
	var id uint16
	if ref.Options.QoS() > 0 {
		id = s.window.nextID()
	}
	switch {
	case stage:
		s.add(ref, id, 0)
	case !o.Publish(e, ref, id, false): // [MQTT-3.1.2-25]
		s.discard(ref, drop.ClientMaxPacketSize)
	case id == 0:
		s.env.Table.Release(ref.Slot)
	default:
		s.add(ref, id, flightOnWire|flightSent)
	}
}

// Wanted appends the slots whose bodies Send or HandOver will need next and
// which are on disk, up to about budget bytes. It returns what it used of that.
func (s *Session) Wanted(slots []message.Slot, budget int64) ([]message.Slot, int64) {
	// Reading far past the window would only push other bodies out of memory.
	ahead, used := max(2*s.window.limit, 256), int64(0)
	want := func(slot message.Slot) bool {
		if e := s.env.Table.At(slot); e.Message == nil && !e.Lost() {
			slots = append(slots, slot)
			used += e.Size()
		}
		ahead--
		return ahead > 0 && used < budget
	}
	w := &s.window
	for p := w.flights.Head(); (s.online || s.ended) && p != w.flights.Tail(); p++ {
		if f := w.flights.At(p); f.is(flightLive) && !f.is(flightReleased) && (s.ended || !f.is(flightOnWire)) && !want(f.ref.Slot) {
			return slots, used
		}
	}
	if !s.online {
		for _, ref := range s.sharedToHandOver() {
			if !want(ref.Slot) {
				break
			}
		}
		return slots, used
	}
	if len(s.replays()) > 0 {
		for _, value := range s.replays()[0].batch {
			if !want(value.ref.Slot) {
				return slots, used
			}
		}
	}
	for _, ref := range s.queue.all() {
		if !want(ref.Slot) {
			break
		}
	}
	return slots, used
}
