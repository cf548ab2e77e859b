package route

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"pgregory.net/rapid"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// asked is a router whose sessions are all under a hook that counts its calls.
type asked struct {
	Router
	cache  *Cache
	checks acl.Checks
	calls  int
}

func mayReceive(clientID, topic string) bool { return xxhash.Sum64String(clientID+topic)%3 > 0 }

func newAsked() *asked {
	a := new(asked)
	a.cache = NewCache(&a.Router)
	a.checks.Receive = func(clientID, _, topic string) bool {
		a.calls++
		return mayReceive(clientID, topic)
	}
	return a
}

func (a *asked) join(session uint64, filter string) *Recipient {
	to := &Recipient{Session: session, Policy: a.checks.Over(nil, "", fmt.Sprint(session))}
	a.Subscribe(to, record.Subscription{Filter: filter})
	return to
}

func TestOnlyNewGuardsAreAsked(t *testing.T) {
	const sessions, topics = 100, 2 * recentTopics
	a := newAsked()
	wantCalls := func(after string, want int) {
		t.Helper()
		a.calls = 0
		for i := range topics {
			if i%64 == 0 { // some of these share a place among the recent ones, and none fits there
				a.cache.Match(fmt.Appendf(nil, "t/%0*d", maxRecentTopic, i))
			}
		}
		if want *= topics / 64; a.calls != want {
			t.Errorf("after %s the hook was called %d times, want %d", after, a.calls, want)
		}
	}
	var all []*Recipient
	for i := range uint64(sessions) {
		all = append(all, a.join(i+1, "t/+"))
	}
	wantCalls("the first subscriptions", sessions)
	a.join(200, "elsewhere")
	wantCalls("a subscription elsewhere", 0)
	a.Subscribe(all[3], record.Subscription{Filter: "t/+", Grant: 1})
	wantCalls("a repeated one", 0)
	a.Unsubscribe(all[5], "t/+")
	wantCalls("the end of one", 0)
	a.join(201, "t/+")
	a.join(202, "$share/g/t/+")
	a.join(203, "#")
	wantCalls("three more", 3)
}

func TestRememberedAnswersStayRightUnderChurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, last, filterOf := newAsked(), uint64(0), make(map[*Recipient]string)
		var all []*Recipient
		for range 12 {
			filter := rapid.SampledFrom([]string{"#", "t/+", "t/a"}).Draw(t, "filter")
			for range rapid.IntRange(0, 30).Draw(t, "joining") {
				last++
				to := a.join(last, filter)
				all, filterOf[to] = append(all, to), filter
			}
			for range rapid.IntRange(0, len(all)).Draw(t, "leaving") {
				i := rapid.IntRange(0, len(all)-1).Draw(t, "who")
				a.Unsubscribe(all[i], filterOf[all[i]])
				all = slices.Delete(all, i, i+1)
			}
			topic := rapid.SampledFrom([]string{"t/a", "t/b"}).Draw(t, "topic")
			var got, want []uint64
			for _, part := range a.cache.Match([]byte(topic)).Shards {
				for _, target := range part.Targets {
					got = append(got, target.Session)
				}
			}
			for _, to := range all {
				if (topic == "t/a" || filterOf[to] != "t/a") && mayReceive(fmt.Sprint(to.Session), topic) {
					want = append(want, to.Session)
				}
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("%s goes to %v, want %v", topic, got, want)
			}
		}
	})
}

func TestRememberedAnswersAreBounded(t *testing.T) {
	a, long := newAsked(), strings.Repeat("t", 4000)
	a.join(1, "#")
	for i := range 2 * maxAnswerBytes / len(long) {
		a.cache.Match(fmt.Append(nil, long, i))
	}
	held := 0
	for topic, entry := range a.cache.answers.topics {
		held += entry.cost(len(topic))
	}
	if held != a.cache.answers.bytes || held > maxAnswerBytes || held < maxAnswerBytes/2 {
		t.Errorf("%d bytes are held, and %d counted", held, a.cache.answers.bytes)
	}
}
