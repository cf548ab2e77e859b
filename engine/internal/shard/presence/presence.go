// Package presence has the events that tell of connections, and their forms as a message and in the log.
//
// A connection whose connect has been queued has a mark in the log. The mark is written in the commit
// of that event and removed in the commit of its disconnect, so the marks that a start finds are the
// disconnects that a crash has left owing. Events are values, which belong to whoever holds them.
package presence

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
)

// A client id may hold anything, "/" and "#" too, so it is only in the payload.
const (
	connectedTopic    = "$SYS/broker/events/connected"
	disconnectedTopic = "$SYS/broker/events/disconnected"
)

// crash is the reason of a disconnect that a later run of the broker tells of.
const crash = "crash"

// State is what subscribers have been told of a connection.
type State uint8

const (
	// Untold is a connection of which nobody has heard.
	Untold State = iota
	// Glimpsed is one whose connect had no room, and went only along the Fleeting route.
	Glimpsed
	// Marked is one whose connect has been queued, so that its disconnect is owed.
	Marked
	// Ended is one whose disconnect has been dealt with.
	Ended
)

// Event is the start or the end of a connection.
type Event struct {
	Time     time.Time `json:"time"`
	ClientID string    `json:"client_id"`
	User     string    `json:"user"`
	Remote   string    `json:"remote"`
	Protocol string    `json:"protocol"`
	// Reason is empty for a connect.
	Reason string `json:"reason,omitempty"`
}

// Owed is a disconnect that has yet to be published.
type Owed struct {
	Event
	State State
}

// Message returns the event as it is published.
func (e *Event) Message() *message.Message {
	topic := connectedTopic
	if e.Reason != "" {
		topic = disconnectedTopic
	}
	payload, _ := json.Marshal(e) // only a year past 9999 fails
	m := message.New([]byte(topic), nil, payload)
	m.QoS = 1
	return m
}

// Mark returns the record that marks a client id with the payload of its connect, or with none
// removes the mark.
func Mark(clientID string, payload []byte) record.Objects {
	return record.Objects{{Kind: record.ConnectionObject, Name: clientID, Value: payload}}
}

// AfterCrash returns the disconnect that a mark stands for.
func AfterCrash(mark record.Object, now time.Time) Owed {
	var e Event
	_ = json.Unmarshal(mark.Value, &e) // whatever it holds, the disconnect is owed
	e.Time, e.ClientID, e.Reason = now, mark.Name, crash
	return Owed{e, Marked}
}

// Fleeting returns the part of a route to which nothing is promised while it is away: subscriptions at
// QoS 0, and sessions that the log does not queue for. Without a disk there is no telling the latter.
func Fleeting(r *route.Route, onDisk bool) *route.Route {
	part := new(route.Route)
	for _, on := range r.Shards {
		on.Targets = slices.DeleteFunc(slices.Clone(on.Targets), func(t message.Target) bool {
			return t.Options.QoS() > 0 && (t.Options.IsStored() || !onDisk)
		})
		if len(on.Targets) > 0 {
			part.Shards = append(part.Shards, on)
		}
	}
	for _, group := range r.Groups {
		if group.Volatile && onDisk {
			part.Groups = append(part.Groups, group)
		}
	}
	return part
}
