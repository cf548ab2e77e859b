package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/weirmq/weir/codec"
)

const (
	// maxConnect bounds a CONNECT, which comes from a client not yet admitted.
	maxConnect   = 512 << 10
	firstRead    = 256
	refuseLinger = time.Second
)

// HandshakeLimits bounds a connection before it is admitted.
type HandshakeLimits struct {
	// Timeout, unless 0, is the time from accept to a whole CONNECT.
	Timeout   time.Duration
	MaxPacket int
}

// Gate decides on connections. Its methods are called from many goroutines.
type Gate interface {
	// Admit returns the loop that a client belongs on and what to call there, or a
	// *codec.Error with which to refuse it. It copies what it keeps of connect.
	Admit(connect *codec.Connect, remote net.Addr) (loop int, open func(*Socket) Receiver, err error)
	// Refused is told of each connection that ends before it is on a loop.
	Refused(remote net.Addr, err error)
}

func (s *Server) handshake(conn net.Conn) {
	if s.limits.Timeout > 0 {
		_ = conn.SetDeadline(time.Now().Add(s.limits.Timeout)) // if it fails, so does the read
	}
	defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()

	var connect codec.Connect
	early, err := readConnect(conn, &connect, min(s.limits.MaxPacket, maxConnect))
	var loop int
	var open func(*Socket) Receiver
	if err == nil {
		loop, open, err = s.gate.Admit(&connect, conn.RemoteAddr())
	}
	if err == nil {
		err = s.loops.Loop(loop).Attach(conn, early, open)
	}
	if err != nil {
		if s.ctx.Err() == nil {
			s.gate.Refused(conn.RemoteAddr(), err)
		}
		refuse(conn, &connect, err)
	}
}

// readConnect reads the first packet, and returns the bytes that came after it.
// The buffer grows with what has arrived, not with what the header promises.
func readConnect(conn net.Conn, connect *codec.Connect, limit int) (early []byte, err error) {
	buffer := make([]byte, 0, firstRead)
	for {
		if len(buffer) == cap(buffer) {
			buffer = slices.Grow(buffer, len(buffer))
		}
		n, err := conn.Read(buffer[len(buffer):cap(buffer)])
		if err != nil {
			return nil, err
		}
		buffer = buffer[:len(buffer)+n]
		if codec.Type(buffer[0]>>4) != codec.CONNECT { // [MQTT-3.1.0-1]
			return nil, &codec.Error{Reason: codec.ProtocolError, Cause: "the first packet is not a CONNECT"}
		}
		header, err := codec.DecodeHeader(buffer, 0)
		size := header.Size + header.Length
		switch {
		case errors.Is(err, codec.ErrIncomplete):
		case err != nil:
			return nil, err
		case size > limit:
			_ = connect.Decode(buffer[header.Size:]) // only to learn the version
			return nil, &codec.Error{Reason: codec.PacketTooLarge, Cause: fmt.Sprintf("a CONNECT of %d bytes is over the limit of %d", size, limit)}
		case size <= len(buffer):
			if err := connect.Decode(buffer[header.Size:size]); err != nil {
				return nil, err
			}
			_, err := codec.DecodeHeader(buffer, connect.Version) // MQTT 5 is stricter
			return buffer[size:], err
		}
	}
}

// refuse sends a CONNACK where the client's version has one for the cause, and
// closes without a reset that could overtake it.
func refuse(conn net.Conn, connect *codec.Connect, cause error) {
	defer func() { _ = conn.Close() }()
	var refusal *codec.Error
	if !errors.As(cause, &refusal) || connect.Version != codec.V5 && !hasReturnCode(refusal.Reason) {
		return
	}
	connack := codec.Connack{Reason: refusal.Reason, Properties: codec.Properties(nil).AppendBytes(codec.ReasonString, []byte(refusal.Cause))}
	packet := connack.Append(nil, connect.Version)
	if limit, ok := connect.Properties.Uint(codec.MaximumPacketSize); ok && len(packet) > int(limit) {
		connack.Properties = nil // [MQTT-3.2.2-19]
		packet = connack.Append(nil, connect.Version)
	}
	_ = conn.SetDeadline(time.Now().Add(refuseLinger))
	if _, err := conn.Write(packet); err != nil {
		return
	}
	if half, ok := conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, conn) // until the client closes, or the deadline
	}
}

// hasReturnCode reports whether MQTT 3 answers this refusal. It closes without a
// word on a CONNECT that breaks the protocol.
func hasReturnCode(reason codec.Reason) bool {
	switch reason {
	case codec.UnsupportedProtocolVersion, codec.ClientIdentifierNotValid, codec.ServerUnavailable,
		codec.BadUserNameOrPassword, codec.NotAuthorized:
		return true
	}
	return false
}
