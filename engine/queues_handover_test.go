package engine_test

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// bytesRead counts for the whole process, so its test must not run beside another.
func bytesRead(t *testing.T) (bytes int) {
	t.Helper()
	counters, err := os.ReadFile("/proc/self/io")
	if err == nil {
		_, err = fmt.Sscanf(string(counters), "rchar: %d", &bytes)
	}
	if err != nil {
		t.Skip("this kernel does not count what a process reads: ", err)
	}
	return bytes
}

func TestABacklogThatCannotMoveIsNotReadOverAndOver(t *testing.T) {
	const members, small, large, size = 600, 1200, 900, 64 << 10
	b := startBroker(t)
	for i := range members {
		b.worker(fmt.Sprint("absent-", i), mqtttest.Persistent).Disconnect()
	}
	backend, filler := b.subscriber("backend", "clock", 0), noise(size)
	publishNumbers(backend, "jobs", 1, 0, small)
	for i := range large {
		backend.Publish("jobs", strconv.Itoa(small+i)+" "+filler, 1)
	}

	before := bytesRead(t)
	worker := b.worker("slow", mqtttest.Persistent, mqtttest.Property(codec.ReceiveMaximum, 1))
	b.connect("clock", mqtttest.Expiry(60), mqtttest.Will(mqtttest.Message{Topic: "clock"}), mqtttest.WillDelay(1)).Abandon()
	backend.Receive("clock", "")
	if read := bytesRead(t) - before; read > 3*large*size {
		t.Errorf("%d MiB were read for a backlog of %d", read>>20, large*size>>20)
	}

	seen := map[int]bool{}
	for range small + large {
		p, job := worker.Expect(codec.PUBLISH), 0
		if _, err := fmt.Sscan(p.Payload, &job); err != nil {
			t.Fatal(err)
		}
		seen[job] = true
		worker.Acknowledge(p)
	}
	wantEqual(t, "the number of distinct jobs", len(seen), small+large)
}
