package why

import (
	"errors"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// explainBridgeSession explains any of a bridge's three sessions. It reports done for the
// two that have no connection, to which nothing is routed.
func (b *Broker) explainBridgeSession(e *explanation, s *api.Session) (done bool, err error) {
	e.explainBridge(s.Bridge)
	first, suffix := tuning.SplitBridgeID(s.ClientID, auth.LocalUser)
	if suffix != "" {
		holds := "the messages that the remote has refused, until it takes them"
		if suffix == tuning.StateSuffix {
			holds = "the bridge's client id at the remote, and the topics of retained values that have changed"
		}
		e.add("bridge", note, "This session never has a connection. It keeps %s. Ask about %q for the rest.", holds, first).weight = absence
		e.explainQueue(s)
		e.explainDrops(s)
		return true, nil
	}
	e.add("bridge", note, "This session holds what goes out to the remote. What comes in from there is published here, and is not in it.")
	if e.Topic == "" {
		return false, nil
	}
	held, err := b.Operator.Session(s.ClientID+tuning.HeldSuffix, e.Topic)
	if errors.Is(err, visits.ErrNoSession) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if t := held.Topic; t.Waiting > 0 {
		e.add("bridge", problem, "The remote has refused messages on this topic. The bridge keeps %s for another try.", countOn(t, t.Waiting))
	} else if t.Unsearched > 0 {
		e.add("bridge", unknown, "The broker does not know whether a message on %q is among those that the remote has refused: it has not searched %d of them.", e.Topic, t.Unsearched)
	}
	e.explainDropsOfTopic(held)
	return false, nil
}

// explainBridge takes nil for a bridge that is not in the settings.
func (e *explanation) explainBridge(b *api.Bridge) {
	if b == nil {
		e.add("bridge", problem, "This is the session of a bridge that is not in the settings. Nothing forwards what it holds or goes on queueing.").
			Command = "weir ctl delete " + shellWord(e.ClientID)
		return
	}
	failure := ""
	if b.LastError != "" {
		failure = " The last error: " + b.LastError + "."
	}
	switch since := span(e.now.Sub(b.Since)); {
	case b.Connected:
		e.add("bridge", fine, "The bridge has been connected to %s for %s.", b.Address, since)
	case b.Connects == 0:
		e.add("bridge", problem, "The bridge is down: it has never connected to %s since it started, %s ago.%s", b.Address, since, failure).weight = delay
	default:
		e.add("bridge", problem, "The bridge is down: it has not been connected to %s for %s.%s", b.Address, since, failure).weight = delay
	}
	if b.NoRoom != "" {
		e.add("bridge", problem, "One direction of the bridge is waiting: %s.", b.NoRoom).weight = delay
	}
	if b.HeldMessages > 0 {
		e.add("bridge", problem, "In all, the remote has refused %s, which the bridge keeps for another try.", Counted(b.HeldMessages, "message")).weight = sessionProblem
	}
	for _, filter := range b.RefusedFilters {
		e.add("bridge", problem, "The remote does not let the bridge subscribe to %q.", filter).weight = sessionProblem
	}
	for _, warning := range b.Warnings {
		e.add("bridge", problem, "The bridge reports that %s.", warning).weight = sessionProblem
	}
	if b.Dropped > 0 {
		e.add("bridge", unknown, "The bridge has dropped %s since it started. The broker does not know the topics of any that were coming in; its log has the causes.", Counted(b.Dropped, "message"))
	}
}
