package shard

import "time"

// APITime converts a time for the API. 0 and Never become nil.
func (s *Shard) APITime(t int64) *time.Time {
	if t == 0 || t == Never {
		return nil
	}
	return new(time.UnixMilli(s.Wall(t)).UTC())
}
