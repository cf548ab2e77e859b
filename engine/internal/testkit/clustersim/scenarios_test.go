package clustersim

import (
	"context"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// moment is long enough for all that can happen at once, and too short for any node to be taken for silent.
const moment = 100 * ms

// play runs a script with no faults but its own, and then lets every client take what it is owed.
func play(t *testing.T, configure func(*tuning.Config), script func(w *world, first, second, third *machine)) {
	t.Helper()
	t.Parallel()
	w := newWorld(1)
	if w.config.ReplayOnResume, w.config.Caps, w.config.Head = false, quota.Uncapped, 0; configure != nil {
		configure(&w.config)
	}
	mustHold(t, w, func(w *world) {
		script(w, w.machines[0], w.machines[1], w.machines[2])
		w.settle()
		w.drain(w.clients...)
	})
}

// propose has a machine's node propose a step for a client's session.
func (m *machine) propose(step record.Step, c *client) {
	h := m.broker.node.Holder(c.id)
	m.broker.Log.Append(0, &record.Move{Step: step, Session: h.Session, Epoch: h.Epoch}, true)
	m.broker.Log.RequestCommit()
}

func TestACursorEndsAtItsOwnSubscription(t *testing.T) {
	play(t, nil, func(w *world, first, second, _ *machine) {
		c, publisher := w.add("c", keeper).visit(first), w.add("publisher", keeper).visit(second)
		first.Cut(false, true)
		c.subscribe("value/#", 1)
		w.pass(moment)
		c.unsubscribe("value/#")
		w.pass(moment)
		first.turns.shut()
		first.Cut(false, false)
		w.pass(moment)
		publisher.publish("value/a", 1)
		w.pass(moment)
		c.subscribe("value/#", 1) // before its shard has heard where the first subscription came
		w.pass(moment)
		first.turns.open()
	})
}

func TestAGroupsOnlyMemberKeepsItsOrderWhenItLeaves(t *testing.T) {
	play(t, capQueues, func(w *world, first, second, _ *machine) {
		c, publisher := w.add("c", keeper), w.add("publisher", keeper).visit(second)
		c.window = 1
		c.visit(first).join(soloGroup, "data/a").conn.withholds = true
		for _, topic := range []string{"data/a", "group/solo", "data/a"} {
			publisher.publish(topic, 1)
		}
		w.pass(moment)
		c.disconnect()
	})
}

func TestAMemberThatComesWhileAnotherLeavesGetsItsMessages(t *testing.T) {
	play(t, capQueues, func(w *world, first, second, _ *machine) {
		leaver, comer := w.add("leaver", keeper), w.add("comer", keeper).visit(second)
		leaver.window = 1
		leaver.visit(first).join(openGroup).conn.withholds = true
		comer.publish("group/open", 1)
		waiting := comer.publish("group/open", 1)
		w.pass(moment)
		first.proposals.shut()
		leaver.disconnect()
		w.pass(moment)
		comer.join(openGroup)
		first.proposals.open()
		w.await("the message is handed over", func() bool { return comer.session.got[waiting] })
	})
}

func TestAHandOverDoesNotOverflowItsTaker(t *testing.T) {
	capped := *quota.Uncapped
	capped.MaxMessages = 10
	play(t, func(c *tuning.Config) {
		c.Caps, c.Overrides = &capped, []tuning.Override{{ClientID: "absent", Caps: quota.Uncapped}}
	}, func(w *world, first, second, _ *machine) {
		w.add("absent", keeper).visit(first).join(openGroup).disconnect()
		taker := w.add("taker", keeper)
		taker.window = 1
		taker.visit(second)
		for range 100 {
			taker.publish("group/open", 1)
		}
		w.pass(moment)
		taker.join(openGroup)
	})
}

func TestASessionThatComesBackIsNotSentWhatItHasCounted(t *testing.T) {
	play(t, nil, func(w *world, first, second, third *machine) {
		c, publisher := w.add("c", keeper).visit(first).join("data/a"), w.add("publisher", keeper).visit(second)
		first.turns.shut()
		second.propose(record.Ask, c)
		w.pass(moment)
		first.posts.shut()
		second.Cut(false, true) // so that a message and the seizure gather in one batch
		publisher.publish("data/b", 0)
		w.pass(moment)
		publisher.publish("data/a", 2)
		w.pass(moment)
		second.propose(record.Seize, c)
		second.Cut(false, false)
		w.pass(moment)
		second.Cut(true, false)
		third.Cut(true, false)
		first.turns.open()
		w.pass(3 * time.Second) // in which the first node yields the session, and finds that nobody has it
		first.posts.open()
		w.pass(time.Second)
		second.Cut(false, false)
		third.Cut(false, false)
	})
}

func TestAValueInFlightThatOtherNodesHaveReclaimedIsNoDamage(t *testing.T) {
	play(t, nil, func(w *world, first, second, third *machine) {
		c, publisher := w.add("c", keeper).visit(first), w.add("publisher", keeper).visit(second)
		compact := func() {
			for _, b := range []*broker{second.broker, third.broker} {
				w.running.Go(func() { _ = b.Store.Compact(context.Background()) }) // an error ends the broker
			}
			w.pass(moment)
		}
		publisher.publish("value/a", 2)
		w.pass(moment)
		compact()
		first.Cut(false, true)
		c.subscribe("value/a", 2)
		c.conn.withholds = true
		w.pass(moment)
		first.proposals.shut()
		first.Cut(false, false)
		w.pass(moment) // the value is in the window, and only the first node knows
		publisher.publish("value/a", 2)
		w.pass(moment)
		compact()
		first.proposals.open()
		w.await("the value is sent", func() bool { return len(c.session.open) > 0 })
		c.hangUp()
		c.visit(third)
	})
}

func TestAValueIsNotDeletedForAClientThatHasMoved(t *testing.T) {
	play(t, func(c *tuning.Config) { c.Retained.MaxMessages = 1 }, func(w *world, first, second, _ *machine) {
		c := w.add("c", keeper).visit(first)
		c.publish("value/a", 1)
		w.pass(moment)
		first.Cut(true, false)
		c.publish("value/b", 0) // which has no room, and so deletes its topic's value
		w.pass(moment)
		c.vanish()
		c.visit(second)
		for _, m := range w.machines {
			caps := w.config.Retained
			caps.MaxMessages = 2
			m.broker.Values.SetCaps(caps)
		}
		c.publish("value/b", 1)
		w.pass(moment)
		first.Cut(false, false)
	})
}

func TestAConnectThatItsClientHasGivenUpTakesNothingOver(t *testing.T) {
	play(t, nil, func(w *world, first, second, _ *machine) {
		c := w.add("c", restless)
		first.Cut(true, false)
		c.connect(first)
		w.pass(2 * time.Second)
		c.hangUp()
		conn := c.visit(second).conn
		first.Cut(false, false)
		if w.settle(); c.conn != conn {
			w.fail(broken, "%v has been closed", conn)
		}
	})
}

func TestANodeWhoseHeartbeatsLandDoesNotGiveUp(t *testing.T) {
	play(t, nil, func(w *world, first, _, _ *machine) {
		first.unsure.Store(true)
		first.kill(moment, false)
		w.pass(2 * time.Second)
		first.unsure.Store(false)
	})
}

func TestANodeThatHearsNothingIsFencedInTimeButAfterItHasGivenUp(t *testing.T) {
	play(t, nil, func(w *world, first, second, _ *machine) {
		w.pass(time.Second)
		deaf, start := first.broker, time.Now()
		first.impair(20*time.Second, func(on bool) { first.Cut(false, on) })
		w.await("it is fenced", func() bool { return len(second.broker.node.View().Peers) == 2 })
		if took := time.Since(start); took > 14*time.Second || deaf.Log.Err() == nil {
			w.fail(late, "it is fenced after %v, and has stopped with %v", took, deaf.Log.Err())
		}
	})
}

func TestAMessageOnItsWayToTheOrderDoesNotHoldUpTheFollower(t *testing.T) {
	play(t, func(c *tuning.Config) { c.MaxQueueMemory = 1 << 20 }, func(w *world, first, _, _ *machine) {
		c := w.add("c", keeper).visit(first)
		c.disconnect()
		w.clients = nil // it could not read the message
		w.pass(moment)
		first.proposals.shut()
		b, m := first.broker, message.New([]byte("large"), nil, make([]byte, 4<<20))
		m.QoS = 1
		w.running.Go(func() {
			_ = b.WithSession(c.id, func(sess *shard.Session) error { // the check below finds a failure
				sess.Home.SendTo(&sess.Sender, m, message.NewOptions(1, false, 0), 0)
				return nil
			})
		})
		w.pass(time.Second)
		first.proposals.open()
		w.await("the message is queued", func() bool { return b.Shards[b.Home(c.id)].Env.Waiting == 1 })
	})
}

func TestWhatASeizedSessionLosesIsCounted(t *testing.T) {
	play(t, nil, func(w *world, first, second, _ *machine) {
		c, publisher := w.add("c", keeper), w.add("publisher", keeper).visit(second)
		c.window = 1
		c.visit(first).join("data/a").conn.withholds = true
		for _, qos := range []byte{1, 1, 0, 0} {
			publisher.publish("data/a", qos)
		}
		w.pass(moment)
		second.propose(record.Seize, c)
		w.pass(moment)
		if n := first.broker.dropped(drop.OfflineQoS0); n != 2 {
			w.fail(lost, "two messages at QoS 0 are gone, and %d are counted", n)
		}
	})
}

func TestAShardLetsGoOfASessionThatACheckpointHasForgotten(t *testing.T) {
	play(t, nil, func(w *world, first, second, _ *machine) {
		c := w.add("c", fleeting).visit(first)
		first.turns.shut()
		second.propose(record.Seize, c)
		w.pass(moment)
		w.add("c", fleeting).visit(second).disconnect()
		w.clients = w.clients[:1]
		w.pass(4 * time.Second) // for a checkpoint
		c.publish("value/a", 1) // which is passed over, and must not be acknowledged
		w.pass(moment)
		first.turns.open()
	})
}

func TestAMessageForASessionThatHasLeftAndEndedMakesNoRemnant(t *testing.T) {
	play(t, nil, func(w *world, first, second, _ *machine) {
		c, other := w.add("c", restless).visit(first).join(openGroup), w.add("other", keeper).visit(second)
		first.turns.shut()
		c.vanish()
		c.session = nil // so that it starts clean
		c.connect(second)
		w.pass(moment)
		other.publish("group/open", 1)
		other.join(openGroup)
		w.pass(5 * time.Second) // for the seizure and a checkpoint
		first.turns.open()
	})
}

func TestAPageThatAnotherNodeHasEmptiedIsNoDamage(t *testing.T) {
	play(t, func(c *tuning.Config) { c.Head = 1 }, func(w *world, first, second, _ *machine) {
		c, publisher := w.add("c", keeper), w.add("publisher", keeper).visit(second)
		c.window = 1
		c.visit(first).join("data/a").conn.withholds = true
		for range 10 {
			publisher.publish("data/a", 1)
		}
		for id := range uint16(5) {
			w.pass(moment)
			c.conn.link.send((&codec.Ack{Type: codec.PUBACK, ID: 1 + id}).Append(nil, codec.V5))
		}
		// A long task, between a turn's mail and its pages.
		s := first.broker.Shards[first.broker.Home(c.id)]
		var task func()
		task = func() {
			if !s.ByID(c.id).State.WantsPage() {
				s.Post(task)
				return
			}
			first.turns.shut()
			second.propose(record.Seize, c)
			c.vanish()
			c.visit(second)
			w.pass(moment)
			w.after(0, first.turns.open)
		}
		s.Post(task)
	})
}
