package conn_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

func (r *rig) openLasting(id string, cleanStart bool) *rigLink {
	connect := &codec.Connect{Version: codec.V5, ClientID: []byte(id), CleanStart: cleanStart}
	connect.Properties = connect.Properties.AppendUint(codec.SessionExpiryInterval, rigExpiry)
	l := r.open(connect)
	r.settle()
	l.written = nil
	return l
}

// count returns how many packets of a type the link has been written.
func (l *rigLink) count(t codec.Type) (n int) {
	for rest := l.written; len(rest) > 0; {
		header, _, _, _ := codec.Split(rest, l.version) // the broker writes whole packets
		if header.Type == t {
			n++
		}
		rest = rest[header.Size+header.Length:]
	}
	return n
}

// listOf returns a SUBSCRIBE or an UNSUBSCRIBE with the filters f/0, f/1 and so on.
func listOf(t codec.Type, filters int) []byte {
	subscribe, unsubscribe := codec.Subscribe{ID: 1}, codec.Unsubscribe{ID: 1}
	for i := range filters {
		filter := fmt.Append(nil, "f/", i)
		subscribe.Subscriptions, unsubscribe.Filters = subscribe.Subscriptions.Append(codec.Subscription{Filter: filter}), unsubscribe.Filters.Append(filter)
	}
	if t == codec.SUBSCRIBE {
		return subscribe.Append(nil, codec.V5)
	}
	return unsubscribe.Append(nil, codec.V5)
}

// publishNumbered publishes to f/0, f/1 and so on, at QoS 1.
func (r *rig) publishNumbered(count int, retain bool) {
	publisher := r.openLasting("publisher", true)
	for i := range count {
		publish := codec.Publish{Topic: fmt.Append(nil, "f/", i), Payload: []byte("v"), QoS: 1, ID: 1, Retain: retain}
		publisher.conn.Received(publish.Append(nil, codec.V5))
		if i%1000 == 0 {
			r.settle()
		}
	}
	r.settle()
}

func TestAPacketWithTooManyFiltersIsRefusedWhole(t *testing.T) {
	t.Parallel()
	const most = 20_000
	r := newRig(t, 1, inMemory, func(c *tuning.Config) { c.Caps.MaxSubscriptions, c.MaxPacket = most/2, 16<<20 })
	for _, kind := range []codec.Type{codec.SUBSCRIBE, codec.UNSUBSCRIBE} {
		tooMany := listOf(kind, most+1)
		for _, input := range [][]byte{tooMany, {tooMany[0], 0x80, 0x80, 0x80, 6}} { // the header of one with 12 MiB
			l := r.openLasting("greedy", true)
			l.conn.Received(input)
			r.settle()
			reason := fmt.Appendf(nil, "one %v may have 20000 filters and 5120000 bytes", kind)
			if l.count(codec.DISCONNECT) != 1 || !bytes.Contains(l.written, reason) || r.hub.Router.Len() > 0 {
				t.Errorf("a %v of %d bytes makes %d subscriptions, and gets %.200q", kind, len(input), r.hub.Router.Len(), l.written)
			}
		}
	}
	l := r.openLasting("gateway", true)
	l.conn.Received(listOf(codec.SUBSCRIBE, most))
	r.settle()
	if l.count(codec.SUBACK) != 1 || r.hub.Router.Len() != most/2 {
		t.Errorf("the largest SUBSCRIBE makes %d subscriptions, and gets %d SUBACKs", r.hub.Router.Len(), l.count(codec.SUBACK))
	}
}

func TestFiltersInBulkWaitForTheCommitOfThoseBefore(t *testing.T) {
	t.Parallel()
	const gateways, filters = 4, 3000
	r := newRig(t, 1, onDisk, nil)
	var links []*rigLink
	for i := range gateways {
		links = append(links, r.openLasting(fmt.Sprint("gateway", i), true))
	}
	device := r.openLasting("device", true)
	r.disk.Lock()
	for _, l := range links {
		l.conn.Received(listOf(codec.SUBSCRIBE, filters))
		r.turn()
	}
	device.subscribe("mine", 1)
	if got := r.hub.Router.Len(); got != filters+1 {
		t.Errorf("%d subscriptions are made before a commit, want the first gateway's and the device's", got)
	}
	r.disk.Unlock()
	for range 2 * gateways {
		before := r.hub.Router.Len()
		if err := r.log.Flush(); err != nil {
			t.Fatal(err)
		}
		r.hub.Shards[0].Turn()
		if made := r.hub.Router.Len() - before; made > filters {
			t.Errorf("one turn makes %d subscriptions", made)
		}
	}
	for i, l := range append(links, device) {
		if l.count(codec.SUBACK) != 1 {
			t.Errorf("client %d has %d SUBACKs", i, l.count(codec.SUBACK))
		}
	}
}

func TestATakeoverTakesOneTurnsFiltersAtMost(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, inMemory, nil)
	var input []byte
	for _, filters := range []int{3000, 6000, 9000} {
		input = append(input, listOf(codec.SUBSCRIBE, filters)...)
	}
	r.openLasting("gateway", true).conn.Received(input)
	r.openLasting("gateway", false)
	if got := r.hub.Router.Len(); got != 6000 {
		t.Errorf("the session has %d subscriptions, want those of the first two packets", got)
	}
}

func TestUnsubscribingCancelsOnlyItsOwnAmongManyCursors(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, onDisk, nil)
	r.publishNumbered(300, true)
	l := r.openLasting("gateway", true)
	// The cursors are made before and after the first is cancelled, some twice for one filter.
	l.conn.Received(bytes.Join([][]byte{
		listOf(codec.SUBSCRIBE, 200), listOf(codec.UNSUBSCRIBE, 50), listOf(codec.SUBSCRIBE, 20), listOf(codec.SUBSCRIBE, 20), listOf(codec.UNSUBSCRIBE, 10),
	}, nil))
	r.settle()
	if got, want := l.count(codec.PUBLISH), 150+2*10; got != want {
		t.Errorf("%d values are sent, want %d", got, want)
	}
}

func TestALongQueueIsFreedOverSeveralTurns(t *testing.T) {
	t.Parallel()
	const queued = 2*message.ReleaseStep + 1
	r := newRig(t, 1, inMemory, nil)
	l := r.openLasting("away", true)
	l.subscribe("f/#", 1)
	l.conn.HungUp()
	r.publishNumbered(queued, false)
	s := r.hub.Shards[0]
	r.open(&codec.Connect{Version: codec.V5, ClientID: []byte("away"), CleanStart: true})
	for turn, want := range []int{queued, message.ReleaseStep + 1, 1, 0} {
		if s.Table.Len() != want || s.Env.Waiting != 0 || s.Env.WaitingBytes != 0 || s.Env.Dropped[drop.SessionEnded] != queued {
			t.Fatalf("after %d turns %d messages are held, want %d; %d wait, and %d are dropped", turn, s.Table.Len(), want, s.Env.Waiting, s.Env.Dropped[drop.SessionEnded])
		}
		r.turn()
	}
}

func TestALongReplayDoesNotKeepAShortOneWaiting(t *testing.T) {
	t.Parallel()
	const values = 20_000
	r := newRig(t, 1, inMemory, nil)
	r.publishNumbered(values, true)
	dashboard, device := r.openLasting("dashboard", true), r.openLasting("device", true)
	dashboard.subscribe("f/#", 0)
	device.subscribe("f/7", 0)
	r.turn()
	r.turn()
	if dashboard.count(codec.PUBLISH) == values || device.count(codec.PUBLISH) != 1 {
		t.Errorf("after two turns the dashboard has %d values and the device %d", dashboard.count(codec.PUBLISH), device.count(codec.PUBLISH))
	}
}

func TestRetainedValuesAreReadFromTheDiskOnce(t *testing.T) {
	t.Parallel()
	const values = 600
	r := newRig(t, 1, onDisk, func(c *tuning.Config) { c.Retained.MemoryBytes = 0 })
	r.publishNumbered(values, true) // so that none is in memory, as after a start
	caps := r.hub.Settings.Load().Retained
	caps.MemoryBytes = math.MaxInt64
	r.hub.Values.SetCaps(caps)
	var reads [2]int
	for i := range reads {
		l := r.openLasting("reader", true)
		r.awaitReads = func() {
			if l.conn.Session().AwaitsDisk() {
				reads[i]++
			}
			r.hub.Reader.Wait()
		}
		l.subscribe("f/#", 0)
		r.settle()
		r.awaitReads = nil
		if got := l.count(codec.PUBLISH); got != values {
			t.Fatalf("subscriber %d has %d values", i, got)
		}
	}
	if reads[0] == 0 || reads[1] > 0 {
		t.Errorf("the subscribers have waited for %v reads, want some for the first alone", reads)
	}
}
