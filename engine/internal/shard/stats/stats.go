// Package stats has a broker's counters and gauges. Each shard owns a Sample, which it and
// its connections change with no synchronisation; a reader is given copies and adds them.
package stats

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
)

// Totals is a broker's counters and gauges. Each shard keeps its own, with no
// synchronisation, and they are summed when somebody asks.
type Totals struct {
	Connections     int64
	Online, Offline int64
	Subscriptions   int64

	Queued, QueuedBytes int64
	Inflight            int64
	QueueMemory         int64
	InputMemory         int64
	SessionMemory       int64

	Retained, RetainedBytes int64

	Accepted                 uint64
	Received, Delivered      uint64
	BytesReceived, BytesSent uint64
	Wills                    uint64
	Stalls, Throttles        uint64
	Evicted                  uint64
	Dropped                  drop.Counts
	Closed                   hangup.Counts
}

// Sample is the Totals and the figures that only monitoring asks for.
type Sample struct {
	Totals
	Traffic
	// Listeners is in the order of the broker's, and ends with the last that has had
	// a connection.
	Listeners []Listener
	// Stalled counts the connections whose input waits for the broker, or for their
	// own replies to be read.
	Stalled int64
	// Backlog is the cost of the deliveries on their way to the shards.
	Backlog int64
	// Stuck counts the shards that did not answer in time. Their share of the
	// figures is from their last answer.
	Stuck int64
}

// Traffic is counted for each read, write, publish or reply: never for a delivery.
type Traffic struct {
	// Sockets counts the connections that have finished a handshake, well or not,
	// and Connects the CONNECT packets.
	Sockets, Connects uint64
	// Packets and Replies count what was read after a CONNECT, and what was to be
	// written other than PUBLISH.
	Packets, Replies uint64
	PayloadReceived  uint64
	// PublishBytesSent counts whole PUBLISH packets.
	PublishBytesSent    uint64
	Expired             uint64
	SharedSubscriptions int64
	// Unannounced counts the broker's own messages that a shard was too far behind for.
	Unannounced uint64
	// EventsDropped counts the connects and disconnects that there was no room to queue.
	EventsDropped uint64
}

// Listener is one listener's share of Totals.Connections and Totals.Accepted.
type Listener struct {
	Connections int64
	Accepted    uint64
}

// Listener returns a listener's figures, until the next call.
func (s *Sample) Listener(index uint16) *Listener {
	if missing := int(index) + 1 - len(s.Listeners); missing > 0 {
		s.Listeners = append(s.Listeners, make([]Listener, missing)...)
	}
	return &s.Listeners[index]
}

// Add adds the figures of a shard, or the shared ones.
func (s *Totals) Add(part *Totals) {
	s.Connections += part.Connections
	s.Online += part.Online
	s.Offline += part.Offline
	s.Subscriptions += part.Subscriptions
	s.Queued += part.Queued
	s.QueuedBytes += part.QueuedBytes
	s.Inflight += part.Inflight
	s.QueueMemory += part.QueueMemory
	s.InputMemory += part.InputMemory
	s.SessionMemory += part.SessionMemory
	s.Retained += part.Retained
	s.RetainedBytes += part.RetainedBytes
	s.Accepted += part.Accepted
	s.Received += part.Received
	s.Delivered += part.Delivered
	s.BytesReceived += part.BytesReceived
	s.BytesSent += part.BytesSent
	s.Wills += part.Wills
	s.Stalls += part.Stalls
	s.Throttles += part.Throttles
	s.Evicted += part.Evicted
	AddCounts(s.Dropped[:], part.Dropped[:])
	AddCounts(s.Closed[:], part.Closed[:])
}

// Add adds the figures of a shard, or the shared ones.
func (s *Sample) Add(part *Sample) {
	s.Totals.Add(&part.Totals)
	s.Sockets += part.Sockets
	s.Connects += part.Connects
	s.Packets += part.Packets
	s.Replies += part.Replies
	s.PayloadReceived += part.PayloadReceived
	s.PublishBytesSent += part.PublishBytesSent
	s.Expired += part.Expired
	s.SharedSubscriptions += part.SharedSubscriptions
	s.Unannounced += part.Unannounced
	s.EventsDropped += part.EventsDropped
	s.Stalled += part.Stalled
	for i, l := range part.Listeners {
		sum := s.Listener(uint16(i))
		sum.Connections += l.Connections
		sum.Accepted += l.Accepted
	}
}

// AddCounts adds each count to the sum at its index.
func AddCounts(sum, counts []uint64) {
	for i, n := range counts {
		sum[i] += n
	}
}
