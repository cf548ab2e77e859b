// Package hangup names the causes for which a connection ends.
package hangup

import (
	"cmp"
	"log/slog"

	"github.com/weirmq/weir/codec"
)

// Cause is why a connection ended.
type Cause uint8

// The causes. Where a setting is one, its name in the metrics is that setting's key.
const (
	Disconnect Cause = iota
	Lost
	TakenOver
	KeepAlive
	Shutdown
	Malformed
	ProtocolError
	UnsupportedVersion
	Refused
	PublishRefused
	Quota
	ReceiveMaximum
	MaxPacketSize
	ClientMaxPacketSize
	StallTimeout
	ConnectTimeout
	MaxInputMemory
	MaxQueueMemory
	MaxOffline
	Authentication
	AuthUnavailable
	Revoked
	TokenExpired
	ForeignSession
	WillDenied
	Proxy
	TLS
	WebSocket
	Garbled
	MaxConnections
	MaxPerAddress
	MaxHandshakes
	MaxHashes
	HooksBehind
	MaxConnectSize
	NoDescriptors
	Operator
	Banned
	SystemError
	MaxSessionMemory
	StoreMaxBytes
	StoreMinFree
	NoMajority
	Drained
	causeCount
)

// Counts holds the number of ended connections for each Cause.
type Counts [causeCount]uint64

// causes has each cause's name, the reason code of its DISCONNECT if it has one,
// and the level of its log line.
var causes = [causeCount]struct {
	name  string
	code  codec.Reason
	level slog.Level
}{
	Disconnect:          {"disconnect", 0, slog.LevelDebug},
	Lost:                {"connection_lost", 0, slog.LevelDebug},
	TakenOver:           {"taken_over", codec.SessionTakenOver, slog.LevelInfo},
	KeepAlive:           {"keep_alive", codec.KeepAliveTimeout, slog.LevelInfo},
	Shutdown:            {"shutdown", codec.ServerShuttingDown, slog.LevelDebug},
	Malformed:           {"malformed_packet", codec.MalformedPacket, slog.LevelWarn},
	ProtocolError:       {"protocol_error", codec.ProtocolError, slog.LevelWarn},
	UnsupportedVersion:  {"unsupported_version", 0, slog.LevelWarn},
	Refused:             {"connect_refused", 0, slog.LevelWarn},
	PublishRefused:      {"publish_refused", 0, slog.LevelWarn},
	Quota:               {"subscribe_refused", codec.QuotaExceeded, slog.LevelWarn},
	ReceiveMaximum:      {"limits_receive_maximum", codec.ReceiveMaximumExceeded, slog.LevelWarn},
	MaxPacketSize:       {"limits_max_packet_size", codec.PacketTooLarge, slog.LevelWarn},
	ClientMaxPacketSize: {"client_max_packet_size", codec.PacketTooLarge, slog.LevelWarn},
	StallTimeout:        {"limits_stall_timeout", codec.QuotaExceeded, slog.LevelWarn},
	ConnectTimeout:      {"limits_connect_timeout", 0, slog.LevelInfo},
	MaxInputMemory:      {"limits_max_input_memory", codec.QuotaExceeded, slog.LevelWarn},
	MaxQueueMemory:      {"limits_max_queue_memory", codec.QuotaExceeded, slog.LevelWarn},
	MaxOffline:          {"session_max_offline", codec.QuotaExceeded, slog.LevelWarn},
	Authentication:      {"authentication_failed", codec.NotAuthorized, slog.LevelWarn},
	AuthUnavailable:     {"authentication_unavailable", 0, slog.LevelWarn},
	Revoked:             {"credentials_revoked", codec.NotAuthorized, slog.LevelInfo},
	TokenExpired:        {"token_expired", codec.NotAuthorized, slog.LevelInfo},
	ForeignSession:      {"session_of_another_user", 0, slog.LevelWarn},
	WillDenied:          {"will_denied", 0, slog.LevelWarn},
	Proxy:               {"proxy_header", 0, slog.LevelWarn},
	TLS:                 {"tls_handshake", 0, slog.LevelWarn},
	WebSocket:           {"websocket_upgrade", 0, slog.LevelWarn},
	Garbled:             {"transport_error", 0, slog.LevelWarn},
	MaxConnections:      {"limits_max_connections", 0, slog.LevelWarn},
	MaxPerAddress:       {"limits_max_connections_per_address", 0, slog.LevelWarn},
	MaxHandshakes:       {"limits_max_handshakes", 0, slog.LevelWarn},
	MaxHashes:           {"auth_max_hashes", 0, slog.LevelWarn},
	HooksBehind:         {"hooks_behind", codec.ServerBusy, slog.LevelWarn},
	MaxConnectSize:      {"limits_max_connect_size", 0, slog.LevelWarn},
	NoDescriptors:       {"no_descriptors", 0, slog.LevelError},
	Operator:            {"operator", codec.AdministrativeAction, slog.LevelInfo},
	Banned:              {"banned", codec.NotAuthorized, slog.LevelWarn},
	SystemError:         {"system_error", 0, slog.LevelError},
	MaxSessionMemory:    {"limits_max_session_memory", codec.QuotaExceeded, slog.LevelWarn},
	StoreMaxBytes:       {"store_max_bytes", codec.QuotaExceeded, slog.LevelWarn},
	StoreMinFree:        {"store_min_free", codec.QuotaExceeded, slog.LevelWarn},
	NoMajority:          {"cluster_unavailable", codec.UseAnotherServer, slog.LevelInfo},
	Drained:             {"cluster_drain", codec.UseAnotherServer, slog.LevelDebug},
}

func (c Cause) String() string { return causes[c].name }

// Of returns the cause of a close with a reason code that a packet earned.
func Of(reason codec.Reason) Cause {
	switch reason {
	case codec.MalformedPacket:
		return Malformed
	case codec.UnsupportedProtocolVersion:
		return UnsupportedVersion
	case codec.ClientIdentifierNotValid, codec.BadUserNameOrPassword, codec.NotAuthorized, codec.BadAuthenticationMethod, codec.ImplementationSpecificError:
		return Refused
	case codec.Banned:
		return Banned
	case codec.ServerBusy:
		return MaxHashes
	case codec.QuotaExceeded:
		return Quota
	case codec.ReceiveMaximumExceeded:
		return ReceiveMaximum
	case codec.PacketTooLarge:
		return MaxPacketSize
	}
	return ProtocolError
}

// Code returns the reason code of the cause's DISCONNECT, or 0 if it has none.
func (c Cause) Code() codec.Reason { return causes[c].code }

// ConnackCode returns the reason code of a CONNACK that refuses for the cause.
func (c Cause) ConnackCode() codec.Reason {
	switch c { // no DISCONNECT may say these
	case Banned:
		return codec.Banned
	case NoMajority, Drained:
		return codec.ServerUnavailable
	}
	return cmp.Or(c.Code(), codec.NotAuthorized)
}

// Level returns the level of the cause's line in the log.
func (c Cause) Level() slog.Level { return causes[c].level }
