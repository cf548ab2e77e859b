//go:build linux

package bench

import (
	"bytes"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/bench/internal/workload"
)

func TestCompareWeir(t *testing.T) {
	programs := t.TempDir()
	weir := filepath.Join(programs, "weir")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", programs, "../cmd/...").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	compare := func(t *testing.T, options Options) string {
		t.Helper()
		var output bytes.Buffer
		options.JSON, options.Output, options.Progress = false, &output, &output
		o := CompareOptions{Options: options, Runs: 1, NoPin: true, Directory: t.TempDir(), Brokers: []string{"weir"}, WeirPath: weir}
		if err := Compare(t.Context(), o); err != nil {
			t.Fatalf("%v\n%s", err, &output)
		}
		return output.String()
	}

	t.Run("on every workload", func(t *testing.T) {
		o := scaled()
		o.PayloadBytes = new(256)
		for _, w := range workload.All() {
			o.Workloads = append(o.Workloads, w.Name)
		}
		output := compare(t, o)
		for _, name := range o.Workloads {
			if !strings.Contains(output, "| "+name+" x0.01 ") {
				t.Errorf("%s is in no table:\n%s", name, output)
			}
		}
	})

	t.Run("beside a cluster and the floor", func(t *testing.T) {
		for broker, workloads := range map[string][]string{
			"weir-cluster": {"fanout-durable"},
			"floor":        {"fanout-q0", "pairs-durable", "fanin-shared"},
		} {
			var output bytes.Buffer
			o := CompareOptions{
				Options: scaled(workloads...), Runs: 1, NoPin: true, Directory: t.TempDir(),
				Brokers: []string{"weir", broker}, WeirPath: weir, FloorPath: filepath.Join(programs, "weir-bench"),
			}
			o.JSON, o.Output = false, &output
			if err := Compare(t.Context(), o); err != nil || !strings.Contains(output.String(), "times "+broker) {
				t.Errorf("%s: %v\n%s", broker, err, &output)
			}
			o.Workloads = []string{"backlog"}
			if err := Compare(t.Context(), o); !errors.Is(err, ErrUsage) || !strings.Contains(err.Error(), "only steady traffic") {
				t.Errorf("%s on a backlog: %v", broker, err)
			}
		}
	})

	t.Run("with stalled subscribers that read on", func(t *testing.T) {
		o := scaled("stalled-q1", "stalled-durable")
		o.Publishers, o.Subscribers, o.Crowd = nil, nil, new(3)
		output := compare(t, o)
		if strings.Count(output, "none missed 1,875,") != 2 {
			t.Errorf("want 625 deliveries to each of 3, twice:\n%s", output)
		}
	})

	t.Run("with roles", func(t *testing.T) {
		var output bytes.Buffer
		o := CompareOptions{Options: scaled("fanout-q0", "broadcast"), Roles: true, Runs: 1, NoPin: true, Directory: t.TempDir(), Brokers: []string{"weir"}, WeirPath: weir}
		o.JSON, o.Output = false, &output
		if err := Compare(t.Context(), o); err != nil || !strings.Contains(output.String(), "a stored role") {
			t.Errorf("%v\n%s", err, &output)
		}
	})

	t.Run("at two scales", func(t *testing.T) {
		o := tiny(nil, "pairs-q0", "reconnect")
		o.Scales = []float64{0.001, 0.01}
		output := compare(t, o)
		for _, want := range []string{"[4/4] reconnect x0.01", "broker ns a reconnect", "pairs-q0 x0.01, time a delivery", "reconnect x0.01, time a reconnect"} {
			if !strings.Contains(output, want) {
				t.Errorf("no %q in\n%s", want, output)
			}
		}
	})
}
