package shard

// Sessions with a backlog take turns at having a page of it read. A shard has one such read under way
// at most, for many sessions at once. A page that the store can give from memory is taken in the turn
// itself: that is how a session catches up with messages that never stop coming.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/engine/internal/shard/reads"
)

const (
	// pagedMessages is how many messages one read asks for, and pagedSessions for how many sessions.
	pagedMessages = 32 << 10
	pagedSessions = 512
	// pagedWithBodies is what a page counts for that comes with its bodies.
	pagedWithBodies = pagedMessages / 8
	// sweptPerMillisecond is how many messages passes for expiry may look at, over time.
	sweptPerMillisecond = 256
)

// A pageRead is a session's request.
type pageRead struct {
	session *Session
	session.PageRequest
}

// requestPage notes that a session wants a page.
func (s *Shard) requestPage(sess *Session) {
	if !sess.awaitsPage {
		sess.awaitsPage = true
		s.awaitingPages = append(s.awaitingPages, sess)
	}
}

// AwaitsDisk reports whether the session's next messages are being read.
func (sess *Session) AwaitsDisk() bool { return sess.awaitsBodies || sess.awaitsPage }

func (s *Shard) storeRequest(r *pageRead) store.Request {
	request := store.Request{Session: r.session.Session, Range: stream.Range{After: r.After, Through: r.Through}, Most: r.Most, Bodies: r.Topics}
	if r.Purpose == session.ForGroups {
		ended := r.session.State.Ended()
		request.Most = min(request.Most, s.handOverSlice())
		request.Groups = func(share string) bool { return ended || s.hasOnlineMember(share) }
	}
	return request
}

// readPages serves the sessions that have waited longest.
func (s *Shard) readPages() {
	if s.paging || len(s.awaitingPages) == 0 {
		return
	}
	var asking []pageRead
	var requests []store.Request
	unsure, served, waiting := false, 0, len(s.awaitingPages)
	for asked := 0; served < min(waiting, pagedSessions) && asked < pagedMessages; served++ {
		sess := s.awaitingPages[served]
		sess.Refresh()
		wanted, ok := sess.State.NextPage()
		if !ok {
			sess.awaitsPage = false
			s.noteDraining(sess)
			s.finishAdoption(sess)
			continue
		}
		read := pageRead{sess, wanted}
		request := s.storeRequest(&read)
		asked += request.Most
		if request.Bodies {
			asked += pagedWithBodies
		}
		if wanted.Unsure {
			s.LogProgress(sess)
			unsure = true
		} else if page, ok := s.Store.RecentPage(request); ok {
			s.paged(&read, &page)
			continue
		}
		asking, requests = append(asking, read), append(requests, request)
	}
	s.awaitingPages = slices.Delete(s.awaitingPages, 0, served)
	if len(asking) == 0 {
		return
	}
	s.paging = true
	hook := s.Config.BeforePages
	before := func() {
		if hook != nil {
			hook(s.Index)
		}
	}
	s.Hub.Reader.Pages(requests, unsure, before, func(pages []store.Page) {
		s.Post(func() {
			s.paging = false
			for i := range asking {
				s.paged(&asking[i], &pages[i])
			}
		})
	})
}

// paged takes the answer to a request.
func (s *Shard) paged(read *pageRead, page *store.Page) {
	sess := read.session
	sess.awaitsPage = false
	if s.InCluster && sess.State.Awaits(&read.PageRequest) { // another node may have taken from its queue
		s.takeLoss(sess.Session, sess)
	}
	if sess.State.Awaits(&read.PageRequest) {
		s.fill(sess, &read.PageRequest, page)
		s.noteDraining(sess)
		s.finishAdoption(sess)
		if !sess.Online {
			s.continueHandOver(sess)
		}
	}
	if s.sessions[sess.Index] == sess {
		sess.Touch()
	}
}

// noteDraining follows a page, and the end of a connection.
func (s *Shard) noteDraining(sess *Session) {
	switch was, is := sess.times != nil && sess.times.draining, sess.Online && sess.State.Lags(); {
	case is && !was:
		sess.needTimes().draining, s.draining = true, s.draining+1
	case was && !is:
		sess.times.draining, s.draining = false, s.draining-1
	}
}

func (s *Shard) fill(sess *Session, request *session.PageRequest, page *store.Page) {
	refs := reads.HoldPage(s.pageRefs[:0], s.Table, page, s.topicKeys)
	s.pageRefs = refs
	if request.Purpose == session.ForExpiry {
		s.sweptUntil = max(s.sweptUntil, s.Env.Now) + int64(len(refs)/sweptPerMillisecond)
	}
	if expires := sess.State.Fill(request, refs, page.Through); expires != 0 {
		sess.expiresAt(max(expires, s.sweptUntil))
	}
}
