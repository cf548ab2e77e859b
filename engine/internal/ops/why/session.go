package why

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/shard/history"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

func (e *explanation) explainNoSession(fate *history.Fate, b *api.Bridge) {
	e.add("session", problem, "There is no session with the client id %q, so nothing is delivered to it or queued for it.", e.ClientID).weight = absence
	if fate.EndedAt != nil {
		e.add("session", note, "Its last session ended %s: %s.", e.ago(*fate.EndedAt), cmp.Or(endings[fate.EndedFor], fate.EndedFor))
	}
	if w := fate.Wiped; w != nil && w.Messages > 0 {
		e.add("session", note, "A session with this id held %s when it ended, %s.", Counted(w.Messages, "message"), e.ago(w.At))
	}
	if b != nil {
		e.add("bridge", note, "The bridge makes this session when it needs it.")
		e.explainBridge(b)
		return
	}
	if fate.LastDisconnect != nil && !strings.HasPrefix(e.ClientID, tuning.BridgePrefix) {
		e.add("session", note, "Its last connection ended %s: %s.", e.ago(fate.LastDisconnect.At), cause(fate.LastDisconnect))
	}
	e.explainRefusal(fate, fate.EndedAt)
	if len(e.Findings) == 1 && e.inCluster {
		e.add("session", unknown, "The broker does not know whether there ever was one: each node remembers only recent client ids, and none from before it last joined the cluster. Check the id that the device really uses.")
	} else if len(e.Findings) == 1 {
		e.add("session", unknown, "The broker does not know whether there ever was one: it remembers only recent client ids, and none from before it started, %s. Check the id that the device really uses.",
			e.ago(e.started))
	}
}

// explainEarlierSession tells of the end of an earlier session with the same id, whose
// messages and record of drops have gone with it.
func (e *explanation) explainEarlierSession(s *api.Session, fate *history.Fate) {
	if w := fate.Wiped; w != nil && (e.isRecent(w.At) || e.Topic != "") {
		how := cmp.Or(endings[w.Reason], w.Reason)
		if w.CleanStart {
			how = "the client connected with a clean start"
		}
		f := e.add("session", note, "An earlier session with this id ended %s, with its subscriptions and %s: %s.", e.ago(w.At), Counted(w.Messages, "message"), how)
		if w.Messages > 0 && e.isRecent(w.At) {
			f.Level, f.weight = problem, pastLoss
		}
	}
	switch {
	case fate.EndedAt != nil && e.isRecent(*fate.EndedAt):
		e.add("session", unknown, "The broker does not know which topics an earlier session with this id had lost when it ended, %s, or what was published before this one subscribed.",
			e.ago(*fate.EndedAt))
	case fate.LostWipe != nil && e.isRecent(*fate.LostWipe) && (!s.Online || e.isRecent(s.Connection.Since)):
		e.add("session", unknown, "The broker does not know whether an earlier session with this id has ended with messages in it: so many have ended that its record of them has been overwritten.")
	}
}

// explainRefusal mentions a refused connection, unless it came before a time.
func (e *explanation) explainRefusal(fate *history.Fate, since *time.Time) {
	if refused := fate.Refused; refused != nil && (since == nil || !refused.At.Before(*since)) {
		e.add("session", problem, "A connection with this id was refused %s: %s.", e.ago(refused.At), cause(refused))
	}
}

func (e *explanation) explainSession(s *api.Session, fate *history.Fate) {
	if c := s.Connection; c != nil {
		e.add("session", fine, "The session exists and has been connected from %s for %s, with MQTT %s.", c.Remote, span(e.now.Sub(c.Since)), c.Protocol)
		if !s.Persistent {
			e.add("session", note, "It ends with its connection, so what is published while the client is away is not kept for it.")
		}
	} else {
		e.add("session", problem, "The session exists but has been offline for %s. QoS 1 and 2 messages wait for it; QoS 0 messages do not.",
			span(e.now.Sub(*s.OfflineSince))).weight = absence
		if s.ExpiresAt != nil {
			e.add("session", note, "It expires in %s.", span(s.ExpiresAt.Sub(e.now)))
		}
		e.explainRefusal(fate, s.OfflineSince)
	}
	if last := s.LastDisconnect; last != nil {
		e.add("session", note, "Its last connection ended %s: %s.", e.ago(last.At), cause(last))
	}
}

func (e *explanation) explainPubrelLoop(s *api.Session) {
	loop := s.PubrelLoop
	if loop == nil {
		return
	}
	const remedy = "If the device has rebooted and forgotten that QoS 2 exchange, release the id: it has acknowledged the message, so nothing is lost."
	var f *finding
	if loop.Connections == 1 { // it may have been chance
		f = e.add("queue", note, "The last connection ended without an answer to the PUBREL for packet id %d. %s", loop.PacketID, remedy)
	} else {
		f = e.add("queue", problem, "The client is in a PUBREL loop: %d connections in a row have ended without an answer to the PUBREL for packet id %d, which is resent on each one. %s",
			loop.Connections, loop.PacketID, remedy)
	}
	if e.inCluster && slices.Contains(s.DropGaps, api.GapRestart) {
		f.Text += " Connections to other nodes are not counted, so there may have been more."
	}
	f.Command = releaseCommand(s.ClientID, loop.PacketID)
}
