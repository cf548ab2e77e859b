package operator

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/shard/stats"
)

// A probe takes samples where that may block. At most one is under way, so none
// pile up behind a loop that is stuck.
type probe struct {
	run  func(func())
	take func() stats.Sample
	// timing is when the task of Probe that is under way was posted, or nil.
	timing atomic.Pointer[time.Time]

	mu sync.Mutex
	// done is nil unless a sample is under way, which was asked for at asked.
	done  chan struct{}
	asked time.Time
	last  stats.Sample
}

// ask starts a sample unless one is under way, and returns the one that then is.
func (p *probe) ask() (done <-chan struct{}, asked time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done == nil {
		p.done, p.asked = make(chan struct{}), time.Now()
		p.run(func() {
			sample := p.take()
			p.mu.Lock()
			defer p.mu.Unlock()
			close(p.done)
			p.done, p.last = nil, sample
		})
	}
	return p.done, p.asked
}

// await waits for a sample that was asked for after a time. It reports false once
// one has been under way for longer than patience.
func (p *probe) await(after time.Time, patience time.Duration, stopped <-chan struct{}) bool {
	for {
		done, asked := p.ask()
		select {
		case <-done:
			if !asked.Before(after) {
				return true
			}
		case <-time.After(patience - time.Since(asked)):
			return false
		case <-stopped:
			return false
		}
	}
}

// newProbes returns one for each shard, and then one for what the shards share,
// whose locks a stuck loop may hold.
func (o *Operator) newProbes() (probes []*probe) {
	for _, s := range o.Shards {
		probes = append(probes, &probe{run: s.Post, take: func() stats.Sample {
			sample := s.TakeSample()
			sample.Stalled = o.Stalled(s.Index)
			return sample
		}})
	}
	return append(probes, &probe{run: func(f func()) { go f() }, take: func() stats.Sample {
		sample := o.SharedSample()
		sample.Connects = o.Connects()
		return sample
	}})
}

// Probe times a task through the mailbox of each shard that does not have one
// yet, and keeps the figures recent that Sample falls back on. It does not wait: lag
// is called on the loops.
func (o *Operator) Probe(lag func(time.Duration)) {
	for _, p := range o.probes[:len(o.Shards)] {
		if start := time.Now(); p.timing.CompareAndSwap(nil, &start) {
			p.run(func() {
				lag(time.Since(start))
				p.timing.Store(nil)
			})
		}
		p.ask()
	}
}

// StuckLoops counts the loops that have kept a task of Probe waiting for longer than
// patience. It takes no lock.
func (o *Operator) StuckLoops(patience time.Duration) (stuck int) {
	for _, p := range o.probes[:len(o.Shards)] {
		if posted := p.timing.Load(); posted != nil && time.Since(*posted) > patience {
			stuck++
		}
	}
	return stuck
}

// Sample sums the shards' figures like Server.Stats, but does not wait for a shard that has
// kept a task waiting for longer than patience.
func (o *Operator) Sample(patience time.Duration) (sum stats.Sample, err error) {
	start := time.Now()
	answered := make([]bool, len(o.probes))
	var waits sync.WaitGroup
	for i, p := range o.probes {
		waits.Go(func() { answered[i] = p.await(start, patience, o.Done) })
	}
	waits.Wait()
	select {
	case <-o.Done:
		return stats.Sample{}, log.ErrStopped
	default:
	}
	for _, p := range o.probes {
		p.mu.Lock()
		sum.Add(&p.last)
		p.mu.Unlock()
	}
	// The shared figures may be a little older than those of a shard.
	sum.Queued, sum.QueuedBytes = max(0, sum.Queued), max(0, sum.QueuedBytes)
	for i, s := range o.Shards {
		sum.Backlog += s.Backlog()
		if !answered[i] {
			sum.Stuck++
		}
	}
	return sum, nil
}
