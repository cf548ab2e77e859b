// Package memcluster is a cluster's order and its members in memory, for tests of the nodes above them. It can
// lose, delay and repeat proposals, and cut a node off. It keeps every entry, so an empty node needs no copy.
package memcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/internal/cluster/member"
)

var errUnknown = errors.New("the proposal's outcome is not known")

// Cluster is safe for concurrent use.
type Cluster struct {
	id uint64

	mu      sync.Mutex
	members []*Member
	entries [][]byte
	// changed is closed, and replaced, when there is another entry or a member is let back.
	changed chan struct{}
	// faults is nil unless proposals are to go wrong. late has those that will land after others.
	faults *rand.Rand
	late   [][]byte
}

// New returns one with no member.
func New() *Cluster { return &Cluster{id: rand.Uint64() | 1, changed: make(chan struct{})} }

// Misbehave has about one in five proposals go wrong from now on.
func (c *Cluster) Misbehave(seed uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = rand.New(rand.NewPCG(seed, 0))
}

// LandLate puts in the order the proposals that Misbehave has held back.
func (c *Cluster) LandLate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries, c.late = append(c.entries, c.late...), nil
	c.change()
}

func (c *Cluster) change() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// Member implements member.Member.
type Member struct {
	*Cluster
	name string
	// These are under the cluster's lock.
	mute, deaf bool
	handler    http.Handler
}

// Add returns a further member.
func (c *Cluster) Add() *Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, &Member{Cluster: c, name: fmt.Sprintf("node-%d:1", len(c.members))})
	return c.members[len(c.members)-1]
}

// Cut says whether the member's proposals are lost, and whether it gets no entries.
func (m *Member) Cut(mute, deaf bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mute, m.deaf = mute, deaf
	m.change()
}

// Propose implements log.Order.
func (m *Member) Propose(_ context.Context, entry []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mute {
		return errUnknown
	}
	defer m.change()
	entry, fault := bytes.Clone(entry), -1
	if m.faults != nil {
		fault = m.faults.IntN(25)
	}
	switch fault {
	case 0:
		return errUnknown
	case 1:
		m.late = append(m.late, entry)
		return errUnknown
	case 2:
		m.entries = append(m.entries, entry)
		return errUnknown
	case 3:
		m.late = append(m.late, entry)
	case 4:
		m.entries, m.late = append(m.entries, m.late...), nil
	}
	m.entries = append(m.entries, entry)
	return nil
}

// Next implements log.Order. Its positions have gaps.
func (m *Member) Next(ctx context.Context, after uint64) (uint64, []byte, error) {
	for next := after / 2; ; {
		m.mu.Lock()
		entries, changed, deaf := m.entries, m.changed, m.deaf
		m.mu.Unlock()
		if !deaf && next < uint64(len(entries)) && ctx.Err() == nil {
			return 2 * (next + 1), entries[next], nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return 0, nil, ctx.Err()
		}
	}
}

// Trim implements log.Order, and keeps all.
func (*Member) Trim(context.Context, uint64) error { return nil }

// Prepare implements member.Member.
func (*Member) Prepare(context.Context) error { return nil }

// ID implements member.Member.
func (m *Member) ID() uint64 { return m.id }

// Name implements member.Member.
func (m *Member) Name() string { return m.name }

// Status implements member.Member. The leader is the first that is not cut off.
func (m *Member) Status() (s member.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.Newest = 2 * uint64(len(m.entries))
	for _, other := range m.members {
		if s.Nodes = append(s.Nodes, member.Node{Name: other.name, Voter: true}); s.Leader == "" && !other.mute && !m.mute {
			s.Leader = other.name
		}
	}
	return s
}

// Remove implements member.Member.
func (m *Member) Remove(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.members, func(other *Member) bool { return other.name == name })
	if i < 0 {
		return member.ErrNoNode
	}
	m.members[i].mute, m.members[i].deaf = true, true
	m.members = slices.Delete(m.members, i, i+1)
	return nil
}

// Serve implements member.Member.
func (m *Member) Serve(h http.Handler) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handler = h
}

// Peers implements member.Member.
func (m *Member) Peers() http.RoundTripper { return m }

// RoundTrip calls another member's handler.
func (m *Member) RoundTrip(r *http.Request) (*http.Response, error) {
	m.mu.Lock()
	var handler http.Handler
	for _, other := range m.members {
		if other.name == r.URL.Host && !other.mute && !other.deaf && !m.mute && !m.deaf {
			handler = other.handler
		}
	}
	m.mu.Unlock()
	if handler == nil {
		return nil, fmt.Errorf("%s cannot be reached", r.URL.Host)
	}
	body, end := io.Pipe()
	w := &answer{PipeWriter: end, response: &http.Response{Header: make(http.Header), Body: body, ContentLength: -1, Request: r}, begun: make(chan struct{})}
	request := r.Clone(r.Context())
	if request.Body == nil {
		request.Body = http.NoBody
	}
	go func() {
		defer func() {
			w.WriteHeader(http.StatusOK)
			if recover() != nil { // as a server would take http.ErrAbortHandler
				_ = end.CloseWithError(io.ErrUnexpectedEOF)
			}
			_ = end.Close()
		}()
		handler.ServeHTTP(w, request)
	}()
	<-w.begun
	return w.response, nil
}

type answer struct {
	*io.PipeWriter
	response *http.Response
	begun    chan struct{}
}

func (a *answer) Header() http.Header              { return a.response.Header }
func (a *answer) Flush()                           { a.WriteHeader(http.StatusOK) }
func (a *answer) SetWriteDeadline(time.Time) error { return nil }
func (a *answer) SetReadDeadline(time.Time) error  { return nil }

func (a *answer) WriteHeader(status int) {
	if a.response.StatusCode == 0 {
		a.response.StatusCode = status
		close(a.begun)
	}
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	return a.PipeWriter.Write(p)
}
