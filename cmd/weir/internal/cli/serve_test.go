package cli

import (
	"bufio"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// asWeir makes the test binary act as weir, since serve takes over signals and
// GOMAXPROCS for its whole process.
const asWeir = "CLI_TEST_AS_WEIR=1"

func TestMain(m *testing.M) {
	if name, _, _ := strings.Cut(asWeir, "="); os.Getenv(name) != "" {
		os.Exit(Run(Process{Args: os.Args[1:], Environment: os.Environ(), Stdout: os.Stdout, Stderr: os.Stderr}))
	}
	os.Exit(m.Run())
}

// server is a process that runs weir serve.
type server struct {
	t       *testing.T
	command *exec.Cmd
	lines   *bufio.Scanner
	log     string
}

func startServer(t *testing.T, args ...string) *server {
	t.Helper()
	return startServerWith(t, nil, args...)
}

func startServerWith(t *testing.T, environment []string, args ...string) *server {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	command := exec.CommandContext(ctx, os.Args[0], append([]string{"serve", "--admin", "", "--set", "listen=127.0.0.1:0"}, args...)...)
	command.Dir, command.Env = t.TempDir(), append([]string{asWeir, "WEIR_PORT=1883"}, environment...)
	stderr, err := command.StderrPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cancel(); _ = command.Wait() })
	return &server{t: t, command: command, lines: bufio.NewScanner(stderr)}
}

// await reads the log up to a line that contains text.
func (s *server) await(text string) {
	s.t.Helper()
	for s.lines.Scan() {
		if s.log += s.lines.Text() + "\n"; strings.Contains(s.lines.Text(), text) {
			return
		}
	}
	s.t.Fatalf("%q is not in the log:\n%s", text, s.log)
}

func (s *server) signal(signal os.Signal) {
	s.t.Helper()
	if err := s.command.Process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

func (s *server) expectExit(want int) {
	s.t.Helper()
	for s.lines.Scan() {
		s.log += s.lines.Text() + "\n"
	}
	if err := s.command.Wait(); s.command.ProcessState.ExitCode() != want {
		s.t.Fatalf("got %v, want status %d; the log:\n%s", err, want, s.log)
	}
}

// startHeld returns a server that watches for signals but cannot get ready
// until its profile, a named pipe, is read.
func startHeld(t *testing.T) (s *server, pipe string) {
	t.Helper()
	pipe = filepath.Join(t.TempDir(), "profile")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	s = startServer(t, "--cpu-profile", pipe)
	s.await("WEIR_PORT")
	return s, pipe
}

func TestServeSurvivesHangupAndStopsCleanly(t *testing.T) {
	for _, stop := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		s := startServer(t, "--set", "log.format=json")
		s.await(`"msg":"ready"`)
		s.signal(syscall.SIGHUP)
		s.signal(stop)
		s.expectExit(exitOK)
	}
}

func TestSignalBeforeReadyStopsCleanly(t *testing.T) {
	s, pipe := startHeld(t)
	s.signal(syscall.SIGTERM)
	s.await("asked to stop")
	if profile, err := os.ReadFile(pipe); err != nil || len(profile) == 0 {
		t.Errorf("a profile of %d bytes, error %v", len(profile), err)
	}
	s.expectExit(exitOK)
}

func TestSecondSignalExitsAtOnce(t *testing.T) {
	s, _ := startHeld(t)
	s.signal(syscall.SIGTERM)
	s.await("asked to stop")
	s.signal(syscall.SIGINT)
	s.expectExit(exitFailure)
}

func TestServeThatCannotStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	s := startServer(t, "--listen", taken.Addr().String())
	s.await(taken.Addr().String())
	s.expectExit(exitFailure)

	s = startServer(t, "--set", "store.sync=never")
	s.await("weir: --set: store.sync: ")
	s.expectExit(exitUsage)
}
