//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// refusingAddress holds a loopback port without listening on it.
func refusingAddress(t *testing.T) string {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(fd) })
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	address, err := unix.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("127.0.0.1:%d", address.(*unix.SockaddrInet4).Port)
}

func checkOneLineError(t *testing.T, commandLine string, wantStatus int, want string) {
	t.Helper()
	var stdout, stderr strings.Builder
	status := execute(t.Context(), strings.Fields(commandLine), &stdout, &stderr)
	message := stderr.String()
	if status != wantStatus || stdout.Len() > 0 || strings.Count(message, "\n") != 1 || !strings.Contains(message, want) {
		t.Errorf("%s: status %d, stdout %q, stderr %q; want status %d and one line with %q",
			commandLine, status, &stdout, message, wantStatus, want)
	}
}

func TestWrongCallsExitWithTwo(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	run, absent := "run --addr "+refusingAddress(t)+" ", t.TempDir()+"/absent"
	secure := strings.Replace(run, "127", "tls://127", 1)
	for commandLine, want := range map[string]string{
		"runs":                                 `unknown command "runs"`,
		"run":                                  `"addr" not set`,
		"run --addr 1883":                      `HOST:PORT, not "1883"`,
		run + "--loud":                         "unknown flag: --loud",
		run + "fanout":                         `unknown workload "fanout": choose from fanout-q0, `,
		run + "--qos 3":                        "QoS must be from 0 to 2, not 3",
		run + "--scale 0":                      "scale must be more than 0",
		run + "--scale 1,-1":                   "scale must be more than 0, not -1",
		run + "--scale 1,":                     "want a number",
		run + "--scale NaN":                    "scale must be more than 0",
		run + "--scale 1e30 backlog":           "messages must be from 0 to",
		run + "--qos 0 backlog":                "a backlog needs persistent sessions",
		run + "--rate 5 stalled":               "cannot be paced",
		run + "idle":                           "needs --pid",
		run + "fanout-tls":                     "needs a tls:// address",
		run + "--ca " + absent:                 "--ca needs a tls://",
		"run --addr tls://127.0.0.1:0":         "URL with a port",
		"run --addr quic://127.0.0.1:0":        "URL with a port",
		secure + "--ca " + os.DevNull:          "holds no PEM certificate",
		run + "--rate 0 reconnect":             "a storm needs",
		"compare --user ann":                   "needs both a password and a user",
		run + "--window 0":                     "window must be from 1 to 8192, not 0",
		run + "--subscribers many":             "want a whole number",
		run + "--payload 4":                    "payload must be from 8 to",
		run + "--payload 4K":                   "want a size",
		run + "--payload 32MiB":                "is 4294967296 bytes, over the limit",
		run + "--persistent=perhaps":           "want true or false",
		run + "--duration 0s":                  "duration must be more than 0",
		run + "--warmup -1s":                   "warm-up must be 0 or more",
		run + "--stall-timeout 0s":             "stall timeout must be more than 0",
		run + "--pid -1":                       "pid -1: no such process",
		run + "--cpu 100000":                   "processor 100000 is not among",
		run + "--publishers 2 --subscribers 3": "pairs-q0: pairs need as many publishers as subscribers",
		"compare --runs 0":                     "runs must be 1 or more",
		"compare --no-pin --cpu 0":             "pinning is off",
		"compare --no-pin --brokers nats":      `unknown broker "nats"`,
		"compare --no-pin":                     "weir was not found beside this program or on PATH",
		"compare --no-pin --weir " + absent:    "cannot run weir",
		"compare --no-pin --dir " + absent:     "no such file or directory",
	} {
		checkOneLineError(t, commandLine, exitUsage, want)
	}
}

func TestUnreachableBrokerExitsWithOne(t *testing.T) {
	address := refusingAddress(t)
	checkOneLineError(t, "run --addr "+address, exitFailure, "cannot reach a broker at "+address+": connection refused")
}
