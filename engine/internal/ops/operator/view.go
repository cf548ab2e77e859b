package operator

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/preview"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session/drops"
	"github.com/weirmq/weir/engine/internal/session/inspect"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/history"
	"github.com/weirmq/weir/engine/internal/shard/visits"
	"github.com/weirmq/weir/index"
)

// How much of a session's lists one look at it shows.
const (
	shownMessages      = 20
	shownSubscriptions = 1000
)

// missingTopics notes the places in a view whose topics must be read from disk.
type missingTopics map[uint64][]*string

func (o *Operator) fill(missing missingTopics) error {
	delete(missing, 0)
	return o.readEach(slices.Sorted(maps.Keys(missing)), func(m *message.Message) {
		for _, place := range missing[m.Number] {
			*place = string(m.Topic())
		}
	})
}

// readEach visits those of the bodies that are still in the log. It reads them
// singly, since each may be large.
func (o *Operator) readEach(numbers []uint64, visit func(*message.Message)) error {
	for i := 0; i < len(numbers) && o.Log.OnDisk(); i++ {
		bodies, err := o.Store.Read(numbers[i : i+1])
		if err != nil {
			return err
		}
		for _, m := range bodies {
			visit(m)
		}
	}
	return nil
}

// Session describes a session. With a topic, it also says how the session's
// subscriptions, policy and caps treat that, and what it holds and has dropped of it.
// The shard only copies the long lists; they are sorted and matched here.
func (o *Operator) Session(clientID, topic string) (*api.Session, error) {
	var v *api.Session
	var subscriptions []record.Subscription
	var found *search
	var oldest age
	missing := make(missingTopics)
	first, err := o.list(clientID, inspect.Place{}, shownMessages, func(sess *shard.Session) {
		v, subscriptions = o.describe(sess, missing), sess.State.CopySubscriptions()
		oldest = ageOf(sess)
		if topic != "" {
			v.Topic, found = treatmentOf(sess, topic), beginSearch(sess, topic)
			v.Topic.WithheldValue = o.withheldValue(topic)
		}
	})
	if err != nil {
		return nil, err
	}
	times, err := o.oldestTimes([]age{oldest})
	if err != nil {
		return nil, err
	}
	v.OldestAt = times[0]
	viewMessages(&first, v, missing, o.Settings.Load().Clock.Skew())
	slices.Sort(v.AwaitingPubrel)
	v.AwaitingPubrel = v.AwaitingPubrel[:min(shownMessages, len(v.AwaitingPubrel))]
	slices.SortFunc(subscriptions, func(a, b record.Subscription) int { return cmp.Compare(a.Filter, b.Filter) })
	for _, sub := range subscriptions {
		if len(v.Subscriptions) < shownSubscriptions {
			v.Subscriptions = append(v.Subscriptions, subscriptionView(sub))
		}
		if t := v.Topic; t != nil && len(t.Matching) < shownSubscriptions && index.Match(route.TopicFilter(sub.Filter), topic) {
			t.Matching = append(t.Matching, subscriptionView(sub))
		}
	}
	if found != nil {
		err = o.finishSearch(found, v.Topic)
	}
	return v, cmp.Or(err, o.fill(missing))
}

// AnnouncesEvents reports whether connects and disconnects are published under $SYS.
func (o *Operator) AnnouncesEvents() bool { return o.Settings.Load().Events }

func (o *Operator) describe(sess *shard.Session, missing missingTopics) *api.Session {
	s := sess.Home
	v := &api.Session{
		Summary: visits.Summary(sess), Shard: s.Index, Durable: sess.State.Durable(), ExpirySeconds: sess.Expiry,
		ExpiresAt: s.APITime(sess.Deadline(sess.Expiry)), WindowLimit: int(sess.Window), Caps: capsView(sess),
		OwedRetained: sess.State.OwedRetained(), LastDisconnect: sess.LastDisconnect(), PubrelLoop: sess.PubrelLoop(), AwaitingPubrel: sess.State.ReceivedIDs(),
		Subscriptions: []api.Subscription{}, HasACL: sess.Policy != nil,
	}
	if sess.Online {
		v.Connection = o.Of(sess).Describe()
	}
	if w := sess.Will; w != nil {
		v.Will = &api.Will{
			Topic: string(w.Topic), Payload: preview.Payload(w.Payload, preview.Bytes), QoS: w.QoS, Retain: w.Retain,
			DelaySeconds: w.Delay, DueAt: s.APITime(sess.Deadline(min(w.Delay, sess.Expiry))),
		}
	}
	if reason, size := inspect.Full(&sess.State); reason != drop.None {
		v.Full = &api.Full{Reason: reason.String(), MessageBytes: size}
	}
	if reason := sess.Refusing(); reason != drop.None {
		v.Refusing, v.Overgrown = reason.String(), reason != drop.MaxQueueMemory && o.Store.Overgrown().Has(sess.Session)
	}
	viewDrops(sess, v, missing)
	return v
}

func viewMessages(first *listing, v *api.Session, missing missingTopics, skew int64) {
	v.Queue, v.Window = make([]api.Message, min(shownMessages, len(first.waiting))), make([]api.Flight, len(first.flights))
	describe := func(m *api.Message, h *inspect.Held) {
		*m = messageView(h, skew)
		if h.Message == nil {
			missing[h.Number] = append(missing[h.Number], &m.Topic)
		}
	}
	for i := range v.Queue {
		describe(&v.Queue[i], &first.waiting[i])
	}
	for i := range v.Window {
		f := &first.flights[i]
		v.Window[i] = api.Flight{PacketID: f.ID, Awaits: awaited(f), OnThisConnection: f.OnWire}
		describe(&v.Window[i].Message, f)
	}
}

// messageView leaves out the topic if the body is on disk.
func messageView(h *inspect.Held, skew int64) api.Message {
	m := api.Message{QoS: h.Options.QoS(), Retain: h.Options.Retain(), Bytes: h.Size, Group: h.Group}
	if h.Expires != 0 {
		m.ExpiresAt = new(time.UnixMilli(h.Expires + skew).UTC())
	}
	if h.Message != nil {
		m.Topic = string(h.Message.Topic())
	}
	return m
}

// awaited returns the packet that a flight waits for.
func awaited(f *inspect.Held) string {
	switch {
	case f.Released:
		return "PUBCOMP"
	case f.Options.QoS() == 2:
		return "PUBREC"
	}
	return "PUBACK"
}

func viewDrops(sess *shard.Session, v *api.Session, missing missingTopics) {
	s, gaps := sess.Home, sess.State.Gaps()
	v.DropTotals, v.DropGaps = dropCountsView(sess.State.Drops().Totals(), s.Config.Clock.Skew()), []api.DropGap{}
	if gaps&drops.GapPassedOn != 0 {
		v.DropGaps = append(v.DropGaps, api.GapOverwritten)
	}
	if gaps&drops.GapRestart != 0 {
		v.DropGaps = append(v.DropGaps, api.GapRestart)
	}
	if gaps&drops.GapPolicy != 0 || sess.Policy.HasChecks() { // a hook may change its mind at any time
		v.DropGaps = append(v.DropGaps, api.GapAccess)
	}
	lines := sess.State.Drops().Lines()
	v.Drops = make([]api.Drop, len(lines))
	for i, d := range lines {
		v.Drops[i] = api.Drop{
			At: *s.APITime(d.At), Topic: strings.ToValidUTF8(string(d.Topic), ""), TopicTruncated: d.Cut, Reason: d.Reason.String(), Count: d.Count,
			MixedTopics: d.Mixed, Routine: d.Routine(),
		}
		if len(d.Topic) == 0 {
			missing[d.Number] = append(missing[d.Number], &v.Drops[i].Topic)
		}
	}
}

// dropCountsView puts the newest first.
func dropCountsView(counts drops.Counts, skew int64) []api.DropCount {
	shown := make([]api.DropCount, len(counts))
	for i, c := range counts {
		shown[i] = api.DropCount{Reason: c.Reason.String(), Count: c.Count, At: time.UnixMilli(c.At + skew).UTC(), Routine: c.Routine()}
	}
	slices.SortStableFunc(shown, func(a, b api.DropCount) int { return b.At.Compare(a.At) })
	return shown
}

func subscriptionView(sub record.Subscription) api.Subscription {
	return api.Subscription{Filter: sub.Filter, QoS: sub.Grant.QoS(), NoLocal: sub.NoLocal, RetainAsPublished: sub.Grant.Retain(), Identifier: sub.Grant.ID()}
}

func capsView(sess *shard.Session) api.Caps {
	caps := sess.State.Caps()
	v := api.Caps{
		MaxMessages: int64(caps.MaxMessages % math.MaxInt32), MaxBytes: caps.MaxBytes % math.MaxInt64, // none is 0
		MaxQoS0Bytes: caps.MaxQoS0Bytes % math.MaxInt64,
		MaxTopics:    int64(caps.MaxTopics % math.MaxInt32), MaxSubscriptions: int64(caps.MaxSubscriptions % math.MaxInt),
		Topics: append([]string{}, caps.Topics...), KeepLatest: append([]string{}, caps.KeepLatest...), Overflow: "drop-oldest",
	}
	if caps.DropNewest {
		v.Overflow = "drop-newest"
	}
	return v
}

func treatmentOf(sess *shard.Session, topic string) *api.Treatment {
	caps := sess.State.Caps()
	return &api.Treatment{
		Topic: topic, Matching: []api.Subscription{}, HasACL: sess.Policy != nil,
		MayRead: sess.Policy.CanReadName(topic), MayWrite: sess.Policy.CanWrite([]byte(topic)),
		QueuedOffline: len(caps.Topics) == 0 || index.MatchAny(caps.Topics, topic), KeepsLatest: caps.KeepsLatest([]byte(topic)),
	}
}

// Fate returns what is remembered of a client id apart from its session, and of a topic
// unless that is empty.
func (o *Operator) Fate(clientID, topic string) (v history.Fate, err error) {
	s := o.Shards[o.Home(clientID)]
	err = o.Call(s, func() { v = o.History.Fate(clientID, topic, s.APITime) })
	return v, err
}
