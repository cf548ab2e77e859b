package main

import (
	"errors"
	"fmt"
	"strings"
)

// report is the outcome of a test.
type report struct {
	kills int
	// Of the kills: those between the opening of the log and the ready line, those
	// in a run that had begun a compaction, and those before its end.
	inRecovery, compacted, inCompaction int
	// acknowledged counts publishes; the faults count once for each subscriber.
	acknowledged int
	tally
}

// tally is what clients saw.
type tally struct {
	delivered int
	// repeated counts QoS 1 messages that came again, as they may.
	repeated int

	lost, duplicates, outOfOrder, corrupt, lostSessions int
}

func (t *tally) add(other tally) {
	t.delivered += other.delivered
	t.repeated += other.repeated
	t.lost += other.lost
	t.duplicates += other.duplicates
	t.outOfOrder += other.outOfOrder
	t.corrupt += other.corrupt
	t.lostSessions += other.lostSessions
}

func (r report) verdict() error {
	switch {
	case r.lost+r.duplicates+r.outOfOrder+r.corrupt+r.lostSessions > 0:
		return errors.New("the broker broke its promises")
	case r.acknowledged == 0:
		return errors.New("nothing was acknowledged, so nothing was tested")
	}
	return nil
}

func (r report) String() string {
	var text strings.Builder
	for _, row := range []struct {
		name  string
		count int
	}{
		{"kills", r.kills},
		{"  in recovery", r.inRecovery},
		{"  in a run that compacted", r.compacted},
		{"  in a compaction", r.inCompaction},
		{"acknowledged", r.acknowledged},
		{"delivered", r.delivered},
		{"QoS 1 repeats (allowed)", r.repeated},
		{"lost", r.lost},
		{"QoS 2 duplicates", r.duplicates},
		{"out of order", r.outOfOrder},
		{"corrupt", r.corrupt},
		{"lost sessions", r.lostSessions},
	} {
		fmt.Fprintf(&text, "%-26s %d\n", row.name, row.count)
	}
	return text.String()
}
