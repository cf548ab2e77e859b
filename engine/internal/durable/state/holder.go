package state

import (
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/index"
)

// What a node asks of a cluster's state, to bring sessions to its shards and to part with them.

// Holder says where a session of a cluster is.
type Holder struct {
	// Session is 0 if there is none.
	Session, Epoch uint64
	// ClientID is empty if it has ended.
	ClientID, User string
	// Owner is zero if it has none.
	Owner Run
	// Here says that a shard of this node has it, perhaps before its adoption has been applied.
	Here bool
	// Freed says that it has no owner because some node has asked for it.
	Freed bool
	// Urgent says that it was online or has a will, so that others wait for its adoption.
	Urgent bool
}

func (s *State) holder(sess *session) Holder {
	h := Holder{Session: sess.header.Number, Epoch: sess.epoch(), ClientID: sess.header.ClientID, User: sess.header.User, Here: sess.seated}
	if owner := s.cluster.owner(sess); owner != nil {
		h.Owner = *owner
	}
	h.Freed, h.Urgent = sess.tenure != nil && sess.tenure.owner == 0, sess.header.OfflineSince == 0 || sess.hasWill
	return h
}

// Holder returns that of a client id.
func (s *State) Holder(clientID string) Holder {
	if s.cluster == nil || s.cluster.named[clientID] == nil {
		return Holder{}
	}
	return s.holder(s.cluster.named[clientID])
}

// Orphans returns up to most of the sessions that have no owner, and that wanted picks.
func (s *State) Orphans(most int, wanted func(*Holder) bool) (found []Holder) {
	if s.cluster == nil {
		return nil
	}
	for sess := range s.cluster.orphans {
		if h := s.holder(sess); sess.isGone() {
			delete(s.cluster.orphans, sess)
		} else if wanted(&h) {
			found = append(found, h)
		}
		if len(found) == most {
			break
		}
	}
	return found
}

// Take seats an orphan, awake, and returns it with the last message that its counts include. It returns nil
// if the session is no longer as the Holder says.
func (s *State) Take(h Holder, seat Seat) (v *record.Snapshot, last uint64) {
	sess := s.sessions[h.Session]
	if sess == nil || sess.seated || sess.lost || sess.isGone() || sess.epoch() != h.Epoch || s.cluster.owner(sess) != nil {
		return nil, 0
	}
	s.Seat(h.Session, seat, true)
	return s.Session(h.Session), s.counters.LastMessage
}

// IsLost reports whether a session has gone to another node, and its shard has yet to call Unseat.
func (s *State) IsLost(number uint64) bool {
	return s.sessions[number] != nil && s.sessions[number].lost
}

// IsElsewhere reports whether a session has no seat here. One that has ended here keeps its seat while it holds anything.
func (s *State) IsElsewhere(number uint64) bool {
	return s.sessions[number] == nil || !s.sessions[number].seated
}

// Unseat says that a shard has let go of a session.
func (s *State) Unseat(number uint64) {
	if sess := s.sessions[number]; sess != nil {
		s.unseat(sess)
		sess.lost = false
		if sess.isEmpty() && !sess.changed { // no record has made it, or a checkpoint has dropped it
			s.forget(sess)
		}
	}
}

func (s *State) unseat(sess *session) {
	s.report(sess)
	sess.seated, sess.awake = false, false
	for _, in := range sess.intervals {
		in.listIfAwake()
	}
}

// Object returns one that has changed since the last checkpoint was written. If there is none such, saved.ReadObject has it.
func (s *State) Object(o record.Object) (_ record.Object, changed bool) {
	key := saved.ObjectKey(o)
	if o, changed = s.changes.objects[key]; !changed {
		o, changed = s.savingObjects[key]
	}
	return o, changed
}

// Reaches returns one of some sessions whose queue a message with a topic would add to, or 0. A shared
// group counts only if all its members are among them.
func (s *State) Reaches(topic []byte, sessions map[uint64]bool) uint64 {
	for _, st := range s.match(topic) {
		for _, in := range st.intervals {
			if in.isOpen() && in.queues() && sessions[in.session.header.Number] {
				return in.session.header.Number
			}
		}
	}
	for _, g := range s.cluster.match(topic) {
		all := true
		for i := 0; all && i < len(g.members); i++ {
			all = sessions[g.members[i].session.header.Number]
		}
		if all {
			return g.members[0].session.header.Number
		}
	}
	return 0
}

// Takers is what the members of a shared group could take.
type Takers struct {
	// Any says that there is one, and Online that one is.
	Any, Online bool
	// Room is how many messages one that is online may be handed, until it has ahead beyond its window.
	Room int64
	// Full stands for the online members if none has room, and for the group's last recall.
	Full uint64
}

// Takers looks at the members of a group that may read a topic, or with none at all of them. It leaves out the
// session that gives, whose last records may have yet to be applied.
func (s *State) Takers(share string, topic []byte, giver uint64, ahead int64) (t Takers) {
	g := s.cluster.groups[share]
	for i := 0; g != nil && i < len(g.members) && t.Room == 0; i++ {
		if m := g.members[i]; m.session.header.Number != giver && (topic == nil || m.mayRead(topic)) {
			if t.Any = true; s.cluster.isOnline(m.session) {
				t.Online, t.Room = true, max(0, int64(m.session.header.Window)+ahead-m.session.load())
				t.Full += uint64(StickyRank(g.recalls, m.session.header.Number))
			}
		}
	}
	return t
}

func (m *member) mayRead(topic []byte) bool {
	for _, source := range m.sources {
		if index.Match(source.Filter, topic) && !index.MatchAny(source.Denied, topic) {
			return true
		}
	}
	return len(m.sources) == 0
}
