package shard

// A publish must reach each subscriber in the order published, though only some publishes
// need the log and the log is slower than a mailbox. So there are two ways:
//
//   - Direct: into the outboxes, which a turn posts to the other shards. This is for a
//     message that logs nothing, from a session with no record still on its way.
//   - Through the committer, which posts the deliveries in log order after the sync. Any
//     later publish of that session takes this way too, until its fence is synced. The durable
//     subscribers of a message at QoS 1 or 2 are not worked out here at all: Apply finds them.
//
// publish decides what a retained message does to its topic's value, under the values' Order.
// route takes the direct way where it can; routeInFull chooses the groups' members, asks for
// room and builds the record; dispatch sends that one way or the other.

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/mailbox"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

const (
	// freeDeletion is the bytes of properties with which a deletion passes a full log.
	freeDeletion = 1 << 10
	// maxGroupList keeps a message to very many groups within one record.
	maxGroupList = 128 << 20
)

// origin is how a message came to be published.
type origin struct {
	// id is the packet id of a PUBLISH.
	id   uint16
	will bool
	// retains says that the message changes a retained value, and has been admitted.
	retains bool
	// answers says that a request of the API has taken the message as its reply.
	answers bool
	// event says that it is a connect or a disconnect, and owed that no bound may refuse it.
	event, owed bool
	// about is, for an event, the number of its client's session.
	about uint64
	// private says that no subscription gets it.
	private bool
}

// Outcome is what became of a publish.
type Outcome struct {
	// Rejection, if not nil, says why nothing was done.
	Rejection *refusal.Rejection
	Code      codec.Reason
	// Ticket is 0 if the publish did not go through the log.
	Ticket log.Ticket
	// SlowMailbox is a mailbox that the publisher should wait for.
	SlowMailbox *mailbox.Mailbox
}

// publish matches a message once and sends it on its way: through the log if it
// has a durable effect or must follow one that has, and else straight to the
// shards.
func (s *Shard) publish(from *Session, m *message.Message, how origin) Outcome {
	if !m.Retain {
		return s.route(from, m, how)
	}
	if refusal.IsBridgeState(from.ID, m.Topic(), m.Payload(), m.Properties()) {
		s.announceBridge(from, m, how)
		return Outcome{}
	}
	deletes := len(m.Payload()) == 0
	if !deletes {
		s.addOrigin(from, m)
	}
	values := s.Hub.Values
	values.Order.Lock()
	defer values.Order.Unlock()
	reason := values.Check(m)
	if deletes && !values.Has(m.Topic()) && !s.InCluster {
		// There is nothing to log, once the deletion that may have come first is durable.
		from.fence = max(from.fence, s.Hub.retainedTicket)
		return s.route(from, m, how)
	}
	switch {
	case reason != drop.None, deletes && len(m.Properties()) <= freeDeletion:
	case !s.Hub.Ledger.AdmitsTopic(retained.TopicCost(len(m.Topic()))) && !values.Has(m.Topic()):
		reason = drop.MaxSessionMemory
	case how.will:
		reason = s.Store.AdmitToReserve(m.Size())
	default:
		reason = s.Store.Admit(m.Size())
	}
	if reason != drop.None {
		if reason != drop.RetainedTopics && m.QoS > 0 && !how.will {
			return Outcome{Rejection: refusal.OverQuota[reason]}
		}
		s.Env.Dropped[reason]++ // with nobody to refuse, it is delivered and not stored
		m.Retain = false
		s.deleteRetained(from, m.Topic())
		return s.route(from, m, how)
	}
	how.retains = true
	if s.InCluster { // where the change is known only once it has been applied
		return s.spread(from, m, how)
	}
	s.noteChange(from, m)
	result := s.route(from, m, how)
	if result.Rejection != nil {
		return result
	}
	values.Reserve(m)
	s.Hub.retainedTicket = result.Ticket
	if m.Expires != 0 {
		s.sweepRetained(m.Expires + 1)
	}
	return result
}

// deleteRetained removes a value that a newer one has replaced without being
// stored (3.1.1 [MQTT-3.3.1-7]), and tells nobody. The caller holds the values' lock.
func (s *Shard) deleteRetained(from *Session, topic []byte) {
	// The newer one must not overtake an older value that is still in the log.
	from.fence = max(from.fence, s.Hub.retainedTicket)
	if !s.Hub.Values.Has(topic) && !s.InCluster {
		return
	}
	deletion := message.New(topic, nil, nil)
	deletion.Retain = true
	r := &s.beginPublication().Record
	r.Retains, r.Spread = true, record.Spread{From: from.Session, Quiet: true}
	from.fence = s.dispatch(deletion, from.fence).Ticket
	if !s.InCluster {
		s.Hub.Values.Reserve(deletion)
		s.Hub.retainedTicket = from.fence
	}
}

func (s *Shard) route(from *Session, m *message.Message, how origin) Outcome {
	if s.InCluster {
		return s.spread(from, m, how)
	}
	if s.Hub.Replies.WatchesRoutes() {
		how.answers = s.offerReply(from, m)
	}
	if m.QoS > 0 {
		s.routing.Lock()
		defer s.routing.Unlock()
	}
	r := s.Routes.Present(m.Topic())
	if r.Absent > 0 && s.needsAbsent(from, m, r) {
		r = s.Routes.Match(m.Topic())
	}
	if r.WantsOrigin {
		s.addTimedOrigin(from, m)
	}
	m.Follows, m.At = s.Log.Posted(), uint32(s.Env.Now/1000)
	if !how.will && !how.retains && from.fence <= s.Synced && (m.QoS < 2 || !from.Durable) && !s.memoryShortFor(m) {
		switch {
		case r.Simple && (m.QoS == 0 || !r.Logged):
			return Outcome{SlowMailbox: s.sendDirect(m, r)}
		case r.LoneGroup() && (m.QoS == 0 || r.Groups[0].Volatile):
			return Outcome{SlowMailbox: s.sendToMember(m, s.choose(r.Groups[0], from))}
		}
	}
	return s.routeInFull(from, m, how, r)
}

// needsAbsent reports whether it is not enough to count the sessions that a route has left out: a trace names each,
// No Local may spare the one whose will this is, and a queue may have to take the message, or have no room for it.
func (s *Shard) needsAbsent(from *Session, m *message.Message, r *route.Route) bool {
	return s.Traces != nil || from.noLocal && !from.Online || m.QoS > 0 && (r.NeedsAbsent || s.memoryShortFor(m) || s.Store.Overgrown() != nil)
}

// memoryShortFor reports whether memory is short, and the message may be owed to somebody.
func (s *Shard) memoryShortFor(m *message.Message) bool {
	return m.QoS > 0 && s.Hub.queueBudget.Short.Load()
}

// findRoom returns the bound that has no room for the publication, or drop.None. durable is
// what its publisher is.
func (s *Shard) findRoom(m *message.Message, how origin, r *route.Route, except uint64, durable bool) drop.Reason {
	if how.owed {
		return drop.None
	}
	p, b := &s.publication, &s.Hub.queueBudget
	deletes := how.retains && len(m.Payload()) == 0
	if s.memoryShortFor(m) {
		var extra int64
		switch {
		case deletes: // only the limit itself stops a deletion
			extra = b.Limit
		case how.will:
			// Wills must end short of the limit: an MQTT 3 publisher that is refused is
			// closed, and so leaves a will at each attempt.
			extra = 2 * b.Reserve()
		}
		if !b.Admits(r.Shards, except, extra) || slices.ContainsFunc(s.choices, func(c route.Choice) bool {
			return !b.Admits([]message.ShardTargets{{Shard: int(c.Recipient.Shard), Targets: c.Target}}, 0, extra)
		}) {
			return drop.MaxQueueMemory
		}
	}
	switch overgrown := s.Store.Overgrown(); {
	case m.QoS == 2 && !how.will && durable && s.Store.AdmitSession(0, store.Resumes) != drop.None: // its id is logged
		return drop.StoreMinFree
	case !p.Record.Streamed && len(p.Recipients)+len(p.Record.List) == 0:
	case how.will:
		return s.Store.AdmitToReserve(m.Size() + len(p.Record.List))
	case overgrown != nil && !deletes && (r.Overgrown(overgrown, except) || slices.ContainsFunc(s.choices, func(c route.Choice) bool {
		return c.Target[0].Options.QoS() > 0 && overgrown.Sessions[c.Recipient.Session]
	})):
		return overgrown.Bound
	case !how.retains: // or it has been admitted as a value
		return s.Store.Admit(m.Size() + len(p.Record.List))
	}
	return drop.None
}

func (s *Shard) choose(group *route.Group, from *Session) route.Choice {
	var key uint64
	if s.Config.Strategy == route.Sticky {
		key = xxhash.Sum64String(from.ID)
	}
	return group.Choose(s.Config.Strategy, key)
}

func (s *Shard) routeInFull(from *Session, m *message.Message, how origin, r *route.Route) Outcome {
	publisher := r.For(&from.Recipient)
	p, sentTo := s.beginPublication(), r.Shards
	if m.QoS > 0 && r.Streamed {
		p.Record.Streamed, sentTo = true, r.Unstreamed
	}
	for _, part := range sentTo {
		p.Deliveries = append(p.Deliveries, log.Routed{
			Shard: int32(part.Shard), Delivery: message.Delivery{Message: m, Targets: part.Targets, Except: publisher.Except},
		})
	}
	s.choices = s.choices[:0]
	if own := publisher.Own; own.Recipient != nil {
		s.choices = append(s.choices, own)
		if !own.Streamed || !p.Record.Streamed {
			s.addChoice(m, own)
		}
	}
	firstChosen := len(s.choices)
	for _, group := range r.Groups {
		if len(p.Record.List) > maxGroupList {
			return Outcome{Rejection: refusal.TooManyGroups}
		}
		s.choices = append(s.choices, s.choose(group, from))
		s.addChoice(m, s.choices[len(s.choices)-1])
	}
	chosen := s.choices[firstChosen:]
	if m.QoS > 0 {
		if len(r.Listed) > 0 {
			p.Recipients, p.Record.Except = r.Listed, publisher.Except
		}
		p.Record.List, p.Durable = append(p.Record.List, r.MoreListed...), p.Durable || r.Durable
	}
	if reason := s.findRoom(m, how, r, publisher.Except, from.Durable); reason != drop.None {
		return Outcome{Rejection: s.noRoom(reason, r, publisher.Except)}
	}
	for _, choice := range chosen {
		choice.Recipient.Routed.Add(1)
	}
	if from.noLocal {
		p.Record.Body.Publisher = from.Session
	}
	p.Record.Retains = how.retains
	if how.will && from.stored {
		p.Record.WillOf = from.Session
	} else if !how.will && m.QoS == 2 && from.Durable {
		p.Record.Received = record.Release{Session: from.Session, ID: how.id}
	}
	if how.event && s.Log.OnDisk() {
		p.Mark = s.mark
	}
	if r.Absent > 0 && !p.Record.Streamed {
		s.Env.Dropped[drop.OfflineQoS0] += uint64(r.Absent)
		r.Miss(m.Topic(), s.Env.Now)
	}
	result := s.dispatch(m, from.fence)
	from.fence = max(from.fence, result.Ticket)
	if how.event { // that nobody wants it, or may read it, is no drop
		return result
	}
	if r.Denied > 0 {
		s.Env.Dropped[drop.ACL] += uint64(r.Denied)
		s.traceDrop(from.ID, m.Topic(), drop.ACL)
	}
	if publisher.Targets+r.Absent+len(chosen) == 0 && publisher.Own.Recipient == nil && !m.Retain && !how.answers {
		if r.Denied == 0 {
			s.Env.Dropped[drop.NoSubscribers]++
			s.traceDrop(from.ID, m.Topic(), drop.NoSubscribers)
		}
		result.Code = codec.NoMatchingSubscribers
	}
	return result
}

func (s *Shard) beginPublication() *log.Publication {
	p := &s.publication
	*p = log.Publication{Record: record.Publish{List: p.Record.List[:0]}, Deliveries: p.Deliveries[:0]}
	return p
}

// addChoice adds a single recipient to the publication.
func (s *Shard) addChoice(m *message.Message, choice route.Choice) {
	p, to, target := &s.publication, choice.Recipient, &choice.Target[0]
	p.Deliveries = append(p.Deliveries, log.Routed{Shard: int32(to.Shard), Delivery: message.Delivery{Message: m, Targets: choice.Target}})
	if target.Options.IsStored() && m.QoS > 0 {
		p.Durable = p.Durable || to.Durable
		p.Record.List = record.AppendRecipient(p.Record.List, record.Recipient{Session: to.Session, Grant: target.Options, Via: target.Via})
	}
}

// dispatch sends the publication on its way, behind those up to a ticket.
func (s *Shard) dispatch(m *message.Message, fence log.Ticket) (result Outcome) {
	if s.InCluster {
		s.dispatchInCluster(m, fence)
		return Outcome{Ticket: s.appended}
	}
	p := &s.publication
	for i := range p.Deliveries {
		result.SlowMailbox = cmp.Or(s.chargeMailbox(int(p.Deliveries[i].Shard), &p.Deliveries[i].Delivery), result.SlowMailbox)
	}
	if slow := s.Hub.slowMailbox.Load(); slow != nil && p.Record.Streamed && slow.IsBehind() {
		result.SlowMailbox = slow
	}
	p.Message, p.Numbered = m, p.Numbered || p.Record.Retains || p.Record.Streamed || len(p.Recipients)+len(p.Record.List) > 0
	if p.Numbered {
		publisher := p.Record.Body.Publisher
		p.Record.Body = record.BodyOf(m, s.Wall(m.Expires))
		p.Record.Body.Publisher = publisher
	}
	if p.Numbered || fence > s.Synced || !p.Record.Empty() || p.Mark != nil {
		s.postOutboxes() // or the committer could overtake them
		result.Ticket = s.notePublish(s.Log.Publish(s.Index, p), fence)
		return result
	}
	for i := range p.Deliveries {
		*s.outgoing(int(p.Deliveries[i].Shard)) = p.Deliveries[i].Delivery
	}
	return result
}

// sendDirect is what route comes to for most messages that are not logged. It
// returns a mailbox that is behind, if any.
func (s *Shard) sendDirect(m *message.Message, r *route.Route) (behind *mailbox.Mailbox) {
	for i := range r.Shards {
		part := &r.Shards[i]
		d := s.outgoing(part.Shard)
		d.Message, d.Targets = m, part.Targets
		behind = cmp.Or(s.chargeMailbox(part.Shard, d), behind)
	}
	return behind
}

// sendToMember is sendDirect for a message that only a shared group wants.
func (s *Shard) sendToMember(m *message.Message, member route.Choice) (behind *mailbox.Mailbox) {
	member.Recipient.Routed.Add(1)
	d := s.outgoing(int(member.Recipient.Shard))
	d.Message, d.Targets = m, member.Target
	return s.chargeMailbox(int(member.Recipient.Shard), d)
}

// outgoing adds an empty delivery to a shard's outbox.
func (s *Shard) outgoing(shard int) *message.Delivery {
	outbox := &s.outboxes[shard]
	if len(*outbox) == 0 {
		s.outboxed = append(s.outboxed, shard)
		s.posted = s.posted || shard == s.Index
	}
	*outbox = append(*outbox, message.Delivery{})
	return &(*outbox)[len(*outbox)-1]
}

// chargeMailbox counts a delivery against a shard's mailbox, and returns that if it
// is now behind.
func (s *Shard) chargeMailbox(shard int, d *message.Delivery) *mailbox.Mailbox {
	if box := &s.Hub.Shards[shard].mailbox; box.Charge(d.Cost()) {
		return box
	}
	return nil
}
