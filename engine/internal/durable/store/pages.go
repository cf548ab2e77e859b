package store

// A session that lags has no list of its messages. It asks for the next page of its queue, which is
// made in three steps:
//
//  1. Under the lock, copy what the state knows of the queue: its streams, and their fresh postings.
//  2. Merge the streams by number. Equal numbers in one lane are one message, with what all those
//     subscriptions grant.
//  3. Look each message up in the catalog. Bodies are read apart, as they are wanted, and once for
//     all the sessions of a shard.

import (
	"fmt"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/index"
)

const (
	// pageBodyBytes bounds a page that comes with its bodies, unless one is larger.
	pageBodyBytes = 256 << 10
	// comparedFilters is the most pairs of filters that are compared, to save reading topics.
	comparedFilters = 1024
)

// Request asks for the first messages that a session's queue has in a range of numbers.
type Request struct {
	Session uint64
	stream.Range
	// Most is how many. A page may have a few more, since it never parts two that have one number.
	Most int
	// Groups, unless it is nil, asks only for the messages of the shared groups that it accepts.
	Groups func(share string) bool
	// Bodies asks for those too.
	Bodies bool
}

// Page is all that a Request has asked for up to the number Through.
type Page struct {
	Messages []Queued
	// Bodies is nil, or has each message's. One that cannot be read is nil.
	Bodies  []*message.Message
	Through uint64
}

// Queued is a message in a queue.
type Queued struct {
	Number uint64
	// Expires is on the store's clock.
	Expires int64
	Via     *message.Via
	Size    uint32
	Options message.Options
}

// ReadPages answers requests. It reads files, so no loop calls it.
func (s *Store) ReadPages(requests []Request) ([]Page, error) {
	queries := make([]state.Query, len(requests))
	s.mu.Lock()
	for i, request := range requests {
		queries[i] = s.state.Query(request.Session, request.Range, request.Most)
	}
	recent := s.tail.Recent()
	s.mu.Unlock()
	pages := make([]Page, len(requests))
	err := s.view(recent, func(tx checkpoint.Reader, r *reader) {
		for i := range requests {
			narrow(&queries[i], &requests[i])
			pages[i] = s.merge(tx, r, &queries[i], &requests[i])
		}
	})
	if err != nil {
		return nil, fmt.Errorf("reading a queue: %w", err)
	}
	for i := range pages {
		if requests[i].Bodies || len(queries[i].Extras) > 0 {
			if err := s.addBodies(&pages[i], queries[i].Extras, requests[i].Session); err != nil {
				return nil, err
			}
		}
	}
	return pages, nil
}

// RecentPage answers a request without reading a file, if it can, and so a loop may call it.
func (s *Store) RecentPage(request Request) (page Page, ok bool) {
	s.mu.Lock()
	query, recent := s.state.Query(request.Session, request.Range, request.Most), s.tail.Recent()
	s.mu.Unlock()
	narrow(&query, &request)
	if request.Bodies || len(query.Extras) > 0 || slices.ContainsFunc(query.Sources, func(source stream.Source) bool { return source.NeedsCheckpoint() }) {
		return page, false
	}
	r, _ := s.readers.Get().(*reader)
	defer s.readers.Put(r)
	defer r.finder.Use(nil, bodies.Recent{})
	r.finder.Use(nil, recent) // which has every message with a fresh posting
	return s.merge(nil, r, &query, &request), true
}

// narrow takes out of a query the groups that are not asked for, and the extras that cannot apply.
func narrow(q *state.Query, request *Request) {
	for i, feed := range q.Feeds {
		if share := feed.Via.Group(); request.Groups != nil && (share == "" || !request.Groups(share)) {
			q.Sources[i] = stream.Source{}
		}
	}
	if len(q.Extras)*len(q.Feeds) <= comparedFilters {
		q.Extras = slices.DeleteFunc(q.Extras, func(extra state.Extra) bool {
			return !slices.ContainsFunc(q.Feeds, func(feed state.Feed) bool { return feed.Filter != "" && acl.Overlaps(feed.Filter, extra.Filter) })
		})
	}
}

func (s *Store) merge(tx checkpoint.Reader, r *reader, q *state.Query, request *Request) Page {
	page, skew := Page{Through: q.Through}, s.clock.Skew()
	budget := int64(1 << 62)
	if request.Bodies || len(q.Extras) > 0 {
		budget = pageBodyBytes
	}
	var last uint64
	looked := 0
	r.merger.Merge(tx, q.Sources, func(number uint64, source int) bool {
		if number > q.Through {
			return false
		}
		if number != last {
			if looked >= request.Most || budget <= 0 {
				page.Through = number - 1
				return false
			}
			last, looked = number, looked+1
		}
		feed, e := &q.Feeds[source], r.finder.Find(number)
		if e == nil || feed.NoLocal && e.Publisher == request.Session {
			return true
		}
		options := feed.Grant.For(e.QoS, e.Retain) | message.Stored
		if n := len(page.Messages); n > 0 && page.Messages[n-1].Number == number && feed.Via.Group() == "" {
			page.Messages[n-1].add(options)
			return true
		}
		if page.Messages == nil {
			page.Messages = make([]Queued, 0, min(uint64(request.Most), q.Through-number+1, 256))
		}
		page.Messages = append(page.Messages, Queued{number, e.Summary(skew).Expires, feed.Via, e.Size, options})
		budget -= int64(e.Size)
		return true
	})
	return page
}

// add takes in what one more subscription grants.
func (m *Queued) add(options message.Options) {
	grants := message.Grants{Options: m.Options}
	if m.Via != nil {
		grants.MoreIDs = slices.Clone(m.Via.MoreIDs)
	}
	grants.Add(options)
	m.Options, m.Via = grants.Options, grants.Via()
}

// addBodies reads a page's bodies, and applies the subscriptions that only their topics can tell of.
func (s *Store) addBodies(page *Page, extras []state.Extra, session uint64) error {
	numbers := make([]uint64, len(page.Messages))
	for i, m := range page.Messages {
		numbers[i] = m.Number
	}
	numbers = slices.Compact(numbers)
	read, err := s.Read(numbers)
	var own []bodies.Entry
	if err == nil && slices.ContainsFunc(extras, func(extra state.Extra) bool { return extra.Feed.NoLocal }) {
		own, err = s.Describe(numbers)
		own = slices.DeleteFunc(own, func(e bodies.Entry) bool { return e.Publisher != session })
	}
	page.Bodies = make([]*message.Message, len(page.Messages))
	for i := range page.Messages {
		m := &page.Messages[i]
		for len(read) > 0 && read[0].Number < m.Number {
			read = read[1:]
		}
		for len(own) > 0 && own[0].Number < m.Number {
			own = own[1:]
		}
		if len(read) == 0 || read[0].Number != m.Number {
			continue
		}
		body, isOwn := read[0], len(own) > 0 && own[0].Number == m.Number
		page.Bodies[i] = body
		for _, extra := range extras {
			if m.Via.Group() == "" && m.Number > extra.After && (!isOwn || !extra.Feed.NoLocal) &&
				index.Match(extra.Filter, body.Topic()) && !index.MatchAny(extra.Denied, body.Topic()) {
				m.add(extra.Feed.Grant.For(body.QoS, body.Retain))
			}
		}
	}
	return err
}
