package valuegrowth_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

var filterCounts = []int{1000, 10_000}

func subscribeTo(qos byte, filters ...string) *codec.Subscribe {
	p := &codec.Subscribe{ID: 1}
	for _, filter := range filters {
		p.Subscriptions = p.Subscriptions.Append(codec.Subscription{Filter: []byte(filter), QoS: qos})
	}
	return p
}

func unsubscribeFrom(filters ...string) *codec.Unsubscribe {
	p := &codec.Unsubscribe{ID: 1}
	for _, filter := range filters {
		p.Filters = p.Filters.Append([]byte(filter))
	}
	return p
}

func numberedFilters(count int) []string {
	filters := make([]string, count)
	for i := range filters {
		filters[i] = fmt.Sprintf("f/%06d", i)
	}
	return filters
}

func (r *rig) expectAll(c *mqtttest.Client, t codec.Type, want codec.Reason) {
	if p := c.Expect(t); slices.ContainsFunc(p.Reasons, func(got codec.Reason) bool { return got != want }) {
		r.Fatalf("a %v has other reasons than %v", t, want)
	}
}

// BenchmarkGrowthSubscribe has persistent sessions, all at once, subscribe to the same filters with one
// packet each and unsubscribe with another. Each filter has a retained value that is still owed by then.
func BenchmarkGrowthSubscribe(b *testing.B) {
	for _, c := range []struct{ sessions, filters int }{{1, 1000}, {1, 10_000}, {10, 10_000}} {
		b.Run(fmt.Sprintf("%dx%d", c.sessions, c.filters), func(b *testing.B) {
			r, filters := newRig(b), numberedFilters(c.filters)
			r.publish(c.filters, func(i int) mqtttest.Message {
				return mqtttest.Message{Topic: filters[i], Payload: "v", QoS: 1, Retain: true}
			})
			subscribe := subscribeTo(1, filters...).Append(nil, codec.V5)
			slices.Reverse(filters)
			unsubscribe := unsubscribeFrom(filters...).Append(nil, codec.V5)
			for b.Loop() {
				clients := make([]*mqtttest.Client, c.sessions)
				for i := range clients {
					clients[i] = r.connect(fmt.Sprint("gateway", i), mqtttest.Expiry(60), mqtttest.Property(codec.ReceiveMaximum, 1))
				}
				r.measure(func() {
					for _, client := range clients {
						client.Write(subscribe)
					}
					for _, client := range clients {
						r.expectAll(client, codec.SUBACK, codec.Reason(1))
						client.Expect(codec.PUBLISH)
					}
					for _, client := range clients {
						client.Write(unsubscribe)
					}
					for _, client := range clients {
						r.expectAll(client, codec.UNSUBACK, codec.Success)
					}
				})
				for _, client := range clients {
					client.Disconnect()
				}
			}
			r.report(c.sessions*c.filters, "filter")
		})
	}
}

// BenchmarkGrowthHugePacket sends a SUBSCRIBE or an UNSUBSCRIBE of 1.2 or 12 MB, and waits for any answer.
func BenchmarkGrowthHugePacket(b *testing.B) {
	for _, count := range []int{110_000, 1_100_000} {
		filters := numberedFilters(count)
		for _, packet := range []mqtttest.Encoder{subscribeTo(1, filters...), unsubscribeFrom(filters...)} {
			raw := packet.Append(nil, codec.V5)
			b.Run(fmt.Sprintf("%v/%d", codec.Type(raw[0]>>4), count), func(b *testing.B) {
				r := newRig(b)
				for b.Loop() {
					c := r.connect("greedy", mqtttest.Expiry(60))
					r.measure(func() {
						c.Write(raw)
						c.Next()
					})
					c.Close()
				}
				r.report(count, "filter")
			})
		}
	}
}

const huge = "huge"

// endings has the ways to end the offline session huge, and the expiry that each needs.
var endings = []struct {
	name   string
	expiry uint32
	end    func(*rig)
}{
	{"clean-start", 3600, func(r *rig) { r.connect(huge).Disconnect() }},
	{"expiry", 1, func(*rig) {}},
	{"operator", 3600, func(r *rig) {
		request, err := http.NewRequestWithContext(r.Context(), http.MethodDelete, "http://"+r.broker.AdminAddr().String()+"/api/v1/sessions/"+huge, nil)
		if err != nil {
			r.Fatal(err)
		}
		request.Header.Set("Authorization", "Bearer "+adminToken)
		response, err := http.DefaultClient.Do(request)
		if err != nil || response.Body.Close() != nil || response.StatusCode >= http.StatusMultipleChoices {
			r.Fatal(response, err)
		}
	}},
}

// benchmarkEndings measures each way to end a session that has some filters, and that fill has filled
// while it was offline. Its will tells that it has ended, and a later commit that the end has been applied.
func benchmarkEndings(b *testing.B, filters []string, fill func(*rig), units int, unit string, configure ...func(*engine.Config)) {
	will := mqtttest.Message{Topic: "ended", Payload: huge}
	for _, way := range endings {
		b.Run(way.name, func(b *testing.B) {
			r := newRig(b, configure...)
			watcher := r.connect("watcher")
			watcher.Subscribe(will.Topic, 0)
			for b.Loop() {
				c := r.connect(huge, mqtttest.Expiry(3600))
				c.Send(subscribeTo(1, filters...))
				r.expectAll(c, codec.SUBACK, codec.Reason(1))
				c.Disconnect()
				fill(r)
				c = r.connect(huge, mqtttest.Resume, mqtttest.Expiry(way.expiry), mqtttest.Property(codec.ReceiveMaximum, 1), mqtttest.Will(will), mqtttest.WillDelay(3600))
				c.Send(&codec.Disconnect{Reason: codec.DisconnectWithWill})
				for _, err := c.Read(); err == nil; {
					_, err = c.Read()
				}
				c.Close()
				if way.expiry == 1 { // or a second of the bystander's pings would be measured
					time.Sleep(980 * time.Millisecond)
				}
				r.measure(func() {
					way.end(r)
					watcher.ExpectMessage(will.Topic, will.Payload)
					r.connect("later", mqtttest.Expiry(3600)).Disconnect()
				})
			}
			r.report(units, unit)
		})
	}
}

// BenchmarkGrowthEndSubscribed ends a session with many subscriptions.
func BenchmarkGrowthEndSubscribed(b *testing.B) {
	for _, count := range filterCounts {
		b.Run(fmt.Sprint(count), func(b *testing.B) { benchmarkEndings(b, numberedFilters(count), func(*rig) {}, count, "filter") })
	}
}

// BenchmarkGrowthEndQueued ends a session with a deep queue, which is on the disk or, with store.sync
// = "memory", is not.
func BenchmarkGrowthEndQueued(b *testing.B) {
	for _, sync := range []string{engine.DefaultConfig().Store.Sync, "memory"} {
		for _, count := range []int{100_000, 1_000_000} {
			fill := func(r *rig) {
				r.publish(count, func(int) mqtttest.Message { return mqtttest.Message{Topic: "q", Payload: "v", QoS: 1} })
			}
			b.Run(fmt.Sprintf("%s/%d", sync, count), func(b *testing.B) {
				benchmarkEndings(b, []string{"q"}, fill, count, "message", func(c *engine.Config) { c.Store.Sync = sync })
			})
		}
	}
}
