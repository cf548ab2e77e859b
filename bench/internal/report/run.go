//go:build linux

package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/weirmq/weir/bench/internal/workload"
)

// Run reports on one broker.
type Run struct {
	Address  string    `json:"address"`
	Hardware string    `json:"hardware"`
	Results  []Outcome `json:"results"`
}

// Outcome is one run of one workload. It has figures or a failure.
type Outcome struct {
	Workload workload.Workload `json:"workload"`
	Figures  *Figures          `json:"figures,omitempty"`
	Failure  *Failure          `json:"failure,omitempty"`
}

// WriteJSON writes the report as one JSON object.
func (r Run) WriteJSON(w io.Writer) error { return writeJSON(w, r) }

// WriteMarkdown writes the report as a table with notes.
func (r Run) WriteMarkdown(w io.Writer) error {
	rows := table{{"workload", "deliveries a second", "broker ns", "user + kernel", "broker busy", "driver ns", "driver busy"}}
	var tables, notes []string
	driverBound := false
	for _, outcome := range r.Results {
		name, f := outcome.Workload.Title(), outcome.Figures
		notes = append(notes, departures(outcome.Workload)...)
		if f == nil {
			notes = append(notes, fmt.Sprintf("%s failed: %s.", name, outcome.Failure.Message))
		}
		driverBound = driverBound || f != nil && f.DriverBound
		if outcome.Workload.Scenario != workload.Steady {
			tables = append(tables, outcome.scenarioTable().String())
		}
		if !outcome.Workload.Timed() {
			continue
		}
		if f == nil {
			rows = append(rows, []string{name, failed, noFigure, noFigure, noFigure, noFigure, noFigure})
			continue
		}
		cost, busy := noFigure, noFigure
		if f.BrokerNanoseconds > 0 {
			cost, busy = f.cost(), percent(f.BrokerBusy)
		}
		rows = append(rows, []string{name, f.rate(), cost, f.split(), busy, whole(f.DriverNanoseconds), percent(f.DriverBusy)})
		if outcome.Workload.Paced() {
			notes = append(notes, fmt.Sprintf("%s, p50 / p99 / max: %s ms.", name, f.latency()))
		}
	}
	if driverBound {
		notes = append(notes, driverBoundNote)
	}
	conditions := "Driver on " + r.Hardware + "."
	if len(rows) > 1 {
		tables = slices.Insert(tables, 0, rows.String())
		conditions = "Nanoseconds are processor time a delivery. " + conditions
	}
	_, err := io.WriteString(w, paragraphs(slices.Concat(tables, notes, []string{conditions})))
	return err
}

// departures returns a note if flags changed the workload, so that its figures
// are not taken for those of the standard one.
func departures(w workload.Workload) []string {
	if slices.Contains(workload.All(), w) {
		return nil
	}
	return []string{fmt.Sprintf("%s was changed to %s.", w.Title(), w.Summary())}
}
