package dispatch

import (
	"strings"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/source"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// WantsOrigin reports whether a session is told who published its messages: those of an
// embedding program and of webhooks are.
func WantsOrigin(clientID, user string) bool {
	return user == auth.LocalUser && (strings.HasPrefix(clientID, auth.LocalUser+"/") || strings.HasPrefix(clientID, tuning.WebhookPrefix))
}

// OriginOf returns the packed origin of a session's messages, which is good until the next call.
// What the broker, a bridge or an embedding program publishes has none. retained is the topic of a
// retained message, and otherwise nil.
func (d *Dispatcher) OriginOf(from *Sender, retained []byte) []byte {
	if from == &d.self || from.IsLocal() {
		return nil
	}
	o := message.Origin{ClientID: from.ID, User: from.User, Listener: from.RulesIn(d.config).ListenerName()}
	rights := d.home.Roster.Rights(from.Index)
	o.OwnRights = rights != nil && !from.RulesIn(d.config).IsStored(from.User)
	if o.OwnRights && retained != nil {
		o.Roles = source.RolesBehind(from.RulesIn(d.config), rights, &o, retained)
	}
	d.packedOrigin = o.Pack(d.packedOrigin[:0])
	return d.packedOrigin
}

// addOrigin gives a retained message its origin, unless it has it.
func (d *Dispatcher) addOrigin(from *Sender, m *message.Message) {
	if len(m.PackedOrigin()) > 0 {
		return
	}
	if packed := d.OriginOf(from, m.Topic()); packed != nil {
		m.SetOrigin(packed)
	}
}

// addTimedOrigin gives any message an origin with the time, which is the same after a restart.
func (d *Dispatcher) addTimedOrigin(from *Sender, m *message.Message) {
	packed := m.PackedOrigin()
	if len(packed) == 0 {
		packed = d.OriginOf(from, nil)
	}
	var room [128]byte
	m.SetOrigin(message.AppendTimed(room[:0], packed, d.Wall(d.home.Env.Now)))
}

// AwaitRouting waits until the messages that are now between their match and the log have been appended.
// They lack the origin that a new subscription asks for, and must not come after it.
func (all *Shared) AwaitRouting() {
	for _, d := range all.dispatchers {
		d.routing.Lock()
		d.routing.Unlock() //nolint:staticcheck // only the wait is wanted
	}
}
