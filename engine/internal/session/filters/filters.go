// Package filters is one session's subscriptions, by filter. A Set belongs to its session.
package filters

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/record"
)

// fewSubscriptions is the most that are searched one by one. Most sessions have no
// more, and a map would be a tenth of all their memory.
const fewSubscriptions = 8

// Set is a session's, in no order. No filter is empty.
type Set struct {
	// only is a device's usual one subscription. It is zero if there is none, or if several is set.
	only    [1]record.Subscription
	several *several
}

// several has the subscriptions of a set once there has been more than one.
type several struct {
	list  []record.Subscription
	bytes int
	// places has each filter's index in list, once there have been more than a few.
	places map[string]int32
}

// List returns the subscriptions, only to be read, and only until the set changes.
func (all *Set) List() []record.Subscription {
	if all.several != nil {
		return all.several.list
	}
	return all.only[:min(1, len(all.only[0].Filter))]
}

// Bytes sums the lengths of the filters.
func (all *Set) Bytes() int {
	if all.several != nil {
		return all.several.bytes
	}
	return len(all.only[0].Filter)
}

// Find returns the index of a filter's subscription in List.
func (all *Set) Find(filter string) (place int, ok bool) {
	if all.several != nil && all.several.places != nil {
		place, ok := all.several.places[filter]
		return int(place), ok
	}
	place = slices.IndexFunc(all.List(), func(sub record.Subscription) bool { return sub.Filter == filter })
	return place, place >= 0
}

// Put adds or replaces a subscription.
func (all *Set) Put(sub record.Subscription) {
	switch place, ok := all.Find(sub.Filter); {
	case ok:
		all.List()[place] = sub
	case all.several != nil:
		all.several.add(sub)
	case all.only[0].Filter == "":
		all.only[0] = sub
	default:
		*all = Set{several: &several{list: []record.Subscription{all.only[0], sub}, bytes: all.Bytes() + len(sub.Filter)}}
	}
}

func (s *several) add(sub record.Subscription) {
	s.list, s.bytes = append(s.list, sub), s.bytes+len(sub.Filter)
	if s.places != nil {
		s.places[sub.Filter] = int32(len(s.list) - 1)
	} else if len(s.list) > fewSubscriptions {
		s.places = make(map[string]int32)
		for place, sub := range s.list {
			s.places[sub.Filter] = int32(place)
		}
	}
}

// Remove reports whether there was a subscription to the filter.
func (all *Set) Remove(filter string) bool {
	place, ok := all.Find(filter)
	if !ok {
		return false
	}
	s, last := all.several, len(all.List())-1
	if last == 0 {
		*all = Set{}
		return true
	}
	s.list[place] = s.list[last]
	if s.places != nil {
		s.places[s.list[place].Filter] = int32(place)
		delete(s.places, filter)
	}
	s.list, s.bytes = slices.Delete(s.list, last, last+1), s.bytes-len(filter)
	return true
}
