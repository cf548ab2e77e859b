// Package weirproc builds the weir binary and runs it as a child process.
package weirproc

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Patience bounds every wait. It is there to end a hang, not to measure speed.
const Patience = time.Minute

// Build compiles weir into dir and returns its path. The working directory must
// be inside the module. If TESTED_WEIR names a binary, as under make test, it copies that.
func Build(dir string) (string, error) {
	binary := filepath.Join(dir, "weir")
	if built := os.Getenv("TESTED_WEIR"); built != "" {
		// A file that this process has written could be open in a child just forked, and so not be run.
		if output, err := exec.Command("cp", built, binary).CombinedOutput(); err != nil {
			return "", fmt.Errorf("copying TESTED_WEIR: %w\n%s", err, output)
		}
		return binary, nil
	}
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "github.com/weirmq/weir/cmd/weir").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building weir: %w\n%s", err, output)
	}
	return binary, nil
}

// Command says how to run weir. It may be launched any number of times.
type Command struct {
	Binary string
	Args   []string
	// Dir, if not empty, is the working directory.
	Dir string
	// User, if not nil, is who the process runs as.
	User *syscall.Credential
}

// Serve returns a command that serves from dir on free loopback ports and logs
// JSON. Each setting is KEY=VALUE.
func Serve(binary, dir string, settings ...string) Command {
	args := []string{"serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data", dir, "--set", "log.format=json"}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return Command{Binary: binary, Args: args}
}

// Process is one run of weir.
type Process struct {
	// Addr and Admin are the host:port for MQTT and for HTTP, once Ready has returned.
	Addr, Admin string

	cmd    *exec.Cmd
	output output
	exited chan struct{}
}

// Launch starts the process. The kernel kills it if this program ends first.
func (c Command) Launch() (*Process, error) {
	p := &Process{cmd: exec.Command(c.Binary, c.Args...), exited: make(chan struct{})}
	p.output.grown = make(chan struct{})
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "WEIR_") })
	p.cmd.Dir = c.Dir
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Credential: c.User}
	started := make(chan error)
	go func() {
		// The signal comes when the thread that forked ends, so that must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // ProcessState has the outcome
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Start launches the process and waits until it serves.
func (c Command) Start() (*Process, error) {
	p, err := c.Launch()
	if err != nil {
		return nil, err
	}
	if err := p.Ready(); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// Ready waits for the JSON log's ready line, and sets Addr and Admin.
func (p *Process) Ready() error {
	entry, err := p.Await("ready", Patience)
	p.Addr, _, _ = strings.Cut(entry["listen"], ",")
	p.Admin = entry["admin"]
	return err
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, and does not wait.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// HasExited reports whether the process has ended.
func (p *Process) HasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill sends SIGKILL and waits for the end. It reports whether the signal is what
// ended the process.
func (p *Process) Kill() bool {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.exited
	status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == syscall.SIGKILL
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() (int, error) {
	signalErr := p.cmd.Process.Signal(syscall.SIGTERM)
	status, err := p.Wait()
	return status, cmp.Or(err, signalErr)
}

// Wait returns the exit status of a process that ends by itself, or -1 if a
// signal ended it.
func (p *Process) Wait() (int, error) {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-time.After(Patience):
		p.Kill()
		return -1, fmt.Errorf("weir has not exited after %v:\n%s", Patience, p.Output())
	}
}

// AwaitOpen waits until the process has a path open, and reports whether it saw
// that before the ready line or the end.
func (p *Process) AwaitOpen(path string) bool {
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline) && len(p.Logged("ready")) == 0; {
		if wanted, err := os.Stat(path); err == nil {
			descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID())) // the pattern is valid
			for _, descriptor := range descriptors {
				if found, err := os.Stat(descriptor); err == nil && os.SameFile(found, wanted) {
					return true
				}
			}
		}
		select {
		case <-p.exited:
			return false
		case <-time.After(200 * time.Microsecond):
		}
	}
	return false
}

// Prepare makes a temporary directory for a tool's run, and builds weir there unless a
// binary is given. After an error, nothing is left.
func Prepare(tool, given string) (dir, binary string, err error) {
	dir, err = os.MkdirTemp("", "weir-"+tool+"-")
	if err != nil || given != "" {
		return dir, given, err
	}
	binary, err = Build(dir)
	if err != nil {
		_ = os.RemoveAll(dir) // there is nothing to look at
		return "", "", err
	}
	return dir, binary, nil
}
