package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/wire"
)

const (
	// maxLead keeps publishers from leaving the subscribers ever further behind.
	maxLead = 800
	// absentees is enough recipients for the log to name them by a shared list.
	absentees = 36
)

// A fleet is all the clients. Between two runs of the broker none is active.
type fleet struct {
	publishers  []*publisher
	subscribers []*subscriber
}

func newFleet() *fleet {
	f := new(fleet)
	versions := []codec.Version{codec.V5, codec.V311}
	streams := []stream{{0, 1}, {1, 1}, {2, 2}, {3, 2}}
	for i, s := range streams {
		f.publishers = append(f.publishers, &publisher{stream: s, version: versions[i%2]})
	}
	add := func(qos byte, step int, presence float64) {
		n := len(f.subscribers)
		f.subscribers = append(f.subscribers, &subscriber{
			ledger: newLedger(streams, qos, step), id: fmt.Sprint("subscriber-", n), version: versions[n%2], presence: presence,
		})
	}
	add(2, 1, 1)
	add(2, 1, 1)
	add(1, 1, 1)
	add(1, 1, 0.7)
	add(2, 1, 0.4)
	for i := range absentees {
		add(byte(1+i/2%2), rareEvery, 0.02)
	}
	return f
}

// crew runs clients side by side.
type crew struct {
	group  sync.WaitGroup
	mu     sync.Mutex
	errors []error
}

func (c *crew) start(client func() error) {
	c.group.Go(func() {
		if err := client(); err != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.errors = append(c.errors, err)
		}
	})
}

// wait returns the clients' errors, but for those that are expected.
func (c *crew) wait(expected func(error) bool) error {
	c.group.Wait()
	return errors.Join(slices.DeleteFunc(c.errors, expected)...)
}

// enrol creates the subscribers' sessions.
func (f *fleet) enrol(address string) error {
	for _, s := range f.subscribers {
		conn, err := s.connect(address)
		if err != nil {
			return err
		}
		conn.Close()
	}
	return nil
}

// traffic starts the clients. Once the broker is dead, wait returns what they
// have against it.
func (f *fleet) traffic(address string, random *rand.Rand) (wait func() error) {
	for _, p := range f.publishers {
		slowest := p.sent
		for _, s := range f.subscribers {
			if s.step == 1 {
				slowest = min(slowest, s.newest(p.stream))
			}
		}
		p.limit = max(p.limit, slowest+maxLead)
	}
	var clients crew
	for _, p := range f.publishers {
		clients.start(func() error { return p.run(address) })
	}
	for _, s := range f.subscribers {
		if random.Float64() < s.presence {
			clients.start(func() error { return s.run(address) })
		}
	}
	return func() error {
		return clients.wait(func(err error) bool { return !errors.Is(err, wire.ErrProtocol) })
	}
}

// finish ends each stream with a message that every subscriber takes, and waits
// until all have those. Whatever has not come by then is lost.
func (f *fleet) finish(address string) error {
	for _, p := range f.publishers {
		p.limit = (p.sent/rareEvery + 1) * rareEvery
	}
	var subscribers, publishers crew
	for _, s := range f.subscribers {
		conn, err := s.connect(address)
		if err != nil {
			return err
		}
		subscribers.start(func() error {
			defer conn.Close()
			return s.receive(conn, func() bool {
				return !slices.ContainsFunc(f.publishers, func(p *publisher) bool { return s.newest(p.stream) < p.limit })
			})
		})
	}
	for _, p := range f.publishers {
		publishers.start(func() error { return p.run(address) })
	}
	return errors.Join(
		publishers.wait(func(error) bool { return false }),
		subscribers.wait(func(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }), // counted as loss
	)
}

func (f *fleet) count(r *report) {
	for _, p := range f.publishers {
		r.acknowledged += p.acknowledged
		r.lostSessions += p.lostSessions
		for _, s := range f.subscribers {
			r.lost += s.missing(p.stream, p.acknowledged)
		}
	}
	for _, s := range f.subscribers {
		r.add(s.tally)
	}
}
