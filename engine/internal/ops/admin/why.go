// An operator asks why a client does not get messages, and the causes lie all over the
// broker. An answer is made in three steps:
//
//  1. Copy the session, and what is remembered of its client id and of the topic.
//  2. Let each why_*.go file add its findings, each with a level and a weight.
//  3. Make the weightiest finding the verdict (conclude).
//
// What the broker does not know is a finding too, so that a gap in its records never
// passes for "nothing is wrong".

package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/history"
)

// An explanation is an answer in the making.
type explanation struct {
	api.Explanation
	// Findings hides those of the answer, to which conclude copies them without their weights.
	Findings []finding

	now, started time.Time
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

// why answers for a client id with no session too, since that is often the reason.
func (a *service) why(r *request) error {
	e := &explanation{Explanation: api.Explanation{ClientID: r.clientID(), Topic: r.topic("topic"), Drops: []api.Drop{}}, started: a.About.StartedAt}
	if r.err != nil {
		return r.err
	}
	fate, err := a.Operator.Fate(e.ClientID, e.Topic)
	if err != nil {
		return err
	}
	session, err := a.describeSession(e.ClientID, e.Topic)
	e.now = time.Now()
	switch {
	case errors.Is(err, shard.ErrNoSession):
		e.explainNoSession(&fate, a.bridgeOf(e.ClientID))
	case err != nil:
		return err
	default:
		if err := a.explain(e, session, &fate); err != nil {
			return err
		}
	}
	e.explainBan(a.Operator.Bans, session)
	e.conclude()
	return answer(r, e.Explanation)
}

func (a *service) explain(e *explanation, s *api.Session, fate *history.Fate) error {
	totals, err := a.Operator.Sample(samplePatience)
	if err != nil {
		return err
	}
	e.Exists, e.Drops = true, s.Drops
	if s.Webhook != nil {
		if e.explainWebhook(s.Webhook) {
			return nil
		}
	} else if !isBridge(s) {
		e.explainSession(s, fate)
	} else if done, err := a.explainBridgeSession(e, s); done || err != nil {
		return err
	}
	e.explainPubrelLoop(s)
	e.explainACL(s, &totals)
	e.explainSubscriptions(s)
	e.explainWithheldValue(s)
	e.explainSystem(s, &totals, a.Operator.AnnouncesEvents())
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
