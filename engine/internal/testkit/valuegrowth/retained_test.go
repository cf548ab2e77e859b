package valuegrowth_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

var valueCounts = []int{30_000, 300_000}

// retainFleet stores three values for each device, and ten devices for each site.
func (r *rig) retainFleet(values int) {
	payload := strings.Repeat("v", 64)
	r.publish(values, func(i int) mqtttest.Message {
		topic := fmt.Sprintf("r/site%d/dev%d/%s", i/30, i/3, []string{"state", "cmd0", "cmd1"}[i%3])
		return mqtttest.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true}
	})
}

// BenchmarkGrowthRetainedFilter has 200 devices subscribe at once with a filter that few values match.
func BenchmarkGrowthRetainedFilter(b *testing.B) {
	const devices, marker = 200, "marker"
	for _, values := range valueCounts {
		b.Run(fmt.Sprint(values), func(b *testing.B) {
			stored := newRig(b)
			stored.retainFleet(values)
			stored.publish(1, func(int) mqtttest.Message {
				return mqtttest.Message{Topic: marker, Payload: "end", QoS: 1, Retain: true}
			})
			for _, c := range []struct {
				name, filter string
				matches      int
			}{
				{"no-such-level", "r/+/+/cmd7", 0},
				{"no-such-depth", "r/+/+", 0},
				{"one-device", "+/+/dev42/#", 3},
				{"one-value", "r/+/dev42/state", 1},
			} {
				b.Run(c.name, func(b *testing.B) {
					r := &rig{B: b, broker: stored.broker}
					for b.Loop() {
						clients := make([]*mqtttest.Client, devices)
						for i := range clients {
							clients[i] = r.connect(fmt.Sprint("device", i))
						}
						r.measure(func() {
							for _, client := range clients {
								client.Send(subscribeTo(0, c.filter, marker))
							}
							for _, client := range clients {
								client.Expect(codec.SUBACK)
								for range c.matches {
									client.Expect(codec.PUBLISH)
								}
								client.ExpectMessage(marker, "end")
							}
						})
						for _, client := range clients {
							client.Disconnect()
						}
					}
					r.report(devices, "filter")
				})
			}
		})
	}
}

// BenchmarkGrowthRetainedAfterRestart sends all values to one subscriber after another. The first, whose
// values must come from the disk, is reported apart.
func BenchmarkGrowthRetainedAfterRestart(b *testing.B) {
	for _, values := range valueCounts {
		b.Run(fmt.Sprint(values), func(b *testing.B) {
			r := newRig(b)
			r.retainFleet(values)
			r.stop()
			r.start()
			replay := func() {
				c := r.connect("reader")
				defer c.Close()
				packets := codec.NewReader(c.Conn, 256<<10)
				r.measure(func() {
					c.Send(subscribeTo(0, "r/#"))
					for range 1 + values {
						if _, _, err := packets.Next(codec.V5); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
			replay()
			first := r.used
			r.used = 0
			for b.Loop() {
				replay()
			}
			r.report(values, "value")
			b.ReportMetric(float64(first)/float64(values), "first-cpu-ns/value")
		})
	}
}
