// Package replies hands messages to the requests that wait for them. A request is no session and
// has no subscription, so it changes no route and leaves nothing in the store.
//
// # Invariants
//
//   - A message answers one request at most, and a request is answered once.
//   - While no request waits on an ordinary topic, a publish costs one load from memory.
//   - A loop takes the lock only for a topic that hashes as one that is waited on.
//
// # Ownership
//
// All shards share one Table. A Wait belongs to whoever added it, who must remove it.
package replies

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// Prefix begins the private response topics. Any client may publish to one, and none can read it:
// to know the topic is the right to answer.
const Prefix = "$SYS/reply/"

const buckets = 4096

// IsPrivate reports whether a topic, as its publisher wrote it, is a private response topic.
func IsPrivate(topic []byte) bool {
	return len(topic) > len(Prefix) && string(topic[:len(Prefix)]) == Prefix
}

// A Reply is a message and who published it. It is a copy of the message that was routed.
type Reply struct {
	*message.Message
	ClientID, User string
}

// A Wait is a request that waits for its reply.
type Wait struct {
	// Topic is the request's own, and ResponseTopic the one that it names.
	Topic, ResponseTopic string
	Correlation          []byte
	// MustCorrelate says that a message without correlation data is no reply.
	MustCorrelate bool
	// Responder, unless empty, is the only client id whose reply counts.
	Responder string
	// Reply must have room for one. It is nil if the request is another node's.
	Reply chan Reply `json:"-"`

	// These are for a cluster: see cluster.go.
	id     uint64
	expiry *time.Timer
}

// Table is the requests that wait. The zero Table is empty. It is safe for concurrent use.
type Table struct {
	// ordinary counts the waits whose topics are not private, and hashed all by their topics' hashes.
	ordinary atomic.Int32
	all      atomic.Int32
	hashed   [buckets]atomic.Int32

	mu sync.Mutex
	// waits has those of each response topic, oldest first.
	waits map[string][]*Wait
	// announced has a cluster's waits by their ids, also this node's that are still on their way.
	announced map[uint64]*Wait
}

// Add lets messages answer w from now on.
func (t *Table) Add(w *Wait) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(w)
}

func (t *Table) add(w *Wait) {
	if t.waits == nil {
		t.waits = make(map[string][]*Wait)
	}
	t.waits[w.ResponseTopic] = append(t.waits[w.ResponseTopic], w)
	t.count(w, 1)
}

// Remove ends a wait, unless it has been answered or was never added. It returns what a cluster must then be
// told, or "".
func (t *Table) Remove(w *Wait) (notice string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.announced[w.id] == w {
		notice = announcement{ID: w.id}.encode()
	}
	t.remove(w)
	return notice
}

func (t *Table) remove(w *Wait) {
	if delete(t.announced, w.id); w.expiry != nil {
		w.expiry.Stop()
	}
	waits := t.waits[w.ResponseTopic]
	switch i := slices.Index(waits, w); {
	case i < 0:
		return
	case len(waits) == 1:
		delete(t.waits, w.ResponseTopic)
	default:
		t.waits[w.ResponseTopic] = slices.Delete(waits, i, i+1)
	}
	t.count(w, -1)
}

func (t *Table) count(w *Wait, change int32) {
	t.hashed[xxhash.Sum64String(w.ResponseTopic)%buckets].Add(change)
	t.all.Add(change)
	if !IsPrivate([]byte(w.ResponseTopic)) {
		t.ordinary.Add(change)
	}
}

// Waits reports whether any request does.
func (t *Table) Waits() bool { return t.all.Load() != 0 }

// WatchesRoutes reports whether a message with an ordinary topic could be a reply.
func (t *Table) WatchesRoutes() bool { return t.ordinary.Load() != 0 }

// Offer gives a message to the request that it answers, and reports whether there was one. mount is
// its publisher's mount point, which is not put into a Response Topic. So a request to a topic within
// the mount is also answered on its response topic within the mount.
func (t *Table) Offer(r Reply, mount string) bool {
	if t.offer(r, r.Topic(), "") {
		return true
	}
	written, mounted := bytes.CutPrefix(r.Topic(), []byte(mount))
	return mount != "" && mounted && t.offer(r, written, mount)
}

// offer looks among the requests whose own topics begin with within. A reply with no correlation
// data, as all are in MQTT 3, answers the oldest that takes one.
func (t *Table) offer(r Reply, topic []byte, within string) bool {
	if t.hashed[xxhash.Sum64(topic)%buckets].Load() == 0 {
		return false
	}
	correlation, correlated := codec.Properties(r.Properties()).Bytes(codec.CorrelationData)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.waits[string(topic)] {
		if strings.HasPrefix(w.Topic, within) && (w.Responder == "" || w.Responder == r.ClientID) &&
			(!correlated && !w.MustCorrelate || bytes.Equal(correlation, w.Correlation)) {
			if t.remove(w); w.Reply != nil {
				r.Message = r.Copy()
				w.Reply <- r
			}
			return true
		}
	}
	return false
}
