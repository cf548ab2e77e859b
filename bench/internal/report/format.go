//go:build linux

package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weirmq/weir/bench/internal/workload"
)

const (
	noFigure        = "-"
	failed          = "failed"
	driverBoundMark = " *"
	driverBoundNote = `\* The driver, not the broker, was the limit: the broker may do better than this.`
)

// table is a header and then rows, all of one length.
type table [][]string

// String draws the table in Markdown, padded so that it also reads as plain
// text: names to the left, figures to the right.
func (t table) String() string {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	var b strings.Builder
	for n, row := range t {
		fmt.Fprintf(&b, "| %-*s |", widths[0], row[0])
		for i := 1; i < len(row); i++ {
			fmt.Fprintf(&b, " %*s |", widths[i], row[i])
		}
		if n == 0 {
			fmt.Fprintf(&b, "\n| %s |", strings.Repeat("-", widths[0]))
			for _, width := range widths[1:] {
				fmt.Fprintf(&b, " %s: |", strings.Repeat("-", width-1))
			}
		}
		b.WriteByte('\n')
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func paragraphs(parts []string) string { return strings.Join(parts, "\n\n") + "\n" }

// whole rounds a figure and separates its thousands.
func whole(value float64) string {
	if value < 0 {
		return "-" + whole(-value)
	}
	digits := strconv.FormatFloat(value, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func percent(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

func (f Figures) cost() string { return whole(f.BrokerNanoseconds) }

// split gives the cost in user and in system mode.
func (f Figures) split() string {
	if f.UserNanoseconds+f.SystemNanoseconds == 0 {
		return noFigure
	}
	return whole(f.UserNanoseconds) + " + " + whole(f.SystemNanoseconds)
}

// marked is for a figure that depends on the driver keeping up.
func (f Figures) marked(figure string) string {
	if f.DriverBound {
		return figure + driverBoundMark
	}
	return figure
}

func (f Figures) rate() string { return f.marked(whole(f.DeliveriesPerSecond)) }

func (f Figures) roundTrip() string { return whole(ratio(1e6, f.DeliveriesPerSecond)) }

func (f Figures) latency() string {
	return fmt.Sprintf("%.2f / %.2f / %.2f", f.P50Milliseconds, f.P99Milliseconds, f.MaxMilliseconds)
}

// Summary gives the main figures in one line, for progress reports.
func (f Figures) Summary(w workload.Workload) string {
	var parts []string
	for _, g := range gauges(w) {
		parts = append(parts, g.label+" "+g.text(f))
	}
	if !w.Timed() {
		return strings.Join(parts, ", ")
	}
	parts = append(parts, whole(f.DeliveriesPerSecond)+" deliveries a second")
	if f.BrokerNanoseconds > 0 {
		parts = append(parts, "broker "+f.cost()+" ns")
	}
	parts = append(parts, "driver "+whole(f.DriverNanoseconds)+" ns")
	if f.MaxMilliseconds > 0 {
		parts = append(parts, "p50 / p99 / max "+f.latency()+" ms")
	}
	if f.DriverBound {
		parts = append(parts, "limited by the driver")
	}
	return strings.Join(parts, ", ")
}
