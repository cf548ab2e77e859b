//go:build linux

// Package report turns measurements into Markdown and JSON.
package report

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/weirmq/weir/bench/internal/driver"
)

// Figures is what is reported of one run, or the median of several.
// Those of the broker's processor are 0 when its process is not known.
type Figures struct {
	Deliveries          float64 `json:"deliveries"`
	Seconds             float64 `json:"seconds"`
	DeliveriesPerSecond float64 `json:"deliveries_per_second"`
	BrokerNanoseconds   float64 `json:"broker_ns_per_delivery,omitempty"`
	DriverNanoseconds   float64 `json:"driver_ns_per_delivery"`
	// UserNanoseconds and SystemNanoseconds are the parts of BrokerNanoseconds, or 0 if the run was too short to tell.
	UserNanoseconds   float64 `json:"broker_user_ns_per_delivery,omitempty"`
	SystemNanoseconds float64 `json:"broker_system_ns_per_delivery,omitempty"`
	// BrokerBusy and DriverBusy are processor time over time by the clock.
	BrokerBusy float64 `json:"broker_busy,omitempty"`
	DriverBusy float64 `json:"driver_busy"`
	// DriverBound means that the rate is the driver's limit rather than the broker's.
	DriverBound bool `json:"driver_bound"`

	P50Milliseconds float64 `json:"latency_p50_ms,omitempty"`
	P99Milliseconds float64 `json:"latency_p99_ms,omitempty"`
	MaxMilliseconds float64 `json:"latency_max_ms,omitempty"`

	// These are the figures of driver.State.
	FilledPeakBytes   float64 `json:"filled_peak_bytes,omitempty"`
	PeakBytes         float64 `json:"peak_bytes,omitempty"`
	DiskBytes         float64 `json:"disk_bytes,omitempty"`
	RestartSeconds    float64 `json:"restart_seconds,omitempty"`
	ConnectionBytes   float64 `json:"bytes_per_connection,omitempty"`
	StormSeconds      float64 `json:"storm_seconds,omitempty"`
	ResumeNanoseconds float64 `json:"broker_ns_per_reconnect,omitempty"`
	FailedAttempts    float64 `json:"failed_attempts,omitempty"`
	ChangesPerSecond  float64 `json:"subscription_changes_per_second,omitempty"`
}

// leastTicks is the fewest from which processor time is divided between user and system mode.
const leastTicks = 10

// NewFigures derives the figures of a successful run.
func NewFigures(r driver.Result) Figures {
	f := Figures{
		Deliveries:          float64(r.Deliveries),
		Seconds:             r.Elapsed.Seconds(),
		DeliveriesPerSecond: ratio(float64(r.Deliveries), r.Elapsed.Seconds()),
		BrokerNanoseconds:   ratio(float64(r.BrokerTime), float64(r.Deliveries)),
		DriverNanoseconds:   ratio(float64(r.DriverTime), float64(r.Deliveries)),
		BrokerBusy:          ratio(float64(r.BrokerTime), float64(r.Elapsed)),
		DriverBusy:          ratio(float64(r.DriverTime), float64(r.Elapsed)),

		FilledPeakBytes:   float64(r.FilledPeakBytes),
		PeakBytes:         float64(r.PeakBytes),
		DiskBytes:         float64(r.DiskBytes),
		RestartSeconds:    r.Restart.Seconds(),
		ConnectionBytes:   r.ConnectionBytes,
		StormSeconds:      r.Storm.Seconds(),
		ResumeNanoseconds: ratio(float64(r.BrokerTime), float64(r.Resumed)),
		FailedAttempts:    float64(r.FailedAttempts),
		ChangesPerSecond:  ratio(float64(r.Changes), r.Elapsed.Seconds()),
	}
	if ticks := r.BrokerTicks.User + r.BrokerTicks.System; ticks >= leastTicks {
		f.SystemNanoseconds = f.BrokerNanoseconds * float64(r.BrokerTicks.System) / float64(ticks)
		f.UserNanoseconds = f.BrokerNanoseconds - f.SystemNanoseconds
	}
	if r.Latency != nil {
		const millisecond = float64(time.Millisecond)
		f.P50Milliseconds = float64(r.Latency.P50) / millisecond
		f.P99Milliseconds = float64(r.Latency.P99) / millisecond
		f.MaxMilliseconds = float64(r.Latency.Max) / millisecond
	}
	f.DriverBound = f.driverBound()
	return f
}

// driverBound holds if the driver hardly ever waited, or if it worked for most
// of the time and for longer than the broker did. When both are mostly idle
// the limit is something else: the disk, the window or the pace.
func (f Figures) driverBound() bool {
	return f.DriverBusy >= 0.95 || f.DriverBusy >= 0.5 && f.BrokerBusy > 0 && f.DriverBusy > f.BrokerBusy
}

func (f *Figures) numbers() []*float64 {
	return []*float64{
		&f.Deliveries, &f.Seconds, &f.DeliveriesPerSecond, &f.BrokerNanoseconds, &f.DriverNanoseconds,
		&f.BrokerBusy, &f.DriverBusy, &f.P50Milliseconds, &f.P99Milliseconds, &f.MaxMilliseconds,
		&f.FilledPeakBytes, &f.PeakBytes, &f.DiskBytes, &f.RestartSeconds, &f.ConnectionBytes,
		&f.StormSeconds, &f.FailedAttempts, &f.ChangesPerSecond, &f.ResumeNanoseconds, &f.UserNanoseconds, &f.SystemNanoseconds,
	}
}

// Median takes the median of each figure by itself. It needs at least one run.
func Median(runs []Figures) Figures {
	var median Figures
	values := make([]float64, len(runs))
	for field, number := range median.numbers() {
		for i := range runs {
			values[i] = *runs[i].numbers()[field]
		}
		slices.Sort(values)
		*number = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	median.DriverBound = median.driverBound()
	return median
}

// Failure is why there are no figures.
type Failure struct {
	Message string         `json:"message"`
	Faults  *driver.Faults `json:"faults,omitempty"`
}

// NewFailure describes the error that ended a run.
func NewFailure(err error) *Failure {
	failure := &Failure{Message: err.Error()}
	errors.As(err, &failure.Faults)
	return failure
}

func writeJSON[Report Run | Comparison](w io.Writer, report Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
