package log

import (
	"context"
	"errors"
)

// ErrTrimmed reports that a cluster's order no longer has the entries that a node needs.
var ErrTrimmed = errors.New("the cluster's log no longer reaches back to this node's data")

// Order puts the entries of all the nodes of a cluster in one sequence, and keeps them on a majority's
// disks. Its methods are safe for concurrent use.
type Order interface {
	// Propose returns nil once an entry, of any size, is in the sequence. After an error it may be there
	// or not, or may come later. It keeps nothing of the entry.
	Propose(ctx context.Context, entry []byte) error
	// Next waits for the first entry after a position. Positions rise, from above 0, and may have gaps.
	// The entry is the caller's to read, and not to change. The error is ErrTrimmed, ctx's, or final.
	Next(ctx context.Context, after uint64) (position uint64, entry []byte, err error)
	// Trim gives up the entries before a position, on every node. Next still serves that one as after.
	Trim(ctx context.Context, position uint64) error
}
