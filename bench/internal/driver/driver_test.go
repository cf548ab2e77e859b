//go:build linux

package driver

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weirmq/weir/bench/internal/workload"
	"github.com/weirmq/weir/codec"
)

const (
	// oneRound is over before any reply can come, so each window is filled once.
	oneRound = time.Nanosecond
	// patient is for runs that should not stall, and impatient for those that should.
	patient   = time.Minute
	impatient = 2 * time.Second
)

func TestMain(m *testing.M) {
	// A waiting driver keeps its P, and the fake brokers need others.
	runtime.GOMAXPROCS(2*runtime.GOMAXPROCS(0) + 1)
	os.Exit(m.Run())
}

func small(shape workload.Shape, publishers, qos int) workload.Workload {
	return workload.Workload{Name: "small", Shape: shape, Publishers: publishers, Subscribers: 3, QoS: qos, PayloadBytes: 64, Window: 16}
}

func drive(t *testing.T, broker *fakeBroker, w workload.Workload, timing Timing) (Result, error) {
	t.Helper()
	address, stop := broker.start(t)
	defer stop()
	return Run(t.Context(), Config{Address: address, PID: os.Getpid(), Workload: w, Timing: timing})
}

func TestCorrectBrokerPassesEveryWorkload(t *testing.T) {
	for _, standard := range workload.Standard() {
		t.Run(standard.Name, func(t *testing.T) {
			w, err := standard.With(workload.Overrides{Publishers: new(3), Subscribers: new(3)})
			if err != nil {
				t.Fatal(err)
			}
			broker := &fakeBroker{}
			result, err := drive(t, broker, w, Timing{Duration: 50 * time.Millisecond, Stall: patient})
			if err != nil {
				t.Fatal(err)
			}
			if want := uint64(broker.received * w.Copies()); result.Deliveries != want || want == 0 {
				t.Errorf("counted %d deliveries, the broker made %d", result.Deliveries, want)
			}
			if (result.Latency != nil) != w.Paced() {
				t.Errorf("latency is %v with a rate of %d", result.Latency, w.Rate)
			}
			for _, c := range broker.clients {
				if c.pubacks != c.sent*w.QoS {
					t.Errorf("%s acknowledged %d of %d deliveries at QoS %d", c.id, c.pubacks, c.sent, w.QoS)
				}
				if !c.cleanStart || (c.expiry > 0) != w.Persistent || c.lastExpiry != 0 {
					t.Errorf("%s: clean start %v, expiry %d at first and %d at last", c.id, c.cleanStart, c.expiry, c.lastExpiry)
				}
			}
		})
	}
}

func TestMeasuresWholeRoundsWithoutTheWarmup(t *testing.T) {
	w, broker := small(workload.Fanout, 1, 1), &fakeBroker{}
	result, err := drive(t, broker, w, Timing{Warmup: oneRound, Duration: oneRound, Stall: patient})
	if err != nil {
		t.Fatal(err)
	}
	if broker.received != 2*w.Window || result.Deliveries != uint64(w.Window*w.Subscribers) {
		t.Errorf("published %d and counted %d, want two windows and the deliveries of one", broker.received, result.Deliveries)
	}
}

func TestPacedRunSendsWhatIsDueEvenIfLate(t *testing.T) {
	w, broker := small(workload.Fanout, 1, 0), &fakeBroker{}
	w.Rate, w.Window = 100_000, 1
	result, err := drive(t, broker, w, Timing{Warmup: time.Millisecond, Duration: 2 * time.Millisecond, Stall: patient})
	if err != nil {
		t.Fatal(err)
	}
	if broker.received != 300 || result.Deliveries != 200*3 {
		t.Errorf("published %d and counted %d, want 300 and 600", broker.received, result.Deliveries)
	}
}

func TestStaggeredRunSendsWholeRounds(t *testing.T) {
	w, broker := small(workload.Fanout, 4, 1), &fakeBroker{}
	w.Rate, w.Staggered = 1000, true
	result, err := drive(t, broker, w, Timing{Warmup: time.Microsecond, Duration: 2500 * time.Microsecond, Stall: patient})
	if err != nil {
		t.Fatal(err)
	}
	if broker.received != 4*(1+3) || result.Deliveries != uint64(4*3*w.Subscribers) {
		t.Errorf("published %d and counted %d, want four rounds and the deliveries of three", broker.received, result.Deliveries)
	}
}

func TestConnectsMoreClientsThanHandshakes(t *testing.T) {
	w := small(workload.Fanout, 1, 0)
	w.Subscribers, w.Window = 2*handshakes+1, 1
	result, err := drive(t, &fakeBroker{}, w, Timing{Duration: oneRound, Stall: patient})
	if err != nil || result.Deliveries != uint64(w.Subscribers) {
		t.Errorf("counted %d deliveries with error %v, want %d", result.Deliveries, err, w.Subscribers)
	}
}

// A window of these fits neither a socket's buffer nor, one by one, the shared read buffer.
func TestLargeMessagesSurviveShortWritesAndSplitReads(t *testing.T) {
	w := small(workload.Fanout, 1, 1)
	w.PayloadBytes, w.Window = 3*readBytes+1, 8
	result, err := drive(t, &fakeBroker{}, w, Timing{Warmup: oneRound, Duration: oneRound, Stall: patient})
	if err != nil || result.Deliveries != 8*3 {
		t.Errorf("counted %d deliveries with error %v, want 24", result.Deliveries, err)
	}
}

func TestCountsFaults(t *testing.T) {
	fanout, pairs, shared := small(workload.Fanout, 1, 0), small(workload.Pairs, 3, 1), small(workload.Shared, 1, 1)
	for _, test := range []struct {
		name     string
		workload workload.Workload
		tamper   tamperer
		want     Faults
	}{
		{"fanout lost", fanout, lose(), Faults{Lost: 1}},
		{"fanout duplicated", fanout, duplicate(), Faults{Duplicated: 1}},
		{"fanout reordered", fanout, reorder(), Faults{Reordered: 1}},
		{"pairs lost", pairs, lose(), Faults{Lost: 1}},
		{"pairs duplicated", pairs, duplicate(), Faults{Duplicated: 1}},
		{"pairs reordered", pairs, reorder(), Faults{Reordered: 1}},
		{"shared lost", shared, lose(), Faults{Lost: 1}},
		{"shared duplicated", shared, duplicate(), Faults{Duplicated: 1}},
		{"shared reordered", shared, reorder(), Faults{Reordered: 1}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			timing := Timing{Duration: 20 * time.Millisecond, Stall: patient}
			if test.want.Lost > 0 {
				timing.Stall = impatient
			}
			_, err := drive(t, &fakeBroker{tamper: test.tamper}, test.workload, timing)
			checkFaults(t, err, test.want)
		})
	}
}

func checkFaults(t *testing.T, err error, want Faults) {
	t.Helper()
	var got *Faults
	if !errors.As(err, &got) {
		t.Fatalf("got error %v, want faults: %v", err, &want)
	}
	if diff := cmp.Diff(want, *got, cmpopts.IgnoreUnexported(Faults{})); diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestCatchesLateCopyToAnotherMember(t *testing.T) {
	var stolen []codec.Publish
	broker := &fakeBroker{
		tamper: onDelivery(func(message codec.Publish) []codec.Publish {
			stolen = []codec.Publish{message}
			return stolen
		}),
		beforePong: func(clientID string) []codec.Publish {
			if clientID == "weirbenchsub0002" {
				return stolen
			}
			return nil
		},
	}
	_, err := drive(t, broker, small(workload.Shared, 1, 1), Timing{Duration: oneRound, Stall: patient})
	checkFaults(t, err, Faults{Duplicated: 1})
}

// Each broker keeps one thing back for ever, so the faults show how far the publisher went without it.
func TestLoopIsClosed(t *testing.T) {
	starve := func(clientID string, _ int, message codec.Publish) []codec.Publish {
		if clientID == victim {
			return nil
		}
		return []codec.Publish{message}
	}
	receiveFive := codec.Connack{Properties: codec.Properties(nil).AppendUint(codec.ReceiveMaximum, 5)}
	for _, test := range []struct {
		name   string
		broker *fakeBroker
		want   Faults
	}{
		{"by every subscriber", &fakeBroker{tamper: starve}, Faults{Lost: 16}},
		{"by the acknowledgement", &fakeBroker{withholdAcks: true}, Faults{Unacknowledged: 16}},
		{"by Receive Maximum", &fakeBroker{withholdAcks: true, connack: receiveFive}, Faults{Unacknowledged: 5}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			_, err := drive(t, test.broker, small(workload.Fanout, 1, 1), Timing{Duration: time.Hour, Stall: impatient})
			checkFaults(t, err, test.want)
			if !errors.Is(err, errStalled) {
				t.Errorf("%v does not say that the broker stalled", err)
			}
		})
	}
}

func TestExplainsWhatTheBrokerDid(t *testing.T) {
	change := func(edit func(*codec.Publish)) tamperer {
		return onDelivery(func(message codec.Publish) []codec.Publish {
			edit(&message)
			return []codec.Publish{message}
		})
	}
	limit := func(id codec.PropertyID, value uint32) codec.Connack {
		return codec.Connack{Properties: codec.Properties(nil).AppendUint(id, value)}
	}
	for _, test := range []struct {
		name   string
		broker *fakeBroker
		want   string
	}{
		{"refusal", &fakeBroker{connack: codec.Connack{Reason: codec.NotAuthorized}}, "refused the connection: not authorized"},
		{"no QoS 1", &fakeBroker{connack: limit(codec.MaximumQoS, 0)}, "allows only QoS 0"},
		{"small packets", &fakeBroker{connack: limit(codec.MaximumPacketSize, 60)}, "Maximum Packet Size of 60"},
		{"damaged start", &fakeBroker{tamper: flipByte(64)}, "damaged"},
		{"damaged end", &fakeBroker{tamper: flipByte(1)}, "damaged"},
		{"cut short", &fakeBroker{tamper: change(func(m *codec.Publish) { m.Payload = m.Payload[:3] })}, "damaged"},
		{"downgraded", &fakeBroker{tamper: change(func(m *codec.Publish) { m.QoS = 0 })}, "at QoS 0, not 1"},
		{"renamed", &fakeBroker{tamper: change(func(m *codec.Publish) { m.Topic = []byte("other") })}, `under "other"`},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := drive(t, test.broker, small(workload.Fanout, 1, 1), Timing{Duration: oneRound, Stall: patient})
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got error %v, want one with %q", err, test.want)
			}
		})
	}
}

func TestInterruptStillRemovesSessions(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	broker := &fakeBroker{tamper: onDelivery(func(message codec.Publish) []codec.Publish {
		cancel()
		return []codec.Publish{message}
	})}
	w := small(workload.Pairs, 3, 1)
	w.Persistent = true
	address, stop := broker.start(t)
	_, err := Run(ctx, Config{Address: address, Workload: w, Timing: Timing{Duration: time.Hour, Stall: patient}})
	stop()
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got error %v, want cancellation", err)
	}
	for _, c := range broker.clients {
		if c.lastExpiry != 0 {
			t.Errorf("the session of %s was left behind", c.id)
		}
	}
}
