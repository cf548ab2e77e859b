package route_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
)

func naiveMatch(filter, topic string) bool {
	if topic[0] == '$' && filter[0] != '$' {
		return false
	}
	levels := strings.Split(topic, "/")
	for _, part := range strings.Split(filter, "/") {
		if part == "#" {
			return true
		}
		if len(levels) == 0 || part != "+" && part != levels[0] {
			return false
		}
		levels = levels[1:]
	}
	return len(levels) == 0
}

// A copyOf is what one session gets of a message.
type copyOf struct {
	Shard  int
	QoS    byte
	Retain bool
	IDs    []uint32
}

// An audience is where a message goes: by session, and by group.
type audience struct {
	Copies map[uint64]copyOf
	Groups map[string][]uint64
}

type subscriptionKey struct {
	to     *route.Recipient
	filter string
}

func naiveAudience(all map[subscriptionKey]record.Subscription, topic string, from *route.Recipient) audience {
	a := audience{make(map[uint64]copyOf), make(map[string][]uint64)}
	for key, sub := range all {
		if !key.to.Policy.CanReadName(topic) {
			continue
		}
		if strings.HasPrefix(sub.Filter, "$share/") {
			if naiveMatch(strings.SplitN(sub.Filter, "/", 3)[2], topic) {
				a.Groups[sub.Filter] = slices.Sorted(slices.Values(append(a.Groups[sub.Filter], key.to.Session)))
			}
			continue
		}
		if !naiveMatch(sub.Filter, topic) || sub.NoLocal && key.to == from {
			continue
		}
		c := a.Copies[key.to.Session]
		c.Shard, c.QoS, c.Retain = int(key.to.Shard), max(c.QoS, sub.Grant.QoS()), c.Retain || sub.Grant.Retain()
		if id := sub.Grant.ID(); id != 0 && !slices.Contains(c.IDs, id) {
			c.IDs = slices.Sorted(slices.Values(append(c.IDs, id)))
		}
		a.Copies[key.to.Session] = c
	}
	return a
}

func routedAudience(t *rapid.T, r *route.Route, from *route.Recipient, recipients []*route.Recipient) audience {
	a := audience{make(map[uint64]copyOf), make(map[string][]uint64)}
	add := func(shard int, target message.Target) {
		if _, twice := a.Copies[target.Session]; twice || recipients[target.Index].Session != target.Session {
			t.Fatalf("%+v is there twice, or has another's index", target)
		}
		c := copyOf{Shard: shard, QoS: target.Options.QoS(), Retain: target.Options.Retain()}
		if id := target.Options.ID(); id != 0 {
			c.IDs = append(c.IDs, id)
		}
		if target.Via != nil {
			c.IDs = slices.Sorted(slices.Values(append(c.IDs, target.Via.MoreIDs...)))
		}
		a.Copies[target.Session] = c
	}
	publisher := r.For(from)
	for i, part := range r.Shards {
		if i > 0 && r.Shards[i-1].Shard >= part.Shard {
			t.Fatalf("shard %d is handed the message twice", part.Shard)
		}
		for _, target := range part.Targets {
			if target.Session != publisher.Except {
				add(part.Shard, target)
			}
		}
	}
	if publisher.Targets != len(a.Copies) {
		t.Fatalf("%d targets are counted of %d", publisher.Targets, len(a.Copies))
	}
	if own := publisher.Own; own.Recipient != nil {
		add(int(own.Recipient.Shard), own.Target[0])
		if own.Streamed != (from.Queueing == route.Streamed) {
			t.Fatalf("a publisher with queueing %d gets its own message as %+v", from.Queueing, own)
		}
	}
	for _, g := range r.Groups {
		name := g.Choose(route.RoundRobin, 0).Target[0].Via.Group()
		for member := range g.Members() {
			a.Groups[name] = append(a.Groups[name], member.Session)
		}
		slices.Sort(a.Groups[name])
	}
	return a
}

// checkQueueing compares how a route has its messages queued with what a stranger's would reach.
func checkQueueing(t *rapid.T, r *route.Route, copies map[uint64]copyOf, recipients []*route.Recipient) {
	type queueing struct {
		Streamed, Logged, Durable bool
		Unstreamed, Listed        map[uint64]message.Target
	}
	want := queueing{Unstreamed: make(map[uint64]message.Target), Listed: make(map[uint64]message.Target)}
	for _, part := range r.Shards {
		for _, target := range part.Targets {
			to, queues := recipients[target.Index], copies[target.Session].QoS > 0
			listed := queues && (to.Queueing == route.Listed || to.Queueing == route.Spilled)
			if target.Options.IsStored() != listed {
				t.Fatalf("a session with queueing %d has the target %+v", to.Queueing, target)
			}
			if to.Queueing == route.Streamed {
				want.Streamed = want.Streamed || queues
			} else {
				want.Unstreamed[to.Session] = target
			}
			if listed {
				want.Listed[to.Session], want.Durable = message.Target{Options: target.Options &^ message.Stored, Via: target.Via}, want.Durable || to.Durable
			}
		}
	}
	want.Logged = want.Streamed || len(want.Listed) > 0
	got := queueing{r.Streamed, r.Logged, r.Durable, make(map[uint64]message.Target), make(map[uint64]message.Target)}
	entries := 0
	for _, part := range r.Unstreamed {
		for _, target := range part.Targets {
			if got.Unstreamed[target.Session] = target; part.Shard != copies[target.Session].Shard {
				t.Fatalf("%+v is on shard %d", target, part.Shard)
			}
			entries++
		}
	}
	for to := range new(record.Decoder).All(slices.Concat(r.Listed, r.MoreListed)) {
		got.Listed[to.Session] = message.Target{Options: to.Grant, Via: to.Via}
		entries++
	}
	if diff := cmp.Diff(want, got); diff != "" || entries != len(want.Unstreamed)+len(want.Listed) {
		t.Fatalf("%d entries; (-want +got):\n%s", entries, diff)
	}
}

func checkOvergrown(t *rapid.T, r *route.Route, copies map[uint64]copyOf) {
	among := &store.Overgrown{Sessions: rapid.MapOfN(rapid.Uint64Range(1, 6), rapid.Just(true), 0, 3).Draw(t, "overgrown")}
	for except := range uint64(7) {
		want := false
		for session := range among.Sessions {
			want = want || session != except && copies[session].QoS > 0
		}
		if r.Overgrown(among, except) != want {
			t.Fatalf("without session %d, one of %v is reached: want %t", except, among.Sessions, want)
		}
	}
}

// checkPresent compares a route that leaves out the absent with a whole one, and returns those that it leaves out.
func checkPresent(t *rapid.T, present, whole *route.Route, away map[*route.Recipient]uint64, recipients []*route.Recipient) (absent []*route.Recipient) {
	stranger := &route.Recipient{Session: 1000}
	want, got := routedAudience(t, whole, stranger, recipients), routedAudience(t, present, stranger, recipients)
	unstreamed := false
	for _, to := range recipients {
		_, isAway := away[to]
		_, wanted := want.Copies[to.Session]
		if _, routed := got.Copies[to.Session]; isAway && wanted && !routed {
			absent, unstreamed = append(absent, to), unstreamed || to.Queueing != route.Streamed
			delete(want.Copies, to.Session)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || present.Absent != len(absent) || present.NeedsAbsent != unstreamed ||
		present.Denied != whole.Denied || present.Streamed != whole.Streamed {
		t.Fatalf("%d are left out of %+v, from %+v; (-want +got):\n%s", len(absent), present, whole, diff)
	}
	return absent
}

// naiveDenials counts the subscriptions, and the whole groups, that match a topic and may not read it.
func naiveDenials(all map[subscriptionKey]record.Subscription, topic string) (denials int) {
	groups := make(map[string]bool)
	for key := range all {
		switch allowed := key.to.Policy.CanReadName(topic); {
		case !naiveMatch(route.TopicFilter(key.filter), topic):
		case route.IsShared(key.filter):
			groups[key.filter] = groups[key.filter] || allowed
		case !allowed:
			denials++
		}
	}
	for _, allowed := range groups {
		if !allowed {
			denials++
		}
	}
	return denials
}

func TestRoutesMatchANaiveMatcherUnderChurn(t *testing.T) {
	filters := []string{"a/b", "a/+", "#", "a/#", "+/b", "a", "$s/#", "$share/g/a/b", "$share/h/a/b", "$share/g/#"}
	rules, err := acl.Parse("acl", []byte("pattern read %c/b\npattern read %c/#\npattern deny %c/x\nuser wide\ntopic read #\ntopic deny a/b\nuser narrow\ntopic read a/#\ntopic read $s/#"))
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		router := route.Router{Crowd: rapid.SampledFrom([]int{1, 8, 30}).Draw(t, "crowd")}
		caches := []*route.Cache{route.NewCache(&router), route.NewCache(&router)}
		recipients := make([]*route.Recipient, 40) // enough for a list to be indexed
		for i := range recipients {
			recipients[i] = &route.Recipient{Session: uint64(i + 1), Index: uint32(i), Shard: uint16(i % 3), Queueing: route.Queueing(3 - i%4)}
			recipients[i].Durable = recipients[i].Queueing >= route.Listed
		}
		some := func(t *rapid.T) []*route.Recipient {
			return recipients[rapid.IntRange(0, 2).Draw(t, "from"):][:rapid.SampledFrom([]int{1, 1, 2, 33, 37}).Draw(t, "count")]
		}
		model := make(map[subscriptionKey]record.Subscription)
		// away has the sessions that have left, with how many messages they have missed since that was checked.
		away := make(map[*route.Recipient]uint64)
		checkMissed := func(t *rapid.T, to *route.Recipient) {
			var missed uint64
			for _, m := range router.TakeMissed(to) {
				missed += m.Count
			}
			if missed != away[to] {
				t.Fatalf("session %d has missed %d, want %d", to.Session, missed, away[to])
			}
			delete(away, to)
		}
		t.Repeat(map[string]func(*rapid.T){
			"leave": func(t *rapid.T) {
				for _, to := range some(t) {
					var subs []record.Subscription
					for _, filter := range filters {
						if sub, ok := model[subscriptionKey{to, filter}]; ok {
							subs = append(subs, sub)
						}
					}
					checkMissed(t, to)
					router.Leave(to, subs)
					away[to] = 0
				}
			},
			"return": func(t *rapid.T) {
				for _, to := range some(t) {
					checkMissed(t, to)
					router.Return(to)
				}
			},
			"subscribe": func(t *rapid.T) {
				sub := record.Subscription{Filter: rapid.SampledFrom(filters).Draw(t, "filter")}
				sub.Grant = message.NewOptions(rapid.ByteRange(0, 2).Draw(t, "qos"), rapid.Bool().Draw(t, "retain"), rapid.Uint32Range(0, 3).Draw(t, "id"))
				sub.NoLocal = !route.IsShared(sub.Filter) && rapid.Bool().Draw(t, "no local")
				for _, to := range some(t) {
					checkMissed(t, to)
					router.Subscribe(to, sub)
					model[subscriptionKey{to, sub.Filter}] = sub
				}
			},
			"unsubscribe": func(t *rapid.T) {
				filter := rapid.SampledFrom(filters).Draw(t, "filter")
				for _, to := range some(t) {
					if _, ok := model[subscriptionKey{to, filter}]; ok {
						checkMissed(t, to)
						router.Unsubscribe(to, filter)
						delete(model, subscriptionKey{to, filter})
					}
				}
			},
			"restrict": func(t *rapid.T) {
				user, shift := rapid.SampledFrom([]string{"wide", "narrow", "other"}).Draw(t, "user"), rapid.IntRange(0, 2).Draw(t, "shift")
				for i, to := range some(t) {
					to.Policy = rules.For(user, []string{"a", "c", "z"}[(i+shift)%3])
					for _, filter := range filters {
						if sub, ok := model[subscriptionKey{to, filter}]; ok {
							checkMissed(t, to)
							router.Subscribe(to, sub)
						}
					}
				}
			},
			"publish": func(t *rapid.T) {
				topic, from := rapid.SampledFrom([]string{"a/b", "a", "c/b", "a/x", "$s/b"}).Draw(t, "topic"), some(t)[0]
				cache := caches[rapid.IntRange(0, 1).Draw(t, "cache")]
				r, present := cache.Match([]byte(topic)), cache.Present([]byte(topic))
				present.Miss([]byte(topic), 1)
				for _, to := range checkPresent(t, present, r, away, recipients) {
					away[to]++
				}
				if want := naiveDenials(model, topic); r.Denied != want {
					t.Fatalf("%d denials are counted of %d", r.Denied, want)
				}
				if diff := cmp.Diff(naiveAudience(model, topic, from), routedAudience(t, r, from, recipients)); diff != "" || router.Len() != len(model) {
					t.Fatalf("%d subscriptions of %d; (-want +got):\n%s", router.Len(), len(model), diff)
				}
				copies := naiveAudience(model, topic, nil).Copies
				checkQueueing(t, r, copies, recipients)
				checkOvergrown(t, r, copies)
			},
		})
		for key := range maps.Keys(model) {
			router.Unsubscribe(key.to, key.filter)
		}
		if r := caches[0].Match([]byte("a/b")); len(r.Shards)+len(r.Groups) > 0 || router.Group("$share/g/#") != nil {
			t.Fatalf("with no subscription, the route is %+v", r)
		}
	})
}

func TestChurnElsewhereDoesNotRecompileARoute(t *testing.T) {
	var router route.Router
	cache, stays, churns := route.NewCache(&router), &route.Recipient{Session: 1}, &route.Recipient{Session: 2}
	for _, filter := range []string{"single", "merged/+", "merged/#", "$share/g/merged/a"} {
		router.Subscribe(stays, record.Subscription{Filter: filter})
	}
	for _, topic := range [][]byte{[]byte("single"), []byte("merged/a")} {
		before := cache.Match(topic)
		for i := range 10 {
			filter := fmt.Sprint("elsewhere/", i)
			router.Subscribe(churns, record.Subscription{Filter: filter})
			cache.Match([]byte(filter))
			router.Unsubscribe(churns, filter)
			if cache.Match(topic) != before {
				t.Fatalf("the route of %s was compiled again", topic)
			}
		}
		if n := testing.AllocsPerRun(10, func() { cache.Match(topic) }); n != 0 {
			t.Errorf("a match of %s makes %v allocations", topic, n)
		}
	}
}

func TestRoutesStayRightWhenTheCacheOverflows(t *testing.T) {
	var router route.Router
	cache := route.NewCache(&router)
	for i := range 1000 {
		router.Subscribe(&route.Recipient{Session: uint64(i + 1)}, record.Subscription{Filter: "#", NoLocal: true}) // which is never shared
	}
	for i := range 300 { // each of these topics has a merged route of 1,001
		router.Subscribe(&route.Recipient{Session: uint64(5000 + i), Shard: 1}, record.Subscription{Filter: fmt.Sprint(i)})
	}
	first := cache.Match([]byte("0"))
	for i := range 300 {
		if r := cache.Match(fmt.Append(nil, i)); len(r.Shards[0].Targets) != 1000 || r.Shards[1].Targets[0].Session != uint64(5000+i) {
			t.Fatalf("topic %d goes to %+v", i, r.Shards[1])
		}
	}
	if cache.Match([]byte("0")) == first {
		t.Error("the cache has kept every route")
	}
}
