//go:build linux

package launch

import "strings"

// Durability says what the broker promises about an acknowledged message, as this package configures it.
func (b Broker) Durability() string {
	switch b.Kind {
	case Floor:
		return "keeps nothing and checks nothing: it is no broker, and shows what moving the bytes costs"
	case WeirCluster:
		return "has two of its three nodes sync a message before it acknowledges it; its processor time is that of all three"
	case Mosquitto, FlashMQ:
		const promise = "acknowledges from memory and writes nothing to disk, so a crash or a restart loses what it acknowledged"
		if b.Persistence {
			return promise + "; for a backlog it saves when stopped cleanly, and a crash loses all since the last save"
		}
		return promise
	}
	mode, configured := "", false
	for _, argument := range b.Arguments {
		if _, value, found := strings.Cut(argument, "store.sync="); found {
			mode = strings.Trim(value, `"'`)
		}
		configured = configured || strings.HasPrefix(argument, "--config")
	}
	switch {
	case mode == "memory":
		return "keeps nothing on disk, so a crash or a restart loses what it acknowledged"
	case mode == "interval":
		return "syncs to disk at intervals, so a crash can lose what it acknowledged in the last one"
	case mode == "" && configured:
		return "promises what store.sync in its configuration file does"
	default:
		return "syncs a message for a persistent session to disk before it acknowledges it, so a crash or a power cut loses none"
	}
}
