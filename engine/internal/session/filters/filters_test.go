package filters

import (
	"maps"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/weirmq/weir/engine/internal/durable/record"
)

func TestSubscriptionsAgreeWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all Set
		model := make(map[string]bool)
		most := rapid.IntRange(0, 3*fewSubscriptions).Draw(t, "most")
		for range 100 {
			filter := strconv.Itoa(rapid.IntRange(0, most).Draw(t, "filter"))
			if _, has := model[filter]; rapid.IntRange(0, 2).Draw(t, "step") > 0 {
				model[filter] = !model[filter]
				all.Put(record.Subscription{Filter: filter, NoLocal: model[filter]})
			} else if delete(model, filter); all.Remove(filter) != has {
				t.Fatalf("removing %s did not say %t", filter, has)
			}
			got, bytes := make(map[string]bool), 0
			for _, sub := range all.List() {
				got[sub.Filter], bytes = sub.NoLocal, bytes+len(sub.Filter)
			}
			if len(all.List()) != len(model) || !maps.Equal(got, model) || all.Bytes() != bytes {
				t.Fatalf("got %v, want %v", all.List(), model)
			}
		}
	})
}
