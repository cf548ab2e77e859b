package mosquitto

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/source"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// candidates returns the rules of the listeners that a client may have come through.
// Mosquitto saves its port, or 0 once the client has left, and for a unix socket.
func (p *plan) candidates(port uint16) []*auth.Rules {
	switch on := p.Ports[port]; {
	case port != 0 && len(on) > 0:
		return on
	case p.Rules != nil && len(p.Rules.Listeners) > 0:
		return p.Rules.Listeners
	}
	return []*auth.Rules{p.Rules}
}

// rulesFor returns those that a session has until its client returns. Of several, it
// takes the ones that keep most for it: the queue is judged again before it is sent.
func (p *plan) rulesFor(c *client) *auth.Rules {
	fit := func(rules *auth.Rules) (score int) {
		policy := rules.PolicyFor(c.user, c.id)
		for _, sub := range c.subscriptions {
			if _, filter := codec.SplitShared([]byte(sub.Filter)); policy.ReadsAll(string(filter)) {
				score += 4
			}
			if !strings.HasPrefix(sub.Filter, rules.MountPoint()) {
				score -= 4
			}
		}
		if rules != nil && (rules.Passwords.Lookup(c.user) != nil || c.user == "" && rules.Anonymous) {
			score += 2
		}
		return score
	}
	return slices.MaxFunc(p.candidates(c.port), func(a, b *auth.Rules) int { return fit(a) - fit(b) })
}

// keepOrigin notes who published a retained value, and counts it if the broker will withhold it.
// No ACL holds for what the broker or one of its own bridges has published. A bridge's
// id begins with "local." unless the configuration gives another, and goes on with the
// name of Mosquitto's host, which need not be this one.
func (p *plan) keepOrigin(at place, m *messageChunk) {
	o := message.Origin{ClientID: string(m.sourceID), User: string(m.sourceUser)}
	if _, bridge := p.Bridges[o.ClientID]; bridge || o.ClientID == "" || m.sourcePort == 0 && strings.HasPrefix(o.ClientID, "local.") {
		return
	}
	candidates := p.candidates(m.sourcePort)
	if len(candidates) == 1 {
		o.Listener = candidates[0].ListenerName()
	}
	packed := o.Pack(nil)
	withheld := p.Rules != nil && !source.Judge{Rules: p.Rules}.Begin()(string(packed), string(m.Topic))
	if withheld && slices.ContainsFunc(candidates, func(rules *auth.Rules) bool {
		return rules.ACL.LosesGrants(o.User, o.ClientID) && rules.ACL.AsInMosquitto(o.User, o.ClientID).CanWrite(m.Topic)
	}) {
		return // its publisher has a / in its name, and had the right in Mosquitto, so the move must not hide it
	}
	if p.origins == nil {
		p.origins = make(map[place][]byte)
	}
	p.origins[at] = packed
	if withheld && p.CheckRetainSource {
		p.Withheld++
		p.WithheldTopic = cmp.Or(p.WithheldTopic, string(m.Topic))
	}
}

// sizeAt returns what a message will count for in a queue.
func (p *plan) sizeAt(at place) int64 {
	return int64(p.messages[messageAt(at)].size) + int64(len(p.origins[at]))
}
