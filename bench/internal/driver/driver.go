//go:build linux

// Package driver runs one workload against a broker and measures it.
//
// A driver that costs more than the broker measures itself. So all clients
// share one epoll loop and one read buffer, and a delivery costs no allocation,
// map look-up, clock read or system call of its own.
//
// A run is a list of phases, each of which turns the loop until its condition
// holds: connect, warm up, measure, settle, disconnect.
package driver

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/weirmq/weir/bench/internal/host"
	"github.com/weirmq/weir/bench/internal/workload"
)

// Timing holds the lengths of a run's phases.
type Timing struct {
	// Warmup is traffic that is checked but not measured.
	Warmup time.Duration
	// Duration is how long publishers go on refilling their windows. The
	// measurement lasts until all that they sent has arrived.
	Duration time.Duration
	// Stall is how long the broker may owe something without making progress.
	Stall time.Duration
}

// Config describes a run.
type Config struct {
	// Address is the broker's host and port.
	Address string
	// PID, unless 0, is the broker's process on this machine.
	PID      int
	Workload workload.Workload
	Timing
}

// ErrUnreachable means that not one connection was accepted.
var ErrUnreachable = errors.New("cannot reach a broker")

// run is the state of one run. Only the loop's goroutine touches it.
type run struct {
	Config
	poller      *poller
	connections []connection // subscribers, then publishers; epoll reports the index
	publishers  []publisher
	payloads    payloads
	schedule    schedule

	input  []byte // what one read returned
	output []byte // what one write is about to send

	epoch    time.Time
	progress uint64 // grows whenever the broker does something that it owed

	lifeCycle
	flow
	ledger
}

// Run drives the broker with the workload. If messages were lost, duplicated
// or reordered, the error is a *Faults.
func Run(ctx context.Context, config Config) (Result, error) {
	if err := config.Workload.Validate(); err != nil {
		return Result{}, err
	}
	if config.PID != 0 {
		if _, err := host.ProcessorTime(config.PID); err != nil {
			return Result{}, err
		}
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	poller, err := newPoller(config.Workload.Publishers + config.Workload.Subscribers)
	if err != nil {
		return Result{}, err
	}
	defer poller.close()
	r := newRun(config, poller)
	defer r.disconnect()

	result, err := r.phases(ctx)
	return result, r.verdict(err)
}

func newRun(config Config, poller *poller) *run {
	w := config.Workload
	r := &run{
		Config:      config,
		poller:      poller,
		connections: make([]connection, w.Subscribers+w.Publishers),
		publishers:  make([]publisher, w.Publishers),
		payloads:    payloads{key: rand.Uint64(), size: w.PayloadBytes},
		input:       make([]byte, readBytes),
		epoch:       time.Now(),
	}
	r.keepAlive = keepAliveSeconds * time.Second
	for i := range w.Subscribers {
		r.connections[i] = connection{
			fd:         noSocket,
			clientID:   fmt.Sprintf("weirbenchsub%04d", i),
			subscriber: newSubscriber(w, i),
		}
	}
	for i := range w.Publishers {
		c := &r.connections[w.Subscribers+i]
		r.publishers[i] = newPublisher(w, i, c)
		*c = connection{fd: noSocket, clientID: fmt.Sprintf("weirbenchpub%04d", i), publisher: &r.publishers[i]}
	}
	return r
}

func (r *run) phases(ctx context.Context) (Result, error) {
	if err := r.connect(ctx); err != nil {
		return Result{}, err
	}
	if r.Warmup > 0 {
		if err := r.traffic(ctx, r.Warmup); err != nil {
			return Result{}, err
		}
	}
	result, err := r.measure(ctx)
	if err != nil {
		return Result{}, err
	}
	return result, r.settle(ctx)
}

// now reads the monotonic clock.
func (r *run) now() time.Duration { return time.Since(r.epoch) }
