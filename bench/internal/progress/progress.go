// Package progress tells the user how far a series of runs has come.
package progress

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// interval is the longest silence.
const interval = 10 * time.Second

// Meter counts the runs, which are made one at a time.
type Meter struct {
	Output io.Writer
	Total  int
	begun  int
}

// Skip counts a run that will not be made.
func (m *Meter) Skip() { m.begun++ }

// Follow calls run, and writes a line now and then while that lasts. It then
// writes the outcome that run returned, unless that is empty.
func (m *Meter) Follow(title string, run func() (outcome string)) {
	m.begun++
	say := func(news string) { _, _ = fmt.Fprintf(m.Output, "[%d/%d] %s: %s\n", m.begun, m.Total, title, news) }
	start, done := time.Now(), make(chan struct{})
	var reminder sync.WaitGroup
	reminder.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(interval):
				say(fmt.Sprint("running for ", time.Since(start).Round(time.Second)))
			}
		}
	})
	outcome := run()
	close(done)
	reminder.Wait()
	if outcome != "" {
		say(outcome)
	}
}
