package session_test

import (
	"fmt"
	"math"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/testkit/memcheckpoint"
)

const (
	sessionNumber = 1
	startTime     = 1_000_000
)

// A world stands in for the shard of one session. Its records go to a real state, from which the
// session's pages are read, and which a crash makes again from its checkpoint and its log.
type world struct {
	line    arguments
	env     session.Env
	session session.Session
	caps    *quota.Caps
	values  *retained.Values
	out     *message.Output
	wire    message.Wire

	header record.Session
	// log has the records since the checkpoint.
	log        [][]byte
	state      *state.State
	checkpoint *memcheckpoint.Store
	// head is Env.Head. The messages up to evicted come without their bodies in a page.
	head    int32
	evicted uint64
	// bodies has every message published, by number.
	bodies []*message.Message
	online bool
	// staged says that Send must not be called before the log has finished.
	staged bool
	// slowDisk says that pages are read only on demand.
	slowDisk bool
	// paged counts the messages that pages have had.
	paged int

	printed []string
}

func newValues() *retained.Values {
	return retained.New(retained.Caps{MaxMessages: math.MaxInt, MaxBytes: math.MaxInt64, MemoryBytes: math.MaxInt64}, startTime)
}

func newWorld(a arguments) *world {
	w := &world{
		line: a, caps: a.caps(), bodies: []*message.Message{nil},
		header: record.Session{Number: sessionNumber, ClientID: "client", Expiry: 60, Durable: a.flag("durable")},
		values: newValues(), checkpoint: memcheckpoint.New(), slowDisk: a.flag("slow_disk"), head: int32(a.number("head", 1<<10)),
	}
	w.recoverLog()
	w.start(startTime)
	w.append(&record.Mark{Format: record.Format})
	w.logHeader()
	return w
}

func (w *world) start(now int64) {
	// With a cache of one byte, Evict leaves no logged body in memory.
	w.env = session.Env{Table: message.NewTable(1), Retained: w.values, Now: now, Head: w.head}
	w.out, w.online, w.staged = message.NewOutput(w.env.Table), false, false
	w.session.Init(&w.env, w.caps, w.header.Durable)
}

func (w *world) print(format string, args ...any) {
	w.printed = append(w.printed, fmt.Sprintf(format, args...))
}

func (w *world) takeOutput() string {
	for reason, n := range w.env.Dropped {
		if n > 0 {
			w.print("-%d %v", n, drop.Reason(reason))
		}
	}
	output := strings.Join(w.printed, " ")
	w.printed, w.env.Dropped = nil, drop.Counts{}
	return output
}

func (w *world) checkTotals() {
	waiting, bytes := w.session.Waiting()
	if w.env.Waiting != int64(waiting) || w.env.WaitingBytes != bytes || w.env.Inflight != int64(w.session.Backlog()-waiting) {
		w.line.fail("the shard counts %d waiting, %d bytes and %d in flight; the session has %d, %d and %d",
			w.env.Waiting, w.env.WaitingBytes, w.env.Inflight, waiting, bytes, w.session.Backlog()-waiting)
	}
}

// finish ends the session, which must leave nothing behind.
func (w *world) finish() {
	if w == nil {
		return
	}
	w.end()
	w.handOver(func(message.Ref) session.Verdict { return session.Abandoned })
	if e := &w.env; e.Table.Len() != 0 || e.Table.Memory() != 0 || e.Waiting != 0 || e.WaitingBytes != 0 || e.Inflight != 0 {
		w.line.fail("the ended session leaves %d slots, %d bytes of memory, %d waiting, %d bytes and %d in flight",
			e.Table.Len(), e.Table.Memory(), e.Waiting, e.WaitingBytes, e.Inflight)
	}
}

func (w *world) end() {
	if !w.session.Ended() {
		w.online = false
		w.logProgress()
		w.session.End(drop.SessionEnded)
		w.append(&record.End{Session: sessionNumber})
	}
}

// handOver offers what the session holds for groups, page after page.
func (w *world) handOver(offer func(message.Ref) session.Verdict) (finished bool) {
	for {
		finished = w.session.HandOver(func(ref message.Ref, moved *record.Moved) session.Verdict {
			verdict := offer(ref)
			if verdict == session.Moved && moved != nil {
				w.logProgress()
				moved.Session = sessionNumber
				w.append(&record.Publish{Moved: *moved})
			}
			return verdict
		})
		if !finished || !w.readPage() {
			return finished
		}
	}
}

func (w *world) logProgress() *record.Progress {
	w.staged = false
	if !w.session.HasProgress() {
		return nil
	}
	p := &record.Progress{Session: sessionNumber}
	w.session.TakeProgress(p)
	w.append(p)
	return p
}

func (w *world) logHeader() {
	w.logProgress()
	if w.header.OfflineSince = w.env.Now; w.online {
		w.header.OfflineSince = 0
	}
	w.append(&w.header)
}

// newMessage makes a message from its notation, and logs it for the recipients.
func (w *world) newMessage(word string, qos byte, expiry int, logged bool, to record.RecipientList) *message.Message {
	topic, payload, _ := strings.Cut(word, ":")
	m := message.New([]byte(topic), nil, []byte(payload))
	if m.QoS = qos; expiry >= 0 {
		m.SetExpiry(uint32(expiry), w.env.Now)
	}
	if logged {
		m.Number, w.bodies = uint64(len(w.bodies)), append(w.bodies, m)
		w.append(&record.Publish{List: to, Body: record.BodyOf(m, m.Expires)})
	} else {
		m.Follows = w.last()
	}
	return m
}

func summaryOf(m *message.Message) message.Summary {
	return message.Summary{Number: m.Number, Expires: m.Expires, Topic: message.TopicKey(m.Topic()), Size: uint32(m.Size()), QoS: m.QoS}
}

func (w *world) enqueue(word string, qos byte, expiry int, via *message.Via) {
	options := message.NewOptions(qos, false, 0)
	to := record.AppendRecipient(nil, record.Recipient{Session: sessionNumber, Grant: options, Via: via})
	m := w.newMessage(word, qos, expiry, w.header.Durable && qos > 0, to)
	slot := w.env.Table.Add(m, summaryOf(m), via, 1)
	if m.Number != 0 {
		options |= message.Stored
	}
	if !w.session.Enqueue(&session.Batch{Slots: []message.Slot{slot}, Bytes: int64(m.Size()), Shared: via != nil}, options) {
		w.env.Table.Release(slot)
	}
	if !w.online {
		w.session.Settle(false)
	}
}

// retain stores a value, or without a payload deletes one, and routes nothing.
func (w *world) retain(word string, qos byte, expiry int) {
	m := w.newMessage(word, qos, expiry, true, nil)
	summary := summaryOf(m)
	if len(m.Payload()) == 0 {
		summary.Size = 0
	}
	w.values.Put(string(m.Topic()), m, message.Value{Summary: summary})
}

// flush does what a shard does for a connection whose socket takes everything.
func (w *world) flush() ([]codec.Publish, session.Stop) {
	if w.staged {
		w.line.fail("staged messages wait for the log")
	}
	w.out.Begin(w.wire, w.env.Now)
	stop := w.session.Send(w.out)
	for ; stop == session.NeedsPage && !w.slowDisk; stop = w.session.Send(w.out) {
		if w.session.Settle(true); !w.readPage() && w.session.Lags() {
			w.line.fail("Send waits for a page that the session does not want")
		}
	}
	w.staged = stop == session.NeedsLog
	w.session.Settle(stop != session.WindowFull)
	packets, err := decodePublishes(w.out.Bytes, w.wire.Version)
	if err != nil {
		w.line.fail("%v", err)
	}
	w.out.EndTurn()
	return packets, stop
}

func decodePublishes(data []byte, v codec.Version) (packets []codec.Publish, err error) {
	for len(data) > 0 {
		header, err := codec.DecodeHeader(data, v)
		if err != nil {
			return nil, err
		}
		var p codec.Publish
		if err := p.Decode(header, data[header.Size:header.Size+header.Length], v); err != nil {
			return nil, err
		}
		packets, data = append(packets, p), data[header.Size+header.Length:]
	}
	return packets, nil
}

func (w *world) body(slot message.Slot) *message.Message {
	e := w.env.Table.At(slot)
	if e.Message != nil {
		return e.Message
	}
	return w.bodies[e.Number]
}

func notation(topic, payload []byte) string {
	return strings.TrimSuffix(string(topic)+":"+string(payload), ":")
}

func describePublish(p codec.Publish) string {
	text := notation(p.Topic, p.Payload)
	if p.QoS > 0 {
		text += fmt.Sprintf("#%d", p.ID)
	}
	var flags []string
	if p.Dup {
		flags = append(flags, "dup")
	}
	if p.QoS == 2 {
		flags = append(flags, "q2")
	}
	if p.Retain {
		flags = append(flags, "retain")
	}
	if left, ok := p.Properties.Uint(codec.MessageExpiryInterval); ok {
		flags = append(flags, fmt.Sprintf("%ds", left))
	}
	if flags != nil {
		text += "(" + strings.Join(flags, ",") + ")"
	}
	return text
}

func span(first uint64, count uint32) string {
	if count == 1 {
		return fmt.Sprint(first)
	}
	return fmt.Sprintf("%d-%d", first, first+uint64(count)-1)
}

// printProgress gives message numbers bare, and packet ids after a #.
func (w *world) printProgress(p *record.Progress) {
	for _, r := range p.Removed {
		if r.After == 0 && r.Share == "" {
			w.print("through=%d", r.Through)
		}
	}
	for _, r := range p.Removed {
		if r.After == r.Through { // the log has lost them, and still counts them
			w.print("lost=%d", r.Messages)
		} else if r.After != 0 || r.Share != "" {
			w.print("removed=%s", span(r.After+1, uint32(r.Through-r.After)))
		}
	}
	for _, ids := range p.Released {
		w.print("released=#%s", span(uint64(ids.First), uint32(ids.Count)))
	}
	for _, ids := range p.Done {
		w.print("done=#%s", span(uint64(ids.First), uint32(ids.Count)))
	}
	for _, f := range p.Added {
		stage := map[record.Stage]string{record.Sent: "added", record.Presumed: "presumed", record.Released: "added-released"}[f.Stage]
		w.print("%s=%s#%s", stage, span(f.First, f.Count), span(uint64(f.ID), f.Count))
	}
	for _, r := range p.Replays {
		if r.Filter == "" {
			w.print("cursor%d=finished", r.ID)
		} else {
			w.print("cursor%d=%s>%s", r.ID, r.Filter, r.After)
		}
	}
}
