package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/cluster/member"
)

// Timing is how long things take. All nodes must have the same.
type Timing struct {
	// Beat is the time between a node's heartbeats. One that has missed three is passed over.
	Beat time.Duration
	// A node that has had no commit admits no client after Unready, and stops after GiveUp. The others
	// fence it after Fence.
	Unready, GiveUp, Fence time.Duration
	// Yield is how long a session's owner has to give it up.
	Yield time.Duration
}

// DefaultTiming outlasts an election, and has a dead node's wills out within 15 s.
var DefaultTiming = Timing{Beat: 500 * time.Millisecond, Unready: 4 * time.Second, GiveUp: 8 * time.Second, Fence: 10 * time.Second, Yield: time.Second}

func (t Timing) silent() time.Duration { return 3 * t.Beat }

// replacePause is the least time between two replacements of the store for the same damage.
const replacePause = 24 * time.Hour

// Process is what outlives the brokers that a program runs, one after another, as one node.
type Process struct {
	Member member.Member
	Timing Timing
	// Life ends when the program stops waiting for its cluster.
	Life context.Context

	draining atomic.Bool
	// Rejoins counts the brokers after the first.
	Rejoins atomic.Uint64

	mu sync.Mutex
	// replaced has when the store was last replaced for damage to a message, or to the checkpoint.
	replaced map[uint64]time.Time
}

// replaces reports true once for some damage. If it comes back, the peers have it too.
func (p *Process) replaces(message uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at, ok := p.replaced[message]; ok && time.Since(at) < replacePause {
		return false
	}
	if p.replaced == nil {
		p.replaced = make(map[uint64]time.Time)
	}
	p.replaced[message] = time.Now()
	return true
}
