package backend

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/replies"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// Compose returns the message for a publication that only a lack of room can refuse. An error begins
// with the field that is wrong. expiry, which is 0 for none, stands for the publication's own.
func Compose(p *api.Publication, expiry time.Duration, hub *shard.Hub) (*message.Message, error) {
	config := hub.Settings.Load()
	if err := checkTopic("topic", p.Topic, config); err != nil {
		if topic := []byte(p.Topic); codec.CheckTopic(topic) == nil { // a client could have sent it, and been refused
			countRefusal(hub, topic, cmp.Or(config.CheckTopic(topic), refusal.CheckCharacters(topic, nil)))
		}
		return nil, err
	}
	switch {
	case p.QoS > 2:
		return nil, fmt.Errorf("qos: %d is not 0, 1 or 2", p.QoS)
	case p.Text != "" && len(p.Base64) > 0:
		return nil, errors.New("base64: give the payload as text or as base64, not both")
	}
	properties, err := propertiesOf(p)
	if err != nil {
		return nil, err
	}
	packet := codec.Publish{Topic: []byte(p.Topic), Properties: properties, Payload: either(p.Text, p.Base64), QoS: p.QoS}
	seconds := uint32(min((expiry-1)/time.Second+1, math.MaxUint32))
	if expiry > 0 {
		packet.Properties = properties.AppendUint(codec.MessageExpiryInterval, seconds)
	}
	if limit := config.MaxPacket; len(packet.Payload)+len(properties) > limit || packet.Size(codec.V5) > limit {
		return nil, fmt.Errorf("the message is beyond limits.max_packet_size, %d", limit)
	}
	m := message.New(packet.Topic, properties, packet.Payload)
	m.QoS, m.Retain = p.QoS, p.Retain
	if expiry > 0 {
		m.SetExpiry(seconds, config.Clock.Now())
	}
	return m, nil
}

func either(text string, raw []byte) []byte {
	if text != "" {
		return []byte(text)
	}
	return raw
}

func checkName(field, topic string) error {
	if err := codec.CheckTopic([]byte(topic)); err != nil {
		return fmt.Errorf("%s: %.200q is not valid: %w", field, topic, err)
	}
	if err := codec.CheckMessageCharacters([]byte(topic), nil); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// checkTopic refuses a topic to which nobody may publish.
func checkTopic(field, topic string, config *tuning.Config) error {
	if err := checkName(field, topic); err != nil {
		return err
	}
	if refused := config.CheckTopic([]byte(topic)); refused != nil && !replies.IsPrivate([]byte(topic)) {
		return fmt.Errorf("%s: %s", field, refused.Detail)
	}
	return nil
}

func checkLength(field string, bytes int) error {
	if bytes > math.MaxUint16 {
		return fmt.Errorf("%s: it has %d bytes, and may have %d", field, bytes, math.MaxUint16)
	}
	return nil
}

func checkText(field, text string) error {
	if bad, ok := errors.AsType[*codec.Error](codec.CheckCharacters("it", []byte(text), codec.ImplementationSpecificError)); ok {
		return fmt.Errorf("%s: %s", field, bad.Cause)
	}
	return checkLength(field, len(text))
}

func propertiesOf(p *api.Publication) (properties codec.Properties, err error) {
	if p.Correlation != "" && len(p.CorrelationBase64) > 0 {
		return nil, errors.New("correlation_base64: give that or correlation, not both")
	}
	correlation := either(p.Correlation, p.CorrelationBase64)
	err = cmp.Or(checkText("content_type", p.ContentType), checkLength("correlation", len(correlation)))
	if err == nil && p.ResponseTopic != "" {
		err = checkName("response_topic", p.ResponseTopic)
	}
	if err != nil {
		return nil, err
	}
	if p.ContentType != "" {
		properties = properties.AppendBytes(codec.ContentType, []byte(p.ContentType))
	}
	if p.ResponseTopic != "" {
		properties = properties.AppendBytes(codec.ResponseTopic, []byte(p.ResponseTopic))
	}
	if len(correlation) > 0 {
		properties = properties.AppendBytes(codec.CorrelationData, correlation)
	}
	for i, property := range p.UserProperties {
		if err := cmp.Or(checkText("name", property.Name), checkText("value", property.Value)); err != nil {
			return nil, fmt.Errorf("user_properties[%d].%w", i, err)
		}
		properties = properties.AppendUser([]byte(property.Name), []byte(property.Value))
	}
	return properties, nil
}

// countRefusal counts and logs a message of the broker's own that was refused before it reached a shard.
func countRefusal(hub *shard.Hub, topic []byte, r *refusal.Rejection) {
	s := hub.Shards[0]
	s.Post(func() { s.Env.Dropped[r.Reason]++ })
	hub.LogRefusal("", topic, r)
}
