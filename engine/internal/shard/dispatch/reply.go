package dispatch

import (
	"time"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/replies"
)

// nowhere is the route of a message that no subscription gets.
var nowhere route.Route

// offerReply reports whether a message answers a request of the API.
func (d *Dispatcher) offerReply(from *Sender, m *message.Message) bool {
	var mount string
	if from != &d.self {
		mount = from.RulesIn(d.config).MountPoint()
	}
	return d.all.Replies.Offer(replies.Reply{Message: m, ClientID: from.ID, User: from.User}, mount)
}

// OfferHeard is offerReply for a message that a cluster has applied.
func (all *Shared) OfferHeard(heard *state.Heard, rules *auth.Rules) {
	var mount string
	if heard.From.ClientID != "" {
		mount = rules.On(rules.ListenerAt(heard.From.Listener)).MountPoint()
	}
	if all.Replies.Offer(replies.Reply{Message: heard.Message, ClientID: heard.From.ClientID, User: heard.From.User}, mount) {
		heard.Message.Unheard = false
	}
	if heard.Request != "" {
		all.Replies.Hear(heard.Request)
	}
}

// Ask is PublishOwn for a request, which then waits for at most some time. Hub.StopWaiting must follow.
func (d *Dispatcher) Ask(m *message.Message, w *replies.Wait, timeout time.Duration) Outcome {
	if d.inCluster {
		d.request = d.all.Replies.Announce(w, timeout)
		defer func() { d.request = "" }()
	} else {
		d.all.Replies.Add(w)
	}
	return d.PublishOwn(m, false)
}

// Withdraw tells the other nodes that a request no longer waits.
func (d *Dispatcher) Withdraw(request string) {
	d.request = request
	d.PublishOwn(message.New([]byte(replies.Prefix+"none"), nil, nil), false)
	d.request = ""
}

// SendPrivately takes a message to a private response topic, which only its request sees.
func (d *Dispatcher) SendPrivately(from *Sender, m *message.Message, id uint16) Outcome {
	m.Retain = false
	if d.inCluster { // whose request may wait on any node
		return d.spread(from, m, origin{id: id, private: true})
	}
	return d.routeInFull(from, m, origin{id: id, answers: d.offerReply(from, m)}, &nowhere)
}
