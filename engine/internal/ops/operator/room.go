package operator

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/clientlog"
	"github.com/weirmq/weir/engine/internal/shard/room"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

const (
	// roomPoll is how often room is looked at while nothing grows. Another program may fill
	// the disk.
	roomPoll = time.Second
	// refusalPause is the least time between two warnings that refusals have begun.
	refusalPause = time.Minute
	// expiredAtOnce is how many queues one warning has read to their ends.
	expiredAtOnce = 8
)

// WatchRoom warns of a lack of room until stop is closed, which must be before the loops
// stop.
func (o *Operator) WatchRoom(stop <-chan struct{}) {
	ticker := time.NewTicker(roomPoll)
	defer ticker.Stop()
	var disk diskWatch
	for {
		if used, room := o.QueueMemory(); o.Room.Memory.Due(used, room) {
			o.warnOfRoom(&o.Room.Memory, "limits.max_queue_memory", o.Room.Memory.Percent(), used, room, func(sess *shard.Session) int64 {
				return sess.State.OwedCost() + sess.State.QoS0Cost()
			})
		}
		if used, room := o.SessionMemory(); o.Room.Sessions.Due(used, room) {
			o.warnOfRoom(&o.Room.Sessions, "limits.max_session_memory", o.Room.Sessions.Percent(), used, room, (*shard.Session).Held)
		}
		if o.Log.OnDisk() {
			o.watchDisk(&disk)
		}
		select {
		case <-stop:
			return
		case <-o.Room.Woken():
		case <-ticker.C:
		}
	}
}

// diskWatch says whether the present refusals of backlogs have had their warning, and when the last was.
type diskWatch struct {
	told   bool
	toldAt time.Time
}

// watchDisk warns at each step, and as soon as publishes for some backlogs are refused. From then on the
// warning names the largest of those.
func (o *Operator) watchDisk(w *diskWatch) {
	used, room, bound := o.Store.Room()
	refused := o.Store.Overgrown()
	due, percent := o.Room.Disk.Due(used, room), o.Room.Disk.Percent()
	w.told = w.told && refused != nil
	if refused != nil && !w.told && time.Since(w.toldAt) > refusalPause {
		w.told, w.toldAt = true, time.Now()
		if !due {
			due, percent = true, int64(100*float64(used)/float64(max(1, room)))
		}
	}
	if !due {
		return
	}
	_, retained, _ := o.Values.Totals()
	o.warnOfRoom(&o.Room.Disk, bound.Setting(), percent, used, room, func(sess *shard.Session) int64 {
		if refused != nil && !refused.Has(sess.Session) {
			return min(1, loggedBytes(sess)) // it is counted, and not named
		}
		return loggedBytes(sess)
	}, slog.Int64("retained_bytes", retained), slog.Int("refused_sessions", refused.Len()))
	o.expireLargest()
}

// expireLargest has the largest queues drop all their expired messages. Those take no room on the disk,
// but count towards a backlog's size, for which it would be named and refused.
func (o *Operator) expireLargest() {
	type holder struct {
		clientID string
		bytes    int64
	}
	var largest []holder
	_ = o.EachSession(func(sess *shard.Session) int { // it fails only if the broker has stopped
		if sess.MayHideExpired() {
			_, bytes := sess.State.Waiting()
			largest = append(largest, holder{sess.ID, bytes})
		}
		return 0
	}, func() error {
		slices.SortFunc(largest, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
		largest = largest[:min(len(largest), expiredAtOnce)]
		return nil
	})
	for _, h := range largest {
		_ = o.WithSession(h.clientID, func(sess *shard.Session) error { // it may have ended
			sess.ExpireWhole()
			return nil
		})
	}
}

// loggedBytes counts a session that does not persist once its backlog has gone to the disk.
func loggedBytes(sess *shard.Session) int64 {
	if !sess.State.Durable() && !sess.State.HasStored() {
		return 0
	}
	_, waiting := sess.State.Waiting()
	return waiting + sess.State.WindowBytes()
}

// warnOfRoom logs a warning that names the session which holds the most.
func (o *Operator) warnOfRoom(g *room.Gauge, setting string, percent, used, room int64, held func(*shard.Session) int64, more ...slog.Attr) {
	var largest string
	var most int64
	var messages, holders int
	var online bool
	err := o.EachSession(func(sess *shard.Session) int {
		bytes := held(sess)
		if bytes > 0 && sess.State.Backlog() > 0 {
			holders++
		}
		if bytes > most {
			largest, most, messages, online = sess.ID, bytes, sess.State.Backlog(), sess.Online
		}
		return min(sess.State.Backlog(), int(sess.Window))
	}, visits.NoPause)
	if err != nil {
		return // the broker has stopped
	}
	g.Blame(largest)
	attrs := []slog.Attr{
		slog.String("setting", setting), slog.Int64("percent", percent), slog.Int64("used_bytes", used), slog.Int64("room_bytes", room),
		slog.Int("sessions_with_messages", holders),
	}
	if most > 0 {
		attrs = append(attrs, clientlog.Name("client", largest), slog.Bool("online", online), slog.Int("messages", messages), slog.Int64("bytes", most))
	}
	o.Settings.Load().Logger.LogAttrs(context.Background(), slog.LevelWarn, "running out of room", append(attrs, more...)...)
}

// Refusing returns the bound that has no room for QoS 1 and 2 messages to some sessions,
// or drop.None.
func (o *Operator) Refusing() (reason drop.Reason, err error) {
	reason = o.Store.Refusing()
	if reason != drop.None || !o.IsMemoryShort() {
		return reason, nil
	}
	err = o.EachSession(func(sess *shard.Session) int {
		if reason == drop.None && !sess.State.Ended() {
			reason = sess.Refusing()
		}
		return 0
	}, visits.NoPause)
	return reason, err
}
