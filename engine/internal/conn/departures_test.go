package conn_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/shard/departures"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// watchEachOther connects clients that have wills under status/, and subscribe to that.
func (r *rig) watchEachOther(clients int, options ...mqtttest.Option) (links []*rigLink) {
	for i := range clients {
		will := mqtttest.Will(mqtttest.Message{Topic: fmt.Sprint("status/", i), Payload: "gone"})
		links = append(links, r.open(mqtttest.NewConnect(fmt.Sprint(i), append([]mqtttest.Option{will}, options...)...)))
		links[i].subscribe("status/#", 0)
	}
	r.settle()
	return links
}

func (r *rig) watchWills() *rigLink {
	watcher := r.open(mqtttest.NewConnect("watcher"))
	watcher.subscribe("status/#", 0)
	r.settle()
	return watcher
}

func (r *rig) expired() (sessions uint64) {
	for _, s := range r.hub.Shards {
		sessions += s.Counts.Expired
	}
	return sessions
}

func (l *rigLink) wills() int { return bytes.Count(l.written, []byte("gone")) }

func TestWillsOfAWaveAreNotSentToTheRestOfIt(t *testing.T) {
	t.Parallel()
	const clients, crowd = 1000, 64
	for _, options := range [][]mqtttest.Option{nil, {mqtttest.Persistent}} {
		r := newRig(t, 2, onDisk, nil)
		watcher, links := r.watchWills(), r.watchEachOther(clients, options...)
		for i, l := range links {
			if l.conn.HungUp(); i%100 == 99 { // a loop sees only so many in a round
				r.advance(time.Millisecond)
			}
		}
		for range 20 {
			r.advance(time.Millisecond)
		}
		// Once the clean ones are less than a crowd, their wills go out at once.
		stats := r.stats()
		if sent := stats.Delivered + stats.Dropped[drop.SessionEnded]; watcher.wills() != clients || sent > clients+crowd*crowd {
			t.Errorf("the watcher has %d wills, and %d copies have been sent", watcher.wills(), sent)
		}
		if want := int64(clients * len(options)); stats.Offline != want || r.expired() != 0 {
			t.Errorf("%d sessions are left and %d have expired, want %d and 0", stats.Offline, r.expired(), want)
		}
	}
}

func TestAHeldWillComesBeforeItsClientsReturn(t *testing.T) {
	t.Parallel()
	for _, options := range [][]mqtttest.Option{nil, {mqtttest.Persistent}} {
		r := newRig(t, 2, onDisk, nil)
		watcher := r.watchWills()
		r.watchEachOther(100, options...)[0].conn.HungUp()
		if r.settle(); watcher.wills() > 0 {
			t.Fatal("the will has not been held")
		}
		back := r.open(mqtttest.NewConnect("0", options...))
		back.conn.Received((&codec.Publish{Topic: []byte("status/0"), Payload: []byte("back")}).Append(nil, back.version))
		for range 2 * departures.Quiet {
			r.advance(time.Millisecond)
		}
		if watcher.wills() != 1 || !bytes.HasSuffix(watcher.written, []byte("back")) || back.closed {
			t.Errorf("the watcher has been sent %q", watcher.written)
		}
	}
}

func TestAMassExpiresInSlices(t *testing.T) {
	t.Parallel()
	const clients = 1000
	r := newRig(t, 1, onDisk, nil)
	watcher := r.watchWills()
	for _, l := range r.watchEachOther(clients, mqtttest.Persistent, mqtttest.WillDelay(2*rigExpiry)) {
		l.conn.HungUp()
	}
	r.advance(rigExpiry*time.Second + time.Millisecond)
	if wills := watcher.wills(); wills == 0 || wills > departures.Slice {
		t.Errorf("%d wills have gone out at once", wills)
	}
	for range 20 {
		r.advance(time.Millisecond)
	}
	if watcher.wills() != clients || r.expired() != clients {
		t.Errorf("the watcher has %d wills, and %d sessions have expired", watcher.wills(), r.expired())
	}
}
