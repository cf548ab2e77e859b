package metrics

import (
	"runtime"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/certs"
	"github.com/weirmq/weir/engine/internal/access/users"
)

// Settings is what the metrics show of a broker's settings. In the limits, 0 is none.
type Settings struct {
	Version   string
	Listeners []string
	Expiries  []certs.Expiry
	// Remote is nil until the settings have been read.
	Remote *auth.RemoteCounts
	// Users is nil where nothing is stored.
	Users *users.Directory
	// Sessions has patterns for the client ids that get series of their own.
	Sessions []string

	MaxConnections                 int64
	MaxQueueMemory, MaxInputMemory int64
	MaxSessionMemory               int64
	MaxOffline                     int64
	MaxRetained, MaxRetainedBytes  int64
	MaxStoreBytes, MinFree         int64
}

// Describe replaces the settings.
func (m *Metrics) Describe(settings Settings) { m.settings.Store(&settings) }

func (p page) settings(s *Settings) {
	p.family("weir_build_info", "gauge", "Always 1, with the versions of the broker and of Go as labels.")
	p.sample("weir_build_info", 1, "version", s.Version, "goversion", runtime.Version())
	p.expiries(s.Expiries)
	if s.Users != nil {
		p.gauge("weir_users", "Users in the store.", int64(s.Users.Now().Len()))
		p.gauge("weir_roles", "Roles in the store.", int64(s.Users.Now().RoleCount()))
	}
	p.gauge("weir_limits_max_connections", "The most connections that are taken, by the setting or the descriptor limit.", s.MaxConnections)
	for _, limit := range []struct {
		name, key string
		value     int64
	}{
		{"weir_limits_max_queue_memory_bytes", "limits.max_queue_memory", s.MaxQueueMemory},
		{"weir_limits_max_input_memory_bytes", "limits.max_input_memory", s.MaxInputMemory},
		{"weir_limits_max_session_memory_bytes", "limits.max_session_memory", s.MaxSessionMemory},
		{"weir_session_max_offline", "session.max_offline", s.MaxOffline},
		{"weir_retained_max_messages", "retained.max_messages", s.MaxRetained},
		{"weir_retained_max_bytes", "retained.max_bytes", s.MaxRetainedBytes},
		{"weir_store_max_bytes", "store.max_bytes", s.MaxStoreBytes},
		{"weir_store_min_free_bytes", "store.min_free", s.MinFree},
	} {
		p.gauge(limit.name, "The setting "+limit.key+"; 0 is no limit.", limit.value)
	}
}
