package shard

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"syscall"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/auth"
	"github.com/weirmq/weir/engine/internal/transport"
)

// Cause is why a connection ended.
type Cause uint8

const (
	closeDisconnect Cause = iota
	closeLost
	closeTakenOver
	closeKeepAlive
	closeShutdown
	closeMalformed
	closeProtocolError
	closeUnsupportedVersion
	closeRefused
	closePublishRefused
	closeQuota
	closeReceiveMaximum
	closeMaxPacketSize
	closeClientMaxPacketSize
	closeStallTimeout
	closeConnectTimeout
	closeMaxInputMemory
	closeMaxQueueMemory
	closeAuthentication
	closeRevoked
	closeTokenExpired
	closeForeignSession
	closeWillDenied
	closeProxy
	closeTLS
	closeWebSocket
	closeGarbled
	closeMaxConnections
	closeMaxPerAddress
	closeMaxHandshakes
	closeNoDescriptors
	closeOperator
	closeSystemError
	causeCount
)

// CloseCounts holds the number of ended connections for each Cause.
type CloseCounts [causeCount]uint64

// causes has each cause's name, the reason code of its DISCONNECT if it has one,
// and the level of its log line.
var causes = [causeCount]struct {
	name  string
	code  codec.Reason
	level slog.Level
}{
	closeDisconnect:          {"disconnect", 0, slog.LevelDebug},
	closeLost:                {"connection_lost", 0, slog.LevelDebug},
	closeTakenOver:           {"taken_over", codec.SessionTakenOver, slog.LevelInfo},
	closeKeepAlive:           {"keep_alive", codec.KeepAliveTimeout, slog.LevelInfo},
	closeShutdown:            {"shutdown", codec.ServerShuttingDown, slog.LevelDebug},
	closeMalformed:           {"malformed_packet", codec.MalformedPacket, slog.LevelWarn},
	closeProtocolError:       {"protocol_error", codec.ProtocolError, slog.LevelWarn},
	closeUnsupportedVersion:  {"unsupported_version", 0, slog.LevelWarn},
	closeRefused:             {"connect_refused", 0, slog.LevelWarn},
	closePublishRefused:      {"publish_refused", 0, slog.LevelWarn},
	closeQuota:               {"subscribe_refused", codec.QuotaExceeded, slog.LevelWarn},
	closeReceiveMaximum:      {"limits_receive_maximum", codec.ReceiveMaximumExceeded, slog.LevelWarn},
	closeMaxPacketSize:       {"limits_max_packet_size", codec.PacketTooLarge, slog.LevelWarn},
	closeClientMaxPacketSize: {"client_max_packet_size", codec.PacketTooLarge, slog.LevelWarn},
	closeStallTimeout:        {"limits_stall_timeout", codec.QuotaExceeded, slog.LevelWarn},
	closeConnectTimeout:      {"limits_connect_timeout", 0, slog.LevelInfo},
	closeMaxInputMemory:      {"limits_max_input_memory", codec.QuotaExceeded, slog.LevelWarn},
	closeMaxQueueMemory:      {"limits_max_queue_memory", codec.QuotaExceeded, slog.LevelWarn},
	closeAuthentication:      {"authentication_failed", codec.NotAuthorized, slog.LevelWarn},
	closeRevoked:             {"credentials_revoked", codec.NotAuthorized, slog.LevelInfo},
	closeTokenExpired:        {"token_expired", codec.NotAuthorized, slog.LevelInfo},
	closeForeignSession:      {"session_of_another_user", 0, slog.LevelWarn},
	closeWillDenied:          {"will_denied", 0, slog.LevelWarn},
	closeProxy:               {"proxy_header", 0, slog.LevelWarn},
	closeTLS:                 {"tls_handshake", 0, slog.LevelWarn},
	closeWebSocket:           {"websocket_upgrade", 0, slog.LevelWarn},
	closeGarbled:             {"transport_error", 0, slog.LevelWarn},
	closeMaxConnections:      {"limits_max_connections", 0, slog.LevelWarn},
	closeMaxPerAddress:       {"limits_max_connections_per_address", 0, slog.LevelWarn},
	closeMaxHandshakes:       {"limits_max_handshakes", 0, slog.LevelWarn},
	closeNoDescriptors:       {"no_descriptors", 0, slog.LevelError},
	closeOperator:            {"operator", codec.AdministrativeAction, slog.LevelInfo},
	closeSystemError:         {"system_error", 0, slog.LevelError},
}

func (c Cause) String() string { return causes[c].name }

// causeOf returns the cause of a close with a reason code that a packet earned.
func causeOf(reason codec.Reason) Cause {
	switch reason {
	case codec.MalformedPacket:
		return closeMalformed
	case codec.UnsupportedProtocolVersion:
		return closeUnsupportedVersion
	case codec.ClientIdentifierNotValid, codec.NotAuthorized, codec.BadAuthenticationMethod, codec.ImplementationSpecificError:
		return closeRefused
	case codec.QuotaExceeded:
		return closeQuota
	case codec.ReceiveMaximumExceeded:
		return closeReceiveMaximum
	case codec.PacketTooLarge:
		return closeMaxPacketSize
	}
	return closeProtocolError
}

// handshakeCauses is searched in order for what a handshake's error wraps.
var handshakeCauses = []struct {
	err   error
	cause Cause
}{
	{transport.ErrMaxConnections, closeMaxConnections},
	{transport.ErrMaxPerAddress, closeMaxPerAddress},
	{transport.ErrMaxHandshakes, closeMaxHandshakes},
	{transport.ErrNoDescriptors, closeNoDescriptors},
	{os.ErrDeadlineExceeded, closeConnectTimeout},
	{io.EOF, closeLost},
	{io.ErrUnexpectedEOF, closeLost},
	{syscall.ECONNRESET, closeLost},
	{syscall.EPIPE, closeLost},
	{transport.ErrProxy, closeProxy},
	{transport.ErrTLS, closeTLS},
	{transport.ErrWebSocket, closeWebSocket},
	{transport.ErrGarbled, closeGarbled},
}

// Refused counts and logs a connection that ended in its handshake.
func (h *Hub) Refused(remote net.Addr, clientID []byte, err error) {
	cause, user, detail := closeSystemError, "", err.Error()
	if failure, ok := errors.AsType[*auth.Failure](err); ok {
		cause, user = closeAuthentication, failure.User
	} else if refusal, ok := errors.AsType[*codec.Error](err); ok {
		cause, detail = causeOf(refusal.Reason), refusal.Cause
	}
	for _, known := range handshakeCauses {
		if errors.Is(err, known.err) {
			cause = known.cause
			break
		}
	}
	if cause == closeConnectTimeout {
		detail = "the handshake did not finish within limits.connect_timeout"
	}
	h.refusedMu.Lock()
	h.refused[cause]++
	h.refusedMu.Unlock()
	id := string(clientID)
	h.log.closed(cause, id, user, remote, detail)
	if home := h.shards[h.home(id)]; id != "" {
		_ = h.call(home, func() { home.noteRefusal(id, cause, detail) }) // a broker that has stopped is not asked why
	}
}
