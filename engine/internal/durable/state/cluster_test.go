package state

import (
	"errors"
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

func TestAStoreThatAClusterHasRefusedCanBeRecovered(t *testing.T) {
	batch := joining(empty(), &record.Join{Name: "a:1", Base: 1})
	if _, err := empty().Apply(batch, nil); !errors.Is(err, ErrDiverged) {
		t.Fatalf("a Join for other data gives %v", err)
	}
	s := empty()
	for _, item := range batch.Items {
		if err := s.Replay(item.Head); err != nil {
			t.Fatal(err)
		}
	}
	if last := s.Entry(testCluster); log.Resume(last) >= last.Position || len(s.Runs(testCluster)) > 0 {
		t.Errorf("a start in the cluster would go on behind the Join, from %+v", last)
	}
}

func TestTheLockGoesInOrderAcrossCheckpoints(t *testing.T) {
	s, sequences := empty(), make(map[uint64]uint64)
	step := func(node uint64, r record.Record, holder uint64) {
		t.Helper()
		id := s.Counters().LastBatch + 1
		commit := record.Commit{ID: id, Entry: record.Entry{Cluster: testCluster, Position: id, Node: node, Sequence: sequences[node], Records: 1}}
		sequences[node]++
		if _, err := s.Apply(&log.Batch{ID: id, Items: []wal.Item{{Head: commit.Append(nil)}, {Head: r.Append(nil)}}}, nil); err != nil {
			t.Fatal(err)
		}
		var meta record.Decoder
		meta.Rest, s = s.encodeMeta(), empty()
		if err := s.decodeMeta(&meta); err != nil {
			t.Fatal(err)
		}
		for n := range sequences {
			if s.HoldsLock(n) != (n == holder) {
				t.Fatalf("after batch %d node %d should hold the lock, and the runs are %+v", id, holder, s.Runs(testCluster))
			}
		}
	}
	for i, name := range []string{"a:1", "b:1", "c:1"} {
		step(uint64(i+1), s.NextJoin(name), 0)
	}
	want := &record.Lock{Wanted: true}
	step(3, want, 3)
	step(2, want, 3)
	step(1, want, 3)
	step(3, &record.Lock{}, 2)
	step(3, want, 2)
	step(3, &record.Fence{Run: 2}, 1)
	step(3, &record.Lock{}, 1)
	step(1, &record.Lock{}, 0)
}
