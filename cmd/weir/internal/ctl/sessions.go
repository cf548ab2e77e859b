package ctl

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

const defaultLimit = 100

// sessionPage is a page whose sessions keep their JSON.
type sessionPage struct {
	Sessions []verbatim[api.Summary] `json:"sessions"`
	api.SessionPage
}

// selection is the flags that choose sessions.
type selection struct{ client, user, offlineFor string }

func (c *ctl) addSelection(command *cobra.Command, s *selection) {
	command.Flags().StringVar(&s.client, "client", "", "only client ids that match `PATTERN`, in which * is any text")
	command.Flags().StringVar(&s.user, "user", "", "only the sessions of `USER`")
	command.Flags().StringVar(&s.offlineFor, "offline-for", "", "only those offline for at least `TIME`, such as 12h or 30d")
	completeFlag(command, "client", c.completeClientID)
	suggest(command, "user")
	suggest(command, "offline-for", "1h", "1d", "7d", "30d")
}

func (s *selection) pairs(more ...string) []string {
	return append(more, "client_id", s.client, "user", s.user, "offline_for", s.offlineFor)
}

// addLimit adds the flags that say how much of a list is wanted. The function gives
// their outcome.
func addLimit(command *cobra.Command) func() (int, error) {
	limit := command.Flags().Int("limit", defaultLimit, "show the first `N`")
	all := command.Flags().Bool("all", false, "show all")
	suggest(command, "limit")
	return func() (int, error) {
		switch {
		case *all && command.Flags().Changed("limit"):
			return 0, wrongCall("give --limit or --all, not both")
		case *all:
			return math.MaxInt, nil
		case *limit < 1:
			return 0, wrongCall("--limit: %d is not 1 or more; --all shows all", *limit)
		}
		return *limit, nil
	}
}

func (c *ctl) sessionsCommand() *cobra.Command {
	var chosen selection
	sessions := command("sessions", "List sessions, the largest first", nil)
	c.addSelection(sessions, &chosen)
	states := []string{"all", "online", "offline"}
	state := sessions.Flags().String("state", states[0], "only those in this `STATE`: "+strings.Join(states, ", "))
	suggest(sessions, "state", states...)
	sorted, wanted := addOrder(sessions, "bytes", "messages", "oldest", "offline", "id"), addLimit(sessions)
	sessions.RunE = func(*cobra.Command, []string) error {
		limit, err := wanted()
		if err != nil {
			return err
		}
		order, err := sorted()
		if err != nil {
			return err
		}
		list, err := c.listSessions(chosen.pairs("state", *state), order, limit, api.MaxSessionPage)
		if err == nil {
			err = present(c, list, (*page).sessions)
		}
		if shown := len(list.value.Sessions); err == nil && !c.json && shown < list.value.Total {
			c.remark("%s of %s; --limit or --all shows more", number(shown), counted(list.value.Total, "session"))
		}
		return err
	}
	return sessions
}

// listSessions reads a list of several pages by id and sorts it here, since in any
// other order live sessions would move from one page to another meanwhile.
func (c *ctl) listSessions(filters []string, order api.Order, limit, pageSize int) (verbatim[sessionPage], error) {
	var after string
	get := func(order api.Order, limit, offset int) (verbatim[sessionPage], error) {
		return fetch[sessionPage](c, request{path: "/sessions",
			query: query(append([]string{"sort", string(order), "limit", strconv.Itoa(limit), "offset", strconv.Itoa(offset), "after", after}, filters...)...)})
	}
	if limit <= pageSize {
		return get(order, limit, 0)
	}
	all, seen := sessionPage{Sessions: []verbatim[api.Summary]{}}, make(map[string]bool)
	for offset := 0; ; {
		next, err := get(api.ByID, pageSize, offset)
		if err != nil {
			return next, err
		}
		for _, s := range next.value.Sessions {
			if !seen[s.value.ClientID] {
				all.Sessions, seen[s.value.ClientID] = append(all.Sessions, s), true
			}
		}
		all.Incomplete = cmp.Or(all.Incomplete, next.value.Incomplete)
		if next.value.NextOffset <= offset {
			break
		}
		// For an offset, each node of a cluster would send all that comes before it.
		if shown := next.value.Sessions; len(shown) > 0 && shown[0].value.Node != "" {
			after = shown[len(shown)-1].value.ClientID
			continue
		}
		// Pages overlap, so that sessions which end meanwhile do not hide others.
		offset = max(offset+1, next.value.NextOffset-pageSize/10)
	}
	slices.SortFunc(all.Sessions, func(a, b verbatim[api.Summary]) int { return order.Compare(a.value, b.value) })
	all.Total = len(all.Sessions)
	if limit < all.Total {
		all.Sessions, all.NextOffset = all.Sessions[:limit], limit
	}
	return compose(all), nil
}

func (p *page) state(s api.Summary) string {
	if s.Online {
		return "online"
	}
	return cmp.Or(p.since("offline ", s.OfflineSince), "offline")
}

func (p *page) sessions(list sessionPage) {
	if len(list.Sessions) == 0 {
		p.line("no sessions")
		return
	}
	t := newTable("lllrrrrrl", "CLIENT ID", "USER", "STATE", "QUEUED", "SIZE", "IN FLIGHT", "SUBSCRIPTIONS", "OLDEST", when(list.Sessions[0].value.Node != "", "NODE"))
	for _, item := range list.Sessions {
		s := item.value
		t.add(name(s.ClientID), nameOrNone(s.User), p.state(s), number(s.QueuedMessages), size(s.Bytes()), number(s.Inflight), number(s.SubscriptionCount), p.age(s.OldestAt), s.Node)
	}
	p.table("", t)
}
