package ctl

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

// previewColumns is how much of a payload a line shows.
const previewColumns = 60

// dropGaps says what a session's record lacks, by the API's name for the cause.
var dropGaps = map[api.DropGap]string{
	api.GapRestart:     "the topics of those before the broker started",
	api.GapOverwritten: "the topics of those whose record was overwritten",
	api.GapAccess:      "what earlier access rules denied",
}

func (c *ctl) sessionCommand() *cobra.Command {
	return c.onSession("session ID", "Show a session: its subscriptions, caps, queue, window and will", func(args []string) error {
		return show(c, sessionRequest(http.MethodGet, args[0], ""), (*page).session)
	})
}

// onSession returns a command whose first argument is a client id.
func (c *ctl) onSession(use, summary string, run func(args []string) error) *cobra.Command {
	made := command(use, summary, func(_ *cobra.Command, args []string) error { return run(args) })
	made.ValidArgsFunction = first(c.completeClientID)
	return made
}

func seconds[N integer](n N) string { return span(time.Duration(n) * time.Second) }

func names(texts []string) string {
	shown := make([]string, len(texts))
	for i, text := range texts {
		shown[i] = name(text)
	}
	return join(shown...)
}

func (p *page) session(s api.Session) {
	p.table("", p.sessionFields(&s))
	t := newTable("lrl", "FILTER", "QOS", "OPTIONS")
	for _, sub := range s.Subscriptions {
		t.add(name(sub.Filter), number(sub.QoS), cmp.Or(join(when(sub.NoLocal, "no local"),
			when(sub.RetainAsPublished, "retain as published"), when(sub.Identifier != 0, fmt.Sprint("id ", sub.Identifier))), none))
	}
	p.section("Subscriptions", t, s.SubscriptionCount)
	t = newTable("rllrr", "PACKET ID", "AWAITS", "TOPIC", "QOS", "SIZE")
	for _, m := range s.Window {
		t.add(fmt.Sprint(m.PacketID), m.Awaits, nameOrNone(m.Topic), number(m.QoS), cmp.Or(when(m.Topic != "", size(m.Bytes)), none))
	}
	p.section("Window", t, s.Inflight)
	t = newTable("lrrl", "TOPIC", "QOS", "SIZE", "NOTES")
	for _, m := range s.Queue {
		t.add(nameOrNone(m.Topic), number(m.QoS), size(m.Bytes), cmp.Or(join(when(m.Retain, "retained"),
			when(m.Group != "", "for "+name(m.Group)), p.until("expires ", m.ExpiresAt)), none))
	}
	p.section("Queue", t, s.QueuedMessages)
	p.drops(s.Drops)
	t = newTable("lrl", "LAST", "MESSAGES", "REASON")
	for _, d := range s.DropTotals {
		t.add(p.ago(d.At), number(d.Count), d.Reason)
	}
	p.section("All drops on record", t, 0)
}

func (p *page) sessionFields(s *api.Session) *table {
	t := newTable("ll")
	t.field("Client id", name(s.ClientID))
	t.field("User", when(s.User != "", name(s.User)))
	t.field("Node", s.Node)
	if c := s.Connection; c != nil {
		t.field("State", "online "+span(p.now.Sub(c.Since)), "from "+c.Remote, "MQTT "+c.Protocol)
		t.field("Last heard", p.ago(c.LastHeard), cmp.Or(when(c.KeepAliveSeconds == 0, "no keep-alive"), "keep-alive "+seconds(c.KeepAliveSeconds)))
		t.field("Held up", p.since("not reading for ", c.NotReadingSince),
			when(c.WaitsForDisk, "waits for the disk"), when(c.InputPaused != "", "input paused by "+c.InputPaused))
	} else {
		t.field("State", p.state(s.Summary))
	}
	if b := s.Bridge; b != nil {
		t.field("Bridge", bridgeState(b, p.now), b.Address, bridgeProblems(b))
	}
	if w := s.Webhook; w != nil {
		t.field("Webhook", webhookState(w, p.now), w.Endpoint, webhookProblems(w))
	}
	if last := s.LastDisconnect; last != nil {
		t.field("Last disconnect", p.ago(last.At), last.Reason+when(last.Detail != "", " ("+last.Detail+")"))
	}
	const neverExpires = 1<<32 - 1
	t.field("Session", cmp.Or(when(s.Durable, "on disk"), "in memory"), cmp.Or(
		when(!s.Persistent, "ends with its connection"),
		p.until("expires ", s.ExpiresAt),
		when(s.ExpirySeconds == neverExpires, "never expires"),
		"expires after "+seconds(s.ExpirySeconds)+" offline"))
	t.field("Queued", counted(s.QueuedMessages, "message"), size(s.QueuedBytes),
		when(s.OwedRetained > 0, "and the retained values of "+counted(s.OwedRetained, "subscription")))
	if s.OldestAt != nil {
		t.field("Oldest message", p.ago(*s.OldestAt))
	}
	t.field("REFUSING", s.Refusing, when(s.Overgrown, "its backlog is too large for the room that is left"))
	if s.Full != nil {
		t.field("FULL", s.Full.Reason)
	}
	t.field("In flight", number(s.Inflight)+when(s.Online, " of "+number(s.WindowLimit)), when(s.Inflight > 0, size(s.InflightBytes)))
	var gaps []string
	for _, gap := range s.DropGaps {
		gaps = append(gaps, cmp.Or(when(gap == api.GapRestart && s.Node != "", "the topics of those before it came to this node"), dropGaps[gap], string(gap)))
	}
	t.field("Unknown drops", gaps...)
	t.field("Awaits PUBREL", strings.Trim(fmt.Sprint(s.AwaitingPubrel), "[]"))
	if loop := s.PubrelLoop; loop != nil {
		t.field("PUBREL loop", fmt.Sprintf("%s ended at packet id %d; see weir ctl why", counted(loop.Connections, "connection"), loop.PacketID))
	}
	c := s.Caps
	t.field("Caps", when(c.MaxMessages > 0, counted(c.MaxMessages, "message")), when(c.MaxBytes > 0, size(c.MaxBytes)),
		when(c.MaxQoS0Bytes > 0, size(c.MaxQoS0Bytes)+" at QoS 0"),
		when(c.MaxTopics > 0, counted(c.MaxTopics, "topic")), when(c.MaxSubscriptions > 0, counted(c.MaxSubscriptions, "subscription")), c.Overflow)
	t.field("Queues offline", names(c.Topics))
	t.field("Keeps latest", names(c.KeepLatest))
	if w := s.Will; w != nil {
		t.field("Will", name(w.Topic), "QoS "+number(w.QoS), when(w.Retain, "retained"),
			when(w.DelaySeconds > 0, "delay "+seconds(w.DelaySeconds)), p.until("due ", w.DueAt))
		t.field("Will payload", preview(w.Payload, previewColumns))
	}
	return t
}

func (p *page) drops(drops []api.Drop) {
	t := newTable("lrll", "WHEN", "MESSAGES", "REASON", "LAST TOPIC")
	for _, d := range drops {
		t.add(p.ago(d.At), number(d.Count), d.Reason, nameOrNone(d.Topic)+when(d.TopicTruncated, "...")+when(d.MixedTopics, " (earlier ones may differ)"))
	}
	p.section("Recent drops", t, 0)
}
