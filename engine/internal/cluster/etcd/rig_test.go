package etcd

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/wal"
)

const (
	testSecret = "a secret that is long enough for a test"
	patience   = 30 * time.Second
)

// The tests mostly wait for etcd's timers, so more of them run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // the flag exists, and the command line still overrides it
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// addresses returns free ones in order, on a loopback address whose ports no other test takes meanwhile.
func addresses(t testing.TB, count int) (names []string) {
	host := fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 2+rand.IntN(250))
	for range count {
		listener, err := net.Listen("tcp", host+":0")
		must(t, err)
		defer func() { _ = listener.Close() }()
		names = append(names, listener.Addr().String())
	}
	slices.Sort(names)
	return names
}

// A rig is a node, with a stand-in for its broker. Its store is one segment.
type rig struct {
	*Member
	t        testing.TB
	ctx      context.Context
	opts     Options
	quota    int64
	prepared chan error

	mu     sync.Mutex
	logged strings.Builder
}

func newRig(t testing.TB, name string, peers []string) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	r := &rig{t: t, ctx: ctx, quota: defaultQuota}
	dir := t.TempDir()
	r.opts = Options{Listen: name, Peers: peers, SecretFile: filepath.Join(dir, "secret"), DataDir: filepath.Join(dir, "data"), Logger: slog.New(slog.NewTextHandler(r, nil))}
	must(t, os.WriteFile(r.opts.SecretFile, []byte(testSecret), 0o600))
	t.Cleanup(func() {
		cancel()
		r.stop()
		if t.Failed() {
			t.Logf("%s logged:\n%s", name, r.log())
		}
	})
	return r
}

func newRigs(t testing.TB) []*rig {
	names := addresses(t, 3)
	return []*rig{newRig(t, names[0], names), newRig(t, names[1], names), newRig(t, names[2], names)}
}

// startAll returns when all are prepared.
func startAll(rigs ...*rig) []*rig {
	for _, r := range rigs {
		r.start()
	}
	for _, r := range rigs {
		must(r.t, <-r.prepared)
	}
	return rigs
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(line)
}

func (r *rig) log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.String()
}

// lines counts those that have all of the parts.
func (r *rig) lines(parts ...string) (count int) {
	for line := range strings.Lines(r.log()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			count++
		}
	}
	return count
}

func (r *rig) awaitLine(parts ...string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("a line has %q", parts), func() bool { return r.lines(parts...) > 0 })
}

func (r *rig) start() {
	r.t.Helper()
	m, err := open(r.opts, r.quota)
	must(r.t, err)
	r.Member = m
	r.prepare()
}

// prepare does what a broker does at its start.
func (r *rig) prepare() {
	m, prepared := r.Member, make(chan error, 1)
	r.prepared = prepared
	m.Serve(nil)
	go func() {
		err := m.Prepare(r.ctx)
		if err == nil && r.store() == "" {
			err = os.WriteFile(r.segment(), []byte("made by "+m.Name()), 0o600)
		}
		if err == nil {
			m.Serve(http.HandlerFunc(r.serveStore))
		}
		prepared <- err
	}()
}

func (r *rig) stop() {
	if r.Member != nil {
		must(r.t, r.Close())
	}
}

// kill stops without handing anything over.
func (r *rig) kill() {
	r.server.Load().PauseSending()
	r.port.Close()
}

func (r *rig) wipe() {
	r.stop()
	must(r.t, os.RemoveAll(r.opts.DataDir))
}

func (r *rig) segment() string { return filepath.Join(r.opts.DataDir, wal.SegmentName(1)) }

func (r *rig) store() string {
	content, _ := os.ReadFile(r.segment()) // no store is an empty one
	return string(content)
}

func (r *rig) setStore(content string) {
	must(r.t, os.MkdirAll(r.opts.DataDir, 0o700))
	must(r.t, os.WriteFile(r.segment(), []byte(content), 0o600))
}

func (r *rig) wantStore(want string) {
	r.t.Helper()
	if got := r.store(); got != want {
		r.t.Fatalf("%s has the store %q, want %q", r.opts.Listen, got, want)
	}
}

// wantUntouched checks that the data directory has its store and nothing else.
func (r *rig) wantUntouched(store string) {
	r.t.Helper()
	r.wantStore(store)
	if entries, err := os.ReadDir(r.opts.DataDir); err != nil || len(entries) != 1 {
		r.t.Fatalf("the directory has %v, %v", entries, err)
	}
}

func (r *rig) serveStore(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path != member.StorePath {
		http.NotFound(w, request)
		return
	}
	content, name := r.store(), wal.SegmentName(1)
	w.Header().Set(api.BackupBytesHeader, strconv.Itoa(len(content)))
	archive := tar.NewWriter(w)
	for _, file := range [][2]string{{name, content}, {api.BackupChecksumFile, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(content)), name)}} {
		_ = archive.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))}) // the reader reports what is missing
		_, _ = archive.Write([]byte(file[1]))
	}
	_ = archive.Close()
}

func (r *rig) identity() uint64 { return r.dir.Record().Member }

// commit retries as a broker does, so an entry may be there more than once.
func (r *rig) commit(entries ...string) {
	for _, entry := range entries {
		for err := r.Propose(r.ctx, []byte(entry)); err != nil; err = r.Propose(r.ctx, []byte(entry)) {
			if r.ctx.Err() != nil || r.Member.ctx.Err() != nil {
				r.t.Errorf("%.20q is not committed: %v", entry, err)
				return
			}
		}
	}
}

// expect reads entries in order, passes over repeats, and returns the last position.
func (r *rig) expect(after uint64, entries ...string) uint64 {
	r.t.Helper()
	var seen [][]byte
	for len(entries) > 0 {
		position, entry, err := r.Next(r.ctx, after)
		must(r.t, err)
		switch {
		case position <= after:
			r.t.Fatalf("position %d follows %d", position, after)
		case string(entry) == entries[0]:
			seen, entries = append(seen, entry), entries[1:]
		case !slices.ContainsFunc(seen, func(earlier []byte) bool { return bytes.Equal(earlier, entry) }):
			r.t.Fatalf("%s has %.20q of %d bytes at %d, want %.20q", r.Name(), entry, len(entry), position, entries[0])
		}
		after = position
	}
	return after
}

func (r *rig) awaitVoters(rigs ...*rig) {
	r.t.Helper()
	var want []member.Node
	for _, other := range rigs {
		want = append(want, member.Node{Name: other.opts.Listen, Voter: true})
	}
	eventually(r.t, fmt.Sprint("the nodes are ", want), func() bool { return slices.Equal(r.Status().Nodes, want) })
}

// byRole returns the leader first.
func byRole(rigs []*rig) (leader, first, second *rig) {
	i := -1
	eventually(rigs[0].t, "there is a leader", func() bool {
		i = slices.IndexFunc(rigs, func(r *rig) bool { return r.Status().Leader == r.Name() })
		return i >= 0
	})
	return rigs[i], rigs[(i+1)%3], rigs[(i+2)%3]
}
