//go:build linux

package driver

import (
	"context"
	"fmt"
	"time"
)

const (
	// dialsPerTurn keeps the driver's own dialling out of the latency of the traffic.
	dialsPerTurn = 32
	retryPause   = 100 * time.Millisecond
	// stormPatience multiplies the stall timeout. A SYN that met a full listen
	// queue is sent again at doubling intervals, so a storm has long lulls.
	stormPatience = 8
)

// storm is a crowd on its way back.
type storm struct {
	waiting  []attempt // in the order in which they fall due
	failures int
	cause    error // of the last failure

	unserved int
	servedAt time.Duration // when that last fell
}

type attempt struct {
	connection *connection
	due        time.Duration
}

func (s *storm) fail(c *connection, cause error, now time.Duration) {
	s.failures++
	s.cause = cause
	s.waiting = append(s.waiting, attempt{c, now + retryPause})
}

// reconnect has the crowd resume its sessions, none waiting for another, and
// measures the paced traffic until all are served.
func (r *run) reconnect(ctx context.Context) (Result, error) {
	if err := r.connect(ctx, r.talking(), r.Stall); err != nil {
		return Result{}, err
	}
	if err := r.park(ctx, r.crowd()); err != nil {
		return Result{}, err
	}
	if err := r.warmUp(ctx); err != nil {
		return Result{}, err
	}
	s := &storm{unserved: r.Workload.Crowd}
	for i := range r.crowd() {
		s.waiting = append(s.waiting, attempt{connection: &r.crowd()[i]})
	}
	start, goal := r.now(), r.established+r.Workload.Crowd
	s.servedAt = start
	r.storm, r.sideline = s, func(now time.Duration) (bool, error) { return r.rage(now, goal-r.established) }
	defer func() { r.storm, r.sideline = nil, nil }()

	result, err := r.measure(func() error { return r.pacedTraffic(ctx, time.Nanosecond) })
	result.Storm, result.Resumed, result.FailedAttempts = s.servedAt-start, r.Workload.Crowd, s.failures
	return result, err
}

// rage is a step of the storm.
func (r *run) rage(now time.Duration, unserved int) (done bool, err error) {
	s := r.storm
	if unserved < s.unserved {
		s.unserved, s.servedAt = unserved, now
	}
	if patience := stormPatience * r.Stall; unserved > 0 && now-s.servedAt > patience {
		err = fmt.Errorf("%d clients were not served after a lull of %v", unserved, patience)
		if s.cause != nil {
			err = fmt.Errorf("%w; the last of %d failed attempts: %w", err, s.failures, s.cause)
		}
		return false, err
	}
	for dialed := 0; len(s.waiting) > 0 && s.waiting[0].due <= now && err == nil; dialed++ {
		if dialed == dialsPerTurn {
			r.poller.hurried = true
			break
		}
		c := s.waiting[0].connection
		s.waiting = s.waiting[1:]
		err = r.dial(c)
	}
	return unserved == 0, err
}
