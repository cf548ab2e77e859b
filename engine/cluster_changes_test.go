package engine_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/cluster/node"
)

// patient is for the tests in which a node is cut off, and must neither give up nor be fenced.
var patient = node.Timing{Beat: 500 * time.Millisecond, Unready: time.Minute, GiveUp: 2 * time.Minute, Fence: 3 * time.Minute, Yield: time.Second}

// atOnce makes one call of the API on each node, and returns their statuses in ascending order.
func (c *testCluster) atOnce(calls ...string) string {
	statuses := make([]int, len(calls))
	var calling sync.WaitGroup
	for i, call := range calls {
		calling.Go(func() { statuses[i] = c.nodes[i].apiOpen(call).StatusCode })
	}
	calling.Wait()
	slices.Sort(statuses)
	return fmt.Sprint(statuses)
}

func TestChangesThroughDifferentNodesComeOneAfterAnother(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, node.DefaultTiming, withStoredUsers)
	a := cluster.nodes[0]
	a.putRole("device", "read #")
	cluster.Misbehave(1) // whose retries keep a change on its way for long
	for i := range 5 {
		name := fmt.Sprint("n", i)
		put := "PUT /users/" + name
		add := put + "?mode=add {}"
		wantEqual(t, "adding a user", cluster.atOnce(add, add, add), "[200 409 409]")
		wantEqual(t, "changing it", cluster.atOnce(put+` {"disabled":true}`, put+` {"client_id":"c"}`, put+` {"roles":["device"]}`), "[200 200 200]")
		for _, n := range cluster.nodes {
			u, err := n.User(name)
			failOn(t, err)
			wantEqual(t, "the user", fmt.Sprintf("%t %q %v", u.Disabled, u.ClientID, u.Roles), `true "c" [device]`)
		}
		change := put + `?mode=change {"disabled":false}`
		cluster.atOnce(change, "DELETE /users/"+name, change)
		if _, err := a.User(name); !errors.Is(err, engine.ErrNoUser) {
			t.Errorf("a user that was changed while it was deleted: %v", err)
		}

		issue := `POST /tokens {"role":"read","name":"` + name + `"}`
		wantEqual(t, "adding a token", cluster.atOnce(issue, issue, issue), "[200 409 409]")
		a.putRole(name, "read #")
		ban := apiCall[api.Banned](a, `POST /bans {"user":"x"}`)
		for _, deletion := range []string{"DELETE /tokens/" + name, "DELETE /roles/" + name, "DELETE /bans/" + ban.ID} {
			wantEqual(t, deletion, cluster.atOnce(deletion, deletion, deletion), "[200 404 404]")
		}
	}
}

func TestOfTwoTokensThatDeleteEachOtherOneStays(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, node.DefaultTiming)
	cluster.Misbehave(1)
	for round := range 5 {
		names := []string{fmt.Sprint("a", round), fmt.Sprint("b", round)}
		secrets := []string{cluster.nodes[0].issueToken(names[0], "admin"), cluster.nodes[0].issueToken(names[1], "admin")}
		statuses := make([]int, 2)
		var calling sync.WaitGroup
		for i, n := range cluster.nodes[:2] {
			calling.Go(func() { statuses[i] = n.httpOpen(secrets[i], "DELETE /api/v1/tokens/"+names[1-i]).StatusCode })
		}
		calling.Wait()
		slices.Sort(statuses)
		wantEqual(t, "the answers", fmt.Sprint(statuses), "[200 401]")
	}
}

func TestANodeThatLagsDoesNotEndABanThatWasRenewed(t *testing.T) {
	t.Parallel()
	a, b, _ := startThreeNodes(t, patient)
	_, err := a.Ban(api.Ban{User: "x", ExpiresAt: time.Now().Add(4 * time.Second)})
	failOn(t, err)
	b.member.Cut(true, true)
	_, err = a.Ban(api.Ban{User: "x"})
	failOn(t, err)
	// It tries to remove the ban that has ended before it hears of the new one.
	b.awaitMetricAbove("weir_wal_pending_bytes", 0)
	b.member.Cut(false, false)
	b.apiWant("GET /status", http.StatusOK, "")
	wantEqual(t, "the bans", len(b.Bans()), 1)
}

func TestTheLockOfADeadNodeIsFreedByItsFence(t *testing.T) {
	t.Parallel()
	a, b, _ := startThreeNodes(t, hasty)
	b.apiWant("GET /status", http.StatusOK, "") // which leaves it no batch in flight
	b.member.Cut(false, true)                   // so it gets the lock, and never hears of that
	if _, err := b.Ban(api.Ban{User: "lost"}); err == nil {
		t.Error("a node that is given no entries has acknowledged a change")
	}
	b.die()
	_, err := a.Ban(api.Ban{User: "kept"})
	failOn(t, err)
	wantEqual(t, "the dead node", apiCall[api.Cluster](a, "GET /cluster").Nodes[1].State, api.NodeOutOfService)
	wantEqual(t, "the bans", len(a.Bans()), 1)
}

func TestANodeThatHasMissedAChangeAdmitsNobodyAgainstIt(t *testing.T) {
	t.Parallel()
	a, b, _ := startThreeNodes(t, patient, withStoredUsers)
	a.putUsers(storedUser("dev"))
	b.member.Cut(true, true)
	for i := range 20 { // which keep the node busy between applying the change and putting it in force
		_, err := a.Ban(api.Ban{User: fmt.Sprint("other", i)})
		failOn(t, err)
	}
	a.putUsers(api.UserChange{Name: "dev", Disabled: new(true)})
	late := b.dial()
	late.SendConnect("late", login("dev"))
	b.awaitMetricAbove(`weir_auth_attempts_total{method="password",result="ok"}`, 0)
	b.member.Cut(false, false)
	late.ExpectReason(codec.CONNACK, codec.NotAuthorized)
}
