package api

import "time"

// Event is a line of the answer to GET /trace.
type Event struct {
	At time.Time `json:"at"`
	// Kind is connected, disconnected, refused, received, sent or dropped; or
	// started, lost and ended, which are about the trace itself.
	Kind      string   `json:"kind"`
	ClientID  string   `json:"client_id,omitempty"`
	Packet    string   `json:"packet,omitempty"`
	PacketID  uint16   `json:"packet_id,omitempty"`
	Topic     string   `json:"topic,omitempty"`
	QoS       *byte    `json:"qos,omitempty"`
	Retain    bool     `json:"retain,omitempty"`
	Duplicate bool     `json:"duplicate,omitempty"`
	Payload   *Payload `json:"payload,omitempty"`
	Detail    string   `json:"detail,omitempty"`
	// Node, in a cluster, is where it happened.
	Node string `json:"node,omitempty"`
}
