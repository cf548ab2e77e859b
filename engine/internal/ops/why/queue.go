package why

import (
	"fmt"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
)

func (e *explanation) explainQueue(s *api.Session) {
	const refusing = "The broker is refusing QoS 1 and 2 messages for this session, and tells their publishers so: %s."
	if s.Overgrown {
		cause := fmt.Sprintf("the store has used 80%% or more of its room, and the backlog of %q, %s, is too large for what is left", s.ClientID, Counted(uint64(s.Bytes()), "byte"))
		e.add("queue", problem, refusing+" Their other subscribers do not get them either. That ends when the backlog is drained or purged, or the store has more room.",
			withReason(cause, s.Refusing)).weight = delay
	} else if s.Refusing != "" {
		e.add("queue", problem, refusing, withReason(refusalCauses[s.Refusing], s.Refusing)).weight = delay
	}
	e.explainFlow(s)
	if s.OldestAt != nil {
		e.add("queue", note, "The oldest message that it holds was published %s.", e.ago(*s.OldestAt))
	}
	if s.Topic != nil && (s.Messages() > 0 || !s.Online) {
		e.explainHeld(s)
	}
	if s.OwedRetained > 0 {
		e.add("queue", note, "Retained values are still to be sent for %s.", Counted(s.OwedRetained, "subscription"))
	}
	if s.Full != nil {
		e.explainFull(s)
	}
	if c := s.Connection; c != nil && c.InputPaused != "" {
		e.add("queue", note, "The broker has paused reading from the client (%s), so its acknowledgements wait too.", c.InputPaused)
	}
}

// explainFlow says whether the queue as a whole is moving.
func (e *explanation) explainFlow(s *api.Session) {
	queued, inflight := Counted(s.QueuedMessages, "message"), Counted(s.Inflight, "message")
	c := s.Connection
	idle := s.QueuedMessages == 0 && (c == nil || s.OwedRetained == 0)
	switch {
	case s.Webhook != nil:
		e.add("queue", note, "Its queue holds %s, behind %s that the webhook has taken up.", queued, inflight)
	case c != nil && c.NotReadingSince != nil:
		e.add("queue", problem, "The client is not reading: its socket has taken nothing for %s, and its queue holds %s.", span(e.now.Sub(*c.NotReadingSince)), queued).weight = delay
	case c != nil && s.Inflight >= s.WindowLimit && len(s.Window) > 0:
		f := e.add("queue", note, "The window is full: the client has not acknowledged %s, and its limit is %d. The oldest is packet id %d, which awaits %s. Its queue holds %s.",
			inflight, s.WindowLimit, s.Window[0].PacketID, s.Window[0].Awaits, queued)
		if !idle {
			f.Level, f.weight = problem, delay
		}
	case idle:
		e.add("queue", fine, "Its queue is empty, with %s in flight.", inflight)
	case c == nil && isBridge(s):
		e.add("queue", note, "Its queue holds %s (%s).", queued, Counted(uint64(s.QueuedBytes), "byte"))
	case c == nil:
		e.add("queue", note, "Its queue holds %s (%s) until it reconnects.", queued, Counted(uint64(s.QueuedBytes), "byte"))
	default:
		e.add("queue", note, "Its queue holds %s, and the broker is working through it.", queued)
	}
}

// countOn names a number of messages that a search for a topic has found.
func countOn(t *api.Treatment, n int) string {
	text := fmt.Sprintf("%s on %q", Counted(n, "message"), t.Topic)
	if t.Unsearched > 0 {
		return "at least " + text
	}
	return text
}

// explainHeld says what the queue and the window hold of the topic.
func (e *explanation) explainHeld(s *api.Session) {
	t := s.Topic
	// What is in flight to a client that is away waits for it like the rest.
	switch {
	case !s.Online && t.Waiting+t.Inflight > 0:
		e.held = fmt.Sprintf("The session has %s waiting for it.", countOn(t, t.Waiting+t.Inflight))
		f := e.add("queue", note, "%s", e.held)
		f.weight = waiting
		if !isBridge(s) && s.Webhook == nil {
			f.Text = fmt.Sprintf("The session has %s waiting until the client reconnects. It has been offline for %s.",
				countOn(t, t.Waiting+t.Inflight), span(e.now.Sub(*s.OfflineSince)))
		}
	case t.Waiting > 0:
		e.held = fmt.Sprintf("The session has %s waiting to be sent.", countOn(t, t.Waiting))
		e.add("queue", note, "%s", e.held).weight = waiting
	case t.Unsearched > 0:
		e.add("queue", unknown, "The broker does not know whether a message on %q is waiting: it has searched %d of the session's %d, from the newest, and found none.",
			t.Topic, s.Messages()-t.Unsearched, s.Messages())
	case !s.Online:
		e.held = fmt.Sprintf("No message on %q is waiting for it.", t.Topic)
		e.add("queue", note, "%s", e.held)
	case t.Inflight == 0:
		e.add("queue", note, "No message on %q is waiting or in flight.", t.Topic)
	}
	if s.Online && t.Inflight > 0 {
		e.add("queue", note, "The client has yet to acknowledge %s.", countOn(t, t.Inflight))
	}
}

// explainFull tells of a cap that the queue is at. That is no answer about a topic,
// whose messages may be waiting safely or have been dropped for another reason.
func (e *explanation) explainFull(s *api.Session) {
	var limit, which string
	switch s.Full.Reason {
	case drop.SessionMaxBytes.String():
		limit = fmt.Sprintf("session.max_bytes is %d and it holds %d, which leaves no room for a message of %s",
			s.Caps.MaxBytes, s.QueuedBytes, Counted(uint64(s.Full.MessageBytes), "byte"))
	case drop.SessionMaxTopics.String():
		limit, which = fmt.Sprint("session.max_topics is ", s.Caps.MaxTopics), " on another topic"
	case drop.SessionMaxQoS0Bytes.String():
		limit, which = fmt.Sprint("session.max_qos0_bytes is ", s.Caps.MaxQoS0Bytes), " at QoS 0"
	default:
		limit = fmt.Sprint("session.max_messages is ", s.Caps.MaxMessages)
	}
	effect := "pushes out the oldest"
	if s.Caps.Overflow == "drop-newest" {
		effect = "is dropped"
	}
	f := e.add("queue", problem, "The queue is full: %s, so each new message%s %s.", limit, which, effect)
	f.weight = recentLoss
	if e.Topic != "" {
		f.weight = sessionProblem
	}
}
