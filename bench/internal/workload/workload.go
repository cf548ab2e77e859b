// Package workload describes the traffic that the driver generates.
package workload

import (
	"fmt"
	"strconv"
)

// Shape says which subscribers receive a publisher's messages.
type Shape string

const (
	// Fanout has one topic: every subscriber receives every message.
	Fanout Shape = "fanout"
	// Pairs has a topic for each publisher, with one subscriber on it.
	Pairs Shape = "pairs"
	// Mesh has a topic for each publisher, and every subscriber on all of them.
	Mesh Shape = "mesh"
	// Shared has a topic for each publisher and one shared group over them all.
	Shared Shape = "shared"
)

// Scenario is the course of a run.
type Scenario string

const (
	// Steady keeps traffic flowing for a time.
	Steady Scenario = ""
	// Backlog queues Messages for subscribers that are offline, and drains them after a restart.
	Backlog Scenario = "backlog"
	// Drain queues Messages for the first of some pairs, and drains them after a restart while the others are paced.
	Drain Scenario = "drain"
	// DeadConsumer queues for the first of some pairs until a store of StoreBytes refuses, while the others go on.
	DeadConsumer Scenario = "dead-consumer"
	// Stalled streams Messages past a Crowd that subscribes and stops reading.
	Stalled Scenario = "stalled"
	// Idle opens a Crowd that subscribes and is sent nothing.
	Idle Scenario = "idle"
	// Reconnect has a Crowd resume its sessions all at once, beside paced traffic.
	Reconnect Scenario = "reconnect"
	// Wildcard is steady traffic to Topics subscriptions a subscriber, while a Crowd changes its own.
	Wildcard Scenario = "wildcard"
	// Retained stores a value on each of the Topics, and replays them all to every subscriber.
	Retained Scenario = "retained"
)

// Transport is what carries MQTT, named as the scheme of an address.
type Transport string

// The transports.
const (
	TCP             Transport = ""
	TLS             Transport = "tls"
	WebSocket       Transport = "ws"
	SecureWebSocket Transport = "wss"
)

// Workload is one pattern of traffic.
type Workload struct {
	Name         string `json:"name"`
	Shape        Shape  `json:"shape"`
	Publishers   int    `json:"publishers"`
	Subscribers  int    `json:"subscribers"`
	QoS          int    `json:"qos"`
	Persistent   bool   `json:"persistent"`
	PayloadBytes int    `json:"payload_bytes"`
	// Window is the most messages that one publisher has undelivered or unacknowledged.
	Window int `json:"window"`
	// Rate, unless 0, paces each publisher at that many messages a second.
	Rate int `json:"rate,omitempty"`

	// Staggered spreads the paced publishers evenly over each interval, as in a fleet, so that nothing comes in batches.
	Staggered bool `json:"staggered,omitempty"`
	// Transport, unless TCP, is the only one over which the workload may run.
	Transport Transport `json:"transport,omitempty"`

	Scenario Scenario `json:"scenario,omitempty"`
	// Messages is how many each publisher sends, in a scenario that the clock does not end.
	Messages int `json:"messages,omitempty"`
	// Topics, unless 0, is how many devices each publisher speaks for in turn, each on a topic of its own.
	Topics int `json:"topics,omitempty"`
	// Crowd is how many clients take part besides the publishers and subscribers.
	Crowd int `json:"crowd,omitempty"`
	// StoreBytes, unless 0, is the bound that the broker must have on its store.
	StoreBytes int `json:"store_bytes,omitempty"`
	// Scale, unless 0, is the factor by which the workload's size has been multiplied.
	Scale float64 `json:"scale,omitempty"`
}

// Title is the name, with the scale if there is one.
func (w Workload) Title() string {
	if w.Scale == 0 {
		return w.Name
	}
	return fmt.Sprintf("%s x%g", w.Name, w.Scale)
}

// Topic returns the topic that a publisher sends to: with Topics, that of its first device.
func (w Workload) Topic(publisher int) string {
	if w.Topics > 0 {
		return deviceName(deviceTopic, publisher, w.Device(publisher, 0))
	}
	if w.Shape == Fanout {
		publisher = 0
	}
	return fmt.Sprintf("fleet/%04d/telemetry", publisher)
}

// Filters returns what a subscriber subscribes to.
func (w Workload) Filters(subscriber int) []string {
	switch {
	case w.Scenario == Wildcard:
		return w.deviceFilters(subscriber)
	case w.Scenario == Retained:
		return []string{"fleet/+/+/telemetry"}
	case w.Shape == Shared:
		return []string{"$share/g/fleet/+/telemetry"}
	case w.Shape == Mesh:
		filters := make([]string, w.Publishers)
		for publisher := range filters {
			filters[publisher] = w.Topic(publisher)
		}
		return filters
	default:
		return []string{w.Topic(subscriber)}
	}
}

// CrowdFilters returns what a member of the crowd subscribes to.
func (w Workload) CrowdFilters(member int) []string {
	switch w.Scenario {
	case Stalled:
		return w.Filters(0)
	case Wildcard:
		return []string{w.ChurnFilter(member)}
	default:
		return []string{fmt.Sprintf("fleet/%04d/command", member)}
	}
}

// Copies returns how many deliveries one message makes.
func (w Workload) Copies() int {
	if w.Shape == Fanout || w.Shape == Mesh {
		return w.Subscribers
	}
	return 1
}

// Sources returns how many publishers one subscriber can hear from.
func (w Workload) Sources() int {
	if w.Shape == Pairs {
		return 1
	}
	return w.Publishers
}

// Timed reports whether the workload is traffic that flows until the clock ends it.
func (w Workload) Timed() bool { return w.Scenario == Steady || w.Scenario == Wildcard }

// Restarts reports whether sessions must last through a restart of the broker.
func (w Workload) Restarts() bool {
	return w.Scenario == Backlog || w.Scenario == Drain || w.Scenario == DeadConsumer
}

// PublishQoS returns the QoS at which messages are published. A value to be
// retained is always acknowledged, since nothing else shows that it has arrived.
func (w Workload) PublishQoS() int {
	if w.Scenario == Retained {
		return max(1, w.QoS)
	}
	return w.QoS
}

// Paced reports whether messages go out by the clock, and so have a latency.
func (w Workload) Paced() bool { return w.Rate > 0 }

// Lockstep reports whether one message at a time goes from one client to another, so that the rate tells the round trip.
func (w Workload) Lockstep() bool {
	return w.Scenario == Steady && !w.Paced() && w.Publishers*w.Subscribers*w.Window == 1
}

// Summary describes the workload, without its name, in one line.
func (w Workload) Summary() string {
	sessions, limit := "clean", "window "+strconv.Itoa(w.Window)
	if w.Persistent {
		sessions = "persistent"
	}
	if w.Paced() {
		limit = strconv.Itoa(w.Rate) + " a second"
	}
	if w.Staggered {
		limit = strconv.Itoa(w.Rate*w.Publishers) + " a second in all, evenly"
	}
	traffic := fmt.Sprintf("%d > %d %s, QoS %d, %s, %d B, %s",
		w.Publishers, w.Subscribers, w.Shape, w.QoS, sessions, w.PayloadBytes, limit)
	if w.Transport != TCP {
		traffic += ", over " + string(w.Transport) + "://"
	}
	switch w.Scenario {
	case Reconnect:
		return fmt.Sprintf("%s, while %d clients resume their sessions", traffic, w.Crowd)
	case Wildcard:
		return fmt.Sprintf("%s, %d subscriptions with churn", traffic, w.Subscribers*w.Topics)
	case Retained:
		return fmt.Sprintf("%d retained values of %d B to each of %d new subscribers, QoS %d", w.Publishers*w.Topics, w.PayloadBytes, w.Subscribers, w.QoS)
	case Backlog:
		return fmt.Sprintf("%s, %d messages queued for each offline session", traffic, w.Messages)
	case Drain:
		return fmt.Sprintf("%s, while the first pair drains %d queued messages", traffic, w.Messages)
	case DeadConsumer:
		return fmt.Sprintf("%s, the first subscriber offline in a store of %.4g MiB", traffic, float64(w.StoreBytes)/(1<<20))
	case Stalled:
		return fmt.Sprintf("%s, %d messages past %d subscribers that stop reading", traffic, w.Messages, w.Crowd)
	case Idle:
		return fmt.Sprintf("%d idle connections with a subscription each, QoS %d, %s", w.Crowd, w.QoS, sessions)
	default:
		return traffic
	}
}
