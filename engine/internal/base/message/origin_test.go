package message

import (
	"strings"
	"testing"
	"unsafe"
)

func TestAMessageKeepsItsOriginApartFromItsPayload(t *testing.T) {
	if size := unsafe.Sizeof(Message{}); size != 64 {
		t.Errorf("a Message has %d bytes", size)
	}
	for _, want := range []Origin{{ClientID: "c"}, {ClientID: strings.Repeat("c", 65535), User: "u", Listener: "[::]:1883", OwnRights: true, Roles: "a\x00b"}} {
		for _, payload := range []string{"", "p", strings.Repeat("p", 60), strings.Repeat("p", 600)} {
			packed, late := want.Pack(nil), New([]byte("t"), []byte("\x01\x01"), []byte(payload))
			if _, ok := late.Origin(); ok || late.Size() != 3+len(payload) {
				t.Fatalf("a new message has an origin (%t), or %d bytes", ok, late.Size())
			}
			late.SetOrigin(packed)
			for _, m := range []*Message{late, late.Copy(), NewFrom([]byte("t"), []byte("\x01\x01"), []byte(payload), packed)} {
				got, ok := m.Origin()
				if !ok || got != want || string(m.Payload()) != payload || len(m.Content()) != 2+len(payload) || m.Size() != 3+len(payload)+len(packed) {
					t.Errorf("got %.40q from %.40v (%t), of size %d", m.Payload(), got, ok, m.Size())
				}
			}
		}
	}
}

func TestBadBytesAreNoOrigin(t *testing.T) {
	packed := string((&Origin{ClientID: "client", User: "user", Listener: ":1883"}).Pack(nil))
	bad := []string{packed + "x", "\x7f" + packed[1:], "\x00\xff\xff\xff\xff\xff\xff\x01"}
	for n := range len(packed) {
		bad = append(bad, packed[:n])
	}
	for _, b := range bad {
		if o, ok := UnpackOrigin(b); ok {
			t.Errorf("%q gives %+v", b, o)
		}
	}
}
