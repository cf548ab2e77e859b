package why

import (
	"slices"
	"strconv"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/shard/system"
)

// explainDrops has a finding for each reason. The counts are whole, though the topics may be lost.
func (e *explanation) explainDrops(s *api.Session) {
	before := len(e.Findings)
	if s.Topic != nil {
		e.explainDropsOfTopic(s)
	} else {
		e.explainAllDrops(s)
	}
	e.explainUncounted(s)
	switch {
	case len(e.Findings) > before:
	case e.inCluster && s.Persistent:
		e.add("drops", fine, "The session has dropped no %s since it began, other than any at QoS 0 while it was offline.", e.subject())
	default:
		e.add("drops", fine, "The session has dropped no %s since it began.", e.subject())
	}
}

// explainUncounted is for the QoS 0 messages that a cluster's sessions miss while they are offline, which
// are counted only in the total. A session that has moved has no record of its last connection.
func (e *explanation) explainUncounted(s *api.Session) {
	if !e.inCluster || s.Topic == nil || len(s.Topic.Matching) == 0 || isBridge(s) || s.Webhook != nil || system.IsSystem(e.Topic) {
		return
	}
	switch wasAway := s.LastDisconnect != nil || slices.Contains(s.DropGaps, api.GapRestart); {
	case !s.Online: // the finding on its absence says that it misses them
		e.add("drops", note, "QoS 0 %s may have been missed: a cluster does not count all of those for each session.", e.subject())
	case wasAway && e.isRecent(s.Connection.Since):
		e.add("drops", unknown, "The broker does not know whether the client missed QoS 0 %s before it connected, %s: a cluster does not count all of those for each session.",
			e.subject(), e.ago(s.Connection.Since))
	}
}

func (e *explanation) explainDropsOfTopic(s *api.Session) {
	t, forgotten := s.Topic, ""
	switch {
	case slices.Contains(s.DropGaps, api.GapOverwritten):
		forgotten = " So many sessions have had drops that its record of this one's topics was overwritten."
	case slices.Contains(s.DropGaps, api.GapRestart) && e.inCluster:
		forgotten = " It has only counts of the drops from before the session came to this node."
	case slices.Contains(s.DropGaps, api.GapRestart):
		forgotten = " It has only counts of the drops from before the broker started, " + e.ago(e.started) + "."
	}
	for _, d := range t.Dropped {
		what := Counted(d.Count, "message")
		if slices.ContainsFunc(t.PerhapsDropped, func(other api.DropCount) bool { return other.Reason == d.Reason }) {
			what = "at least " + what
		}
		f := e.add("drops", problem, "The session dropped %s on %q, %s: %s.", what, t.Topic, e.lastOf(d), dropCause(d.Reason))
		f.weight = pastLoss
		if e.isRecent(d.At) {
			f.weight = recentLoss
		}
	}
	for _, d := range t.PerhapsDropped {
		e.add("drops", unknown, "The broker does not know the topics of %s that the session dropped, %s: %s. They may include this topic.%s",
			Counted(d.Count, "message"), e.lastOf(d), dropCause(d.Reason), forgotten)
	}
}

func (e *explanation) explainAllDrops(s *api.Session) {
	for _, d := range s.DropTotals {
		when := e.lastOf(d)
		if i := slices.IndexFunc(s.Drops, func(line api.Drop) bool { return line.Reason == d.Reason }); i >= 0 && s.Drops[i].Topic != "" {
			topic := s.Drops[i].Topic
			if s.Drops[i].TopicTruncated {
				topic += "..."
			}
			when += " on " + strconv.Quote(topic)
		}
		f := e.add("drops", note, "The session dropped %s, %s: %s.", Counted(d.Count, "message"), when, dropCause(d.Reason))
		if e.isRecent(d.At) {
			f.Level, f.weight = problem, recentLoss
			if d.Routine {
				f.weight = pastLoss
			}
		}
	}
}

func (e *explanation) lastOf(d api.DropCount) string {
	if d.Count > 1 {
		return "the last " + e.ago(d.At)
	}
	return e.ago(d.At)
}

func dropCause(reason string) string { return withReason(dropCauses[reason], reason) }
