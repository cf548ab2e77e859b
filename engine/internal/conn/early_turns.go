package conn

const (
	// The bounds on how many publishes may be read before an early turn.
	leastStride = 1024
	mostStride  = 1 << 16
	// publishesPerRepeat is how many publishes must pay for each repeated write.
	publishesPerRepeat = 32
)

// earlyTurns decides when to take a turn before the loop has read all that is ready.
//
// With a thousand busy publishers, a round of reading outlasts the processor's cache:
// the messages and sockets are cold by the time of the turn. An early turn finds them
// warm, and answers a publisher before TCP has acknowledged its bytes with a packet of
// its own. It loses if it writes to a socket that a later turn of the round writes to
// again, so the stride between early turns follows the number of such repeats.
type earlyTurns struct {
	stride uint64
	// publishes counts those of the round. turnedAt is the count at the last turn.
	publishes, turnedAt uint64
	repeats             uint64
	round               uint16
	// hurried says that the next turn is an early one, and split that the round has had one.
	hurried, split bool
}

// due reports whether it is time for an early turn.
func (c *earlyTurns) due() bool {
	if c.publishes-c.turnedAt < c.stride {
		return false
	}
	c.hurried, c.split = true, true
	return true
}

// wrote notes a write to a socket that keeps the round of its last.
func (c *earlyTurns) wrote(round *uint16) {
	if *round == c.round && c.split {
		c.repeats++
	}
	*round = c.round
}

// turned follows each turn.
func (c *earlyTurns) turned() {
	c.turnedAt = c.publishes
	if c.hurried {
		c.hurried = false
		return
	}
	if c.repeats*publishesPerRepeat > c.publishes {
		c.stride = min(2*c.stride, mostStride)
	} else if c.publishes > leastStride { // slowly, since a stride that is too short is the dearer fault
		c.stride = max(c.stride-c.stride/64, leastStride)
	}
	*c = earlyTurns{stride: c.stride, round: c.round + 1}
}
