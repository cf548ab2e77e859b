package bridge

import (
	"math"
	"slices"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/acl"
	"github.com/weirmq/weir/index"
)

const retainedIfNew = 1

// A Rule forwards LocalPrefix+Filter here as RemotePrefix+Filter there.
type Rule struct {
	Filter, LocalPrefix, RemotePrefix string
	In, Out                           bool
	QoS                               byte
}

// Rules are tried in order.
type Rules []Rule

// A mapping is a rule in one direction.
type mapping struct {
	filter, from, to string
	qos              byte
}

type mappings []mapping

func (rules Rules) inward() (all mappings) {
	for _, r := range rules {
		if r.In {
			all = append(all, mapping{r.RemotePrefix + r.Filter, r.RemotePrefix, r.LocalPrefix, r.QoS})
		}
	}
	return all
}

func (rules Rules) outward() (all mappings) {
	for _, r := range rules {
		if r.Out {
			all = append(all, mapping{r.LocalPrefix + r.Filter, r.LocalPrefix, r.RemotePrefix, r.QoS})
		}
	}
	return all
}

// translate appends to dst the name that a topic has on the other side, if it has one.
func (all mappings) translate(dst, topic []byte) ([]byte, bool) {
	for _, m := range all {
		if !index.Match(m.filter, topic) {
			continue
		}
		if len(topic) < len(m.from) { // "a/#" also matches "a"
			dst = append(dst, strings.TrimSuffix(m.to, "/")...)
		} else {
			dst = append(append(dst, m.to...), topic[len(m.from):]...)
		}
		return dst, len(dst) > 0 && len(dst) <= math.MaxUint16
	}
	return dst, false
}

// divide parts incoming mappings into those that no outgoing message matches, and the rest.
func (all mappings) divide(rules Rules) (apart, overlapping mappings) {
	for _, in := range all {
		if slices.ContainsFunc(rules, func(r Rule) bool { return r.Out && acl.Overlaps(in.filter, r.RemotePrefix+r.Filter) }) {
			overlapping = append(overlapping, in)
		} else {
			apart = append(apart, in)
		}
	}
	return apart, overlapping
}

// rivals returns two different filters that match one topic, if there are such.
func (all mappings) rivals() []string {
	for i, a := range all {
		for _, b := range all[:i] {
			if a.filter != b.filter && acl.Overlaps(a.filter, b.filter) {
				return []string{b.filter, a.filter}
			}
		}
	}
	return nil
}

// subscriptions returns one for each filter. None brings the bridge's own messages back.
func (all mappings) subscriptions() (list []codec.Subscription) {
	for _, m := range all {
		if i := slices.IndexFunc(list, func(s codec.Subscription) bool { return string(s.Filter) == m.filter }); i >= 0 {
			list[i].QoS = max(list[i].QoS, m.qos)
		} else {
			list = append(list, codec.Subscription{Filter: []byte(m.filter), QoS: m.qos, NoLocal: true, RetainAsPublished: true, RetainHandling: retainedIfNew})
		}
	}
	return list
}

// appendSubscribe appends a SUBSCRIBE, unless there is no mapping.
func (all mappings) appendSubscribe(dst []byte, version codec.Version, id uint16) []byte {
	request := codec.Subscribe{ID: id}
	for _, s := range all.subscriptions() {
		if version != codec.V5 {
			s = codec.Subscription{Filter: s.Filter, QoS: s.QoS}
		}
		request.Subscriptions = request.Subscriptions.Append(s)
	}
	if len(all) == 0 {
		return dst
	}
	return request.Append(dst, version)
}

// appendUnsubscribe appends an UNSUBSCRIBE for those of the filters that no mapping has, if any.
func (all mappings) appendUnsubscribe(dst []byte, version codec.Version, filters []string) []byte {
	request := codec.Unsubscribe{ID: unsubscribeID}
	for _, filter := range filters {
		if !slices.ContainsFunc(all, func(m mapping) bool { return m.filter == filter }) {
			request.Filters = request.Filters.Append([]byte(filter))
		}
	}
	if len(request.Filters) == 0 {
		return dst
	}
	return request.Append(dst, version)
}
