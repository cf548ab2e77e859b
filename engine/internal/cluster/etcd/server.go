package etcd

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"go.etcd.io/etcd/server/v3/features"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/engine/internal/cluster/member"
)

const (
	scheme = "https://"

	// A follower that hears nothing stands for election after 0.8 to 1.6 s.
	heartbeatMillis, electionTicks = 50, 16
	// requestTimeout bounds the wait for a proposal that was lost while the leader stayed.
	requestTimeout  = 2 * time.Second
	handOverTimeout = time.Second
	// refusalPause keeps a caller that retries at once from spinning.
	refusalPause = 10 * time.Millisecond

	// keptEntries is how many of raft's entries stay in memory and in its own log. A follower that is
	// further behind is sent the whole database.
	keptEntries  = 500
	defaultQuota = 8 << 30
	// maxLearners is checked as changes are applied, so all nodes must have the same.
	maxLearners = 16
)

var errLeaderChanged = errors.New("the cluster's leader has changed")

// shrinkSegments lowers what etcd reserves for its own log, which is two segments even when idle.
var shrinkSegments = sync.OnceFunc(func() { wal.SegmentSizeBytes = 16 << 20 })

// A server is one run of etcd.
type server struct {
	*etcdserver.EtcdServer
	// ctx ends when the server is no longer to be used.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	fault   *fault
	handler http.Handler
	tail    *tail
	// reign ends when the next leader is known.
	reign atomic.Pointer[context.Context]
	bytes atomic.Int64
}

// createIdentity makes the files of a member that has heard nothing yet, and returns its identity. Left to
// itself, etcd would take one from the first peer that answers, and a stale peer gives a wiped node its old one.
func createIdentity(dir string, cluster uint64) (uint64, error) {
	shrinkSegments()
	id := 1 + mathrand.Uint64N(math.MaxUint64-2) // raft reserves 0 and the two highest
	metadata, err := proto.Marshal(&pb.Metadata{NodeID: &id, ClusterID: &cluster})
	if err != nil {
		return 0, err
	}
	log, err := wal.Create(zap.NewNop(), datadir.ToWALDir(dir), metadata)
	if err != nil {
		return 0, err
	}
	return id, log.Close()
}

func (m *Member) serverConfig(logger *zap.Logger) (config.ServerConfig, error) {
	urls, err := types.NewURLs([]string{scheme + m.name})
	files := m.port.Files()
	return config.ServerConfig{
		Name: m.name, PeerURLs: urls, DataDir: m.dir.Path(), Logger: logger,
		// These three count only if there are no files.
		NewCluster: true, InitialPeerURLsMap: types.URLsMap{m.name: urls}, InitialClusterToken: rand.Text(),
		PeerTLSInfo: transport.TLSInfo{
			CertFile: files.Node, KeyFile: files.Node, TrustedCAFile: files.Authority, ServerName: m.port.ServerName(), MinVersion: tls.VersionTLS13,
		},
		TickMs: heartbeatMillis, ElectionTicks: electionTicks, PreVote: true, StrictReconfigCheck: true, MaxLearners: maxLearners,
		SnapshotCount: keptEntries, SnapshotCatchUpEntries: keptEntries, MaxSnapFiles: 1,
		QuotaBackendBytes: m.quota, BackendFreelistType: bolt.FreelistMapType, BackendBatchInterval: idleCommitInterval, MaxRequestBytes: 2 * partBytes,
		WarningApplyDuration: time.Minute, BcryptCost: 10, ServerFeatureGate: features.NewDefaultServerFeatureGate(m.name, logger),
	}, err
}

// startServer runs etcd on the files of an identity, or with 0 as the only member of a new cluster.
func (m *Member) startServer(id uint64) (*server, error) {
	shrinkSegments()
	s := &server{fault: newFault(), tail: newTail()}
	logger := newEtcdLogger(m.logger, s.fault)
	settings, err := m.serverConfig(logger)
	if err != nil {
		return nil, err
	}
	s.EtcdServer, err = guard(context.Background(), s.fault, func(f func()) { go f() }, func() (*etcdserver.EtcdServer, error) {
		if id != 0 {
			if err := checkFiles(settings); err != nil {
				return nil, err
			}
		}
		return etcdserver.NewServer(settings)
	})
	if err != nil {
		return nil, err
	}
	if id != 0 && uint64(s.MemberID()) != id {
		s.PauseSending()
		s.Start() // or it could not be stopped
		s.HardStop()
		return nil, errors.New("the files are those of another node, or of an earlier life of this one")
	}
	s.ctx, s.cancel = context.WithCancelCause(m.ctx)
	s.handler = etcdhttp.NewPeerHandler(logger, s.EtcdServer)
	s.bytes.Store(m.dir.Size())
	s.resetTail()
	s.Start()
	s.followLeaders(&m.leaderChanges)
	s.GoAttach(s.followEntries)
	s.GoAttach(s.commitWhenBusy)
	s.GoAttach(func() { s.keepUp(m.dir, m.notes) })
	go func() {
		select {
		case <-s.fault.done:
			s.PauseSending() // so that the others elect a leader that works
		case <-s.StopNotify():
		}
	}()
	return s, nil
}

// followLeaders keeps reign.
func (s *server) followLeaders(changes *atomic.Uint64) {
	begin := func() context.CancelFunc {
		reign, end := context.WithCancel(s.ctx)
		s.reign.Store(&reign)
		return end
	}
	changed, last, end := s.LeaderChangedNotify(), s.Lead(), begin()
	s.GoAttach(func() {
		for {
			select {
			case <-changed:
			case <-s.ctx.Done():
				return
			}
			changed = s.LeaderChangedNotify()
			if leader := s.Lead(); leader != 0 {
				if last != 0 && leader != last {
					changes.Add(1)
				}
				last = leader
			}
			endLast := end
			end = begin()
			endLast()
		}
	})
}

// request calls f, which proposes something, and gives up as soon as that may have been lost.
func (s *server) request(ctx context.Context, f func(context.Context) error) error {
	reign := *s.reign.Load()
	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer context.AfterFunc(reign, cancel)()
	err := f(attempt)
	if err == nil {
		return nil
	}
	timedOut := attempt.Err() != nil
	pause(attempt, refusalPause)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case reign.Err() != nil:
		return errLeaderChanged
	case timedOut:
		return fmt.Errorf("no majority has confirmed it within %v", requestTimeout)
	}
	return err
}

// stop hands over the leadership first. It abandons a server that has failed, whose locks may be held for good.
func (s *server) stop() {
	s.cancel(errStopped)
	if s.fault.err() != nil {
		return
	}
	handedOver := make(chan struct{})
	go func() {
		defer close(handedOver)
		_ = s.TryTransferLeadershipOnShutdown() // else the others hold an election
	}()
	select {
	case <-handedOver:
	case <-time.After(handOverTimeout):
	}
	go s.HardStop()
	select {
	case <-s.StopNotify():
	case <-s.fault.done:
	}
}

// serve answers a request from a peer's etcd.
func (s *server) serve(w http.ResponseWriter, r *http.Request) {
	defer func() {
		if recover() != nil { // which is how etcd drops a connection whose message it refuses
			panic(http.ErrAbortHandler)
		}
	}()
	if r.URL.Path == rafthttp.RaftSnapshotPrefix {
		defer s.tail.expectSnapshot()()
	}
	s.handler.ServeHTTP(raftWriter{w, http.NewResponseController(w)}, r)
}

// A raftWriter gives each write the deadline that etcd's own listener would.
type raftWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w raftWriter) Write(b []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(rafthttp.ConnWriteTimeout)) // if it fails, so does the write
	return w.ResponseWriter.Write(b)
}

func (w raftWriter) Flush() { _ = w.control.Flush() } // the next write reports a failure

// A node is a member as this server knows it, which may be out of date.
type node struct {
	member.Node
	id uint64
}

func nameOf(m *membership.Member) string { return strings.TrimPrefix(m.PeerURLs[0], scheme) }

// nodes is in the order of their names.
func (s *server) nodes() (nodes []node) {
	for _, m := range s.Cluster().Members() {
		nodes = append(nodes, node{member.Node{Name: nameOf(m), Voter: !m.IsLearner}, uint64(m.ID)})
	}
	slices.SortFunc(nodes, func(a, b node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func (s *server) names() (names []string) {
	for _, n := range s.nodes() {
		names = append(names, n.Name)
	}
	return names
}

func (s *server) named(name string) (node, bool) {
	for _, n := range s.nodes() {
		if n.Name == name {
			return n, true
		}
	}
	return node{}, false
}

func (s *server) isVoter() bool {
	own := s.Cluster().Member(s.MemberID())
	return own != nil && !own.IsLearner
}

func (s *server) leader() string {
	if leader := s.Cluster().Member(s.Leader()); leader != nil && s.ctx.Err() == nil {
		return nameOf(leader)
	}
	return ""
}
