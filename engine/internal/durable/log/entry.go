package log

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// An entry of a cluster's order is a checksum of the rest, the format, its kind and the proposer's id. A batch
// goes on with its sequence, its time, and a head and a content for each record. A note has only its bytes.

// ErrBadEntry reports that this node's copy of a cluster's order is damaged.
var ErrBadEntry = errors.New("an entry of the cluster's log fails its checksum")

const checksumBytes = 8

// The kinds of entry.
const (
	batchEntry = iota
	noteEntry
)

type entry struct {
	kind           byte
	node, sequence uint64
	time           int64
	// rest has the records, or the note.
	rest []byte
}

// begin starts an entry in a buffer. Once the rest has been appended, it is sealed.
func (e entry) begin(buffer []byte) []byte {
	b := field.AppendNumber(append(binary.BigEndian.AppendUint64(buffer[:0], 0), record.Format, e.kind), e.node)
	if e.kind == batchEntry {
		b = field.AppendNumber(field.AppendNumber(b, e.sequence), e.time)
	}
	return b
}

func seal(b []byte) []byte {
	binary.BigEndian.PutUint64(b, xxhash.Sum64(b[checksumBytes:]))
	return b
}

func decodeEntry(b []byte) (e entry, err error) {
	if len(b) < checksumBytes || binary.BigEndian.Uint64(b) != xxhash.Sum64(b[checksumBytes:]) {
		return e, ErrBadEntry
	}
	in := field.Reader{Rest: b[checksumBytes:]}
	if format := in.Byte(); format != record.Format {
		return e, fmt.Errorf("an entry of the cluster's log has format %d: %w", format, record.ErrNewerFormat)
	}
	if e.kind, e.node = in.ByteUpTo(noteEntry), in.Number(); e.kind == batchEntry {
		e.sequence, e.time = in.Number(), in.Int64()
	}
	if e.rest = in.Rest; in.Failed {
		return e, ErrBadEntry
	}
	return e, nil
}

// appendTo appends a proposal's records to an entry.
func (p *proposal) appendTo(b []byte) []byte {
	for i, m := range p.messages[1:] {
		var content []byte
		if m != nil {
			content = m.Content()
		}
		b = field.AppendText(field.AppendText(b, p.heads[p.ends[i]:p.ends[i+1]]), content)
	}
	return b
}
