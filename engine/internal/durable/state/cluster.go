package state

// In a cluster every node applies every batch, and a node's shards have only the sessions that it owns.
// A node that is slow or cut off goes on proposing for sessions that have left it, so Apply decides
// whose records count:
//
//   - A run is one broker's time in the cluster, from its Join to its Fence. Only the next batch of a
//     run that lasts is applied.
//   - A session is owned by one run or by none, and only its owner's records change it. So one that has
//     no owner stands still but for its arrivals, and any node can restore it and propose to adopt it.
//   - A client id has one session. Of two that are created at once, the later is passed over.
//
// All nodes must decide alike, whenever each has taken its checkpoints. A checkpoint forgets the ended
// sessions that hold nothing, so no decision tells one of those from none.

import (
	"errors"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/index"
)

// ErrDiverged reports a store that is not the one which the cluster began with.
var ErrDiverged = errors.New("this node's data is not the cluster's")

// Run is one that has not been fenced.
type Run struct {
	// Number is higher for a later one.
	Number uint64
	// Node is the id in its batches, and sequence that of the last.
	Node, sequence uint64
	Name           string
	// lockAskedAt is the position at which it got in line for the lock, or 0 if it is not in line.
	lockAskedAt uint64
}

// cluster is what the records say of the cluster itself.
type cluster struct {
	// entry is that of the last batch. Its Records counts down.
	entry record.Entry
	// runs is in the order of their numbers. founded says that there has been one.
	runs    []Run
	founded bool

	// The rest follows from those and the sessions.
	// from is the number of the run whose batch is being applied, or 0.
	from  uint64
	named map[string]*session
	// orphans has those that no run owns, and some ended ones that hold nothing.
	orphans map[*session]struct{}
	// groups has the shared groups by their whole filters, and groupsOf by the filters that topics match.
	groups   map[string]*group
	groupsOf index.Filters[[]*group]
	matches  [][]*group
	matched  []*group
	// narrowed counts, for each filter, the unshared subscriptions that may not read all of it.
	narrowed index.Filters[int]
	denials  []int
}

// A tenure is a session's part in a cluster.
type tenure struct {
	// owner is the number of a run, which may be over. epoch counts the adoptions.
	owner, epoch uint64
	// load counts the messages of shared groups that wait.
	load int64
	// flying counts the window, or is negative until somebody asks.
	flying  int64
	members map[string]*member
	// open has the IDs of the cursors that are open, ascending, or is nil until somebody asks.
	open []uint64
}

// Local is what a state needs to know of the node that it is on. None of it changes what is durable.
type Local struct {
	Node   uint64
	Shards int
	// Overhears reports whether News is to have a message.
	Overhears func(body *record.Body) bool
	// WantsOrigin reports whether a session is told who published its messages. Curious counts those.
	WantsOrigin func(header *record.Session) bool
	Curious     *atomic.Int64
}

// News is what batches have brought that concerns no single session.
type News struct {
	// Objects has the changes to users and the like, in order.
	Objects record.Objects
	Heard   []Heard
	// Missed counts the QoS 0 messages for this node's dormant sessions.
	Missed uint64
	// Expires is when the first of the new retained values does, on the store's clock, or 0.
	Expires int64
	// Runs says that one has begun or ended.
	Runs bool
}

// Heard is a message and its publisher, which has no ClientID if that was no session.
type Heard struct {
	Message *message.Message
	From    record.Session
	Retains bool
	// Request is record.Spread.Request.
	Request string
}

// SetLocal must come before the first batch of a cluster.
func (s *State) SetLocal(local Local) {
	s.local = local
	for _, sess := range s.sessions {
		s.countCurious(sess, 1)
	}
}

func (s *State) countCurious(sess *session, sign int64) {
	if s.local.WantsOrigin != nil && s.local.WantsOrigin(&sess.header) {
		s.local.Curious.Add(sign)
	}
}

// TakeNews returns those since the last call.
func (s *State) TakeNews() (news News) {
	news, s.news = s.news, News{}
	return news
}

// Entry returns the last batch's place in a cluster's order. It is zero if that batch was not of this cluster.
func (s *State) Entry(id uint64) record.Entry {
	if s.cluster == nil || s.cluster.entry.Cluster != id {
		return record.Entry{}
	}
	return s.cluster.entry
}

// Runs returns those that last, the oldest first.
func (s *State) Runs(id uint64) []Run {
	if s.Entry(id).Cluster == 0 {
		return nil
	}
	return slices.Clone(s.cluster.runs)
}

// NextJoin returns the record that would begin a run now.
func (s *State) NextJoin(name string) *record.Join {
	return &record.Join{Name: name, After: s.counters.LastSession >> record.RunShift, Base: s.base()}
}

func (s *State) base() uint64 {
	c := &s.counters
	return c.LastMessage*0x9e3779b97f4a7c15 ^ c.LastSession*0xbf58476d1ce4e5b9 ^ c.LastSet
}

// Admits reports whether a batch is the next of a run that lasts. The one with its Join has the sequence 0.
func (s *State) Admits(id, node, sequence uint64) bool {
	if sequence == 0 || s.Entry(id).Cluster == 0 {
		return sequence == 0
	}
	run := s.cluster.runOf(node)
	return run != nil && sequence == run.sequence+1
}

func (c *cluster) runOf(node uint64) *Run {
	if i := slices.IndexFunc(c.runs, func(r Run) bool { return r.Node == node }); i >= 0 {
		return &c.runs[i]
	}
	return nil
}

// owner returns the run that has a session, or nil.
func (c *cluster) owner(sess *session) *Run {
	for i := 0; sess.tenure != nil && i < len(c.runs); i++ {
		if c.runs[i].Number == sess.tenure.owner {
			return &c.runs[i]
		}
	}
	return nil
}

// begin takes a Commit. One from outside a cluster ends the store's part in it.
func (s *State) begin(e record.Entry) {
	if e.Cluster == 0 {
		s.cluster = nil
		return
	}
	if s.Entry(e.Cluster).Cluster == 0 {
		s.cluster = new(cluster)
		s.survey()
	}
	s.cluster.entry = e
	s.cluster.noteProposer()
}

func (c *cluster) noteProposer() {
	c.from = 0
	if run := c.runOf(c.entry.Node); run != nil && c.entry.Sequence != 0 {
		c.from, run.sequence = run.Number, c.entry.Sequence
	}
}

// survey works out what follows from the sessions.
func (s *State) survey() {
	c := s.cluster
	c.named, c.groups = make(map[string]*session), make(map[string]*group)
	for _, number := range s.Sessions() {
		sess := s.sessions[number]
		if other := c.named[sess.header.ClientID]; !sess.hasEnded() && (other == nil || other.header.Number < number) {
			c.named[sess.header.ClientID] = sess
		}
		if t := sess.tenure; t != nil { // damage may have cost their subscriptions
			maps.DeleteFunc(t.members, func(share string, _ *member) bool { return s.subscriptions[subscriptionKey{number, share}] == nil })
		}
		for _, sub := range sess.subscriptions {
			if isShared(sub.Filter) {
				c.enlist(sess.member(sub.Filter))
			}
			s.countNarrowed(sub, 1)
		}
	}
	s.findOrphans()
}

func (s *State) findOrphans() {
	c := s.cluster
	c.orphans = make(map[*session]struct{})
	for _, sess := range s.sessions {
		if c.owner(sess) == nil && !sess.isGone() {
			c.orphans[sess] = struct{}{}
		}
	}
}

func (s *session) needTenure() *tenure {
	if s.tenure == nil {
		s.tenure = &tenure{flying: -1}
	}
	return s.tenure
}

// isGone reports whether a session has ended and holds nothing.
func (s *session) isGone() bool {
	return s.hasEnded() && len(s.window) == 0 && !slices.ContainsFunc(s.intervals, func(in *interval) bool { return !in.isSpent() })
}

// takeInCluster applies a record that only a cluster has, or passes one over. It reports false for one that
// is to be applied as anywhere.
func (s *State) takeInCluster(decoded record.Record, out *output) (taken bool, err error) {
	c := s.cluster
	switch decoded.(type) {
	case *record.Commit, *record.Copy, nil:
		return false, nil
	}
	c.entry.Records--
	switch r := decoded.(type) {
	case *record.Publish:
		s.spread(r, out)
	case *record.Progress:
		return !s.counts(r.Session, out), nil
	case *record.Session:
		return !s.countsSession(r, out), nil
	case *record.End:
		return !s.counts(r.Session, out), nil
	case *record.Subscribe:
		return !s.counts(r.Session, out), nil
	case *record.Unsubscribe:
		return !s.counts(r.Session, out), nil
	case *record.Release:
		return !s.counts(r.Session, out), nil
	case record.Objects:
		s.news.Objects = append(s.news.Objects, r...)
		return false, nil
	case *record.Join:
		return true, s.join(r)
	case *record.Fence:
		if c.from != 0 {
			s.fence(func(run Run) bool { return run.Number == r.Run })
		}
	case *record.Move:
		s.move(r, out)
	case *record.Lock:
		if run := c.runOf(c.entry.Node); run != nil && r.Wanted {
			run.lockAskedAt = c.entry.Position
		} else if run != nil {
			run.lockAskedAt = 0
		}
	}
	return true, nil
}

// HoldsLock reports whether a broker's run is the first in line: see record.Lock.
func (s *State) HoldsLock(node uint64) bool {
	if s.cluster == nil {
		return false
	}
	own := s.cluster.runOf(node)
	isAhead := func(r Run) bool { return r.lockAskedAt != 0 && r.lockAskedAt < own.lockAskedAt }
	return own != nil && own.lockAskedAt != 0 && !slices.ContainsFunc(s.cluster.runs, isAhead)
}

// owned returns a session if it is the proposer's.
func (s *State) owned(number uint64) *session {
	if sess := s.sessions[number]; sess != nil && sess.tenure != nil && sess.tenure.owner == s.cluster.from && s.cluster.from != 0 {
		return sess
	}
	return nil
}

// counts reports whether a session is the proposer's. If not, no reply may promise what the record says.
func (s *State) counts(number uint64, out *output) bool {
	if s.owned(number) != nil {
		return true
	}
	s.void(number, out)
	return false
}

func (s *State) isOwnBatch() bool { return s.cluster.entry.Node == s.local.Node }

// void tells every shard, since the session may have no seat any more.
func (s *State) void(number uint64, out *output) {
	if !s.isOwnBatch() || out.voided == number {
		return
	}
	out.voided = number
	for shard := range s.local.Shards {
		out.tell(number, Seat{Shard: uint16(shard), Index: math.MaxUint32}, message.Voided, noMessage)
	}
}

// noMessage goes with a notice that is about none.
var noMessage = message.New(nil, nil, nil)

func (o *output) tell(number uint64, seat Seat, what message.Options, m *message.Message) {
	o.effects = append(o.effects, log.Routed{Shard: int32(seat.Shard), Record: o.record, Delivery: message.Delivery{
		Message: m, Targets: []message.Target{{Session: number, Index: seat.Index, Options: what}},
	}})
}

// notify tells a session, if it is on this node.
func (o *output) notify(sess *session, what message.Options, m *message.Message) {
	if sess.seated {
		o.tell(sess.header.Number, sess.seat, what, m)
	}
}

func (s *State) countsSession(r *record.Session, out *output) bool {
	c := s.cluster
	if !r.Creates {
		return s.counts(r.Number, out) && !s.sessions[r.Number].hasEnded()
	}
	if c.from == 0 || c.named[r.ClientID] != nil {
		if sess := s.sessions[r.Number]; sess != nil { // which only its seat has made
			s.lose(sess, out)
		}
		s.void(r.Number, out)
		return false
	}
	sess := s.session(r.Number)
	sess.needTenure().owner, c.named[r.ClientID] = c.from, sess
	return true
}

// lose takes a session from this node's shard, if that has it.
func (s *State) lose(sess *session, out *output) {
	if sess.seated {
		out.notify(sess, message.Lost, noMessage)
		s.unseat(sess)
		sess.lost = true
	}
}

func (s *State) join(r *record.Join) error {
	c := s.cluster
	next := s.NextJoin(r.Name)
	switch {
	case !c.founded && r.Base != next.Base:
		c.entry.Records++ // so that a start in this cluster meets it again
		return ErrDiverged
	case r.After != next.After, c.runOf(c.entry.Node) != nil:
		return nil
	}
	s.fence(func(run Run) bool { return run.Name == r.Name })
	c.runs, c.founded = append(c.runs, Run{Number: r.After + 1, Node: c.entry.Node, Name: r.Name}), true
	s.counters.LastSession, s.news.Runs = (r.After+1)<<record.RunShift, true
	return nil
}

// fence ends some runs. If this node's is among them, its broker stops on the news.
func (s *State) fence(over func(Run) bool) {
	c := s.cluster
	if !slices.ContainsFunc(c.runs, over) {
		return
	}
	c.runs, s.news.Runs = slices.DeleteFunc(c.runs, over), true
	c.noteProposer()
	s.findOrphans()
}

func (s *State) move(r *record.Move, out *output) {
	c, sess := s.cluster, s.sessions[r.Session]
	if sess == nil || c.from == 0 {
		return
	}
	owner, epoch := c.owner(sess), sess.epoch()
	switch {
	case r.Step == record.Yield && s.owned(r.Session) == nil, r.Step != record.Yield && r.Epoch != epoch:
	case (r.Step == record.Adopt) != (owner == nil):
	case r.Step == record.Ask:
		out.notify(sess, message.Asked, noMessage)
	case r.Step == record.Adopt:
		t := s.change(r.Session).needTenure()
		t.owner, t.epoch = c.from, epoch+1
		delete(c.orphans, sess)
		if !s.isOwnBatch() {
			s.lose(sess, out)
		}
	default:
		s.change(r.Session).tenure.owner, c.orphans[sess] = 0, struct{}{}
		s.lose(sess, out)
	}
}

func (s *session) epoch() uint64 {
	if s.tenure == nil {
		return 0
	}
	return s.tenure.epoch
}
