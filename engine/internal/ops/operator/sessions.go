package operator

import (
	"slices"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// Selection chooses sessions. Its zero value chooses all.
type Selection struct {
	// ClientID is a pattern in which * stands for any text.
	ClientID, User  string
	Online, Offline bool
	// After is a client id that those of the sessions must come after.
	After string
	// OfflineFor, unless 0, is how long a session must have had no connection.
	OfflineFor time.Duration
	// OrdersByAge says that the order looks at OldestAt, so that it must be read for every session.
	OrdersByAge bool
}

func (q *Selection) has(sess *shard.Session) bool {
	online := sess.Online
	return !sess.State.Ended() && (!q.Online || online) && (!q.Offline || !online) &&
		(q.OfflineFor == 0 || !online && sess.Home.Env.Now-sess.OfflineSince() >= q.OfflineFor.Milliseconds()) &&
		(q.After == "" || sess.ID > q.After) && (q.User == "" || q.User == sess.User) && (q.ClientID == "" || acl.MatchName(q.ClientID, sess.ID))
}

// A row is a summary that may yet lack its OldestAt.
type row struct {
	api.Summary
	age age
}

func rowOf(sess *shard.Session) row { return row{visits.Summary(sess), ageOf(sess)} }

// date fills in OldestAt.
func (o *Operator) date(rows []row) error {
	ages := make([]age, len(rows))
	for i := range rows {
		ages[i] = rows[i].age
	}
	times, err := o.oldestTimes(ages)
	for i, at := range times {
		rows[i].OldestAt = at
	}
	return err
}

func summaries(rows []row) []api.Summary {
	all := make([]api.Summary, len(rows))
	for i := range rows {
		all[i] = rows[i].Summary
	}
	return all
}

// Sessions returns the first of the selected sessions in an order, and the number of
// all. The shards only copy; the sorting is done here, between their turns.
func (o *Operator) Sessions(q Selection, order func(a, b api.Summary) int, most int) (first []api.Summary, total int, err error) {
	// A summary allocates, so it counts for more than a mere visit.
	const copyWork = 3 * visits.SessionWork
	const step = visits.StepWork/(visits.SessionWork+copyWork) + 1
	rows, dated := make([]row, 0, step), 0
	cut := func() {
		slices.SortFunc(rows, func(a, b row) int { return order(a.Summary, b.Summary) })
		rows = rows[:min(most, len(rows))]
	}
	err = o.EachSession(func(sess *shard.Session) int {
		if !q.has(sess) {
			return 0
		}
		rows = append(rows, rowOf(sess))
		total++
		return copyWork + rows[len(rows)-1].Inflight
	}, func() (err error) {
		if q.OrdersByAge {
			err = o.date(rows[dated:])
		}
		if len(rows) > 2*most {
			cut()
		}
		rows, dated = slices.Grow(rows, step), len(rows)
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	cut()
	if !q.OrdersByAge {
		err = o.date(rows)
	}
	return summaries(rows), total, err
}
