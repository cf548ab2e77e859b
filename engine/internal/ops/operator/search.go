package operator

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/engine/internal/session/drops"
	"github.com/weirmq/weir/engine/internal/session/inspect"
	"github.com/weirmq/weir/engine/internal/shard"
)

const (
	// searchedMessages is how many messages one search looks at, and searchedBytes how
	// much of them it reads from the log.
	searchedMessages = 32 << 10
	searchedBytes    = 64 << 20
	// searchBatchBytes is how much of that is in memory at once.
	searchBatchBytes = 1 << 20
)

// A search finds what a session holds and has dropped of one topic. The shard copies
// what it knows, and the topics that are on disk are read between its turns.
type search struct {
	topic   string
	session uint64
	// lags says that the store may not know all of the session's progress.
	lags           bool
	held           inspect.Found
	named, unnamed drops.Counts
	runs           []drops.Run
}

func beginSearch(sess *shard.Session, topic string) *search {
	s := &search{topic: topic, session: sess.Session, held: inspect.Find(&sess.State, topic, searchedMessages)}
	s.lags = s.held.Unloaded > 0 && sess.ShowProgress()
	s.named, s.runs, s.unnamed = sess.State.Drops().Of(topic)
	return s
}

func (o *Operator) finishSearch(s *search, t *api.Treatment) error {
	if err := o.listUnloaded(s); err != nil {
		return err
	}
	matches, err := o.matchOnDisk(s.topic, s.held.OnDisk)
	if err != nil {
		return err
	}
	for _, m := range s.held.OnDisk {
		if match, read := matches[m.Number]; match {
			s.held.Count(m.Inflight)
		} else if !read {
			s.held.Unsearched++
		}
	}
	if err := o.searchRuns(s); err != nil {
		return err
	}
	skew := o.Settings.Load().Clock.Skew()
	t.Waiting, t.Inflight, t.Unsearched = s.held.Waiting, s.held.Inflight, s.held.Unsearched
	t.Dropped, t.PerhapsDropped = dropCountsView(s.named, skew), dropCountsView(s.unnamed, skew)
	return nil
}

// listUnloaded adds the newest of the messages that the shard does not have to those whose topics are
// to be read. The store lists only forwards, so this asks for one range of numbers after another, from
// the last: a wider one after each, or a narrower one if that had too many.
func (o *Operator) listUnloaded(s *search) error {
	held := &s.held
	if held.Unloaded == 0 {
		return nil
	}
	if s.lags {
		if err := o.Log.Flush(); err != nil {
			return err
		}
	}
	var newest []inspect.Stored
	var end uint64
	o.Store.WithState(func(st *state.State) { end = st.Counters().LastMessage })
	span := uint64(searchedMessages)
	if held.Unloaded <= searchedMessages {
		span = end
	}
	for round := 0; end > held.After && len(newest) < searchedMessages && round < listRounds; round++ {
		within := stream.Range{After: end - min(span, end-held.After), Through: end}
		found, through, err := o.listStored(store.Request{Session: s.session, Range: within, Most: 2 * searchedMessages})
		if err != nil {
			return err
		}
		if through < end {
			span = max(1, span/4)
			continue
		}
		for _, m := range slices.Backward(found) {
			newest = append(newest, inspect.Stored{Number: m.Number, Size: int64(m.Size)})
		}
		end, span = within.After, min(2*span, within.After)
	}
	if end <= held.After { // those that are missing have been sent meanwhile
		held.Unsearched -= held.Unloaded
	} else {
		held.Unsearched -= min(len(newest), held.Unloaded)
	}
	inflight := 0
	for inflight < len(held.OnDisk) && held.OnDisk[inflight].Inflight {
		inflight++
	}
	held.OnDisk = slices.Insert(held.OnDisk, inflight, newest...)
	return nil
}

// searchRuns moves the runs' drops, newest first, to named or unnamed. Those that turn
// out to be of other topics go to neither.
func (o *Operator) searchRuns(s *search) error {
	slices.SortFunc(s.runs, func(a, b drops.Run) int { return cmp.Compare(b.Drops.At, a.Drops.At) })
	var dropped []inspect.Stored
	searched := make([][]inspect.Stored, len(s.runs))
	for i, run := range s.runs {
		start := len(dropped)
		for n := run.Drops.Count; n > 0 && len(dropped) < searchedMessages; n-- {
			dropped = append(dropped, inspect.Stored{Number: run.First + n - 1, Size: run.Largest})
		}
		searched[i] = dropped[start:]
	}
	matches, err := o.matchOnDisk(s.topic, dropped)
	for i, run := range s.runs {
		named, unnamed := drops.Count{Reason: run.Drops.Reason, At: run.Drops.At}, run.Drops
		for _, m := range searched[i] {
			match, read := matches[m.Number]
			if read {
				unnamed.Count--
			}
			if match {
				named.Count++
			}
		}
		if named.Count > 0 {
			s.named.Add(named)
		}
		if unnamed.Count > 0 {
			s.unnamed.Add(unnamed)
		}
	}
	return err
}

// matchOnDisk reads the first of the messages, and says by number whether each has the
// topic. It leaves out those beyond its bounds, and those that compaction has removed.
func (o *Operator) matchOnDisk(topic string, messages []inspect.Stored) (map[uint64]bool, error) {
	matches := make(map[uint64]bool)
	return matches, o.readInBatches(messages[:min(len(messages), searchedMessages)], func(m *message.Message) {
		matches[m.Number] = string(m.Topic()) == topic
	})
}

// readInBatches visits the bodies of the messages that begin within searchedBytes.
func (o *Operator) readInBatches(messages []inspect.Stored, visit func(*message.Message)) error {
	for spent := int64(0); len(messages) > 0 && spent < searchedBytes && o.Log.OnDisk(); {
		var numbers []uint64
		for end := spent + searchBatchBytes; len(messages) > 0 && spent < end; messages = messages[1:] {
			numbers, spent = append(numbers, messages[0].Number), spent+messages[0].Size
		}
		slices.Sort(numbers)
		bodies, err := o.Store.Read(slices.Compact(numbers))
		if err != nil {
			return err
		}
		for _, m := range bodies {
			visit(m)
		}
	}
	return nil
}
