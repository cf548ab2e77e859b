package workload

import (
	"fmt"
	"slices"
	"strings"
)

// Standard returns the workloads that run when none is named, in the order in which they are reported.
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

// All returns the standard workloads and then those that run only by name.
func All() []Workload {
	return append(Standard(), []Workload{
		{Name: "fleet-q0", Shape: Pairs, Publishers: 4000, Subscribers: 4000, PayloadBytes: 64, Window: 8, Rate: 2, Staggered: true},
		{Name: "fleet-durable", Shape: Pairs, Publishers: 4000, Subscribers: 4000, QoS: 1, Persistent: true, PayloadBytes: 64, Window: 8, Rate: 1, Staggered: true},
		{Name: "telemetry", Shape: Shared, Publishers: 8000, Subscribers: 4, QoS: 1, Persistent: true, PayloadBytes: 256, Window: 8, Rate: 1, Staggered: true},
		{Name: "ping-q0", Shape: Pairs, Publishers: 1, Subscribers: 1, PayloadBytes: 64, Window: 1},
		{Name: "ping-q1", Shape: Pairs, Publishers: 1, Subscribers: 1, QoS: 1, PayloadBytes: 64, Window: 1},
		{Name: "ping-durable", Shape: Pairs, Publishers: 1, Subscribers: 1, QoS: 1, Persistent: true, PayloadBytes: 64, Window: 1},
		{Name: "quiet-durable", Shape: Pairs, Publishers: 1, Subscribers: 1, QoS: 1, Persistent: true, PayloadBytes: 64, Window: 8, Rate: 50},
		{Name: "fanout-q2", Shape: Fanout, Publishers: 1, Subscribers: 1000, QoS: 2, PayloadBytes: 64, Window: 128},
		{Name: "pairs-q2-durable", Shape: Pairs, Publishers: 1000, Subscribers: 1000, QoS: 2, Persistent: true, PayloadBytes: 64, Window: 32},
		{Name: "fanout-10k", Shape: Fanout, Publishers: 1, Subscribers: 10_000, PayloadBytes: 64, Window: 128},
		{Name: "omb-fanout", Shape: Mesh, Publishers: 5, Subscribers: 1000, QoS: 1, PayloadBytes: 16, Window: 1024, Rate: 50},
		{Name: "fanout-tls", Transport: TLS, Shape: Fanout, Publishers: 1, Subscribers: 1000, PayloadBytes: 64, Window: 128},
		{Name: "fanout-ws", Transport: WebSocket, Shape: Fanout, Publishers: 1, Subscribers: 1000, PayloadBytes: 64, Window: 128},
		{Name: "wildcard", Scenario: Wildcard, Shape: Pairs, Publishers: 1000, Subscribers: 1000, PayloadBytes: 64, Window: 32, Topics: 100, Crowd: 10},
		{Name: "retained", Scenario: Retained, Shape: Mesh, Publishers: 100, Subscribers: 20, PayloadBytes: 64, Window: 32, Topics: 1000},
		{Name: "backlog", Scenario: Backlog, Shape: Pairs, Publishers: 1000, Subscribers: 1000, QoS: 1, Persistent: true, PayloadBytes: 1024, Window: 32, Messages: 1000},
		{Name: "broadcast", Scenario: Backlog, Shape: Fanout, Publishers: 1, Subscribers: 5000, QoS: 1, Persistent: true, PayloadBytes: 64, Window: 128, Messages: 4000},
		{Name: "drain", Scenario: Drain, Shape: Pairs, Publishers: 2, Subscribers: 2, QoS: 1, Persistent: true, PayloadBytes: 1024, Window: 1024, Rate: 1000, Messages: 200_000},
		{Name: "dead-consumer", Scenario: DeadConsumer, Shape: Pairs, Publishers: 2, Subscribers: 2, QoS: 1, Persistent: true, PayloadBytes: 1024, Window: 256, StoreBytes: 256 << 20},
		{Name: "stalled-q0", Scenario: Stalled, Shape: Fanout, Publishers: 1, Subscribers: 1, PayloadBytes: 4096, Window: 16, Messages: 62_500, Crowd: 200},
		{Name: "stalled-q1", Scenario: Stalled, Shape: Fanout, Publishers: 1, Subscribers: 1, QoS: 1, PayloadBytes: 4096, Window: 16, Messages: 62_500, Crowd: 200},
		{Name: "stalled-durable", Scenario: Stalled, Shape: Fanout, Publishers: 1, Subscribers: 1, QoS: 1, Persistent: true, PayloadBytes: 4096, Window: 16, Messages: 62_500, Crowd: 200},
		{Name: "idle", Scenario: Idle, Shape: Fanout, Publishers: 1, Subscribers: 1, PayloadBytes: 64, Window: 1, Crowd: 15_000},
		{Name: "idle-tls", Transport: TLS, Scenario: Idle, Shape: Fanout, Publishers: 1, Subscribers: 1, PayloadBytes: 64, Window: 1, Crowd: 15_000},
		{Name: "reconnect", Scenario: Reconnect, Shape: Fanout, Publishers: 1, Subscribers: 1, QoS: 1, Persistent: true, PayloadBytes: 64, Window: 1024, Rate: 200, Crowd: 10_000},
	}...)
}

// Select returns the workloads with the given names, or the standard ones for
// no names. The name "stalled" stands for stalled-q0 and stalled-q1.
func Select(names []string) ([]Workload, error) {
	if len(names) == 0 {
		return Standard(), nil
	}
	var selected []Workload
	for _, name := range names {
		named := slices.DeleteFunc(All(), func(w Workload) bool {
			return w.Name != name && (w.Scenario != Stalled || w.Persistent || name != string(Stalled))
		})
		if len(named) == 0 {
			var known []string
			for _, w := range All() {
				known = append(known, w.Name)
			}
			return nil, fmt.Errorf("unknown workload %q: choose from %s", name, strings.Join(known, ", "))
		}
		selected = append(selected, named...)
	}
	return selected, nil
}
