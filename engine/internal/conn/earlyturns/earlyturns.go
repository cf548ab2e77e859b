// Package earlyturns decides when to take a turn before the loop has read all that is ready.
//
// With a thousand busy publishers, a round of reading outlasts the processor's cache:
// the messages and sockets are cold by the time of the turn. An early turn finds them
// warm, and answers a publisher before TCP has acknowledged its bytes with a packet of
// its own. It loses if it writes to a socket that a later turn of the round writes to
// again, so the stride between early turns follows the number of such repeats.
package earlyturns

const (
	// The bounds on how many publishes may be read before an early turn.
	leastStride = 1024
	mostStride  = 1 << 16
	// publishesPerRepeat is how many publishes must pay for each repeated write.
	publishesPerRepeat = 32
)

// Pace is that of one shard, and is used only on its loop.
type Pace struct {
	stride uint64
	// publishes counts those of the round. turnedAt is the count at the last turn.
	publishes, turnedAt uint64
	repeats             uint64
	round               uint16
	// hurried says that the next turn is an early one, and split that the round has had one.
	hurried, split bool
}

// New returns the pace to begin with.
func New() Pace { return Pace{stride: leastStride} }

// Published counts a publish that has been read.
func (p *Pace) Published() { p.publishes++ }

// Due reports whether it is time for an early turn.
func (p *Pace) Due() bool {
	if p.publishes-p.turnedAt < p.stride {
		return false
	}
	p.hurried, p.split = true, true
	return true
}

// Wrote notes a write to a socket that keeps the round of its last.
func (p *Pace) Wrote(round *uint16) {
	if *round == p.round && p.split {
		p.repeats++
	}
	*round = p.round
}

// Turned follows each turn.
func (p *Pace) Turned() {
	p.turnedAt = p.publishes
	if p.hurried {
		p.hurried = false
		return
	}
	if p.repeats*publishesPerRepeat > p.publishes {
		p.stride = min(2*p.stride, mostStride)
	} else if p.publishes > leastStride { // slowly, since a stride that is too short is the dearer fault
		p.stride = max(p.stride-p.stride/64, leastStride)
	}
	*p = Pace{stride: p.stride, round: p.round + 1}
}
