// Package why tells an operator why a client does not get messages. The causes lie all over
// the broker. An answer is made in three steps:
//
//  1. Copy the session, and what is remembered of its client id and of the topic.
//  2. Let the file of each subject add its findings, each with a level and a weight.
//  3. Make the weightiest finding the verdict (conclude).
//
// What the broker does not know is a finding too, so that a gap in its records never
// passes for "nothing is wrong".
//
// The package owns nothing and changes nothing. An answer is made on the caller's goroutine,
// from copies of what the shards, the bridges and the webhooks hold.
package why

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/shard/history"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// An explanation is an answer in the making.
type explanation struct {
	api.Explanation
	// Findings hides those of the answer, to which conclude copies them without their weights.
	Findings []finding

	now, started time.Time
	inCluster    bool
	// held says what the session holds of the topic, where the verdict should say so.
	held string
}

type finding struct {
	api.Finding
	weight weight
}

const (
	fine    = api.LevelOK
	note    = api.LevelNote
	unknown = api.LevelUnknown
	problem = api.LevelProblem
)

// weight is a finding's claim to be the verdict. Of equals, the first has it.
type weight int

const (
	// background is never the verdict.
	background weight = iota
	// doubt is something that the broker does not know.
	doubt
	// sessionProblem is a problem that has not touched the topic.
	sessionProblem
	// absence is that the client is away.
	absence
	// waiting is that messages of the topic are in the queue.
	waiting
	// pastLoss is a loss that is old, routine, or of an earlier session.
	pastLoss
	// delay is something that keeps all of the session's messages waiting, or out.
	delay
	// recentLoss is a drop within recentDrop.
	recentLoss
	// obstacle is something that keeps the client from getting the topic at all.
	obstacle
	// banned is a ban, which is the cause of the refusals that are listed beside it.
	banned
)

// recentDrop is how long a drop counts as a problem, unless its topic is asked about.
const recentDrop = time.Hour

const allIsWell = "Nothing holds this session's messages back."

// samplePatience is how long an answer waits for shards other than the session's.
const samplePatience = time.Second

// add adds a finding. A problem is an obstacle, unless the caller lowers its weight.
func (e *explanation) add(about string, l api.Level, format string, args ...any) *finding {
	f := finding{Finding: api.Finding{About: about, Level: l, Text: fmt.Sprintf(format, args...)}}
	switch l {
	case problem:
		f.weight = obstacle
	case unknown:
		f.weight = doubt
	case fine, note:
	}
	e.Findings = append(e.Findings, f)
	return &e.Findings[len(e.Findings)-1]
}

func (e *explanation) ago(t time.Time) string { return span(e.now.Sub(t)) + " ago" }

func (e *explanation) isRecent(t time.Time) bool { return e.now.Sub(t) < recentDrop }

// Explain answers for a client id with no session too, since that is often the reason. The topic
// may be empty. A session is this node's, and memory is that of all.
func (b *Broker) Explain(clientID, topic string, memory *Memory) (*api.Explanation, error) {
	e := &explanation{Explanation: api.Explanation{ClientID: clientID, Topic: topic, Drops: []api.Drop{}}, started: b.StartedAt, inCluster: b.Node != ""}
	session, err := b.Session(e.ClientID, e.Topic)
	e.now = time.Now()
	switch {
	case errors.Is(err, visits.ErrNoSession):
		e.explainNoSession(&memory.Fate, b.bridgeOf(e.ClientID))
	case err != nil:
		return nil, err
	default:
		if err := b.explain(e, session, &memory.Fate); err != nil {
			return nil, err
		}
	}
	e.explainBan(b.Operator.Bans, session)
	if memory.Lacks != "" {
		e.add("session", unknown, "The broker does not know what another node remembers of this client id, or of refused publishes: %s.", memory.Lacks)
	}
	e.conclude()
	return &e.Explanation, nil
}

func (b *Broker) explain(e *explanation, s *api.Session, fate *history.Fate) error {
	totals, err := b.Operator.Sample(samplePatience)
	if err != nil {
		return err
	}
	e.Exists, e.Drops = true, s.Drops
	if e.inCluster {
		e.add("session", note, "The session is on the node %s.", s.Node)
	}
	if s.Webhook != nil {
		if e.explainWebhook(s.Webhook) {
			return nil
		}
	} else if !isBridge(s) {
		e.explainSession(s, fate)
	} else if done, err := b.explainBridgeSession(e, s); done || err != nil {
		return err
	}
	e.explainPubrelLoop(s)
	e.explainACL(s, &totals)
	e.explainSubscriptions(s)
	e.explainWithheldValue(s)
	e.explainSystem(s, &totals, b.Operator.AnnouncesEvents())
	e.explainQueue(s)
	e.explainDrops(s)
	e.explainEarlierSession(s, fate)
	e.explainRefusedPublishes(fate)
	return nil
}

// conclude makes the verdict of the weightiest finding. It adds what the session holds
// of the topic and, unless a cause has been found, the first thing that is not known.
func (e *explanation) conclude() {
	for _, f := range e.Findings {
		e.Explanation.Findings = append(e.Explanation.Findings, f.Finding)
	}
	first := slices.MaxFunc(e.Findings, func(a, b finding) int { return cmp.Compare(a.weight, b.weight) })
	if first.weight == background {
		e.Verdict, e.Level = allIsWell, fine
		return
	}
	e.Verdict, e.Level = first.Text, first.Level
	if e.held != "" && first.weight != waiting {
		e.Verdict += " " + e.held
	}
	if first.weight == sessionProblem && e.Topic != "" {
		e.Verdict = fmt.Sprintf("No message on %q is known to be waiting or to have been dropped. %s", e.Topic, first.Text)
	}
	if first.weight == doubt {
		e.Verdict += " It finds nothing else wrong."
	}
	i := slices.IndexFunc(e.Findings, func(f finding) bool { return f.Level == unknown })
	if i >= 0 && first.weight > doubt && first.weight <= waiting {
		e.Verdict += " " + e.Findings[i].Text
		if e.Level != problem {
			e.Level = unknown
		}
	}
}
