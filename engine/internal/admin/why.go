package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/internal/drop"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/view"
)

// explanation says in plain words why a client does or does not get messages.
type explanation struct {
	ClientID string `json:"client_id"`
	Topic    string `json:"topic,omitempty"`
	// Exists says that the client id has a session.
	Exists bool `json:"exists"`
	// Verdict is the finding that matters most, or says that there is no problem.
	Verdict  string      `json:"verdict"`
	Findings []finding   `json:"findings"`
	Drops    []view.Drop `json:"drops"`

	now     time.Time
	absence string
}

type finding struct {
	// About is session, subscription, acl, queue or drops.
	About string `json:"about"`
	// Level is ok, note or problem.
	Level string `json:"level"`
	Text  string `json:"text"`
	// Command, if there is one, mends the problem.
	Command string `json:"command,omitempty"`
}

const (
	fine    = "ok"
	note    = "note"
	problem = "problem"
)

// recentDrop is how long a drop counts as a problem, unless its topic is asked about.
const recentDrop = time.Hour

func (e *explanation) add(about, level, format string, args ...any) *finding {
	text := fmt.Sprintf(format, args...)
	if level == problem {
		e.Verdict = cmp.Or(e.Verdict, text)
	}
	e.Findings = append(e.Findings, finding{About: about, Level: level, Text: text})
	return &e.Findings[len(e.Findings)-1]
}

// addAbsence adds that the client is not there, which says less than any other problem.
func (e *explanation) addAbsence(format string, args ...any) {
	e.absence = fmt.Sprintf(format, args...)
	e.Findings = append(e.Findings, finding{About: "session", Level: problem, Text: e.absence})
}

func (e *explanation) ago(t time.Time) string { return span(e.now.Sub(t)) + " ago" }

// why answers for a client id with no session too, since that is often the reason.
func (a *api) why(r *request) error {
	e := &explanation{ClientID: r.clientID(), Topic: r.topic("topic"), Drops: []view.Drop{}, now: time.Now()}
	if r.err != nil {
		return r.err
	}
	fate, err := a.Hub.Fate(e.ClientID)
	if err != nil {
		return err
	}
	session, err := a.Hub.Session(e.ClientID, e.Topic)
	switch {
	case errors.Is(err, shard.ErrNoSession):
		e.explainAbsence(&fate)
	case err != nil:
		return err
	default:
		e.Exists, e.Drops = true, session.Drops
		e.explainSession(session, &fate)
		e.explainPubrelLoop(session)
		e.explainACL(session)
		e.explainSubscriptions(session)
		if session.Durable {
			e.explainStore(a.Store.Admit(1))
		}
		e.explainQueue(session)
		e.explainDrops()
		e.explainWiped(fate.Wiped)
	}
	e.Verdict = cmp.Or(e.Verdict, e.absence, "Nothing holds this session's messages back.")
	return answer(r, e)
}

func (e *explanation) explainAbsence(fate *view.Fate) {
	e.addAbsence("There is no session with the client id %q, so nothing is delivered to it or queued for it.", e.ClientID)
	if fate.EndedAt != nil {
		e.add("session", note, "Its last session ended %s: %s.", e.ago(*fate.EndedAt), cmp.Or(endings[fate.EndedFor], fate.EndedFor))
	}
	if fate.LastDisconnect != nil {
		e.add("session", note, "Its last connection ended %s: %s.", e.ago(fate.LastDisconnect.At), cause(fate.LastDisconnect))
	}
	e.explainRefusal(fate, fate.EndedAt)
	if len(e.Findings) == 1 {
		e.add("session", note, "The broker remembers no recent connection with this id. Check the id that the device really uses.")
	}
}

// explainWiped tells of a recent end of an earlier session with the same id.
func (e *explanation) explainWiped(w *view.Wiped) {
	if w == nil || e.now.Sub(w.At) >= recentDrop {
		return
	}
	how := cmp.Or(endings[w.Reason], w.Reason)
	if w.CleanStart {
		how = "the client connected with a clean start"
	}
	level := note
	if w.Messages > 0 {
		level = problem
	}
	e.add("session", level, "An earlier session with this id ended %s, with its subscriptions and %s: %s.", e.ago(w.At), counted(w.Messages, "message"), how)
}

func (e *explanation) explainStore(refusal drop.Reason) {
	if refusal == drop.None {
		return
	}
	words := "the log is full"
	if refusal == drop.StoreMinFree {
		words = "the disk has too little free space"
	}
	e.add("queue", problem, "The broker is refusing QoS 1 and 2 messages for durable sessions such as this one: %s.", withReason(words, refusal.String()))
}

// explainRefusal mentions a refused connection, unless it came before a time.
func (e *explanation) explainRefusal(fate *view.Fate, since *time.Time) {
	if refused := fate.Refused; refused != nil && (since == nil || !refused.At.Before(*since)) {
		e.add("session", problem, "A connection with this id was refused %s: %s.", e.ago(refused.At), cause(refused))
	}
}

func (e *explanation) explainSession(s *view.Session, fate *view.Fate) {
	if c := s.Connection; c != nil {
		e.add("session", fine, "The session exists and has been connected from %s for %s, with MQTT %s.", c.Remote, span(e.now.Sub(c.Since)), c.Protocol)
		if !s.Persistent {
			e.add("session", note, "It ends with its connection, so what is published while the client is away is not kept for it.")
		}
	} else {
		e.addAbsence("The session exists but has been offline for %s. QoS 1 and 2 messages wait for it; QoS 0 messages do not.", span(e.now.Sub(*s.OfflineSince)))
		if s.ExpiresAt != nil {
			e.add("session", note, "It expires in %s.", span(s.ExpiresAt.Sub(e.now)))
		}
		e.explainRefusal(fate, s.OfflineSince)
	}
	if last := s.LastDisconnect; last != nil {
		e.add("session", note, "Its last connection ended %s: %s.", e.ago(last.At), cause(last))
	}
}

// explainACL comes before the subscriptions, since a denial is why one is missing.
func (e *explanation) explainACL(s *view.Session) {
	switch t := s.Topic; {
	case t == nil && s.HasACL:
		e.add("acl", note, "An ACL is loaded, and the messages that it denies are not recorded here. Name a topic to see whether it may be read.")
	case t == nil:
	case !t.HasACL:
		e.add("acl", fine, "No ACL is loaded, so every topic may be read.")
	case t.MayRead:
		e.add("acl", fine, "The ACL lets %s read %q.", userOf(s), t.Topic)
	default:
		e.add("acl", problem, "The ACL does not let %s read %q.", userOf(s), t.Topic)
	}
}

func (e *explanation) explainSubscriptions(s *view.Session) {
	switch t := s.Topic; {
	case s.SubscriptionCount == 0:
		e.add("subscription", problem, "The session has no subscriptions.")
	case t == nil:
		e.add("subscription", fine, "The session has %s. Name a topic to see whether one matches it.", counted(s.SubscriptionCount, "subscription"))
	case len(t.Matching) == 0 && t.Topic[0] == '$':
		e.add("subscription", problem, "No subscription matches %q. A filter that starts with a wildcard matches no topic that starts with $.", t.Topic)
	case len(t.Matching) == 0 && s.SubscriptionCount == 1:
		e.add("subscription", problem, "No subscription matches %q. The session's only one is %q.", t.Topic, s.Subscriptions[0].Filter)
	case len(t.Matching) == 0:
		e.add("subscription", problem, "No subscription matches %q. The session has %d, such as %q.", t.Topic, s.SubscriptionCount, s.Subscriptions[0].Filter)
	default:
		e.explainMatches(s)
	}
}

func (e *explanation) explainMatches(s *view.Session) {
	var qos byte
	for _, sub := range s.Topic.Matching {
		qos = max(qos, sub.QoS)
		level, but := fine, ""
		if strings.HasPrefix(sub.Filter, "$share/") {
			level, but = note, " It is shared: each message goes to only one member of the group."
		} else if sub.NoLocal {
			level, but = note, " It has No Local: the client's own messages are not sent back."
		}
		e.add("subscription", level, "The subscription %q matches, at QoS %d.%s", sub.Filter, sub.QoS, but)
	}
	level := note
	if !s.Online {
		level = problem
	}
	if qos == 0 && s.Persistent {
		e.add("queue", level, "The client subscribed at QoS 0, so nothing of this topic waits for it while it is offline.")
	}
	if !s.Topic.QueuedOffline && s.Persistent {
		e.add("queue", level, "The topic is not in session.topics, so it is not queued while the client is offline.")
	}
	if s.Topic.KeepsLatest {
		e.add("queue", note, "The topic is in session.keep_latest, so only its newest message waits.")
	}
}

func (e *explanation) explainPubrelLoop(s *view.Session) {
	loop := s.PubrelLoop
	if loop == nil {
		return
	}
	const remedy = "If the device has rebooted and forgotten that QoS 2 exchange, release the id: it has acknowledged the message, so nothing is lost."
	var f *finding
	if loop.Connections == 1 { // it may have been chance
		f = e.add("queue", note, "The last connection ended without an answer to the PUBREL for packet id %d. %s", loop.PacketID, remedy)
	} else {
		f = e.add("queue", problem, "The client is in a PUBREL loop: %d connections in a row have ended without an answer to the PUBREL for packet id %d, which is resent on each one. %s",
			loop.Connections, loop.PacketID, remedy)
	}
	f.Command = releaseCommand(s.ClientID, loop.PacketID)
}

func (e *explanation) explainQueue(s *view.Session) {
	waiting, inflight := counted(s.QueuedMessages, "message"), counted(s.Inflight, "message")
	c := s.Connection
	idle := s.QueuedMessages == 0 && (c == nil || s.OwedRetained == 0)
	switch {
	case c != nil && c.NotReadingSince != nil:
		e.add("queue", problem, "The client is not reading: its socket has taken nothing for %s, and its queue holds %s.", span(e.now.Sub(*c.NotReadingSince)), waiting)
	case c != nil && s.Inflight >= s.WindowLimit && len(s.Window) > 0:
		level := problem
		if idle { // nothing waits yet
			level = note
		}
		e.add("queue", level, "The window is full: the client has not acknowledged %s, and its limit is %d. The oldest is packet id %d, which awaits %s. Its queue holds %s.",
			inflight, s.WindowLimit, s.Window[0].PacketID, s.Window[0].Awaits, waiting)
	case idle:
		e.add("queue", fine, "Its queue is empty, with %s in flight.", inflight)
	case c == nil:
		e.add("queue", note, "Its queue holds %s (%s) until it reconnects.", waiting, counted(uint64(s.QueuedBytes), "byte"))
	default:
		e.add("queue", note, "Its queue holds %s, and the broker is working through it.", waiting)
	}
	if s.OwedRetained > 0 {
		e.add("queue", note, "Retained values are still to be sent for %s.", counted(s.OwedRetained, "subscription"))
	}
	if most := s.Caps.MaxMessages; most > 0 && int64(s.QueuedMessages) >= most {
		effect := "each new message pushes out the oldest"
		if s.Caps.Overflow == "drop-newest" {
			effect = "new messages are dropped"
		}
		e.add("queue", problem, "The queue is full: session.max_messages is %d, so %s.", most, effect)
	}
	if c != nil && c.InputPaused != "" {
		e.add("queue", note, "The broker has paused reading from the client (%s), so its acknowledgements wait too.", c.InputPaused)
	}
}

// explainDrops tells of the line that says most about the topic; of equals, the newest.
func (e *explanation) explainDrops() {
	if len(e.Drops) == 0 {
		e.add("drops", fine, "No drop is on record. The record starts empty when the broker does.")
		return
	}
	d := slices.MaxFunc(e.Drops, func(a, b view.Drop) int { return cmp.Compare(e.bearing(a), e.bearing(b)) })
	level, perhaps := note, ""
	if e.bearing(d) >= routineOfAny {
		level = problem
	}
	if e.Topic != "" && d.MixedTopics && e.bearing(d) != ofTopic {
		perhaps = " They may include this topic."
	}
	what, which := counted(d.Count, "message"), ""
	if d.Count > 1 {
		which = ", the last"
	}
	if d.TopicTruncated {
		d.Topic += "..."
	}
	if d.Topic != "" {
		what += fmt.Sprintf("%s on %q", which, d.Topic)
	}
	e.add("drops", level, "The session dropped %s, %s: %s.%s", what, e.ago(d.At), withReason(dropCauses[d.Reason], d.Reason), perhaps)
}

// How much a line of drops bears on the question. From routineOfAny on it is a problem.
const (
	unrelated = iota
	routinePerhapsOfTopic
	routineOfAny
	lossPerhapsOfTopic
	ofTopic
)

func (e *explanation) bearing(d view.Drop) int {
	switch {
	case e.Topic != "" && (d.Topic == e.Topic || d.TopicTruncated && strings.HasPrefix(e.Topic, d.Topic)):
		return ofTopic
	case e.now.Sub(d.At) >= recentDrop, e.Topic != "" && d.Topic != "" && !d.MixedTopics:
		return unrelated
	case !d.Routine:
		return lossPerhapsOfTopic
	case e.Topic == "":
		return routineOfAny
	}
	return routinePerhapsOfTopic
}
