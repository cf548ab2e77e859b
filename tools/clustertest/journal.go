package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// A journal puts the nodes' logs and what was done to them in one order, for whoever looks into a failure.
type journal struct{ lines []line }

type line struct {
	at   time.Time
	text string
}

func (j *journal) note(text string) { j.lines = append(j.lines, line{time.Now(), "test   " + text}) }

// add takes the output of a process that has just ended. What is not an entry of its log are its last words.
func (j *journal) add(node int, output string) {
	now := time.Now()
	for text := range strings.Lines(output) {
		at, err := time.Parse(time.RFC3339Nano, weirproc.ParseEntry(text)["time"])
		if err != nil {
			at = now
		} else {
			_, text, _ = strings.Cut(text, ",")
		}
		j.lines = append(j.lines, line{at, fmt.Sprintf("node %d %s", node, strings.TrimSuffix(text, "\n"))})
	}
}

func (j *journal) write(path string) error {
	slices.SortStableFunc(j.lines, func(a, b line) int { return a.at.Compare(b.at) })
	var text []byte
	for _, l := range j.lines {
		text = fmt.Appendf(text, "%s %s\n", l.at.Format("15:04:05.000"), l.text)
	}
	return os.WriteFile(path, text, 0o600)
}
