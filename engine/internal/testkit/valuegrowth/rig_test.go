package valuegrowth_test

import (
	"log/slog"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

const adminToken = "a token for benchmarks"

// A rig is a broker, and the sums of what has been measured on it.
type rig struct {
	*testing.B
	config  engine.Config
	broker  *engine.Broker
	used    time.Duration
	longest time.Duration
}

func newRig(b *testing.B, configure ...func(*engine.Config)) *rig {
	r := &rig{B: b, config: engine.DefaultConfig()}
	r.config.Listen, r.config.Admin.Listen, r.config.Admin.Token = []string{"127.0.0.1:0"}, "127.0.0.1:0", adminToken
	r.config.Shards, r.config.Store.Dir, r.config.Logger = 1, b.TempDir(), slog.New(slog.DiscardHandler)
	for _, change := range configure {
		change(&r.config)
	}
	r.start()
	b.Cleanup(r.stop)
	return r
}

func (r *rig) start() {
	var err error
	if r.broker, err = engine.Start(r.config); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) stop() {
	if err := r.broker.Close(); err != nil {
		r.Error(err)
	}
}

func (r *rig) connect(id string, options ...mqtttest.Option) *mqtttest.Client {
	return mqtttest.Dial(r, r.broker.Addrs()[0].String()).Connect(id, options...)
}

// publish has messages acknowledged, a window of them at a time.
func (r *rig) publish(count int, message func(i int) mqtttest.Message) {
	const window = 5000
	c := r.connect("publisher")
	for first := 0; first < count; first += window {
		var packets []mqtttest.Encoder
		for i := first; i < min(count, first+window); i++ {
			packets = append(packets, message(i).Packet(c.NextID()))
		}
		c.Send(packets...)
		for range packets {
			if p := c.Expect(codec.PUBACK); p.Reason.Failed() {
				r.Fatal(p)
			}
		}
	}
	c.Disconnect()
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure runs work while a bystander pings.
func (r *rig) measure(work func()) {
	const pause = 2 * time.Millisecond
	bystander, stop, done := r.connect("bystander"), make(chan struct{}), make(chan error, 1)
	go func() {
		for ping := codec.AppendPing(nil, codec.PINGREQ); ; {
			start := time.Now()
			_, err := bystander.Conn.Write(ping)
			if err == nil {
				_, err = bystander.Read()
			}
			r.longest = max(r.longest, time.Since(start))
			if err == nil {
				select {
				case <-time.After(pause):
					continue
				case <-stop:
				}
			}
			done <- err
			return
		}
	}()
	before := processorTime()
	work()
	r.used += processorTime() - before
	close(stop)
	if err := <-done; err != nil {
		r.Fatal("the bystander:", err)
	}
	bystander.Disconnect()
}

// report gives the cost of each of so many units in an iteration.
func (r *rig) report(units int, unit string) {
	r.ReportMetric(0, "ns/op") // which would include the preparation
	r.ReportMetric(float64(r.used)/float64(r.N*units), "cpu-ns/"+unit)
	r.ReportMetric(r.longest.Seconds()*1000, "wait-ms")
}
