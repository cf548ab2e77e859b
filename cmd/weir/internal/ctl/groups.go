package ctl

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

// namedOffline is how many of its offline members a group's line names.
const namedOffline = 3

// groupPage is a page whose groups keep their JSON.
type groupPage struct {
	Groups []verbatim[api.Group] `json:"groups"`
	api.GroupPage
}

func (c *ctl) groupsCommand() *cobra.Command {
	groups := command("groups", "List shared groups with their members and backlogs, the largest first", nil)
	chosen, wanted := addOrder(groups, "bytes", "messages", "oldest", "id"), addLimit(groups)
	groups.RunE = func(*cobra.Command, []string) error {
		limit, limitErr := wanted()
		order, orderErr := chosen()
		if err := cmp.Or(limitErr, orderErr); err != nil {
			return err
		}
		list, err := c.listGroups(order, limit)
		if err == nil {
			err = present(c, compose(list), (*page).groups)
		}
		if err == nil && !c.json && len(list.Groups) < list.Total {
			c.remark("%s of %s; --limit or --all shows more", number(len(list.Groups)), counted(list.Total, "group"))
		}
		return err
	}
	return groups
}

// addOrder adds the flag that says how a list is sorted. The function gives its outcome.
func addOrder(command *cobra.Command, orders ...string) func() (api.Order, error) {
	order := command.Flags().String("sort", orders[0], "the `ORDER`: "+strings.Join(orders, ", "))
	suggest(command, "sort", orders...)
	return func() (api.Order, error) {
		if !slices.Contains(orders, *order) {
			return "", wrongCall("--sort: %q is not one of %s", *order, strings.Join(orders, ", "))
		}
		return api.Order(*order), nil
	}
}

// listGroups reads a list of several pages by filter and sorts it here, as listSessions does.
func (c *ctl) listGroups(order api.Order, limit int) (all groupPage, err error) {
	get := func(order api.Order, offset int) (groupPage, error) {
		answer, err := fetch[groupPage](c, request{path: "/groups",
			query: query("sort", string(order), "limit", strconv.Itoa(min(limit, api.MaxGroupPage)), "offset", strconv.Itoa(offset))})
		return answer.value, err
	}
	if limit <= api.MaxGroupPage {
		return get(order, 0)
	}
	all, err = get(api.ByID, 0)
	for next := all; err == nil && next.NextOffset > 0; all.Groups = append(all.Groups, next.Groups...) {
		next, err = get(api.ByID, next.NextOffset)
		all.Incomplete = cmp.Or(all.Incomplete, next.Incomplete)
	}
	slices.SortStableFunc(all.Groups, func(a, b verbatim[api.Group]) int { return cmp.Compare(a.value.Filter, b.value.Filter) })
	all.Groups = slices.CompactFunc(all.Groups, func(a, b verbatim[api.Group]) bool { return a.value.Filter == b.value.Filter })
	slices.SortFunc(all.Groups, func(a, b verbatim[api.Group]) int { return order.CompareGroups(a.value, b.value) })
	all.Total, all.NextOffset = len(all.Groups), 0
	if limit < all.Total {
		all.Groups, all.NextOffset = all.Groups[:limit], limit
	}
	return all, err
}

func (p *page) groups(list groupPage) {
	if len(list.Groups) == 0 {
		p.line("no shared groups")
		return
	}
	t := newTable("lrrrrrrl", "GROUP", "ONLINE", "OFFLINE", "QUEUED", "SIZE", "IN FLIGHT", "OLDEST", "OFFLINE MEMBERS")
	for _, item := range list.Groups {
		g := item.value
		var offline []string
		for _, m := range g.Members {
			if !m.Online && len(offline) < namedOffline {
				offline = append(offline, m.ClientID)
			}
		}
		t.add(name(g.Filter), number(g.OnlineMembers), number(g.OfflineMembers), number(g.QueuedMessages), size(g.Bytes()), number(g.Inflight), p.age(g.OldestAt),
			cmp.Or(join(names(offline), when(g.OfflineMembers > len(offline), "...")), none))
	}
	p.table("", t)
}
