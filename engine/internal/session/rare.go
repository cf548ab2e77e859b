package session

import "github.com/weirmq/weir/engine/internal/session/drops"

// rare has what most sessions never need. It is nil until one does.
type rare struct {
	replays []*replay
	// received holds the ids of incoming QoS 2 messages that await PUBREL.
	received map[uint16]struct{}
	drops    drops.Log
}

func (s *Session) needRare() *rare {
	if s.rare == nil {
		s.rare = new(rare)
	}
	return s.rare
}

// restRare lets go of a rare that holds nothing.
func (s *Session) restRare() {
	if r := s.rare; r != nil && len(r.replays) == 0 && len(r.received) == 0 && r.drops == (drops.Log{}) {
		s.rare = nil
	}
}

func (s *Session) replays() []*replay {
	if s.rare == nil {
		return nil
	}
	return s.rare.replays
}

func (s *Session) setReplays(replays []*replay) {
	if len(replays) > 0 {
		s.needRare().replays = replays
	} else if s.rare != nil {
		s.rare.replays = nil
		s.restRare()
	}
}

func (s *Session) received() map[uint16]struct{} {
	if s.rare == nil {
		return nil
	}
	return s.rare.received
}

// Drops returns what the session has dropped, only to be read.
func (s *Session) Drops() *drops.Log {
	if s.rare == nil {
		return new(drops.Log)
	}
	return &s.rare.drops
}

func (s *Session) clearDrops() {
	if s.rare != nil {
		s.rare.drops.Clear(&s.env.dropBook)
	}
}

func (s *Session) name() string {
	if s.Name == nil {
		return ""
	}
	return *s.Name
}
