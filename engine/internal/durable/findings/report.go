package findings

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weir/engine/internal/durable/datadir"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

// namedDoubts is how many of the sessions or topics in doubt a report names.
const namedDoubts = 20

// Report writes lines for people. A write error waits for Flush.
type Report struct {
	*bufio.Writer
	// unreadable sums up the damage that has been told of.
	unreadable int64
}

// NewReport returns one that writes to w.
func NewReport(w io.Writer) *Report { return &Report{Writer: bufio.NewWriter(w)} }

// Line writes one.
func (r *Report) Line(format string, args ...any) { _, _ = fmt.Fprintf(r, format+"\n", args...) }

// Extent says how much was read.
func (r *Report) Extent(segments datadir.Files, records int) {
	r.Line("read: %s, %s, %s", Count(len(segments), "segment"), Count(segments.Size(), "byte"), Count(records, "record"))
}

// Unreadable tells of damage.
func (r *Report) Unreadable(all ...wal.DamageError) {
	for i := range all {
		r.Line("damage: %s", Place(&all[i]))
		r.unreadable += all[i].Length
	}
}

// Losses follows Unreadable, and says how the log with these files ends and what went with the damage.
func (r *Report) Losses(h *History, files datadir.Files) {
	if h.Torn() {
		r.Line("torn tail: %s; a crash leaves this, and the next start cuts it", Place(h.Tear))
	}
	if !files.Has(wal.EndFile) {
		r.Line("not checked: whether the log's end is missing, as there is no file %s; a start makes it", wal.EndFile)
	}
	if r.unreadable > 0 {
		r.Line("lost: %s that cannot be read", Count(r.unreadable, "byte"))
	}
	for _, gap := range h.Gaps {
		r.Line("lost: the records of %s", gap)
	}
	for _, messages := range h.unaddressed {
		r.Line("lost: the list of sessions that were to get %s", messages)
	}
	for _, number := range h.Nameless() {
		r.Line("lost: session %d with its subscriptions and queue, as no record gives its client id", number)
	}
	for _, number := range h.Replaced {
		r.Line("lost: the end of %s, which counts as ended since a later session has its client id", h.Describe(number))
	}
}

// Holdings counts what a store holds that can be read.
type Holdings struct {
	Sessions, Subscriptions, Wills, Retained int
	Queued, InFlight, Messages, Bytes        int64
	// Objects counts those of each kind.
	Objects [record.LastObjectKind + 1]int
}

// Holds writes them behind a label.
func (r *Report) Holds(label string, h Holdings) {
	r.Line("%s: %s, %s, %d queued, %d in flight, %d retained, %s; %s of %s", label,
		Count(h.Sessions, "session"), Count(h.Subscriptions, "subscription"), h.Queued, h.InFlight, h.Retained,
		Count(h.Wills, "will"), Count(h.Messages, "message"), Count(h.Bytes, "byte"))
	if slices.Max(h.Objects[:]) == 0 {
		return
	}
	var counts []string
	for kind := record.UserObject; kind <= record.LastObjectKind; kind++ {
		if kind != record.ConnectionObject || h.Objects[kind] > 0 { // only a crash leaves those
			counts = append(counts, Count(h.Objects[kind], kind.String()))
		}
	}
	r.Line("%s: %s", label, strings.Join(counts, ", "))
}

// InDoubt says what the lost records may have changed: the sessions with these client ids, the
// retained values of these topics, and so many incoming QoS 2 ids.
func (r *Report) InDoubt(h *History, sessions, topics []string, freedIDs int) {
	if len(sessions) > 0 {
		r.Line("in doubt: %s may lack messages or subscriptions: %s", Count(len(sessions), "session"), Some(sessions))
	}
	if len(topics) > 0 {
		r.Line("in doubt: %s may be out of date: %s", Count(len(topics), "retained value"), Some(topics))
	}
	if freedIDs > 0 {
		r.Line("in doubt: freed %s of incoming QoS 2 messages; a client that resends one has it delivered twice", Count(freedIDs, "packet id"))
	}
	if h.Epoch > 0 {
		r.Line("warning: removals recorded in the lost part may be undone: delivered messages, published wills, " +
			"ended sessions and subscriptions, and deleted retained values can come back")
	}
}

// Place says where damage is, and what it is.
func Place(damage *wal.DamageError) string {
	if InEndFile(damage) {
		return wal.EndFile + ": " + damage.Cause
	}
	where := fmt.Sprintf("segment %s, offset %d", filepath.Base(damage.File), damage.Offset)
	if damage.Length > 0 {
		where += ", " + Count(damage.Length, "byte")
	}
	return where + ": " + damage.Cause
}

func (n Numbers) String() string {
	switch {
	case n.Last == unknownLast:
		return fmt.Sprintf("any messages from %d on", n.First)
	case n.First == 0:
		return fmt.Sprintf("any messages up to %d", n.Last)
	case n.First == n.Last:
		return fmt.Sprintf("message %d", n.First)
	}
	return fmt.Sprintf("messages %d to %d", n.First, n.Last)
}

// Count returns a number with its noun.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some quotes the first few names.
func Some(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), namedDoubts)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(names) > namedDoubts {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
