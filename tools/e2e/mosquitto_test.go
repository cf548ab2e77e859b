package e2e

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// mosquitto prepares a run of mosquitto_pub or mosquitto_sub.
func (b *broker) mosquitto(tool, version, args string) *exec.Cmd {
	b.t.Helper()
	if _, err := exec.LookPath(tool); err != nil {
		unavailable(b.t, tool+" is not installed; Debian has it in mosquitto-clients")
	}
	host, port, err := net.SplitHostPort(b.Addr)
	check(b.t, err)
	ctx, cancel := context.WithTimeout(b.t.Context(), weirproc.Patience)
	b.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, tool, append([]string{"-h", host, "-p", port, "-V", version}, strings.Fields(args)...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func outputOf(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
	return string(output)
}

func eachVersion(t *testing.T, test func(t *testing.T, b *broker, version string)) {
	t.Parallel()
	for _, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, serve(t), version)
		})
	}
}

func TestMosquittoToolsTalk(t *testing.T) {
	eachVersion(t, func(t *testing.T, b *broker, version string) {
		var got strings.Builder
		subscriber := b.mosquitto("mosquitto_sub", version, "-t room/+ -q 2 -C 3 -F %q:%t:%p")
		subscriber.Stdout = &got
		check(t, subscriber.Start())
		b.awaitMetric("weir_subscriptions", 1)
		for qos := range 3 {
			outputOf(t, b.mosquitto("mosquitto_pub", version, fmt.Sprintf("-t room/%d -q %[1]d -m hello", qos)))
			b.awaitMetric("weir_messages_delivered_total", qos+1)
		}
		check(t, subscriber.Wait())
		if want := "0:room/0:hello\n1:room/1:hello\n2:room/2:hello\n"; got.String() != want {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	})
}

func TestMosquittoToolsAcrossAKill(t *testing.T) {
	eachVersion(t, func(t *testing.T, b *broker, version string) {
		const session = "-c -i away -q 1 -t orders/#"
		outputOf(t, b.mosquitto("mosquitto_sub", version, session+" -E"))
		var want strings.Builder
		for i := range 200 {
			fmt.Fprintln(&want, "order", i)
		}
		publisher := b.mosquitto("mosquitto_pub", version, "-q 1 -t orders/new -l")
		publisher.Stdin = strings.NewReader(want.String())
		outputOf(t, publisher)
		outputOf(t, b.mosquitto("mosquitto_pub", version, "-q 2 -r -t shop/state -m open"))
		b.crash()
		if got := outputOf(t, b.mosquitto("mosquitto_sub", version, session+" -C 200")); got != want.String() {
			t.Errorf("the backlog is %q", got)
		}
		if got := outputOf(t, b.mosquitto("mosquitto_sub", version, "-t shop/# -C 1 -F %r:%p")); got != "1:open\n" {
			t.Errorf("the retained value is %q", got)
		}
	})
}
