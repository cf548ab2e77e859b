package transport

// Until a client is admitted it is a stranger, who may be slow or send a great deal, and
// whose password may take long to check. None of that may happen on a loop, so each
// connection gets a goroutine that blocks, under one deadline:
//
//  1. openLayers reads a PROXY header, and does the TLS handshake and the WebSocket upgrade.
//  2. readConnect reads the CONNECT. Buffers beyond a small size are charged to a budget that
//     all handshakes share.
//  3. The Gate decides, and may exchange AUTH packets.
//  4. The connection moves to its loop, with whatever was read beyond the CONNECT.
//
// After a failure, refuse answers where the protocol has an answer, and linger keeps the
// close from overtaking it. A connection that is beyond a limit takes the first two steps
// too, since the answer must be in the client's own version of MQTT.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/codec"
)

const (
	unchargedLayerBytes  = 32 << 10
	unchargedBufferBytes = 8 << 10
	firstRead            = 256
	refuseLinger         = time.Second
)

// A handshake takes a connection from its accept to its loop, in blocking code.
type handshake struct {
	server   *Server
	settings *Settings
	raw      net.Conn
	peer     Peer
	slot     slot
	// ended says that it no longer counts as a handshake.
	ended bool
	// overLimit, if not nil, is the limit for which the client will be refused.
	overLimit error
	cleanUp   func()

	// stream carries MQTT: raw, or the layers on top of it.
	stream io.ReadWriter
	layers *layers
	// buffer has what has been read of stream, and is only ever appended to, so
	// that decoded packets stay valid. next is where the next packet starts.
	buffer []byte
	next   int
	// layered is the memory that TLS and WebSocket may hold; see meter.
	layered int
	// charged is how much of buffer and layered is counted in Server.buffered.
	charged int64
	connect codec.Connect
}

func (h *handshake) run(timeout time.Duration) {
	s := h.server
	_ = h.raw.SetDeadline(time.Now().Add(timeout)) // if it fails, so does the read
	defer context.AfterFunc(s.ctx, func() { _ = h.raw.Close() })()
	defer func() { s.buffered.Add(-h.charged) }()
	err := h.admit()
	if err == nil {
		return
	}
	if outOfDescriptors(err) {
		err = ErrNoDescriptors
	}
	if s.ctx.Err() == nil {
		s.gate.Refused(h.peer.Remote, h.connect.ClientID, cmp.Or(h.overLimit, err))
	}
	if h.refuse(err) {
		h.linger()
	}
	h.end()
	h.slot.release() // first, so that a client which sees the close finds its slot free
	_ = h.raw.Close()
	if h.cleanUp != nil {
		h.cleanUp()
	}
}

func (h *handshake) admit() error {
	s := h.server
	if err := h.openLayers(); err != nil {
		return err
	}
	if err := h.readConnect(); err != nil {
		return err
	}
	if h.overLimit != nil {
		return h.overLimit
	}
	h.peer.Exchange, h.peer.Gone = h.exchange, h.gone
	loop, open, err := s.gate.Admit(s.ctx, &h.connect, &h.peer)
	if err != nil {
		return err
	}
	s.attaching <- struct{}{}
	defer func() { <-s.attaching }()
	h.end() // before the CONNACK can be out
	return s.loops.Loop(loop).attach(h.raw, h.slot, h.layers, h.buffer[h.next:], open)
}

// end stops counting the connection as a handshake.
func (h *handshake) end() {
	if h.slot.slots != nil && !h.ended {
		h.ended = true
		h.slot.slots.handshakes.Add(-1)
	}
}

// openLayers goes through PROXY, TLS and the WebSocket upgrade, as far as the
// listener has them.
func (h *handshake) openLayers() error {
	if h.peer.Local {
		return nil
	}
	address, settings := h.server.listeners[h.peer.Listener].Address, &h.settings.Listeners[h.peer.Listener]
	h.stream = h.raw
	if isProxy(settings.Proxies, h.raw.RemoteAddr()) {
		source, err := readProxyHeader(h.raw)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrProxy, err)
		}
		h.peer.Remote = cmp.Or(source, h.peer.Remote)
	}
	if h.overLimit == nil {
		h.overLimit = h.slot.countAddress(h.peer.Remote, h.settings.MaxPerAddress)
		if h.overLimit != nil {
			// One address must not keep the slots that it has been refused.
			select {
			case h.server.refusing <- struct{}{}:
				h.cleanUp = func() { <-h.server.refusing }
				_ = h.raw.SetDeadline(time.Now().Add(refuseLinger))
			default:
				return net.ErrClosed
			}
		}
	}
	if !address.TLS && !address.WebSocket {
		return nil
	}
	h.layers = &layers{carrier: carrier{conn: h.raw, meter: h.meter}}
	h.stream = h.layers
	if address.TLS {
		var err error
		h.peer.Verified, err = h.layers.startTLS(settings.TLS)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrTLS, err)
		}
	}
	if address.WebSocket {
		if err := h.layers.upgrade(&settings.Origins); err != nil {
			return fmt.Errorf("%w: %w", ErrWebSocket, err)
		}
	}
	return nil
}

// readPacket reads a packet that must be of one type. The buffer grows with what
// has arrived, not with what the header promises. If the packet is too large, its
// body is what has arrived.
func (h *handshake) readPacket(want codec.Type, v codec.Version) (codec.Header, []byte, error) {
	for {
		data := h.buffer[h.next:]
		header, body, whole, err := codec.Split(data, v)
		if len(data) > 0 && codec.Type(data[0]>>4) != want { // [MQTT-3.1.0-1]
			return header, nil, &codec.Error{Reason: codec.ProtocolError, Cause: unexpected(data[0], want)}
		}
		size, limit := header.Size+header.Length, min(h.settings.MaxConnect, h.settings.MaxPacket)
		switch {
		case err != nil:
			return header, nil, err
		case size > limit:
			return header, body, h.tooLarge(want, size)
		case whole:
			h.next += size
			return header, body, nil
		}
		if len(h.buffer) == cap(h.buffer) {
			if !h.grow() {
				return header, body, ErrMaxInputMemory
			}
		}
		n, err := h.stream.Read(h.buffer[len(h.buffer):cap(h.buffer)])
		h.buffer = h.buffer[:len(h.buffer)+n]
		if n == 0 && err != nil {
			return header, nil, fmt.Errorf("%w: %w", ErrGarbled, err)
		}
	}
}

// grow doubles the buffer, unless handshakes have all the memory that they may. An
// ordinary CONNECT is never charged, so large ones cannot crowd it out.
func (h *handshake) grow() bool {
	h.buffer = slices.Grow(h.buffer, max(firstRead, len(h.buffer)))
	return h.charge()
}

// meter counts the bytes that TLS and WebSocket have read, which they may all keep,
// in buffers that double.
func (h *handshake) meter(n int) error {
	h.layered += 2 * n
	if !h.charge() {
		return ErrMaxInputMemory
	}
	return nil
}

func (h *handshake) charge() bool {
	more := int64(max(0, cap(h.buffer)-unchargedBufferBytes)+max(0, h.layered-unchargedLayerBytes)) - h.charged
	h.charged += more
	return h.server.buffered.Add(more) <= h.settings.MaxBuffered || more == 0
}

// unexpected describes a packet by its first byte, which gives away a client that
// has come to the wrong kind of listener.
func unexpected(first byte, want codec.Type) string {
	cause := fmt.Sprintf("the client sent something else where %v was due", want)
	switch {
	case want != codec.CONNECT:
	case first == 'P' || first == '\r':
		cause += "; if it is a PROXY header, its source is not in the listener's proxy_from"
	case first == 'G':
		cause += "; if it is a WebSocket request, it needs a ws:// or wss:// listener"
	}
	return cause
}

func (h *handshake) tooLarge(t codec.Type, size int) error {
	beyond := func(key string, limit int) error {
		return &codec.Error{Reason: codec.PacketTooLarge, Cause: fmt.Sprintf("a %v of %d bytes is beyond %s, %d", t, size, key, limit)}
	}
	if most := h.settings.MaxPacket; most <= h.settings.MaxConnect {
		return beyond("limits.max_packet_size", most)
	}
	return errors.Join(ErrMaxConnectSize, beyond("limits.max_connect_size", h.settings.MaxConnect))
}

func (h *handshake) readConnect() error {
	header, body, err := h.readPacket(codec.CONNECT, 0)
	if decodeErr := h.connect.Decode(body); err != nil || decodeErr != nil { // even a part gives the version
		return cmp.Or(err, decodeErr)
	}
	_, err = codec.DecodeHeader(h.buffer, h.connect.Version) // each version is stricter than the last
	if err != nil && header.Flags != 0 {
		h.connect.Version = 0 // what does not begin as a CONNECT of its version gets no CONNACK
	}
	return err
}

// gone reports whether the client has closed its side.
func (h *handshake) gone() (gone bool) {
	if conn, ok := h.raw.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { // fails only once we have closed it
				n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
				gone = n > 0
			})
		}
	}
	return gone
}

func (h *handshake) exchange(challenge *codec.Auth) (*codec.Auth, error) {
	if _, err := h.stream.Write(challenge.Append(nil, codec.V5)); err != nil {
		return nil, err
	}
	header, body, err := h.readPacket(codec.AUTH, codec.V5)
	if err != nil {
		return nil, err
	}
	answer := new(codec.Auth)
	return answer, answer.Decode(header, body, codec.V5)
}

// refuse sends a CONNACK where the client's version has one for the cause. It
// reports whether the client has been sent an answer of any kind.
func (h *handshake) refuse(cause error) bool {
	var refusal *codec.Error
	if !errors.As(cause, &refusal) {
		// These layers have written their own: an alert, or an HTTP status.
		return (errors.Is(cause, ErrTLS) || errors.Is(cause, ErrWebSocket)) && !errors.Is(cause, os.ErrDeadlineExceeded)
	}
	if h.connect.Version != codec.V5 && !hasReturnCode(refusal.Reason) {
		return false
	}
	connack := codec.Connack{Reason: refusal.Reason, Properties: codec.Properties(nil).AppendBytes(codec.ReasonString, []byte(refusal.Cause))}
	packet := connack.Append(nil, h.connect.Version)
	if limit, ok := h.connect.Properties.Uint(codec.MaximumPacketSize); ok && len(packet) > int(limit) {
		connack.Properties = nil // [MQTT-3.2.2-19]
		packet = connack.Append(nil, h.connect.Version)
	}
	_ = h.raw.SetDeadline(time.Now().Add(refuseLinger))
	if _, err := h.stream.Write(packet); err != nil {
		return false
	}
	if h.layers != nil {
		h.layers.writeClose()
	}
	return true
}

// linger discards input, which unread would cause a reset that could overtake the
// answer.
func (h *handshake) linger() {
	_ = h.raw.SetDeadline(time.Now().Add(refuseLinger))
	if half, ok := h.raw.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, h.raw) // until the client closes, or the deadline
	}
}

// hasReturnCode reports whether MQTT 3 answers this refusal. It closes without a
// word on a CONNECT that breaks the protocol.
func hasReturnCode(reason codec.Reason) bool {
	switch reason {
	case codec.UnsupportedProtocolVersion, codec.ClientIdentifierNotValid, codec.ServerUnavailable, codec.ServerBusy,
		codec.QuotaExceeded, codec.BadUserNameOrPassword, codec.NotAuthorized, codec.Banned:
		return true
	}
	return false
}
