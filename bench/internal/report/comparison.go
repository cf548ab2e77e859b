//go:build linux

package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weirmq/weir/bench/internal/workload"
)

// subject is the broker that the others are compared with.
const subject = "weir"

// Comparison reports on several brokers.
type Comparison struct {
	Hardware string   `json:"hardware"`
	Pinned   bool     `json:"pinned"`
	Runs     int      `json:"runs"`
	Brokers  []Broker `json:"brokers"`
	Rows     []Row    `json:"results"`
	Notes    []string `json:"notes,omitempty"`
}

// Broker identifies one of the brokers compared.
type Broker struct {
	Name      string   `json:"name"`
	Version   string   `json:"version"`
	Arguments []string `json:"arguments,omitempty"`
	// Durability is what it promises as it was configured, worded to follow its name.
	Durability string `json:"durability"`
}

// Row is one workload, with a cell for each of Comparison.Brokers in turn.
type Row struct {
	Workload workload.Workload `json:"workload"`
	Cells    []Cell            `json:"brokers"`
}

// Cell is one broker's runs of one workload. One failed run leaves it without a median.
type Cell struct {
	Broker  string    `json:"broker"`
	Median  *Figures  `json:"median,omitempty"`
	Lead    *Lead     `json:"weir_ratio,omitempty"`
	Runs    []Figures `json:"runs,omitempty"`
	Failure *Failure  `json:"failure,omitempty"`
}

// Lead is Weir's ratio to a peer by each measure. Above 1, Weir is ahead.
type Lead struct {
	ProcessorTime float64 `json:"processor_time"`
	Rate          float64 `json:"rate"`
	P99           float64 `json:"latency_p99,omitempty"`
}

// Conclude works out the row's medians and ratios from its runs.
func (r Row) Conclude() {
	var weir *Figures
	for i := range r.Cells {
		if cell := &r.Cells[i]; cell.Failure == nil && len(cell.Runs) > 0 {
			cell.Median = new(Median(cell.Runs))
			if cell.Broker == subject {
				weir = cell.Median
			}
		}
	}
	for i := range r.Cells {
		if peer := r.Cells[i].Median; weir != nil && peer != nil && peer != weir {
			r.Cells[i].Lead = &Lead{
				ProcessorTime: ratio(peer.BrokerNanoseconds, weir.BrokerNanoseconds),
				Rate:          ratio(weir.DeliveriesPerSecond, peer.DeliveriesPerSecond),
				P99:           ratio(peer.P99Milliseconds, weir.P99Milliseconds),
			}
		}
	}
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// Failures counts the cells in which a run failed.
func (c Comparison) Failures() int {
	failures := 0
	for _, row := range c.Rows {
		for _, cell := range row.Cells {
			if cell.Failure != nil {
				failures++
			}
		}
	}
	return failures
}

// measure is one table of the comparison.
type measure struct {
	title   string
	applies func(workload.Workload) bool // to which of the timed ones
	figure  func(Figures) string
	lead    func(Lead) float64 // nil for a table without ratios
}

func measures() []measure {
	unpaced := func(w workload.Workload) bool { return !w.Paced() }
	costed := func(w workload.Workload) bool { return !w.Paced() || w.Staggered }
	return []measure{
		{"Nanoseconds of broker processor time a delivery:", costed, Figures.cost, func(l Lead) float64 { return l.ProcessorTime }},
		{"The same, in user mode + in the kernel:", costed, Figures.split, nil},
		{"Deliveries a second:", unpaced, Figures.rate, func(l Lead) float64 { return l.Rate }},
		{"Microseconds a round trip:", workload.Workload.Lockstep, Figures.roundTrip, func(l Lead) float64 { return l.Rate }},
		{"Milliseconds from due to received, p50 / p99 / max, with ratios at p99:", workload.Workload.Paced, func(f Figures) string { return f.marked(f.latency()) }, func(l Lead) float64 { return l.P99 }},
	}
}

// WriteJSON writes the report, with every run, as one JSON object.
func (c Comparison) WriteJSON(w io.Writer) error { return writeJSON(w, c) }

// WriteMarkdown writes a table for each measure, and then the conditions.
func (c Comparison) WriteMarkdown(w io.Writer) error {
	var parts []string
	for _, m := range measures() {
		if rows := c.table(m); len(rows) > 1 {
			parts = append(parts, m.title, rows.String())
		}
	}
	for _, row := range c.Rows {
		if rows := c.scenarioTable(row); len(rows) > 1 {
			parts = append(parts, rows.String())
		}
	}
	if rows := c.growthTable(); len(rows) > 1 {
		parts = append(parts, growthTitle, rows.String())
	}
	parts = append(parts, c.caveats()...)
	_, err := io.WriteString(w, paragraphs(append(parts, c.promises(), c.conditions())))
	return err
}

// weir returns Weir's place among the brokers, or -1.
func (c Comparison) weir() int {
	return slices.IndexFunc(c.Brokers, func(b Broker) bool { return b.Name == subject })
}

// peers returns the places of the brokers that Weir has a ratio to.
func (c Comparison) peers() []int {
	weir := c.weir()
	var places []int
	for i := range c.Brokers {
		if weir >= 0 && i != weir {
			places = append(places, i)
		}
	}
	return places
}

func (c Comparison) header(corner string, peers []int) []string {
	header := []string{corner}
	for _, broker := range c.Brokers {
		header = append(header, broker.Name)
	}
	for _, i := range peers {
		header = append(header, "times "+c.Brokers[i].Name)
	}
	return header
}

func (c Comparison) table(m measure) table {
	peers := c.peers()
	if m.lead == nil {
		peers = nil
	}
	rows := table{c.header("workload", peers)}
	for _, row := range c.Rows {
		if !row.Workload.Timed() || !m.applies(row.Workload) {
			continue
		}
		line := []string{row.Workload.Title()}
		for _, cell := range row.Cells {
			text := failed
			if cell.Median != nil {
				text = m.figure(*cell.Median)
			}
			line = append(line, text)
		}
		for _, i := range peers {
			text := noFigure
			if lead := row.Cells[i].Lead; lead != nil {
				text = fmt.Sprintf("%.2f", m.lead(*lead))
			}
			line = append(line, text)
		}
		rows = append(rows, line)
	}
	return rows
}

func (c Comparison) caveats() []string {
	var notes []string
	driverBound := false
	for _, row := range c.Rows {
		notes = append(notes, departures(row.Workload)...)
		for _, cell := range row.Cells {
			if cell.Failure != nil {
				notes = append(notes, fmt.Sprintf("%s failed %s: %s.", cell.Broker, row.Workload.Title(), cell.Failure.Message))
			}
			driverBound = driverBound || cell.Median != nil && cell.Median.DriverBound
		}
	}
	if driverBound {
		notes = append(notes, driverBoundNote)
	}
	return slices.Concat(notes, c.scenarioNotes(), c.Notes)
}

func (c Comparison) promises() string {
	lines := []string{"Durability, as configured:", ""}
	for _, broker := range c.Brokers {
		lines = append(lines, "- "+broker.Name+" "+broker.Durability+".")
	}
	return strings.Join(lines, "\n")
}

// title is the broker's name and version, with any arguments that it was given.
func (b Broker) title() string {
	if len(b.Arguments) > 0 {
		return b.Name + " " + b.Version + " with `" + strings.Join(b.Arguments, " ") + "`"
	}
	return b.Name + " " + b.Version
}

func (c Comparison) method() string {
	runs, placement := "One run", "the broker and the driver sharing all processors"
	if c.Runs > 1 {
		runs = fmt.Sprintf("Median of %d runs", c.Runs)
	}
	if c.Pinned {
		placement = "the broker pinned to one processor and the driver to another"
	}
	return runs + ", " + placement
}

func (c Comparison) conditions() string {
	titles, ratios := make([]string, len(c.Brokers)), ""
	for i, broker := range c.Brokers {
		titles[i] = broker.title()
	}
	if len(c.peers()) > 0 {
		ratios = " A ratio above 1 means that Weir is ahead."
	}
	return fmt.Sprintf("%s.%s\nBrokers: %s.\nHardware: %s.", c.method(), ratios, strings.Join(titles, ", "), c.Hardware)
}
