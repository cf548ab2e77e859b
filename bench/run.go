//go:build linux

package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/weirmq/weir/bench/internal/driver"
	"github.com/weirmq/weir/bench/internal/host"
	"github.com/weirmq/weir/bench/internal/report"
	"github.com/weirmq/weir/bench/internal/workload"
)

// RunOptions configures Run.
type RunOptions struct {
	Options
	// Address is the broker's host and port.
	Address string
	// PID, unless 0, is the broker's process, whose processor time and memory are then reported.
	PID int
}

// Run drives a running broker with each workload once and writes a report.
// It goes on after a workload fails, and returns an error at the end.
func Run(ctx context.Context, o RunOptions) error {
	workloads, err := o.resolve()
	if err = cmp.Or(err, o.checkBroker(workloads)); err != nil {
		return usageError{err}
	}
	vacate, err := occupy(o.Processor)
	if err != nil {
		return err
	}
	defer vacate()

	run, failures := report.Run{Address: o.Address, Hardware: host.Describe()}, 0
	for _, w := range workloads {
		result, err := driver.Run(ctx, driver.Config{Address: o.Address, PID: o.PID, Workload: w, Timing: o.timing()})
		if ctx.Err() != nil || errors.Is(err, driver.ErrUnreachable) {
			if len(run.Results) > 0 {
				_ = o.write(run) // The reason for stopping matters more.
			}
			return cmp.Or(ctx.Err(), err)
		}
		outcome := report.Outcome{Workload: w}
		if err != nil {
			failures++
			outcome.Failure = report.NewFailure(err)
			_, _ = fmt.Fprintf(o.progress(), "%s: failed: %v\n", w.Name, err)
		} else {
			outcome.Figures = new(report.NewFigures(result))
			_, _ = fmt.Fprintf(o.progress(), "%s: %s\n", w.Name, outcome.Figures.Summary(w))
		}
		run.Results = append(run.Results, outcome)
	}
	if err := o.write(run); err != nil {
		return err
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d workloads failed", failures, len(workloads))
	}
	return nil
}

func (o RunOptions) checkBroker(workloads []workload.Workload) error {
	name, port, err := net.SplitHostPort(o.Address)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || name == "" || number == 0 {
		return fmt.Errorf("the broker's address must be HOST:PORT, not %q", o.Address)
	}
	for _, w := range workloads {
		if w.Scenario == workload.Idle && o.PID == 0 {
			return fmt.Errorf("%s measures only the broker's memory, and so needs --pid", w.Name)
		}
	}
	if o.PID != 0 {
		_, err = host.ProcessorTime(o.PID)
	}
	return err
}
