//go:build linux

package driver

import (
	"bytes"
	"compress/flate"
	"slices"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"pgregory.net/rapid"

	"github.com/weirmq/weir/bench/internal/workload"
	"github.com/weirmq/weir/codec"
)

// offline returns a run of one publisher and one subscriber at QoS 0, which
// needs no socket: what the one sends is, byte for byte, what the other expects.
func offline(payloadBytes, window int) *run {
	w := workload.Workload{Shape: workload.Fanout, Publishers: 1, Subscribers: 1, PayloadBytes: payloadBytes, Window: window}
	r := newRun(Config{Workload: w}, nil)
	r.limit = 1 << sequenceBits
	return r
}

func TestPacketsMaySplitAnywhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := offline(rapid.IntRange(workload.MinPayloadBytes, 300).Draw(t, "payload"), 5)
		c := &r.connections[0]
		for stream := r.appendMessages(nil, &r.publishers[0]); len(stream) > 0; {
			n := rapid.IntRange(1, len(stream)).Draw(t, "read")
			if err := r.consume(c, slices.Concat(c.partial, stream[:n])); err != nil {
				t.Fatal(err)
			}
			stream = stream[n:]
		}
		if r.delivered != 5 || r.inFlight != 0 || len(c.partial) != 0 {
			t.Fatalf("%d delivered, %d in flight, %d bytes left over", r.delivered, r.inFlight, len(c.partial))
		}
	})
}

func TestSkipsPropertiesThatTheBrokerAdds(t *testing.T) {
	r := offline(64, 1)
	sent := r.appendMessages(nil, &r.publishers[0])
	message := codec.Publish{
		Topic:      []byte(r.Workload.Topic(0)),
		Properties: codec.Properties(nil).AppendUser([]byte("trace"), bytes.Repeat([]byte("x"), 200)),
		Payload:    sent[len(sent)-64:],
	}
	if err := r.consume(&r.connections[0], message.Append(nil, codec.V5)); err != nil || r.delivered != 1 {
		t.Errorf("%d delivered with error %v", r.delivered, err)
	}
}

func TestArbitraryPublishIsAnErrorNotAPanic(t *testing.T) {
	r := offline(64, 1)
	rapid.Check(t, func(t *rapid.T) {
		body := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 2, 0x7F, 0x80, 0xFF}), 0, 80).Draw(t, "body")
		if err := r.consume(&r.connections[0], append([]byte{publishByte, byte(len(body))}, body...)); err == nil {
			t.Fatal("accepted")
		}
	})
}

func TestLatencyRunsFromWhenAMessageWasDue(t *testing.T) {
	s := schedule{start: 1000, first: 7, interval: 20, stagger: 5, readAt: 1100, latencies: hdrhistogram.New(1, 1000, 3)}
	s.record(0, 7)
	s.record(2, 10)
	if s.latencies.Max() != 100 || s.latencies.Min() != 30 {
		t.Errorf("recorded %d and %d, want 100 and 30", s.latencies.Max(), s.latencies.Min())
	}
}

func TestPayloadsDoNotCompress(t *testing.T) {
	for _, size := range []int{8, 13, 64, 4096} {
		var stream []byte
		for sequence := range uint64(64 << 10 / size) {
			stream = payloads{key: uint64(time.Hour), size: size}.append(stream, 42, sequence)
		}
		var packed bytes.Buffer
		writer, _ := flate.NewWriter(&packed, flate.BestCompression)
		_, _ = writer.Write(stream)
		_ = writer.Close()
		if packed.Len() < len(stream)*99/100 {
			t.Errorf("%d bytes of %d-byte payloads compress to %d", len(stream), size, packed.Len())
		}
	}
}

// round publishes one window and receives it.
func round(tb testing.TB, r *run, wire *[]byte) {
	*wire = r.appendMessages((*wire)[:0], &r.publishers[0])
	if err := r.consume(&r.connections[0], *wire); err != nil {
		tb.Fatal(err)
	}
}

func TestMessagesDoNotAllocate(t *testing.T) {
	r, wire := offline(64, 128), []byte(nil)
	if allocations := testing.AllocsPerRun(10, func() { round(t, r, &wire) }); allocations != 0 || r.delivered != 11*128 {
		t.Errorf("%v allocations a round, %d deliveries in all", allocations, r.delivered)
	}
}

func BenchmarkRoundOf128(b *testing.B) {
	r, wire := offline(64, 128), []byte(nil)
	b.ReportAllocs()
	for b.Loop() {
		round(b, r, &wire)
	}
}
