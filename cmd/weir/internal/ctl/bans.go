package ctl

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

// banPage is a page whose bans keep their JSON.
type banPage struct {
	Bans []verbatim[api.Ban] `json:"bans"`
	api.BanPage
}

func (c *ctl) bansCommand(group Group) *cobra.Command {
	return group("bans", "Keep clients out by client id, user or address", c.addBanCommand(), c.listBansCommand(), c.deleteBanCommand())
}

func (c *ctl) addBanCommand() *cobra.Command {
	var ban api.NewBan
	var lasts string
	add := command("add", "Disconnect and refuse a client id, a user, or an address or network", func(*cobra.Command, []string) error {
		if given := when(ban.ClientID != "", "c") + when(ban.User != "", "u") + when(ban.Address != "", "a"); len(given) != 1 {
			return wrongCall("give exactly one of --client, --user and --address")
		}
		for _, text := range []string{ban.ClientID, ban.User, ban.Note} {
			if !utf8.ValidString(text) { // JSON would turn it into another
				return wrongCall("%q is not UTF-8", text)
			}
		}
		if lasts != "" {
			ban.For = &lasts
		}
		return show(c, request{method: http.MethodPost, path: "/bans", body: compose(ban).raw}, func(p *page, b api.Banned) {
			p.line("banned %s%s, and closed %s", banned(b.Ban), when(lasts != "", " for "+lasts), counted(b.Disconnected, "connection"))
			p.line("to lift it:  weir ctl bans delete %s", name(b.ID))
		})
	})
	add.Example = "  weir ctl bans add --user dev-3 --note stolen\n  weir ctl bans add --address 192.0.2.0/24 --for 12h"
	add.Flags().StringVar(&ban.ClientID, "client", "", "ban exactly this client `ID`")
	add.Flags().StringVar(&ban.User, "user", "", "ban this `USER`, however it authenticates")
	add.Flags().StringVar(&ban.Address, "address", "", "ban this IP `ADDRESS`, or a network such as 192.0.2.0/24")
	add.Flags().StringVar(&lasts, "for", "", "end the ban after this `TIME`, such as 12h or 30d")
	add.Flags().StringVar(&ban.Note, "note", "", "a `TEXT` for other operators; the client is not told it")
	completeFlag(add, "client", c.completeClientID)
	suggest(add, "user")
	suggest(add, "address")
	suggest(add, "note")
	suggest(add, "for", "1h", "1d", "7d", "30d")
	return add
}

func banned(b api.Ban) string {
	return when(b.ClientID != "", "client id ") + when(b.User != "", "user ") + when(b.Address != "", "address ") + name(cmp.Or(b.ClientID, b.User, b.Address))
}

func (c *ctl) listBansCommand() *cobra.Command {
	list := command("list", "List the bans in force, the newest first", nil)
	wanted := addLimit(list)
	client := list.Flags().String("client", "", "only a ban on this client `ID`")
	user := list.Flags().String("user", "", "only a ban on this `USER`")
	address := list.Flags().String("address", "", "only the bans that cover this IP `ADDRESS`")
	for _, flag := range []string{"client", "user", "address"} {
		suggest(list, flag)
	}
	list.RunE = func(*cobra.Command, []string) error {
		limit, err := wanted()
		all := banPage{Bans: []verbatim[api.Ban]{}}
		for more := true; more && err == nil; more = all.NextOffset != 0 && len(all.Bans) < limit {
			var next verbatim[banPage]
			next, err = fetch[banPage](c, request{path: "/bans", query: query("client_id", *client, "user", *user, "address", *address,
				"offset", strconv.Itoa(all.NextOffset), "limit", strconv.Itoa(min(limit-len(all.Bans), api.MaxBanPage)))})
			all.Bans, all.BanPage = append(all.Bans, next.value.Bans...), next.value.BanPage
		}
		if err == nil {
			err = present(c, compose(all), (*page).bans)
		}
		if err == nil && !c.json && all.NextOffset != 0 {
			c.remark("there are %s in all; --limit or --all shows more", number(all.Total))
		}
		return err
	}
	return list
}

func (p *page) bans(list banPage) {
	if len(list.Bans) == 0 {
		p.line("no bans")
		return
	}
	t := newTable("llllll", "ID", "BANNED", "MADE", "BY", "ENDS", "NOTE")
	for _, item := range list.Bans {
		b, ends := item.value, none
		if !b.ExpiresAt.IsZero() {
			ends = p.until("", &b.ExpiresAt)
		}
		t.add(name(b.ID), banned(b), p.ago(b.CreatedAt), nameOrNone(b.CreatedBy), ends, nameOrNone(b.Note))
	}
	p.table("", t)
}

func (c *ctl) deleteBanCommand() *cobra.Command {
	return command("delete ID", "Lift a ban, by the id that bans list shows", func(_ *cobra.Command, args []string) error {
		return deleteNamed(c, "/bans/", args[0], func(p *page, b api.Ban) { p.line("lifted the ban on %s", banned(b)) })
	})
}

// deleteNamed deletes what has a name that the broker keeps to letters, digits and a few marks.
func deleteNamed[T any](c *ctl, path, named string, describe func(*page, T)) error {
	if strings.Trim(named, "./") == "" { // which a path cannot hold
		return wrongCall("nothing is named %q", named)
	}
	return show(c, request{method: http.MethodDelete, path: path + url.PathEscape(named)}, describe)
}
