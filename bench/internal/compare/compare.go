//go:build linux

// Package compare runs workloads against several brokers under the same conditions.
package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weirmq/weir/bench/internal/driver"
	"github.com/weirmq/weir/bench/internal/host"
	"github.com/weirmq/weir/bench/internal/launch"
	"github.com/weirmq/weir/bench/internal/progress"
	"github.com/weirmq/weir/bench/internal/report"
	"github.com/weirmq/weir/bench/internal/workload"
)

// Plan is what to compare.
type Plan struct {
	Brokers   []launch.Broker
	Workloads []workload.Workload
	Runs      int
	Timing    driver.Timing
	Placement launch.Placement
	// User, unless empty, is the only one that the brokers let in, with Password.
	User, Password string
	// Roles has Weir keep that user in its store, with a role.
	Roles bool
	// Progress receives a line for each run.
	Progress io.Writer
}

// Run carries out the plan. A broker that fails a workload is not run on it
// again, and the failure is in the report. The only error is the context's,
// which comes with the workloads finished until then.
func (p Plan) Run(ctx context.Context) (report.Comparison, error) {
	comparison := report.Comparison{Hardware: host.Describe(), Pinned: p.Placement.Processor != nil, Runs: p.Runs}
	for _, broker := range p.Brokers {
		broker.Persistence = slices.ContainsFunc(p.Workloads, workload.Workload.Restarts)
		comparison.Brokers = append(comparison.Brokers, report.Broker{
			Name: string(broker.Kind), Version: broker.Version(ctx), Arguments: broker.Arguments, Durability: broker.Durability(),
		})
	}
	meter := &progress.Meter{Output: p.Progress, Total: len(p.Workloads) * p.Runs * len(p.Brokers)}
	for _, w := range p.Workloads {
		row, err := p.row(ctx, w, meter)
		if err != nil {
			return comparison, err
		}
		comparison.Rows = append(comparison.Rows, row)
	}
	return comparison, nil
}

// row takes the brokers in turn, so that a machine whose speed drifts favours none.
func (p Plan) row(ctx context.Context, w workload.Workload, meter *progress.Meter) (report.Row, error) {
	row := report.Row{Workload: w, Cells: make([]report.Cell, len(p.Brokers))}
	for run := range p.Runs {
		for i, broker := range p.Brokers {
			cell := &row.Cells[i]
			if cell.Failure != nil {
				meter.Skip()
				continue
			}
			cell.Broker = string(broker.Kind)
			meter.Follow(fmt.Sprintf("%s, run %d of %d, %s", w.Title(), run+1, p.Runs, broker.Kind), func() string {
				result, err := p.once(ctx, broker, w)
				if ctx.Err() != nil {
					return ""
				}
				if err != nil {
					cell.Failure = report.NewFailure(err)
					return "failed: " + cell.Failure.Message
				}
				figures := report.NewFigures(result)
				cell.Runs = append(cell.Runs, figures)
				return figures.Summary(w)
			})
			if ctx.Err() != nil {
				return report.Row{}, ctx.Err()
			}
		}
	}
	row.Conclude()
	return row, nil
}

// once measures a fresh broker.
func (p Plan) once(ctx context.Context, broker launch.Broker, w workload.Workload) (driver.Result, error) {
	broker.Needs = launch.Needs{
		Persistence: w.Restarts(), Bounded: w.Scenario == workload.Stalled, StoreBytes: w.StoreBytes,
		Transport: w.Transport, User: p.User, Password: p.Password, Roles: p.Roles,
	}
	process, err := broker.Start(ctx, p.Placement)
	if err != nil {
		return driver.Result{}, err
	}
	var others []driver.Node
	for _, node := range process.Others {
		others = append(others, driver.Node{Address: node.Address, PID: node.PID()})
	}
	result, err := driver.Run(ctx, driver.Config{
		Address: process.URL(), Authorities: process.Authorities, User: p.User, Password: p.Password,
		PID: process.PID(), Others: others, Workload: w, Timing: p.Timing,
		ReadOn: broker.Kind == launch.Weir, DiskBytes: process.DiskBytes,
		Restart: func(ctx context.Context) (driver.Restarted, error) {
			at, diskBytes, err := process.Restart(ctx)
			return driver.Restarted{PID: process.PID(), At: at, DiskBytes: diskBytes}, err
		},
	})
	stopErr := process.Stop()
	if err != nil && stopErr != nil {
		return result, fmt.Errorf("%w; %w", err, stopErr)
	}
	return result, errors.Join(err, stopErr)
}
