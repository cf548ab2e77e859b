//go:build linux

package launch

import (
	"cmp"
	"context"
	"crypto/x509"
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
	"github.com/weirmq/weir/bench/internal/workload"
)

const (
	startTimeout = 30 * time.Second
	stopTimeout  = 30 * time.Second
	// storageTimeout is for a stop or a start that writes or reads a backlog.
	storageTimeout = 10 * time.Minute
	probeInterval  = 500 * time.Microsecond
	logName        = "output.log"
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
	// Authorities trusts its certificate, if it has one.
	Authorities *x509.CertPool
	// Others are the further nodes of its cluster, which stop with it.
	Others []*Process

	broker    Broker
	processor *int
	site
	command *exec.Cmd
	started time.Time
	exited  chan struct{} // closed once the process has been reaped
}

// Start runs the broker on a free loopback port with a directory of its own,
// and returns once it accepts connections. The caller must call Stop. Should
// this process die first, the kernel kills the broker.
func (b Broker) Start(ctx context.Context, placement Placement) (*Process, error) {
	nodes := make([]*Process, 1)
	if b.Kind == WeirCluster {
		nodes = make([]*Process, clusterNodes)
	}
	var ports []*netip.AddrPort
	for i := range nodes {
		p := &Process{broker: b, processor: placement.Processor}
		nodes[i], ports = p, append(ports, &p.listen, &p.admin, &p.peer)
	}
	first := nodes[0]
	first.Others = nodes[1:]
	err := pickFreePorts(ports...)
	if err == nil {
		err = spawnAll(nodes, placement.Parent)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", b.Kind, err), first.Stop())
	}
	for _, p := range nodes {
		if b.Kind == WeirCluster {
			err = p.awaitReady(ctx)
		} else {
			err = p.awaitListener(ctx, startTimeout)
		}
		if err != nil {
			_ = first.Stop() // It would only repeat that the broker has gone.
			return nil, err
		}
	}
	if b.Kind.IsWeir() && b.Roles {
		if err := first.storeUser(ctx); err != nil {
			return nil, errors.Join(err, first.Stop())
		}
	}
	return first, nil
}

func spawnAll(nodes []*Process, parent string) error {
	for _, p := range nodes {
		if err := p.prepare(parent); err != nil {
			return err
		}
	}
	if len(nodes) > 1 {
		if err := introduce(nodes); err != nil {
			return err
		}
	}
	for _, p := range nodes {
		if err := p.spawn(); err != nil {
			return err
		}
	}
	return nil
}

// Restart ends the broker and starts it again on the same address and data.
// Weir is killed. A peer is stopped cleanly, because only then does it save.
// It returns when the program was executed and the size of the data that it found.
func (p *Process) Restart(ctx context.Context) (started time.Time, diskBytes int64, err error) {
	signal := syscall.SIGTERM
	if p.broker.Kind == Weir {
		signal = syscall.SIGKILL
	}
	if err := p.end(ctx, signal, storageTimeout); err != nil {
		return time.Time{}, 0, err
	}
	if diskBytes, err = p.DiskBytes(); err != nil {
		return time.Time{}, 0, err
	}
	if err := p.spawn(); err != nil {
		return time.Time{}, 0, err
	}
	return p.started, diskBytes, p.awaitListener(ctx, storageTimeout)
}

// DiskBytes returns the size of the broker's data.
func (p *Process) DiskBytes() (int64, error) { return host.DirectoryBytes(p.data()) }

// URL returns the address with the scheme of its transport, if it has one.
func (p *Process) URL() string { return p.broker.url(p.site) }

// PID returns the broker's process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Stop ends the broker with SIGTERM, or SIGKILL if that takes too long, waits
// for it and removes its directory. It is an error if the broker had already exited.
func (p *Process) Stop() (err error) {
	signal := syscall.SIGTERM
	if p.broker.Persistence && p.broker.Kind != Weir || p.broker.Kind == WeirCluster {
		signal = syscall.SIGKILL // It would only save, or hand over, what is about to be removed.
	}
	for _, node := range append([]*Process{p}, p.Others...) {
		if node.command != nil {
			err = errors.Join(err, node.end(context.Background(), signal, stopTimeout))
		}
		err = errors.Join(err, os.RemoveAll(node.directory))
	}
	return err
}

func (p *Process) end(ctx context.Context, signal syscall.Signal, patience time.Duration) (err error) {
	select {
	case <-p.exited:
		return p.exitError()
	default:
	}
	// Signalling fails only if the process has just gone, which is the aim.
	_ = p.command.Process.Signal(signal)
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(patience):
		err = fmt.Errorf("%s was killed after ignoring SIGTERM for %v", p.broker.Kind, patience)
	}
	_ = p.command.Process.Kill()
	<-p.exited
	return err
}

// prepare makes the broker's directory, with what it expects to find there.
func (p *Process) prepare(parent string) (err error) {
	p.pinned = p.processor != nil
	if parent, err = filepath.Abs(cmp.Or(parent, os.TempDir())); err != nil {
		return err
	}
	if p.directory, err = os.MkdirTemp(parent, "weir-bench-"+string(p.broker.Kind)+"-"); err != nil {
		return err
	}
	if p.descriptors, err = host.RaiseDescriptorLimit(); err != nil {
		return err
	}
	p.Address = p.listen
	if p.broker.Transport == workload.TLS {
		if p.Authorities, err = p.writeCertificate(); err != nil {
			return err
		}
	}
	if p.broker.User != "" {
		if err := p.writePassword(p.broker.User, p.broker.Password); err != nil {
			return err
		}
	}
	return os.Mkdir(p.data(), 0o700)
}

func (p *Process) spawn() error {
	command, err := p.broker.command(p.site)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(p.directory, logName))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // Only the child writes to it.
	command.Stdout, command.Stderr = log, log
	// In a group of its own the broker does not see the terminal's interrupt, and is stopped in order.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	started := make(chan error)
	go p.supervise(command, started)
	return <-started
}

// supervise starts the process and waits for it, on one thread: a child takes
// its affinity from the thread that forks it, and is sent Pdeathsig when that
// thread ends. It never unlocks, so that no other goroutine inherits the pinning.
func (p *Process) supervise(command *exec.Cmd, started chan<- error) {
	runtime.LockOSThread()
	var err error
	if p.processor != nil {
		err = host.PinThread(*p.processor)
	}
	if err == nil {
		p.started = time.Now()
		err = command.Start()
	}
	if err != nil {
		started <- err
		return
	}
	exited := make(chan struct{})
	p.command, p.exited = command, exited
	started <- nil
	_ = command.Wait() // The outcome is in ProcessState.
	close(exited)
}

func (p *Process) awaitListener(ctx context.Context, patience time.Duration) error {
	deadline := time.After(patience)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.exited:
			return p.exitError()
		case <-deadline:
			return fmt.Errorf("%s did not listen on %v within %v%s", p.broker.Kind, p.Address, patience, p.lastWords())
		case <-time.After(probeInterval):
		}
		if probe, err := net.DialTimeout("tcp", p.Address.String(), time.Second); err == nil {
			return probe.Close()
		}
	}
}

func (p *Process) exitError() error {
	return fmt.Errorf("%s ended by itself (%v)%s", p.broker.Kind, p.command.ProcessState, p.lastWords())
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
