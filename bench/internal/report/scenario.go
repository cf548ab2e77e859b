//go:build linux

package report

import (
	"fmt"
	"slices"

	"github.com/weirmq/weir/bench/internal/workload"
)

// gauge is one figure of a scenario: a line of its table.
type gauge struct {
	label string
	value func(Figures) float64
	text  func(Figures) string
	// moreIsBetter turns the ratio round, so that above 1 Weir is always ahead.
	moreIsBetter bool
}

// newGauge makes a gauge for which less is better, and 0 means not measured.
func newGauge(label string, format func(float64) string, value func(Figures) float64) gauge {
	return gauge{label: label, value: value, text: func(f Figures) string {
		if value(f) == 0 {
			return noFigure
		}
		return format(value(f))
	}}
}

func rateGauge(label string) gauge {
	return gauge{label, func(f Figures) float64 { return f.DeliveriesPerSecond }, Figures.rate, true}
}

func mebibytes(bytes float64) string { return fmt.Sprintf("%.1f", bytes/(1<<20)) }

func hundredths(value float64) string { return fmt.Sprintf("%.2f", value) }

// gauges returns what is reported of a workload, beyond the figures of timed traffic. The first is its headline.
func gauges(w workload.Workload) []gauge {
	peak := func(f Figures) float64 { return f.PeakBytes }
	switch w.Scenario {
	case workload.Backlog:
		return []gauge{
			newGauge("peak MiB while filling", mebibytes, func(f Figures) float64 { return f.FilledPeakBytes }),
			newGauge("peak MiB through restart and drain", mebibytes, peak),
			newGauge("seconds from exec to CONNACK", hundredths, func(f Figures) float64 { return f.RestartSeconds }),
			newGauge("MiB on disk", mebibytes, func(f Figures) float64 { return f.DiskBytes }),
			rateGauge("messages drained a second"),
		}
	case workload.Stalled:
		return []gauge{newGauge("peak MiB", mebibytes, peak), rateGauge("healthy deliveries a second")}
	case workload.Idle:
		return []gauge{newGauge("bytes a connection", whole, func(f Figures) float64 { return f.ConnectionBytes })}
	case workload.Reconnect:
		return []gauge{
			newGauge("seconds until all are served", hundredths, func(f Figures) float64 { return f.StormSeconds }),
			newGauge("broker ns a reconnect", whole, func(f Figures) float64 { return f.ResumeNanoseconds }),
			{label: "failed attempts", value: func(f Figures) float64 { return f.FailedAttempts }, text: func(f Figures) string { return whole(f.FailedAttempts) }},
			newGauge("worst ms of existing traffic", hundredths, func(f Figures) float64 { return f.MaxMilliseconds }),
		}
	case workload.Wildcard:
		changes := newGauge("subscription changes a second", whole, func(f Figures) float64 { return f.ChangesPerSecond })
		changes.moreIsBetter = true
		return []gauge{changes}
	case workload.Retained:
		return []gauge{
			rateGauge("values replayed a second"),
			newGauge("broker ns a value", whole, func(f Figures) float64 { return f.BrokerNanoseconds }),
			newGauge("peak MiB", mebibytes, peak),
		}
	default:
		return nil
	}
}

func (g gauge) lead(weir, peer *Figures) string {
	if weir == nil || peer == nil || g.value(*weir) <= 0 || g.value(*peer) <= 0 {
		return noFigure
	}
	if g.moreIsBetter {
		weir, peer = peer, weir
	}
	return hundredths(g.value(*peer) / g.value(*weir))
}

func (g gauge) cell(f *Figures) string {
	if f == nil {
		return failed
	}
	return g.text(*f)
}

// scenarioTable sets the brokers side by side on each gauge of a row.
func (c Comparison) scenarioTable(row Row) table {
	rows := table{c.header(row.Workload.Title(), c.peers())}
	for _, g := range gauges(row.Workload) {
		line := []string{g.label}
		for _, cell := range row.Cells {
			line = append(line, g.cell(cell.Median))
		}
		for _, i := range c.peers() {
			line = append(line, g.lead(row.Cells[c.weir()].Median, row.Cells[i].Median))
		}
		rows = append(rows, line)
	}
	return rows
}

func (o Outcome) scenarioTable() table {
	rows := table{{o.Workload.Title(), "figure"}}
	for _, g := range gauges(o.Workload) {
		rows = append(rows, []string{g.label, g.cell(o.Figures)})
	}
	return rows
}

// scenarioNotes says where the brokers were not treated alike.
func (c Comparison) scenarioNotes() []string {
	ran := func(scenario workload.Scenario) bool {
		return slices.ContainsFunc(c.Rows, func(row Row) bool { return row.Workload.Scenario == scenario })
	}
	var notes []string
	if ran(workload.Backlog) {
		notes = append(notes, "For a restart Weir is killed with SIGKILL. Peers run with persistence on and are stopped cleanly, "+
			"because only then do they save; the time and memory that saving takes are not counted.")
	}
	if ran(workload.Stalled) {
		notes = append(notes, "With stalled subscribers, peers are set to queue at most 1,000 messages or 4 MiB for a client.")
	}
	return notes
}
