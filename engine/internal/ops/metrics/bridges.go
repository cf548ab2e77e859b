package metrics

import "github.com/weirmq/weir/engine/api"

func (p page) bridges(all []api.Bridge) {
	if len(all) == 0 {
		return
	}
	each := func(name, kind, help string, value func(api.Bridge) uint64) {
		p.family(name, kind, help)
		for _, b := range all {
			p.sample(name, value(b), "bridge", b.Name)
		}
	}
	each("weir_bridge_connected", "gauge", "1 while the bridge is connected to its remote.", func(b api.Bridge) uint64 { return uint64(oneIf(b.Connected)) })
	each("weir_bridge_connects_total", "counter", "Connections that the bridge has made.", func(b api.Bridge) uint64 { return b.Connects })
	each("weir_bridge_failures_total", "counter", "Attempts to connect that failed, and connections that were lost.", func(b api.Bridge) uint64 { return b.Failures })
	each("weir_bridge_queued_messages", "gauge", "Messages waiting or in flight to the remote.", func(b api.Bridge) uint64 { return uint64(b.QueuedMessages) })
	each("weir_bridge_held_messages", "gauge", "Queued messages that the remote has refused, and that are kept for another try.", func(b api.Bridge) uint64 { return uint64(b.HeldMessages) })
	each("weir_bridge_warnings", "gauge", "Things that do not work as the bridge's settings ask, such as a session expiry that the remote has lowered.", func(b api.Bridge) uint64 { return uint64(len(b.Warnings)) })
	each("weir_bridge_refused_filters", "gauge", "Filters that the remote does not let the bridge subscribe to.", func(b api.Bridge) uint64 { return uint64(len(b.RefusedFilters)) })
	each("weir_bridge_dropped_messages_total", "counter", "Messages that could not cross. Each is also counted under its reason.", func(b api.Bridge) uint64 { return b.Dropped })
	p.family("weir_bridge_messages_total", "counter", "PUBLISH packets forwarded, resends included.")
	for _, b := range all {
		p.sample("weir_bridge_messages_total", b.In, "bridge", b.Name, "direction", "in")
		p.sample("weir_bridge_messages_total", b.Out, "bridge", b.Name, "direction", "out")
	}
}
