package shard

// Post has the shard call f in its next turn. Any goroutine may call it.
func (s *Shard) Post(f func()) {
	s.mailbox.PostTask(f)
	s.Loop.Wake()
}

// Backlog returns the cost of the deliveries on their way to the shard. Any goroutine may call it.
func (s *Shard) Backlog() int64 { return s.mailbox.Backlog() }

// IsBehind reports whether those who publish to the shard should wait. Any goroutine may call it.
func (s *Shard) IsBehind() bool { return s.mailbox.IsBehind() }
