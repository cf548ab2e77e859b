package conn

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// maxSharedFilter bounds what the log repeats with each message of a group.
const maxSharedFilter = 1024

// checkFilter makes a filter that breaks the syntax a protocol error.
func checkFilter(filter []byte) error {
	var invalid *codec.Error
	if errors.As(codec.CheckFilter(filter), &invalid) {
		return protocolError(codec.ProtocolError, invalid.Cause)
	}
	return nil
}

func (c *Conn) handleSubscribe(header codec.Header, body []byte) error {
	var packet codec.Subscribe
	if err := packet.Decode(header, body, c.wire.Version); err != nil {
		return err
	}
	count, most := 0, c.mostFilters()
	for sub := range packet.Subscriptions.All() {
		count++
		if count > most {
			return c.tooManyFilters(header.Type)
		}
		if err := checkFilter(sub.Filter); err != nil {
			return err
		}
	}
	id, _ := packet.Properties.Uint(codec.SubscriptionIdentifier)
	suback := codec.Suback{Type: codec.SUBACK, ID: packet.ID}
	var problem string
	for sub := range packet.Subscriptions.All() {
		reason, cause := c.addSubscription(sub, id)
		suback.Reasons = append(suback.Reasons, byte(reason))
		if reason.Failed() {
			problem = cause
			c.set.Hub.Logger.RefusedSubscription(c.session.ID, sub.Filter, cause)
		}
	}
	c.set.bulk.took(count, c.outputTicket)
	if problem != "" && c.wire.Version == codec.V31 { // whose SUBACK cannot refuse
		return protocolError(codec.QuotaExceeded, problem)
	}
	c.hold(c.outputTicket)
	c.holdMessages() // so that retained values follow the SUBACK
	c.suback(&suback, problem)
	return nil
}

// addSubscription returns the subscription's reason code, and the cause of a
// refusal.
func (c *Conn) addSubscription(asked codec.Subscription, id uint32) (codec.Reason, string) {
	s, sess := c.set, c.session
	var valid bool
	asked.Filter, valid = c.mountFilter(asked.Filter)
	if !valid {
		return codec.TopicFilterInvalid, "the filter is not valid behind listener.mount_point"
	}
	group, rest := codec.SplitShared(asked.Filter)
	if group == nil {
		rest = asked.Filter
	}
	if bytes.Count(rest, []byte{'/'}) >= s.Config.MaxTopicLevels {
		return codec.TopicFilterInvalid, fmt.Sprintf("the filter has more levels than limits.max_topic_levels, %d", s.Config.MaxTopicLevels)
	}
	if cause := checkFilterCharacters(asked.Filter); cause != "" {
		return codec.TopicFilterInvalid, cause
	}
	if !sess.Policy.CanSubscribe(asked.Filter) {
		return codec.NotAuthorized, "the access rules do not let the client subscribe to this filter"
	}
	if group != nil && len(asked.Filter) > maxSharedFilter {
		return codec.TopicFilterInvalid, fmt.Sprintf("a shared subscription's filter may have %d bytes", maxSharedFilter)
	}
	// A bridge gets neither its own messages back nor their RETAIN flags cleared.
	sub := record.Subscription{
		Filter:  string(asked.Filter),
		Grant:   message.NewOptions(asked.QoS, asked.RetainAsPublished || c.bridge, id),
		NoLocal: asked.NoLocal || c.bridge && group == nil,
	}
	ticket, noRoom := s.Subscribe(sess, sub, asked.RetainHandling)
	if noRoom != "" {
		return codec.QuotaExceeded, noRoom
	}
	c.Await(ticket)
	return codec.Reason(asked.QoS), ""
}

func (c *Conn) handleUnsubscribe(header codec.Header, body []byte) error {
	var packet codec.Unsubscribe
	if err := packet.Decode(header, body, c.wire.Version); err != nil {
		return err
	}
	count, most := 0, c.mostFilters()
	for filter := range packet.Filters.All() {
		count++
		if count > most {
			return c.tooManyFilters(header.Type)
		}
		if err := checkFilter(filter); err != nil {
			return err
		}
	}
	s, sess := c.set, c.session
	unsuback := codec.Suback{Type: codec.UNSUBACK, ID: packet.ID}
	for asked := range packet.Filters.All() {
		whole, _ := c.mountFilter(asked) // nobody is subscribed to one that is not valid
		reason := codec.NoSubscriptionExisted
		if ticket, existed := s.Unsubscribe(sess, string(whole)); existed {
			reason = codec.Success
			c.hold(ticket)
		}
		unsuback.Reasons = append(unsuback.Reasons, byte(reason))
	}
	s.bulk.took(count, c.lastHold())
	c.suback(&unsuback, "")
	return nil
}

func (c *Conn) suback(suback *codec.Suback, problem string) {
	if !c.problemInfo {
		problem = ""
	}
	if !c.replyExplained(problem, func(dst []byte, properties codec.Properties) []byte {
		suback.Properties = properties
		return suback.Append(dst, c.wire.Version)
	}) {
		c.Close(hangup.ClientMaxPacketSize, fmt.Sprintf("the %v would be beyond the client's Maximum Packet Size", suback.Type))
	} else if c.session.State.Durable() {
		c.stallForLog()
	}
}

// checkFilterCharacters returns why nobody may subscribe to a filter, or "".
func checkFilterCharacters(filter []byte) (cause string) {
	if refused, ok := errors.AsType[*codec.Error](codec.CheckCharacters("the filter", filter, codec.TopicFilterInvalid)); ok {
		return refused.Cause
	}
	return ""
}
