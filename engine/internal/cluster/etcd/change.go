package etcd

// Changes of the membership name a node by its identity, which is never used twice. So one that is
// late or repeated does nothing.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"

	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/cluster/port"
)

const (
	admitPath  = "/weir/admit"
	removePath = "/weir/remove"
	// changeTimeout is long enough for connections to reach the age at which etcd trusts them.
	changeTimeout = 2 * etcdserver.HealthInterval
	retryPause    = 100 * time.Millisecond
)

func (m *Member) liveIn(cluster uint64) (*server, error) {
	if cluster != m.ID() {
		return nil, fmt.Errorf("%s belongs to another cluster", m.name)
	}
	s, err := m.live()
	if err != nil {
		return nil, fmt.Errorf("%s is not running as a part of the cluster", m.name)
	}
	return s, nil
}

// admit takes a node as far towards being a voter as it can now. The node asks until it is one.
func (m *Member) admit(ctx context.Context, asker hello) (done struct{}, err error) {
	s, err := m.liveIn(asker.Cluster)
	if err != nil {
		return done, err
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	if s.Leader() != s.MemberID() {
		return done, errors.New("it is no longer the leader")
	}
	known, ok := s.named(asker.Name)
	if !ok || known.id != asker.Member {
		if err := m.addLearner(ctx, s, asker); errors.Is(err, etcderrors.ErrUnhealthy) {
			return done, fmt.Errorf("%w; start any that is down, or if it is gone for good, run weir ctl cluster remove", explainChange(err))
		} else if err != nil {
			return done, explainChange(err)
		}
	} else if known.Voter {
		return done, nil
	}
	// Only a cluster with one voter adds learners without waiting for its connections to age.
	for _, peer := range m.peers {
		if _, ok := s.named(peer); !ok && m.dir.Record().Forming {
			return done, fmt.Errorf("%s has yet to join", peer)
		}
	}
	return done, explainChange(s.request(ctx, func(ctx context.Context) error {
		_, err := s.PromoteMember(ctx, asker.Member)
		return err
	}))
}

// addLearner first removes whatever identity has had the node's name.
func (m *Member) addLearner(ctx context.Context, s *server, asker hello) error {
	// A second machine with a node's settings must not push the first one out.
	switch there, err := m.greet(ctx, asker.Name); {
	case err != nil:
		return fmt.Errorf("it cannot reach this node at %s: %w", asker.Name, err)
	case there.Member != asker.Member:
		return fmt.Errorf("another node answers at %s", asker.Name)
	}
	if old, ok := s.named(asker.Name); ok {
		if err := s.removeMember(ctx, old.id); err != nil {
			return err
		}
	}
	learner := membership.Member{ID: types.ID(asker.Member)}
	learner.PeerURLs, learner.IsLearner = []string{scheme + asker.Name}, true
	err := s.request(ctx, func(ctx context.Context) error {
		_, err := s.AddMember(ctx, learner)
		return err
	})
	if err == nil {
		m.logger.Info("a node has been admitted to the cluster", "peer", asker.Name)
	}
	return err
}

func explainChange(err error) error {
	switch {
	case errors.Is(err, etcderrors.ErrUnhealthy), errors.Is(err, etcderrors.ErrNotEnoughStartedMembers):
		return fmt.Errorf("too few of the cluster's nodes have been connected for the last %v", etcdserver.HealthInterval)
	case errors.Is(err, etcderrors.ErrLearnerNotReady):
		return errors.New("this node is catching up")
	}
	return err
}

func (s *server) removeMember(ctx context.Context, id uint64) error {
	return s.request(ctx, func(ctx context.Context) error {
		_, err := s.RemoveMember(ctx, id)
		return err
	})
}

// A removal asks a node to remove another. None removes itself, since it would not hear the outcome.
type removal struct {
	Cluster uint64 `json:"cluster"`
	Member  uint64 `json:"member"`
	// Returns says that the node will wipe its files and rejoin. Its own vote then counts for nothing.
	Returns bool `json:"returns"`
}

type verdict struct {
	// Unsafe says why the node has not been removed, or is empty.
	Unsafe string `json:"unsafe"`
}

func (v verdict) err() error {
	if v.Unsafe == "" {
		return nil
	}
	return fmt.Errorf("%w: %s", member.ErrUnsafe, v.Unsafe)
}

// Remove implements member.Member.
func (m *Member) Remove(ctx context.Context, name string) error {
	s, err := m.live()
	if err != nil {
		return err
	}
	target, ok := s.named(name)
	if !ok {
		return fmt.Errorf("%w: %s is not among %s", member.ErrNoNode, name, list(s.names()))
	}
	request := removal{Cluster: m.ID(), Member: target.id}
	if name != m.name {
		outcome, err := m.remove(ctx, request)
		return cmp.Or(err, outcome.err())
	}
	for _, peer := range m.survey(ctx) {
		if peer.Cluster == request.Cluster && peer.Leader != "" {
			return m.askRemoval(ctx, peer.Name, request)
		}
	}
	return verdict{"no other node is running with a leader"}.err()
}

func (m *Member) askRemoval(ctx context.Context, peer string, request removal) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout+helloTimeout)
	defer cancel()
	outcome, err := port.Ask[verdict](ctx, m.port, peer, removePath, request)
	if err != nil {
		return fmt.Errorf("%s: %w", peer, err)
	}
	return outcome.err()
}

func (m *Member) remove(ctx context.Context, request removal) (verdict, error) {
	s, err := m.liveIn(request.Cluster)
	if err != nil {
		return verdict{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	for !s.IsIDRemoved(request.Member) {
		if outcome := m.judge(ctx, s, request); outcome.Unsafe != "" && ctx.Err() == nil {
			return outcome, nil
		}
		if err = m.tryRemoval(ctx, s, request.Member); err == nil {
			break
		}
		if pause(ctx, retryPause); ctx.Err() != nil || s.ctx.Err() != nil {
			return verdict{}, fmt.Errorf("the removal has not been confirmed: %w", explainChange(err))
		}
	}
	return verdict{}, nil
}

// judge asks the voters. A majority of them must commit the removal, and one of those that remain go on.
func (m *Member) judge(ctx context.Context, s *server, request removal) verdict {
	peers := append(m.survey(ctx), m.hello())
	var voters, remaining, running, runningRemaining int
	var absent []string
	for _, n := range s.nodes() {
		if !n.Voter {
			continue
		}
		up := slices.ContainsFunc(peers, func(peer hello) bool { return peer.Member == n.id && peer.Leader != "" })
		leaves := n.id == request.Member
		voters++
		if !leaves {
			remaining++
		}
		switch {
		case !up:
			absent = append(absent, n.Name)
		case !leaves:
			running++
			runningRemaining++
		case !request.Returns:
			running++
		}
	}
	if running >= majority(voters) && runningRemaining >= majority(remaining) {
		return verdict{}
	}
	return verdict{fmt.Sprintf("of %d voters, %d would be running; down or without a leader: %s", voters, runningRemaining, cmp.Or(list(absent), "none"))}
}

func (m *Member) tryRemoval(ctx context.Context, s *server, id uint64) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	// This read is linearizable, so an identity that it lacks was never admitted, or has gone.
	err := s.request(ctx, func(ctx context.Context) error {
		_, err := s.MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
		return err
	})
	target := s.Cluster().Member(types.ID(id))
	if err != nil || target == nil {
		return err
	}
	if s.Lead() == id { // the cluster would wait for an election
		moving, cancel := context.WithTimeout(ctx, handOverTimeout)
		defer cancel()
		if err := s.MoveLeader(moving, id, uint64(s.MemberID())); err != nil {
			return err
		}
	}
	if err = s.removeMember(ctx, id); err == nil {
		m.logger.Info("a node has been removed from the cluster", "peer", nameOf(target))
	}
	return err
}
