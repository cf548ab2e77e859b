//go:build linux

package driver

import (
	"cmp"
	"os"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/weirmq/weir/bench/internal/host"
)

// Result is what a run measured.
type Result struct {
	Deliveries uint64
	Elapsed    time.Duration
	// BrokerTime and DriverTime are processor time. BrokerTime is 0 without Config.PID.
	BrokerTime, DriverTime time.Duration
	// BrokerTicks divides BrokerTime between user and system mode.
	BrokerTicks host.Ticks
	// Latency is nil unless the workload is paced.
	Latency *Latency
	State
}

// State is what scenarios measure besides traffic. What a run did not measure is 0.
type State struct {
	// FilledPeakBytes is the broker's peak resident memory once a backlog is
	// queued. PeakBytes is that at the end, and so of the new process after a restart.
	FilledPeakBytes, PeakBytes int64
	// RestartPeakBytes is the new process's peak at its first CONNACK.
	RestartPeakBytes int64
	DiskBytes        int64
	// Filled is the publishing of a backlog, Live the traffic of a consumer before it
	// has one, and CaughtUp the reading on of stalled subscribers.
	Filled, Live, CaughtUp Stretch
	// CaughtUpPeakBytes is the peak once they have read on. PeakBytes is that before they do.
	CaughtUpPeakBytes int64
	// ReadBytes is what the broker read through its restart and a drain of BacklogBytes of payload.
	ReadBytes, BacklogBytes int64
	// RestingP99 is the latency of the paced traffic before there is a backlog.
	RestingP99 time.Duration
	// QueuedShare and DiskShare are the dead consumer's acknowledged payloads and
	// the broker's data at the first refusal, as parts of the store's bound.
	QueuedShare, DiskShare float64
	// DeadRefusals and HealthyRefusals count refused messages for the dead consumer and for the others.
	DeadRefusals, HealthyRefusals int
	// Healthy is the others' traffic after the first refusal.
	Healthy Stretch
	// Restart runs from executing the broker to its first CONNACK.
	Restart time.Duration
	// ConnectionBytes is the growth of resident memory for each idle connection.
	ConnectionBytes float64
	// Storm runs from the first attempt to reconnect until the last client is served.
	Storm time.Duration
	// Resumed counts the clients of the storm.
	Resumed int
	// FailedAttempts counts connections of the storm that were refused or cut off.
	FailedAttempts int
	// Changes counts the subscriptions made and removed beside the traffic.
	Changes int
}

// Stretch is a part of a scenario that is measured by itself.
type Stretch struct {
	Messages            uint64
	Elapsed, BrokerTime time.Duration
}

func (r Result) stretch() Stretch {
	return Stretch{Messages: r.Deliveries, Elapsed: r.Elapsed, BrokerTime: r.BrokerTime}
}

// Latency is the time from when a message was due until a subscriber read it.
type Latency struct {
	P50, P99, Max time.Duration
}

// measure runs traffic between two readings of the clocks. Nothing is in flight
// at either, so the time between holds all the work for the deliveries counted
// and no other, even if one round of the windows outlasts the duration.
func (r *run) measure(traffic func() error) (Result, error) {
	if r.Workload.Paced() {
		r.schedule.latencies = hdrhistogram.New(1, int64(longestLatency), 3)
	}
	before, err := r.totals()
	if err != nil {
		return Result{}, err
	}
	if err := traffic(); err != nil {
		return Result{}, err
	}
	after, err := r.totals()
	if err != nil {
		return Result{}, err
	}
	result := Result{
		Deliveries: after.Deliveries - before.Deliveries,
		Elapsed:    after.Elapsed - before.Elapsed,
		BrokerTime: after.BrokerTime - before.BrokerTime,
		DriverTime: after.DriverTime - before.DriverTime,
		BrokerTicks: host.Ticks{
			User:   after.BrokerTicks.User - before.BrokerTicks.User,
			System: after.BrokerTicks.System - before.BrokerTicks.System,
		},
	}
	if latencies := r.schedule.latencies; latencies != nil {
		result.Latency = &Latency{
			P50: time.Duration(latencies.ValueAtPercentile(50)),
			P99: time.Duration(latencies.ValueAtPercentile(99)),
			Max: time.Duration(latencies.Max()),
		}
	}
	return result, nil
}

// totals reads the counters and clocks, each from its own origin.
func (r *run) totals() (Result, error) {
	totals := Result{Deliveries: r.delivered, Elapsed: r.now()}
	var err error
	if totals.DriverTime, err = host.ProcessorTime(os.Getpid()); err != nil || r.PID == 0 {
		return totals, err
	}
	for _, node := range append([]Node{{PID: r.PID}}, r.Others...) {
		used, usedErr := host.ProcessorTime(node.PID)
		ticks, ticksErr := host.ProcessorTicks(node.PID)
		if err := cmp.Or(usedErr, ticksErr); err != nil {
			return totals, err
		}
		totals.BrokerTime += used
		totals.BrokerTicks.User += ticks.User
		totals.BrokerTicks.System += ticks.System
	}
	return totals, nil
}
