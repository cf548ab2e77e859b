package shard

import (
	"hash/maphash"
	"strings"
	"sync"

	"github.com/weirmq/weir/engine/internal/drop"
	"github.com/weirmq/weir/engine/internal/view"
)

const (
	// keptFates is how many client ids the broker remembers the end or refusal of.
	keptFates = 4096
	// maxKeptDetail is how much of a cause is remembered.
	maxKeptDetail = 200
)

// closing is how a connection ended. Its zero value is none.
type closing struct {
	at     int64
	detail string
	cause  Cause
}

func (c closing) view(s *Shard) *view.Closing {
	if c.at == 0 {
		return nil
	}
	return &view.Closing{At: *s.time(c.at), Reason: c.cause.String(), Detail: c.detail}
}

// pubrelLoop counts the connections in a row that have ended with a resent PUBREL
// unanswered: the sign of a device that has forgotten the exchange, and takes its
// last step for an error.
type pubrelLoop struct {
	id          uint16
	connections uint8
	// resent says that the present connection began with a PUBREL for id.
	resent bool
}

func (l *pubrelLoop) connected(released []uint16) {
	if len(released) == 0 || released[0] != l.id {
		*l = pubrelLoop{}
	}
	if l.resent = len(released) > 0; l.resent {
		l.id = released[0]
	}
}

func (l *pubrelLoop) disconnected(c *client) {
	if l.resent && c.session.AwaitsPubcomp(l.id) {
		l.connections = min(l.connections, 254) + 1
	}
	l.resent = false
}

// fates remembers, for client ids that may have no session, how the last one ended
// and why the last connection was refused. A hash of the id chooses the place, so
// a newer fate may push out any other.
type fates struct {
	mu     sync.Mutex
	places *[keptFates]fate
}

type fate struct {
	key             uint64
	closed, refused closing
	endedAt         int64
	endedFor        drop.Reason
}

var fateSeed = maphash.MakeSeed()

// with calls f with a client id's fate, which it first clears if it is another's
// and claim is set.
func (f *fates) with(clientID string, claim bool, visit func(*fate)) {
	key := maphash.String(fateSeed, clientID)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.places == nil {
		f.places = new([keptFates]fate)
	}
	place := &f.places[key%keptFates]
	if place.key != key && claim {
		*place = fate{key: key}
	}
	if place.key == key {
		visit(place)
	}
}

func newClosing(now int64, cause Cause, detail string) closing {
	if len(detail) > maxKeptDetail {
		detail = strings.Clone(detail[:maxKeptDetail])
	}
	return closing{now, detail, cause}
}

func (s *Shard) noteRefusal(clientID string, cause Cause, detail string) {
	s.hub.fates.with(clientID, true, func(fate *fate) { fate.refused = newClosing(s.env.Now, cause, detail) })
	s.traceNote(clientID, "refused", cause.String()+": "+detail)
}

func (f *fates) ended(c *client, reason drop.Reason) {
	if !c.assigned {
		f.with(c.id, true, func(fate *fate) { fate.closed, fate.endedAt, fate.endedFor = c.lastClose, c.shard.env.Now, reason })
	}
}

// Fate returns what is remembered of a client id apart from its session.
func (h *Hub) Fate(clientID string) (v view.Fate, err error) {
	s := h.shards[h.home(clientID)]
	err = h.call(s, func() {
		h.fates.with(clientID, false, func(f *fate) {
			v = view.Fate{LastDisconnect: f.closed.view(s), Refused: f.refused.view(s), EndedAt: s.time(f.endedAt), EndedFor: f.endedFor.String()}
		})
	})
	return v, err
}
