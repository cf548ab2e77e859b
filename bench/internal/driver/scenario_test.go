//go:build linux

package driver

import (
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weir/bench/internal/workload"
	"github.com/weirmq/weir/codec"
)

func smallBacklog() workload.Workload {
	w := small(workload.Pairs, 3, 1)
	w.Scenario, w.Persistent, w.Messages = workload.Backlog, true, 40
	return w
}

func TestBacklogIsDrainedWithoutARestart(t *testing.T) {
	broker := &fakeBroker{}
	result, err := drive(t, broker, smallBacklog(), Timing{Stall: patient})
	if err != nil || result.Deliveries != 3*40 || result.FilledPeakBytes == 0 || result.Restart != 0 {
		t.Errorf("got %+v with error %v", result, err)
	}
	for _, c := range broker.clients {
		if c.lastExpiry != 0 {
			t.Errorf("the session of %s was left behind", c.id)
		}
	}
}

func TestBacklogFaults(t *testing.T) {
	for name, test := range map[string]struct {
		tamper tamperer
		want   Faults
	}{
		"lost":       {lose(), Faults{Lost: 1}},
		"duplicated": {duplicate(), Faults{Duplicated: 1}},
		"reordered":  {reorder(), Faults{Reordered: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timing := Timing{Stall: patient}
			if test.want.Lost > 0 {
				timing.Stall = impatient
			}
			_, err := drive(t, &fakeBroker{tamper: test.tamper}, smallBacklog(), timing)
			checkFaults(t, err, test.want)
		})
	}
}

func TestBacklogNeedsItsSessions(t *testing.T) {
	if _, err := drive(t, &fakeBroker{forgetful: true}, smallBacklog(), Timing{Stall: patient}); !errors.Is(err, errSessionLost) {
		t.Errorf("got error %v, want %v", err, errSessionLost)
	}
}

func TestStalledCrowdReadsNothing(t *testing.T) {
	w := small(workload.Fanout, 1, 1)
	w.Scenario, w.Messages, w.Crowd = workload.Stalled, 20, 2
	broker := &fakeBroker{}
	if result, err := drive(t, broker, w, Timing{Stall: patient}); err != nil || result.Deliveries != 3*20 {
		t.Fatalf("got %+v with error %v", result, err)
	}
	unanswered := 0
	for _, c := range broker.clients {
		unanswered += c.sent - c.pubacks
	}
	if unanswered != 2*20 {
		t.Errorf("%d deliveries were not acknowledged, want all 40 to the crowd", unanswered)
	}
}

func TestQoS2IsCompletedOnBothSides(t *testing.T) {
	broker := &fakeBroker{}
	result, err := drive(t, broker, small(workload.Fanout, 1, 2), Timing{Duration: oneRound, Stall: patient})
	completed := 0
	for _, c := range broker.clients {
		completed += c.pubacks
	}
	if err != nil || result.Deliveries != 3*16 || completed != 3*16 {
		t.Errorf("%d deliveries and %d PUBCOMPs with error %v, want 48", result.Deliveries, completed, err)
	}
}

func TestQoS2WaitsForEveryStep(t *testing.T) {
	for _, withheld := range []codec.Type{codec.PUBREL, codec.PUBCOMP} {
		t.Run(withheld.String(), func(t *testing.T) {
			t.Parallel()
			_, err := drive(t, &fakeBroker{withhold: withheld}, small(workload.Fanout, 1, 2), Timing{Duration: oneRound, Stall: impatient})
			if !errors.Is(err, errStalled) {
				t.Errorf("got error %v, want a stall", err)
			}
		})
	}
}

func smallStorm() workload.Workload {
	w := small(workload.Fanout, 1, 1)
	w.Scenario, w.Persistent, w.Rate, w.Crowd = workload.Reconnect, true, 200, 2*dialsPerTurn
	return w
}

// The crowd connects twice to make its sessions, so the storm starts with its third CONNECT.
func TestStormTriesAgainWhileTrafficFlows(t *testing.T) {
	w := smallStorm()
	result, err := drive(t, &fakeBroker{refuse: func(n int) bool { return n == 2 }}, w, Timing{Stall: patient})
	if err != nil || result.FailedAttempts != w.Crowd || result.Storm < retryPause {
		t.Fatalf("got %+v with error %v, want %d failed attempts", result, err, w.Crowd)
	}
	if due := uint64(result.Storm.Seconds()*float64(w.Rate)) / 2; result.Deliveries < due*uint64(w.Subscribers) {
		t.Errorf("only %d deliveries in a storm of %v", result.Deliveries, result.Storm)
	}
}

func TestStormGivesUpAfterALull(t *testing.T) {
	r := offline(64, 1)
	r.Stall, r.storm = time.Second, &storm{unserved: 3, failures: 5, cause: errClosed}
	if done, err := r.rage(stormPatience*time.Second, 3); done || err != nil {
		t.Errorf("done %v with error %v before its patience ran out", done, err)
	}
	if _, err := r.rage(stormPatience*time.Second+1, 3); !errors.Is(err, errClosed) {
		t.Errorf("got error %v, want the last failure", err)
	}
}

func TestRetainedValuesAreCheckedAndRemoved(t *testing.T) {
	w := small(workload.Mesh, 2, 0)
	w.Scenario, w.Topics = workload.Retained, 70
	for name, test := range map[string]struct {
		tamper tamperer
		want   Faults
	}{
		"in any order": {nil, Faults{}},
		"lost":         {lose(), Faults{Lost: 1}},
		"duplicated":   {duplicate(), Faults{Duplicated: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timing := Timing{Stall: patient}
			if test.want.Lost > 0 {
				timing.Stall = impatient
			}
			broker := &fakeBroker{tamper: test.tamper, retained: map[string]codec.Publish{}}
			result, err := drive(t, broker, w, timing)
			if test.tamper != nil {
				checkFaults(t, err, test.want)
			} else if err != nil || result.Deliveries != 3*2*70 {
				t.Errorf("%d values with error %v, want 420", result.Deliveries, err)
			}
			if len(broker.retained) > 0 {
				t.Errorf("%d values were left behind", len(broker.retained))
			}
		})
	}
}
