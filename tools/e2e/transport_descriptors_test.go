package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/internal/wire"
)

// knock sends a CONNECT, and waits for its answer or a close.
func knock(t *testing.T, conn net.Conn) (reason codec.Reason, answered bool) {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(weirproc.Patience)))
	_, _ = conn.Write(wire.Clean(codec.V5, "").Append(nil)) // the read shows a close
	var connack [4]byte
	_, err := io.ReadFull(conn, connack[:])
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the client is neither served nor refused")
	}
	return codec.Reason(connack[3]), err == nil
}

func (b *broker) socketTo(address string) net.Conn {
	b.t.Helper()
	conn, err := new(net.Dialer).DialContext(b.t.Context(), "tcp", address)
	check(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// admitUntilRefused returns the connections that were admitted.
func (b *broker) admitUntilRefused(most int) (admitted []net.Conn) {
	b.t.Helper()
	for range most {
		conn := b.socketTo(b.Addr)
		if reason, answered := knock(b.t, conn); !answered || reason.Failed() {
			return admitted
		}
		admitted = append(admitted, conn)
	}
	b.t.Fatalf("%d clients were all admitted", most)
	return nil
}

func TestALowDescriptorLimitRefusesNewClientsAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{256, 512} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			t.Parallel()
			b := &broker{t: t, dir: filepath.Join(t.TempDir(), "data")}
			b.command = weirproc.Serve(binary, b.dir, "shards=3")
			b.command.Args = append([]string{"-c", fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, limit), binary}, b.command.Args...)
			b.command.Binary = "/bin/sh"
			b.start()
			publisher, away := b.publisher(), b.subscriber("away", "bulk", 1)
			away.leave()
			b.awaitMetric("weir_connections", 1)
			admitted := b.admitUntilRefused(limit)
			if stated := b.Logged("ready")[0]["max_connections"]; strconv.Itoa(len(admitted)+1) != stated {
				t.Errorf("%d clients were admitted, and the log says %s", len(admitted)+1, stated)
			}
			b.awaitClosed("limits_max_connections", 1)

			// The log opens new segments while both addresses are besieged.
			bulk := series{"bulk", 256 << 10}
			var crowd []net.Conn
			for range 60 {
				crowd = append(crowd, b.socketTo(b.Admin))
			}
			for first := 0; first < 80; first += 8 {
				for range 20 {
					b.socketTo(b.Addr)
				}
				publisher.sendSeries(bulk, first, first+8)
			}
			if len(b.segments()) < 2 {
				t.Fatal("the log has opened no segment")
			}
			for _, conn := range append(crowd, admitted...) {
				check(t, conn.Close())
			}
			b.awaitClosed("limits_max_connections", 201)
			b.awaitMetric("weir_connections", 1)
			b.resume("away").takeSeries(bulk, 0, 80)
			b.stop()
		})
	}
}

func TestWithNoDescriptorLeftClientsAreRefusedAndLaterServed(t *testing.T) {
	t.Parallel()
	b := serve(t)
	publisher, subscriber := b.publisher(), b.subscriber("subscriber", "t", 1)
	// Lowered behind its back, the limit is not the one that the broker has planned for.
	var plenty unix.Rlimit
	check(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, nil, &plenty))
	check(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: plenty.Max}, nil))
	b.admitUntilRefused(64)
	for range 20 {
		b.socketTo(b.Addr) // silent, to take what an admission needs only for a moment
		b.admitUntilRefused(64)
	}
	pump(publisher, subscriber, series{"t", 1000}, 100)

	check(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, &plenty, nil))
	if refused := b.metric(`weir_connections_closed_total{reason="no_descriptors"}`); refused < 21 {
		t.Errorf("%d refusals were counted", refused)
	}
	b.publisher().send("t", "served again", false)
	subscriber.takeText("served again")
	b.stop()
}
