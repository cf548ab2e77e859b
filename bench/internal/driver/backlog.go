//go:build linux

package driver

import (
	"context"
	"fmt"
	"time"
)

// recoveryPatience is for a broker that listens before it has read its data.
const recoveryPatience = 10 * time.Minute

// backlog queues messages for offline sessions, restarts the broker if it can, and measures the drain.
func (r *run) backlog(ctx context.Context) (Result, error) {
	if err := r.connect(ctx, r.publishing(), r.Stall); err != nil {
		return Result{}, err
	}
	if err := r.park(ctx, r.subscribing()); err != nil {
		return Result{}, err
	}
	if err := r.store(ctx, r.Workload.Messages); err != nil {
		return Result{}, fmt.Errorf("while filling: %w", err)
	}
	if err := r.leave(ctx, r.publishing(), endSession); err != nil {
		return Result{}, err
	}
	filled, err := r.memory()
	if err != nil {
		return Result{}, err
	}
	state := State{FilledPeakBytes: filled.Peak}
	if r.Restart != nil {
		if err := r.restart(ctx, &state); err != nil {
			return Result{}, fmt.Errorf("while restarting: %w", err)
		}
	}
	result, err := r.measure(func() error { return r.collect(ctx) })
	if err != nil {
		return Result{}, fmt.Errorf("while draining: %w", err)
	}
	result.State = state
	return r.withPeak(ctx, result)
}

// park leaves a new offline session for each of a group. It connects twice, as
// Mosquitto 2.0.11 saves no session whose last CONNECT asked for a clean start.
func (r *run) park(ctx context.Context, group []connection) error {
	for range 2 {
		if err := r.connect(ctx, group, r.Stall); err != nil {
			return err
		}
		if err := r.leave(ctx, group, keepSession); err != nil {
			return err
		}
	}
	return nil
}

// store publishes up to a sequence number while the subscribers are away.
func (r *run) store(ctx context.Context, limit int) error {
	r.stored, r.copies = true, 0
	return r.stream(ctx, limit)
}

// restart times the first CONNACK with a client that has nothing queued, so
// that the time holds none of the drain.
func (r *run) restart(ctx context.Context, state *State) error {
	restarted, err := r.Restart(ctx)
	if err != nil {
		return err
	}
	r.PID = restarted.PID
	if err := r.connect(ctx, r.publishing()[:1], recoveryPatience); err != nil {
		return err
	}
	state.Restart, state.DiskBytes = time.Since(restarted.At), restarted.DiskBytes
	return nil
}

// collect connects the subscribers and waits for all that was stored.
func (r *run) collect(ctx context.Context) error {
	r.copies = r.Workload.Copies()
	if err := r.connect(ctx, r.subscribing(), r.Stall); err != nil {
		return err
	}
	return r.until(ctx, "a delivery", r.Stall, func(time.Duration) (bool, error) {
		return r.delivered == r.published*uint64(r.copies) && r.inFlight == 0, nil
	})
}
