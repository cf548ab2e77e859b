package engine_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// routingDefaults undoes what the tests' brokers have beside the defaults.
func routingDefaults(c *engine.Config) {
	c.Shards, c.Logger = engine.DefaultConfig().Shards, slog.New(slog.DiscardHandler)
}

// routingTime returns the processor time of the process, which has the clients as well as the broker.
func routingTime(tb testing.TB) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		tb.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// joinCrowd connects clients that subscribe to a filter at QoS 1, many at once so that they share syncs. With
// leave they disconnect again.
func (b *testBroker) joinCrowd(size int, filter string, leave bool, connect func(i int) *codec.Connect) (crowd []*mqtttest.Client) {
	const together = 100
	for first := 0; first < size; first += together {
		var clients []*mqtttest.Client
		for i := first; i < min(size, first+together); i++ {
			c := b.dial()
			c.Write(subscribePacket(1, 1, filter).Append(connect(i).Append(nil), codec.V5))
			clients = append(clients, c)
		}
		for _, c := range clients {
			c.ExpectReason(codec.CONNACK, codec.Success)
			if c.Expect(codec.SUBACK); leave {
				c.Send(new(codec.Disconnect))
			}
		}
		if !leave {
			crowd = append(crowd, clients...)
			continue
		}
		for _, c := range clients {
			_, _ = io.Copy(io.Discard, c.Conn) // any end will do
			c.Close()
		}
	}
	return crowd
}

func persistentDevice(i int) *codec.Connect {
	return mqtttest.NewConnect(fmt.Sprint("device-", i), mqtttest.Persistent)
}

func deviceWithWill(i int) *codec.Connect {
	return mqtttest.NewConnect(fmt.Sprint("device-", i), mqtttest.Will(mqtttest.Message{Topic: fmt.Sprint("status/", i), Payload: "gone"}))
}

func TestDropsForAnAbsentCrowdAreCounted(t *testing.T) {
	t.Parallel()
	const crowd = 100
	b := startBroker(t, func(c *engine.Config) { c.Admin.Token = "a-token-for-this-test" })
	b.joinCrowd(crowd, "all/#", true, persistentDevice)
	b.leaveSubscribed("last", "all/#")
	b.publishAtQoS0("all/news", "all/news")
	b.awaitDrops("offline_qos0", 2*(crowd+1))
	if *spread { // where they are counted only in the total
		return
	}
	b.apiWhy("last", "all/news").wantVerdict(`dropped 2 messages on "all/news"`, "offline_qos0")

	publisher := b.connect("publisher")
	publisher.Publish("all/kept", "1", 1)
	back := b.connect("last", mqtttest.Persistent)
	back.Receive("all/kept", "1")
	publisher.Publish("all/live", "2", 0)
	back.Receive("all/live", "2")
	b.awaitDrops("offline_qos0", 3*crowd+2)
	b.restart()
	if totals := b.apiSession(fmt.Sprint("device-", crowd-1)).DropTotals; len(totals) != 1 || totals[0].Count != 3 {
		t.Errorf("after a restart a session has dropped %+v, want 3 messages", totals)
	}
}

func TestAClusterCountsTheAbsentAndHoldsWills(t *testing.T) {
	t.Parallel()
	const crowd = 300
	b := startCluster(t, node.DefaultTiming).nodes[0]
	b.joinCrowd(crowd, "all/#", true, persistentDevice)
	b.connect("publisher").Publish("all/news", "1", 0)
	b.awaitDrops("offline_qos0", crowd)
	back := b.connect("device-7", mqtttest.Persistent)
	b.connect("publisher").Publish("all/live", "2", 0)
	back.Receive("all/live", "2")
	b.awaitDrops("offline_qos0", 2*crowd-1)

	back.Subscribe("status/#", 0)
	for _, c := range b.joinCrowd(crowd, "status/#", false, func(i int) *codec.Connect { return deviceWithWill(crowd + i) }) {
		c.Close()
	}
	wills := make(map[string]bool)
	for range crowd {
		wills[back.Expect(codec.PUBLISH).Topic] = true
	}
	if back.Ping(); len(wills) != crowd {
		t.Errorf("%d wills have come, want %d", len(wills), crowd)
	}
}

// BenchmarkGrowthWills has clients that watch each other's wills lose their connections at once. It ends when a
// watcher has all the wills. Run it with -benchtime 1x, or a few.
func BenchmarkGrowthWills(b *testing.B) {
	for _, size := range []int{700, 7000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			broker := startBroker(b, routingDefaults)
			watcher, bystander := broker.connect("watcher"), broker.connect("bystander")
			watcher.Subscribe("status/#", 0)
			var spent, longest time.Duration
			for b.Loop() {
				b.StopTimer()
				crowd := broker.joinCrowd(size, "status/#", false, deviceWithWill)
				b.StartTimer()
				start, done := routingTime(b), make(chan error, 1)
				go func() {
					for _, c := range crowd {
						c.Close()
					}
					var err error
					for wills := 0; wills < size && err == nil; wills++ {
						_, err = watcher.Read()
					}
					done <- err
				}()
				pace := time.NewTicker(5 * time.Millisecond)
				for ; len(done) == 0; <-pace.C {
					sent := time.Now()
					bystander.Ping()
					longest = max(longest, time.Since(sent))
				}
				pace.Stop()
				if err := <-done; err != nil {
					b.Fatal(err)
				}
				spent += routingTime(b) - start
			}
			b.ReportMetric(float64(spent)/float64(b.N*size), "cpu-ns/client")
			b.ReportMetric(longest.Seconds()*1000, "longest-ping-ms")
		})
	}
}

// measurePublishes sends what next appends, and reports the processor time for each of its publishes.
func measurePublishes(b *testing.B, c *mqtttest.Client, publishes int, next func(dst []byte) []byte) {
	var packets []byte
	start := routingTime(b)
	for b.Loop() {
		packets = codec.AppendPing(next(packets[:0]), codec.PINGREQ)
		c.Write(packets)
		for p := c.Next(); p.Type != codec.PINGRESP; {
			p = c.Next()
		}
	}
	b.ReportMetric(float64(routingTime(b)-start)/float64(b.N*publishes), "cpu-ns/publish")
}

// BenchmarkGrowthOffline publishes at QoS 0 to sessions that are all offline: steadily, and with a subscribe
// to their filter and its end before each publish.
func BenchmarkGrowthOffline(b *testing.B) {
	const burst = 100
	publish := (&codec.Publish{Topic: []byte("all/news"), Payload: []byte("news")}).Append(nil, codec.V5)
	change := (&codec.Unsubscribe{ID: 2, Filters: codec.Filters(nil).Append([]byte("all/#"))}).Append(subscribePacket(1, 0, "all/#").Append(nil, codec.V5), codec.V5)
	for _, size := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			broker := startBroker(b, routingDefaults)
			broker.joinCrowd(size, "all/#", true, persistentDevice)
			publisher := broker.connect("publisher")
			for name, packets := range map[string][]byte{"steady": publish, "changing": append(change, publish...)} {
				packets = bytes.Repeat(packets, burst)
				b.Run(name, func(b *testing.B) {
					measurePublishes(b, publisher, burst, func(dst []byte) []byte { return append(dst, packets...) })
				})
			}
		})
	}
}

// BenchmarkGrowthPatternACL publishes ever new topics, of which one of a wide filter's subscribers may read each.
func BenchmarkGrowthPatternACL(b *testing.B) {
	const burst = 100
	for _, size := range []int{200, 2000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			broker := startBroker(b, routingDefaults, func(c *engine.Config) {
				c.Auth.ACLFile = writeFile(b, "topic write dev/#\npattern read dev/%c/#\n")
			})
			crowd := broker.joinCrowd(size, "dev/#", false, func(i int) *codec.Connect { return mqtttest.NewConnect(fmt.Sprint(i)) })
			go func() { _, _ = io.Copy(io.Discard, crowd[size-1].Conn) }() // until the clean-up closes it
			topics := 0
			measurePublishes(b, broker.connect("publisher"), burst, func(dst []byte) []byte {
				for range burst {
					topics++
					dst = (&codec.Publish{Topic: fmt.Appendf(nil, "dev/%d/%d", size-1, topics)}).Append(dst, codec.V5)
				}
				return dst
			})
			broker.awaitDrops("auth_acl_file", topics*(size-1))
		})
	}
}
