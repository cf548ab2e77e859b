package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// binaryVariable hands the binary to a test that runs in a child process.
const binaryVariable = "E2E_WEIR_BINARY"

var binary = os.Getenv(binaryVariable)

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	if binary != "" {
		m.Run()
		return nil
	}
	dir, err := os.MkdirTemp("", "weir-e2e-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if binary, err = weirproc.Build(dir); err != nil {
		return err
	}
	for _, path := range []string{dir, binary} {
		if err := os.Chmod(path, 0o755); err != nil { // one test runs it as another user
			return err
		}
	}
	m.Run()
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unavailable skips a test that this machine cannot run, except in CI.
func unavailable(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// eventually polls for what the broker does not announce.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(weirproc.Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(weirproc.Patience):
		t.Fatal("nothing arrived")
	}
	return value
}

// broker is a data directory, and the latest run of weir on it.
type broker struct {
	*weirproc.Process
	t       *testing.T
	dir     string
	command weirproc.Command
}

func serve(t *testing.T, settings ...string) *broker {
	t.Helper()
	return serveFrom(t, filepath.Join(t.TempDir(), "data"), settings...)
}

func serveFrom(t *testing.T, dir string, settings ...string) *broker {
	t.Helper()
	b := &broker{t: t, dir: dir, command: weirproc.Serve(binary, dir, append([]string{"shards=3"}, settings...)...)}
	b.start()
	return b
}

func launch(t *testing.T, command weirproc.Command) *weirproc.Process {
	t.Helper()
	process, err := command.Launch()
	check(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			output := process.Output()
			t.Logf("weir wrote:\n%s", output[max(0, len(output)-4000):])
		}
	})
	return process
}

func (b *broker) start() {
	b.t.Helper()
	b.Process = launch(b.t, b.command)
	check(b.t, b.Ready())
}

func (b *broker) kill() {
	b.t.Helper()
	if !b.Kill() {
		b.t.Fatal("weir had ended by itself")
	}
}

// crash is kill -9 and a new start.
func (b *broker) crash() {
	b.t.Helper()
	b.kill()
	b.start()
}

func (b *broker) stop() {
	b.t.Helper()
	if status, err := b.Stop(); status != 0 || err != nil {
		b.t.Fatalf("after SIGTERM: status %d, error %v", status, err)
	}
}

func (b *broker) metric(name string) int {
	b.t.Helper()
	samples, err := b.Metrics()
	check(b.t, err)
	value, ok := samples[name]
	if !ok {
		b.t.Fatalf("/metrics has no %s", name)
	}
	return int(value)
}

func (b *broker) dropped(reason string) int {
	b.t.Helper()
	return b.metric(fmt.Sprintf("weir_messages_dropped_total{reason=%q}", reason))
}

func (b *broker) awaitMetric(name string, want int) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%s is %d", name, want), func() bool { return b.metric(name) == want })
}

// segments returns the paths of the log's files, oldest first.
func (b *broker) segments() []string {
	b.t.Helper()
	paths, err := filepath.Glob(filepath.Join(b.dir, "0*"))
	check(b.t, err)
	return paths
}

// diskBytes returns the size of the segments, without the zeros that are written ahead of small commits.
func (b *broker) diskBytes() (total int) {
	b.t.Helper()
	for _, path := range b.segments() {
		switch info, err := os.Stat(path); {
		case err != nil: // compaction has just removed it
		case info.Size()%(256<<10) == 0:
			data, _ := os.ReadFile(path)
			total += len(bytes.TrimRight(data, "\x00"))
		default:
			total += int(info.Size())
		}
	}
	return total
}

// contents returns the bytes of every file under dir.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := make(map[string]string)
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		files[path] = string(data)
		return err
	}))
	return files
}
