package session

import (
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session/drops"
)

// access says which of a session's messages were routed under another policy than its own.
type access struct {
	// Checks of the queue and the window end when those messages have left.
	checksQueue, checksWindow bool
	// checksAll says that more such messages may still arrive.
	checksAll bool
}

// Restrict holds the session to a policy, which is nil for none: the retained values
// that it is owed, and all that its queue and window hold now.
func (s *Session) Restrict(policy *acl.Policy) {
	s.policy, s.queue.unchecked = policy, s.queue.refs.Tail()
	s.access = access{checksQueue: policy != nil, checksWindow: policy != nil}
	for _, r := range s.replays() {
		r.releaseBatch(s.env.Table)
	}
}

// RecheckACL is Restrict for a session to which messages may be on their way that were
// routed under another policy. Every message is checked until the next Restrict.
func (s *Session) RecheckACL(policy *acl.Policy) {
	if s.policy != nil && s.SubscriptionCount() > 0 {
		s.gaps |= drops.GapPolicy
	}
	s.Restrict(policy)
	s.access.checksAll = policy != nil
}

// RechecksACL reports whether RecheckACL is in force.
func (s *Session) RechecksACL() bool { return s.access.checksAll }

// mustCheckHead reports whether the head of the queue must be checked.
func (s *Session) mustCheckHead() bool {
	a := &s.access
	a.checksQueue = a.checksQueue && (a.checksAll || s.queue.refs.Head().Before(s.queue.unchecked))
	return a.checksQueue
}

// withdraw drops a flight that cannot be sent again. At QoS 2 the client may have it,
// and would keep its id and take the next message under that for a duplicate: it is
// sent the PUBREL alone. A durable session leaves that to the next Send, or a crash could
// bring the message back after the client has freed its id.
func (s *Session) withdraw(f *flight, reason drop.Reason, o *message.Output) {
	if s.dropFlight(f, reason) && !s.durable {
		s.window.putOnWire(f)
		o.Pubrel(f.id)
	}
}
