package codec

import "errors"

// ErrIncomplete means that more bytes are needed to decode a fixed header.
var ErrIncomplete = errors.New("incomplete fixed header")

// Error is a breach of the protocol. The values that this package returns are
// shared and must not be changed.
type Error struct {
	Reason Reason // the MQTT 5 code to answer with
	Cause  string // what was wrong, fit for a log or a Reason String
}

// Error returns the reason and the cause.
func (e *Error) Error() string { return e.Reason.String() + ": " + e.Cause }

// Framing and data types.
var (
	errPacketType    = &Error{MalformedPacket, "packet type is reserved in this protocol version"}
	errReservedFlags = &Error{MalformedPacket, "wrong reserved flags in the fixed header"}
	errVarintLong    = &Error{MalformedPacket, "variable byte integer is longer than four bytes"}
	errVarintPadded  = &Error{MalformedPacket, "variable byte integer is not in its shortest form"}
	errPingBody      = &Error{MalformedPacket, "PINGREQ or PINGRESP has a body"}
	errTruncated     = &Error{MalformedPacket, "a field runs past the end of the packet or its properties"}
	errTrailing      = &Error{MalformedPacket, "bytes follow the last field of the packet"}
	errUTF8          = &Error{MalformedPacket, "string is not well-formed UTF-8"}
	errNull          = &Error{MalformedPacket, "string contains U+0000"}
	errPacketID      = &Error{ProtocolError, "packet identifier is 0"}
	errReasonCode    = &Error{ProtocolError, "reason code is not defined for this packet type"}
)

// Properties.
var (
	errPropertyUnknown  = &Error{MalformedPacket, "unknown property identifier"}
	errPropertyPlace    = &Error{MalformedPacket, "property is not allowed in this packet"}
	errPropertyRepeated = &Error{ProtocolError, "property appears more than once"}
	errPropertyFlag     = &Error{ProtocolError, "property that must be 0 or 1 has another value"}
	errReceiveMaximum   = &Error{ProtocolError, "Receive Maximum is 0"}
	errMaximumSize      = &Error{ProtocolError, "Maximum Packet Size is 0"}
	errSubscriptionID   = &Error{ProtocolError, "Subscription Identifier is 0"}
	errTopicAlias       = &Error{TopicAliasInvalid, "Topic Alias is 0"}
	errResponseTopic    = &Error{ProtocolError, "Response Topic is empty or contains a wildcard"}
	errAuthData         = &Error{ProtocolError, "Authentication Data without an Authentication Method"}
	errAuthMethod       = &Error{ProtocolError, "AUTH has no Authentication Method"}
)

// CONNECT and CONNACK.
var (
	errProtocolName   = &Error{MalformedPacket, "protocol name is neither MQTT nor MQIsdp"}
	errProtocolLevel  = &Error{UnsupportedProtocolVersion, "protocol level is not 3 (MQIsdp), 4 or 5 (MQTT)"}
	errConnectFlags   = &Error{MalformedPacket, "reserved CONNECT flag is set"}
	errWillQoS        = &Error{MalformedPacket, "will QoS is 3"}
	errWillFlags      = &Error{MalformedPacket, "will QoS or will retain is set without a will"}
	errPasswordAlone  = &Error{MalformedPacket, "password without a user name needs MQTT 5"}
	errConnackFlags   = &Error{MalformedPacket, "reserved CONNACK flag is set"}
	errSessionPresent = &Error{ProtocolError, "Session Present is set on a refusal"}
)

// PUBLISH and topic names.
var (
	errPublishQoS    = &Error{MalformedPacket, "PUBLISH QoS is 3"}
	errDupAtQoS0     = &Error{ProtocolError, "DUP is set on a QoS 0 PUBLISH"}
	errNoTopic       = &Error{ProtocolError, "PUBLISH has neither a topic name nor a Topic Alias"}
	errTopicEmpty    = &Error{TopicNameInvalid, "topic name is empty"}
	errTopicLong     = &Error{TopicNameInvalid, "topic name is longer than 65,535 bytes"}
	errTopicWildcard = &Error{TopicNameInvalid, "topic name contains the wildcard + or #"}
)

// Subscriptions and topic filters.
var (
	errNoFilters       = &Error{ProtocolError, "SUBSCRIBE or UNSUBSCRIBE has no topic filter"}
	errNoReasons       = &Error{ProtocolError, "SUBACK or UNSUBACK has no reason code"}
	errOptionsReserved = &Error{MalformedPacket, "reserved subscription option is set"}
	errOptionsQoS      = &Error{ProtocolError, "subscription QoS is 3"}
	errRetainHandling  = &Error{ProtocolError, "Retain Handling is 3"}
	errSharedNoLocal   = &Error{ProtocolError, "No Local is set on a shared subscription"}
	errFilterEmpty     = &Error{TopicFilterInvalid, "topic filter is empty"}
	errFilterLong      = &Error{TopicFilterInvalid, "topic filter is longer than 65,535 bytes"}
	errFilterText      = &Error{TopicFilterInvalid, "topic filter is not well-formed UTF-8 or contains U+0000"}
	errFilterPlus      = &Error{TopicFilterInvalid, "+ must be a whole level of the topic filter"}
	errFilterHash      = &Error{TopicFilterInvalid, "# must be the whole last level of the topic filter"}
	errShareSyntax     = &Error{TopicFilterInvalid, "shared subscription is not of the form $share/NAME/FILTER"}
	errShareName       = &Error{TopicFilterInvalid, "share name contains the wildcard + or #"}
)
