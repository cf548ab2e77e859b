package route

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// allocatedBy returns the bytes that f allocates. A test that uses it is not parallel.
func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAbsentSessionsAreNotInARouteThatIsMadeAgain(t *testing.T) {
	const fleet = 5000
	var router Router
	cache, topic := NewCache(&router), []byte("all/news")
	subs := []record.Subscription{{Filter: "all/#", Grant: 1}, {Filter: "all/+"}, {Filter: "other"}}
	sessions := make([]*Recipient, fleet+1)
	for i := range sessions {
		sessions[i] = &Recipient{Session: uint64(i + 1), Queueing: Streamed}
		for _, sub := range subs {
			router.Subscribe(sessions[i], sub)
		}
	}
	for _, to := range sessions[:fleet] {
		router.Leave(to, subs)
	}
	var r *Route
	bytes := allocatedBy(func() {
		router.Subscribe(sessions[fleet], subs[0])
		r = cache.Present(topic)
	})
	if r.targets != 1 || r.Absent != fleet || len(r.cohorts) != 1 || !r.Streamed || bytes > fleet {
		t.Errorf("%d bytes went into the route %+v", bytes, r)
	}
	for i := range keptMisses + 3 {
		r.Miss(fmt.Append(nil, "all/", i), int64(i))
		r.Miss(fmt.Append(nil, "all/", i), int64(i))
	}
	missed := router.TakeMissed(sessions[7])
	if len(missed) != keptMisses+1 || missed[0].Count != 6 || missed[0].Topic != nil || string(missed[1].Topic) != "all/3" || missed[1].Count != 2 || missed[1].At != 3 {
		t.Errorf("a session has missed %+v", missed)
	}
}

func TestOnlyThoseWhoMayReadATopicAreLookedAt(t *testing.T) {
	const fleet = 2000
	file, err := acl.Parse("acl", []byte("pattern read dev/%c/#\npattern deny dev/%c/key"))
	if err != nil {
		t.Fatal(err)
	}
	role := new(acl.Sets).Of([]acl.Rule{{Access: "read", Filter: "dev/%u/#"}, {Access: "deny", Filter: "dev/+/key"}}, false)
	for name, policyOf := range map[string]func(user, clientID string) *acl.Policy{"file": file.For, "role": role.For} {
		var router Router
		cache := NewCache(&router)
		for i := range fleet {
			id := fmt.Sprint(i)
			router.Subscribe(&Recipient{Session: uint64(i + 1), Policy: policyOf(id, id)}, record.Subscription{Filter: "dev/#"})
		}
		for topic, readers := range map[string]int{"dev/1/cmd": 1, "dev/1500/cmd": 1, "dev/1500/key": 0, "dev/nobody": 0} {
			r, looked := cache.Match([]byte(topic)), 0
			for _, f := range cache.matches {
				looked += len(f.subscribers.list)
			}
			if r.targets != readers || r.Denied != fleet-readers || looked > fewGuards+1 {
				t.Errorf("%s: %s has %d readers and %d denials, after a look at %d", name, topic, r.targets, r.Denied, looked)
			}
		}
	}
}

func TestASessionsOwnFiltersShareARoute(t *testing.T) {
	var router Router
	cache, one, other := NewCache(&router), &Recipient{Session: 1}, &Recipient{Session: 2}
	for _, filter := range []string{"a", "b/+", "c"} {
		router.Subscribe(one, record.Subscription{Filter: filter})
	}
	router.Subscribe(other, record.Subscription{Filter: "c"})
	if a := cache.Match([]byte("a")); a.targets != 1 || a != cache.Match([]byte("b/1")) || cache.Match([]byte("c")).targets != 2 {
		t.Errorf("the route of a, %+v, is not that of b/1, or is that of c", a)
	}
	for _, filter := range []string{"a", "b/+", "c"} {
		router.Unsubscribe(one, filter)
	}
	router.Unsubscribe(other, "c")
	if router.solos != [recentSolos]*filter{} {
		t.Error("the router keeps a session alive that has no subscription")
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestASubscriptionTakesLittleMemory(t *testing.T) {
	const subscriptions = 20_000
	for each, most := range map[int]int{1: 160, 100: 48} {
		router, sessions := new(Router), make([]Recipient, subscriptions/each)
		before := liveBytes()
		for i := range subscriptions {
			sessions[i/each].Session = uint64(i/each + 1)
			router.Subscribe(&sessions[i/each], record.Subscription{Filter: fmt.Sprintf("fleet/%04d/command", i)})
		}
		bytes := (liveBytes() - before) / subscriptions
		t.Logf("with %d for each session, one takes %d bytes", each, bytes)
		if bytes > most {
			t.Errorf("that is over %d", most)
		}
		runtime.KeepAlive(router)
	}
}

// BenchmarkGrowthSubscriptions matches topics that overflow the cache, in runs as publishers send them.
func BenchmarkGrowthSubscriptions(b *testing.B) {
	const sessions, run = 1000, 32
	forms := [...]string{"fleet/%04d/%08d/telemetry", "fleet/+/%08[2]d/telemetry", "fleet/%04d/%08d/+", "fleet/%04d/%08d/#"}
	for _, each := range []int{100, 1000} {
		b.Run(fmt.Sprint(sessions*each), func(b *testing.B) {
			router, topics := new(Router), make([]byte, 0, sessions*each*32)
			for session := range sessions {
				to := &Recipient{Session: uint64(session + 1)}
				for device := session * each; device < (session+1)*each; device++ {
					router.Subscribe(to, record.Subscription{Filter: fmt.Sprintf(forms[device%len(forms)], session, device)})
					topics = fmt.Appendf(topics, forms[0], session, device)
				}
			}
			cache, size := NewCache(router), len(topics)/(sessions*each)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				device := i/run%sessions*each + (i/run/sessions*run+i%run)%each
				if !cache.Present(topics[device*size:][:size]).Simple {
					b.Fatal("a topic has no subscriber")
				}
			}
		})
	}
}
