package state

// Posting a message must not cost anything for each subscriber, and yet the sessions that are awake
// must be sent it, and every session's depth must be exact.
//
// Each stream has an audience: its awake sessions as lists of targets, which are made once and then
// shared by all its messages. A depth follows from the stream's total. Both are wrong only for a
// session that has several of a topic's streams, and must get one copy. Such overlaps are found once
// for each mixture of streams. A mixture that has none, which is nearly every one, uses the
// audiences of its streams as they are. One that has some counts its messages, and their sessions'
// depths are corrected only when somebody asks for a depth.
//
// A few wide streams may meet thousands of narrow ones, each in a mixture of its own. So a mixture builds on
// that of its wider streams, and has only the overlaps that the narrow ones add.

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

const (
	// maxMixtureWeight bounds, in targets, the mixtures that are kept. At the bound they are all forgotten.
	maxMixtureWeight = 1 << 18
	mixtureWeight    = 16
	// noticeSlack is how much sooner, in milliseconds, a message must expire than the last that a
	// stream's dormant sessions were told of, for them to be told again.
	noticeSlack = 1000
	// manyAway is how many of a stream's awake sessions must be away for those to be only counted.
	manyAway = 64
)

// Seat is where a session's shard finds it.
type Seat struct {
	Shard uint16
	Index uint32
	// Away says, in a cluster, that the session is offline, so that a message at QoS 0 need only be counted.
	Away bool
}

// An audience does not change once made, but for unsettled.
type audience struct {
	to []message.ShardTargets
	// overlaps is empty in that of a stream, and adds to those of wider, which is nil unless it has some.
	// dormantExtra sums the extra of all of those that are dormant.
	overlaps     []overlap
	wider        *audience
	dormantExtra int
	versions     uint64
	// unsettled is the messages that the overlaps have yet to be corrected for.
	unsettled message.Tally
}

func (a *audience) hasOverlaps() bool { return len(a.overlaps) > 0 || a.wider != nil }

// An overlap is a session that has several intervals on a mixture's streams.
type overlap struct {
	session *session
	// extra is how many times more than once the streams' totals count a message for it.
	extra int
}

type mixtures struct {
	byStreams map[string]*audience
	weight    int
	key       []byte
	// unsettled has those that have such messages.
	unsettled []*audience
}

// listIfAwake keeps an interval's place in its stream's list of the awake. A session that is dormant
// is still sent what it would get at QoS 0, so that it can count the drop.
func (in *interval) listIfAwake() {
	st, sess := in.stream, in.session
	awake := in.isOpen() && !in.isPrivate() && sess.seated && (sess.awake || !in.queues())
	if dormant := in.isOpen() && !in.isPrivate() && sess.isDormant() && in.queues(); dormant != in.dormant {
		in.dormant, st.version = dormant, st.version+1
		if dormant {
			st.dormant++
		} else {
			st.dormant--
		}
	}
	if awake && in.inAwake < 0 {
		in.inAwake, st.awake, st.away = int32(len(st.awake)), append(st.awake, in), st.away+1
		st.version, st.audience = st.version+1, nil
	}
	if in.inAwake < 0 {
		return
	}
	switch firstAway, away := int32(len(st.awake))-st.away, !awake || sess.seat.Away; {
	case away && in.inAwake < firstAway:
		st.moveAwake(in, firstAway-1)
		st.away, st.present = st.away+1, nil
	case !away && in.inAwake >= firstAway:
		st.moveAwake(in, firstAway)
		st.away, st.present = st.away-1, nil
	}
	if last := len(st.awake) - 1; !awake {
		st.moveAwake(in, int32(last))
		st.awake, in.inAwake, st.away = slices.Delete(st.awake, last, last+1), -1, st.away-1
		st.version, st.audience = st.version+1, nil
	}
}

// moveAwake has an interval trade places with another among the awake.
func (st *postings) moveAwake(in *interval, to int32) {
	other := st.awake[to]
	st.awake[in.inAwake], st.awake[to] = other, in
	other.inAwake, in.inAwake = in.inAwake, to
}

// post posts a message to the streams of its topic, and sends it to their sessions that are awake.
func (s *State) post(body *record.Body, out *output) {
	streams, one := s.match(body.Topic), message.One(int64(body.Size()))
	if len(streams) == 0 {
		return
	}
	own := s.ownPart(body, streams)
	for _, st := range streams {
		if st.queuing == own.excludedFrom(st) {
			continue
		}
		s.add(st, body)
		own.posted(st)
		if st.dormant > 0 {
			s.unreported = s.unreported.Plus(one.Times(int(st.dormant)))
			s.noticeExpiry(st, body, out)
		}
	}
	mixed := s.mixture(streams)
	s.correctLater(mixed, one)
	out.deliverMixed(mixed, streams, own.except())
	if own.session != nil {
		s.deliverOwn(&own, one, out)
	}
}

// correct takes back what the streams' totals have counted too much for a session.
func (s *State) correct(sess *session, extra message.Tally) {
	if extra.Messages == 0 {
		return
	}
	sess.streamed = sess.streamed.Minus(extra)
	if sess.isDormant() {
		s.unreported = s.unreported.Minus(extra)
	}
	s.changes.session(sess)
}

// correctLater is correct for all the overlaps of a mixture.
func (s *State) correctLater(mixed *audience, one message.Tally) {
	s.unreported = s.unreported.Minus(one.Times(mixed.dormantExtra))
	for ; mixed != nil && mixed.hasOverlaps(); mixed = mixed.wider {
		if mixed.unsettled.Messages == 0 {
			s.mixtures.unsettled = append(s.mixtures.unsettled, mixed)
			for _, o := range mixed.overlaps {
				if o.extra > 0 {
					s.changes.session(o.session)
				}
			}
		}
		mixed.unsettled = mixed.unsettled.Plus(one)
	}
}

// settle must come before any session's streamed is read.
func (s *State) settle() {
	m := &s.mixtures
	for _, mixed := range m.unsettled {
		for _, o := range mixed.overlaps {
			o.session.streamed = o.session.streamed.Minus(mixed.unsettled.Times(o.extra))
		}
		mixed.unsettled = message.Tally{}
	}
	clear(m.unsettled)
	m.unsettled = m.unsettled[:0]
}

// A roster gathers targets.
type roster []seatedTarget

type seatedTarget struct {
	shard uint16
	message.Target
}

func (r roster) with(sess *session, options message.Options, via *message.Via) roster {
	return append(r, seatedTarget{sess.seat.Shard, message.Target{Session: sess.header.Number, Index: sess.seat.Index, Options: options, Via: via}})
}

// withMerged adds a session with what some of its intervals grant together, if it is to be sent that.
func (r roster) withMerged(sess *session, intervals []*interval) roster {
	var grants message.Grants
	for _, in := range intervals {
		grants.Add(in.grant)
	}
	if len(intervals) == 0 || !sess.seated || !sess.awake && grants.Options.QoS() > 0 {
		return r
	}
	return r.with(sess, stored(grants.Options), grants.Via())
}

func stored(grant message.Options) message.Options {
	if grant.QoS() == 0 {
		return grant
	}
	return grant | message.Stored
}

func (r roster) byShard() (parts []message.ShardTargets) {
	slices.SortStableFunc(r, func(a, b seatedTarget) int { return cmp.Compare(a.shard, b.shard) })
	targets, start := make([]message.Target, len(r)), 0
	for i := range r {
		targets[i] = r[i].Target
		if i+1 == len(r) || r[i+1].shard != r[i].shard {
			parts, start = append(parts, message.ShardTargets{Shard: int(r[i].shard), Targets: targets[start : i+1]}), i+1
		}
	}
	return parts
}

func (st *postings) awakeTargets() []message.ShardTargets {
	if st.audience == nil {
		st.audience = audienceOf(st.awake)
	}
	return st.audience.to
}

// presentTargets returns the targets of a message at QoS 0, and how many of the awake it leaves out.
// A few are sent it all the same, so that each has the drop on its record.
func (st *postings) presentTargets() (to []message.ShardTargets, away int) {
	if st.away < manyAway {
		return st.awakeTargets(), 0
	}
	if st.present == nil {
		st.present = audienceOf(st.awake[:len(st.awake)-int(st.away)])
	}
	return st.present.to, int(st.away)
}

func audienceOf(intervals []*interval) *audience {
	all := make(roster, 0, len(intervals))
	for _, in := range intervals {
		all = all.with(in.session, stored(in.grant), nil)
	}
	return &audience{to: all.byShard()}
}

var noOverlaps audience

// mixture returns the overlaps of some streams and, if there are any, their audience.
func (s *State) mixture(streams []*postings) *audience {
	if len(streams) == 0 || len(streams) == 1 && streams[0].doubled == 0 {
		return &noOverlaps
	}
	m := &s.mixtures
	var versions uint64
	m.key = m.key[:0]
	for _, st := range streams {
		m.key, versions = binary.AppendUvarint(m.key, st.id), versions+st.version
	}
	old := m.byStreams[string(m.key)]
	switch {
	case old != nil && old.versions == versions:
		return old
	case m.byStreams == nil || m.weight > maxMixtureWeight:
		s.settle() // so that nothing keeps those that are forgotten
		m.byStreams, m.weight = make(map[string]*audience), 0
	case old != nil:
		s.settle()
		m.weight -= old.weight()
		*old = audience{} // or those that build on it, which are void too, would keep its lists
	}
	key, apart := string(m.key), widerOf(streams)
	mixed := mix(streams, apart, s.mixture(apart))
	mixed.versions = versions
	m.byStreams[key] = mixed
	m.weight += mixed.weight()
	return mixed
}

func (a *audience) weight() int {
	weight := mixtureWeight + len(a.overlaps)
	for _, part := range a.to {
		weight += len(part.Targets)
	}
	return min(weight, maxMixtureWeight/4) // one huge mixture must not push out the rest each time
}

// widerOf returns the streams that have over twice the subscribers of the narrowest. If there are none it
// returns the largest, unless a session has that twice. It never returns all.
func widerOf(streams []*postings) []*postings {
	bySize := func(a, b *postings) int { return cmp.Compare(a.open, b.open) }
	narrowest, largest := slices.MinFunc(streams, bySize), slices.MaxFunc(streams, bySize)
	if largest.open <= 2*narrowest.open && largest.doubled == 0 {
		return []*postings{largest}
	}
	return slices.DeleteFunc(slices.Clone(streams), func(st *postings) bool { return st.open <= 2*narrowest.open })
}

// mix does not go through the streams that are apart to find overlaps: wider is their mixture.
func mix(streams, apart []*postings, wider *audience) *audience {
	var sessions []*session
	open := make(map[*session][]*interval)
	for _, st := range streams {
		if slices.Contains(apart, st) {
			continue
		}
		for _, in := range st.intervals {
			if !in.isOpen() {
				continue
			}
			if open[in.session] == nil {
				sessions, open[in.session] = append(sessions, in.session), in.session.openOn(apart)
			}
			open[in.session] = append(open[in.session], in)
		}
	}
	mixed := &audience{dormantExtra: wider.dormantExtra}
	var all roster
	merged := make(map[uint64]bool)
	for _, sess := range sessions {
		if intervals := open[sess]; len(intervals) > 1 {
			extra := max(0, countQueuing(intervals)-1) - max(0, countQueuing(sess.openOn(apart))-1)
			all, mixed.overlaps = all.withMerged(sess, intervals), append(mixed.overlaps, overlap{sess, extra})
			merged[sess.header.Number] = true
			if sess.isDormant() {
				mixed.dormantExtra += extra
			}
		}
	}
	if wider.hasOverlaps() {
		mixed.wider = wider
	} else if len(mixed.overlaps) == 0 {
		return mixed
	}
	for _, part := range wider.to {
		for _, target := range part.Targets {
			if !merged[target.Session] {
				all = append(all, seatedTarget{uint16(part.Shard), target})
			}
		}
	}
	for _, st := range streams {
		if mixed.wider != nil && slices.Contains(apart, st) {
			continue
		}
		for _, in := range st.awake {
			if !merged[in.session.header.Number] {
				all = all.with(in.session, stored(in.grant), nil)
			}
		}
	}
	mixed.to = all.byShard()
	return mixed
}

func countQueuing(intervals []*interval) (n int) {
	for _, in := range intervals {
		if in.queues() {
			n++
		}
	}
	return n
}

// noticeExpiry tells a stream's dormant sessions of a message that will expire, unless they are
// going to look at their queues by about then.
func (s *State) noticeExpiry(st *postings, body *record.Body, out *output) {
	if body.Expires == 0 || st.noticed > s.now && body.Expires >= st.noticed-noticeSlack {
		return
	}
	st.noticed = max(body.Expires, s.now+noticeSlack)
	var dormant roster
	for _, in := range st.intervals {
		if in.isOpen() && in.inAwake < 0 && in.session.seated {
			dormant = dormant.with(in.session, message.Expiring, nil)
		}
	}
	out.deliver(dormant.byShard(), 0)
}
