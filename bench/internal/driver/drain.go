//go:build linux

package driver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/weirmq/weir/bench/internal/host"
)

// drain measures the first pair live, queues as much again for its subscriber,
// restarts the broker if it can, and measures the drain beside the others' paced traffic.
func (r *run) drain(ctx context.Context) (Result, error) {
	consumer, others := r.subscribing()[:1], r.subscribing()[1:]
	r.publishers[0].apart = true
	if err := r.park(ctx, consumer); err != nil {
		return Result{}, err
	}
	state, err := r.beforeBacklog(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("while live: %w", err)
	}
	if err := errors.Join(r.leave(ctx, consumer, keepSession), r.leave(ctx, others, endSession)); err != nil {
		return Result{}, err
	}
	r.fallBehind(consumer)
	if err := r.streamApart(ctx); err != nil {
		return Result{}, fmt.Errorf("while filling: %w", err)
	}
	readBefore, err := r.readBytes()
	if err != nil {
		return Result{}, err
	}
	if err := r.endFilling(ctx, &state); err != nil {
		return Result{}, err
	}
	if r.Restart != nil {
		readBefore = 0 // All that the new process reads counts.
	}
	result, err := r.drainBesideTraffic(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("while draining: %w", err)
	}
	readAfter, err := r.readBytes()
	if err != nil {
		return Result{}, err
	}
	state.ReadBytes, state.BacklogBytes = readAfter-readBefore, int64(r.Workload.Messages)*int64(r.Workload.PayloadBytes)
	result.State = state
	return r.withPeak(ctx, result)
}

// beforeBacklog measures what the drain is set against: the paced traffic alone, and then the first pair alone.
func (r *run) beforeBacklog(ctx context.Context) (State, error) {
	if err := r.connect(ctx, r.connections, r.Stall); err != nil {
		return State{}, err
	}
	if err := r.warmUp(ctx); err != nil {
		return State{}, err
	}
	resting, err := r.measure(func() error { return r.traffic(ctx, r.Duration) })
	if err != nil {
		return State{}, err
	}
	live, err := r.measure(func() error { return r.streamApart(ctx) })
	if err != nil {
		return State{}, err
	}
	return State{RestingP99: resting.Latency.P99, Live: live.stretch()}, r.settle(ctx)
}

// streamApart has the first publisher send the workload's messages, and waits for what its window is owed.
func (r *run) streamApart(ctx context.Context) error {
	r.apartLimit += uint64(r.Workload.Messages)
	return r.stream(ctx, int(r.limit))
}

// drainBesideTraffic has the first subscriber come back, and paces the others until it has everything.
// The deliveries and the time in its result are the drain's alone, and the latency is the others'.
func (r *run) drainBesideTraffic(ctx context.Context) (Result, error) {
	for _, others := range [][]connection{r.subscribing()[1:], r.publishing()[1:]} {
		if err := r.connect(ctx, others, r.Stall); err != nil {
			return Result{}, err
		}
	}
	consumer := &r.subscribing()[0]
	start := r.now()
	// The paced traffic hides a stall of the drain from the loop, so the sideline watches for one. It then
	// only ends that traffic, whose messages under way would otherwise count as lost.
	var stalled error
	reached, reachedAt := consumer.subscriber.expected[0], start
	r.sideline = func(now time.Duration) (bool, error) {
		if next := consumer.subscriber.expected[0]; next > reached {
			reached, reachedAt = next, now
		}
		if reached < r.apartLimit && now-reachedAt > r.Stall {
			stalled = fmt.Errorf("%w: %v passed without a delivery of the backlog", errStalled, r.Stall)
		}
		return reached == r.apartLimit || stalled != nil, nil
	}
	defer func() { r.sideline = nil }()

	result, err := r.measure(func() error {
		r.deferred = 0
		if err := r.dial(consumer); err != nil {
			return err
		}
		if err := r.pacedTraffic(ctx, time.Nanosecond); err != nil {
			return err
		}
		return r.catchUp(ctx)
	})
	if stalled != nil && (err == nil || errors.Is(err, errStalled)) {
		err = stalled
	}
	result.Deliveries, result.Elapsed = uint64(r.Workload.Messages), reachedAt-start
	return result, err
}

// readBytes returns what the broker has read, which is 0 if its process is not known or is another user's.
func (r *run) readBytes() (int64, error) {
	if r.PID == 0 {
		return 0, nil
	}
	bytes, err := host.ReadBytes(r.PID)
	if errors.Is(err, fs.ErrPermission) {
		return 0, nil
	}
	return bytes, err
}
