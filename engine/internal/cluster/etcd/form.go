package etcd

// A node without a cluster joins the one that a peer has. If all answer that they have none, each works
// out the same seed from the same answers. The seed starts a cluster of one, and the others then find a peer
// with a cluster, as a node does that has been wiped or added. So there is only one way to join.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/engine/internal/cluster/nodedir"
)

// enter gives the node a cluster. Until it has one, nothing on its disk changes.
func (m *Member) enter(ctx context.Context) error {
	if m.ID() != 0 {
		return nil
	}
	if m.data.Load() == nil {
		data, err := m.dir.Fingerprint(ctx)
		if err != nil {
			return err
		}
		m.data.Store(&data)
	}
	own, peers := m.hello(), m.survey(ctx)
	if slices.ContainsFunc(peers, func(peer hello) bool { return peer.Cluster != 0 }) {
		return m.join(own, peers)
	}
	for _, peer := range peers {
		m.compareData(own, peer)
	}
	if rival := m.rival.Swap(nil); rival != nil {
		return fmt.Errorf("this node and %s have different data, and a cluster can begin with only one node's; nothing has been changed: empty %s or the data directory of that node",
			*rival, m.dir.Data())
	}
	seed, err := m.chooseSeed(append(peers, own))
	switch {
	case err != nil:
		return err
	case seed != m.name:
		return waitFor("%s has yet to found it", seed)
	}
	return m.found(ctx, own.Data)
}

// compareData also sees the peers that call, since one that has refused may be gone before it is asked.
func (m *Member) compareData(own, peer hello) {
	if own.Data != "" && peer.Data != "" && own.Data != peer.Data && slices.Contains(m.peers, peer.Name) {
		m.rival.Store(&peer.Name)
	}
}

// chooseSeed returns the lowest name among the nodes with data, or among all if none has any.
func (m *Member) chooseSeed(nodes []hello) (string, error) {
	var seed hello
	var missing []string
	for _, name := range m.peers {
		i := slices.IndexFunc(nodes, func(node hello) bool { return node.Name == name })
		if i < 0 {
			missing = append(missing, name)
			continue
		}
		switch node := nodes[i]; {
		case !slices.Equal(node.Peers, m.peers):
			return "", waitFor("it forms only when all have the same cluster.peers, and %s has others", name)
		case !node.DataKnown:
			return "", waitFor("%s is reading its data", name)
		case seed.Name == "" || seed.Data == "" && node.Data != "":
			seed = node
		case node.Data != "" && node.Data != seed.Data:
			return "", waitFor("%s and %s have different data", seed.Name, name)
		}
	}
	if len(missing) > 0 {
		return "", waitFor("it forms only when every peer answers, and these do not: %s", list(missing))
	}
	return seed.Name, nil
}

func list(names []string) string { return strings.Join(names, ", ") }

// found starts a cluster of one. No peer hears of it before the record is written, so a kill before that
// leaves only files that the next attempt wipes.
func (m *Member) found(ctx context.Context, data string) error {
	if err := m.dir.Create(); err != nil {
		return err
	}
	if err := m.dir.WipeEtcd(); err != nil {
		return err
	}
	s, err := m.startServer(0)
	if err != nil {
		return fmt.Errorf("cannot create the cluster's log in %s: %w", m.dir.Path(), err)
	}
	select {
	case <-s.ReadyNotify():
		err = m.dir.Update(func(r *nodedir.Record) {
			r.Cluster, r.Member, r.Origin, r.Seed, r.Forming = uint64(s.Cluster().ID()), uint64(s.MemberID()), data, true, true
		})
	case <-s.fault.done:
		err = s.fault.err()
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		s.stop()
		return err
	}
	m.logger.Info("this node founds the cluster", "with_data", data != "")
	m.adopt(s)
	return nil
}

// join takes the cluster that has a leader. One without cannot admit anybody, and may be a leftover.
func (m *Member) join(own hello, peers []hello) error {
	var host hello
	var leaderless []string
	for _, peer := range peers {
		switch {
		case peer.Cluster == 0:
		case peer.Leader == "":
			leaderless = append(leaderless, peer.Name)
		case host.Cluster != 0 && peer.Cluster != host.Cluster:
			return waitFor("%s and %s belong to different clusters", host.Name, peer.Name)
		default:
			host = peer
		}
	}
	if host.Cluster == 0 {
		return waitFor("it has no leader that could admit this node, and no new one forms while these belong to it: %s", list(leaderless))
	}
	if own.Data != "" && own.Data != host.Origin {
		return fmt.Errorf("this node has data of its own, and %s belongs to a cluster with different data; nothing has been changed: to join that cluster, empty %s", host.Name, m.dir.Data())
	}
	if err := m.dir.Create(); err != nil {
		return err
	}
	m.logger.Info("this node joins the cluster", "peer", host.Name)
	return m.dir.Update(func(r *nodedir.Record) { r.Cluster, r.Origin, r.NeedsStore = host.Cluster, host.Origin, true })
}
