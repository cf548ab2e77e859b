package route_test

import (
	"slices"
	"testing"

	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
)

func TestALargeGroupFollowsWhoIsOnline(t *testing.T) {
	const share, size = "$share/g/t", 200
	var router route.Router
	members := make([]*route.Recipient, size)
	for i := range members {
		members[i] = &route.Recipient{Session: uint64(i + 1), Index: uint32(i), Persistent: i%2 == 0}
		router.Subscribe(members[i], record.Subscription{Filter: share})
	}
	group := router.Group(share)
	want := func(chosen ...uint32) {
		t.Helper()
		for _, strategy := range []route.Strategy{route.RoundRobin, route.LeastInflight} {
			var got []uint32
			for range size {
				got = append(got, group.Choose(strategy, 0).Recipient.Index)
			}
			if slices.Sort(got); !slices.Equal(slices.Compact(got), chosen) {
				t.Fatalf("the messages went to %v, want %v", got, chosen)
			}
		}
		if listed := slices.Collect(group.Online().Members()); group.HasOnline() && len(listed) != len(chosen) {
			t.Fatalf("%d members are listed as online, want %d", len(listed), len(chosen))
		}
	}
	var persistent []uint32
	for i := uint32(0); i < size; i += 2 {
		persistent = append(persistent, i)
	}
	want(persistent...)
	for _, i := range []int{7, 150} {
		members[i].Limit.Store(10)
		router.NoteOnline(share)
	}
	want(7, 150)
	members[7].Limit.Store(0)
	want(150)
	members[150].Limit.Store(0)
	want(persistent...)
}
