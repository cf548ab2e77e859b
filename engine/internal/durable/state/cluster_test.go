package state

import (
	"testing"

	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

const testCluster, testNode = 7, 9

// joining returns the batch that a state would be given next for a Join.
func joining(s *State, join *record.Join) *log.Batch {
	id := s.Counters().LastBatch + 1
	commit := record.Commit{ID: id, Entry: record.Entry{Cluster: testCluster, Position: id, Node: testNode, Records: 1}}
	return &log.Batch{ID: id, Items: []wal.Item{{Head: commit.Append(nil)}, {Head: join.Append(nil)}}}
}

func TestABrokerThatJoinsTwiceKeepsItsRun(t *testing.T) {
	s := empty()
	for range 2 {
		if _, err := s.Apply(joining(s, s.NextJoin("a:1")), nil); err != nil {
			t.Fatal(err)
		}
	}
	if runs := s.Runs(testCluster); len(runs) != 1 || runs[0].Number != 1 {
		t.Errorf("the runs are %+v", runs)
	}
}
