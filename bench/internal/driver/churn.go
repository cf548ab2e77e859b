//go:build linux

package driver

import (
	"context"
	"fmt"
	"time"

	"github.com/weirmq/weir/codec"
)

const (
	// swapInterval is how often a member of the crowd swaps its filter for a
	// new one. A swap is two changes, so there are 1,000 a second.
	swapInterval = 2 * time.Millisecond
	// mostUnanswered makes a broker that cannot keep up show in the rate of changes.
	mostUnanswered = 1000
)

// churn is the changes that the crowd makes to its subscriptions.
type churn struct {
	due                         time.Duration
	swaps, answered, unanswered int
}

// wildcard is steady traffic with churn beside it.
func (r *run) wildcard(ctx context.Context) (Result, error) {
	if err := r.connect(ctx, r.connections, r.Stall); err != nil {
		return Result{}, err
	}
	r.churn.due, r.sideline = r.now(), r.swap
	if err := r.warmUp(ctx); err != nil {
		return Result{}, err
	}
	before := r.churn.answered
	result, err := r.measure(func() error { return r.traffic(ctx, r.Duration) })
	if err != nil {
		return Result{}, err
	}
	result.Changes = r.churn.answered - before
	return result, r.until(ctx, "a SUBACK or UNSUBACK", r.Stall, func(time.Duration) (bool, error) {
		return r.churn.unanswered == 0, nil
	})
}

// swap makes the swaps that are due. It never holds up the end of the traffic.
func (r *run) swap(now time.Duration) (done bool, err error) {
	for ch, crowd := &r.churn, r.crowd(); ch.due <= now && ch.unanswered < mostUnanswered; ch.due += swapInterval {
		c, id := &crowd[ch.swaps%len(crowd)], uint16(ch.swaps%mostUnanswered*2+1)
		unsubscribe := codec.Unsubscribe{ID: id + 1, Filters: codec.Filters(nil).Append([]byte(c.filters[0]))}
		c.filters[0] = r.Workload.ChurnFilter(len(crowd) + ch.swaps)
		r.output = unsubscribe.Append(r.appendSubscribe(r.output[:0], id, c.filters[0]), codec.V5)
		ch.swaps++
		ch.unanswered += 2
		if err := c.write(r.output); err != nil {
			return true, r.drop(c, err)
		}
	}
	return true, nil
}

// onChanged handles the answer to a change. That is not progress, or churn would hide a stall of the traffic.
func (r *run) onChanged(header codec.Header, body []byte) error {
	granted := r.Workload.QoS
	if header.Type == codec.UNSUBACK {
		granted = int(codec.Success)
	}
	if err := checkSuback(header, body, 1, granted); err != nil {
		return fmt.Errorf("%v during churn: %w", header.Type, err)
	}
	r.churn.unanswered--
	r.churn.answered++
	return nil
}
