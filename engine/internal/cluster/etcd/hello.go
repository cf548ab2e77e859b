package etcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/internal/cluster/port"
)

const (
	helloPath    = "/weir/hello"
	helloTimeout = 2 * time.Second
	// watchInterval is how often a node in service looks for what its operator should know of its peers.
	watchInterval = 5 * time.Second
)

// A hello is what a node says of itself, both to ask and to answer.
type hello struct {
	Name  string   `json:"name"`
	Peers []string `json:"peers"`
	// These are as in its record.
	Cluster uint64 `json:"cluster"`
	Member  uint64 `json:"member"`
	Origin  string `json:"origin"`
	// Data is the fingerprint of the store of a node without a cluster.
	Data      string `json:"data"`
	DataKnown bool   `json:"data_known"`
	// Leader is empty unless its etcd is running and knows one.
	Leader string `json:"leader"`
	// Donor says that its broker may have the store to give.
	Donor bool `json:"donor"`
	// AskerRemoved says that its cluster has removed the node that it answers.
	AskerRemoved bool `json:"asker_removed"`
}

func (m *Member) hello() hello {
	record := m.dir.Record()
	own := hello{Name: m.name, Peers: m.peers, Cluster: record.Cluster, Member: record.Member, Origin: record.Origin}
	if data := m.data.Load(); data != nil && own.Cluster == 0 {
		own.Data, own.DataKnown = *data, true
	}
	if s, err := m.live(); err == nil {
		broker := m.broker.Load()
		own.Leader = s.leader()
		own.Donor = broker != nil && *broker != nil && !record.NeedsStore
	}
	return own
}

func (m *Member) answerHello(_ context.Context, asker hello) (hello, error) {
	own := m.hello()
	m.compareData(own, asker)
	if s := m.server.Load(); s != nil && asker.Cluster == own.Cluster {
		own.AskerRemoved = s.IsIDRemoved(asker.Member)
	}
	return own, nil
}

func (m *Member) greet(ctx context.Context, name string) (hello, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	return port.Ask[hello](ctx, m.port, name, helloPath, m.hello())
}

// others returns whom to ask. A voter knows the cluster's nodes better than its settings do.
func (m *Member) others() []string {
	names := slices.Clone(m.peers)
	if s := m.server.Load(); s != nil && s.isVoter() && !m.dir.Record().Forming {
		names = s.names()
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == m.name })
}

// survey returns the answers of those peers that give one, and logs what is wrong with any.
func (m *Member) survey(ctx context.Context) []hello {
	names := m.others()
	peers := make([]hello, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() {
			peer, err := m.greet(ctx, name)
			if err != nil {
				if !errors.Is(ctx.Err(), context.Canceled) {
					m.notes.say(slog.LevelWarn, "cannot talk to a peer", slog.String("peer", name), slog.String("cause", err.Error()))
				}
				return
			}
			if !slices.Equal(peer.Peers, m.peers) {
				m.notes.say(slog.LevelWarn, "a peer has other cluster.peers than this node",
					slog.String("peer", name), slog.String("there", list(peer.Peers)), slog.String("here", list(m.peers)))
			}
			peers[i] = peer
		})
	}
	asking.Wait()
	return slices.DeleteFunc(peers, func(peer hello) bool { return peer.Name == "" })
}

// surveyCluster is survey for a node with a cluster, and returns the answers from that one. It ends the
// member if they show that it has no place there.
func (m *Member) surveyCluster(ctx context.Context) (peers []hello, err error) {
	var foreign []string
	answers := m.survey(ctx)
	record := m.dir.Record()
	for _, peer := range answers {
		switch {
		case peer.AskerRemoved && !record.Leaving:
			return nil, m.removed()
		case peer.Cluster == record.Cluster:
			peers = append(peers, peer)
		case peer.Cluster != 0:
			foreign = append(foreign, peer.Name)
			m.notes.say(slog.LevelWarn, "a peer belongs to another cluster", slog.String("peer", peer.Name))
		}
	}
	if len(foreign) >= majority(len(m.others())+1) {
		err = fmt.Errorf("%s belongs to another cluster than %s do; check cluster.peers, or empty the directory to join theirs", m.dir.Data(), list(foreign))
		m.end(err)
	}
	return peers, err
}

func majority(voters int) int { return voters/2 + 1 }

func (m *Member) watchPeers() {
	for pause(m.ctx, watchInterval); m.ctx.Err() == nil; pause(m.ctx, watchInterval) {
		s, err := m.live()
		if err != nil || !m.prepared.Load() {
			continue
		}
		if names := s.names(); !slices.Equal(names, m.peers) {
			m.notes.say(slog.LevelWarn, "cluster.peers differs from the cluster's nodes", slog.String("listed", list(m.peers)), slog.String("nodes", list(names)))
		}
		if !m.dir.Record().Damaged {
			_, _ = m.surveyCluster(m.ctx) // Err has its error
		}
	}
}
