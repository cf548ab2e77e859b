package offline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/findings"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// ErrMessagesDamaged is wrapped by the error for a store whose only damage is the bodies of messages.
var ErrMessagesDamaged = errors.New("stored messages are damaged")

// Verify checks the checkpoint and every record and body of the store in dir, and writes to w what
// it holds and what is wrong. Damage is an error, unless it is a torn tail or costs nothing.
func Verify(dir string, w io.Writer) error {
	d, err := openToRead(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	s, err := takeSurvey(d.Path)
	if err != nil {
		return err
	}
	defer s.close()
	r := report{findings.NewReport(w), s}
	r.findings()
	r.Holds("holds", s.held)
	if !s.damaged() {
		r.Line("the log is sound")
	}
	return cmp.Or(r.Flush(), s.verdict())
}

func (s *survey) verdict() error {
	switch {
	case s.refused():
		return findings.ErrDamaged(s.dir)
	case s.damaged():
		return fmt.Errorf("%w: a broker serves all the others; to clear them away, run weir store repair --data %q", ErrMessagesDamaged, s.dir)
	}
	return nil
}

// report writes about a survey.
type report struct {
	*findings.Report
	*survey
}

// findings says what was read, and what is wrong with it or missing from it.
func (r report) findings() {
	r.Extent(r.segments, r.records)
	for _, flaw := range slices.Concat(r.flaws, r.miscounts) {
		r.Line("damage: %s: %s", checkpoint.FileName, flaw)
	}
	switch {
	case r.file != nil:
	case r.Epoch > 0:
		r.Line("not used: %s, so the log is needed from its start", checkpoint.FileName)
	case len(r.flaws) > 0:
		r.Line("harmless: the log is whole from its start, and has all that the checkpoint had")
	}
	r.Unreadable(r.Damage...)
	for _, s := range r.spoiled {
		if s.costly {
			r.Unreadable(s.DamageError)
		} else {
			r.Line("harmless: %s; nothing there is needed any more, so this costs nothing", findings.Place(&s.DamageError))
		}
	}
	r.Losses(&r.History, r.files)
	r.missingBodies()
}

func (r report) missingBodies() {
	for _, st := range r.queues.streams {
		if st.missing.count > 0 {
			r.Line("missing body: %s for %s", st.missing, r.waitingFor(st))
		}
	}
	for _, sess := range r.snapshots {
		var lost []findings.Numbers
		for _, f := range sess.Window {
			for number := f.First; number < f.First+uint64(f.Count) && f.Stage != record.Released; number++ {
				if r.missing.Has(number) {
					lost = findings.AppendNumber(lost, number)
				}
			}
		}
		for _, messages := range lost {
			r.Line("missing body: %s for %s", messages, r.Describe(sess.Header.Number))
		}
		if _, lost := r.willOf(&sess.Header); lost {
			r.Line("lost: the will of %s", r.Describe(sess.Header.Number))
		}
	}
	for number := range r.missing.All() {
		if topic, ok := r.values[number]; ok {
			r.Line("missing body: message %d, the retained value of %q", number, topic)
		}
	}
}

// waitingFor names the sessions that may want a stream's missing messages.
func (r report) waitingFor(st *queueStream) string {
	var names []string
	var last uint64
	for l, wanted := range st.byLane() {
		if ahead := wanted.From(st.missing.First); len(ahead) > 0 && ahead[0].After < st.missing.Last {
			names, last = append(names, r.Session(l.session).ClientID), l.session
		}
	}
	if len(names) == 1 {
		return r.Describe(last)
	}
	return findings.Count(len(names), "session") + ": " + findings.Some(names)
}

// doubts says what a search has found, and what the lost records and values may have changed.
func (r report) doubts(saved *salvage) {
	if saved.regained > 0 {
		r.Line("found: %d of the missing bodies, elsewhere in the log", saved.regained)
	}
	if r.flawed[checkpoint.Sessions] {
		r.Line("in doubt: sessions in the damaged part of the checkpoint may be gone, or get messages again")
	}
	if r.flawed[checkpoint.Retained] {
		r.Line("in doubt: retained values in the damaged part of the checkpoint are taken from the log, and may be out of date")
	}
	if r.flawed[checkpoint.Postings] || r.flawed[checkpoint.Streams] {
		r.Line("in doubt: the queues in the damaged part of the checkpoint are made again from the log, and may lack messages that were listed for them")
	}
	var sessions, topics []string
	freedIDs := 0
	for _, sess := range r.snapshots {
		number := sess.Header.Number
		if sess.Header.ClientID != "" && (r.Session(number).Whole < r.Epoch || r.lostHeaders[number] || r.lostSubscriptions[number]) {
			sessions = append(sessions, sess.Header.ClientID)
		}
		for _, id := range sess.Received {
			if r.MayBeReleased(record.Release{Session: number, ID: id}) {
				freedIDs++
			}
		}
	}
	for number, topic := range r.values {
		if r.Retained[topic].Epoch < r.Epoch && !r.missing.Has(number) {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	r.InDoubt(&r.History, sessions, topics, freedIDs)
	r.objectDoubts()
}

func (e extent) String() string {
	if uint64(e.count) == e.Last-e.First+1 {
		return e.Numbers.String()
	}
	return fmt.Sprintf("%d of the %s", e.count, e.Numbers)
}
