package workload

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/history"
	"github.com/weirmq/weir/tools/internal/wire"
)

var retainedTopics = []string{"values/a", "values/b"}

// A clerk writes and reads retained values on one node. Its session is clean, so no write is sent twice.
type clerk struct {
	*client
	reads uint32
}

func (w *Workload) newClerk(home int) *clerk {
	return &clerk{client: w.newClient(&w.extras, fmt.Sprint("clerk-", home), codec.V5, home)}
}

func (c *clerk) run() {
	for c.ctx.Err() == nil {
		if c.connect(wire.Clean(c.version, c.id)) {
			c.work()
		}
	}
}

func (c *clerk) work() {
	defer c.hangUp()
	defer context.AfterFunc(c.ctx, c.conn.Close)()
	written := make(map[string]bool) // so that there is a value to read
	for ok := true; ok && c.rest(2*c.Pause); {
		if topic := retainedTopics[c.random.IntN(len(retainedTopics))]; written[topic] && c.random.IntN(3) > 0 {
			ok = c.get(topic)
		} else {
			written[topic] = c.put(topic)
			ok = written[topic]
		}
	}
}

// await passes over the messages of earlier subscriptions.
func (c *clerk) await(kind codec.Type) (wire.Packet, bool) {
	for {
		packet, ok := c.read()
		if packet.Type == codec.SUBACK && packet.Reason.Failed() { // on a full disk
			return packet, false
		}
		if id, _ := packet.Publish.Properties.Uint(codec.SubscriptionIdentifier); !ok || packet.Type == kind && (kind != codec.PUBLISH || id == c.reads) {
			return packet, ok
		}
	}
}

func (c *clerk) note(access history.Access) {
	c.with(func(h *history.History) { h.Accesses = append(h.Accesses, access) })
}

func (c *clerk) put(topic string) bool {
	access := history.Access{Exchange: history.Exchange{Sent: c.Now(), Node: c.node}, Topic: topic, Writes: true}
	c.with(func(*history.History) {
		c.values++
		access.Value = c.values
	})
	c.conn.Publish(&codec.Publish{Topic: []byte(topic), Payload: []byte(strconv.Itoa(access.Value)), QoS: 1, ID: 1, Retain: true})
	if packet, ok := c.await(codec.PUBACK); ok && !packet.Reason.Failed() {
		access.Answered = c.Now()
	}
	c.note(access)
	return access.Answered != 0
}

// get takes a new subscription's first message: the retained value, or one that has just replaced it.
func (c *clerk) get(topic string) bool {
	c.reads++
	sent := c.Now()
	c.conn.SubscribeWith(topic, 0, codec.Properties(nil).AppendUint(codec.SubscriptionIdentifier, c.reads))
	packet, ok := c.await(codec.PUBLISH)
	if !ok {
		return false
	}
	value, err := strconv.Atoi(string(packet.Publish.Payload))
	if err != nil {
		c.complain(history.Corrupt, "%.40q on %s", packet.Publish.Payload, topic)
		return false
	}
	c.note(history.Access{Exchange: history.Exchange{Sent: sent, Answered: c.Now(), Node: c.node}, Topic: topic, Value: value})
	c.conn.Unsubscribe(topic)
	_, ok = c.await(codec.UNSUBACK)
	return ok
}

// readAll is for when nobody writes any more, so a value that has vanished stays away.
func (c *clerk) readAll() error {
	defer c.hangUp()
	written := make(map[string]bool)
	c.with(func(h *history.History) {
		for _, a := range h.Accesses {
			written[a.Topic] = written[a.Topic] || a.Answered != 0
		}
	})
	start := time.Now()
	for _, topic := range retainedTopics {
		for written[topic] && (!c.connect(wire.Clean(c.version, c.id)) || !c.get(topic)) {
			if time.Since(start) > longWait {
				return fmt.Errorf("node %d does not give the retained value of %s", c.home, topic)
			}
		}
	}
	return nil
}
