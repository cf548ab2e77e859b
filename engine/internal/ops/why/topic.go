package why

import (
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
	routing "github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/history"
	"github.com/weirmq/weir/engine/internal/shard/stats"
	"github.com/weirmq/weir/engine/internal/shard/system"
)

// explainACL comes before the subscriptions, since a denial is why one is missing. What
// is denied at routing is counted for the whole broker, and is in no session's record.
func (e *explanation) explainACL(s *api.Session, totals *stats.Sample) {
	t, denials := s.Topic, totals.Dropped[drop.ACL]
	switch {
	case t == nil && s.HasACL && e.inCluster:
		e.add("acl", unknown, "An ACL is loaded, and a cluster does not count the messages that it keeps from subscribers. Name a topic to see whether it may be read.")
		return
	case t == nil && s.HasACL && denials > 0:
		e.add("acl", unknown, "The ACL has denied %s since the broker started, and the broker does not know whether any was for this session. Name a topic to see whether it may be read.",
			Counted(denials, "message"))
		return
	case t == nil && s.HasACL:
		e.add("acl", note, "An ACL is loaded, and the messages that it denies are not recorded here. It has denied none since the broker started. Name a topic to see whether it may be read.")
	case t == nil:
	case !t.HasACL:
		e.add("acl", fine, "No ACL is loaded, so every topic may be read.")
	case t.MayRead:
		e.add("acl", fine, "The ACL lets %s read %q.", userOf(s), t.Topic)
	default:
		e.add("acl", problem, "The ACL does not let %s read %q.", userOf(s), t.Topic)
		return
	}
	if (denials > 0 || e.inCluster) && slices.Contains(s.DropGaps, api.GapAccess) {
		e.add("acl", unknown, "The broker does not know whether %s were denied to this session earlier, when its access rules may have been different.", e.subject())
	}
}

// explainWithheldValue says how things stand now. The session's drops say what it has missed.
func (e *explanation) explainWithheldValue(s *api.Session) {
	if s.Topic == nil || s.Topic.WithheldValue == nil {
		return
	}
	from, user := s.Topic.WithheldValue, "no user"
	if from.User != "" {
		user = "the user " + strconv.Quote(from.User)
	}
	e.add("publisher", note, "The retained value of %q is withheld, by retained.check_source: its publisher, the client %q with %s, may no longer write it. "+
		"Give that right back, or publish the value again.", e.Topic, from.ClientID, user)
}

// subject names the messages that the question is about.
func (e *explanation) subject() string {
	if e.Topic == "" {
		return "messages"
	}
	return "messages on " + strconv.Quote(e.Topic)
}

func (e *explanation) explainSubscriptions(s *api.Session) {
	switch t := s.Topic; {
	case isBridge(s) && t != nil && len(t.Matching) == 0:
		e.add("subscription", unknown, "No forward of the bridge sends %q out. If it should come in, the broker does not know what the remote holds for the bridge.", t.Topic)
	case isBridge(s) && s.SubscriptionCount == 0:
		e.add("subscription", note, "No forward of the bridge sends anything out.")
	case s.SubscriptionCount == 0:
		e.add("subscription", problem, "The session has no subscriptions.")
	case t == nil:
		e.add("subscription", fine, "The session has %s. Name a topic to see whether one matches it.", Counted(s.SubscriptionCount, "subscription"))
	case len(t.Matching) == 0 && t.Topic[0] == '$':
		e.add("subscription", problem, "No subscription matches %q. A filter that starts with a wildcard matches no topic that starts with $.", t.Topic)
	case len(t.Matching) == 0 && s.SubscriptionCount == 1:
		e.add("subscription", problem, "No subscription matches %q. The session's only one is %q.", t.Topic, s.Subscriptions[0].Filter)
	case len(t.Matching) == 0:
		e.add("subscription", problem, "No subscription matches %q. The session has %d, such as %q.", t.Topic, s.SubscriptionCount, s.Subscriptions[0].Filter)
	default:
		e.explainMatches(s)
	}
}

func (e *explanation) explainMatches(s *api.Session) {
	var qos byte
	for _, sub := range s.Topic.Matching {
		qos = max(qos, sub.QoS)
		l, but := fine, ""
		if strings.HasPrefix(sub.Filter, "$share/") {
			l, but = note, " It is shared: each message goes to only one member of the group."
		} else if sub.NoLocal {
			l, but = note, " It has No Local: the client's own messages are not sent back."
		}
		e.add("subscription", l, "The subscription %q matches, at QoS %d.%s", sub.Filter, sub.QoS, but)
	}
	l := note
	if !s.Online {
		l = problem
	}
	if qos == 0 && s.Persistent {
		e.add("queue", l, "The client subscribed at QoS 0, so nothing of this topic waits for it while it is offline.")
	}
	if last := s.LastDisconnect; qos == 0 && s.Online && last != nil && last.Reason != "disconnect" && e.isRecent(last.At) {
		e.add("queue", unknown, "The broker does not know which QoS 0 messages reached the client as its last connection ended, %s: they are not acknowledged.", e.ago(last.At))
	}
	if !s.Topic.QueuedOffline && s.Persistent {
		e.add("queue", l, "The topic is not in session.topics, so it is not queued while the client is offline.")
	}
	if s.Topic.KeepsLatest {
		e.add("queue", note, "The topic is in session.keep_latest, so only its newest message waits.")
	}
}

const eventTopics = "$SYS/broker/events/"

// explainSystem is for the broker's own messages. They are for whoever is connected,
// and nothing records who has missed one.
func (e *explanation) explainSystem(s *api.Session, totals *stats.Sample, events bool) {
	subscribed := slices.ContainsFunc(s.Subscriptions, func(sub api.Subscription) bool {
		filter := routing.TopicFilter(sub.Filter)
		return system.IsSystem(filter) && !strings.HasPrefix(filter, eventTopics)
	})
	if s.Topic != nil {
		subscribed = system.IsSystem(e.Topic) && len(s.Topic.Matching) > 0
	}
	if !subscribed {
		return
	}
	const rule = "Messages under $SYS go only to clients that are connected, whatever the subscription's QoS"
	switch last := s.LastDisconnect; {
	case !events && strings.HasPrefix(e.Topic, eventTopics):
		e.add("subscription", problem, "The broker publishes nothing under %s: sys.events is off.", eventTopics)
	case strings.HasPrefix(e.Topic, eventTopics): // they are queued as any message is
	case !s.Online && e.Topic != "":
		e.add("drops", problem, rule+", so this one has missed any that were published in the %s that it has been offline. The broker does not know how many.", span(e.now.Sub(*s.OfflineSince)))
	case !s.Online:
		e.add("drops", unknown, rule+". The broker does not know how many this one has missed.")
	case last != nil && (e.Topic != "" || e.isRecent(s.Connection.Since)):
		e.add("drops", unknown, "The broker does not know whether the client missed messages under $SYS while it was offline, from %s until %s. They go only to clients that are connected.",
			e.ago(last.At), e.ago(s.Connection.Since))
	case e.inCluster && slices.Contains(s.DropGaps, api.GapRestart) && (e.Topic != "" || e.isRecent(s.Connection.Since)):
		e.add("drops", unknown, "The broker does not know whether the client missed messages under $SYS before it connected to this node, %s. They go only to clients that are connected.",
			e.ago(s.Connection.Since))
	case totals.Unannounced > 0:
		e.add("drops", unknown, "The broker has skipped %s under $SYS while it was behind, and does not know whether any was for this session.", Counted(totals.Unannounced, "message"))
	}
}

// explainRefusedPublishes tells of messages that never came as far as any session.
func (e *explanation) explainRefusedPublishes(fate *history.Fate) {
	r := fate.RefusedPublishes
	if r == nil {
		if fate.LostRefusal != nil && e.isRecent(*fate.LostRefusal) {
			e.add("publisher", unknown, "The broker does not know whether it has refused a publish on %q: it has refused so many topics that its record of them has been overwritten.", e.Topic)
		}
		return
	}
	f := e.add("publisher", note, "The broker has refused %s on %q, %s from the client %q: %s.",
		Counted(r.Count, "message"), e.Topic, e.lastOf(api.DropCount{Count: r.Count, At: r.At}), r.Publisher, withReason(r.Cause, r.Reason))
	if e.isRecent(r.At) {
		f.Level, f.weight = problem, pastLoss
	}
}
