package shard

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"syscall"

	"github.com/weirmq/weir/codec"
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

// Refused counts and logs a connection that ended in its handshake.
func (h *Hub) Refused(remote net.Addr, err error) {
	cause, detail := closeSystemError, err.Error()
	var refusal *codec.Error
	switch {
	case errors.As(err, &refusal):
		cause, detail = causeOf(refusal.Reason), refusal.Cause
	case errors.Is(err, os.ErrDeadlineExceeded):
		cause, detail = closeConnectTimeout, "no whole CONNECT came within limits.connect_timeout"
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		cause = closeLost
	}
	h.refusedMu.Lock()
	h.refused[cause]++
	h.refusedMu.Unlock()
	named := new(connectError)
	errors.As(err, &named)
	h.log.closed(cause, named.clientID, remote, detail)
}
