package clustersim

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"
)

// strike begins a fault, which ends by itself.
func (w *world) strike() {
	m := pick(w, w.machines...)
	// Nodes are taken for silent after 1.5 s, give up after 8 s, and are fenced after 10 s.
	lasts := pick(w, 50*ms, 700*ms, 2500*ms, 2500*ms, 6*time.Second, 9*time.Second, 12*time.Second, 20*time.Second)
	w.disturbedAt = time.Now()
	switch fault := w.below(14); {
	case fault == 0:
		m.kill(lasts, false)
	case fault <= 2:
		m.kill(lasts, true)
	case fault == 3:
		for _, m := range w.machines {
			m.kill(w.upTo(lasts), true)
		}
	case fault == 4:
		m.stop(lasts)
	case m.impaired:
	case fault <= 8:
		mute, deaf := fault != 5, fault <= 6
		w.tracef("%v is mute: %t, deaf: %t, for %v", m, mute, deaf, lasts)
		m.impair(lasts, func(on bool) {
			m.Cut(on && mute, on && deaf)
		})
	case fault <= 10:
		w.tracef("%v is paused for %v", m, lasts)
		m.impair(lasts, m.paused.set)
	case fault <= 12:
		w.tracef("the shards of %v take no turns, or get no mail", m)
		m.impair(min(lasts, 6*time.Second), pick(w, &m.turns, &m.turns, &m.posts).set)
	default:
		w.tracef("%v is slow", m)
		m.impair(min(lasts, 3*time.Second), pick(w, &m.slow, &m.lagging).Store)
	}
}

func (m *machine) impair(lasts time.Duration, set func(on bool)) {
	if m.impaired = true; m.broker != nil {
		m.broker.troubled = true
	}
	set(true)
	for _, c := range m.world.clients { // some leave records behind that will come too late
		if c.isOnline() && c.conn.link.broker == m.broker && m.world.oneIn(2) {
			c.publish("data/a", 2)
			c.vanish()
		}
	}
	m.world.after(lasts, func() {
		m.world.tracef("%v is well again", m)
		m.impaired = false
		set(false)
	})
}

func (m *machine) keepDown(lasts time.Duration) {
	m.down++
	m.world.after(lasts, func() {
		m.down--
		m.start()
	})
}

// kill ends a node at once. A power cut also loses the records from any that is not synced on.
func (m *machine) kill(lasts time.Duration, powerCut bool) {
	w := m.world
	m.halt()
	kept := m.disk.Written()
	if powerCut {
		kept -= w.below(1 + kept - m.disk.Durable())
	}
	w.tracef("%v is killed for %v, and loses %d records", m, lasts, m.disk.Written()-kept)
	m.disk.Keep(kept)
	m.keepDown(lasts)
}

// stop ends a node in good order, perhaps after draining it.
func (m *machine) stop(lasts time.Duration) {
	w, b := m.world, m.broker
	if b == nil || m.down > 0 {
		return
	}
	drains := w.oneIn(2)
	w.tracef("%v stops for %v, drained: %t", m, lasts, drains)
	w.count(orderlyStop, true)
	m.keepDown(lasts)
	w.running.Go(func() {
		if drains {
			_, _ = b.node.Drain() // it fails only with the log
		}
		select {
		case b.closing <- struct{}{}:
		default:
		}
	})
}

// A plant is a fault that the checks must find.
type plant struct {
	// topic is changed in the order's entries: for all nodes, or with oneNode as one of them reads them.
	topic   string
	oneNode bool
	// echo has a client send a QoS 2 message again once its exchange is over.
	echo bool
}

func (p plant) proposed(entry []byte) []byte {
	if p.oneNode {
		return entry
	}
	return p.garble(entry)
}

func (p plant) read(m *machine, entry []byte) []byte {
	if !p.oneNode || m.Name() != "node-2:1" {
		return entry
	}
	return p.garble(entry)
}

func (p plant) garble(entry []byte) []byte {
	const checksumBytes = 8
	if p.topic == "" || !bytes.Contains(entry, []byte(p.topic)) {
		return entry
	}
	entry = bytes.ReplaceAll(entry, []byte(p.topic), []byte("x"+p.topic[1:]))
	binary.BigEndian.PutUint64(entry, xxhash.Sum64(entry[checksumBytes:]))
	return entry
}
