//go:build linux

// Package driver runs one workload against a broker and measures it.
//
// A driver that costs more than the broker measures itself. So all clients
// share one epoll loop and one read buffer, and a delivery costs no allocation,
// map look-up, clock read or system call of its own.
//
// A run is a list of phases, each of which turns the loop until its condition
// holds: connect, warm up, measure, settle, disconnect. Each scenario is
// another list of the same phases.
package driver

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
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
	// Address is where the broker listens, as ParseAddress takes it.
	Address string
	// Authorities vouch for its certificate. Nil means the system's.
	Authorities *x509.CertPool
	// User and Password are sent by every client, each unless it is empty.
	User, Password string
	// PID, unless 0, is the broker's process on this machine.
	PID int
	// Others are the further nodes of a cluster. Clients take all nodes in turn, and processor time is their sum.
	Others   []Node
	Workload workload.Workload
	Timing
	// ReadOn has subscribers that stalled above QoS 0 read on at the end, and miss
	// nothing. It is not for a broker that is set to drop what they leave unread.
	ReadOn bool
	// DiskBytes, unless nil, returns the size of the broker's data.
	DiskBytes func() (int64, error)
	// Restart, unless nil, stops the broker and starts it again on the same
	// address and data. It returns once the broker listens.
	Restart func(context.Context) (Restarted, error)
}

// Node is a process of a cluster, on this machine.
type Node struct {
	Address netip.AddrPort
	PID     int
}

// Restarted describes a broker that was started again.
type Restarted struct {
	PID int
	// At is when its program was executed.
	At time.Time
	// DiskBytes is the size of the data that it found.
	DiskBytes int64
}

// ErrUnreachable means that not one connection was accepted.
var ErrUnreachable = errors.New("cannot reach a broker")

// run is the state of one run. Only the loop's goroutine touches it.
type run struct {
	Config
	poller      *poller
	endpoint    Endpoint
	target      netip.AddrPort
	connections []connection // subscribers, publishers and then the crowd; epoll reports the index
	publishers  []publisher
	payloads    payloads
	schedule    schedule

	input     []byte    // what one read returned
	output    []byte    // what one write is about to send
	topic     []byte    // that of the device whose message is being checked
	unwrapped [2][]byte // what each layer made of the input

	epoch    time.Time
	progress uint64 // grows whenever the broker does something that it owed

	memoryReadAt time.Duration

	// sideline, unless nil, is work that goes on beside the traffic. Paced
	// traffic outlasts its duration for as long as that is not done.
	sideline step
	storm    *storm // nil unless one is raging
	churn    churn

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
	endpoint, err := ParseAddress(config.Address)
	if err != nil {
		return Result{}, err
	}
	target, err := net.ResolveTCPAddr("tcp", endpoint.hostPort)
	if err != nil {
		return Result{}, fmt.Errorf("%w at %s: %w", ErrUnreachable, config.Address, err)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	poller, err := newPoller(config.Workload.Publishers + config.Workload.Subscribers + config.Workload.Crowd)
	if err != nil {
		return Result{}, err
	}
	defer poller.close()
	r := newRun(config, poller)
	r.endpoint, r.target = endpoint, target.AddrPort()
	defer r.disconnect()

	result, err := r.phases(ctx)
	return result, r.verdict(err)
}

func newRun(config Config, poller *poller) *run {
	w := config.Workload
	r := &run{
		Config:      config,
		poller:      poller,
		connections: make([]connection, w.Subscribers+w.Publishers+w.Crowd),
		publishers:  make([]publisher, w.Publishers),
		payloads:    payloads{key: rand.Uint64(), size: w.PayloadBytes},
		input:       make([]byte, readBytes),
		epoch:       time.Now(),
	}
	r.keepAlive = keepAliveSeconds * time.Second
	r.copies, r.publishQoS = w.Copies(), w.PublishQoS()
	for i := range r.connections {
		r.connections[i] = connection{fd: noSocket, token: i}
	}
	for i := range w.Subscribers {
		c := &r.subscribing()[i]
		c.clientID, c.filters, c.subscriber = fmt.Sprintf("weirbenchsub%04d", i), w.Filters(i), newSubscriber(w, i)
	}
	for i := range w.Publishers {
		c := &r.publishing()[i]
		r.publishers[i] = newPublisher(w, i, c)
		c.clientID, c.publisher = fmt.Sprintf("weirbenchpub%04d", i), &r.publishers[i]
	}
	for i := range w.Crowd {
		c := &r.crowd()[i]
		c.clientID, c.filters = fmt.Sprintf("weirbenchcrowd%04d", i), w.CrowdFilters(i)
		if w.Scenario == workload.Stalled {
			c.subscriber = newSubscriber(w, 0)
			r.copies++
		}
	}
	return r
}

// The groups of connections: talking is all but the crowd.
func (r *run) subscribing() []connection { return r.connections[:r.Workload.Subscribers] }
func (r *run) publishing() []connection  { return r.talking()[r.Workload.Subscribers:] }
func (r *run) talking() []connection     { return r.connections[:len(r.connections)-r.Workload.Crowd] }
func (r *run) crowd() []connection       { return r.connections[len(r.talking()):] }

func (r *run) phases(ctx context.Context) (Result, error) {
	scenario := map[workload.Scenario]func(context.Context) (Result, error){
		workload.Steady:       r.steady,
		workload.Backlog:      r.backlog,
		workload.Drain:        r.drain,
		workload.DeadConsumer: r.deadConsumer,
		workload.Stalled:      r.stalled,
		workload.Idle:         r.idle,
		workload.Reconnect:    r.reconnect,
		workload.Wildcard:     r.wildcard,
		workload.Retained:     r.retained,
	}[r.Workload.Scenario]
	result, err := scenario(ctx)
	if err != nil {
		return Result{}, err
	}
	return result, r.settle(ctx)
}

func (r *run) steady(ctx context.Context) (Result, error) {
	if err := r.connect(ctx, r.connections, r.Stall); err != nil {
		return Result{}, err
	}
	if err := r.warmUp(ctx); err != nil {
		return Result{}, err
	}
	return r.measure(func() error { return r.traffic(ctx, r.Duration) })
}

func (r *run) warmUp(ctx context.Context) error {
	if r.Warmup == 0 {
		return nil
	}
	return r.traffic(ctx, r.Warmup)
}

// pause leaves the broker alone for a time.
func (r *run) pause(ctx context.Context, length time.Duration) error {
	end := r.now() + length
	return r.until(ctx, "the end of the pause", length+r.Stall, func(now time.Duration) (bool, error) { return now >= end, nil })
}

// now reads the monotonic clock.
func (r *run) now() time.Duration { return time.Since(r.epoch) }
