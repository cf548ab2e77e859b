package why

import (
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/egress/bridge"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// Broker is where the answers come from.
type Broker struct {
	Operator  *operator.Operator
	Bridges   *bridge.Set
	Webhooks  *webhook.Set
	StartedAt time.Time
	// Node is this one's name, or empty outside a cluster.
	Node string
}

// Session describes a session, with the state of its bridge or webhook. A bridge's state takes
// the place of the last disconnect. That is of the bridge's connection to this broker, which it
// opens and closes as it needs, and says nothing of the remote.
func (b *Broker) Session(clientID, topic string) (*api.Session, error) {
	s, err := b.Operator.Session(clientID, topic)
	if err != nil {
		return nil, err
	}
	s.Node = b.Node
	if isBridge(s) {
		s.Bridge, s.LastDisconnect = b.bridgeOf(clientID), nil
	} else if s.User == auth.LocalUser {
		s.Webhook = b.webhookOf(clientID)
	}
	return s, nil
}

// bridgeOf returns the state of the bridge whose session has a client id, or nil.
func (b *Broker) bridgeOf(clientID string) *api.Bridge {
	if first, _ := tuning.SplitBridgeID(clientID, auth.LocalUser); first != "" {
		for _, status := range b.Bridges.Status(true) {
			if tuning.BridgePrefix+status.Name == first {
				return &status
			}
		}
	}
	return nil
}

func isBridge(s *api.Session) bool {
	return s.User == auth.LocalUser && strings.HasPrefix(s.ClientID, tuning.BridgePrefix)
}

// webhookOf returns the state of the webhook whose session has a client id, or nil.
func (b *Broker) webhookOf(clientID string) *api.Webhook {
	if name, _ := tuning.WebhookOf(clientID); name != "" {
		if w, err := b.Webhooks.Describe(name); err == nil {
			return &w
		}
	}
	return nil
}
