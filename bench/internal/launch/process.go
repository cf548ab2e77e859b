//go:build linux

package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/weirmq/weir/bench/internal/host"
)

const (
	startTimeout  = 30 * time.Second
	stopTimeout   = 30 * time.Second
	probeInterval = 10 * time.Millisecond
	logName       = "output.log"
)

// Placement says where a broker runs.
type Placement struct {
	// Parent receives the broker's temporary directory. Empty means the system's.
	Parent string
	// Processor, unless nil, is the only one that the broker may use.
	Processor *int
}

// Process is a running broker.
type Process struct {
	// Address is where it accepts MQTT connections.
	Address netip.AddrPort

	kind      Kind
	directory string
	command   *exec.Cmd
	exited    chan struct{} // closed once the process has been reaped
}

// Start runs the broker on a free loopback port with a directory of its own,
// and returns once it accepts connections. The caller must call Stop. Should
// this process die first, the kernel kills the broker.
func (b Broker) Start(ctx context.Context, placement Placement) (*Process, error) {
	directory, err := os.MkdirTemp(placement.Parent, "weir-bench-"+string(b.Kind)+"-")
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", b.Kind, err)
	}
	p := &Process{kind: b.Kind, directory: directory, exited: make(chan struct{})}
	if err := p.spawn(b, placement.Processor); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", b.Kind, err), os.RemoveAll(directory))
	}
	if err := p.awaitListener(ctx); err != nil {
		_ = p.Stop() // It would only repeat that the broker has gone.
		return nil, err
	}
	return p, nil
}

// PID returns the broker's process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Stop ends the broker with SIGTERM, or SIGKILL if that takes too long, waits
// for it and removes its directory. It is an error if the broker had already exited.
func (p *Process) Stop() error {
	var err error
	select {
	case <-p.exited:
		err = p.exitError()
	default:
		// Signalling fails only if the process has just gone, which is the aim.
		_ = p.command.Process.Signal(syscall.SIGTERM)
		select {
		case <-p.exited:
		case <-time.After(stopTimeout):
			_ = p.command.Process.Kill()
			<-p.exited
			err = fmt.Errorf("%s was killed after ignoring SIGTERM for %v", p.kind, stopTimeout)
		}
	}
	return errors.Join(err, os.RemoveAll(p.directory))
}

func (p *Process) spawn(b Broker, processor *int) (err error) {
	s := site{pinned: processor != nil}
	if s.directory, err = filepath.Abs(p.directory); err != nil {
		return err
	}
	if s.descriptors, err = host.RaiseDescriptorLimit(); err != nil {
		return err
	}
	if err := pickFreePorts(&s.listen, &s.admin); err != nil {
		return err
	}
	p.Address = s.listen
	if p.command, err = b.command(s); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(p.directory, logName))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // Only the child writes to it.
	p.command.Stdout, p.command.Stderr = log, log
	// In a group of its own the broker does not see the terminal's interrupt, and is stopped in order.
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	started := make(chan error)
	go p.supervise(processor, started)
	return <-started
}

// supervise starts the process and waits for it, on one thread: a child takes
// its affinity from the thread that forks it, and is sent Pdeathsig when that
// thread ends. It never unlocks, so that no other goroutine inherits the pinning.
func (p *Process) supervise(processor *int, started chan<- error) {
	runtime.LockOSThread()
	var err error
	if processor != nil {
		err = host.PinThread(*processor)
	}
	if err == nil {
		err = p.command.Start()
	}
	started <- err
	if err == nil {
		_ = p.command.Wait() // The outcome is in ProcessState.
		close(p.exited)
	}
}

func (p *Process) awaitListener(ctx context.Context) error {
	deadline := time.After(startTimeout)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.exited:
			return p.exitError()
		case <-deadline:
			return fmt.Errorf("%s did not listen on %v within %v%s", p.kind, p.Address, startTimeout, p.lastWords())
		case <-time.After(probeInterval):
		}
		if probe, err := net.DialTimeout("tcp", p.Address.String(), time.Second); err == nil {
			return probe.Close()
		}
	}
}

func (p *Process) exitError() error {
	return fmt.Errorf("%s ended by itself (%v)%s", p.kind, p.command.ProcessState, p.lastWords())
}

// lastWords returns the end of the broker's output as the tail of an error message.
func (p *Process) lastWords() string {
	const keptBytes = 400
	output, err := os.ReadFile(filepath.Join(p.directory, logName))
	if err != nil || len(output) == 0 {
		return ""
	}
	return ": " + strings.Join(strings.Fields(string(output[max(0, len(output)-keptBytes):])), " ")
}

// pickFreePorts fills in distinct loopback addresses that were free a moment ago.
func pickFreePorts(addresses ...*netip.AddrPort) error {
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	for _, address := range addresses {
		listener, err := net.Listen("tcp4", netip.AddrPortFrom(loopback, 0).String())
		if err != nil {
			return err
		}
		defer func() { _ = listener.Close() }() // Held to the end, so that the ports differ.
		if *address, err = netip.ParseAddrPort(listener.Addr().String()); err != nil {
			return err
		}
	}
	return nil
}
