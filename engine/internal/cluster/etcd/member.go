package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/cluster/nodedir"
	"github.com/weirmq/weir/engine/internal/cluster/port"
	"github.com/weirmq/weir/engine/internal/cluster/settings"
)

// Protocol is the version of all that passes between nodes, the entries of the log and the brokers'
// requests too. Nodes whose versions differ refuse each other.
const Protocol = 1

var (
	// ErrRemoved is wrapped by the error of a node that its cluster has removed.
	ErrRemoved = errors.New("this node has been removed from its cluster")
	// ErrDamaged is wrapped by the error of a Next that finds an entry missing. DiscardAll has been called.
	ErrDamaged = errors.New("this node's copy of the cluster's log is damaged")

	errStopped = errors.New("this node is not running as a part of its cluster")
)

// Options has the settings under cluster, and what else a Member needs.
type Options struct {
	Listen, Advertise string
	Peers             []string
	SecretFile        string
	DataDir           string
	Logger            *slog.Logger
}

// Member implements member.Member.
type Member struct {
	name   string
	peers  []string // sorted, with name among them
	quota  int64
	logger *slog.Logger
	notes  *notes
	dir    *nodedir.Dir
	port   *port.Port

	// ctx ends at Close, or when the member stops by itself, which first sets failure and closes done.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	done    chan struct{}
	failure error
	ending  sync.Once
	closing sync.Once
	running sync.WaitGroup

	// preparing is a lock, for Prepare and Close. It guards broken: why etcd's files did not open.
	preparing chan struct{}
	broken    error
	prepared  atomic.Bool
	// data is the fingerprint of the store of a node without a cluster, once that is known. rival is a
	// peer that has called with another.
	data, rival atomic.Pointer[string]

	server        atomic.Pointer[server]
	broker        atomic.Pointer[http.Handler]
	leaderChanges atomic.Uint64
	// changing is held over a change of the membership, since etcd drops a second one at the same time.
	changing sync.Mutex
}

var _ member.Member = (*Member)(nil)

// Open binds the port and answers peers. It waits for none, and changes nothing on the disk. A setting
// that cannot be used gives a *setting.Error.
func Open(opts Options) (*Member, error) { return open(opts, defaultQuota) }

func open(opts Options, quota int64) (*Member, error) {
	set := settings.Settings{Listen: opts.Listen, Advertise: opts.Advertise, Peers: opts.Peers, SecretFile: opts.SecretFile}
	if wrong := cmp.Or(set.Check(), refuseProxy(opts.Peers)); wrong != nil {
		return nil, wrong
	}
	secret, err := set.Secret()
	if err != nil {
		return nil, setting.Wrap("cluster.secret_file", err)
	}
	logger := cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	m := &Member{
		name: set.Name(), peers: slices.Sorted(slices.Values(opts.Peers)), quota: quota, logger: logger, notes: newNotes(logger),
		done: make(chan struct{}), preparing: make(chan struct{}, 1),
	}
	if m.dir, err = nodedir.Open(opts.DataDir, m.name); err != nil {
		return nil, err
	}
	if m.port, err = port.Open(port.Config{Listen: opts.Listen, Name: m.name, Secret: secret, Version: Protocol, Logger: logger}); err != nil {
		m.dir.Close()
		return nil, setting.Wrap("cluster.listen", err)
	}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	m.port.Serve(m.onlyOwn(m.routes()))
	m.running.Go(m.watchPeers)
	return m, nil
}

// refuseProxy is needed because etcd's dialler follows the environment, and cannot be told not to.
func refuseProxy(peers []string) *setting.Error {
	for _, peer := range peers {
		if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: peer}}); proxy != nil {
			return setting.Errorf("cluster.peers", "HTTPS_PROXY would send the cluster's traffic for %s through a proxy; add the peers to NO_PROXY", peer)
		}
	}
	return nil
}

// onlyOwn refuses a request that is meant for another node, whose address this one may have been given.
// It closes the connection, or the asker would keep that and never look the name up again.
func (m *Member) onlyOwn(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != m.name {
			w.Header().Set("Connection", "close")
			http.Error(w, "the node there is named "+m.name+"; list each node as its own cluster.advertise or cluster.listen spells it", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (m *Member) routes() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("POST "+helloPath, port.Answer(m.answerHello))
	routes.Handle("POST "+admitPath, port.Answer(m.admit))
	routes.Handle("POST "+removePath, port.Answer(m.remove))
	routes.HandleFunc(member.BrokerPath, func(w http.ResponseWriter, r *http.Request) {
		if broker := m.broker.Load(); broker != nil && *broker != nil {
			(*broker).ServeHTTP(w, r)
			return
		}
		http.Error(w, "the broker of "+m.name+" is not running", http.StatusServiceUnavailable)
	})
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if s := m.server.Load(); s != nil && s.fault.err() == nil {
			s.serve(w, r)
			return
		}
		http.Error(w, errStopped.Error(), http.StatusServiceUnavailable)
	})
	return routes
}

// Close hands over the leadership, if this node has it, and stops. The node stays in its cluster.
func (m *Member) Close() error {
	m.closing.Do(func() {
		m.ending.Do(func() { m.cancel(errStopped) })
		m.preparing <- struct{}{}
		if s := m.server.Load(); s != nil {
			s.stop()
		}
		m.port.Close()
		m.running.Wait()
		m.dir.Close()
	})
	return nil
}

// Done is closed when the member has stopped by itself, and never by Close, which must still be called.
// The process should then end, since an etcd that has failed cannot be cleared out of it.
func (m *Member) Done() <-chan struct{} { return m.done }

// Err says why Done is closed, and is nil before.
func (m *Member) Err() error {
	select {
	case <-m.done:
		return m.failure
	default:
		return nil
	}
}

// end stops the member for good. Whoever gets the cause from a method finds it in Err as well.
func (m *Member) end(cause error) {
	m.ending.Do(func() {
		m.failure = cause
		close(m.done)
		m.cancel(cause)
	})
}

// removed ends the member, also for later starts, and returns why.
func (m *Member) removed() error {
	m.remember(func(r *nodedir.Record) { r.Removed = true })
	err := fmt.Errorf("%w; to add it again, empty %s and start it", ErrRemoved, m.dir.Data())
	m.end(err)
	return err
}

func (m *Member) remember(change func(*nodedir.Record)) {
	if m.ID() == 0 {
		return
	}
	if err := m.dir.Remember(change); err != nil {
		m.logger.Error("a restart would forget what this node has to do", "cause", err.Error())
	}
}

// DiscardStore has the next Prepare, also that of another process, replace the store by a peer's.
func (m *Member) DiscardStore() { m.remember(func(r *nodedir.Record) { r.NeedsStore = true }) }

// DiscardAll is DiscardStore, and has that Prepare wipe etcd's files too and rejoin as new. It does so only
// once a majority without this node is alive. Until then the node goes on voting, if it can.
func (m *Member) DiscardAll() {
	m.remember(func(r *nodedir.Record) { r.NeedsStore, r.Damaged = true, true })
}

// ID implements member.Member.
func (m *Member) ID() uint64 { return m.dir.Record().Cluster }

// Name implements member.Member.
func (m *Member) Name() string { return m.name }

// Serve implements member.Member.
func (m *Member) Serve(handler http.Handler) { m.broker.Store(&handler) }

// Peers implements member.Member.
func (m *Member) Peers() http.RoundTripper { return m.port.Transport() }

// Status implements member.Member.
func (m *Member) Status() member.Status {
	status := member.Status{LeaderChanges: m.leaderChanges.Load()}
	if s := m.server.Load(); s != nil {
		status.Leader, status.Newest, status.Bytes = s.leader(), uint64(s.tail.newest.Load()), s.bytes.Load()
		for _, n := range s.nodes() {
			status.Nodes = append(status.Nodes, n.Node)
		}
	}
	return status
}

// live returns the server, or why none is running.
func (m *Member) live() (*server, error) {
	if s := m.server.Load(); s != nil {
		return s, context.Cause(s.ctx)
	}
	return nil, cmp.Or(context.Cause(m.ctx), errStopped)
}

// Propose implements log.Order.
func (m *Member) Propose(ctx context.Context, entry []byte) error {
	s, err := m.live()
	if err != nil {
		return err
	}
	return s.propose(ctx, entry)
}

// Next implements log.Order.
func (m *Member) Next(ctx context.Context, after uint64) (uint64, []byte, error) {
	s, err := m.live()
	if err != nil {
		return 0, nil, err
	}
	position, entry, err := s.next(ctx, int64(after))
	if errors.Is(err, ErrDamaged) {
		m.DiscardAll()
	}
	return uint64(position), entry, err
}

// Trim implements log.Order.
func (m *Member) Trim(ctx context.Context, position uint64) error {
	s, err := m.live()
	if err != nil {
		return err
	}
	return s.trim(ctx, int64(position))
}
