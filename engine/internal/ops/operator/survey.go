package operator

// The deepest and the oldest backlog can be found only by visiting every session, which is too much for
// each scrape of a large broker. So one goroutine makes surveys when they are asked for, and rests for a
// multiple of the time that each has taken. A small broker answers with a new one, a large one with the last.
//
// Numbers ascend with time, so a survey asks each queue only for a message below the lowest so far. The
// store can mostly answer that without reading a file.

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/session/inspect"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

const (
	// A survey that takes longer than quickSurvey is not waited for, and is followed by a rest of
	// surveyRest times as long, up to longestRest.
	quickSurvey = 100 * time.Millisecond
	surveyRest  = 20
	longestRest = time.Minute

	// A survey takes up to mostPatterns patterns, and lists up to mostNamed sessions whose client ids
	// have up to longestNamed bytes.
	mostPatterns = 100
	mostNamed    = 500
	longestNamed = 256
)

// CheckNamed checks the patterns for Survey.
func CheckNamed(patterns []string) *setting.Error {
	switch {
	case len(patterns) > mostPatterns:
		return setting.Errorf("metrics.sessions", "has %d patterns, and may have %d; * stands for any text", len(patterns), mostPatterns)
	case slices.Contains(patterns, ""):
		return setting.Errorf("metrics.sessions", "has an empty pattern")
	}
	return nil
}

// Survey is what a visit to every session has found. Messages in flight count too.
type Survey struct {
	Began time.Time
	// Backlogs counts the sessions that hold a message.
	Backlogs, MostMessages int
	MostBytes              int64
	// OldestAt is nil if there is no message.
	OldestAt *time.Time
	// Named has the sessions that match a pattern, but for the Omitted.
	Named   []api.Summary
	Omitted int

	took time.Duration
}

type surveyor struct {
	wanted chan struct{}

	mu       sync.Mutex
	patterns []string
	last     *Survey
	// done is closed when the next survey ends.
	done chan struct{}
}

// Survey asks for a survey, and returns the latest, or nil if there has been none. While they are
// quick it waits for a new one, for up to patience. The caller changes neither that nor the patterns.
func (o *Operator) Survey(patterns []string, patience time.Duration) *Survey {
	s, asked, deadline := &o.surveyor, time.Now(), time.After(patience)
	for {
		s.mu.Lock()
		s.patterns = patterns
		last, done := s.last, s.done
		s.mu.Unlock()
		if last != nil && !last.Began.Before(asked) {
			return last
		}
		select {
		case s.wanted <- struct{}{}:
		default:
		}
		if last != nil && last.took > quickSurvey {
			return last
		}
		select {
		case <-done:
		case <-deadline:
			return last
		case <-o.Done:
			return last
		}
	}
}

// MakeSurveys serves Survey until stop is closed, which must be before the loops stop.
func (o *Operator) MakeSurveys(stop <-chan struct{}) {
	s := &o.surveyor
	for {
		select {
		case <-stop:
			return
		case <-s.wanted:
		}
		s.mu.Lock()
		patterns := s.patterns
		s.mu.Unlock()
		found, err := o.survey(patterns, stop)
		if err == nil { // or the last one grows old, which its time shows
			s.mu.Lock()
			close(s.done)
			s.last, s.done = found, make(chan struct{})
			s.mu.Unlock()
		}
		if found.took > quickSurvey {
			select {
			case <-stop:
			case <-time.After(min(surveyRest*found.took, longestRest)):
			}
		}
	}
}

// A namedRow is a session that matches the pattern with an index, and none before that.
type namedRow struct {
	row
	pattern int
}

// A surveyWalk is a survey under way.
type surveyWalk struct {
	Survey
	patterns []string
	oldest   inspect.Oldest
	// firsts has what to ask the store after this turn.
	firsts []store.Request
	named  []namedRow
}

func (w *surveyWalk) visit(sess *shard.Session) (work int) {
	messages := sess.State.Backlog()
	// What a bridge's state session holds is not meant to leave.
	if _, suffix := tuning.SplitBridgeID(sess.ID, sess.User); messages > 0 && suffix != tuning.StateSuffix {
		queued, bytes := sess.State.Waiting()
		w.Backlogs, w.MostMessages, w.MostBytes = w.Backlogs+1, max(w.MostMessages, messages), max(w.MostBytes, bytes+sess.State.WindowBytes())
		a := ageOf(sess)
		w.oldest.Join(a.Oldest)
		if a.first.Session != 0 {
			w.firsts = append(w.firsts, a.first)
		}
		work = visits.SessionWork + messages - queued
	}
	i := slices.IndexFunc(w.patterns, func(pattern string) bool { return acl.MatchName(pattern, sess.ID) })
	switch {
	case i < 0 || sess.State.Ended():
	case len(sess.ID) > longestNamed:
		w.Omitted++
	default:
		w.named, work = append(w.named, namedRow{rowOf(sess), i}), 2*work+3*visits.SessionWork
	}
	return work + 2*len(w.patterns)
}

// cutNamed keeps the sessions of the earlier patterns, and each once: one that has been replaced during
// the walk may have been met twice.
func (w *surveyWalk) cutNamed() {
	slices.SortFunc(w.named, func(a, b namedRow) int {
		return cmp.Or(cmp.Compare(a.pattern, b.pattern), cmp.Compare(a.ClientID, b.ClientID))
	})
	w.named = slices.CompactFunc(w.named, func(a, b namedRow) bool { return a.ClientID == b.ClientID })
	kept := min(len(w.named), mostNamed)
	w.named, w.Omitted = w.named[:kept], w.Omitted+len(w.named)-kept
}

// survey returns how long it took even if it fails.
func (o *Operator) survey(patterns []string, stop <-chan struct{}) (*Survey, error) {
	w := &surveyWalk{Survey: Survey{Began: time.Now()}, patterns: patterns}
	err := o.EachSession(w.visit, func() error {
		select {
		case <-stop:
			return log.ErrStopped
		default:
		}
		if len(w.named) > 2*mostNamed {
			w.cutNamed()
		}
		for i := range w.firsts {
			w.firsts[i].Through = min(w.firsts[i].Through, w.oldest.Number-1) // with none, that is no bound
		}
		numbers, err := o.firstNumbers(w.firsts)
		for _, number := range numbers {
			w.oldest.Join(inspect.Oldest{Number: number})
		}
		w.firsts = w.firsts[:0]
		return err
	})
	if err != nil {
		return &Survey{took: time.Since(w.Began)}, err
	}
	w.cutNamed()
	rows := []row{{age: age{Oldest: w.oldest}}}
	for _, named := range w.named {
		rows = append(rows, named.row)
	}
	err = o.date(rows)
	found := w.Survey
	found.OldestAt, found.Named, found.took = rows[0].OldestAt, summaries(rows[1:]), time.Since(w.Began)
	return &found, err
}
