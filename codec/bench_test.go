package codec

import "testing"

var benchPublish = Publish{
	Topic: []byte("fleet/0042/telemetry"), Payload: make([]byte, 64), ID: 1, QoS: 1,
	Properties: Properties(nil).AppendUint(MessageExpiryInterval, 60),
}

func BenchmarkDecodeHeader(b *testing.B) {
	packet := wire("40 02 0001")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := DecodeHeader(packet, V5); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkPacket(b *testing.B) {
	for _, e := range []example{
		{name: "publish-3.1.1", version: V311, packet: &benchPublish},
		{name: "publish-5", version: V5, packet: &benchPublish},
		{name: "puback", version: V5, packet: &Ack{Type: PUBACK, ID: 1}},
	} {
		buf := encode(nil, e.packet, e.version)
		b.Run("decode/"+e.name, func(b *testing.B) {
			var d decoder
			b.ReportAllocs()
			for b.Loop() {
				if _, err := d.decode(buf, e.version); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run("append/"+e.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				buf = encode(buf[:0], e.packet, e.version)
			}
		})
	}
}
