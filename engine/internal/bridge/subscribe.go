package bridge

import (
	"context"
	"math"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/view"
)

// The packet ids of requests are those that a session's messages come to last.
const (
	subscribeID = math.MaxUint16 - iota
	unsubscribeID
	lateSubscribeID
)

// subscribe makes the bridge's subscriptions at the remote. Those that outgoing messages
// match wait for the backlog, or the remote would answer with retained values which
// that is about to replace; it returns the function that makes those.
func (r *relay) subscribe() (later func(context.Context)) {
	all := r.Rules.inward()
	prompt, late := all, mappings(nil)
	backlog, _ := r.backlog()
	if backlog > 0 {
		prompt, late = all.divide(r.Rules)
	}
	r.requests = make(map[uint16]mappings)
	for id, request := range map[uint16]mappings{subscribeID: prompt, lateSubscribeID: late} {
		if len(request) > 0 {
			r.requests[id] = request
		}
	}
	version, through := r.remote.version, r.out.Load()+uint64(backlog)
	_ = r.remote.write(all.appendUnsubscribe(prompt.appendSubscribe(nil, version, subscribeID), version, r.obsolete)) // the pumps find a failure too
	return func(ctx context.Context) {
		if len(late) > 0 && await(ctx, func() bool {
			sent := r.out.Load()
			left, inflight := r.backlog()
			return left == 0 || sent >= through+uint64(inflight)
		}) {
			_ = r.remote.write(late.appendSubscribe(nil, version, lateSubscribeID))
		}
	}
}

// backlog returns the number of messages that the remote has yet to take.
func (b *bridge) backlog() (all, inflight int) {
	summary, _ := b.Hub.Summary(b.id()) // no session has none
	return summary.QueuedMessages + summary.Inflight, summary.Inflight
}

// checkSuback reports the filters that the remote refuses. The rest of the bridge goes on.
func (r *relay) checkSuback(header codec.Header, body []byte) error {
	var suback codec.Suback
	if err := suback.Decode(header, body, r.remote.version); err != nil {
		return r.remote.broke(err)
	}
	for i, s := range r.requests[suback.ID].subscriptions() {
		if i >= len(suback.Reasons) || codec.Reason(suback.Reasons[i]).Failed() {
			r.refused = append(r.refused, string(s.Filter))
			r.Logger.Warn("the remote refuses a subscription of the bridge", "filter", string(s.Filter))
		}
	}
	delete(r.requests, suback.ID)
	r.subscribed = len(r.requests)+len(r.refused) == 0
	r.update(func(s *view.Bridge) { s.RefusedFilters = r.refused })
	return nil
}
