//go:build linux

package driver

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The key and its answer are the example of RFC 6455, section 1.3.
const (
	exampleKey      = "dGhlIHNhbXBsZSBub25jZQ=="
	exampleResponse = "HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"
)

func TestFramesMaySplitAnywhere(t *testing.T) {
	long := bytes.Repeat([]byte("x"), 256)
	stream := slices.Concat([]byte(exampleResponse+"\x02\x02ab\x89\x02hi\x00\x00\x80\x7e\x01\x00"), long,
		[]byte("\x8a\x00\x82\x7f\x00\x00\x00\x00\x00\x00\x00\x01z"))
	rapid.Check(t, func(t *rapid.T) {
		var sent, got []byte
		w := webSocket{key: exampleKey, below: func(frame []byte) error {
			sent = append(sent, frame...)
			return nil
		}}
		for rest := stream; len(rest) > 0; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "read")
			var err error
			if got, err = w.unwrap(got, rest[:n]); err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		if string(got) != "ab"+string(long)+"z" {
			t.Fatalf("got %q", got)
		}
		if len(sent) != 8 || string([]byte{sent[0], sent[1], sent[6] ^ sent[2], sent[7] ^ sent[3]}) != "\x8a\x82hi" {
			t.Fatalf("answered the ping with % x", sent)
		}
	})
}

func TestSentFramesAreMaskedAtEveryLength(t *testing.T) {
	for size, header := range map[int]string{
		125: "\x82\xfd", 126: "\x82\xfe\x00\x7e", 65535: "\x82\xfe\xff\xff", 65536: "\x82\xff\x00\x00\x00\x00\x00\x01\x00\x00",
	} {
		data := payloads{size: size}.append(nil, 1, 1)
		w := webSocket{below: func([]byte) error { return nil }}
		if err := w.write(data); err != nil {
			t.Fatal(err)
		}
		mask, payload := w.frame[len(header):], w.frame[len(header)+4:]
		for i := range payload {
			payload[i] ^= mask[i%4]
		}
		if !bytes.HasPrefix(w.frame, []byte(header)) || !bytes.Equal(payload, data) {
			t.Errorf("the frame of %d bytes is wrong; it starts % x", size, w.frame[:10])
		}
	}
}

func TestWebSocketErrors(t *testing.T) {
	for stream, want := range map[string]string{
		"HTTP/1.1 404 Not Found\r\n\r\n":           "answered 404 Not Found",
		"HTTP/1.1 101 Switching Protocols\r\n\r\n": "does not fit the key",
		exampleResponse + "\x81\x01a":              "bad WebSocket frame",
		exampleResponse + "\x82\x81":               "bad WebSocket frame",
		exampleResponse + "\x88\x00":               errClosed.Error(),
	} {
		w := webSocket{key: exampleKey, below: func([]byte) error { return errors.ErrUnsupported }}
		if _, err := w.unwrap(nil, []byte(stream)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want one with %q", stream, err, want)
		}
	}
}
