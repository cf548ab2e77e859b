package clustered

// A session may be on its way between nodes at any time. So the node that is asked looks up the owner, the owner
// checks that it still is, and if it is not the first node looks again, for a short while.

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/ops/why"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// A Target is what a request acts on: the session with a client id, or without one the bridges and the webhooks.
type Target struct{ ClientID string }

// locate returns the name of the node that has a target. Any node can tell that there is no session.
func (b *Broker) locate(t Target) (string, error) {
	n := b.own.Node
	h, view := n.Holder(t.ClientID), n.View()
	ofEgress := strings.HasPrefix(t.ClientID, tuning.BridgePrefix) || strings.HasPrefix(t.ClientID, tuning.WebhookPrefix)
	if t.ClientID == "" || ofEgress && (h.Session == 0 || h.User == auth.LocalUser) {
		return locateSteward(&view)
	}
	if h.Session == 0 {
		return b.name, nil
	}
	owner := slices.IndexFunc(view.Peers, func(p node.Peer) bool { return p.Name == h.Owner.Name })
	switch {
	case owner < 0:
		return "", notYet("the session of %q exists, but is between two nodes; try again", t.ClientID)
	case !view.Peers[owner].Self && !view.Peers[owner].Heard:
		return "", notYet("the session of %q cannot be reached: %s; if that is dead, another adopts the session within about %v", t.ClientID, silence(view.Peers[owner]), n.Timing.Fence)
	}
	return h.Owner.Name, nil
}

func locateSteward(view *node.View) (string, error) {
	switch {
	case len(view.Peers) == 0, view.Peers[0].Self && !view.Stewarding:
		return "", notYet("%s; try again", noSteward)
	case !view.Peers[0].Self && !view.Peers[0].Heard:
		return "", notYet("the bridges and the webhooks cannot be reached: %s", silence(view.Peers[0]))
	}
	return view.Peers[0].Name, nil
}

const noSteward = "the bridges and the webhooks are moving to another node"

func moving(clientID string) error {
	return notYet("the session of %q is moving between nodes; try again", clientID)
}

// At calls here if this node has a target, and otherwise there with the name of the node that has.
func (b *Broker) At(ctx context.Context, t Target, here func() error, there func(node string) error) error {
	if b.own.Node == nil {
		return here()
	}
	if err := b.CatchUp(ctx); err != nil {
		return err
	}
	for deadline := time.Now().Add(b.own.Node.Timing.Unready / 2); ; {
		owner, err := b.locate(t)
		if owner == b.name {
			err = b.Here(t, here)
		} else if err == nil {
			err = there(owner)
		}
		if !IsPassing(err) || time.Now().After(deadline) {
			return err
		}
		if err := b.pause(ctx); err != nil {
			return err
		}
	}
}

// Here calls f if this node of a cluster has a target. Otherwise, and if f misses a session that has just left,
// the error is one that IsPassing.
func (b *Broker) Here(t Target, f func() error) error {
	switch owner, err := b.locate(t); {
	case err != nil:
		return err
	case owner != b.name && t.ClientID == "":
		return notYet("%s; try again", noSteward)
	case owner != b.name || t.ClientID != "" && b.own.Operator.IsAdopting(t.ClientID):
		return moving(t.ClientID)
	}
	err := f()
	if errors.Is(err, visits.ErrNoSession) && b.hasSession(t.ClientID) {
		return moving(t.ClientID)
	}
	return err
}

func (b *Broker) hasSession(clientID string) bool {
	return b.own.Node != nil && b.own.Node.Holder(clientID).Session != 0
}

// WhileOwned makes a change to a session of this node. If another has seized the session meanwhile, the records
// of the change may not have counted, and that is an error.
func (b *Broker) WhileOwned(clientID string, change func() error) error {
	if b.own.Node == nil {
		return change()
	}
	before := b.own.Node.Holder(clientID)
	if err := change(); err != nil {
		return err
	}
	if after := b.own.Node.Holder(clientID); after.Session == before.Session && (after.Epoch != before.Epoch || after.Owner.Number != before.Owner.Number) {
		return unavailable("the session has gone to another node meanwhile, so the change may not have been made")
	}
	return nil
}

// Request is one to the API, with no body, from a caller whom another node has identified.
type Request struct {
	Method, URI         string
	Token, Role, Remote string
	// Via is that node.
	Via string
}

// Response is the API's answer to a Request.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// ServeForwarded has serve answer the requests that peers pass to Forward. It comes before the node is started.
func (b *Broker) ServeForwarded(serve func(context.Context, Request) (Response, error)) {
	b.forward = newCall(b, "api", serve)
}

// Forward has a peer answer a request.
func (b *Broker) Forward(ctx context.Context, peer string, r Request) (Response, error) {
	r.Via = b.name
	response, err := b.forward.ask(ctx, peer, r)
	switch {
	case !IsUnavailable(err) || IsPassing(err):
		return response, err
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		return response, notYet("%v", err)
	}
	return response, unavailable("%v; the change may or may not have been made", err)
}

// Kick closes a client's connection, on whichever node, and reports whether there was one.
func (b *Broker) Kick(ctx context.Context, clientID string) (closed bool, err error) {
	if clientID == "" {
		return false, nil
	}
	err = b.At(ctx, Target{clientID}, func() error { return b.own.Operator.Kick(clientID) }, func(peer string) error {
		found, err := b.kick.ask(ctx, peer, clientID)
		if err == nil && !found {
			err = operator.ErrNotConnected
		}
		return err
	})
	return wasConnected(err)
}

func (b *Broker) ownKick(_ context.Context, clientID string) (bool, error) {
	return wasConnected(b.Here(Target{clientID}, func() error { return b.own.Operator.Kick(clientID) }))
}

func wasConnected(kickErr error) (bool, error) {
	if errors.Is(kickErr, visits.ErrNoSession) || errors.Is(kickErr, operator.ErrNotConnected) {
		return false, nil
	}
	return kickErr == nil, kickErr
}

// Session describes a session of this node.
func (b *Broker) Session(clientID string) (*api.Session, error) {
	return b.explainer.Session(clientID, "")
}

type memoryQuery struct{ ClientID, Topic string }

func (b *Broker) ownMemory(_ context.Context, q memoryQuery) (why.Memory, error) {
	return b.explainer.Recall(q.ClientID, q.Topic)
}

// Explain answers for a session of this node, or for a client id that has none. Any node may have refused
// the client, or a publisher of the topic, so all are asked what they remember.
func (b *Broker) Explain(ctx context.Context, clientID, topic string) (*api.Explanation, error) {
	parts, lacks, err := b.memory.askAll(ctx, memoryQuery{clientID, topic})
	if err != nil {
		return nil, err
	}
	memory := parts[0].answer
	for _, p := range parts[1:] {
		memory.Add(&p.answer)
	}
	memory.Lacks = lacks.String()
	explanation, err := b.explainer.Explain(clientID, topic, &memory)
	if err == nil && !explanation.Exists && b.hasSession(clientID) {
		return nil, moving(clientID)
	}
	return explanation, err
}
