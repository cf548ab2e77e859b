// Package clustered answers an operator for the whole broker, whether that is one process or a cluster.
//
// A node's shards have only the sessions that it owns. So what concerns one session is done where that is
// (place.go), and lists, sums and bulk changes are put together from a part for each node (parts.go). What every
// node has, such as users, is changed on one and then awaited on all (changes.go). For a single broker each of
// these is a plain call on its operator.
//
// # Invariants
//
//   - A node catches up before it answers, so an answer has all that was acknowledged before the question.
//   - An answer that lacks a node, or sessions that have none, says so. A session that cannot be reached is an
//     [UnavailableError], and never passes for one that does not exist.
//   - Changes to what every node has are made one after another, under the cluster's lock.
//   - No call waits for long without a majority, or for a peer that has fallen silent, unless that has the lock.
//   - Once [Broker.Close] has returned, no peer's call uses the broker.
//
// It owns no data. Its methods are safe for concurrent use, and no loop calls them.
package clustered

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/egress/bridge"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
	"github.com/weirmq/weir/engine/internal/ops/accounts"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/ops/why"
)

// Own is this process's share of a broker.
type Own struct {
	Operator *operator.Operator
	Accounts *accounts.Accounts
	Bridges  *bridge.Set
	Webhooks *webhook.Set
	// Node is nil outside a cluster. It has not been started.
	Node *node.Node
	// Syncs returns how many there have been, and the time that they took.
	Syncs     func() (uint64, time.Duration)
	StartedAt time.Time
}

// Broker is all the nodes, as one of them sees them.
type Broker struct {
	own Own
	// name is this node's, or empty outside a cluster.
	name      string
	explainer *why.Broker

	// life ends at Close. Each peer's call holds serving for reading.
	life    context.Context
	end     context.CancelFunc
	serving sync.RWMutex

	status     call[struct{}, statusPart]
	sessions   call[sessionQuery, api.SessionPage]
	deletion   call[deletionQuery, api.Deletion]
	kickUser   call[string, int]
	groups     call[struct{}, []api.Group]
	disallowed call[disallowedQuery, api.Disallowed]
	compact    call[struct{}, api.Compacted]
	memory     call[memoryQuery, why.Memory]
	effect     call[subjects, api.Effect]
	ready      call[struct{}, bool]
	kick       call[string, bool]
	forward    call[Request, Response]
}

// New returns the whole of which this is a share, and has the node answer its peers.
func New(own Own) *Broker {
	b := &Broker{own: own, explainer: &why.Broker{Operator: own.Operator, Bridges: own.Bridges, Webhooks: own.Webhooks, StartedAt: own.StartedAt}}
	b.life, b.end = context.WithCancel(context.Background())
	if own.Node != nil {
		b.name = own.Node.Member.Name()
		b.explainer.Node = b.name
		handle(b, traceCall, b.feedTrace)
	}
	b.status = newCall(b, "status", b.ownStatus)
	b.sessions = newCall(b, "sessions", b.ownSessions)
	b.deletion = newCall(b, "delete", b.ownDeletion)
	b.kickUser = newCall(b, "kick-user", func(_ context.Context, user string) (int, error) { return own.Operator.KickUser(user) })
	b.groups = newCall(b, "groups", func(context.Context, struct{}) ([]api.Group, error) { return own.Operator.Groups() })
	b.disallowed = newCall(b, "disallowed", b.ownDisallowed)
	b.compact = newCall(b, "compact", b.ownCompaction)
	b.memory = newCall(b, "memory", b.ownMemory)
	b.effect = newCall(b, "effect", b.ownEffect)
	b.ready = newCall(b, "ready", b.ownReadiness)
	b.kick = newCall(b, "kick", b.ownKick)
	return b
}

// Name returns this node's, or "" outside a cluster.
func (b *Broker) Name() string { return b.name }

// Close ends the calls between this node and its peers, and waits for those that it serves.
func (b *Broker) Close() {
	b.end()
	b.serving.Lock()
	defer b.serving.Unlock()
}

// An UnavailableError is a request that the state of the cluster does not allow now.
type UnavailableError struct {
	cause string
	// passing says that nothing has been done, and that another try may well succeed.
	passing bool
}

func (e UnavailableError) Error() string { return e.cause }

func unavailable(format string, args ...any) error {
	return UnavailableError{cause: fmt.Sprintf(format, args...)}
}

func notYet(format string, args ...any) error {
	return UnavailableError{cause: fmt.Sprintf(format, args...), passing: true}
}

// IsPassing reports whether a request has done nothing, because its session or the steward was not here.
func IsPassing(err error) bool {
	known, ok := errors.AsType[UnavailableError](err)
	return ok && known.passing
}

// IsUnavailable reports whether an error comes from the state of the cluster.
func IsUnavailable(err error) bool {
	return errors.As(err, new(UnavailableError)) || errors.Is(err, log.ErrNotJoined) ||
		errors.Is(err, node.ErrCutOff) || errors.Is(err, node.ErrFenced) || errors.Is(err, node.ErrWorn)
}

// grace returns how much longer this node may go without a commit before it counts as cut off.
func (b *Broker) grace() (time.Duration, error) {
	last := b.own.Node.View().LastCommit
	if last.IsZero() {
		return 0, log.ErrNotJoined
	}
	left := b.own.Node.Timing.Unready - time.Since(last)
	if left <= 0 {
		return 0, node.ErrCutOff
	}
	return left, nil
}

// CheckMajority returns an error if this node has not been able to commit of late. It does not wait.
func (b *Broker) CheckMajority() (err error) {
	if b.own.Node != nil {
		_, err = b.grace()
	}
	return err
}

// CatchUp waits until this node has acted on all that any node had acknowledged before the call. It outlasts an
// election, and fails at once on a node that is known to have no majority.
func (b *Broker) CatchUp(ctx context.Context) error {
	if b.own.Node == nil {
		return nil
	}
	return b.whileMajority(ctx, b.own.Node.CatchUp)
}

// whileMajority lets a wait go on, by calling it anew, for as long as this node can commit.
func (b *Broker) whileMajority(ctx context.Context, wait func(context.Context) error) error {
	for {
		left, err := b.grace()
		if err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, left)
		err = wait(attempt)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
}

// pause waits between two looks at something that the cluster is about to settle.
func (b *Broker) pause(ctx context.Context) error {
	select {
	case <-time.After(b.own.Node.Timing.Beat / 25):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-b.life.Done():
		return log.ErrStopped
	}
}
