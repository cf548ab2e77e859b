package transport

import "time"

// Waking up costs a loop more than a small message does, most of it in caches that have gone cold. Network
// cards moderate their interrupts for the same reason. So while thousands of different clients a second each send
// a little, a loop that stays rests for a moment after a round, and then finds several. It never does while
// a client is answered and sends again at once, since that one would lose a rest on every round trip.

const (
	restTime = 500 * time.Microsecond
	// Resting begins at crowdReads in a crowdWindow, which makes about two for each rest.
	crowdWindow = 8 * time.Millisecond
	crowdReads  = 24
	// A socket that is read again within promptTime stops the rests for as long.
	promptTime = 3 * restTime
	// stampUnit is that of Socket.readAt, which wraps after three days.
	stampUnit = 64 * time.Microsecond
)

// A moderator decides when a loop rests.
type moderator struct {
	// reads counts those since windowStart.
	windowStart time.Duration
	reads       int
	crowded     bool
	promptUntil time.Duration
}

// read notes that of a socket, which keeps the stamp of its last.
func (m *moderator) read(readAt *uint32, now time.Duration) {
	stamp := uint32(now / stampUnit)
	if stamp-*readAt < uint32(promptTime/stampUnit) {
		m.promptUntil = now + promptTime
	}
	*readAt = stamp
	if m.reads++; now-m.windowStart >= crowdWindow {
		m.crowded = time.Duration(m.reads)*crowdWindow >= crowdReads*(now-m.windowStart)
		m.windowStart, m.reads = now, 0
	}
}

func (m *moderator) rests(now time.Duration) bool { return m.crowded && now >= m.promptUntil }
