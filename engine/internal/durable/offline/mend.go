// The log before a checkpoint is kept only where it has live bodies, but that part may still have
// the records from which a damaged value of the checkpoint was made. They are applied again, to the
// sessions that need them, before the tail.

package offline

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
)

// mending is what a damaged checkpoint lacks, and what the older records give back.
type mending struct {
	// placed says that the checkpoint tells where its tail begins. Until that has been found by the
	// numbers of the commits, the replay is seeking.
	placed, seeking bool
	// These have the sessions whose values may be lost, in three tables.
	lostHeaders, lostSubscriptions, lostWills map[uint64]bool
	// lostValues has the numbers of the retained values whose own entries are damaged.
	lostValues map[uint64]bool
	// since has, for the subscriptions that were made again, the last message before their records.
	since     map[subscriptionKey]uint64
	lastOlder uint64
	wills     map[uint64]*record.Will
}

type subscriptionKey struct {
	session uint64
	filter  string
}

func (s *survey) beginMending(unusable []*saved.ValueError) {
	m := &s.mending
	m.lostHeaders, m.lostSubscriptions, m.lostWills = make(map[uint64]bool), make(map[uint64]bool), make(map[uint64]bool)
	m.lostValues, m.since, m.wills = make(map[uint64]bool), make(map[subscriptionKey]uint64), make(map[uint64]*record.Will)
	m.seeking = s.file != nil && s.recovery.From.Salt == 0
	m.placed = !m.seeking || s.State.Counters().LastBatch != 0
	for _, value := range unusable {
		if !s.flawed[value.Table] && len(s.flaws) == 0 {
			s.flaws, s.flawed[value.Table] = append(s.flaws, value.Error()), true
		}
		switch known := s.Sessions[value.Key]; {
		case value.Table == checkpoint.Retained:
			m.lostValues[value.Key] = true
		case value.Table != checkpoint.Sessions && value.Table != checkpoint.Subscriptions:
		case s.flawed[checkpoint.Sessions] && (known == nil || known.ClientID == ""):
			m.lostHeaders[value.Key] = true
			s.Session(value.Key).Defined = false
		}
	}
	if s.flawed[checkpoint.Meta] {
		s.restoreCounters()
	}
	if !s.flawed[checkpoint.Subscriptions] && !s.flawed[checkpoint.Wills] {
		return
	}
	for _, number := range s.State.Sessions() {
		sess := s.State.Session(number)
		if sess == nil {
			continue
		}
		m.lostSubscriptions[number] = s.flawed[checkpoint.Subscriptions] && len(sess.Subscriptions)+len(s.State.Intervals(number)) == 0
		m.lostWills[number] = sess.Header.KeepsWill && saved.ReadWill(s.checkpoint(), number) == nil
	}
}

// restoreCounters raises them to what the other tables show.
func (s *survey) restoreCounters() {
	mark := record.Mark{Format: record.Format, LastSession: s.LastSession}
	s.checkpoint().Scan(checkpoint.Catalog, checkpoint.Key{}, func(key checkpoint.Key, _ []byte, _ bool) bool {
		mark.LastMessage = key.Major
		return true
	})
	for _, number := range s.State.Sessions() {
		if gone := s.State.Gone(number, ""); len(gone) > 0 {
			mark.LastMessage = max(mark.LastMessage, gone[len(gone)-1].Through)
		}
	}
	s.Note(&mark)
	_ = s.apply(&mark) // it decodes
}

// beginsTail reports whether a record is the first that the checkpoint does not have.
func (s *survey) beginsTail(r record.Record) bool {
	commit, ok := r.(*record.Commit)
	last := s.State.Counters().LastBatch
	if !ok || commit.ID <= last {
		return false
	}
	if commit.ID > last+1 {
		s.NoteHole()
	}
	s.seeking = false
	return true
}

// mend takes a record from before the checkpoint.
func (s *survey) mend(r record.Record) error {
	switch r := r.(type) {
	case *record.Mark:
		s.lastOlder = max(s.lastOlder, r.LastMessage)
	case *record.Publish:
		s.lastOlder = max(s.lastOlder, r.Body.Number)
		delete(s.wills, r.WillOf)
		if s.lostHeaders[r.WillOf] {
			return s.apply(&record.Publish{WillOf: r.WillOf})
		}
	case record.Objects:
		s.noteOlderObjects(r)
	case *record.Session:
		if s.lostWills[r.Number] && !r.KeepsWill {
			s.wills[r.Number] = r.Will
		}
		if s.lostHeaders[r.Number] {
			s.Define(r)
			return s.apply(r)
		}
	case *record.End:
		if s.lostHeaders[r.Session] {
			s.Note(r)
			return s.apply(r)
		}
	case *record.Progress:
		if s.lostHeaders[r.Session] {
			return s.apply(freeingIDs(r))
		}
	case *record.Subscribe:
		if key := (subscriptionKey{r.Session, r.Filter}); s.lostSubscriptions[r.Session] {
			if _, again := s.since[key]; !again {
				s.since[key] = s.lastOlder
			}
			return s.apply(r)
		}
	case *record.Unsubscribe:
		if s.lostSubscriptions[r.Session] {
			delete(s.since, subscriptionKey{r.Session, r.Filter})
			return s.apply(r)
		}
	}
	return nil
}

// standInForSessions keeps for the tail the sessions that no older record has named.
func (s *survey) standInForSessions() error {
	for _, number := range slices.Sorted(maps.Keys(s.lostHeaders)) {
		if h := s.Sessions[number]; !h.Defined {
			h.StandsIn = true
			if err := s.apply(standIn(number)); err != nil {
				return err
			}
		}
	}
	return nil
}

// willOf returns a session's will, and reports whether it had one that is lost.
func (s *survey) willOf(header *record.Session) (_ *record.Will, lost bool) {
	if !header.KeepsWill {
		return header.Will, false
	}
	will := saved.ReadWill(s.checkpoint(), header.Number)
	if will == nil {
		will = s.wills[header.Number]
	}
	return will, will == nil
}
