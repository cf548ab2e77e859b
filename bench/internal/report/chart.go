//go:build linux

package report

import (
	"fmt"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/weirmq/weir/bench/internal/workload"
)

// The chart's measurements, in pixels.
const (
	chartWidth = 800
	margin     = 24
	barsLeft   = 230
	longestBar = 440
	barHeight  = 14
	barPitch   = 17
	groupGap   = 12
	linePitch  = 17
	// lineCharacters is how much small print fits between the margins.
	lineCharacters = 112
)

// The chart brings its own background, so it can be read on any page even
// where the viewer's preference for dark is unknown or differs from the page.
const chartOpening = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif">
<title>MQTT brokers compared</title>
<style>@media (prefers-color-scheme: dark) { .card { fill: #0d1117; stroke: #3d444d } .ink { fill: #e6edf3 } .faint { fill: #9ea7b3 } }</style>
<rect class="card" x="0.5" y="0.5" width="%[3]d" height="%[4]d" rx="8" fill="#ffffff" stroke="#d1d9e0"/>
`

// Styles of text.
const (
	headingText = `class="ink" fill="#1f2328" font-size="15" font-weight="bold"`
	labelText   = `class="ink" fill="#1f2328" font-size="13"`
	smallText   = `class="faint" fill="#59636e" font-size="12"`
)

// colour goes by name, so that a broker looks the same in every chart.
func colour(broker string) string {
	switch broker {
	case subject:
		return "#2f81f7"
	case "flashmq":
		return "#d9822b"
	default:
		return "#8b949e"
	}
}

// headline returns the one figure by which a workload is charted.
func headline(w workload.Workload) gauge {
	switch {
	case !w.Timed():
		return gauges(w)[0]
	case w.Paced() && !w.Staggered:
		return newGauge("milliseconds of latency at p99", hundredths, func(f Figures) float64 { return f.P99Milliseconds })
	}
	g := newGauge("deliveries a second of broker processor time", whole, func(f Figures) float64 { return ratio(1e9, f.BrokerNanoseconds) })
	g.moreIsBetter = true
	return g
}

// canvas is a chart being drawn from the top down.
type canvas struct {
	strings.Builder
	y int
}

func (c *canvas) text(x, y int, style, text string) {
	fmt.Fprintf(&c.Builder, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, style, html.EscapeString(text))
}

func (c *canvas) bar(x, width int, broker string) {
	fmt.Fprintf(&c.Builder, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"2\" fill=\"%s\"/>\n", x, c.y, width, barHeight, colour(broker))
}

// group draws a workload's bars, to a scale of their own that starts at 0.
func (c *canvas) group(row Row, g gauge) {
	most := 0.0
	for _, cell := range row.Cells {
		if cell.Median != nil {
			most = max(most, g.value(*cell.Median))
		}
	}
	const baseline, gap = 11, 8
	c.text(margin, c.y+baseline, labelText, row.Workload.Title())
	for _, cell := range row.Cells {
		c.text(barsLeft-gap, c.y+baseline, smallText+` text-anchor="end"`, cell.Broker)
		end := barsLeft
		if cell.Median != nil {
			width := max(1, int(longestBar*ratio(g.value(*cell.Median), most)))
			c.bar(barsLeft, width, cell.Broker)
			end += width + gap
		}
		c.text(end, c.y+baseline, labelText, g.cell(cell.Median))
		c.y += barPitch
	}
	c.y += groupGap
}

// smallPrint draws a paragraph, broken between words.
func (c *canvas) smallPrint(paragraph string) {
	var lines []string
	for word := range strings.FieldsSeq(strings.NewReplacer("`", "", `\*`, "*").Replace(paragraph)) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < lineCharacters {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	for _, line := range lines {
		c.y += linePitch
		c.text(margin, c.y, smallText, line)
	}
}

// WriteSVG draws a group of bars for each workload, under a heading for each
// kind of figure, and then the conditions, so that the chart can stand alone.
func (c Comparison) WriteSVG(w io.Writer) error {
	drawing := canvas{y: margin}
	var drawn []string
	for _, first := range c.Rows {
		g := headline(first.Workload)
		if slices.Contains(drawn, g.label) {
			continue
		}
		drawn = append(drawn, g.label)
		better := "less"
		if g.moreIsBetter {
			better = "more"
		}
		drawing.text(margin, drawing.y+barHeight, headingText, strings.ToUpper(g.label[:1])+g.label[1:]+" ("+better+" is better)")
		drawing.y += barPitch + groupGap
		for _, row := range c.Rows {
			if headline(row.Workload).label == g.label {
				drawing.group(row, g)
			}
		}
	}
	drawing.smallPrint("Each workload has its own scale. " + c.method() + ".")
	if strings.Contains(drawing.String(), driverBoundMark+"<") {
		drawing.smallPrint(driverBoundNote)
	}
	for _, row := range c.Rows {
		drawing.smallPrint(strings.Join(departures(row.Workload), " "))
	}
	for _, note := range slices.Concat(c.scenarioNotes(), c.Notes) {
		drawing.smallPrint(note)
	}
	for _, broker := range c.Brokers {
		drawing.smallPrint(broker.title() + " " + broker.Durability + ".")
	}
	drawing.smallPrint("Hardware: " + c.Hardware + ".")
	height := drawing.y + margin
	_, err := io.WriteString(w, fmt.Sprintf(chartOpening, chartWidth, height, chartWidth-1, height-1)+drawing.String()+"</svg>\n")
	return err
}
