package workload

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Published figures are for exactly these workloads.
func TestStandardWorkloads(t *testing.T) {
	var got []string
	for _, w := range Standard() {
		got = append(got, w.Name+": "+w.Summary()+"; "+w.Topic(42)+" to "+w.Filters(7)[0])
	}
	want := []string{
		"fanout-q0: 1 > 1000 fanout, QoS 0, clean, 64 B, window 128; fleet/0000/telemetry to fleet/0000/telemetry",
		"fanout-q1: 1 > 1000 fanout, QoS 1, clean, 64 B, window 128; fleet/0000/telemetry to fleet/0000/telemetry",
		"fanout-durable: 1 > 1000 fanout, QoS 1, persistent, 64 B, window 128; fleet/0000/telemetry to fleet/0000/telemetry",
		"fanout-4k: 1 > 1000 fanout, QoS 0, clean, 4096 B, window 16; fleet/0000/telemetry to fleet/0000/telemetry",
		"pairs-q0: 1000 > 1000 pairs, QoS 0, clean, 64 B, window 32; fleet/0042/telemetry to fleet/0007/telemetry",
		"pairs-durable: 1000 > 1000 pairs, QoS 1, persistent, 64 B, window 32; fleet/0042/telemetry to fleet/0007/telemetry",
		"fanin-shared: 1000 > 10 shared, QoS 1, clean, 64 B, window 8; fleet/0042/telemetry to $share/g/fleet/+/telemetry",
		"latency: 1 > 1000 fanout, QoS 0, clean, 64 B, 50 a second; fleet/0000/telemetry to fleet/0000/telemetry",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOverrides(t *testing.T) {
	pairs := Workload{Shape: Pairs, Publishers: 9, Subscribers: 9, QoS: 1, Persistent: true, PayloadBytes: 64, Window: 4}
	for _, test := range []struct {
		overrides Overrides
		want      string
	}{
		{Overrides{}, "9 > 9 pairs, QoS 1, persistent, 64 B, window 4"},
		{Overrides{Publishers: new(2)}, "2 > 2 pairs, QoS 1, persistent, 64 B, window 4"},
		{Overrides{Subscribers: new(3), Window: new(5)}, "3 > 3 pairs, QoS 1, persistent, 64 B, window 5"},
		{Overrides{QoS: new(0), Persistent: new(false), PayloadBytes: new(8), Rate: new(6)}, "9 > 9 pairs, QoS 0, clean, 8 B, 6 a second"},
	} {
		if got, err := pairs.With(test.overrides); err != nil || got.Summary() != test.want {
			t.Errorf("got %q with error %v, want %q", got.Summary(), err, test.want)
		}
	}
}
