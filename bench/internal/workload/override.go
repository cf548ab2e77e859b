package workload

import (
	"errors"
	"fmt"
	"math"
)

const (
	// MinPayloadBytes leaves room for the stamp that identifies a message.
	MinPayloadBytes = 8

	maxPayloadBytes = 64 << 20
	maxClients      = 1_000_000
	maxMessages     = 100_000_000
	maxRate         = 1_000_000
	// maxSize is beyond the limit of every count that a scale multiplies, and within an int.
	maxSize       = min(1<<40, math.MaxInt)
	maxStoreBytes = min(64<<30, math.MaxInt/8)
	// maxWindow keeps four windows within the range of packet identifiers.
	maxWindow = 8192
	// These bound the driver's memory.
	maxStreams     = 64 << 20
	maxValues      = 1 << 30
	maxWindowBytes = 2 << 30
)

// Overrides changes parts of a workload. A nil field changes nothing.
type Overrides struct {
	Publishers, Subscribers, QoS, PayloadBytes, Window, Rate *int
	Persistent                                               *bool
	// Crowd changes only a workload that has one.
	Crowd *int
	// Scale multiplies the one count that sizes a scenario.
	Scale *float64
}

// With returns w changed by o, or an error if the result cannot be run.
// For pairs, either count of clients sets both.
func (w Workload) With(o Overrides) (Workload, error) {
	if w.Shape == Pairs {
		override(&w.Publishers, o.Subscribers)
		override(&w.Subscribers, o.Publishers)
	}
	override(&w.Publishers, o.Publishers)
	override(&w.Subscribers, o.Subscribers)
	override(&w.QoS, o.QoS)
	override(&w.PayloadBytes, o.PayloadBytes)
	override(&w.Window, o.Window)
	override(&w.Rate, o.Rate)
	override(&w.Persistent, o.Persistent)
	w.Staggered = w.Staggered && w.Paced()
	if w.Crowd > 0 && o.Crowd != nil {
		if *o.Crowd < 1 {
			return Workload{}, fmt.Errorf("%s: the crowd must be 1 or more, not %d", w.Name, *o.Crowd)
		}
		w.Crowd = *o.Crowd
	}
	if o.Scale != nil && *o.Scale != 1 {
		w.Scale = *o.Scale
		size := w.size()
		*size = int(min(max(1, math.Round(float64(*size)*w.Scale)), maxSize))
		if w.Scenario == Steady && w.Shape == Pairs {
			w.Publishers = w.Subscribers
		}
	}
	if err := w.Validate(); err != nil {
		return Workload{}, fmt.Errorf("%s: %w", w.Title(), err)
	}
	return w, nil
}

// size returns the count to which a scenario's work is proportional.
func (w *Workload) size() *int {
	switch w.Scenario {
	case Backlog, Drain, Stalled:
		return &w.Messages
	case DeadConsumer:
		return &w.StoreBytes
	case Wildcard, Retained:
		return &w.Topics
	case Idle, Reconnect:
		return &w.Crowd
	default:
		return &w.Subscribers
	}
}

func override[T int | bool](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// Validate says why the workload cannot be run, if it cannot.
func (w Workload) Validate() error {
	for _, field := range []struct {
		name             string
		value, low, high int
	}{
		{"publishers", w.Publishers, 1, maxClients},
		{"subscribers", w.Subscribers, 1, maxClients},
		{"QoS", w.QoS, 0, 2},
		{"payload", w.PayloadBytes, MinPayloadBytes, maxPayloadBytes},
		{"window", w.Window, 1, maxWindow},
		{"rate", w.Rate, 0, maxRate},
		{"messages", w.Messages, 0, maxMessages},
		{"topics of a publisher", w.Topics, 0, maxDevices / max(1, w.Publishers)},
		{"bytes of the store", w.StoreBytes, 0, maxStoreBytes},
		{"further clients", w.Crowd, 0, maxClients},
	} {
		if field.value < field.low || field.value > field.high {
			return fmt.Errorf("%s must be from %d to %d, not %d", field.name, field.low, field.high, field.value)
		}
	}
	if w.Shape == Pairs && w.Publishers != w.Subscribers {
		return fmt.Errorf("pairs need as many publishers as subscribers, not %d and %d", w.Publishers, w.Subscribers)
	}
	if streams := int64(w.Subscribers) * int64(w.Sources()); streams > maxStreams {
		return fmt.Errorf("publishers times subscribers is %d, over the limit of %d", streams, maxStreams)
	}
	if bytes := int64(w.Publishers) * int64(w.Window) * int64(w.PayloadBytes); bytes > maxWindowBytes {
		return fmt.Errorf("publishers times window times payload is %d bytes, over the limit of %d GiB", bytes, maxWindowBytes>>30)
	}
	return w.validateScenario()
}

func (w Workload) validateScenario() error {
	switch {
	case w.Restarts() && (w.QoS == 0 || !w.Persistent):
		return errors.New("a backlog needs persistent sessions and a QoS above 0")
	case (w.Scenario == Drain || w.Scenario == DeadConsumer) && (w.Shape != Pairs || w.Subscribers < 2):
		return errors.New("this workload needs two pairs or more: one with the backlog, and the other traffic")
	case w.Scenario == Drain && !w.Paced():
		return errors.New("a drain needs paced traffic beside it")
	case w.Scenario == DeadConsumer && w.StoreBytes/w.PayloadBytes > maxMessages:
		return fmt.Errorf("the store would hold over %d messages", maxMessages)
	case w.Scenario == Stalled && int64(w.Crowd)*int64(w.Sources()) > maxStreams:
		return fmt.Errorf("publishers times stalled subscribers is over the limit of %d", maxStreams)
	case w.Scenario == Reconnect && (!w.Paced() || !w.Persistent):
		return errors.New("a storm needs persistent sessions and paced traffic")
	case int64(w.Subscribers)*int64(w.Sources())*int64(w.Topics) > maxValues:
		return fmt.Errorf("topics times subscribers is over the limit of %d", maxValues)
	case w.Paced() && !w.Timed() && w.Scenario != Reconnect && w.Scenario != Drain:
		return errors.New("this workload cannot be paced")
	}
	return nil
}
