package admin

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/view"
)

// explanation says in plain words why a client does or does not get messages.
type explanation struct {
	ClientID string `json:"client_id"`
	Topic    string `json:"topic,omitempty"`
	// Exists says that the client id has a session.
	Exists bool `json:"exists"`
	// Verdict is the first problem among the findings, or says that there is none.
	Verdict  string      `json:"verdict"`
	Findings []finding   `json:"findings"`
	Drops    []view.Drop `json:"drops"`

	now time.Time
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

func (e *explanation) add(about, level, format string, args ...any) *finding {
	e.Findings = append(e.Findings, finding{About: about, Level: level, Text: fmt.Sprintf(format, args...)})
	return &e.Findings[len(e.Findings)-1]
}

func (e *explanation) ago(t time.Time) string { return span(e.now.Sub(t)) + " ago" }

// span writes a duration to the precision that a person needs.
func span(d time.Duration) string {
	switch d = max(0, d); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", int(d.Seconds()))
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", int(d.Hours()))
	}
	return fmt.Sprintf("%d days", int(d.Hours()/24))
}

func counted[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func cause(c *view.Closing) string {
	if c.Detail == "" {
		return c.Reason
	}
	return c.Reason + " (" + c.Detail + ")"
}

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
		e.explainRouting(session)
		e.explainQueue(session)
		e.explainDrops()
	}
	e.Verdict = "Nothing holds this session's messages back."
	// A session that is merely offline says less than any other problem.
	for i, f := range append(e.Findings[1:len(e.Findings):len(e.Findings)], e.Findings[0]) {
		if f.Level == problem && (e.Exists || i == len(e.Findings)-1) {
			e.Verdict = f.Text
			break
		}
	}
	return answer(r, e)
}

var endings = map[string]string{
	"session_ended":           "it was not persistent, or the client asked for a clean start",
	"session_expired":         "it had been offline for its whole expiry",
	"session_max_offline":     "there were more offline sessions than session.max_offline",
	"limits_max_queue_memory": "it held the most when limits.max_queue_memory was reached",
	"operator":                "an operator deleted it",
}

func (e *explanation) explainAbsence(fate *view.Fate) {
	e.add("session", problem, "There is no session with the client id %q, so nothing is delivered to it or queued for it.", e.ClientID)
	if fate.EndedAt != nil {
		e.add("session", note, "Its last session ended %s: %s.", e.ago(*fate.EndedAt), cmp.Or(endings[fate.EndedFor], fate.EndedFor))
	}
	if fate.LastDisconnect != nil {
		e.add("session", note, "Its last connection ended %s: %s.", e.ago(fate.LastDisconnect.At), cause(fate.LastDisconnect))
	}
	e.explainRefusal(fate, fate.EndedAt)
	if len(e.Findings) == 1 {
		e.add("session", note, "The broker remembers no connection with this id. Check the id that the device really uses.")
	}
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
		e.add("session", problem, "The session exists but has been offline for %s. QoS 1 and 2 messages wait for it; QoS 0 messages do not.", span(e.now.Sub(*s.OfflineSince)))
		if s.ExpiresAt != nil {
			e.add("session", note, "It expires in %s.", span(s.ExpiresAt.Sub(e.now)))
		}
		e.explainRefusal(fate, s.OfflineSince)
	}
	if last := s.LastDisconnect; last != nil {
		e.add("session", note, "Its last connection ended %s: %s.", e.ago(last.At), cause(last))
	}
}

func (e *explanation) explainRouting(s *view.Session) {
	t := s.Topic
	switch {
	case s.SubscriptionCount == 0:
		e.add("subscription", problem, "It has no subscriptions.")
	case t == nil:
		e.add("subscription", fine, "It has %s. Name a topic to see which of them match it.", counted(s.SubscriptionCount, "subscription"))
	case len(t.Matching) == 0 && t.Topic[0] == '$':
		e.add("subscription", problem, "No subscription matches %q. A filter that starts with a wildcard matches no topic that starts with $.", t.Topic)
	case len(t.Matching) == 0:
		e.add("subscription", problem, "No subscription matches %q. It has %s, such as %q.", t.Topic, counted(s.SubscriptionCount, "subscription"), s.Subscriptions[0].Filter)
	}
	if t == nil {
		return
	}
	var qos byte
	for _, sub := range t.Matching {
		qos = max(qos, sub.QoS)
		f := e.add("subscription", fine, "The subscription %q matches, at QoS %d.", sub.Filter, sub.QoS)
		if strings.HasPrefix(sub.Filter, "$share/") {
			f.Level, f.Text = note, f.Text+" It is shared: each message goes to one member of the group."
		} else if sub.NoLocal {
			f.Level, f.Text = note, f.Text+" It has No Local: the client's own messages are not sent back."
		}
	}
	switch {
	case !t.HasACL:
		e.add("acl", fine, "No ACL is loaded, so every topic may be read.")
	case t.MayRead:
		e.add("acl", fine, "The ACL lets it read %q.", t.Topic)
	default:
		e.add("acl", problem, "The ACL does not let %s read %q.", userOf(s), t.Topic)
	}
	level := note
	if !s.Online {
		level = problem
	}
	if len(t.Matching) > 0 && qos == 0 && s.Persistent {
		e.add("queue", level, "It subscribed at QoS 0, so nothing of this topic waits for it while it is offline.")
	}
	if !t.QueuedOffline {
		e.add("queue", level, "The topic is not in session.topics, so it is not queued while the client is offline.")
	}
	if t.KeepsLatest {
		e.add("queue", note, "The topic is in session.keep_latest, so only its newest message waits.")
	}
}

func userOf(s *view.Session) string {
	if s.User == "" {
		return "this anonymous client"
	}
	return fmt.Sprintf("the user %q", s.User)
}

func (e *explanation) explainQueue(s *view.Session) {
	if loop := s.PubrelLoop; loop != nil {
		level := problem
		if loop.Connections == 1 { // it may have been chance
			level = note
		}
		command := fmt.Sprintf("weir ctl release %s %d", shellWord(s.ClientID), loop.PacketID)
		if strings.HasPrefix(s.ClientID, "-") {
			command = strings.Replace(command, "release", "release --", 1)
		}
		e.add("queue", level, "The client has dropped %s in a row at the PUBREL for packet id %d, which is resent on each one. It has most likely rebooted and forgotten that QoS 2 exchange. It already has the message, so releasing the id loses nothing.",
			counted(loop.Connections, "connection"), loop.PacketID).Command = command
	}
	waiting := counted(s.QueuedMessages, "message")
	switch c := s.Connection; {
	case c != nil && c.NotReadingSince != nil:
		e.add("queue", problem, "The client is not reading: its socket has taken nothing for %s, and the queue holds %s.", span(e.now.Sub(*c.NotReadingSince)), waiting)
	case c != nil && s.Inflight >= s.WindowLimit && len(s.Window) > 0:
		e.add("queue", problem, "Its window of %d is full: the client has not acknowledged them, the oldest being packet id %d, which awaits %s. The queue holds %s behind them.",
			s.WindowLimit, s.Window[0].PacketID, s.Window[0].Awaits, waiting)
	case s.QueuedMessages == 0:
		e.add("queue", fine, "Its queue is empty, with %s in flight.", counted(s.Inflight, "message"))
	case c == nil:
		e.add("queue", note, "Its queue holds %s (%d bytes) until it reconnects.", waiting, s.QueuedBytes)
	default:
		e.add("queue", note, "Its queue holds %s, which are being read from disk or sent.", waiting)
	}
	if most := s.Caps.MaxMessages; most > 0 && int64(s.QueuedMessages) >= most {
		e.add("queue", problem, "The queue is at session.max_messages, %d, and the policy is %s.", most, s.Caps.Overflow)
	}
	if c := s.Connection; c != nil && c.InputPaused != "" {
		e.add("queue", note, "The broker is not reading from the client at the moment, because of: %s.", c.InputPaused)
	}
}

func (e *explanation) explainDrops() {
	if len(e.Drops) == 0 {
		e.add("drops", fine, "No drop is on record since the broker started.")
		return
	}
	last := e.Drops[0]
	for _, d := range e.Drops {
		if d.Topic == e.Topic && e.Topic != "" {
			last = d
			break
		}
	}
	level, of := note, ""
	if last.Topic != "" {
		of = fmt.Sprintf(" of %q", last.Topic)
	}
	if e.Topic == "" || last.Topic == "" || last.Topic == e.Topic {
		level = problem
	}
	e.add("drops", level, "It dropped %s%s, the last %s, for the reason %s.", counted(last.Count, "message"), of, e.ago(last.At), last.Reason)
}

// shellWord quotes text for a POSIX shell, or with control characters for bash.
func shellWord(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@", r)
	}) {
		return text
	}
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	quoted := strconv.Quote(text)
	return "$'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
}
