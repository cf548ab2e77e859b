// Package workload describes the traffic that the driver generates.
package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Shape says which subscribers receive a publisher's messages.
type Shape string

const (
	// Fanout has one topic: every subscriber receives every message.
	Fanout Shape = "fanout"
	// Pairs has a topic for each publisher, with one subscriber on it.
	Pairs Shape = "pairs"
	// Shared has a topic for each publisher and one shared group over them all.
	Shared Shape = "shared"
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
}

// Standard returns the standard workloads in the order in which they are reported.
func Standard() []Workload {
	return []Workload{
		{Name: "fanout-q0", Shape: Fanout, Publishers: 1, Subscribers: 1000, PayloadBytes: 64, Window: 128},
		{Name: "fanout-q1", Shape: Fanout, Publishers: 1, Subscribers: 1000, QoS: 1, PayloadBytes: 64, Window: 128},
		{Name: "fanout-durable", Shape: Fanout, Publishers: 1, Subscribers: 1000, QoS: 1, Persistent: true, PayloadBytes: 64, Window: 128},
		{Name: "fanout-4k", Shape: Fanout, Publishers: 1, Subscribers: 1000, PayloadBytes: 4096, Window: 16},
		{Name: "pairs-q0", Shape: Pairs, Publishers: 1000, Subscribers: 1000, PayloadBytes: 64, Window: 32},
		{Name: "pairs-durable", Shape: Pairs, Publishers: 1000, Subscribers: 1000, QoS: 1, Persistent: true, PayloadBytes: 64, Window: 32},
		{Name: "fanin-shared", Shape: Shared, Publishers: 1000, Subscribers: 10, QoS: 1, PayloadBytes: 64, Window: 8},
		// Here the window only bounds memory. A message that it holds back is
		// still timed from when it was due.
		{Name: "latency", Shape: Fanout, Publishers: 1, Subscribers: 1000, PayloadBytes: 64, Window: 1024, Rate: 50},
	}
}

// Select returns the standard workloads with the given names, or all of them for no names.
func Select(names []string) ([]Workload, error) {
	standard := Standard()
	if len(names) == 0 {
		return standard, nil
	}
	var selected []Workload
	for _, name := range names {
		i := slices.IndexFunc(standard, func(w Workload) bool { return w.Name == name })
		if i < 0 {
			known := make([]string, len(standard))
			for j, w := range standard {
				known[j] = w.Name
			}
			return nil, fmt.Errorf("unknown workload %q: choose from %s", name, strings.Join(known, ", "))
		}
		selected = append(selected, standard[i])
	}
	return selected, nil
}

// Topic returns the topic that a publisher sends to.
func (w Workload) Topic(publisher int) string {
	if w.Shape == Fanout {
		publisher = 0
	}
	return fmt.Sprintf("fleet/%04d/telemetry", publisher)
}

// Filter returns the filter that a subscriber subscribes to.
func (w Workload) Filter(subscriber int) string {
	if w.Shape == Shared {
		return "$share/g/fleet/+/telemetry"
	}
	return w.Topic(subscriber)
}

// Copies returns how many deliveries one message makes.
func (w Workload) Copies() int {
	if w.Shape == Fanout {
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

// Paced reports whether messages go out by the clock, and so have a latency.
func (w Workload) Paced() bool { return w.Rate > 0 }

// Summary describes the workload, without its name, in one line.
func (w Workload) Summary() string {
	sessions, limit := "clean", "window "+strconv.Itoa(w.Window)
	if w.Persistent {
		sessions = "persistent"
	}
	if w.Paced() {
		limit = strconv.Itoa(w.Rate) + " a second"
	}
	return fmt.Sprintf("%d > %d %s, QoS %d, %s, %d B, %s",
		w.Publishers, w.Subscribers, w.Shape, w.QoS, sessions, w.PayloadBytes, limit)
}
