package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/codec"
)

const (
	// lifeSeconds is the expiry of what is left for the broker to clear away.
	lifeSeconds = 2
	// longSeconds is the expiry of what a scene comes back for.
	longSeconds = 3600
)

// A scene is a short story of new clients and topics that checks its own messages.
// All that it leaves behind expires.
type scene struct {
	name   string
	weight int
	play   func(*stage)
}

var scenes = []scene{
	{"visit", 24, visit},
	{"resume", 16, resume},
	{"abandon", 16, abandon},
	{"retain", 12, retain},
	{"will", 12, will},
	{"share", 12, share},
	{"takeover", 7, takeover},
	{"slow", 1, slow},
}

// visit passes messages between clean sessions.
func visit(s *stage) {
	subscriber, publisher := s.connect(s.clean("sub", s.version())), s.connect(s.clean("pub", s.version()))
	filter, messages := s.topic("+/+"), s.messages("data", 10, 200, s.qos(0))
	subscriber.subscribe(filter, s.qos(0))
	publisher.publish(messages...)
	subscriber.expect(messages...)
	if s.coin() {
		subscriber.unsubscribe(filter)
	}
	subscriber.leave()
	publisher.leave()
}

// resume comes back for a queue, and then wipes the session or lets it expire.
func resume(s *stage) {
	version := s.version()
	subscriber := s.connect(s.lasting("sub", version, longSeconds))
	subscriber.subscribe(s.topic("#"), s.qos(1))
	subscriber.leave()
	messages := s.messages("data", 10, 2000, s.qos(1))
	s.connect(s.clean("pub", s.version())).publish(messages...)
	if subscriber = s.connect(s.lasting("sub", version, lifeSeconds)); !subscriber.resumed {
		s.failf("%w: the session of %s was gone", errLost, subscriber.id)
	}
	subscriber.expect(messages...)
	subscriber.leave()
	if version != codec.V5 || s.coin() {
		s.connect(s.clean("sub", version)).leave()
	}
}

// abandon lets a session expire with messages in flight and queued, some of which expire first.
func abandon(s *stage) {
	subscriber, publisher := s.connect(s.lasting("sub", s.version(), lifeSeconds)), s.connect(s.clean("pub", codec.V5))
	subscriber.subscribe(s.topic("data/+"), s.qos(1))
	subscriber.subscribe("$share/"+s.name+"/"+s.topic("jobs/+"), 1)
	publisher.publish(s.messages("data", 3, 1000, s.qos(1))...)
	publisher.publish(s.messages("jobs", 2, 1000, 1)...)
	subscriber.vanish()
	queued := s.messages("data", 5, 1000, s.qos(1))
	queued[1].Properties = expiring(1)
	publisher.publish(queued...)
	publisher.leave()
}

func expiring(seconds uint32) codec.Properties {
	return codec.Properties(nil).AppendUint(codec.MessageExpiryInterval, seconds)
}

// retain sets values and reads them back. It deletes half, and replaces the rest with ones that expire.
func retain(s *stage) {
	publisher, values := s.connect(s.clean("pub", codec.V5)), s.messages("state", 4, 500, s.qos(1))
	for i := range values {
		values[i].Retain = true
	}
	publisher.publish(values...)
	subscriber := s.connect(s.clean("sub", s.version()))
	subscriber.subscribe(s.topic("state/+"), s.qos(0))
	s.expectInAnyOrder(values, []codec.Publish{subscriber.next(), subscriber.next(), subscriber.next(), subscriber.next()})
	values[0].Payload, values[1].Payload = nil, nil
	values[2].Properties, values[3].Properties = expiring(lifeSeconds), expiring(lifeSeconds)
	publisher.publish(values...)
	subscriber.expect(values[:2]...) // the others may expire on the way
	subscriber.leave()
	publisher.leave()
}

func (s *stage) expectInAnyOrder(want, got []codec.Publish) {
	for _, message := range want {
		if !slices.ContainsFunc(got, func(other codec.Publish) bool { return same(message, other) }) {
			s.failf("%w: %q did not come", errLost, message.Topic)
		}
	}
	if len(got) != len(want) {
		s.failf("%w: %d came of %d", errLost, len(got), len(want))
	}
}

// will has a client vanish, and another see its will, at once or after a delay.
func will(s *stage) {
	watcher, last := s.connect(s.clean("watcher", s.version())), s.messages("gone", 1, 100, s.qos(0))[0]
	watcher.subscribe(s.topic("gone/#"), s.qos(0))
	connect := s.clean("device", s.version())
	if s.coin() {
		connect = s.lasting("device", codec.V5, lifeSeconds)
		connect.Will.Properties = codec.Properties(nil).AppendUint(codec.WillDelayInterval, uint32(s.random.IntN(2)))
	}
	connect.HasWill, connect.Will.Topic, connect.Will.Payload, connect.Will.QoS = true, last.Topic, last.Payload, last.QoS
	s.connect(connect).vanish()
	watcher.expect(last)
	watcher.leave()
}

// share spreads messages over a new group, of a clean and a persistent session.
func share(s *stage) {
	qos := s.qos(0)
	members := []*client{s.connect(s.clean("a", s.version())), s.connect(s.lasting("b", codec.V5, lifeSeconds))}
	for _, member := range members {
		member.subscribe("$share/"+s.name+"/"+s.topic("jobs/+"), qos)
		member.subscribe(s.topic("end/0"), qos)
	}
	// Weir keeps one publisher's order across topics, so the end follows a member's last job.
	jobs, end := s.messages("jobs", 10, 300, qos), s.messages("end", 1, 1, qos)[0]
	s.connect(s.clean("pub", s.version())).publish(append(jobs, end)...)
	var got []codec.Publish
	for _, member := range members {
		for message := member.next(); s.err == nil && !same(message, end); message = member.next() {
			got = append(got, message)
		}
	}
	s.expectInAnyOrder(jobs, got)
	for _, member := range members {
		member.leave()
	}
}

// takeover moves a session with unacknowledged messages to a second connection.
func takeover(s *stage) {
	s.connect(s.lasting("sub", codec.V5, longSeconds)).subscribe(s.topic("#"), s.qos(1))
	messages := s.messages("data", 5, 500, s.qos(1))
	s.connect(s.clean("pub", s.version())).publish(messages...)
	successor := s.connect(s.lasting("sub", codec.V5, lifeSeconds))
	successor.expect(messages...)
	successor.leave()
}

// slow sends more than a socket holds to one subscriber that reads late and one that never does.
func slow(s *stage) {
	late, deaf := s.connect(s.clean("late", s.version())), s.connect(s.clean("deaf", s.version()))
	late.subscribe(s.topic("#"), s.qos(0))
	deaf.subscribe(s.topic("#"), s.qos(0))
	messages := s.messages("bulk", 80, 64<<10, 1)
	s.connect(s.clean("pub", s.version())).publish(messages...)
	late.expect(messages...)
	late.leave()
	deaf.vanish()
}

// residents stay connected for the whole run, so that what a connection or a session
// gathers shows too. Their topics, subscriptions and groups are ever new.
func residents(ctx context.Context, s *stage, interval time.Duration) {
	publisher := s.connect(s.lasting("pub", codec.V5, lifeSeconds))
	archive, browser := s.connect(s.lasting("archive", codec.V5, lifeSeconds)), s.connect(s.lasting("browser", codec.V5, lifeSeconds))
	archive.subscribe(s.topic("#"), 2)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for step := 0; ctx.Err() == nil && s.err == nil; step++ {
		<-ticker.C
		filter := s.topic(fmt.Sprint(step, "/+"))
		if s.coin() {
			filter = fmt.Sprint("$share/group", step, "/", filter)
		}
		messages := s.messages(fmt.Sprint(step), 5, 200, s.qos(0))
		browser.subscribe(filter, s.qos(0))
		publisher.publish(messages...)
		archive.expect(messages...)
		browser.expect(messages...)
		browser.unsubscribe(filter)
	}
}
