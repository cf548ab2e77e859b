//go:build linux

package driver

import (
	"context"
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	awaitedTraffic = "a delivery or an acknowledgement"
	longestLatency = time.Hour
)

// traffic publishes for the duration, or until the first fault, and then waits
// for all that it sent. It starts and ends with every window empty.
func (r *run) traffic(ctx context.Context, duration time.Duration) error {
	if r.Workload.Staggered {
		return r.staggeredTraffic(ctx, duration)
	}
	if r.Workload.Paced() {
		return r.pacedTraffic(ctx, duration)
	}
	r.allow(math.MaxUint64)
	before, end := r.published, r.now()+duration
	return r.until(ctx, awaitedTraffic, r.Stall, func(now time.Duration) (bool, error) {
		if r.faulty() || now >= end && r.published > before {
			r.limit = 0
		}
		if _, err := r.beside(now); err != nil {
			return false, err
		}
		err := r.refill()
		return r.inFlight == 0, err
	})
}

// beside does a step of the sideline, if there is one.
func (r *run) beside(now time.Duration) (done bool, err error) {
	if r.sideline == nil {
		return true, nil
	}
	return r.sideline(now)
}

// stream has each publisher send up to a sequence number, or until the first
// fault, and waits for what the windows are owed.
func (r *run) stream(ctx context.Context, limit int) error {
	r.allow(uint64(limit))
	return r.until(ctx, awaitedTraffic, r.Stall, func(time.Duration) (bool, error) {
		if r.faulty() {
			r.limit = 0
		}
		err := r.refill()
		return r.inFlight == 0, err
	})
}

// schedule says when each paced message is due.
type schedule struct {
	start    time.Duration
	first    uint64 // the sequence number due at start
	interval time.Duration
	// stagger is how long after the one before it each publisher is due.
	stagger time.Duration

	readAt    time.Duration           // when the bytes being handled were read
	latencies *hdrhistogram.Histogram // nil unless they are being measured
}

func (s *schedule) due(sequence uint64) time.Duration {
	return s.start + time.Duration(sequence-s.first)*s.interval
}

// latest returns the last sequence number that is due by now.
func (s *schedule) latest(now time.Duration) uint64 {
	return s.first + uint64((now-s.start)/s.interval)
}

// record times a delivery from when its message was due, not from when it was
// sent, so that a broker cannot hide a pause by holding up the publisher.
func (s *schedule) record(publisher int, sequence uint64) {
	// It fails only for a value out of range.
	_ = s.latencies.RecordValue(int64(min(s.readAt-s.due(sequence)-time.Duration(publisher)*s.stagger, longestLatency)))
}

func (r *run) pacedTraffic(ctx context.Context, duration time.Duration) error {
	s := &r.schedule
	s.start, s.first, s.interval = r.now(), r.limit, time.Second/time.Duration(r.Workload.Rate)
	last := s.first + uint64((duration-1)/s.interval)
	return r.until(ctx, awaitedTraffic, r.Stall, func(now time.Duration) (bool, error) {
		if r.inFlight == 0 {
			r.progress++ // Nothing is owed, so this is no stall.
		}
		if r.faulty() {
			r.limit = 0
			return r.inFlight == 0, nil
		}
		if done, err := r.beside(now); err != nil {
			return false, err
		} else if !done {
			last = max(last, s.latest(now)+1)
		}
		if r.limit <= last && now >= s.due(r.limit) {
			r.allow(min(s.latest(now), last) + 1)
			if err := r.poller.wakeAfter(s.due(r.limit) - r.now()); err != nil {
				return false, err
			}
		}
		err := r.refill()
		return r.inFlight == 0 && now >= s.due(last+1), err
	})
}

// staggeredTraffic is pacedTraffic with one publisher due at a time. It ends with a whole round.
func (r *run) staggeredTraffic(ctx context.Context, duration time.Duration) error {
	s := &r.schedule
	s.start, s.first, s.interval = r.now(), r.limit, time.Second/time.Duration(r.Workload.Rate)
	s.stagger = s.interval / time.Duration(len(r.publishers))
	end := s.first + uint64((duration-1)/s.interval) + 1
	next := func() time.Duration { return s.due(r.limit) + time.Duration(r.ahead)*s.stagger }
	return r.until(ctx, awaitedTraffic, r.Stall, func(now time.Duration) (bool, error) {
		if r.inFlight == 0 {
			r.progress++ // Nothing is owed, so this is no stall.
		}
		if r.faulty() {
			r.limit, r.ahead = 0, 0
			return r.inFlight == 0, nil
		}
		if r.limit < end && now >= next() {
			for r.limit < end && now >= next() {
				r.list(&r.publishers[r.ahead])
				if r.ahead++; r.ahead == len(r.publishers) {
					r.limit, r.ahead = r.limit+1, 0
				}
			}
			if err := r.poller.wakeAfter(next() - r.now()); err != nil {
				return false, err
			}
		}
		err := r.refill()
		return r.inFlight == 0 && now >= s.due(end), err
	})
}
