package metrics

import (
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/ops/operator"
)

// secondsBetween returns 0 for nil.
func secondsBetween(t *time.Time, then time.Time) int64 {
	if t == nil {
		return 0
	}
	return max(0, int64(then.Sub(*t).Seconds()))
}

// backlogs writes nothing before the first survey. Ages are as the survey found them, since its
// messages may have been delivered long ago.
func (p page) backlogs(s *operator.Survey) {
	if s == nil {
		return
	}
	p.gauge("weir_backlog_sessions", "Sessions that hold a message, waiting or in flight.", int64(s.Backlogs))
	p.gauge("weir_backlog_max_messages", "The most messages that one session holds.", int64(s.MostMessages))
	p.gauge("weir_backlog_max_bytes", "The most bytes of messages that one session holds.", s.MostBytes)
	p.gauge("weir_backlog_max_age_seconds", "Age of the oldest message that a session holds; 0 with none.", secondsBetween(s.OldestAt, s.Began))
	p.gauge("weir_backlog_survey_age_seconds", "Age of the survey that the figures of backlogs come from.", secondsBetween(&s.Began, time.Now()))
	p.gauge("weir_backlog_omitted_sessions", "Sessions that match metrics.sessions and have no series, as there are too many or the client id is too long.", int64(s.Omitted))
	if len(s.Named) == 0 {
		return
	}
	each := func(name, help string, value func(api.Summary) int64) {
		p.family(name, "gauge", help)
		for _, named := range s.Named {
			p.sample(name, uint64(value(named)), "client_id", named.ClientID)
		}
	}
	each("weir_session_online", "1 while the session has a connection.", func(s api.Summary) int64 { return oneIf(s.Online) })
	each("weir_session_backlog_messages", "Messages that the session holds, waiting or in flight.", func(s api.Summary) int64 { return int64(s.Messages()) })
	each("weir_session_backlog_bytes", "Topics, properties and payloads of the messages that the session holds.", api.Summary.Bytes)
	each("weir_session_backlog_age_seconds", "Age of the oldest message that the session holds; 0 with none.", func(named api.Summary) int64 { return secondsBetween(named.OldestAt, s.Began) })
}

// upkeep writes the figures that only a store on disk has.
func (p page) upkeep(s *store.Store) {
	_, room, _ := s.Room()
	p.gauge("weir_disk_free_bytes", "Free space on the disk of the data directory.", s.Free())
	p.gauge("weir_store_room_bytes", "Size that store.max_bytes and store.min_free let the store reach. From 80% of it, publishes for the largest backlogs are refused.", room)
	p.gauge("weir_store_refused_sessions", "Sessions whose backlogs are too large for the room that is left, so that publishes for them are refused.", int64(s.Overgrown().Len()))
	p.counter("weir_checkpoints_total", "Checkpoints written.", s.Checkpoints())
	p.counter("weir_store_damage_found_total", "Stored messages and parts of the checkpoint that have been found damaged.", s.Damaged())
	passes, bytes, finished := s.Scrubbed()
	p.counter("weir_scrub_passes_total", "Times that the scrub has checked all that is stored.", passes)
	p.counter("weir_scrub_read_bytes_total", "Bytes that the scrub has read.", bytes)
	p.gauge("weir_scrub_finished_timestamp_seconds", "When the scrub's last pass ended, in Unix time; 0 before the first.", max(0, finished.Unix()))
}
