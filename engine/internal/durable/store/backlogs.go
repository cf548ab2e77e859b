package store

// A consumer that stays away must not stop the traffic of the others. So from four fifths of the
// store's room, a message is refused if it would add to a backlog that is over five times what is
// left below 95%. One dead consumer then stops at about 80%. Many equal ones share all but the last
// twentieth, which stays for sessions that keep up.

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/base/drop"
)

const (
	overgrownFactor = 5
	// storedOverhead is about what a message takes on the disk beyond its size.
	storedOverhead = 32
	// A session that is online keeps up, if it has no more than the room over keptUpShare or mostKeptUp.
	keptUpShare = 16
	mostKeptUp  = 16 << 20
	// A tiny store allows up to twice its share, since a burst and the lag of its progress can take leastKeptUp.
	leastKeptUp = 1 << 20
	// judgeSteps divides the room into the steps at which the backlogs are looked at.
	judgeSteps = 256
	// judgedAtOnce is how many sessions are looked at under one hold of the lock. More than that are
	// judged only by the keeper, and for no more than one part in judgingShare of the time.
	judgedAtOnce = 4096
	judgingShare = 8
)

// Overgrown is the sessions whose backlogs may not grow. It does not change once made.
type Overgrown struct {
	Sessions map[uint64]bool
	// Bound is the one that is near.
	Bound drop.Reason
}

// Len returns the number of sessions. o may be nil.
func (o *Overgrown) Len() int {
	if o == nil {
		return 0
	}
	return len(o.Sessions)
}

// Has reports whether a session is among them. o may be nil.
func (o *Overgrown) Has(session uint64) bool { return o != nil && o.Sessions[session] }

type overgrown struct {
	current atomic.Pointer[Overgrown]
	// judgedAt is the bytes in use when that was made. It is under the store's lock.
	judgedAt int64
	// judgeFrom is the keeper's own.
	judgeFrom time.Time
}

// Overgrown returns nil while there are none.
func (s *Store) Overgrown() *Overgrown { return s.overgrown.current.Load() }

// judgeGrowth follows each commit. The caller holds the lock.
func (s *Store) judgeGrowth() {
	if s.state.Len() <= judgedAtOnce {
		s.judge(false)
	} else if used, room, _ := s.Room(); used-s.space.reclaimable.Load() >= max(room/5*4, s.overgrown.judgedAt+room/judgeSteps) && !s.space.shed {
		s.keeper.wake()
	}
}

// judgeBacklogs is judge for the keeper.
func (s *Store) judgeBacklogs(always bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if start := time.Now(); s.state.Len() <= judgedAtOnce {
		s.judge(always)
	} else if !start.Before(s.overgrown.judgeFrom) {
		s.judge(always)
		s.overgrown.judgeFrom = start.Add(judgingShare * time.Since(start))
	}
}

// judge works out which backlogs are overgrown, if the store has grown by a step or always is set.
// The caller holds the lock, which is let go after every judgedAtOnce sessions.
func (s *Store) judge(always bool) {
	o := &s.overgrown
	used, room, bound := s.Room()
	used -= s.space.reclaimable.Load()
	switch {
	case s.space.shed || used < room/5*4:
		if o.current.Load() != nil {
			o.current.Store(nil)
		}
		o.judgedAt = 0
		return
	case !always && used < o.judgedAt+room/judgeSteps:
		return
	}
	most, keptUp := overgrownFactor*(room/20*19-used), max(min(room/keptUpShare, mostKeptUp), min(2*room/keptUpShare, leastKeptUp))
	found := &Overgrown{make(map[uint64]bool), bound}
	looked := 0
	for b := range s.state.Backlogs() {
		looked++
		if looked > judgedAtOnce {
			s.mu.Unlock()
			runtime.Gosched()
			s.mu.Lock()
			looked = 1
		}
		if bytes := b.Bytes + storedOverhead*b.Messages; b.Messages > 0 && bytes > most && (!b.Online || bytes > keptUp) {
			found.Sessions[b.Session] = true
		}
	}
	if len(found.Sessions) == 0 {
		found = nil
	}
	o.judgedAt = used
	o.current.Store(found)
}

// Refusing returns the bound that has no room for some durable messages, or drop.None.
func (s *Store) Refusing() drop.Reason {
	reason := s.Admit(1)
	if overgrown := s.Overgrown(); reason == drop.None && overgrown != nil {
		return overgrown.Bound
	}
	return reason
}
