package store

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/durable/log"
)

const (
	largestSegment  = 4 << 20
	smallestSegment = 64 << 10
	// slackSegments is how much dead data never calls for a compaction.
	slackSegments = 4
	// clusterCopies is how often a cluster's node writes a record: to etcd's log and database, and to the store.
	clusterCopies = 3
)

// Space bounds the log on disk. In the limits, 0 is none.
type Space struct {
	MaxBytes int64
	// Shed frees space at MaxBytes by dropping offline sessions' messages.
	Shed    bool
	MinFree int64
	// Free returns the bytes that the disk still has for the log.
	Free func() (int64, error)
}

// SegmentSize returns a size at which compaction, which needs room for a
// segment, works within the limits.
func (s Space) SegmentSize() int {
	size := min(largestSegment, cmp.Or(s.MaxBytes, math.MaxInt64)/32, cmp.Or(s.MinFree, math.MaxInt64)/4)
	return int(max(size, smallestSegment))
}

// space is what the store last found out about its room.
type space struct {
	maxBytes, minFree, segment int64
	shed                       bool
	askFree                    func() (int64, error)
	// measuring keeps an older measurement from replacing a newer one.
	measuring sync.Mutex
	size      atomic.Int64
	free      atomic.Int64
	// stalledAt is the size at which compaction last failed to shrink the log, or 0.
	stalledAt atomic.Int64
	// reclaimable is the dead bytes that the last sweep has found worth reclaiming.
	reclaimable atomic.Int64
	// owed is the wills, filters and topics that the next checkpoint will write a second time.
	owed atomic.Int64
	// saving is those that the checkpoint under way is writing.
	saving atomic.Int64
	// peers and peersSpare are from SetPeers.
	peers, peersSpare atomic.Int64
	// obstacle is why a checkpoint waits, for room or for a descriptor, or nil.
	obstacle atomic.Pointer[error]
}

func (s *space) cannotSave() bool { return s.obstacle.Load() != nil }

// unowed returns the free bytes that the next checkpoint will leave.
func (s *space) unowed() int64 { return s.free.Load() - s.owed.Load() }

func (s *space) init(limits Space) {
	s.maxBytes, s.minFree, s.segment = cmp.Or(limits.MaxBytes, math.MaxInt64), limits.MinFree, int64(limits.SegmentSize())
	s.shed, s.askFree = limits.Shed, limits.Free
	s.free.Store(math.MaxInt64)
}

// nearSizeLimit reports that the log is close enough to its cap to make room.
func (s *space) nearSizeLimit() bool { return s.size.Load() > s.maxBytes-s.maxBytes/8 }

// lowDisk reports that the disk is close enough to minFree to make room.
func (s *space) lowDisk() bool {
	return s.free.Load()-s.minFree < max(slackSegments*s.segment, s.size.Load()/8)
}

// mustMakeRoom reports that publishers will soon wait for compaction.
func (s *space) mustMakeRoom() bool {
	return s.nearSizeLimit() || s.minFree > 0 && s.free.Load()-s.minFree < slackSegments*s.segment
}

// isAtBound reports that the log is at its cap, or within a segment of minFree, with so many bytes more.
func (s *space) isAtBound(more int64) bool {
	return s.size.Load()+more > s.maxBytes || s.minFree > 0 && s.free.Load()-more-s.segment < s.minFree
}

func (s *space) isShort() bool { return s.nearSizeLimit() || s.lowDisk() }

// compactionStalled reports that compaction cannot shrink the log. That verdict lapses once
// the log has grown by a segment, since what was added may be dead already.
func (s *space) compactionStalled() bool {
	at := s.stalledAt.Load()
	return at != 0 && s.size.Load() < at+s.segment
}

func (s *space) noteStall(size int64) { s.stalledAt.Store(max(1, size)) }

func (s *Store) measure() {
	s.space.measuring.Lock()
	defer s.space.measuring.Unlock()
	s.space.size.Store(s.disk.Size() + s.checkpoints.Size())
	if s.space.askFree != nil {
		// A disk that cannot say keeps its last figure; a real lack fails a write.
		if free, err := s.space.askFree(); err == nil {
			s.space.free.Store(free)
		}
	}
	if s.space.mustMakeRoom() && !s.space.compactionStalled() {
		s.keeper.wake()
	}
}

// Size returns the bytes of the log and the checkpoint on disk.
func (s *Store) Size() int64 { return s.space.size.Load() }

// Room returns the size of the log, the size at which messages will be refused, and the
// reason that they will be refused for.
func (s *Store) Room() (used, room int64, bound drop.Reason) {
	used = s.Size()
	if left := s.Free() - s.space.minFree; left < s.space.maxBytes-used {
		return used, used + max(0, left), drop.StoreMinFree
	}
	return used, s.space.maxBytes, drop.StoreMaxBytes
}

// Admit returns why a new durable message of this size must be refused, or
// drop.None.
func (s *Store) Admit(size int) drop.Reason {
	need := s.log.Pending() + int64(size)
	switch {
	case s.space.minFree > 0 && s.space.free.Load()-need < s.space.minFree, s.isStuck():
		return drop.StoreMinFree
	case int64(size) > s.space.maxBytes, (s.space.compactionStalled() || s.space.cannotSave()) && s.space.size.Load()+need > s.space.maxBytes:
		return drop.StoreMaxBytes
	}
	return drop.None
}

// AdmitToReserve is Admit for a will, or for a copy that replaces a stored message. They
// may pass the cap, and use half of the space that is kept free.
//
// A cluster's node needs no reserve while the others have room to go on without it. It must store whatever they take
// in any case, and what it holds back is lost to all of them.
func (s *Store) AdmitToReserve(size int) drop.Reason {
	need, space := s.log.Pending()+int64(size), &s.space
	if peers := space.peers.Load(); peers > 0 { // each may have as much on its way, unseen
		need *= (peers + 1) * clusterCopies
	}
	if space.minFree > 0 && space.unowed()-need < space.minFree/2 && need >= space.peersSpare.Load() {
		return drop.StoreMinFree
	}
	return drop.None
}

// Spare returns the bytes that the disk has beyond those that are kept free.
func (s *Store) Spare() int64 {
	return max(0, s.space.unowed()-s.log.Pending()-s.space.minFree)
}

// SetPeers tells a cluster's node how many others there are, and the Spare that enough of them for a majority have.
func (s *Store) SetPeers(count int, spare int64) {
	s.space.peers.Store(int64(count))
	s.space.peersSpare.Store(spare)
}

// isStuck reports that no more may gather without a checkpoint, and that none can be written.
func (s *Store) isStuck() bool { return s.space.cannotSave() && s.farBehind.Load() }

// IsBehind reports that publishers must wait: for the committer, for a checkpoint, or for
// compaction to bring the log within its bounds. All of those go on without their input.
func (s *Store) IsBehind() bool {
	pending := s.log.Pending()
	if s.space.cannotSave() { // the keeper can do nothing for them
		return pending > s.mostPending()
	}
	return pending > s.mostPending() || s.farBehind.Load() ||
		s.space.isAtBound(pending) && !s.space.compactionStalled()
}

func (s *Store) mostPending() int64 {
	return min(log.MaxPending, max(smallestSegment, s.space.maxBytes/64))
}

// Free returns the bytes that the log's disk had free when it was last measured.
func (s *Store) Free() int64 { return s.space.free.Load() }
