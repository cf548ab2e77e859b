//go:build linux

package driver

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/http"
)

// A frame of RFC 6455 is two bytes, a longer length if the second says so, a
// mask if the client sent it, and the payload.
const (
	opContinuation = 0x0
	opBinary       = 0x2
	opClose        = 0x8
	opPing         = 0x9
	opPong         = 0xA

	finalBit, maskBit  = 0x80, 0x80
	length16, length64 = 126, 127

	acceptSuffix    = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
	longestResponse = 16 << 10
)

// webSocket frames MQTT. It treats what it receives as a stream, so it need never hold a whole frame.
type webSocket struct {
	endpoint Endpoint
	below    func([]byte) error

	key  string // of the handshake; empty once that is over
	held []byte // written before then
	// head is the start of the HTTP response, of a frame's header or of a control frame.
	head      []byte
	remaining uint64 // payload bytes of the present data frame
	frame     []byte // what is being sent
}

func (w *webSocket) open() error {
	w.key = base64.StdEncoding.EncodeToString([]byte(rand.Text()[:16]))
	return w.below(fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"+
		"Sec-WebSocket-Key: %s\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n",
		w.endpoint.path, w.endpoint.hostPort, w.key))
}

func (w *webSocket) write(data []byte) error {
	if w.key != "" || len(data) == 0 {
		w.held = append(w.held, data...)
		return nil
	}
	return w.send(opBinary, data)
}

func (w *webSocket) send(opcode byte, data []byte) error {
	frame := w.frame[:0]
	frame = append(frame, finalBit|opcode)
	switch {
	case len(data) < length16:
		frame = append(frame, maskBit|byte(len(data)))
	case len(data) <= math.MaxUint16:
		frame = binary.BigEndian.AppendUint16(append(frame, maskBit|length16), uint16(len(data)))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, maskBit|length64), uint64(len(data)))
	}
	var mask [4]byte
	_, _ = rand.Read(mask[:]) // It never fails.
	w.frame = append(append(frame, mask[:]...), data...)

	payload, half := w.frame[len(w.frame)-len(data):], uint64(binary.LittleEndian.Uint32(mask[:]))
	for ; len(payload) >= wordBytes; payload = payload[wordBytes:] {
		binary.LittleEndian.PutUint64(payload, binary.LittleEndian.Uint64(payload)^(half<<32|half))
	}
	for i := range payload {
		payload[i] ^= mask[i%len(mask)]
	}
	return w.below(w.frame)
}

func (w *webSocket) unwrap(dst, wire []byte) (_ []byte, err error) {
	if w.key != "" {
		if wire, err = w.upgrade(wire); err != nil {
			return dst, err
		}
	}
	for before := len(dst); len(wire) > 0 && err == nil; {
		if w.remaining > 0 {
			n := min(w.remaining, uint64(len(wire)))
			dst, wire, w.remaining = append(dst, wire[:n]...), wire[n:], w.remaining-n
			continue
		}
		n := min(w.headBytes()-len(w.head), len(wire))
		w.head, wire = append(w.head, wire[:n]...), wire[n:]
		if len(w.head) == w.headBytes() {
			err = w.onHead()
		}
		if errors.Is(err, errClosed) && len(dst) > before {
			return dst, nil // It may say why the broker is closing.
		}
	}
	return dst, err
}

// headBytes returns how long the head is, as far as its start shows.
func (w *webSocket) headBytes() int {
	if len(w.head) < 2 {
		return 2
	}
	switch length := int(w.head[1] &^ maskBit); {
	case length == length16:
		return 4
	case length == length64:
		return 10
	case w.head[0]&opClose != 0:
		return 2 + length
	default:
		return 2
	}
}

func (w *webSocket) onHead() error {
	head := w.head
	w.head = w.head[:0]
	switch opcode, length := head[0]&^finalBit, head[1]; {
	case length&maskBit != 0 || opcode >= opClose && length >= length16:
	case opcode == opBinary || opcode == opContinuation:
		w.remaining = uint64(length)
		switch length {
		case length16:
			w.remaining = uint64(binary.BigEndian.Uint16(head[2:]))
		case length64:
			w.remaining = binary.BigEndian.Uint64(head[2:])
		}
		return nil
	case opcode == opClose:
		return errClosed
	case opcode == opPing:
		return w.send(opPong, head[2:])
	case opcode == opPong:
		return nil
	}
	return fmt.Errorf("received a bad WebSocket frame, starting % x", head[:2])
}

// upgrade gathers and checks the HTTP response, and returns what follows it.
func (w *webSocket) upgrade(wire []byte) ([]byte, error) {
	w.head = append(w.head, wire...)
	_, rest, whole := bytes.Cut(w.head, []byte("\r\n\r\n"))
	if !whole && len(w.head) < longestResponse {
		return nil, nil
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(w.head)), nil)
	if err != nil {
		return nil, fmt.Errorf("WebSocket handshake: %w", err)
	}
	_ = response.Body.Close()
	accept := sha1.Sum([]byte(w.key + acceptSuffix))
	if response.StatusCode != http.StatusSwitchingProtocols {
		return nil, fmt.Errorf("WebSocket handshake: the broker answered %s", response.Status)
	}
	if response.Header.Get("Sec-WebSocket-Accept") != base64.StdEncoding.EncodeToString(accept[:]) {
		return nil, errors.New("WebSocket handshake: the broker's answer does not fit the key")
	}
	held := w.held
	w.key, w.head, w.held = "", nil, nil
	return rest, w.write(held)
}

func (w *webSocket) close() {}
