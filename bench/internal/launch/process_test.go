//go:build linux

package launch

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/bench/internal/host"
)

// TestMain lets the test binary stand in for weir, and for a driver that starts it.
func TestMain(m *testing.M) {
	switch append(os.Args, "")[1] {
	case "version":
		fmt.Println("weir 1.2.3 (go1.26)")
	case "serve":
		fmt.Fprintln(os.Stderr, standIn(os.Args[2:]))
		os.Exit(1)
	case "drive":
		process, err := Broker{Kind: Weir, Path: os.Args[0]}.Start(context.Background(), Placement{Parent: os.Args[2]})
		if err != nil {
			panic(err)
		}
		fmt.Println(process.Address)
		_, _ = io.Copy(io.Discard, os.Stdin)
	default:
		os.Exit(m.Run())
	}
}

// standIn tells each connection how it was started, and keeps the connection open.
func standIn(arguments []string) error {
	if slices.Contains(arguments, "--wrong") {
		return errors.New("unknown flag --wrong")
	}
	processors, err := host.Processors()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", arguments[1])
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		_, _ = fmt.Fprintf(conn, "%v shards=%q %s\n", processors, os.Getenv("WEIR_SHARDS"), strings.Join(arguments, " "))
	}
}

func greet(t *testing.T, address string) (string, io.Reader) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	greeting, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(greeting), conn
}

func checkEmpty(t *testing.T, directory string) {
	t.Helper()
	if left, err := os.ReadDir(directory); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestStartsWeirPinnedOnItsDefaultsAndStopsIt(t *testing.T) {
	t.Setenv("WEIR_SHARDS", "7")
	processors, err := host.Processors()
	if err != nil {
		t.Fatal(err)
	}
	parent, last := t.TempDir(), processors[len(processors)-1]
	broker := Broker{Kind: Weir, Path: os.Args[0], Arguments: []string{"--set", "shards=2"}}
	process, err := broker.Start(t.Context(), Placement{Parent: parent, Processor: &last})
	if err != nil {
		t.Fatal(err)
	}
	got, _ := greet(t, process.Address.String())
	if err := process.Stop(); err != nil {
		t.Error(err)
	}

	start := fmt.Sprintf(`[%d] shards="" --listen %v --admin 127.0.0.1:`, last, process.Address)
	end := " --data " + filepath.Join(process.directory, "data") + " --set shards=2"
	if !strings.HasPrefix(got, start) || !strings.HasSuffix(got, end) {
		t.Errorf("started as %s\nwant %s...%s", got, start, end)
	}
	if status, _ := process.command.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGTERM {
		t.Errorf("ended by %v, want SIGTERM", process.command.ProcessState)
	}
	checkEmpty(t, parent)
}

func TestReportsWhyABrokerDidNotStart(t *testing.T) {
	parent := t.TempDir()
	_, err := Broker{Kind: Weir, Path: os.Args[0], Arguments: []string{"--wrong"}}.Start(t.Context(), Placement{Parent: parent})
	if want := "weir ended by itself (exit status 1): unknown flag --wrong"; err == nil || err.Error() != want {
		t.Errorf("got error %v, want %s", err, want)
	}
	checkEmpty(t, parent)
}

func TestBrokerEndsWhenTheDriverIsKilled(t *testing.T) {
	driver := exec.CommandContext(t.Context(), os.Args[0], "drive", t.TempDir())
	_, stdinErr := driver.StdinPipe()
	stdout, stdoutErr := driver.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, driver.Start()); err != nil {
		t.Fatal(err)
	}
	var address string
	if _, err := fmt.Fscanln(stdout, &address); err != nil {
		t.Fatal(err)
	}
	_, conn := greet(t, address)
	_ = driver.Process.Kill()
	_ = driver.Wait()
	if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the broker outlived the driver")
	}
}

func TestVersion(t *testing.T) {
	if got := (Broker{Kind: Weir, Path: os.Args[0]}).Version(t.Context()); got != "1.2.3" {
		t.Errorf("got version %q, want 1.2.3", got)
	}
}

func TestDurabilityFollowsTheSettings(t *testing.T) {
	for want, broker := range map[string]Broker{
		"before it acknowledges":   {Kind: Weir, Arguments: []string{"--set", "store.sync_interval=2s"}},
		"at intervals":             {Kind: Weir, Arguments: []string{"--set", "store.sync=memory", "--set=store.sync='interval'"}},
		"keeps nothing on disk":    {Kind: Weir, Arguments: []string{"--set", "store.sync=memory"}},
		"configuration file":       {Kind: Weir, Arguments: []string{"--config", "weir.toml"}},
		"acknowledges from memory": {Kind: FlashMQ},
		"stopped cleanly":          {Kind: Mosquitto, Needs: Needs{Persistence: true}},
	} {
		if got := broker.Durability(); !strings.Contains(got, want) {
			t.Errorf("%+v: got %q, want %q in it", broker, got, want)
		}
	}
}
