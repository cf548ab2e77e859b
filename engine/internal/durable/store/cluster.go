package store

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
)

// Replica makes a store one node's copy of a cluster's.
type Replica struct {
	Order   log.Order
	Cluster uint64
	Local   state.Local
	Pacer   log.Pacer
	// Tell is given the news of each batch, before any shard hears of it. It must not wait.
	Tell func(*state.News)
	// Replaces is asked about damage that has been found in a message, or under another number in the checkpoint. If it
	// reports true the log fails with ErrDamaged, before the message is counted as lost for all nodes.
	Replaces func(message uint64) bool
}

// ErrDamaged reports a cluster's node that is to take a peer's store in place of its own.
var ErrDamaged = errors.New("this node's store is damaged")

// Replicate must come before the store or its log is used.
func (s *Store) Replicate(r Replica) {
	s.replica, s.checkpoints = &r, suspicious{s.checkpoints, s}
	s.state.SetLocal(r.Local)
	s.state.TakeNews()          // of the tail, which is there to be read
	s.saved.Store(s.position()) // a start syncs the tail
	s.log.Replicate(log.Replication{
		Order: r.Order, Cluster: r.Cluster, Node: r.Local.Node, Last: s.state.Entry(r.Cluster), Pacer: r.Pacer,
		Admits: func(node, sequence uint64) (admits bool) {
			s.WithState(func(st *state.State) { admits = st.Admits(r.Cluster, node, sequence) })
			return admits
		},
	})
}

// Saved returns the position of the cluster's order up to which this node needs no entry again, even after a power cut.
func (s *Store) Saved() uint64 { return s.saved.Load() }

// position returns what Saved will be once the log has been synced. The caller holds the lock.
func (s *Store) position() uint64 {
	if s.replica == nil {
		return 0
	}
	return log.Resume(s.state.Entry(s.replica.Cluster))
}

// IsFarBehind reports that too much has gathered which no checkpoint has.
func (s *Store) IsFarBehind() bool { return s.farBehind.Load() }

// replaceIfDamaged reports whether the damage has ended the log.
func (s *Store) replaceIfDamaged(message uint64, problem error) bool {
	s.replacing.Lock() // or a second finder would be refused before the first has failed the log
	defer s.replacing.Unlock()
	if s.replica == nil || s.log.Err() == nil && !s.replica.Replaces(message) {
		return false
	}
	s.log.Fail(fmt.Errorf("%w: %w", ErrDamaged, problem))
	return true
}

// Orphan reads what must come from files to restore a session that has no owner, and so does not change:
// the session with its will, and the mark of its connection. The session is nil if it has gone. No loop calls it.
func (s *Store) Orphan(number uint64) (sess *record.Snapshot, mark record.Object, err error) {
	marked := false
	s.WithState(func(st *state.State) {
		if sess = st.Session(number); sess != nil {
			mark, marked = st.Object(record.Object{Kind: record.ConnectionObject, Name: sess.Header.ClientID})
		}
	})
	if sess == nil || sess.Header.ClientID == "" {
		return sess, record.Object{}, nil
	}
	h := &sess.Header
	err = s.look(func(r checkpoint.Reader) {
		if h.KeepsWill {
			h.Will, h.KeepsWill = saved.ReadWill(r, number), false
		}
		if !marked {
			mark = record.Object{Kind: record.ConnectionObject, Name: h.ClientID}
			mark.Value = saved.ReadObject(r, mark)
		}
	})
	return sess, mark, err
}
