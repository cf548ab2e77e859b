package operator

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

const (
	// shownDisallowed is how many items of each kind an api.Disallowed has at most, and
	// shownHolders how many client ids an item.
	shownDisallowed = 300
	shownHolders    = 3
)

// disallowedTally counts messages by kind, topic and cause.
type disallowedTally struct {
	api.Disallowed
	// places has each item's index, and shown the number of items of each kind.
	places map[disallowedKey]int
	shown  map[string]int
}

type disallowedKey struct {
	kind string
	bodies.Disallowed
}

func (t *disallowedTally) add(kind string, d bodies.Disallowed, clientID string) {
	key := disallowedKey{kind, d}
	place, known := t.places[key]
	if !known {
		if t.shown[kind] == shownDisallowed {
			return
		}
		place = len(t.Items)
		t.places[key] = place
		t.shown[kind]++
		t.Items = append(t.Items, api.DisallowedItem{Kind: kind, Topic: d.Topic, Cause: d.Cause})
	}
	item := &t.Items[place]
	item.Count++
	if clientID != "" && len(item.ClientIDs) < shownHolders && !slices.Contains(item.ClientIDs, clientID) {
		item.ClientIDs = append(item.ClientIDs, clientID)
	}
}

// Disallowed finds the retained values, the messages in queues and windows and the
// wills that have a control character or a non-character in a string. With remove, it
// also removes them, tells no subscriber, and waits until that is durable. Without values,
// it leaves the retained values to another node.
func (o *Operator) Disallowed(remove, values bool) (_ api.Disallowed, err error) {
	t := &disallowedTally{places: make(map[disallowedKey]int), shown: make(map[string]int)}
	t.Items = []api.DisallowedItem{}
	if values { // they come first, since a subscription can put one in a window
		err = o.disallowedValues(t, remove)
	}
	if err == nil {
		err = o.EachSession(func(sess *shard.Session) int {
			disallowedWill(sess, t, remove)
			return o.disallowedMessages(sess, t, remove)
		}, visits.NoPause)
	}
	if err == nil && remove {
		err = o.Quiesce()
	}
	sortDisallowed(t.Items)
	return t.Disallowed, err
}

func sortDisallowed(items []api.DisallowedItem) {
	slices.SortFunc(items, func(a, b api.DisallowedItem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Cause, b.Cause))
	})
}

// AddDisallowed adds what another node has found.
func AddDisallowed(sum, other *api.Disallowed) {
	sum.Queued, sum.Retained, sum.Wills = sum.Queued+other.Queued, sum.Retained+other.Retained, sum.Wills+other.Wills
	for _, item := range other.Items {
		i := slices.IndexFunc(sum.Items, func(known api.DisallowedItem) bool {
			return known.Kind == item.Kind && known.Topic == item.Topic && known.Cause == item.Cause
		})
		if i < 0 {
			sum.Items = append(sum.Items, item)
			continue
		}
		known := &sum.Items[i]
		holders := slices.Concat(known.ClientIDs, item.ClientIDs)
		known.Count, known.ClientIDs = known.Count+item.Count, holders[:min(len(holders), shownHolders)]
	}
	sortDisallowed(sum.Items)
}

func (o *Operator) disallowedValues(t *disallowedTally, remove bool) error {
	if len(o.StoredDisallowed.Messages) == 0 {
		return nil
	}
	s := o.Shards[0]
	type numbered struct {
		Number uint64
		Topic  string
	}
	var batch []numbered
	return o.Values.Each(func(topic string, summary message.Summary) {
		if o.StoredDisallowed.Messages[summary.Number] != nil {
			batch = append(batch, numbered{Number: summary.Number, Topic: topic})
		}
	}, func() error {
		if len(batch) == 0 {
			return nil
		}
		return o.Call(s, func() {
			o.Values.Order.Lock()
			defer o.Values.Order.Unlock()
			for _, value := range batch {
				if o.Values.Number(value.Topic) != value.Number { // it has been replaced since
					continue
				}
				t.Retained++
				t.add(api.DisallowedRetained, *o.StoredDisallowed.Messages[value.Number], "")
				if remove {
					s.Env.Dropped[drop.Operator]++
					s.DeleteSilently([]byte(value.Topic))
				}
			}
			batch = batch[:0]
		})
	})
}

func disallowedWill(sess *shard.Session, t *disallowedTally, remove bool) {
	if sess.Will == nil {
		return
	}
	d, found := bodies.FindDisallowed(sess.Will.Topic, sess.Will.Properties)
	if !found {
		return
	}
	t.Wills++
	t.add(api.DisallowedWill, d, sess.ID)
	if remove {
		sess.Home.Env.Dropped[drop.Operator]++
		sess.Home.DiscardWill(sess)
	}
}

// disallowedMessages returns how many messages it has looked at.
func (o *Operator) disallowedMessages(sess *shard.Session, t *disallowedTally, remove bool) (work int) {
	s := sess.Home
	stored := s.Hub.StoredDisallowed.Messages
	if len(stored) == 0 {
		return 0
	}
	count := func(ref message.Ref) bool {
		work++
		d := stored[s.Table.At(ref.Slot).Number]
		if d != nil {
			t.Queued++
			t.add(api.DisallowedQueued, *d, sess.ID)
		}
		return d != nil
	}
	if remove {
		for _, id := range sess.State.Withdraw(drop.Operator, count) {
			o.Of(sess).Pubrel(id)
		}
		sess.Touch()
		return work
	}
	for flight := range sess.State.Window() {
		if !flight.Released {
			count(flight.Ref)
		}
	}
	for ref := range sess.State.Queue() {
		count(ref)
	}
	return work
}
