package operator

import (
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/engine/internal/session/inspect"
	"github.com/weirmq/weir/engine/internal/shard"
)

// agedAtOnce is how many queues one transaction looks into.
const agedAtOnce = 256

// An age is what a shard can tell of a backlog's oldest message. The rest is read between its turns.
// A session's progress reaches the store within a commit, so that may be as much out of date.
type age struct {
	inspect.Oldest
	// first, if it has a Session, asks the store for one more candidate.
	first store.Request
}

func firstOf(number, after uint64) store.Request {
	return store.Request{Session: number, Range: stream.Range{After: after, Through: stream.Open}, Most: 1}
}

func ageOf(sess *shard.Session) (a age) {
	if sess.State.Backlog() == 0 {
		return a
	}
	oldest, after, unloaded := inspect.OldestOf(&sess.State)
	a.Oldest = oldest
	if unloaded {
		a.first = firstOf(sess.Session, after)
	}
	return a
}

// firstNumbers answers requests for the first message of a queue, with 0 for none.
func (o *Operator) firstNumbers(requests []store.Request) ([]uint64, error) {
	numbers := make([]uint64, 0, len(requests))
	for part := range slices.Chunk(requests, agedAtOnce) {
		pages, err := o.Store.List(part...)
		if err != nil {
			return nil, err
		}
		for i, page := range pages {
			if rest := part[i]; len(page.Messages) == 0 && page.Through > rest.After && page.Through < rest.Through {
				rest.After, rest.Most = page.Through, agedAtOnce // the first ones were not for the session
				page.Messages, _, err = o.listStored(rest)
			}
			switch {
			case err != nil:
				return nil, err
			case len(page.Messages) == 0:
				numbers = append(numbers, 0)
			default:
				numbers = append(numbers, page.Messages[0].Number)
			}
		}
	}
	return numbers, nil
}

// oldestTimes returns when the oldest message of each backlog was published, or nil.
func (o *Operator) oldestTimes(ages []age) ([]*time.Time, error) {
	var requests []store.Request
	for i := range ages {
		if ages[i].first.Session != 0 {
			requests = append(requests, ages[i].first)
		}
	}
	firsts, err := o.firstNumbers(requests)
	if err != nil {
		return nil, err
	}
	oldest, numbers := make([]inspect.Oldest, len(ages)), make([]uint64, len(ages))
	for i := range ages {
		oldest[i] = ages[i].Oldest
		if ages[i].first.Session != 0 {
			oldest[i].Join(inspect.Oldest{Number: firsts[0]})
			firsts = firsts[1:]
		}
		numbers[i] = oldest[i].Number
	}
	published, err := o.publicationTimes(numbers)
	times := make([]*time.Time, len(ages))
	for i := range times {
		times[i] = published(oldest[i].Number, oldest[i].At)
	}
	return times, err
}

// publicationTimes looks numbers up in the catalog, and reorders them. The function gives the earlier
// of a number's time and a Message.At, in whole seconds, or nil if neither is known.
func (o *Operator) publicationTimes(numbers []uint64) (func(number uint64, at uint32) *time.Time, error) {
	slices.Sort(numbers)
	numbers = slices.DeleteFunc(slices.Compact(numbers), func(number uint64) bool { return number == 0 || !o.Log.OnDisk() })
	entries, err := o.Store.Describe(numbers)
	logged, skew := make(map[uint64]int64, len(entries)), o.Settings.Load().Clock.Skew()/1000
	for _, e := range entries {
		logged[e.Number] = e.At / 1000
	}
	return func(number uint64, at uint32) *time.Time {
		seconds := logged[number]
		if taken := int64(at) + skew; at != 0 && (seconds == 0 || taken < seconds) {
			seconds = taken
		}
		if seconds == 0 {
			return nil
		}
		return new(time.Unix(seconds, 0).UTC())
	}, err
}
