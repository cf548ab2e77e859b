package cli

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// manager stands where systemd would.
type manager struct {
	t           *testing.T
	socket      *net.UnixConn
	environment []string
}

func listenAsManager(t *testing.T, name string) manager {
	t.Helper()
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetReadDeadline(time.Now().Add(time.Minute))
	return manager{t, socket, []string{"NOTIFY_SOCKET=" + name}}
}

func (m manager) expect(pattern string) {
	m.t.Helper()
	message := make([]byte, 4096)
	n, err := m.socket.Read(message)
	if err != nil || !regexp.MustCompile("^"+pattern+"$").Match(message[:n]) {
		m.t.Fatalf("got %q (error %v), want %q", message[:n], err, pattern)
	}
}

// expectNoMore is for after the broker's exit, when all that it sent is queued.
func (m manager) expectNoMore() {
	m.t.Helper()
	if _, err := m.socket.WriteTo([]byte("end"), m.socket.LocalAddr()); err != nil {
		m.t.Fatal(err)
	}
	m.expect("end")
}

func TestServeNotifiesTheServiceManager(t *testing.T) {
	for kind, name := range map[string]string{"path": filepath.Join(t.TempDir(), "n"), "abstract": fmt.Sprintf("@weir-test-%d", os.Getpid())} {
		t.Run(kind, func(t *testing.T) {
			m, dir := listenAsManager(t, name), t.TempDir()
			config, socket := filepath.Join(dir, "weir.toml"), filepath.Join(dir, "s")
			write := func(text string) {
				if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			write("")
			s := startServerWith(t, m.environment, "--config", config, "--listen", "unix://"+socket)
			m.expect("READY=1")
			conn, err := net.Dial("unix", socket)
			if err != nil {
				t.Fatalf("ready, but not listening: %v", err)
			}
			_ = conn.Close()

			// A failed reload leaves the broker serving, so it is ready again too.
			for text, outcome := range map[string]string{"log.level = 'debug'": "msg=reloaded", "no such thing": "reload failed"} {
				write(text)
				s.signal(syscall.SIGHUP)
				m.expect("RELOADING=1\nMONOTONIC_USEC=[1-9][0-9]*\n")
				m.expect("READY=1")
				s.await(outcome)
			}

			s.signal(syscall.SIGTERM)
			m.expect("STOPPING=1")
			s.expectExit(exitOK)
			m.expectNoMore()
		})
	}
}

func TestServeThatCannotRecoverIsNeverReady(t *testing.T) {
	data := t.TempDir()
	startServer(t, "--data", data).await("msg=ready") // it holds the directory's lock
	m := listenAsManager(t, filepath.Join(t.TempDir(), "n"))
	startServerWith(t, m.environment, "--data", data).expectExit(exitFailure)
	m.expectNoMore()
}

func TestServeOutlivesAMissingServiceManager(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "n")
	s := startServerWith(t, []string{"NOTIFY_SOCKET=" + missing})
	s.await("cannot notify the service manager")
	if !strings.Contains(s.log, missing) {
		t.Errorf("the warning does not name the socket:\n%s", s.log)
	}
	s.signal(syscall.SIGTERM)
	s.expectExit(exitOK)
}
