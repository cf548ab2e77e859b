package operator

// A queue has two parts, and a listing merges them. The store knows the stored messages, whether or not
// the shard has them in memory too; the session knows its window and the rest. A page takes three steps:
//
//  1. Have the session's progress logged and applied, since the store lags behind it until then.
//  2. Ask the store.
//  3. Copy the session's part. Coming last, it has any message that has been sent meanwhile.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/engine/internal/session/inspect"
	"github.com/weirmq/weir/engine/internal/shard"
)

// listRounds is the most reads that one page takes. A read that finds only messages which are not
// for the session brings nothing, so a page may be short, or empty, and not be the last.
const listRounds = 64

// catchUp returns a session's number, once the store knows all that it has done, or 0 if none of
// its waiting messages is stored.
func (o *Operator) catchUp(clientID string) (number uint64, err error) {
	lags := false
	err = o.WithSession(clientID, func(sess *shard.Session) error {
		if sess.State.HasStored() {
			number, lags = sess.Session, sess.ShowProgress()
		}
		return nil
	})
	if err == nil && lags {
		err = o.Log.Flush()
	}
	return number, err
}

// listStored returns the first messages that a request asks for, and the number up to which those are all.
func (o *Operator) listStored(request store.Request) (found []store.Queued, through uint64, err error) {
	for most, round := request.Most, 0; round < listRounds && len(found) < most; round++ {
		request.Most = max(most-len(found), most/4)
		pages, err := o.Store.List(request)
		if err != nil {
			return nil, 0, err
		}
		found = append(found, pages[0].Messages...)
		if pages[0].Through <= request.After || pages[0].Through == request.Through {
			return found, request.Through, nil
		}
		request.After = pages[0].Through
	}
	return found, request.After, nil
}

// A listing is the part of a session's window and queue that lies beyond a place.
type listing struct {
	flights, waiting []inspect.Held
	// through is the number up to which waiting lacks no stored message, or stream.Open.
	through uint64
}

// list returns at least most flights and most waiting messages, if there are as many. It calls
// also, unless that is nil, with the session as it then is.
func (o *Operator) list(clientID string, from inspect.Place, most int, also func(*shard.Session)) (l listing, err error) {
	var stored []store.Queued
	var unstored []inspect.Held
	// A second try is for a session that has got its first stored message, or has been replaced.
	for try, changed := 0, true; changed; try++ {
		number, err := o.catchUp(clientID)
		stored, l.through = nil, stream.Open
		if err == nil && number != 0 {
			stored, l.through, err = o.listStored(store.Request{Session: number, Range: stream.Range{After: from.Number, Through: stream.Open}, Most: most})
		}
		if err == nil {
			err = o.WithSession(clientID, func(sess *shard.Session) error {
				switch has := sess.State.HasStored(); {
				case has && sess.Session == number:
				case has && try == 0:
					return nil
				default:
					stored, l.through = nil, stream.Open
				}
				changed = false
				l.flights, unstored = inspect.List(&sess.State, from, most)
				if also != nil {
					also(sess)
				}
				return nil
			})
		}
		if err != nil {
			return l, err
		}
	}
	l.merge(stored, unstored, len(unstored) == most)
	return l, nil
}

// merge puts the two kinds of waiting messages in order, as far as both are known.
func (l *listing) merge(stored []store.Queued, unstored []inspect.Held, moreUnstored bool) {
	var sent uint64
	for _, f := range l.flights {
		if f.Options.IsStored() {
			sent = max(sent, f.Number)
		}
	}
	stored = slices.DeleteFunc(stored, func(m store.Queued) bool {
		return m.Number <= sent && slices.ContainsFunc(l.flights, func(f inspect.Held) bool { return f.Number == m.Number && f.Group == m.Via.Group() })
	})
	for {
		switch {
		case len(unstored) > 0 && unstored[0].Mark.Follows <= l.through && (len(stored) == 0 || unstored[0].Mark.Follows < stored[0].Number):
			l.waiting, unstored = append(l.waiting, unstored[0]), unstored[1:]
		case len(stored) == 0, len(unstored) == 0 && moreUnstored:
			return
		default:
			m := stored[0]
			l.waiting = append(l.waiting, inspect.Held{Number: m.Number, Expires: m.Expires, Size: int64(m.Size), Group: m.Via.Group(), Options: m.Options})
			stored = stored[1:]
		}
	}
}
