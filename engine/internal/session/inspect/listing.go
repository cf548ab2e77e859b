package inspect

// An operator reads a queue a page at a time, while it moves. The stored messages are in the order of
// their numbers, and the log lists them. What only the session can list is its window, and the waiting
// messages that the log has not queued.
//
// Those have no number to go on from, and their positions change. So a Place remembers which message
// was shown last, and where that was. It is nearly always still there; else it is searched for; and if
// it has gone, the listing goes on from the first that is no older.

import (
	"hash/maphash"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/ring"
	"github.com/weirmq/weir/engine/internal/session"
)

// Held is a copy of what a session knows of a message. Any goroutine may read it.
type Held struct {
	// Message is nil if the body is only in the log, or the flight is Released.
	Message       *message.Message
	Number        uint64
	Expires, Size int64
	Group         string
	Options       message.Options
	// ID is 0 unless the message is in the window.
	ID               uint16
	Released, OnWire bool
	// Mark is set if the message is waiting and not stored.
	Mark Mark
}

// Place is how far a listing has come. The zero Place is the start.
type Place struct {
	// Number is that up to which the waiting stored messages have been listed.
	Number uint64
	// ID is that of the last flight, and Mark that of the last waiting message that is not stored.
	ID   uint16
	Mark Mark
}

// Mark finds a message that is not stored again.
type Mark struct {
	// Print tells the message from a later one in the same Slot.
	Print uint64
	// Follows is the number behind which it is listed, and At its time if that is known.
	Follows  uint64
	At       uint32
	Slot     message.Slot
	Position ring.Position
	// Later says that Position is not in the head.
	Later bool
}

var printSeed = maphash.MakeSeed()

func markOf(s *session.Session, slot message.Slot) Mark {
	e := s.Table().At(slot)
	if e.Number != 0 {
		return Mark{Print: e.Number, Follows: e.Number, Slot: slot}
	}
	type identity struct {
		message *message.Message
		at      uint32
	}
	return Mark{Print: maphash.Comparable(printSeed, identity{e.Message, e.Message.At}), Follows: e.Message.Follows, At: e.Message.At, Slot: slot}
}

func isMarked(s *session.Session, ref message.Ref, mark *Mark) bool {
	return ref.Slot == mark.Slot && ref.Slot != 0 && markOf(s, ref.Slot).Print == mark.Print
}

// isOlder reports whether a message surely came before a marked one.
func isOlder(s *session.Session, slot message.Slot, mark *Mark) bool {
	m := markOf(s, slot)
	return m.Follows < mark.Follows || m.At != 0 && m.At < mark.At
}

func held(s *session.Session, ref message.Ref) Held {
	if ref.Slot == 0 {
		return Held{Options: ref.Options}
	}
	table := s.Table()
	e := table.At(ref.Slot)
	return Held{Message: e.Message, Number: e.Number, Expires: table.Expires(ref.Slot), Size: e.Size(), Group: table.Via(ref.Slot).Group(), Options: ref.Options}
}

// List returns what lies beyond a place, up to most of each: the flights, and the waiting messages
// that are not stored. A flight that was listed while it waited is left out.
func List(s *session.Session, from Place, most int) (flights, waiting []Held) {
	waiting, markWaits := Unstored(s, from.Mark, most)
	return listFlights(s, &from, markWaits, most), waiting
}

// Unstored returns up to most of the waiting messages that are not stored, from behind a mark. It
// reports whether the marked one still waits.
func Unstored(s *session.Session, after Mark, most int) (waiting []Held, markWaits bool) {
	queues, mark := slices.Collect(s.Parts), &after
	first, start, found := findMark(s, queues, mark)
	skipping := !found && mark.Slot != 0 && (mark.Later || !mark.Position.Before(s.Head().Start()))
	for i := first; i < len(queues); i++ {
		q := queues[i]
		if i != first {
			start = q.Start()
		}
		for p := start; p != q.End() && q.Waiting() > q.Stored() && len(waiting) < most; p++ {
			ref := q.At(p)
			if ref.Slot == 0 || ref.Options.IsStored() || skipping && isOlder(s, ref.Slot, mark) {
				continue
			}
			h := held(s, ref)
			h.Mark = markOf(s, ref.Slot)
			h.Mark.Position, h.Mark.Later = p, i > 0
			waiting, skipping = append(waiting, h), false
		}
	}
	return waiting, found
}

// findMark returns the place behind a marked message if that still waits, and else the front.
func findMark(s *session.Session, queues []session.Part, mark *Mark) (index int, next ring.Position, found bool) {
	for i, q := range queues {
		if p := mark.Position; uint32(p-q.Start()) < uint32(q.End()-q.Start()) && isMarked(s, q.At(p), mark) {
			return i, p + 1, true
		}
	}
	for i, q := range queues {
		for p := q.Start(); p != q.End() && mark.Slot != 0; p++ {
			if isMarked(s, q.At(p), mark) {
				return i, p + 1, true
			}
		}
	}
	return 0, s.Head().Start(), false
}

func listFlights(s *session.Session, from *Place, markWaits bool, most int) (flights []Held) {
	// Packet ids go round in the order of the window, which places an id that has left it.
	var lastID, marked, i int
	for f := range s.Window() {
		i++
		if f.ID == from.ID {
			lastID = i
		}
		if isMarked(s, f.Ref, &from.Mark) {
			marked = i
		}
	}
	i = 0
	for f := range s.Window() {
		i++
		switch {
		case len(flights) == most:
			return flights
		case i <= max(lastID, marked), lastID == 0 && from.ID != 0 && int16(f.ID-from.ID) < 0:
		case f.Released && (from.Number != 0 || from.Mark.Slot != 0):
		case f.Released:
			flights = append(flights, Held{Options: f.Ref.Options, ID: f.ID, Released: true, OnWire: f.OnWire})
		case wasListed(s, f.Ref, from, markWaits, marked != 0):
		default:
			h := held(s, f.Ref)
			h.ID, h.OnWire = f.ID, f.OnWire
			flights = append(flights, h)
		}
	}
	return flights
}

// wasListed reports whether a message that is now in flight was listed while it waited.
func wasListed(s *session.Session, ref message.Ref, from *Place, markWaits, behindMark bool) bool {
	if number := s.Table().At(ref.Slot).Number; number != 0 && (ref.Options.IsStored() || s.Durable()) {
		return number <= from.Number
	}
	return markWaits || !behindMark && isOlder(s, ref.Slot, &from.Mark)
}
