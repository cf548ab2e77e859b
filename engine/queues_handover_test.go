package engine_test

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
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

// takeJobs acknowledges so many messages, which must all differ.
func takeJobs(t *testing.T, worker *mqtttest.Client, jobs int) {
	t.Helper()
	seen := map[string]bool{}
	for range jobs {
		p := worker.Expect(codec.PUBLISH)
		seen[p.Payload] = true
		worker.Acknowledge(p)
	}
	wantEqual(t, "the number of distinct jobs", len(seen), jobs)
}

// handedAhead is how many messages are handed to a member beyond its window.
const handedAhead = 1024

func TestAMemberThatIsStuckKeepsNoBacklogFromTheOthers(t *testing.T) {
	t.Parallel()
	withEveryStrategy(t, func(t *testing.T, b *testBroker) {
		const jobs = 1500
		b.worker("absent", mqtttest.Persistent).Disconnect()
		rotating("jobs", 1).publishTo(b, 0, jobs)
		b.worker("stuck", mqtttest.Persistent, mqtttest.Property(codec.ReceiveMaximum, 1))
		b.awaitDepth("stuck", handedAhead)
		takeJobs(t, b.worker("healthy"), jobs-handedAhead-1)
	})
}

func TestABacklogMovesToTheMembersThatMayReadIt(t *testing.T) {
	t.Parallel()
	const rules, absent, forAlice, forBob = "user alice\ntopic read jobs/a\nuser bob\ntopic read jobs/b\n", 16, 1200, 100
	for name, stuckWith := range map[string]int{"with no member for some": 0, "with a member that is stuck": handedAhead + 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t, secured(t, rules), func(c *engine.Config) { c.Shards = 1 }).oneNode() // or several may take the last room
			member := func(id, user string, options ...mqtttest.Option) *mqtttest.Client {
				return b.subscriber(id, "$share/g/jobs/+", 1, append(options, login(user), mqtttest.Persistent)...)
			}
			for i := range absent {
				member(fmt.Sprint("absent-", i), []string{"alice", "bob"}[i*2/absent]).Disconnect()
			}
			rotating("jobs/a", 1).publishTo(b, 0, forAlice, login("admin"))
			rotating("jobs/b", 1).publishTo(b, 0, forBob, login("admin"))
			if stuckWith > 0 {
				member("stuck", "alice", mqtttest.Property(codec.ReceiveMaximum, 1))
				b.awaitDepth("stuck", stuckWith-1)
			}
			bob := member("healthy", "bob")
			takeJobs(t, bob, forBob)
			b.reloadACL(rules + "topic read jobs/a\n")
			takeJobs(t, bob, forAlice-stuckWith)
		})
	}
}

func TestAMessageMovesOnceTheOneThatHeldItUpHasExpired(t *testing.T) {
	t.Parallel()
	const otherGroup = "$share/other/more"
	b := startBroker(t, func(c *engine.Config) { c.Shards = 1 })
	backend := b.connect("backend")
	narrow := mqtttest.Property(codec.ReceiveMaximum, 1)
	b.worker("first", mqtttest.Persistent).Disconnect()
	second := b.worker("second", mqtttest.Persistent)
	second.Subscribe(otherGroup, 1)
	second.Disconnect()
	stuck := b.worker("stuck", mqtttest.Persistent, narrow)
	publishNumbers(backend, "jobs", 1, 0, 1100)
	stuck.Expect(codec.PUBLISH)
	stuck.Disconnect()
	for range 3 { // one for each
		backend.PublishMessage(mqtttest.Message{Topic: "jobs", QoS: 1, Properties: withNumber(codec.MessageExpiryInterval, 2)})
	}
	backend.Publish("more", "behind", 1)
	publishNumbers(backend, "jobs", 1, 0, 3)
	b.connect("stuck", mqtttest.Persistent, narrow)
	b.subscriber("other", otherGroup, 1).Receive("more", "behind")
}
