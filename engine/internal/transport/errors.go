package transport

import (
	"errors"

	"github.com/weirmq/weir/codec"
)

// The layers at which a handshake can fail. Errors wrap them.
var (
	ErrProxy     = errors.New("PROXY header")
	ErrTLS       = errors.New("TLS handshake")
	ErrWebSocket = errors.New("WebSocket upgrade")
	ErrGarbled   = errors.New("reading the connection")
)

// ErrMaxConnectSize is wrapped beside the *codec.Error that has the sizes.
var ErrMaxConnectSize = errors.New("limits.max_connect_size")

// The refusals of a connection for the sake of a limit.
var (
	ErrMaxConnections = &codec.Error{Reason: codec.QuotaExceeded, Cause: "the broker has limits.max_connections"}
	ErrMaxPerAddress  = &codec.Error{Reason: codec.QuotaExceeded, Cause: "this address has limits.max_connections_per_address"}
	ErrMaxHandshakes  = &codec.Error{Reason: codec.ServerBusy, Cause: "the broker has limits.max_handshakes connections that are not yet admitted"}
	ErrMaxInputMemory = &codec.Error{Reason: codec.ServerBusy, Cause: "large CONNECT packets have reached their part of limits.max_input_memory"}
	ErrNoDescriptors  = &codec.Error{Reason: codec.ServerBusy, Cause: "the broker has no file descriptor left"}
)
