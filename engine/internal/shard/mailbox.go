package shard

// Post has the shard call f in its next turn. Any goroutine may call it.
func (s *Shard) Post(f func()) {
	s.mailbox.PostTask(f)
	s.Loop.Wake()
}

// postOutboxes hands each shard what this one has routed to it without the log.
// Its own share is for the turn that is under way or has been asked for.
func (s *Shard) postOutboxes() {
	for _, i := range s.outboxed {
		to := s.Hub.Shards[i]
		s.outboxes[i] = to.mailbox.Post(s.outboxes[i])
		if to != s {
			to.Loop.Wake()
		}
	}
	s.outboxed = s.outboxed[:0]
}

// Backlog returns the cost of the deliveries on their way to the shard. Any goroutine may call it.
func (s *Shard) Backlog() int64 { return s.mailbox.Backlog() }

// IsBehind reports whether those who publish to the shard should wait. Any goroutine may call it.
func (s *Shard) IsBehind() bool { return s.mailbox.IsBehind() }
