package state

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/index"
)

// State is the result of a log's records.
type State struct {
	counters log.Counters
	// now is the time of the last Commit.
	now      int64
	sessions map[uint64]*session
	// inFlight has those whose windows were not empty at the last checkpoint.
	inFlight map[*session]struct{}
	// subscriptions has those of all sessions, and private their private streams.
	subscriptions map[subscriptionKey]*subscription
	private       map[privateKey]*interval
	// streams has those that have an open interval, by filter. They differ in what they deny.
	streams    index.Filters[[]*postings]
	lastStream uint64
	values     *retained.Values
	// streamCount counts all streams. untrimmed has those that wait for a checkpoint to trim them.
	streamCount int
	untrimmed   []*postings

	// sets has the last record.MaxSets sets of recipients in this commit, by their numbers.
	sets     map[uint64][]listed
	mixtures mixtures
	// unreported is what has arrived for dormant sessions since their shards last asked.
	unreported message.Tally
	changes    changes
	// savingObjects has those of the checkpoint that is being written.
	savingObjects saved.Objects

	// cluster is nil unless the last batch was of one.
	cluster *cluster
	local   Local
	news    News

	// Noted, unless it is nil, is told of each body, with the index of its record in the batch.
	Noted func(index int, body *record.Body, at int64)

	decoder record.Decoder
	// matched has the streams of matchedTopic, unless that is empty.
	matched      []*postings
	matchedTopic []byte
	variants     [][]*postings
}

// New returns the state of an empty log, which keeps its retained values in values. Unless it is
// checkpointed, it does not note what has changed.
func New(values *retained.Values, checkpointed bool) *State {
	s := &State{
		sessions: make(map[uint64]*session), subscriptions: make(map[subscriptionKey]*subscription),
		private: make(map[privateKey]*interval), sets: make(map[uint64][]listed), values: values,
		inFlight: make(map[*session]struct{}),
	}
	if checkpointed {
		s.changes.values = make(map[uint64]saved.Value)
	}
	return s
}

// Apply implements log.Applier. It ignores a batch that it has already applied, and refuses one
// that comes before its turn. If a record does not decode, those before it have been applied,
// and the state is of no further use.
func (s *State) Apply(batch *log.Batch, effects []log.Routed) ([]log.Routed, error) {
	switch last := s.counters.LastBatch; {
	case batch.ID <= last:
		return effects, nil
	case batch.ID > last+1:
		return effects, fmt.Errorf("batch %d comes after batch %d, without those between", batch.ID, last)
	}
	out := output{effects: effects, skew: batch.Skew, at: uint32(batch.Time / 1000)}
	for i, item := range batch.Items {
		out.record, out.message = int32(i), nil
		if batch.Contents != nil {
			out.content = batch.Contents[i]
		}
		if batch.Messages != nil {
			out.message = batch.Messages[i]
		}
		if err := s.applyRecord(item.Head, &out); err != nil {
			return out.effects, err
		}
	}
	return out.effects, nil
}

// Replay is Apply for one record that has been read from the disk, where a crash may have cut
// its batch short. A store that a cluster has refused is as it was, and can still be opened.
func (s *State) Replay(head []byte) error {
	if err := s.applyRecord(head, &output{}); !errors.Is(err, ErrDiverged) {
		return err
	}
	return nil
}

// output gathers the effects of a batch, and says which record is being applied.
type output struct {
	effects []log.Routed
	record  int32
	// message is nil unless the record's is in memory.
	message *message.Message

	// Another node's message is made of these, if somebody here wants it. content is nil in a replay.
	body    *record.Body
	content []byte
	follows uint64
	skew    int64
	at      uint32
	instant bool
	// voided is the session that this node's shards have last been told of.
	voided uint64
}

// inMemory returns the record's message, or nil if it is only in the log.
func (o *output) inMemory() *message.Message {
	if o.message == nil && o.content != nil {
		m := o.body.Message(o.content)
		o.message, m.Follows, m.At, m.Instant = m, o.follows, o.at-uint32(o.skew/1000), o.instant
		if o.body.Expires != 0 {
			m.Expires = o.body.Expires - o.skew
		}
	}
	return o.message
}

func (o *output) deliver(to []message.ShardTargets, except uint64) {
	for _, part := range to {
		o.effects = append(o.effects, log.Routed{
			Shard: int32(part.Shard), Record: o.record, Delivery: message.Delivery{Message: o.inMemory(), Targets: part.Targets, Except: except},
		})
	}
}

// deliverMixed sends a message to the sessions that are awake on some streams.
func (o *output) deliverMixed(mixed *audience, streams []*postings, except uint64) {
	if mixed.hasOverlaps() {
		o.deliver(mixed.to, except)
		return
	}
	for _, st := range streams {
		o.deliver(st.awakeTargets(), except)
	}
}

// applyRecord leaves out what a record says of a session that has ended, or that a repair has lost.
func (s *State) applyRecord(head []byte, out *output) error {
	decoded, err := s.decoder.Decode(head)
	if s.cluster != nil && s.cluster.entry.Records > 0 { // a repair applies records of its own
		if taken, err := s.takeInCluster(decoded, out); taken {
			return err
		}
	}
	switch r := decoded.(type) {
	case *record.Publish:
		s.publish(r, out)
	case *record.Progress:
		if sess := s.change(r.Session); sess != nil {
			sess.progress(r)
		}
	case *record.Commit:
		s.counters.LastBatch, s.now = r.ID, r.Time
		clear(s.sets)
		s.begin(r.Entry)
	case *record.Mark:
		s.counters.LastSession = max(s.counters.LastSession, r.LastSession)
		s.counters.LastMessage = max(s.counters.LastMessage, r.LastMessage)
	case *record.Session:
		s.define(r, out)
	case *record.End:
		if sess := s.change(r.Session); sess != nil {
			s.end(sess)
		}
	case *record.Subscribe:
		if sess := s.change(r.Session); sess != nil && !sess.hasEnded() {
			s.subscribe(sess, r)
			if s.cluster != nil {
				s.subscribed(sess, r.Filter, out)
			}
		}
	case *record.Unsubscribe:
		if sub := s.subscriptions[subscriptionKey{r.Session, r.Filter}]; sub != nil {
			s.unsubscribe(s.change(r.Session), sub)
		}
	case *record.Recipients:
		s.defineSet(r)
	case record.Objects:
		s.changes.putObjects(r)
	case *record.Release:
		if sess := s.change(r.Session); sess != nil {
			delete(sess.received, r.ID)
		}
	}
	return err
}

// session returns the session with a number, which it adds if there is none.
func (s *State) session(number uint64) *session {
	sess := s.sessions[number]
	if sess == nil {
		sess = &session{header: record.Session{Number: number}}
		s.sessions[number] = sess
	}
	return sess
}

// change returns a session that is about to change, or nil if there is none.
func (s *State) change(number uint64) *session {
	sess := s.sessions[number]
	if sess != nil {
		s.changes.session(sess)
	}
	return sess
}

func (s *State) define(r *record.Session, out *output) {
	sess := s.session(r.Number)
	s.changes.session(sess)
	s.counters.LastSession = max(s.counters.LastSession, r.Number)
	if !r.KeepsWill {
		s.setWill(sess, r.Will)
	}
	s.countCurious(sess, -1)
	sess.header = *r
	sess.header.Will, sess.header.KeepsWill, sess.header.Creates = nil, false, false
	s.countCurious(sess, 1)
	if s.cluster != nil && sess.tenure != nil {
		s.recallFor(sess, out)
	}
}

func (s *State) setWill(sess *session, will *record.Will) {
	if will != nil || sess.hasWill {
		sess.will, sess.hasWill, sess.willChanged = will, will != nil, true
		s.changes.bytes += will.Size()
	}
}

func (s *State) publish(p *record.Publish, out *output) {
	if body := &p.Body; body.Number != 0 {
		s.counters.LastMessage = max(s.counters.LastMessage, body.Number)
		if s.Noted != nil {
			s.Noted(int(out.record), body, s.now)
		}
		if p.Streamed {
			s.post(body, out)
		}
		if p.Set != 0 || len(p.List) > 0 {
			s.postToListed(p)
		}
		if p.Retains {
			s.retain(body, out.inMemory())
		}
	}
	if p.Received.Session|p.WillOf|p.Moved.Session == 0 {
		return
	}
	if sess := s.change(p.Received.Session); sess != nil && !sess.hasEnded() {
		sess.receive(p.Received.ID)
	}
	if sess := s.change(p.WillOf); sess != nil {
		s.setWill(sess, nil)
	}
	if sess := s.change(p.Moved.Session); sess != nil && p.Moved.ID != 0 {
		sess.changeFlights(record.IDs{First: p.Moved.ID, Count: 1}, false)
		sess.windowChanged()
	} else if sess != nil {
		sess.remove(&p.Moved.Removal)
	}
}
