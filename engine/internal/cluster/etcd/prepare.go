package etcd

// Prepare goes through its steps again and again, and each looks at the record to see whether it has
// anything to do. A step that needs something of a peer returns a *wait.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/cluster/nodedir"
	"github.com/weirmq/weir/engine/internal/cluster/port"
)

const (
	// The pause between two rounds is a tenth of the time that Prepare has had the same reason to wait.
	shortestPause, longestPause = 25 * time.Millisecond, 500 * time.Millisecond
	// quietWait is how long a reason lasts before it is worth a line.
	quietWait = time.Second
	// suspectStarts is how many starts in a row must end the process before etcd's files get the blame.
	suspectStarts = 2
	// copyStall is how long a donor may send nothing, and copyPause the rest after a copy that has failed.
	copyStall, copyPause = 30 * time.Second, time.Second
)

// A wait is the error of a step that may succeed later.
type wait struct{ reason string }

func (w *wait) Error() string { return w.reason }

func waitFor(format string, args ...any) error { return &wait{fmt.Sprintf(format, args...)} }

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// Prepare implements member.Member. The store must not be open.
func (m *Member) Prepare(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.ctx, func() { cancel(context.Cause(m.ctx)) })()
	select {
	case m.preparing <- struct{}{}:
		defer func() { <-m.preparing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	m.prepared.Store(false)
	m.data.Store(nil)
	var reason string
	var since time.Time
	for ctx.Err() == nil {
		err := m.advance(ctx)
		waiting, ok := errors.AsType[*wait](err)
		switch {
		case err == nil:
			m.prepared.Store(true)
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !ok:
			return err
		case waiting.reason != reason:
			reason, since = waiting.reason, time.Now()
		case time.Since(since) > quietWait:
			m.notes.say(slog.LevelInfo, "waiting for the cluster", slog.String("cause", reason))
		}
		pause(ctx, min(max(time.Since(since)/10, shortestPause), longestPause))
	}
	return context.Cause(ctx)
}

func (m *Member) advance(ctx context.Context) error {
	if m.dir.Record().Removed {
		return m.removed()
	}
	for _, step := range []func(context.Context) error{m.enter, m.leave, m.renew, m.resume, m.becomeVoter, m.awaitFounders, m.fetchStore} {
		if err := cmp.Or(context.Cause(m.ctx), ctx.Err()); err != nil {
			return err
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// leave gives up an identity whose files are damaged. The cluster removes it first, so that of two nodes
// that leave at once, neither counts on the other.
func (m *Member) leave(ctx context.Context) error {
	record := m.dir.Record()
	suspect := m.dir.FatalStarts() >= suspectStarts
	if record.Member == 0 || !record.Damaged && !suspect && m.broken == nil {
		return nil
	}
	peers, err := m.surveyCluster(ctx)
	if err != nil {
		return err
	}
	if err := m.askToLeave(ctx, peers); err != nil {
		// The others may need its vote, and files that are only suspect may be sound.
		return cmp.Or(m.start(), err)
	}
	if s := m.server.Swap(nil); s != nil {
		s.stop()
	}
	m.logger.Warn("this node wipes its copy of the cluster's log, and rejoins as new")
	err = m.dir.Update(func(r *nodedir.Record) {
		r.Member, r.Damaged, r.Leaving, r.Forming = 0, false, false, false
		r.NeedsStore = r.NeedsStore || m.broken != nil
	})
	if err == nil {
		m.broken = nil
	}
	return err
}

func (m *Member) askToLeave(ctx context.Context, peers []hello) error {
	const reason = "this node's files are damaged, and it keeps them until a majority without it is running"
	i := slices.IndexFunc(peers, func(peer hello) bool { return peer.Leader != "" })
	if i < 0 {
		return waitFor(reason)
	}
	if err := m.dir.Update(func(r *nodedir.Record) { r.Damaged, r.Leaving = true, true }); err != nil {
		return err
	}
	record := m.dir.Record()
	if err := m.askRemoval(ctx, peers[i].Name, removal{Cluster: record.Cluster, Member: record.Member, Returns: true}); err != nil {
		return waitFor("%s: %v", reason, err)
	}
	return nil
}

// renew gives a node without an identity a new one, and empty files for it.
func (m *Member) renew(context.Context) error {
	record := m.dir.Record()
	if record.Member != 0 {
		return nil
	}
	if err := m.dir.WipeEtcd(); err != nil {
		return err
	}
	id, err := createIdentity(m.dir.Path(), record.Cluster)
	if err != nil {
		return fmt.Errorf("cannot create the cluster's files in %s: %w", m.dir.Path(), err)
	}
	return m.dir.Update(func(r *nodedir.Record) { r.Member = id })
}

// resume starts etcd, unless the peers that answer at once say that this node has no place among them.
func (m *Member) resume(ctx context.Context) error {
	if m.server.Load() != nil {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, helloTimeout/2)
	defer cancel()
	if _, err := m.surveyCluster(brief); err != nil {
		return err
	}
	return m.start()
}

// start runs etcd on its files, unless that has been done or tried.
func (m *Member) start() error {
	if m.server.Load() != nil || m.broken != nil {
		return nil //nolint:nilerr // that failure has been returned before
	}
	var s *server
	var err error
	m.dir.Starting(func() { s, err = m.startServer(m.dir.Record().Member) })
	switch {
	case err == nil:
		m.adopt(s)
		return nil
	case isEnvironment(err):
		return fmt.Errorf("cannot open the cluster's log in %s: %w", m.dir.Path(), err)
	}
	m.broken = err
	m.logger.Error(ErrDamaged.Error(), "dir", m.dir.Path(), "cause", err.Error())
	return waitFor("this node's files are damaged")
}

// adopt puts a server to use, and ends the member if that stops unasked.
func (m *Member) adopt(s *server) {
	m.server.Store(s)
	m.running.Go(func() {
		select {
		case <-s.ctx.Done():
		case <-s.fault.done:
			err := s.fault.err()
			if !isEnvironment(err) {
				m.remember(func(r *nodedir.Record) { r.Damaged = true })
				err = fmt.Errorf("%w; at its next start this node rejoins as new", err)
			}
			m.end(fmt.Errorf("the cluster's log in %s has failed: %w", m.dir.Path(), err))
		case <-s.StoppingNotify(): // which etcd does by itself only when it has been removed
			if s.ctx.Err() == nil && !m.dir.Record().Leaving {
				_ = m.removed() // Err has it
			}
			s.cancel(errStopped)
		}
	})
}

func (m *Member) becomeVoter(ctx context.Context) error {
	s, err := m.live()
	if err != nil || s.isVoter() {
		return err
	}
	peers, err := m.surveyCluster(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(peers, func(peer hello) bool { return peer.Leader != "" && peer.Leader != m.name })
	if i < 0 {
		return waitFor("it has no leader that could admit this node; a majority of its other nodes must be running")
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if _, err := port.Ask[struct{}](ctx, m.port, peers[i].Leader, admitPath, m.hello()); err != nil {
		return waitFor("its leader, %s, has not admitted this node: %v", peers[i].Leader, err)
	}
	return waitFor("this node is catching up")
}

// awaitFounders keeps a seed from serving while the cluster could not outlive it.
func (m *Member) awaitFounders(ctx context.Context) error {
	if !m.dir.Record().Forming {
		return nil
	}
	nodes := m.Status().Nodes
	for _, peer := range m.peers {
		if !slices.Contains(nodes, member.Node{Name: peer, Voter: true}) {
			m.survey(ctx) // for what it logs
			return waitFor("%s has yet to join it", peer)
		}
	}
	m.logger.Info("the cluster has formed", "nodes", list(m.peers))
	return m.dir.Update(func(r *nodedir.Record) { r.Forming = false })
}

func (m *Member) fetchStore(ctx context.Context) error {
	has, err := m.dir.HasStore()
	if err != nil {
		return err
	}
	// A cluster that began with no data begins with the empty store that its seed's broker makes.
	if record := m.dir.Record(); !record.NeedsStore && (has || record.Seed && record.Origin == "") {
		return nil
	}
	m.DiscardStore()
	peers, err := m.surveyCluster(ctx)
	if err != nil {
		return err
	}
	for _, peer := range peers {
		if !peer.Donor {
			continue
		}
		if err = m.copyStore(ctx, peer.Name); err == nil || ctx.Err() != nil {
			return err
		}
		if refusal, ok := errors.AsType[*port.Refusal](err); !ok || refusal.Status != http.StatusServiceUnavailable {
			m.notes.say(slog.LevelWarn, "cannot copy a peer's store", slog.String("peer", peer.Name), slog.String("cause", err.Error()))
			pause(ctx, copyPause)
		}
	}
	if err != nil {
		return waitFor("this node needs a copy of the store: %v", err)
	}
	return waitFor("this node needs a copy of the store, and no peer's broker is running")
}

func (m *Member) copyStore(ctx context.Context, donor string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(copyStall, func() { cancel(fmt.Errorf("it has sent nothing for %v", copyStall)) })
	defer stall.Stop()
	response, err := m.port.Send(ctx, http.MethodGet, donor, member.StorePath, nil)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	size, err := strconv.ParseInt(response.Header.Get(api.BackupBytesHeader), 10, 64)
	if err != nil {
		return errors.New("its answer is not a store")
	}
	stall.Stop()
	m.logger.Info("copying a peer's store", "peer", donor, "bytes", size)
	return m.dir.ReplaceStore(watchedReader{response.Body, stall}, size)
}

// A watchedReader lets a timer run while it waits.
type watchedReader struct {
	io.Reader
	stall *time.Timer
}

func (r watchedReader) Read(b []byte) (int, error) {
	r.stall.Reset(copyStall)
	defer r.stall.Stop()
	return r.Reader.Read(b)
}
